"""Whether a configuration can still win, judged on the seeds that it shares with the others.

A score is taken to be the configuration's quality, plus an effect of the seed that all
configurations share, plus noise. The finished configurations give the seed effects and the noise.
"""

from collections.abc import Sequence

import numpy as np

WINNING_CHANCE = 0.1
"""A configuration goes on while its chance of ending in the lead is at least this."""


def expected_mean(scores: Sequence[float], finished: Sequence[Sequence[float]]) -> float:
    """The mean over all seeds to expect from scores on the first few."""
    table = _typical(finished)
    if not len(table):
        return float(np.mean(scores))
    seed_effects = table.mean(axis=0) - table.mean()
    return float(np.mean(scores) - seed_effects[: len(scores)].mean())


def can_still_win(scores: Sequence[float], finished: Sequence[Sequence[float]]) -> bool:
    from scipy.special import stdtrit  # Planning a study should not wait for it.

    table = _typical(finished)
    if len(table) < 2:
        return True  # Nothing is known about the noise yet.
    (configs, seeds), seen = table.shape, len(scores)
    residuals = table - table.mean(axis=0) - table.mean(axis=1, keepdims=True) + table.mean()
    freedom = (configs - 1) * (seeds - 1)
    variance = (residuals**2).sum() / freedom
    # The seeds to come are uncertain, and so are the seed effects that were taken off.
    spread = np.sqrt(variance * (1 / seen - 1 / seeds) * (1 + 1 / configs))
    hope = expected_mean(scores, finished) + stdtrit(freedom, 1 - WINNING_CHANCE) * spread
    return bool(hope >= max(np.mean(row) for row in finished))


def _typical(finished: Sequence[Sequence[float]]) -> np.ndarray:
    """Without configurations that collapsed to 0 on a seed, which says nothing about noise."""
    return np.array([row for row in finished if min(row) > 0])
