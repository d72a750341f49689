"""What a study's finished runs show, question by question: each arm against the reference."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import replace
from functools import cached_property
from itertools import chain
from typing import Self

import numpy as np
from numpy.typing import NDArray

from harness.analysis.comparison import Comparison, Pair, compare_pairs
from harness.analysis.corrections import Corrections
from harness.analysis.disambiguate import file_hashes
from harness.analysis.means import Means
from harness.analysis.score_matrix import ORDER, Questions, ScoreMatrix, Unpaired, side_by_side
from harness.errors import InputError
from harness.store import roles
from harness.store.entries import RunEntry
from harness.store.history import History

METRICS = ("f1", "em")
SAME_RUNS = "they come to the same runs, answer for answer, so there is no verdict."


class Findings(Means):
    @cached_property
    def _matrices(self) -> dict[tuple[str, str], dict[str, ScoreMatrix]]:
        return {}

    @cached_property
    def _layouts(self) -> dict[tuple[str, bytes], tuple[Questions, NDArray[np.uint32]]]:
        return {}

    def matrix(self, arm: str, stage: str | None = None, metric: str = "f1") -> ScoreMatrix:
        stage = stage or self.stage
        if (arm, stage) not in self._matrices:
            if len(self.members[arm]) > 1 and self.split != self.manifest.reported_split:
                raise Unpaired(f"their folds' {self.split} overlap. Name one fold of each.")
            folds = [self._read(runs, stage) for runs in self.folds(arm)]
            self._matrices[arm, stage] = {m: side_by_side([f[m] for f in folds]) for m in METRICS}
        return self._matrices[arm, stage][metric]

    def _read(self, runs: list[RunEntry], stage: str) -> dict[str, ScoreMatrix]:
        """Answers are stored in their questions' order, so the ids are read once for all runs."""
        role = roles.score(stage, self.split)
        scores = self.results.f1_and_em(runs, role)
        values = {metric: scores[metric].to_numpy().reshape(len(runs), -1) for metric in METRICS}
        scored = ~np.isnan(values["f1"][0])
        key = runs[0].stages[roles.questions(self.split)].digest, scored.tobytes()
        if key not in self._layouts:
            asked = self.results.clusters_of(runs[0], self.split)
            asked = asked.with_row_index("row").filter(scored).sort(ORDER)
            self._layouts[key] = Questions(asked.drop("row")), asked["row"].to_numpy()
        questions, rows = self._layouts[key]
        seeds, fixed = tuple(run.seed for run in runs), stage in runs[0].fixed
        return {m: ScoreMatrix(seeds, questions, values[m][:, rows], fixed) for m in METRICS}

    def check_same_questions(self, arms: Iterable[str]) -> None:
        """Ids alone do not show that two data sets hold the same questions; their hashes do."""
        role, arms = roles.questions(self.split), list(arms)
        first, *others = (
            [file_hashes(runs[0].stages[role]) for runs in self.folds(arm)] for arm in arms
        )
        if any(other != first for other in others):
            raise Unpaired(f"they were scored on different {self.split} data.")
        scored = (self.scored(arm)[0].stages[roles.score(self.stage, self.split)] for arm in arms)
        if len({frozenset(record.metadata.languages.items()) for record in scored}) > 1:
            raise Unpaired("they were scored by the rules of different languages.")

    def pair(self, a: str, b: str, stage: str | None = None, metric: str = "f1") -> Pair:
        self.check_same_questions((a, b))
        scores = self.matrix(a, stage, metric), self.matrix(b, stage, metric)
        both = Corrections.between([*map(self._history, (a, b))], scores, self._have_ended((a, b)))
        corrections = replace(
            both,
            limit=self.manifest.max_seeds,
            grid_points=self.grid_points(a),
            # A reference that the study names in full was not chosen by its scores.
            reference_points=self._chosen_among[b]
            if b == self.manifest.reference
            else self.grid_points(b),
        )
        return Pair(a, b, *scores, corrections)

    def having(self, *names: str) -> Self:
        """Itself, or its folds if the names are those of folds."""
        pooled, folds = ({*means.runs, *means.families} for means in (self, self.by_fold))
        return self.by_fold if not pooled.issuperset(names) and folds.intersection(names) else self

    def compare(self, a: str, b: str) -> Comparison:
        """One pair, corrected only for its grids and its earlier looks."""
        try:
            pair = self.pair(self.resolve(a), self.resolve(b))
        except Unpaired as error:
            raise InputError(f"cannot compare {a} with {b}: {error}") from None
        return compare_pairs([pair], self.manifest.margin)[0]

    def grid_points(self, arm: str) -> int:
        return len(self.families[self.infos[arm].family]) * self._chosen_among[arm]

    def corrections(self, arms: Collection[str]) -> Corrections:
        """The looks that these arms have had together, and whether their runs have all ended."""
        varying = [self._history(arm) for arm in arms if self.stage not in self.runs[arm][0].fixed]
        shared = Corrections.shared(varying, self._have_ended(arms))
        return replace(shared, limit=self.manifest.max_seeds)

    def _history(self, arm: str) -> History:
        """A seed counts only once all of the arm's folds have it."""
        fold = max(self.members[arm], key=lambda name: self.results.history[name].retests)
        unused = len(self.by_fold.scored(fold)) - len(self.folds(arm)[0])
        return self.results.history[fold].less(unused)

    def _have_ended(self, arms: Iterable[str]) -> bool:
        families = {self.by_fold.infos[m].family for arm in arms for m in self.members[arm]}
        # A fold's choice among its grid's points may yet change.
        rivals = [self.by_fold.families[family] for family in families if self.by_fold is not self]
        return self.results.unfinished.isdisjoint(
            chain(*map(self.members.__getitem__, arms), *rivals)
        )

    def rivals_of(self, arm: str) -> list[str]:
        """The references that it is compared with."""
        found = [other for other in self.references if other in self.arms]
        if len(self.references) > 1:
            found = [other for other in found if self.infos[arm].meets(self.infos[other])]
            if (shots := self.setting(arm, "adapt.shots")) is not None:
                found = [r for r in found if self.setting(r, "adapt.shots") == shots] or found
        return [] if arm in self.references else found

    @cached_property
    def _against_reference(self) -> tuple[dict[str, Comparison], dict[str, str]]:
        pairs, obstacles = {}, {}
        for arm in self.arms:
            for reference in (rivals := self.rivals_of(arm)):
                try:
                    pair = self.pair(arm, reference)
                    if self.are_same_runs(arm, reference):
                        raise Unpaired(SAME_RUNS)
                    pairs[f"{arm} against {reference}" if rivals[1:] else arm] = pair
                except Unpaired as error:
                    obstacles[arm] = str(error)
        judged = compare_pairs(list(pairs.values()), self.manifest.margin)
        return dict(zip(pairs, judged, strict=True)), obstacles

    @property
    def comparisons(self) -> dict[str, Comparison]:
        """Each arm against the reference, corrected as one table. A key names a row."""
        return self._against_reference[0]

    @cached_property
    def shown_comparisons(self) -> dict[str, Comparison]:
        """Those of the arms that the report shows, in its order and by its names."""
        rows = defaultdict(list)
        for row, found in self.comparisons.items():
            against = f" against {self.shown(found.b)}" * (row != found.a)
            rows[found.a].append((self.shown(found.a) + against, found))
        return dict(row for arm in self.shown.arms(rows) for row in rows[arm])

    @property
    def obstacles(self) -> dict[str, str]:
        """Why an arm with scores could not be compared with the reference."""
        return self._against_reference[1]

    @cached_property
    def is_uneven(self) -> bool:
        """A sequential design gave the arms different seeds, so their means do not compare."""
        runs = (self.runs[arm] for arm in self.arms if self.stage not in self.runs[arm][0].fixed)
        counts = {len(own) for own in runs}
        return bool(self.manifest.max_seeds) and len(counts) > 1
