"""Why arms differ: question types, discriminators' guesses and curves."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import product

import numpy as np
import polars as pl

from harness.analysis.findings import Findings
from harness.analysis.score_matrix import KEY
from harness.settings import SPLITS
from harness.store import roles
from harness.store.entries import RunEntry

SURE = 0.9
"""A guess is sure when the discriminator gives it at least this probability."""
CURVE_POINTS = 50


@dataclass(frozen=True)
class QuestionTypes:
    frame: pl.DataFrame
    """`split`, `domain`, `id` and `type`."""
    accuracy: float | None
    """Where types are model-labelled: the classifier's, on its own test questions."""


def question_types(findings: Findings) -> QuestionTypes | None:
    """One labelling of the reference's data. It serves every arm, so that their rows compare."""
    arms = sorted(findings.arms, key=lambda arm: arm not in findings.references)
    runs = [own[0] for arm in arms for own in findings.folds(arm)]
    parts, labellers = [], []
    for split, first in product(SPLITS, runs[: len(findings.members[arms[0]])] if arms else ()):
        if (role := roles.questions(split)) not in first.stages:
            continue
        digest = first.stages[role].digest
        alike = [run for run in runs if role in run.stages and run.stages[role].digest == digest]
        run = next((run for run in alike if roles.types(split) in run.stages), alike[0])
        labellers += [run] * (roles.types(split) in run.stages)
        questions = findings.results.questions_of(run, split)
        parts.append(questions.select(pl.lit(split).alias("split"), *KEY, "type").drop_nulls())
    if not parts or (frame := pl.concat(parts).unique(maintain_order=True).collect()).is_empty():
        return None
    classifier = labellers[0].stages.get(roles.CLASSIFIER) if labellers else None
    return QuestionTypes(frame, classifier.metadata.accuracy if classifier else None)


def f1_by_type(findings: Findings, types: QuestionTypes, arm: str) -> dict[str, list[float]]:
    """For each type, each run's mean over its questions, whatever their domain."""
    matrix = findings.matrix(arm)
    typed = (
        matrix.questions.frame.with_row_index("column")
        .join(types.frame.filter(split=findings.split), on=KEY, maintain_order="left")
        .group_by("type")
        .agg("column")
    )
    return {
        name: np.nanmean(matrix.values[:, columns], axis=1).tolist()
        for name, columns in sorted(typed.rows())
    }


def probed(findings: Findings, arm: str) -> list[RunEntry]:
    return [run for run in findings.scored(arm) if roles.PROBE in run.stages]


def guesses(findings: Findings, arm: str) -> pl.DataFrame | None:
    """How often each run's `D_qt` gave each answer: `seed`, `type`, `guess`, `sure`, `len`."""
    scans = [
        findings.results.scan(run, roles.PROBE, "guesses.parquet").select(
            pl.lit(run.seed, pl.Int64).alias("seed"),
            pl.col("type", "guess").cast(pl.String),
            sure=pl.col("confidence") >= SURE,
        )
        for run in probed(findings, arm)
        if "guesses.parquet" in run.stages[roles.PROBE].files
    ]
    if not scans:
        return None
    counts = pl.concat(scans).drop_nulls().group_by(pl.all()).len().sort(pl.all()).collect()
    return None if counts.is_empty() else counts


def guess_rates(counts: pl.DataFrame) -> pl.DataFrame:
    """By seed, in per cent of all questions: `right`, `sure` and `sure_and_wrong`."""
    right, sure = pl.col("type") == pl.col("guess"), pl.col("sure")
    rates = {"right": right, "sure": sure, "sure_and_wrong": sure & ~right}
    return counts.group_by("seed", maintain_order=True).agg(
        (100 * pl.col("len").filter(chosen).sum() / pl.sum("len")).alias(name)
        for name, chosen in rates.items()
    )


def swap_matrix(counts: pl.DataFrame) -> pl.DataFrame:
    """`share`: the per cent of each true `type`'s questions that drew this sure `guess`."""
    names = pl.concat([counts["type"], counts["guess"]]).unique().sort()
    totals = counts.group_by("type").agg(total=pl.sum("len"))
    sure = counts.filter("sure").group_by("type", "guess").agg(pl.sum("len"))
    return (
        totals.join(names.to_frame("guess"), how="cross")
        .join(sure, on=["type", "guess"], how="left")
        .select("type", "guess", share=100 * pl.col("len").fill_null(0) / pl.col("total"))
        .sort("type", "guess")
    )


def mean_curves(findings: Findings, arms: Iterable[str]) -> pl.DataFrame:
    """Training curves: the `mean`, `low` and `high` over seeds, by `arm`, `metric` and `step`."""
    runs = (run.model_copy(update={"arm": arm}) for arm in arms for run in findings.scored(arm))
    curves = findings.results.curves_of(runs)
    step, curve = pl.col("step"), ("arm", "metric")
    stretch = (step * CURVE_POINTS / (step.max().over(curve) + 1)).floor()
    return (
        curves.lazy()
        .filter(pl.col("phase") == "train", pl.col("value").is_finite())
        .group_by(*curve, stretch.alias("stretch"), "seed", maintain_order=True)
        .agg(pl.mean("step", "value"))
        .group_by(*curve, "stretch", maintain_order=True)
        .agg(pl.mean("step"), mean=pl.mean("value"), low=pl.min("value"), high=pl.max("value"))
        .drop("stretch")
        .collect()
    )
