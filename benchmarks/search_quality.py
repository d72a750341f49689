"""How good a configuration each way of searching chooses, and for how many runs.

    python -m benchmarks.search_quality [--ways model smac] [--surfaces real]

The true quality of each choice is known. `smac` needs SMAC3 installed.
"""

import argparse
import logging
import tempfile
import warnings
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.surfaces import HELD_OUT, REAL, TUNING
from benchmarks.surfaces import surface as new_surface

SEEDS = 5
"""For each configuration, where a search runs it on all of them."""


def model(surface, repetition, runs):
    import harness

    return harness.tune(surface.run, surface.space, runs, repetition).best


def racing(surface, repetition, configs):
    import optuna

    from harness.search.seed_search import SeedSearch
    from harness.study.design import Search
    from harness.study.space import Range

    ranges = {n: Range(*next(iter(given.items()))) for n, given in surface.space.items()}
    search = SeedSearch(
        optuna.create_study(direction="maximize"),
        Search(seeds=SEEDS, sampler_seed=repetition, configs=configs),
        lambda pick: str([pick(*named) for named in ranges.items()]),
    )
    while asked := search.ask():
        candidate, (seed,) = asked
        while seed is not None:
            seed = search.tell(candidate, seed, surface.run(candidate.params, seed), 0)
    return search.winner.params


def stock(surface, repetition, runs):
    from ray import tune
    from ray.tune.search import Repeater
    from ray.tune.search.optuna import OptunaSearch

    space = {
        name: tune.choice(given["choice"]) if "choice" in given else tune.uniform(0, 1)
        for name, given in surface.space.items()
    }
    searcher = Repeater(OptunaSearch(space, metric="f1", mode="max", seed=repetition), SEEDS)
    configs, scores = [], []
    for run in range(runs):
        configs.append(searcher.suggest(str(run)))
        scores.append(surface.run(configs[-1], run % SEEDS))
        searcher.on_trial_complete(str(run), {"f1": scores[-1]})
    return configs[SEEDS * np.reshape(scores, (-1, SEEDS)).mean(axis=1).argmax()]


def smac(surface, repetition, runs):
    from ConfigSpace import ConfigurationSpace
    from smac import HyperparameterOptimizationFacade, Scenario

    def cost(config, seed=0):
        return -surface.run(config, seed)

    space = ConfigurationSpace({n: g.get("choice", (0.0, 1.0)) for n, g in surface.space.items()})
    with tempfile.TemporaryDirectory() as folder:
        scenario = Scenario(space, output_directory=Path(folder), n_trials=runs, seed=repetition)
        return HyperparameterOptimizationFacade(scenario, cost, logging_level=False).optimize()


WAYS = {
    "model": partial(model, runs=50),
    "racing": partial(racing, configs=20),
    "stock-50": partial(stock, runs=50),
    "stock-200": partial(stock, runs=200),
    "smac": partial(smac, runs=50),
}
SURFACES = {"held-out": HELD_OUT, "tuning": TUNING, "real": REAL}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repetitions", type=int, default=40)
    parser.add_argument("--ways", nargs="+", choices=WAYS, default=list(WAYS)[:-1])
    parser.add_argument("--surfaces", choices=SURFACES, default="held-out")
    given = parser.parse_args()
    logging.disable(logging.WARNING)
    warnings.simplefilter("ignore")
    names = SURFACES[given.surfaces]
    print("| way | runs |", " | ".join(names), "| mean |\n" + "|---" * (len(names) + 3) + "|")
    for way in given.ways:
        surfaces = [[new_surface(name, n) for n in range(given.repetitions)] for name in names]
        short = np.array(
            [[s.shortfall(WAYS[way](s, n)) for n, s in enumerate(own)] for own in surfaces]
        )
        runs = np.mean([surface.runs for own in surfaces for surface in own])
        error = np.sqrt(short.var(axis=1, ddof=1).mean() / short.size)
        cells = " | ".join(f"{mean:.2f}" for mean in short.mean(axis=1))
        print(f"| {way} | {runs:.0f} | {cells} | {short.mean():.2f} ± {error:.2f} |", flush=True)
