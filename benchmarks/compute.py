"""All the compute that a tuned, decided comparison of KL with NLL takes: ours beside stock's.

    python -m benchmarks.compute DATA

Stock tunes each arm by Ray's Repeater with 200 runs, and then takes the fixed count of seeds that
has our power for 2 F1. We tune by `search.runs`, and go on by `seeds.max`, with `adapt.repeats`.
Scores are simulated, with the fitted noise. Compute is counted in forward passes over a question.
"""

import argparse
import logging
import warnings
from pathlib import Path

import numpy as np

from benchmarks import search_quality
from benchmarks.noise import FITTED
from benchmarks.policies import Simulation, layout_of
from benchmarks.seeds import GAINS, fixed_seeds, ours
from benchmarks.surfaces import Surface
from harness.analysis.score_matrix import ScoreMatrix

REPEATS, MOST_SEEDS, SURFACES = 4, 10, ("gentle-2", "ridge-2", "flaky-2")
# The questions of the `robustqa` suite, with the default recipe. A training step is three passes.
ID_TRAIN, ID_VAL, OOD_TRAIN, OOD_VAL, OOD_TEST = 150_000, 27_500, 381, 382, 4_360
TRAINING = 3 * 3 * ID_TRAIN + 9 * ID_VAL
FINE_TUNING = 3 * 10 * OOD_TRAIN + 5 * OOD_VAL


def shortfall(search, runs, study: Simulation, repetitions: int) -> float:
    """The winner's mean F1 below the best, where a run has the noise that it has on `ood_val`."""
    seeds = tuple(range(2000))
    noise = ScoreMatrix(seeds, study.questions, study.arm(len(seeds))).run_scores(seeds).std()
    surfaces = [(Surface(name, n, 0, noise), n) for name in SURFACES for n in range(repetitions)]
    return float(np.mean([s.shortfall(search(s, n, runs)) for s, n in surfaces]))


def main(data: Path, studies: int, repetitions: int) -> None:
    val, test = (layout_of(str(data / f"oodomain_{name}")) for name in ("val", "test"))
    repeated = Simulation(test, FITTED, REPEATS)
    ends = {gain: [ours(repeated, MOST_SEEDS, gain) for _ in range(studies)] for gain in GAINS}
    power = np.mean([verdict == "better" for verdict, _ in ends[2]])
    our_seeds = np.mean([seeds for own in ends.values() for _, seeds in own])
    stock_seeds = fixed_seeds(Simulation(test, FITTED), 2 * MOST_SEEDS, studies)(power)
    # We score every split, zero-shot and after each repeat. Stock scores the test split once.
    scoring = (1 + REPEATS) * (ID_VAL + OOD_VAL + OOD_TEST)
    stacks = {
        "ours": (search_quality.model, 50, REPEATS, our_seeds, scoring),
        "stock": (search_quality.stock, 200, 1, stock_seeds, OOD_TEST),
    }
    print(f"Power for 2 F1: {power:.0%}")
    print(
        "| stack | search runs | F1 below the best | seeds | compute, in trainings |\n"
        + "|---" * 5
        + "|"
    )
    for name, (search, runs, repeats, seeds, scoring) in stacks.items():
        below = shortfall(search, runs, Simulation(val, FITTED, repeats), repetitions)
        run = TRAINING + repeats * FINE_TUNING
        compute = 2 * (runs * (run + repeats * OOD_VAL) + seeds * (run + scoring)) / TRAINING
        print(f"| {name} | {runs} | {below:.2f} | {seeds:.1f} | {compute:.0f} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a suite, for its passages and repeated questions")
    parser.add_argument("--studies", type=int, default=300, help="simulated for each true gain")
    parser.add_argument("--repetitions", type=int, default=8, help="searches on each surface")
    given = parser.parse_args()
    logging.disable(logging.WARNING)
    warnings.simplefilter("ignore")
    main(given.data, given.studies, given.repetitions)
