"""How good a configuration each way of searching chooses, and for how many runs.

    python -m benchmarks.search_quality

The surfaces are synthetic, so the true quality of a choice is known. Every run costs the same
steps. A score is the surface, plus a seed's own effect on every configuration, plus noise.
"""

import argparse
import itertools
import logging
import warnings

import numpy as np
import optuna
from ray import tune
from ray.tune.search import Repeater
from ray.tune.search.optuna import OptunaSearch

from harness.search.seed_search import SeedSearch
from harness.study.design import Search
from harness.study.space import Range

SEEDS = 5
SEED_EFFECT, NOISE = 0.7, 1.0
"""Standard deviations in F1, which make a run's about 1.2."""


class Surface:
    """F1 over two settings in [0, 1], with its top at a random place."""

    def __init__(self, shape, repetition):
        self.shape, self.draws = shape, np.random.default_rng(repetition)
        self.top = self.draws.uniform(0.15, 0.7, 2)
        self.seed_effects = self.draws.normal(0, SEED_EFFECT, SEEDS)
        self.runs = 0

    def shortfall(self, point):
        """How far the true F1 lies below the top's."""
        distance = ((np.array(point) - self.top) ** 2).sum()
        if self.shape == "cliff" and point[0] > self.top[0] + 0.15:
            return 30.0  # As when too large a λ wrecks training.
        return (3 if self.shape == "gentle" else 8) * (1 - np.exp(-distance / 0.15))

    def run(self, point, seed):
        self.runs += 1
        return 50 - self.shortfall(point) + self.seed_effects[seed] + self.draws.normal(0, NOISE)


def grid(surface, repetition, side):
    points = itertools.product((np.arange(side) + 0.5) / side, repeat=2)
    return max(points, key=lambda point: sum(surface.run(point, s) for s in range(SEEDS)))


def stock(surface, repetition, configs):
    space = {"x": tune.uniform(0, 1), "y": tune.uniform(0, 1)}
    searcher = Repeater(OptunaSearch(space, metric="f1", mode="max", seed=repetition), SEEDS)
    totals = {}
    for run in range(configs * SEEDS):
        config = searcher.suggest(str(run))
        point = config["x"], config["y"]
        f1 = surface.run(point, run % SEEDS)
        totals[point] = totals.get(point, 0) + f1
        searcher.on_trial_complete(str(run), {"f1": f1})
    return max(totals, key=totals.get)


def ours(surface, repetition, **budget):
    unit = Range("uniform", (0.0, 1.0))
    search = SeedSearch(
        optuna.create_study(direction="maximize"),
        Search(seeds=list(range(SEEDS)), sampler_seed=repetition, **budget),
        lambda pick: str((pick("x", unit), pick("y", unit))),
    )
    while asked := search.ask():
        candidate, (seed,) = asked
        while seed is not None:
            f1 = surface.run(tuple(candidate.params.values()), seed)
            seed = search.tell(candidate, seed, f1, seconds=3600)  # So that an hour is a run.
    return tuple(search.winner.params.values())


WAYS = {
    "full grid, 6 × 6": (grid, {"side": 6}),
    "stock, 20 configurations": (stock, {"configs": 20}),
    "stock, 40 configurations": (stock, {"configs": 40}),
    "ours, 20 configurations": (ours, {"configs": 20}),
    "ours, 40 configurations": (ours, {"configs": 40}),
    "ours, a third of 100 runs": (ours, {"hours": 32}),
    "ours, a third of 200 runs": (ours, {"hours": 65}),
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repetitions", type=int, default=100)
    repetitions = parser.parse_args().repetitions
    logging.disable(logging.WARNING)
    warnings.simplefilter("ignore")
    shapes = ("hill", "gentle", "cliff")
    print("| way | runs |", " | ".join(shapes), "|")
    for name, (way, options) in WAYS.items():
        cells, runs = [], []
        for shape in shapes:
            surfaces = [Surface(shape, n) for n in range(repetitions)]
            short = [s.shortfall(way(s, n, **options)) for n, s in enumerate(surfaces)]
            runs += [surface.runs for surface in surfaces]
            cells.append(f"{np.mean(short):.2f} ± {np.std(short, ddof=1) / repetitions**0.5:.2f}")
        print(f"| {name} | {np.mean(runs):.0f} |", " | ".join(cells), "|", flush=True)
