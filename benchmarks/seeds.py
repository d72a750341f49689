"""The seeds that `seeds: {max: N}` takes, beside a fixed count with the same power for 2 F1.

    python -m benchmarks.seeds DATA/oodomain_val [--studies 400]

The noise is assumed: 1.5 F1 between an arm's runs, and none from the choice of questions.
"""

import argparse

import numpy as np

from benchmarks.policies import SCENARIOS, Simulation, layout_of, until_decided

GAINS, LIMITS = (0, 1, 2, 3, 4), (12, 16, 24)


def fixed_power(study: Simulation, seeds: int, studies: int) -> float:
    found = (study.judged(study.arm(seeds) - study.arm(seeds) + 2, 1) for _ in range(studies))
    return float(np.mean([judged.verdict == "better" for judged in found]))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("split", help="a data file, or a folder of them")
    parser.add_argument("--studies", type=int, default=400, help="simulated for each cell")
    given = parser.parse_args()
    study = Simulation(layout_of(given.split), SCENARIOS["seeds"])
    counts = range(5, 27)
    powers = np.maximum.accumulate([fixed_power(study, n, given.studies) for n in counts])
    print(f"| max | power | fixed seeds | seeds at a gain of {GAINS} | ratio |\n{'|---' * 5}|")
    for most in LIMITS:
        ends = {
            gain: [until_decided(study, 1, gain, 1, most)[0] for _ in range(given.studies)]
            for gain in GAINS
        }
        power = np.mean([verdict == "better" for verdict, _ in ends[2]])
        fixed = np.interp(power, powers, counts)
        seeds = [np.mean([count for _, count in ends[gain]]) for gain in GAINS]
        cells = f"{power:.0%} | {fixed:.1f} | {' / '.join(f'{n:.1f}' for n in seeds)}"
        print(f"| {most} | {cells} | {np.mean(seeds) / fixed:.2f} |", flush=True)
