"""A searched arm: its Optuna search, tied to specs and to the store."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from statistics import fmean, median

import optuna
from optuna.trial import FrozenTrial

from harness.engine.resolve import Resolver
from harness.engine.selection import Selection
from harness.errors import InputError, within
from harness.notes import note
from harness.search.journal import reopen
from harness.search.seed_search import Candidate, SeedSearch, picking
from harness.settings import choosing_domains
from harness.stages.run_spec import RunResult, RunSpec
from harness.store import roles
from harness.store.entries import TrialEntry
from harness.store.records import content_key
from harness.study.arms import Arm
from harness.study.design import Search
from harness.study.load import Study
from harness.study.space import Pick

_RIVALS_FOR_EARLY_STOPPING = 3


class SearchedArm:
    search: SeedSearch

    def __init__(self, arm: Arm, options: Search, resolver: Resolver, objective: Selection) -> None:
        self.arm, self._options, self._resolver, self._objective = arm, options, resolver, objective
        self._past: dict[int, list[tuple[RunSpec, RunResult]]] = {}
        self._val_f1: defaultdict[int, dict[str, dict[int, float]]] = defaultdict(dict)

    def signature(self, corners: list[RunSpec]) -> str:
        """Equal for searches that ask the same question, whatever their budget or name."""
        kinds = {name: r.kind for name, r in self.arm.space.ranges().items()}
        rules = self._options.model_dump(exclude={"runs", "configs", "hours", "seeds", "objective"})
        rules |= {} if self._options.by_configs else {"sampler": "model"}
        configs = sorted({spec.search_id for spec in corners})
        return content_key([configs, kinds, rules, self._options.seed_list, self._objective])[:10]

    def stands(self, trial: FrozenTrial) -> bool:
        """True if this earlier trial finished and its scores are still in the store."""
        if "repeat_of" in trial.user_attrs:
            return trial.state.is_finished() and trial.user_attrs["repeat_of"] in self._past
        candidate = Candidate.recorded(trial)
        if not (candidate and trial.state.is_finished()) or candidate.state == "incomplete":
            return False
        try:
            resolved = self.resolved(candidate.params)
        except InputError:  # Its values name files that have moved.
            return False
        runs = []
        for seed, score in candidate.scores.items():
            found, _ = self._resolver.cache.look_up(spec := self.on_seed(resolved, seed))
            if found.status == "pending" or self._score(spec, found) != score:
                if found.status != "pending":
                    note(f"The objective of {self.arm.info.name}'s stored trials has changed.")
                return False
            runs.append((spec, found))
        if candidate.stopped_on is not None:
            runs.append(
                (self.on_seed(resolved, candidate.stopped_on), RunResult("pruned", reused=True))
            )
        self._past[trial.number] = runs
        return True

    def open(self, study: optuna.Study) -> None:
        # Its optimiser is slow to import, and most studies have no search.
        from harness.search.model_search import ModelSearch

        options = self._options
        kind, unit = (SeedSearch, "configs") if options.by_configs else (ModelSearch, "runs")
        self.search = kind(study, options, self._identify, self.arm.start)
        if options.budget and self.search.committed > options.budget:
            self._resolver.caveat(
                f"Budgets differ: {self.arm.info.family} has {self.search.committed} trials, "
                f"with its earlier ones and start points, but search.{unit} is {options.budget}."
            )

    def history(self) -> Iterator[tuple[Candidate, RunSpec, RunResult]]:
        """The runs of the trials that stand."""
        for number, runs in self._past.items():
            for spec, result in runs:
                self._remember_curve(spec, result)
                yield self.search.candidates[number], spec, result

    @property
    def trials_left(self) -> int:
        """With a budget in hours alone, a guess from the trials so far."""
        tried = self.search.candidates.values()
        if self._options.budget:
            return max(self._options.budget - len(tried), 0)
        spent = sum(candidate.seconds for candidate in tried) / 3600
        return max(round(len(tried) * ((self._options.hours or 0) / spent - 1)), 0) if spent else 1

    def ask(self) -> tuple[Candidate, tuple[int, ...]] | None:
        with within(f"arm {self.arm.info.name}"):
            return self.search.ask()

    def tell(self, candidate: Candidate, spec: RunSpec, result: RunResult) -> int | None:
        """Returns the candidate's next seed, if it has earned one."""
        if result.status == "failed":
            self.search.close(candidate, "incomplete")
            return None
        if result.status == "pruned":
            candidate.stopped_on = spec.seed
            candidate.seconds += result.seconds
            self.search.close(candidate, "pruned")
            return None
        self._remember_curve(spec, result)
        return self.search.tell(candidate, spec.seed, self._score(spec, result), result.seconds)

    def resolved(self, params: dict[str, object]) -> RunSpec:
        return self._resolve(picking(params))

    def on_seed(self, resolved: RunSpec, seed: int) -> RunSpec:
        """The configuration on one of the search's seeds."""
        by_step = defaultdict(list)
        for curve in self._val_f1[seed].values() if self._options.early_stopping else ():
            for step, f1 in curve.items():
                by_step[step].append(f1)
        bar = {
            s: median(f1s) for s, f1s in by_step.items() if len(f1s) >= _RIVALS_FOR_EARLY_STOPPING
        }
        return replace(resolved, seed=seed, only=self._objective, bar=bar, with_weights=False)

    def entry(self, candidate: Candidate, winner: bool = False) -> TrialEntry:
        return TrialEntry(
            family=self.arm.info.name,
            trial=candidate.number,
            state=candidate.state,
            value=candidate.value,
            scores=candidate.scores,
            params=candidate.params,
            winner=winner,
            estimate=candidate.estimate,
            matters=candidate.matters,
        )

    def _identify(self, pick: Pick) -> str:
        return self._resolve(pick).search_id

    def _resolve(self, pick: Pick) -> RunSpec:
        return self._resolver.resolve_run(self.arm.info.name, self.arm.space.resolve(pick))

    def _score(self, spec: RunSpec, result: RunResult) -> float:
        domains = result.stages[roles.score(*self._objective)].metadata.domains
        counted = choosing_domains(self._objective[1], domains, spec.settings.train.domains)
        return fmean(domains[name].f1 for name in counted)

    def _remember_curve(self, spec: RunSpec, result: RunResult) -> None:
        if trained := result.stages.get(roles.TRAIN):
            self._val_f1[spec.seed][trained.key] = trained.metadata.val_f1


def open_searches(
    study: Study,
    resolver: Resolver,
    specs: dict[str, list[RunSpec]],
    objective: Selection,
    journal: Path,
) -> list[SearchedArm]:
    arms: dict[str, SearchedArm] = {}
    for arm in study.arms:
        if arm.info.searched:
            searched = SearchedArm(arm, study.design.search, resolver, objective)
            signature = searched.signature(specs[arm.info.name])
            while signature in arms:  # Two arms may ask the same question.
                signature += "+"
            arms[signature] = searched
    if arms:
        searches = {
            key: (searched.arm.info.name, searched.stands) for key, searched in arms.items()
        }
        for signature, optuna_study in reopen(journal, searches).items():
            arms[signature].open(optuna_study)
    return list(arms.values())
