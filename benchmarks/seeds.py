"""The seeds that `seeds: {max: N}` takes, beside a fixed count with the same power for 2 F1.

    python -m benchmarks.seeds DATA/oodomain_test --noise fitted --repeats 1 4 [--adastop]

The fixed design fine-tunes once. `--adastop` needs the package of that name.
"""

import argparse
from functools import cache, partial

import numpy as np

from benchmarks.policies import SCENARIOS, Simulation, layout_of, until_decided
from harness.analysis.score_matrix import ScoreMatrix

GAINS, ADASTOP_BATCH = (0, 1, 2, 3, 4), 4


def fixed_seeds(study: Simulation, most: int, studies: int):
    """A function from a power for 2 F1, of at most 99%, to the fewest fixed seeds that have it."""

    @cache
    def power(seeds):
        found = (study.judged(study.arm(seeds) - study.arm(seeds) + 2, 1) for _ in range(studies))
        return np.mean([judged.verdict == "better" for judged in found])

    def fewest(wanted):
        wanted = min(wanted, 0.99)
        for seeds in range(2, most + 1):
            if power(seeds) >= wanted:
                return float(
                    np.interp(wanted, [power(seeds - 1), power(seeds)], [seeds - 1, seeds])
                )
        return np.inf

    return fewest


def ours(study: Simulation, most: int, gain: float) -> tuple[str, int]:
    return until_decided(study, 1, gain, 1, most)[0]


def adastop(study: Simulation, most: int, gain: float) -> tuple[str, int]:
    """It sees each run's mean, and may also accept early."""
    from adastop import MultipleAgentsComparator

    test = MultipleAgentsComparator(
        ADASTOP_BATCH, most // ADASTOP_BATCH, B=1000, alpha=0.05, beta=0.01, seed=0
    )
    every = tuple(range(most))
    a, b = (ScoreMatrix(every, study.questions, study.arm(most)).run_scores(every) for _ in "ab")
    seeds = 0
    while not test.is_finished and seeds < most:
        seeds += ADASTOP_BATCH
        test.partial_compare({"a": a[:seeds] + gain, "b": b[:seeds]}, verbose=False)
    (decision,) = test.decisions.values()
    return {"larger": "better", "smaller": "worse"}.get(decision, "undecided"), seeds


def row(design, fixed, studies: int) -> str:
    ends = {gain: [design(gain) for _ in range(studies)] for gain in GAINS}
    alarms = np.mean([verdict in ("better", "worse") for verdict, _ in ends[0]])
    power = np.mean([verdict == "better" for verdict, _ in ends[2]])
    seeds = [np.mean([count for _, count in ends[gain]]) for gain in GAINS]
    return (
        f"{alarms:.1%} | {power:.0%} | {fixed(power):.1f} | "
        f"{' / '.join(f'{n:.1f}' for n in seeds)} | {np.mean(seeds) / fixed(power):.2f}"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("split", help="a data file, or a folder of them")
    parser.add_argument("--noise", choices=SCENARIOS, default="seeds")
    parser.add_argument("--max", type=int, nargs="+", default=[12, 16, 24])
    parser.add_argument("--repeats", type=int, nargs="+", default=[1])
    parser.add_argument("--adastop", action="store_true")
    parser.add_argument("--studies", type=int, default=400, help="simulated for each cell")
    given = parser.parse_args()
    study = partial(Simulation, layout_of(given.split), SCENARIOS[given.noise])
    fixed = fixed_seeds(study(), 2 * max(given.max), given.studies)
    designs = {f"ours, {n} repeats": partial(ours, study(n)) for n in given.repeats}
    designs |= {"AdaStop": partial(adastop, study())} if given.adastop else {}
    print(f"| design | max | false alarms | power | fixed seeds | seeds at {GAINS} | ratio |")
    print("|---" * 7 + "|")
    for name, design in designs.items():
        for most in given.max:
            print(
                f"| {name} | {most} | {row(partial(design, most), fixed, given.studies)} |",
                flush=True,
            )
