"""What a study's finished runs show: means, chosen grid points, leaders and comparisons."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from statistics import fmean

import numpy as np
import polars as pl
from numpy.typing import NDArray

from harness.analysis.comparison import Comparison, Pair, compare_pairs, holm
from harness.analysis.corrections import Corrections
from harness.analysis.disambiguate import file_hashes
from harness.analysis.estimate import estimate
from harness.analysis.looks import ALPHA
from harness.analysis.results import STAGES, Results
from harness.analysis.score_matrix import ORDER, Questions, ScoreMatrix, Unpaired
from harness.errors import InputError, unknown
from harness.settings import SPLITS, choosing_domains
from harness.store import roles
from harness.store.ledger import SCORED, RunEntry
from harness.store.metadata import DomainScore, ScoreMetadata

METRICS = ("f1", "em")
SAME_RUNS = "they come to the same runs, answer for answer, so there is no verdict."


class Findings:
    """A study's own runs, without its searches', seen on one split.

    The stage defaults to the one that the study chooses on, and the split to the reported one.
    """

    def __init__(self, results: Results, stage: str | None = None, split: str | None = None):
        self.results, self.manifest = results, results.manifest
        self.adapts = not results.entries or any(
            entry.settings.get("adapt.kind") != "none" or entry.settings.get("train.mix_ood")
            for entry in results.entries
        )
        self.selection_stage = self.manifest.selection_stage if self.adapts else "zero_shot"
        self.stage = stage or self.selection_stage
        self.split = split or self.manifest.reported_split
        if self.stage not in STAGES:
            raise unknown("stage", self.stage, STAGES)
        if self.split not in SPLITS:
            raise unknown("split", self.split, SPLITS)
        self.runs: dict[str, list[RunEntry]] = {arm.name: [] for arm in self.manifest.arms}
        for entry in results.entries:
            if entry.trial is None and entry.arm in self.runs:
                self.runs[entry.arm].append(entry)
        self.families: dict[str, list[str]] = defaultdict(list)
        for arm in self.manifest.arms:
            self.families[arm.family].append(arm.name)
        self._matrices: dict[tuple[str, str], dict[str, ScoreMatrix]] = {}
        self._layouts: dict[tuple[str, bytes], tuple[Questions, NDArray[np.uint32]]] = {}

    def scored(self, arm: str) -> list[RunEntry]:
        return [entry for entry in self.runs[arm] if entry.status in SCORED]

    def setting(self, arm: str, name: str) -> object:
        return self.runs[arm][0].settings.get(name) if self.runs[arm] else None

    def by_domain(
        self, arm: str, stage: str | None = None, split: str | None = None
    ) -> dict[int, dict[str, DomainScore]]:
        """By seed and domain."""
        role = roles.score(stage or self.stage, split or self.split)
        return {
            entry.seed: entry.stages[role].metadata.domains
            for entry in self.scored(arm)
            if role in entry.stages and entry.stages[role].metadata.domains
        }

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
        wanted = {self.reference, *(arm for arms in self.best_points.values() for arm in arms)}
        return [arm for arm in self.arms if arm in wanted]

    @cached_property
    def reference(self) -> str:
        name = self.manifest.reference
        return name if name in self.runs else self.best_points.get(name, [name])[0]

    def resolve(self, name: str) -> str:
        """The arm that a name means. A grid's bare name means its chosen point."""
        if name not in self.runs and name not in self.families:
            raise unknown("arm", name, {*self.runs, *self.families})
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
            arm: {r.seed: r.stages[role].digest for r in self.scored(arm)} for arm in weights
        }
        sums: dict[tuple[int, str], float] = defaultdict(float)
        for seed in set.intersection(*map(set, digests.values())):
            for arm, weight in weights.items():
                sums[seed, digests[arm][seed]] += weight
        return bool(sums) and all(abs(total) < 1e-9 for total in sums.values())

    def are_same_runs(self, a: str, b: str, role: roles.Role[ScoreMetadata] | None = None) -> bool:
        return a == b or self.cancel_out({a: 1, b: -1}, role)

    def matrix(self, arm: str, stage: str | None = None, metric: str = "f1") -> ScoreMatrix:
        stage = stage or self.stage
        if (arm, stage) not in self._matrices:
            self._matrices[arm, stage] = self._read(
                self.scored(arm), roles.score(stage, self.split)
            )
        return self._matrices[arm, stage][metric]

    def _read(
        self, runs: list[RunEntry], role: roles.Role[ScoreMetadata]
    ) -> dict[str, ScoreMatrix]:
        """Answers are stored in their questions' order, so the ids are read once for all runs."""
        paths = [self.results.path(run, role, "answers.parquet") for run in runs]
        scores = pl.read_parquet(paths, columns=list(METRICS), glob=False)
        values = {metric: scores[metric].to_numpy().reshape(len(runs), -1) for metric in METRICS}
        scored = ~np.isnan(values["f1"][0])
        key = runs[0].stages[roles.questions(self.split)].digest, scored.tobytes()
        if key not in self._layouts:
            asked = self.results.clusters_of(runs[0], self.split)
            asked = asked.with_row_index("row").filter(scored).sort(ORDER)
            self._layouts[key] = Questions(asked.drop("row")), asked["row"].to_numpy()
        questions, rows = self._layouts[key]
        seeds = tuple(run.seed for run in runs)
        return {
            metric: ScoreMatrix(seeds, questions, values[metric][:, rows]) for metric in METRICS
        }

    def check_same_questions(self, arms: Iterable[str]) -> None:
        """Ids alone do not show that two data sets hold the same questions; their hashes do."""
        role, arms = roles.questions(self.split), list(arms)
        first, *others = (file_hashes(self.scored(arm)[0].stages[role]) for arm in arms)
        if any(other != first for other in others):
            raise Unpaired(f"they were scored on different {self.split} data.")
        scored = (self.scored(arm)[0].stages[roles.score(self.stage, self.split)] for arm in arms)
        if len({frozenset(record.metadata.languages.items()) for record in scored}) > 1:
            raise Unpaired("they were scored by the rules of different languages.")

    def pair(self, a: str, b: str, stage: str | None = None, metric: str = "f1") -> Pair:
        self.check_same_questions((a, b))
        points = [len(self.families[self.runs[arm][0].family]) for arm in (a, b)]
        # A reference that the study names in full was not chosen by its scores.
        points[1] = 1 if b == self.manifest.reference else points[1]
        corrections = replace(
            self.corrections((a, b)), grid_points=points[0], reference_points=points[1]
        )
        return Pair(a, b, self.matrix(a, stage, metric), self.matrix(b, stage, metric), corrections)

    def corrections(self, arms: Collection[str]) -> Corrections:
        """The looks that these arms have had together, and whether their runs have all ended."""
        histories = [self.results.history[arm] for arm in arms]
        shared = Corrections.shared(histories, self.results.unfinished.isdisjoint(arms))
        return replace(shared, limit=self.manifest.max_seeds)

    @cached_property
    def _against_reference(self) -> tuple[dict[str, Comparison], dict[str, str]]:
        pairs, obstacles = [], {}
        for arm in self.arms if self.reference in self.arms else ():
            if arm != self.reference:
                try:
                    pair = self.pair(arm, self.reference)
                    if self.are_same_runs(arm, self.reference):
                        raise Unpaired(SAME_RUNS)
                    pairs.append(pair)
                except Unpaired as error:
                    obstacles[arm] = str(error)
        return {c.a: c for c in compare_pairs(pairs, self.manifest.margin)}, obstacles

    @property
    def comparisons(self) -> dict[str, Comparison]:
        """Each arm against the reference, corrected as one table."""
        return self._against_reference[0]

    @property
    def obstacles(self) -> dict[str, str]:
        """Why an arm with scores could not be compared with the reference."""
        return self._against_reference[1]

    @cached_property
    def is_uneven(self) -> bool:
        """A sequential design gave the arms different seeds, so their means do not compare."""
        counts = {len(self.runs[arm]) for arm in self.arms}
        return bool(self.manifest.max_seeds) and len(counts) > 1

    def leaders(self, stage: str, metric: str, domain: str | None = None) -> set[str]:
        """The arm with the best mean, and those that Holm-corrected tests do not show worse."""
        scores = {
            arm: runs.values()
            for arm in self.arms
            if (runs := self.by_seed(arm, stage, metric=metric, domain=domain))
        }
        if len(scores) < 2 or self.is_uneven or not self.corrections(scores).finished:
            return set()
        best = _best(scores)
        p_values = {}
        for arm in scores:
            if arm != best and min(len(scores[arm]), len(scores[best])) > 1:
                with suppress(Unpaired):
                    pair = self.pair(arm, best, stage, metric)
                    gap = estimate(pair.differences, domain)
                    if gap.seeds > 1:
                        stricter = ALPHA / pair.corrections.level(gap.seeds)
                        p_values[arm] = gap.p_value(-gap.difference) * stricter
        adjusted = zip(p_values, holm(list(p_values.values())), strict=True)
        beaten = {arm for arm, p in adjusted if p < ALPHA}
        if (stage, metric, domain) == (self.stage, "f1", None):
            # A noisy best arm can hide a loss that the comparison with the reference has shown.
            beaten |= {c.a for c in self.comparisons.values() if c.verdict == "worse"}
            beaten |= {c.b for c in self.comparisons.values() if c.verdict == "better"}
        return set(scores) - beaten | {best}


def _best(scores: Mapping[str, Iterable[float]]) -> str:
    """The arm with the highest mean. Of equals, the first in the study."""
    return max(scores, key=lambda arm: round(fmean(scores[arm]), 9))
