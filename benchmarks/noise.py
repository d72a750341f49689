"""The noise of an arm's scores: assumed, or fitted to real runs.

    harness run benchmarks/noise.yaml
    python -m benchmarks.noise runs/noise kl nll

The study needs several seeds and `adapt.repeats`. What this prints is `FITTED` below.
"""

import argparse
from dataclasses import dataclass

import numpy as np
import polars as pl

import harness
from harness.analysis.findings import Findings
from harness.store import roles


@dataclass(frozen=True)
class Noise:
    """Standard deviations of an arm's F1 on a question."""

    seed: float = 0.0
    """A training is better on everything."""
    tuning: float = 0.0
    """A fine-tuning is."""
    passage: float = 0.0
    """The arm suits a passage, whatever the seed."""
    question: float = 0.0
    """It suits a question, wherever the same text is asked."""
    answer: float = 5.0
    """A training happens to get one question right."""
    tuned_answer: float = 0.0
    """A fine-tuning does."""


FITTED = Noise(seed=0.11, answer=5.58, tuned_answer=14.23)


def differences(findings: Findings, a: str, b: str) -> tuple[np.ndarray, pl.DataFrame]:
    """[seeds, repeats, questions] and each question's clusters."""

    def f1(run, repeat):
        role = roles.score("adapted", findings.split, repeat)
        return findings.results.scan(run, role, "answers.parquet").collect()["f1"].to_numpy()

    pairs = list(zip(findings.scored(a), findings.scored(b), strict=False))
    values = np.array([[f1(x, n) - f1(y, n) for n in range(x.repeats)] for x, y in pairs])
    scored = ~np.isnan(values[0, 0])
    layout = findings.results.clusters_of(pairs[0][0], findings.split)
    return values[..., scored], layout.filter(scored)


def fit(values: np.ndarray, layout: pl.DataFrame) -> Noise:
    """By the method of moments, with each domain weighed alike, as in a table's mean."""
    seeds, repeats, _ = values.shape
    domain = (layout["domain"].rank("dense") - 1).to_numpy()
    weight = 1 / np.bincount(domain)[domain] / (domain.max() + 1)

    def by_stage(scores):
        tuning = scores.var(axis=1, ddof=1).mean(axis=0)
        return scores.mean(axis=1).var(axis=0, ddof=1) - tuning / repeats, tuning

    # What luck on single answers does not explain of a run's mean is put down to the whole run.
    answer, tuned_answer = (part @ weight**2 / (weight @ weight) for part in by_stage(values))
    seed, tuning = by_stage(values @ weight)
    seed, tuning = seed - answer * weight @ weight, tuning - tuned_answer * weight @ weight

    centred = values.mean(axis=1)
    for own in (domain == number for number in np.unique(domain)):
        centred[:, own] -= centred[:, own].mean(axis=1, keepdims=True)

    def lasting(group):
        """Over the pairs of questions in one group: their covariance across two seeds, summed
        with their weights, and the sum of those."""
        totals = np.array([np.bincount(group, row * weight) for row in centred])
        across = (totals.sum(axis=0) ** 2 - (totals**2).sum(axis=0)).sum() / seeds / (seeds - 1)
        return np.array([across, (np.bincount(group, weight) ** 2).sum()])

    passages, texts = ((layout[n].rank("dense") - 1).to_numpy() for n in ("passage", "question"))
    both = np.unique(np.stack([passages, texts]), axis=1, return_inverse=True)[1]
    passage = max(np.divide(*(lasting(passages) - lasting(both))), 0)
    question = (lasting(texts)[0] - passage * lasting(both)[1]) / lasting(texts)[1]
    # A difference has the variance of two arms.
    variances = seed, tuning, passage, question, answer, tuned_answer
    return Noise(*(round(float(np.sqrt(max(variance, 0) / 2)), 2) for variance in variances))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("folder", "a", "b"):
        parser.add_argument(name)
    given = parser.parse_args()
    print(fit(*differences(Findings(harness.load_results(given.folder)), given.a, given.b)))
