"""Scores as a matrix of seeds by questions, and weighted sums of such matrices."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property, reduce

import numpy as np
import polars as pl
from numpy.typing import NDArray

from harness.analysis.clusters import Clusters, shared
from harness.errors import InputError

Floats = NDArray[np.float64]
KEY = ["domain", "id"]
ORDER = ["domain", "passage", "id"]


class Unpaired(InputError):
    """Some arms cannot be lined up. The message calls them "they"."""


@dataclass(frozen=True, eq=False)
class Questions:
    frame: pl.DataFrame
    """The columns of ORDER, sorted by them, and `question` if its text is known."""
    _shared: dict[str | None, list[tuple[Clusters, Clusters]]] = field(default_factory=dict)

    def same_as(self, other: "Questions") -> bool:
        return other is self or other.frame.equals(self.frame)

    @cached_property
    def domains(self) -> dict[str, tuple[slice, NDArray[np.int64]]]:
        """Each domain's columns, and the number of questions on each of its passages."""
        passages = self.frame.group_by("domain", "passage", maintain_order=True).len()
        layout, start = {}, 0
        for domain, lengths in passages.group_by("domain", maintain_order=True).agg("len").rows():
            layout[domain] = slice(start, start + sum(lengths)), np.array(lengths)
            start += sum(lengths)
        return layout

    def shared(self, domain: str | None) -> list[tuple[Clusters, Clusters]]:
        """As `clusters.shared`, in one domain or in all."""
        if domain not in self._shared:
            own = self.frame if domain is None else self.frame.filter(domain=domain)
            self._shared[domain] = list(shared(own))
        return self._shared[domain]

    def places(self, rows: pl.DataFrame) -> NDArray[np.int64]:
        """The column of each of these rows' questions."""
        columns = self.frame.select(KEY).with_row_index("column")
        found = rows.select(KEY).join(columns, on=KEY, how="left", maintain_order="left")
        return found["column"].cast(pl.Int64).to_numpy()


@dataclass(frozen=True, eq=False)
class ScoreMatrix:
    seeds: tuple[int, ...]
    questions: Questions
    values: Floats
    """[seeds, questions], NaN where a run has no score."""
    fixed: bool = False
    """Its first row is a constant, which stands for every seed."""

    def mean(self) -> "ScoreMatrix":
        return ScoreMatrix(self.seeds[:1], self.questions, self.values.mean(axis=0)[None], True)

    def run_scores(self, seeds: Sequence[int]) -> Floats:
        """Each of these seeds' mean over domains."""
        values = self.rows(seeds)
        means = [np.nanmean(values[:, part], axis=1) for part, _ in self.questions.domains.values()]
        return np.asarray(np.mean(means, axis=0))

    def rows(self, seeds: Sequence[int]) -> Floats:
        return self.values[[0] * len(seeds) if self.fixed else np.searchsorted(self.seeds, seeds)]

    def on(self, questions: Questions) -> "ScoreMatrix":
        """The same scores, on a subset of the questions."""
        is_same = questions.same_as(self.questions)
        values = self.values if is_same else self.values[:, self.questions.places(questions.frame)]
        return ScoreMatrix(self.seeds, questions, values, self.fixed)


def side_by_side(folds: Sequence[ScoreMatrix]) -> ScoreMatrix:
    """Matrices on the same seeds, each with domains of its own, as one."""
    if len(folds) == 1:
        return folds[0]
    apart = (
        fold.questions.frame.with_columns(pl.col("passage").cast(pl.Int64) + (number << 32))
        for number, fold in enumerate(folds)
    )
    frame = pl.concat(apart).with_row_index("column").sort(ORDER)
    values = np.hstack([fold.values for fold in folds])[:, frame["column"].to_numpy()]
    return ScoreMatrix(folds[0].seeds, Questions(frame.drop("column")), values, folds[0].fixed)


def matrix_of(rows: pl.DataFrame) -> ScoreMatrix:
    """One arm's rows of `seed`, `domain`, `passage`, `id`, `f1` and maybe `question`."""
    seeds = rows["seed"].unique().sort()
    columns = [name for name in (*ORDER, "question") if name in rows.columns]
    questions = Questions(rows.select(columns).unique(KEY, keep="first").sort(ORDER))
    cells = np.searchsorted(seeds.to_numpy(), rows["seed"].to_numpy()), questions.places(rows)
    values = np.full((len(seeds), len(questions.frame)), np.nan)
    values[cells] = rows["f1"].to_numpy()
    return ScoreMatrix(
        tuple(seeds), questions, values, "fixed" in rows.columns and rows["fixed"].all()
    )


def contrast(terms: Sequence[tuple[float, ScoreMatrix]]) -> ScoreMatrix:
    """A weighted sum of matrices, on the seeds and the questions that all of them have.

    Constants have every seed. Among constants alone, two seeds show that runs do not vary.
    """
    varying = [set(matrix.seeds) for _, matrix in terms if not matrix.fixed] or [{0, 1}]
    seeds = tuple(sorted(set.intersection(*varying)))
    if not seeds:
        raise Unpaired("they share no seed, so no runs can be paired.")
    questions = reduce(_shared, (matrix.questions for _, matrix in terms))
    values = reduce(np.add, (weight * matrix.on(questions).rows(seeds) for weight, matrix in terms))
    whole = ~np.isnan(values.sum(axis=0))
    if not whole.any():
        raise Unpaired("they share no scored question.")
    if whole.all():
        return ScoreMatrix(seeds, questions, values)
    return ScoreMatrix(seeds, Questions(questions.frame.filter(whole)), values[:, whole])


def are_paired(first: ScoreMatrix, second: ScoreMatrix) -> bool:
    """Seed by seed, or each seed with a constant."""
    shared = {*first.seeds} & {*second.seeds}
    return first.fixed or second.fixed or len(shared) > 1 or first.seeds == second.seeds


def _shared(first: Questions, second: Questions) -> Questions:
    if first.same_as(second):
        return first
    return Questions(first.frame.join(second.frame, on=KEY, how="semi", maintain_order="left"))
