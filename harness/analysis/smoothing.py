"""A curve through noisy runs, with a band that allows for seeds that several runs share."""

from itertools import product

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import stdtrit

from harness.analysis.score_matrix import Floats

_BUMPS = np.linspace(0, 1, 7)
# Prior variances to try, as multiples of the noise's: of each bump, and of each seed's effect.
_BENDS, _SEED_EFFECTS = 10.0 ** np.arange(-2, 4), (0.1, 1.0, 10.0, 100.0)


def smooth(x: ArrayLike, y: ArrayLike, seeds: ArrayLike, at: Floats) -> tuple[Floats, Floats]:
    """The expected score at each of `at`, and the half-width of its 95% band.

    `x` runs from 0 to 1. The model is a line, plus smooth bumps, plus an effect for each seed, with
    the variances that make the scores most likely. It needs three runs.
    """
    scores, (distinct, seed) = np.asarray(y, float), np.unique(seeds, return_inverse=True)
    own = np.eye(len(distinct))[seed]
    features = np.hstack([_basis(np.asarray(x, float)), own[:, own.sum(axis=0) > 1]])
    shared, centred = features.shape[1] - len(_BUMPS) - 2, scores - scores.mean()
    gram, moments, spare = features.T @ features, features.T @ centred, len(scores) - 2

    def fit(bend: float, effect: float) -> tuple[float, Floats, float]:
        prior = np.repeat([1e6, bend, effect], [2, len(_BUMPS), shared])
        precision = gram + np.diag(1 / prior)
        noise = max(
            (centred @ centred - moments @ np.linalg.solve(precision, moments)) / spare, 1e-9
        )
        misfit = spare * np.log(noise) + np.linalg.slogdet(precision)[1] + np.log(prior).sum()
        return misfit, precision, noise

    _, precision, noise = min((fit(*v) for v in product(_BENDS, _SEED_EFFECTS)), key=lambda f: f[0])
    rows = np.hstack([_basis(at), np.zeros((len(at), shared))])
    solved = np.linalg.solve(precision, rows.T)
    degrees = min(spare, max(len(distinct) - 1, 2))
    error = np.sqrt(noise * (rows * solved.T).sum(axis=1))
    return scores.mean() + moments @ solved, stdtrit(degrees, 0.975) * error


def _basis(x: Floats) -> Floats:
    bumps = np.exp(-(((x[:, None] - _BUMPS) / 0.25) ** 2))
    return np.column_stack([np.ones_like(x), x - 0.5, bumps])
