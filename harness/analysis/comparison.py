"""Comparisons between arms, and the verdicts that they support."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

import numpy as np
import polars as pl

from harness.analysis.corrections import Corrections, corrections_in
from harness.analysis.estimate import MOST_SEEDS, Estimate, estimate
from harness.analysis.looks import ALPHA
from harness.analysis.score_matrix import ScoreMatrix, Unpaired, are_paired, contrast, matrix_of
from harness.errors import InputError, unknown

Verdict = Literal["better", "worse", "equivalent", "undecided"]
_FEWEST_DIFFERING = 5


@dataclass(frozen=True, kw_only=True)
class Judgement:
    """A difference and what may be said of it. With one seed, the optional fields are None."""

    difference: float
    low: float | None = None
    high: float | None = None
    """With `low`, the 95% interval. It allows for earlier looks, and holds over a whole grid."""
    p_value: float | None = None
    p_holm: float | None = None
    """Corrected for those too, and for the differences judged together with this one."""
    verdict: Verdict = "undecided"
    more_seeds: int | None = None
    """If undecided: how many more are worth running. None if the questions are what limits it."""
    would_settle: bool = False
    """Those seeds would give a verdict, should the estimates hold. If not, they only narrow it."""
    is_open: bool = False
    """It is undecided, and more seeds, up to any limit that it has, may yet decide it."""
    finished: bool = True
    """False while runs are still to come. There is then no verdict."""
    seed_share: float | None = None
    """The part of the variance that comes from seeds, 0 to 1. The rest is from questions."""


@dataclass(frozen=True, kw_only=True)
class Comparison(Judgement):
    """`a` minus `b`, as a mean over domains."""

    a: str
    b: str
    test: Literal["paired", "unpaired", "constant"]
    seeds: tuple[int, ...]
    """Those that both arms have, or all of those that meet a constant. No others count."""
    only_a: tuple[int, ...]
    only_b: tuple[int, ...]
    """With `only_a`, the rest. An unpaired test has no `seeds`, and takes all of these."""
    questions: int
    win_chance: float
    """That a run of `a` beats a run of `b` on these questions. A tie counts half."""
    notes: tuple[str, ...]
    """What was left out or could not be done, in words."""

    @property
    def runs(self) -> str:
        """The count of seeds, or each arm's."""
        if self.test == "unpaired":
            return f"{len(self.only_a)} and {len(self.only_b)}"
        return str(len(self.seeds) or 1)


def compare(
    frame: pl.DataFrame,
    a: str,
    b: str,
    margin: float = 1.0,
    looks: Sequence[int] = (),
    max_seeds: int | None = None,
) -> Comparison:
    """Compare two arms' F1, counting the noise from seeds and from the sample of questions.

    `frame` has a row for each `arm`, `seed` and question (`domain`, `passage`, `id`), with its
    `f1` from 0 to 100, and if possible its `question`'s text. Arms that surely differ by less than
    `margin` are equivalent. `looks` are the counts of seeds at which the two were compared before.
    With `max_seeds` you may ask after every seed up to that many, and stop at any point.
    """
    if not isinstance(frame, pl.DataFrame):
        raise InputError(
            "compare takes a polars frame, such as "
            'load_results(DIR).answers.filter(stage="adapted", split="ood_test"). '
            "For two arms of a study, there is also load_results(DIR).compare(A, B)."
        )
    if frame.is_empty():
        raise InputError("the frame has no rows. Check the values that it was filtered by.")
    needed = ("arm", "seed", "domain", "passage", "id", "f1")
    if missing := [name for name in needed if name not in frame.columns]:
        raise InputError(f"the frame lacks {', '.join(missing)}. It needs {', '.join(needed)}.")
    first, second = _arm_matrix(frame, a), _arm_matrix(frame, b)
    lowest, highest = np.nanquantile(frame["f1"].cast(pl.Float64).to_numpy(), [0, 1])
    if lowest >= 0 and 0 < highest <= 1:
        raise InputError(
            "f1 must run from 0 to 100, but every score is at most 1. Multiply by 100."
        )
    corrections = corrections_in(frame, a, b, (first, second), looks)
    try:
        pair = Pair(a, b, first, second, corrections)
    except Unpaired as error:
        raise InputError(f"cannot compare {a} with {b}: {error}") from None
    if max_seeds is not None:
        pair.corrections = corrections.after_every_seed(len(pair.differences.seeds), max_seeds)
    return compare_pairs([pair], margin)[0]


class Pair:
    """Two arms, lined up question by question, and if they can be, seed by seed."""

    def __init__(
        self, a: str, b: str, first: ScoreMatrix, second: ScoreMatrix, corrections: Corrections
    ) -> None:
        self.corrections = corrections
        self.a, self.b, self._first, self._second = a, b, first, second
        self.is_paired = are_paired(first, second)
        self.differences = contrast([(1, first), (-1, second if self.is_paired else second.mean())])

    def estimate(self, domain: str | None = None) -> Estimate:
        unpaired = None if self.is_paired else self._second.on(self.differences.questions)
        return estimate(self.differences, domain, unpaired)

    def comparison(self, judged: Judgement, margin: float) -> Comparison:
        judgement = if_supported(judged, self.differences, self._first, margin)
        questions, both = self.differences.questions, (self._first, self._second)
        constants = [arm for arm, m in zip((self.a, self.b), both, strict=True) if m.fixed]
        seeds = self.differences.seeds if self.is_paired and len(constants) < 2 else ()
        only_a, only_b = (() if m.fixed else tuple(sorted({*m.seeds} - {*seeds})) for m in both)
        ours, theirs = (m.on(questions).run_scores(seeds or m.seeds) for m in both)
        wins = np.sign(np.subtract.outer(ours, theirs).round(9))
        notes = [
            f"Only {arm} has seed{'s' * (len(only) > 1)} {', '.join(map(str, only))}, left out."
            for arm, only in ((self.a, only_a), (self.b, only_b))
            if only and self.is_paired and not self.corrections.limit
        ]
        notes += (f"{arm} counts as a constant." for arm in constants)
        if not self.is_paired:
            notes.append("They share fewer than two seeds, so they are compared unpaired.")
        notes += self.corrections.notes(len(self.differences.seeds))
        if judgement.low is None:
            notes.append("One seed gives no interval: it cannot show how much runs vary.")
        if left_out := sum(len(matrix.questions.frame) - len(questions.frame) for matrix in both):
            notes.append(
                f"Only the {len(questions.frame):,} questions that every run scored count; "
                f"the two arms have {left_out:,} more between them."
            )
        notes += [
            f"{domain} has one passage, so its questions are taken as independent."
            for domain, (_, sizes) in questions.domains.items()
            if len(sizes) == 1
        ]
        if judgement != judged:
            notes.append(
                "Hardly any score differs, but the questions are too few to show equivalence."
            )
        if judgement.low is not None and judgement.high is not None:
            # Student's t on two seeds can reach past any difference that scores can have.
            low, high = max(judgement.low, -100.0), min(judgement.high, 100.0)
            judgement = replace(judgement, low=low, high=high)
        return Comparison(
            **vars(judgement), a=self.a, b=self.b, seeds=seeds, only_a=only_a, only_b=only_b,
            questions=len(questions.frame), win_chance=float(wins.mean() + 1) / 2,
            test="constant" if constants else "paired" if self.is_paired else "unpaired",
            notes=tuple(notes),
        )  # fmt: skip


def compare_pairs(pairs: Sequence[Pair], margin: float) -> list[Comparison]:
    """Comparisons that share a table, and so share one 5% chance of a false alarm."""
    judgements = judge([(pair.estimate(), pair.corrections) for pair in pairs], margin)
    both = zip(pairs, judgements, strict=True)
    return [pair.comparison(judged, margin) for pair, judged in both]


def if_supported(
    judged: Judgement, differences: ScoreMatrix, scores: ScoreMatrix, margin: float
) -> Judgement:
    """Neither gives nor promises "equivalent" where hardly a score differs, since the variance
    then says little.

    Among n questions, a kind that makes up 3 / n of all can go unseen, and the arms might differ
    on it by the range of one arm's `scores`.
    """
    if judged.verdict != "equivalent" and not judged.more_seeds:
        return judged
    score_range = (np.nanmax(scores.values, axis=1) - np.nanmin(scores.values, axis=1)).max()
    differing = (differences.values != 0).any(axis=0)
    if 3 / len(differing) * score_range < margin or differing.sum() >= _FEWEST_DIFFERING:
        return judged
    return replace(judged, verdict="undecided", more_seeds=None, would_settle=False)


def judge(differences: Sequence[tuple[Estimate, Corrections]], margin: float) -> list[Judgement]:
    """Verdicts under Holm's correction, for a difference from 0 and for one within the margin."""
    testable = {place: pair for place, pair in enumerate(differences) if pair[0].seeds > 1}
    tests = list(testable.values())
    p_values = [e.p_value(abs(e.difference)) for e, _ in tests]
    differs = _corrected(p_values, tests)
    within = _corrected([e.p_value(margin - abs(e.difference)) for e, _ in tests], tests)
    judgements = [
        Judgement(difference=e.difference, is_open=c.finished, finished=c.finished)
        for e, c in differences
    ]
    for (place, (e, c)), p_value, p_differs, p_within in zip(
        testable.items(), p_values, differs, within, strict=True
    ):
        verdict: Verdict = "undecided"
        enough = worthwhile = None
        is_open = False
        if c.finished and p_within < ALPHA:
            verdict = "equivalent"
        elif c.finished and p_differs < ALPHA:
            verdict = "better" if e.difference > 0 else "worse"
        elif c.finished:
            aims = (abs(e.difference), differs), (margin - abs(e.difference), within)
            needs = (e.seeds_to_reach(reach, partial(_next_level, e, c, ps)) for reach, ps in aims)
            enough = min(filter(None, needs), default=None)
            could = partial(_could_settle, e, c, differs, margin)
            worthwhile = enough or (e.seeds_to_balance if could(MOST_SEEDS) else None)
            limit = c.limit or c.max_seeds or MOST_SEEDS
            is_open = e.seeds < limit and could(limit)
        half = e.half_width(c.level(e.seeds) / c.points)
        judgements[place] = Judgement(
            difference=e.difference, low=e.difference - half, high=e.difference + half,
            p_value=p_value, p_holm=p_differs, verdict=verdict, finished=c.finished,
            more_seeds=worthwhile and worthwhile - e.seeds, would_settle=bool(enough),
            is_open=is_open, seed_share=e.seed_share,
        )  # fmt: skip
    return judgements


def _corrected(p_values: list[float], tests: list[tuple[Estimate, Corrections]]) -> list[float]:
    """So that they can be held against `ALPHA`. Holm's rows cover the first arm's grid."""
    scaled = [
        p * ALPHA / c.level(e.seeds) * c.reference_points
        for p, (e, c) in zip(p_values, tests, strict=True)
    ]
    rows = zip(holm(scaled), scaled, tests, strict=True)
    return [min(max(adjusted, p * c.grid_points), 1.0) for adjusted, p, (_, c) in rows]


def _next_level(e: Estimate, c: Corrections, table: list[float], seeds: int) -> float:
    """That of a look at so many seeds, after this one."""
    rows = max(sum(p >= ALPHA for p in table), c.grid_points)
    return replace(c, looks=(*c.looks, e.seeds)).level(seeds) / rows / c.reference_points


def _could_settle(
    e: Estimate, c: Corrections, table: list[float], margin: float, seeds: int
) -> bool:
    return e.can_settle(margin, _next_level(e, c, table, seeds), seeds)


def holm(p_values: Sequence[float]) -> list[float]:
    """Holm's adjusted p-values, in the order given."""
    order = np.argsort(p_values)
    adjusted = np.empty(len(order))
    steps = np.take(p_values, order) * np.arange(len(order), 0, -1)
    adjusted[order] = np.maximum.accumulate(steps)
    return [min(float(p), 1.0) for p in adjusted]


def _arm_matrix(frame: pl.DataFrame, arm: str) -> ScoreMatrix:
    rows = frame.filter(pl.col("arm").cast(pl.String) == arm)
    if rows.is_empty():
        raise unknown("arm", arm, frame["arm"].cast(pl.String).drop_nulls().unique())
    for column in ("stage", "split", "config"):
        if column in rows.columns and rows[column].n_unique() > 1:
            values = ", ".join(map(str, rows[column].unique().sort().head(5)))
            raise InputError(f"the rows of {arm} mix {column}s ({values}). Filter to one of them.")
    for column in ("seed", "domain", "passage", "id"):
        if rows[column].has_nulls():
            raise InputError(f"some rows of {arm} have no {column}.")
    rows = rows.cast({"domain": pl.String, "id": pl.String, "f1": pl.Float64})
    if rows.n_unique(["seed", "domain", "id"]) < len(rows):
        raise InputError(
            f"{arm} has a question twice for one seed. Filter the frame to one stage, one split "
            "and one configuration."
        )
    rows = rows.drop_nulls("f1")
    if rows.is_empty():
        raise InputError(f"{arm} has no scored question: its rows are unlabelled.")
    if not rows["f1"].is_finite().all():
        raise InputError(f"some of {arm}'s f1 values are NaN or infinite. Use null for no score.")
    return matrix_of(rows)
