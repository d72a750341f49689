"""A Gaussian process over a search's runs, which tells a setting's effect from a seed's luck.

A score is a smooth function of the settings, plus its seed's effect on every configuration, plus
its seed's tilt of that function, plus noise. The first term is the configuration's quality.
"""

from dataclasses import astuple, dataclass
from functools import lru_cache

import numpy as np
import scipy  # It loads each part on first use, which planning a study never comes to.
from numpy.typing import NDArray

Floats = NDArray[np.float64]

# Normal priors on logarithms, as medians and spreads: of the four terms' variances, for scores of
# unit spread, and of each setting's length scale, for a range of 0 to 1.
_VARIANCES, _VARIANCE_SPREADS = (1.0, 0.05, 0.03, 0.15), (1.2, 1.0, 1.0, 1.0)
_LENGTH, _LENGTH_SPREAD = 0.35, 0.9
_CLOSE = 0.15
"""In length scales."""
_OUTCOMES, _WEIGHTS = np.polynomial.hermite_e.hermegauss(9)
_EVIDENCE = 2.0
"""The log-likelihood that the settings must add, for them to be said to matter."""
_ALWAYS_FITTED, _REFITTED_EVERY = 64, 32
"""In runs. Fitting the variances and length scales is cubic, and they soon move little."""


@dataclass(frozen=True, eq=False)
class Observed:
    points: Floats
    """[runs, settings]: numbers from 0 to 1, or a choice's index."""
    is_choice: NDArray[np.bool_]
    seeds: NDArray[np.int64]
    scores: Floats

    def first(self, runs: int) -> "Observed":
        return Observed(self.points[:runs], self.is_choice, self.seeds[:runs], self.scores[:runs])

    def __hash__(self) -> int:
        return hash(self.scores.tobytes())

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Observed) and all(
            map(np.array_equal, astuple(self), astuple(other))
        )


def surrogate_of(observed: Observed) -> "Surrogate":
    if (runs := len(observed.scores)) <= _ALWAYS_FITTED:
        return Surrogate(observed)
    return Surrogate(observed, _fitted_logs(observed.first(runs - runs % _REFITTED_EVERY)))


@lru_cache(64)
def _fitted_logs(observed: Observed) -> Floats:
    return Surrogate(observed).logs


class Surrogate:
    def __init__(self, observed: Observed, logs: Floats | None = None) -> None:
        """`logs` are those of the variances and the length scales, if they need no fitting."""
        self._points, self._is_choice = observed.points, observed.is_choice
        self._same_seed = np.equal.outer(observed.seeds, observed.seeds)
        self._gaps = self._squared_gaps(self._points, self._points)
        scores = _softened(observed.scores)
        self._hidden = scores - observed.scores
        self._centre, self._scale = scores.mean(), scores.std() or 1.0
        self._scores = (scores - self._centre) / self._scale
        settings = self._points.shape[1]
        self._prior = np.log([*_VARIANCES, *[_LENGTH] * settings])
        self._spreads = np.array([*_VARIANCE_SPREADS, *[_LENGTH_SPREAD] * settings])
        self.logs = self._fitted(self._prior) if logs is None else logs
        self._variances, self._lengths = np.split(np.exp(self.logs), [4])
        self._factor = np.linalg.cholesky(self._covariance(self.logs)[0])
        self._weights = scipy.linalg.cho_solve((self._factor, True), self._scores)

    def quality(self, points: Floats) -> Floats:
        """The score to expect over fresh seeds."""
        gaps = self._squared_distances(points, self._points)
        standard = self._kernel(gaps) @ self._weights
        return np.asarray(self._centre + self._scale * standard - self._collapses(gaps))

    def gains(self, points: Floats, pending: Floats) -> Floats:
        """By how much one more run at each point should raise the best of their qualities.

        That is the knowledge gradient (Frazier, Powell and Dayanik, 2009). It is highest at a point
        that has been run before only if a repeat could change the winner.
        """
        count, every = len(points), np.vstack([points, pending])
        cross = self._kernel(self._squared_distances(self._points, every))
        noise = self._variances[2:].sum()
        known = scipy.linalg.solve_triangular(self._factor, cross, lower=True)
        covariance = self._kernel(self._squared_distances(every, every)) - known.T @ known
        for row in range(count, len(every)):  # Runs under way will have told their part.
            covariance -= np.outer(covariance[row], covariance[row]) / (
                covariance[row, row] + noise
            )
        covariance, means = covariance[:count, :count], self.quality(points) / self._scale
        moves = covariance / np.sqrt(covariance.diagonal() + noise)[:, None]
        best = np.array([(means + outcome * moves).max(axis=1) for outcome in _OUTCOMES])
        return np.asarray(_WEIGHTS @ best / _WEIGHTS.sum() - means.max())

    @property
    def settings_matter(self) -> bool:
        """Whether they explain the scores better than seeds and noise do alone."""
        if self._hidden.max() > 3 * self._scale:  # Runs collapsed, and the fit does not show why.
            return True
        flat = self._prior.copy()
        flat[[0, 2]] = -20
        without = self._misfit(self._fitted(flat))[0]
        return bool(without - self._misfit(self.logs)[0] > _EVIDENCE)

    def _collapses(self, gaps: Floats) -> Floats:
        """What softening hid, on average over the runs close by. A risk of collapse is a cost."""
        nearest = gaps.min(axis=1, keepdims=True)
        weights = np.exp(-(gaps - nearest) / (2 * _CLOSE**2))
        return np.asarray(weights @ self._hidden / weights.sum(axis=1))

    def _fitted(self, prior: Floats) -> Floats:
        def loss(logs: Floats) -> tuple[float, Floats]:
            (misfit, slopes), away = self._misfit(logs), (logs - prior) / self._spreads
            return misfit + away @ away / 2, slopes + away / self._spreads

        bounds = np.column_stack([prior - 4 * self._spreads, prior + 4 * self._spreads])
        return np.asarray(scipy.optimize.minimize(loss, prior, jac=True, bounds=bounds, tol=1e-4).x)

    def _misfit(self, logs: Floats) -> tuple[float, Floats]:
        """The scores' negative log-likelihood, and its gradient."""
        covariance, slopes = self._covariance(logs)
        factor = scipy.linalg.cho_factor(covariance, lower=True)
        inverse = scipy.linalg.cho_solve(factor, np.eye(len(covariance)))
        weights = inverse @ self._scores
        misfit = self._scores @ weights / 2 + np.log(factor[0].diagonal()).sum()
        return misfit, np.tensordot(slopes, inverse - np.outer(weights, weights)) / 2

    def _covariance(self, logs: Floats) -> tuple[Floats, Floats]:
        """Between the runs, and its derivative by each of `logs`."""
        variances, lengths = np.split(np.exp(logs), [4])
        gaps = self._gaps / lengths[:, None, None] ** 2
        smooth, steepness = _matern(gaps.sum(axis=0))
        shapes = np.array([smooth, self._same_seed, smooth * self._same_seed, np.eye(len(smooth))])
        terms = variances[:, None, None] * shapes
        by_length = gaps * steepness * (variances[0] + variances[2] * self._same_seed)
        return terms.sum(axis=0), np.concatenate([terms, by_length])

    def _kernel(self, squared_distances: Floats) -> Floats:
        return np.asarray(self._variances[0] * _matern(squared_distances)[0])

    def _squared_distances(self, a: Floats, b: Floats) -> Floats:
        """[a, b], in length scales."""
        return np.tensordot(self._lengths**-2.0, self._squared_gaps(a, b), 1)

    def _squared_gaps(self, a: Floats, b: Floats) -> Floats:
        """[settings, a, b]. Any two values of a choice are half a range apart."""
        gaps = (a.T[:, :, None] - b.T[:, None, :]) ** 2
        gaps[self._is_choice] = (gaps[self._is_choice] > 0) / 4
        return gaps


def _matern(squared: Floats) -> tuple[Floats, Floats]:
    """Matérn 5/2, and minus twice its derivative by the squared distance."""
    r = np.sqrt(5 * squared)
    decay = np.exp(-r)
    return (1 + r + r**2 / 3) * decay, 5 / 3 * (1 + r) * decay


def _softened(scores: Floats) -> Floats:
    """With very low scores drawn in, or one collapsed run would hide all else."""
    knee, top = np.quantile(scores, [0.5, 1])
    reach = (top - knee) or np.ptp(scores) or 1.0
    drop = 2 * reach * np.tanh(np.maximum(knee - scores, 0) / (2 * reach))
    return np.asarray(np.maximum(scores, knee) - drop)
