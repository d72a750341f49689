"""A study's arms on one split: their runs, their means, and the chosen points of their grids."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from functools import cached_property
from itertools import chain
from statistics import fmean
from typing import Any, Self

from harness.analysis.folds import Pooled, pool
from harness.analysis.naming import Naming
from harness.analysis.results import STAGES, Results
from harness.errors import InputError, unknown
from harness.settings import SPLITS, choosing_domains
from harness.store import roles
from harness.store.entries import SCORED, RunEntry
from harness.store.metadata import DomainScore, ScoreMetadata


class Means:
    """A study's own runs, without its searches', seen on one split.

    The stage defaults to the one that the tables lead with, and the split to the reported one.
    Under `holdout` an arm stands for all of its folds, unless `by_fold`.
    """

    def __init__(
        self,
        results: Results,
        stage: str | None = None,
        split: str | None = None,
        by_fold: bool = False,
    ) -> None:
        self.results, self.manifest = results, results.manifest
        self.adapts = not results.entries or any(
            entry.settings.get("adapt.kind") != "none" or entry.settings.get("train.mix_ood")
            for entry in results.entries
        )
        self.is_outside = bool(results.entries) and all(e.is_outside for e in results.entries)
        self.selection_stage = self.manifest.selection_stage if self.adapts else "zero_shot"
        self.stage = stage or (self.adapts and self.manifest.reported_stage) or self.selection_stage
        self.split = split or self.manifest.reported_split
        if self.stage not in STAGES:
            raise unknown("stage", self.stage, STAGES)
        if self.split not in SPLITS:
            raise unknown("split", self.split, SPLITS)
        self._by_fold: Any = None
        arms = [Pooled(arm, [arm.name]) for arm in self.manifest.arms]
        if not by_fold and any("holdout" in arm.condition for arm in self.manifest.arms):
            self._by_fold = type(self)(results, stage, split, by_fold=True)
            arms = list(pool(self.manifest.arms, self.by_fold.best_points))
        self.infos = {arm.info.name: arm.info for arm in arms}
        self.shown = Naming(self.manifest.report, self.infos)
        self.members = {arm.info.name: arm.members for arm in arms}
        self._chosen_among = {arm.info.name: arm.chosen_among for arm in arms}
        self._own: dict[str, list[RunEntry]] = defaultdict(list)
        for entry in (entry for entry in results.entries if entry.trial is None):
            self._own[entry.arm].append(entry)
        self.runs = {a: [e for m in own for e in self._own[m]] for a, own in self.members.items()}
        self.families: dict[str, list[str]] = defaultdict(list)
        for arm in self.infos.values():
            self.families[arm.family].append(arm.name)
        self._scores: dict[tuple[str, str], dict[int, dict[str, DomainScore]]] = {}

    @property
    def by_fold(self) -> Self:
        by_fold: Self = self._by_fold or self
        return by_fold

    def folds(self, arm: str) -> list[list[RunEntry]]:
        """Its scored runs, fold by fold, on the seeds that every fold has. Most arms have one."""
        folds = [[e for e in self._own[name] if e.status in SCORED] for name in self.members[arm]]
        if len(folds) == 1:
            return folds
        seeds = set.intersection(*({run.seed for run in runs} for runs in folds))
        return [[run for run in runs if run.seed in seeds] for runs in folds]

    def scored(self, arm: str) -> list[RunEntry]:
        return [run for runs in self.folds(arm) for run in runs]

    def setting(self, arm: str, name: str) -> object:
        return self.runs[arm][0].settings.get(name) if self.runs[arm] else None

    def by_domain(
        self, arm: str, stage: str | None = None, split: str | None = None
    ) -> dict[int, dict[str, DomainScore]]:
        """By seed and domain."""
        role = roles.score(stage or self.stage, split or self.split)
        if (arm, role) not in self._scores:
            self._scores[arm, role] = {
                runs[0].seed: _merged([run.stages[role].metadata.domains for run in runs])
                for runs in zip(*self.folds(arm), strict=True)
                if role in runs[0].stages and runs[0].stages[role].metadata.domains
            }
        return self._scores[arm, role]

    def by_seed(
        self,
        arm: str,
        stage: str | None = None,
        split: str | None = None,
        metric: str = "f1",
        domain: str | None = None,
    ) -> dict[int, float]:
        """Each run's score in one domain, or its mean over domains."""
        return {
            seed: fmean(getattr(s, metric) for name, s in scores.items() if domain in (None, name))
            for seed, scores in self.by_domain(arm, stage, split).items()
            if domain is None or domain in scores
        }

    @cached_property
    def arms(self) -> list[str]:
        """Those with a score, in the study's order."""
        return [arm for arm in self.runs if self.by_domain(arm)]

    @cached_property
    def domains(self) -> list[str]:
        return sorted({d for arm in self.arms for run in self.by_domain(arm).values() for d in run})

    def choosing_domains(self, arm: str) -> list[str]:
        """Those of the selection split that the arm is judged on."""
        split, trained = self.manifest.selection_split, self.setting(arm, "train.domains")
        runs = self.by_domain(arm, self.selection_stage, split).values()
        domains = dict.fromkeys(name for run in runs for name in run)
        return choosing_domains(split, domains, trained if isinstance(trained, list) else None)

    def selection_scores(self, arm: str, domains: Collection[str] = ()) -> dict[int, float]:
        """By seed, the F1 that grid points and winners are chosen by."""
        runs = self.by_domain(arm, self.selection_stage, self.manifest.selection_split)
        domains = domains or self.choosing_domains(arm)
        return {seed: fmean(scores[name].f1 for name in domains) for seed, scores in runs.items()}

    @cached_property
    def best_points(self) -> dict[str, list[str]]:
        """For each family with a score, its best arm on the selection split, and any that gave
        the very same answers there.

        While a study runs, points are ranked on the seeds that they share, if they share any.
        One with a failed run is passed over, or its few seeds would decide for all.
        """
        failed = {run.arm for run in self.results.entries if run.status == "failed"}
        best = {}
        for family, arms in self.families.items():
            if len(arms) == 1 and self.scored(arms[0]):
                best[family] = arms
            elif scored := [arm for arm in arms if self.choosing_domains(arm)]:
                best[family] = self._best_of([arm for arm in scored if arm not in failed] or scored)
        return best

    def _best_of(self, arms: list[str]) -> list[str]:
        domains = set.intersection(*(set(self.choosing_domains(arm)) for arm in arms))
        if not domains:
            return arms
        scores = {arm: self.selection_scores(arm, sorted(domains)) for arm in arms}
        shared = set.intersection(*map(set, scores.values()))
        means = {
            arm: round(fmean(runs[s] for s in shared or runs), 9) for arm, runs in scores.items()
        }
        best, role = (
            max(arms, key=means.__getitem__),
            roles.score(self.selection_stage, self.manifest.selection_split),
        )
        return [arm for arm in arms if self.are_same_runs(arm, best, role)]

    @cached_property
    def chosen(self) -> dict[str, str]:
        """By family, its best point, where it has just one."""
        return {family: arms[0] for family, arms in self.best_points.items() if len(arms) == 1}

    @cached_property
    def contenders(self) -> list[str]:
        """Each family's best points, and the reference."""
        wanted = {*self.references, *(arm for arms in self.best_points.values() for arm in arms)}
        return [arm for arm in self.arms if arm in wanted]

    @cached_property
    def references(self) -> list[str]:
        """The reference, in each of its conditions."""
        if (name := self.manifest.reference) in self.runs:
            return [name]
        named = {i.family: None for i in self.infos.values() if name in (i.family, i.stem)}
        return [self.best_points.get(family, [family])[0] for family in named] or [name]

    @property
    def reference(self) -> str:
        """Its name in a title."""
        return self.references[0] if len(self.references) == 1 else self.manifest.reference

    def resolve(self, name: str) -> str:
        """The arm that a name means. A grid's bare name means its chosen point."""
        if name not in self.runs and name not in self.families:
            if own := {info.family: None for info in self.infos.values() if info.stem == name}:
                raise InputError(f"{name} has several conditions. Name one: {', '.join(own)}.")
            raise unknown("arm", name, {*self.runs, *self.families, *self.by_fold.runs})
        arm = name if name in self.runs else self.chosen.get(name)
        if arm is None and name in self.best_points:
            raise InputError(
                f"{name} has no best point, as {self.manifest.selection_split} does not tell these "
                f"apart: {', '.join(self.best_points[name])}. Name one."
            )
        if arm and self.stage == "zero_shot" and self.setting(arm, "train.mix_ood"):
            raise InputError(f"{name} trained on ood_train, so it has no zero-shot score.")
        if arm not in self.arms:
            raise InputError(f"{name} has no finished run with scores on {self.split}.")
        return arm

    def cancel_out(
        self, weights: Mapping[str, float], role: roles.Role[ScoreMetadata] | None = None
    ) -> bool:
        """Whether a weighted sum of arms is 0 because they gave the same answers, seed by seed."""
        role = role or roles.score(self.stage, self.split)
        digests = {
            arm: {
                runs[0].seed: "+".join(run.stages[role].digest for run in runs)
                for runs in zip(*self.folds(arm), strict=True)
            }
            for arm in weights
        }
        sums: dict[tuple[int, str], float] = defaultdict(float)
        for seed in set.intersection(*map(set, digests.values())):
            for arm, weight in weights.items():
                sums[seed, digests[arm][seed]] += weight
        return bool(sums) and all(abs(total) < 1e-9 for total in sums.values())

    def are_same_runs(self, a: str, b: str, role: roles.Role[ScoreMetadata] | None = None) -> bool:
        return a == b or self.cancel_out({a: 1, b: -1}, role)


def _merged(folds: list[dict[str, DomainScore]]) -> dict[str, DomainScore]:
    """A domain that several folds have, as in `id_val`, gets their mean."""
    if len(folds) == 1:
        return folds[0]
    scores = {name: [fold[name] for fold in folds if name in fold] for name in chain(*folds)}
    return {
        name: DomainScore(
            f1=fmean(s.f1 for s in own), em=fmean(s.em for s in own), questions=own[0].questions
        )
        for name, own in scores.items()
    }
