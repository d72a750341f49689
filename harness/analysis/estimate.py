"""A mean difference and its noise, from seeds and from questions. See docs/statistics.md."""

import math
from bisect import bisect_left
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtrit

from harness.analysis.clusters import Clusters
from harness.analysis.score_matrix import Floats, ScoreMatrix

MOST_SEEDS = 10_000
"""A comparison that needs more seeds than this counts as one that seeds cannot settle."""
_DRIFT_CHANCE = 0.1
"""That further seeds move a mean farther, in a given direction, than `can_settle` allows for."""


@dataclass(frozen=True)
class Estimate:
    """Everything but `difference` needs two seeds or more."""

    difference: float
    seeds: int
    run_variance: float
    """Of one seed's difference. More seeds average it away."""
    passage_variances: tuple[float, ...]
    """What each domain's sample of passages adds, however many seeds there are.

    Further terms are for passages that domains share, and for questions that passages share.
    """
    passage_degrees: tuple[float, ...]
    answer_variances: tuple[float, ...]
    """What a seed's luck on single passages adds to `run_variance`, in each domain."""
    unpaired: "Estimate | None" = None
    """That of the second arm's own runs, whose noise adds to these. More seeds go to both."""

    def half_width(self, alpha: float, seeds: int | None = None) -> float:
        """Banerjee's interval: each source of noise is widened by its own Student's t."""
        by_passage = stdtrit(self.passage_degrees, alpha / 2) ** 2
        added, squared = (seeds or self.seeds) - self.seeds, by_passage @ self.passage_variances
        for runs in filter(None, (self, self.unpaired)):
            by_seed = stdtrit(runs.seeds + added - 1, alpha / 2) ** 2 * runs.run_variance
            # A few seeds can agree by chance, even exactly, while their answers vary.
            squared += max(by_seed, by_passage @ runs.answer_variances) / (runs.seeds + added)
        return math.sqrt(squared)

    def p_value(self, distance: float) -> float:
        """The level at which the interval reaches just this far, down to 1e-16."""
        if distance <= 1e-9:  # Rounding error must not count as a difference without noise.
            return 1.0
        low, high = -16.0, 0.0
        for _ in range(36):
            middle = (low + high) / 2
            low, high = (middle, high) if self.half_width(10**middle) > distance else (low, middle)
        return float(10**high)

    def seeds_to_reach(self, half_width: float, alpha: Callable[[int], float]) -> int | None:
        """The fewest seeds above those run that make the interval this narrow at their `alpha`."""
        counts = range(self.seeds + 1, MOST_SEEDS)
        place = bisect_left(counts, True, key=lambda n: self.half_width(alpha(n), n) < half_width)
        return counts[place] if place < len(counts) else None

    def can_settle(self, margin: float, alpha: float, seeds: int) -> bool:
        """Whether so many seeds could give a verdict, wherever the further ones move the mean."""
        to_come = math.sqrt(self._seed_variance * max(1 - self.seeds / seeds, 0))
        drift = -stdtrit(self.seeds - 1, _DRIFT_CHANCE) * to_come
        gap, narrowest = abs(self.difference), self.half_width(alpha, seeds)
        return bool(narrowest < max(gap + drift, margin - max(gap - drift, 0)))

    @property
    def seeds_to_balance(self) -> int | None:
        """If seeds cause most of the variance: how many it takes for questions to cause half."""
        if not (share := self.seed_share) or share <= 0.5:
            return None
        return min(math.ceil(self.seeds * share / max(1 - share, 1e-9)), MOST_SEEDS)

    @property
    def seed_share(self) -> float | None:
        """The part of the estimate's variance that more seeds would remove."""
        total = self._seed_variance + sum(self.passage_variances)
        return self._seed_variance / total if total > 1e-18 else None

    @property
    def _seed_variance(self) -> float:
        both = filter(None, (self, self.unpaired))
        return sum(max(e.run_variance, sum(e.answer_variances)) / e.seeds for e in both)


def estimate(
    differences: ScoreMatrix, domain: str | None = None, unpaired: ScoreMatrix | None = None
) -> Estimate:
    """The mean over domains, or in one of them, of a matrix of differences.

    They are paired, or else each run's from the mean of the `unpaired` runs.
    """
    found = _unclipped(differences, domain)
    other = _unclipped(unpaired, domain) if unpaired else None
    if found.seeds < 2 or (other and other.seeds < 2):
        return Estimate(found.difference, 1, math.nan, (), (), ())
    luck = np.divide(other.answer_variances, other.seeds) if other else 0
    variances = np.maximum(np.subtract(found.passage_variances, luck), 0)
    return replace(found, passage_variances=tuple(variances.tolist()), unpaired=other)


def _unclipped(differences: ScoreMatrix, domain: str | None) -> Estimate:
    """Its passages' variances may be below zero."""
    layout = differences.questions.domains
    domains = list(layout.values()) if domain is None else [layout[domain]]
    blocks = [(differences.values[:, columns], sizes) for columns, sizes in domains]
    by_seed = np.mean([block.mean(axis=1) for block, _ in blocks], axis=0)
    if len(by_seed) < 2:
        return Estimate(float(by_seed[0]), 1, math.nan, (), (), ())
    own = (_passage_noise(*block) for block in blocks)
    terms = [(v / len(blocks) ** 2, degrees, luck / len(blocks) ** 2) for v, degrees, luck in own]
    if shared := differences.questions.shared(domain):
        centred = np.hstack([block - block.mean(axis=1, keepdims=True) for block, _ in blocks])
        terms += (_shared_noise(centred, *clusters) for clusters in shared)
    passages, degrees, answers = zip(*terms, strict=True)
    return Estimate(
        difference=float(by_seed.mean()),
        seeds=len(by_seed),
        run_variance=float(by_seed.var(ddof=1)),
        passage_variances=passages,
        passage_degrees=degrees,
        answer_variances=answers,
    )


def _between(residuals: Floats) -> tuple[float, float]:
    """From [seeds, clusters]: the variance that the clusters give the mean, and luck on them."""
    # Noise peculiar to a seed on a cluster is in its mean, and in the seeds' variance already.
    luck = float(residuals.var(axis=0, ddof=1).sum())
    return float((residuals.mean(axis=0) ** 2).sum()) - luck / len(residuals), luck


def _shared_noise(
    centred: Floats, whole: Clusters, counted: Clusters
) -> tuple[float, float, float]:
    """As `_passage_noise`, for what larger clusters add to those that are counted already."""
    (variance, luck), (known, known_luck) = (
        _between(np.add.reduceat(centred[:, c.order] * c.scale, c.starts, axis=1))
        for c in (whole, counted)
    )
    return variance - known, whole.degrees, max(luck - known_luck, 0.0)


def _passage_noise(block: Floats, sizes: NDArray[np.int64]) -> tuple[float, float, float]:
    """The variance that its passages give one domain's mean, its degrees of freedom, and the
    variance that luck on single passages gives one seed's mean.

    `block` is [seeds, questions], and `sizes` counts the questions on each passage in turn.
    """
    questions = block.shape[1]
    if questions == 1:
        return 0.0, 1.0, 0.0
    if len(sizes) == 1:  # One passage shows no spread, so its questions have to stand in.
        sizes = np.ones(questions, dtype=np.int64)
    share = sizes / questions
    centred = block - block.mean(axis=1, keepdims=True)
    totals = np.add.reduceat(centred, np.cumsum(sizes) - sizes, axis=1)
    # A large passage pulls the mean toward itself, which shrinks its residual (CR2).
    residuals = totals / questions / np.sqrt(1 - share)
    between, luck = _between(residuals)
    effective_passages = 1 / (share**2).sum()
    return between, max(float(effective_passages - 1), 1.0), luck
