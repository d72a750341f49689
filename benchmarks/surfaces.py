"""F1 over settings from 0 to 1, whose true top is known: synthetic, or a table of real runs."""

from pathlib import Path

import numpy as np
import polars as pl

SEED_EFFECT, NOISE = 0.7, 1.0
"""Standard deviations in F1, which make a run's about 1.2."""
CHOICES = ("a", "b", "c")

TUNING = (
    "hill-2",
    "cliff-2",
    "ridge-3",
    "kink-1",
    "useless-4",
    "choice-2",
    "tilt-2",
    "gentle-3",
    "flaky-1",
)
"""The search's constants were set on these, named by shape and count of settings."""
HELD_OUT = (
    "hill-1",
    "gentle-2",
    "cliff-3",
    "ridge-2",
    "kink-3",
    "useless-6",
    "choice-3",
    "tilt-3",
    "flaky-2",
)
REAL = ("replayed", "resampled", "additive")


class Surface:
    """Its top is at a random place. A run adds its seed's effect on every point, and noise."""

    def __init__(self, name, repetition, seed_effect=SEED_EFFECT, noise=NOISE):
        self.seed_effect, self.noise = seed_effect, noise
        self.shape, count = name.split("-")
        self.key = [repetition, *name.encode()]
        self.draws, self.runs = np.random.default_rng(self.key), 0
        self.top = self.draws.uniform(0.15, 0.7, int(count))
        self.space = {f"x{n}": {"uniform": [0.0, 1.0]} for n in range(int(count))}
        if self.shape == "choice":
            self.space["kind"] = {"choice": list(CHOICES)}
            self.penalty = dict(zip(CHOICES, self.draws.permutation([0, 0.7, 2]), strict=True))

    def shortfall(self, params):
        """How far the true F1 lies below the top's."""
        away = self._away(params)[: 2 if self.shape == "useless" else None]
        if self.shape == "cliff" and away[0] > 0.15:
            return 30.0  # As when too large a λ wrecks training.
        if self.shape == "kink":
            return 5 * np.abs(away).sum() / len(away) ** 0.5
        distance = (away**2).sum()
        if self.shape == "ridge":
            distance = 2 * (away[0] - away[1]) ** 2 + 0.15 * distance
        drop = (3 if self.shape == "gentle" else 8) * (1 - np.exp(-distance / 0.15))
        if self.shape == "flaky":
            drop += 30 * self._risk(params)
        return drop + (self.penalty[params["kind"]] if self.shape == "choice" else 0)

    def run(self, params, seed):
        self.runs += 1
        own = np.random.default_rng([*self.key, seed])
        luck = own.normal(0, self.seed_effect) + self.draws.normal(0, self.noise)
        if self.shape == "tilt":
            luck += own.normal(0, 3, len(self.top)) @ self._away(params)
        if self.shape == "flaky":
            luck += 30 * (self._risk(params) - (self.draws.random() < self._risk(params)))
        return 50 - self.shortfall(params) + luck

    def _risk(self, params):
        """That a run collapses. It sets in at the top."""
        return np.clip(3 * self._away(params)[0], 0, 0.5)

    def _away(self, params):
        return np.array([params[f"x{n}"] for n in range(len(self.top))]) - self.top


class Table:
    """The runs of `table.yaml`, as `table.csv` has them. A setting takes the nearest grid value.

    A point's true F1 is the mean of its runs. `replayed` hands out those very runs, so a search
    that repeats a point learns it exactly. `resampled` adds a draw from all runs' deviations.
    `additive` does so too, on the sum of the rate's and λ's effects, which one lucky run cannot
    raise to a peak.
    """

    def __init__(self, name, repetition):
        runs = pl.read_csv(Path(__file__).with_name("table.csv")).sort("lr", "lambda_adv", "seed")
        self.f1 = runs["f1"].to_numpy().reshape(runs["lr"].n_unique(), -1, runs["seed"].n_unique())
        self.first_seed, self.runs, seeds = repetition, 0, self.f1.shape[2]
        self.draws = np.random.default_rng(repetition) if name != "replayed" else None
        deviations = self.f1 - self.f1.mean(axis=2, keepdims=True)
        self.deviations = deviations.ravel() * (seeds / (seeds - 1)) ** 0.5
        if name == "additive":
            by_rate, by_lambda = (self.f1.mean(axis=(n, 2), keepdims=True) for n in (1, 0))
            self.f1 = by_rate + by_lambda - self.f1.mean()
        self.space = {f"x{n}": {"uniform": [0.0, 1.0]} for n in range(2)}

    def shortfall(self, params):
        return self.f1.mean(axis=2).max() - self._cell(params).mean()

    def run(self, params, seed):
        self.runs += 1
        if self.draws:
            return self._cell(params).mean() + self.draws.choice(self.deviations)
        return self._cell(params)[(self.first_seed + seed) % self.f1.shape[2]]

    def _cell(self, params):
        sizes = enumerate(self.f1.shape[:2])
        return self.f1[tuple(min(int(params[f"x{n}"] * size), size - 1) for n, size in sizes)]


def surface(name, repetition):
    return (Table if name in REAL else Surface)(name, repetition)
