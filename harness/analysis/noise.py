"""Where a comparison's variance comes from, once fine-tuning is repeated, and what to buy."""

from dataclasses import dataclass
from statistics import fmean, variance
from typing import Literal

from harness.analysis.comparison import Comparison
from harness.analysis.findings import Findings
from harness.store import roles
from harness.store.entries import RunEntry


@dataclass(frozen=True)
class NoiseSplit:
    """Shares of the variance of a difference. They sum to 1."""

    training: float
    fine_tuning: float
    questions: float
    buy: Literal["seeds", "repeats", "test questions"]


def noise_split(findings: Findings, found: Comparison) -> NoiseSplit | None:
    """None unless both arms repeat their fine-tuning equally often."""
    # By arm, seed and fold.
    runs = [
        [own for own in zip(*findings.folds(arm), strict=True) if own[0].seed in found.seeds]
        for arm in (found.a, found.b)
    ]
    every = [run for seeds in runs for own in seeds for run in own]
    counts = {run.repeats for run in every}
    if findings.stage != "adapted" or found.seed_share is None or len(counts) != 1 or 1 in counts:
        return None
    (repeats,) = counts
    differences = [
        [_f1(a, findings.split, n) - _f1(b, findings.split, n) for n in range(repeats)]
        for a, b in zip(*runs, strict=True)
    ]
    within = fmean(map(variance, differences)) / repeats
    tuning = found.seed_share * within / max(variance(map(fmean, differences)), within, 1e-18)
    training, questions = found.seed_share - tuning, 1 - found.seed_share
    if questions > 0.5:
        return NoiseSplit(training, tuning, questions, "test questions")
    # For a given cost, the variance is least where each part's share is its share of the cost.
    repeated = sum(run.stages.further_seconds for run in every) * repeats / (repeats - 1)
    once = sum(run.seconds for run in every) - repeated
    buy_repeats = tuning * once > training * repeated
    return NoiseSplit(training, tuning, questions, "repeats" if buy_repeats else "seeds")


def _f1(folds: tuple[RunEntry, ...], split: str, repeat: int) -> float:
    records = (run.stages[roles.score("adapted", split, repeat)] for run in folds)
    return fmean(score.f1 for record in records for score in record.metadata.domains.values())
