"""A searched arm: its Optuna search, tied to jobs and to the store."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from statistics import fmean, median
from typing import Any

import optuna
from optuna.trial import FrozenTrial

from harness.engine.selection import Selection
from harness.errors import InputError
from harness.search.journal import reopen
from harness.search.seed_search import Candidate, SeedSearch, picking
from harness.stages.binding import Resolver
from harness.stages.pipeline import look_up
from harness.stages.run_spec import RunResult, RunSpec
from harness.store.ledger import TrialEntry
from harness.store.records import content_key
from harness.study.arms import Arm, within
from harness.study.design import Search
from harness.study.load import Study
from harness.study.space import Pick

_RIVALS_FOR_EARLY_STOPPING = 3


class SearchedArm:
    search: SeedSearch

    def __init__(self, arm: Arm, options: Search, resolver: Resolver, objective: Selection) -> None:
        self.arm, self._options, self._binder, self._objective = arm, options, resolver, objective
        self._past: dict[int, list[tuple[RunSpec, RunResult]]] = {}
        self._val_f1: defaultdict[int, dict[str, dict[str, float]]] = defaultdict(dict)

    def signature(self, corners: list[RunSpec]) -> str:
        """Equal for searches that ask the same question, whatever their budget or name."""
        kinds = {name: r.kind for name, r in self.arm.space.ranges().items()}
        rules = self._options.model_dump(exclude={"configs", "hours", "seeds", "objective"})
        configs = sorted({job.search_id for job in corners})
        return content_key([configs, kinds, rules, self._options.seed_list, self._objective])[:10]

    def stands(self, trial: FrozenTrial) -> bool:
        """Whether a trial of an earlier command is finished, and the store still bears it out."""
        if "repeat_of" in trial.user_attrs:
            return trial.state.is_finished() and trial.user_attrs["repeat_of"] in self._past
        candidate = Candidate.recorded(trial)
        if not (candidate and trial.state.is_finished()) or candidate.state == "incomplete":
            return False
        try:
            bound = self.bound(candidate.params)
        except InputError:  # Its values name files that have moved.
            return False
        runs = []
        for seed, score in candidate.scores.items():
            found = look_up(job := self.job(bound, seed), self._binder.chain)
            if found.status == "pending" or self._score(found) != score:
                return False
            runs.append((job, found))
        if candidate.stopped_on is not None:
            runs.append((self.job(bound, candidate.stopped_on), RunResult("pruned", reused=True)))
        self._past[trial.number] = runs
        return True

    def open(self, study: optuna.Study) -> None:
        self.search = SeedSearch(study, self._options, self._identify, self.arm.start)

    def history(self) -> Iterator[tuple[Candidate, RunSpec, RunResult]]:
        """The runs of the trials that stand."""
        for number, runs in self._past.items():
            for job, outcome in runs:
                self._remember_curve(job, outcome)
                yield self.search.candidates[number], job, outcome

    @property
    def configs_left(self) -> int:
        """With a budget in hours alone, a guess from the trials so far."""
        tried = self.search.candidates.values()
        if self._options.budget:
            return max(self._options.budget - len(tried), 0)
        spent = sum(candidate.seconds for candidate in tried) / 3600
        return max(round(len(tried) * ((self._options.hours or 0) / spent - 1)), 0) if spent else 1

    def ask(self) -> tuple[Candidate, tuple[int, ...]] | None:
        with within(f"arm {self.arm.info.name}"):
            return self.search.ask()

    def tell(self, candidate: Candidate, job: RunSpec, outcome: RunResult) -> int | None:
        """Returns the candidate's next seed, if it has earned one."""
        if outcome.status == "failed":
            self.search.close(candidate, "incomplete")
            return None
        if outcome.status == "pruned":
            candidate.stopped_on = job.seed
            candidate.seconds += outcome.seconds
            self.search.close(candidate, "pruned")
            return None
        self._remember_curve(job, outcome)
        return self.search.tell(candidate, job.seed, self._score(outcome), outcome.seconds)

    def bound(self, params: dict[str, Any]) -> RunSpec:
        return self._binder.bind(self.arm.space.resolve(picking(params)))

    def job(self, bound: RunSpec, seed: int) -> RunSpec:
        """The configuration on one of the search's seeds."""
        by_step = defaultdict(list)
        for curve in self._val_f1[seed].values() if self._options.early_stopping else ():
            for step, f1 in curve.items():
                by_step[int(step)].append(f1)
        bar = {
            s: median(f1s) for s, f1s in by_step.items() if len(f1s) >= _RIVALS_FOR_EARLY_STOPPING
        }
        return replace(bound, seed=seed, only=self._objective, bar=bar)

    def entry(self, candidate: Candidate, winner: bool = False) -> TrialEntry:
        return TrialEntry(
            family=self.arm.info.name,
            trial=candidate.number,
            state=candidate.state,
            value=candidate.value,
            scores=candidate.scores,
            params=candidate.params,
            winner=winner,
        )

    def _identify(self, pick: Pick) -> str:
        return self._binder.bind(self.arm.space.resolve(pick)).search_id

    def _score(self, outcome: RunResult) -> float:
        domains = outcome.stages["/".join(self._objective)].facts["domains"]
        return fmean(domain["f1"] for domain in domains.values())

    def _remember_curve(self, job: RunSpec, outcome: RunResult) -> None:
        if trained := outcome.stages.get("train"):
            self._val_f1[job.seed][trained.key] = trained.facts["val_f1"]


def open_tunings(
    study: Study,
    resolver: Resolver,
    jobs: dict[str, list[RunSpec]],
    objective: Selection,
    journal: Path,
) -> list[SearchedArm]:
    tunings: dict[str, SearchedArm] = {}
    for arm in study.arms:
        if arm.info.searched:
            tuning = SearchedArm(arm, study.design.search, resolver, objective)
            signature = tuning.signature(jobs[arm.info.name])
            while signature in tunings:  # Two arms may ask the same question.
                signature += "+"
            tunings[signature] = tuning
    if tunings:
        searches = {key: (tuning.arm.info.name, tuning.stands) for key, tuning in tunings.items()}
        for signature, optuna_study in reopen(journal, searches).items():
            tunings[signature].open(optuna_study)
    return list(tunings.values())
