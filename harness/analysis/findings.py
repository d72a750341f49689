"""What a study's finished runs show: means, chosen grid points, leaders and comparisons."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import cached_property
from statistics import fmean

import numpy as np
import polars as pl
from numpy.typing import NDArray

from harness.analysis.comparison import ALPHA, Comparison, Pair, compare_pairs, holm
from harness.analysis.disambiguate import file_hashes
from harness.analysis.estimate import estimate
from harness.analysis.results import STAGES, Results
from harness.analysis.score_matrix import ORDER, Questions, ScoreMatrix, Unpaired
from harness.errors import InputError, unknown
from harness.settings import SPLITS
from harness.store import roles
from harness.store.ledger import SCORED, RunEntry
from harness.store.metadata import DomainScore, ScoreMetadata

METRICS = ("f1", "em")


class Findings:
    """A study's own runs, without its searches', seen on one split.

    The stage defaults to the one that the study chooses on, and the split to the reported one.
    """

    def __init__(self, results: Results, stage: str | None = None, split: str | None = None):
        self.results, self.manifest = results, results.manifest
        self.stage = stage or self.manifest.selection_stage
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

    @cached_property
    def chosen(self) -> dict[str, str]:
        """For each family with a score, its arm that is best on the selection split.

        While a study runs, points are ranked on the seeds that they share, if they share any.
        One with a failed run is passed over, or its few seeds would decide for all.
        """
        place = self.manifest.selection_stage, self.manifest.selection_split
        failed = {run.arm for run in self.results.entries if run.status == "failed"}
        chosen = {}
        for family, arms in self.families.items():
            if len(arms) == 1 and self.scored(arms[0]):
                chosen[family] = arms[0]
            elif scores := {arm: runs for arm in arms if (runs := self.by_seed(arm, *place))}:
                scores = {a: runs for a, runs in scores.items() if a not in failed} or scores
                shared = set.intersection(*map(set, scores.values()))
                chosen[family] = _best(
                    {arm: [runs[seed] for seed in shared or runs] for arm, runs in scores.items()}
                )
        return chosen

    @cached_property
    def contenders(self) -> list[str]:
        """One arm for each family, and the reference."""
        wanted = {*self.chosen.values(), self.reference}
        return [arm for arm in self.arms if arm in wanted]

    @cached_property
    def reference(self) -> str:
        name = self.manifest.reference
        return name if name in self.runs else self.chosen.get(name, name)

    def resolve(self, name: str) -> str:
        """The arm that a name means. A grid's bare name means its chosen point."""
        if name not in self.runs and name not in self.families:
            raise unknown("arm", name, {*self.runs, *self.families})
        arm = name if name in self.runs else self.chosen.get(name)
        if arm and self.stage == "zero_shot" and self.setting(arm, "train.mix_ood"):
            raise InputError(f"{name} trained on ood_train, so it has no zero-shot score.")
        if arm not in self.arms:
            raise InputError(f"{name} has no finished run with scores on {self.split}.")
        return arm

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
            asked = pl.read_parquet(paths[0], columns=ORDER, glob=False).cast({"domain": pl.String})
            asked = asked.with_row_index("row").filter(scored).sort(ORDER)
            self._layouts[key] = Questions(asked.select(ORDER)), asked["row"].to_numpy()
        questions, rows = self._layouts[key]
        seeds = tuple(run.seed for run in runs)
        return {
            metric: ScoreMatrix(seeds, questions, values[metric][:, rows]) for metric in METRICS
        }

    def check_same_questions(self, arms: Iterable[str]) -> None:
        """Ids alone do not show that two data sets hold the same questions; their hashes do."""
        role = roles.questions(self.split)
        first, *others = (file_hashes(self.scored(arm)[0].stages[role]) for arm in arms)
        if any(other != first for other in others):
            raise Unpaired(f"they were scored on different {self.split} data.")

    def pair(self, a: str, b: str, stage: str | None = None, metric: str = "f1") -> Pair:
        self.check_same_questions((a, b))
        return Pair(a, b, self.matrix(a, stage, metric), self.matrix(b, stage, metric))

    @cached_property
    def _against_reference(self) -> tuple[dict[str, Comparison], dict[str, str]]:
        pairs, obstacles = [], {}
        for arm in self.arms if self.reference in self.arms else ():
            if arm != self.reference:
                try:
                    pairs.append(self.pair(arm, self.reference))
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

    def leaders(self, stage: str, metric: str, domain: str | None = None) -> set[str]:
        """The arm with the best mean, and those that Holm-corrected tests do not show worse."""
        scores = {
            arm: runs.values()
            for arm in self.arms
            if (runs := self.by_seed(arm, stage, metric=metric, domain=domain))
        }
        if len(scores) < 2:
            return set()
        best = _best(scores)
        p_values = {}
        for arm in scores:
            if arm != best and min(len(scores[arm]), len(scores[best])) > 1:
                with suppress(Unpaired):
                    gap = estimate(self.pair(arm, best, stage, metric).differences, domain)
                    if gap.seeds > 1:
                        p_values[arm] = gap.p_value(-gap.difference)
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
