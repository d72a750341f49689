"""How often comparisons raise a false alarm, and how often they find a true gain.

    python -m benchmarks.calibration [--studies 4000]

A simulated study has two arms that answer each question right or wrong. Its three domains have 18,
32 and 128 passages of unequal sizes, about 400 questions in all, like the course's ood_val.
"""

import argparse
from dataclasses import dataclass, replace

import numpy as np
import polars as pl
from scipy.special import ndtr, ndtri, stdtr

from harness.analysis.comparison import Pair
from harness.analysis.corrections import Corrections
from harness.analysis.estimate import estimate
from harness.analysis.looks import ALPHA, FIRST
from harness.analysis.score_matrix import Questions, ScoreMatrix, contrast

PASSAGES = {"long": (18, 7.0), "medium": (32, 4.0), "short": (128, 1.0)}
"""By domain: the number of passages, and their mean number of questions."""


@dataclass(frozen=True)
class Noise:
    """Standard deviations of an arm's skill, on the probit scale. 0.025 is about one F1 point."""

    seed: float = 0.0
    """One run is better than another on everything."""
    passage: float = 0.0
    """An arm suits a passage, whatever the seed."""
    question: float = 0.0
    """An arm suits a question, whatever the seed."""
    answer: float = 0.15
    """One run happens to get one question right."""
    collapse: float = 0.0
    """The chance that a run scores 0, in either arm."""


SCENARIOS = {
    "seeds": Noise(seed=0.06),
    "questions": Noise(question=0.5),
    "passages": Noise(passage=0.3),
    "all three": Noise(seed=0.04, passage=0.15, question=0.25),
    "single answers": Noise(answer=0.5),
    "collapsing runs": Noise(seed=0.04, passage=0.15, collapse=0.1),
}


def simulate(
    rng: np.random.Generator, noise: Noise, seeds: int, gain: float, size: int
) -> list[ScoreMatrix]:
    """Two arms whose expectations differ by `gain` F1, with `size` times the passages."""
    sizes = [rng.geometric(1 / mean, count * size) for count, mean in PASSAGES.values()]
    passage = np.repeat(np.arange(sum(map(len, sizes))), np.concatenate(sizes))
    domain = pl.Series(list(PASSAGES)).gather(np.repeat([0, 1, 2], [s.sum() for s in sizes]))
    questions = len(passage)
    spread = np.sqrt(1 + noise.seed**2 + noise.passage**2 + noise.question**2 + noise.answer**2)
    skill = (
        np.array([spread * ndtri(0.5 + gain / 100), 0]).reshape(2, 1, 1)
        + rng.normal(0, 1, questions)
        + rng.normal(0, noise.seed, (2, seeds, 1))
        + rng.normal(0, noise.passage, (2, 1, passage[-1] + 1))[..., passage]
        + rng.normal(0, noise.question, (2, 1, questions))
        + rng.normal(0, noise.answer, (2, seeds, questions))
    )
    f1 = 100.0 * (skill > 0) * (rng.random((2, seeds, 1)) >= noise.collapse)
    frame = pl.DataFrame({"domain": domain, "passage": passage, "id": np.arange(questions)})
    layout = Questions(frame)
    return [ScoreMatrix(tuple(range(seeds)), layout, arm) for arm in f1]


def alarm_rates(
    noise: Noise, seeds: int, studies: int, gain: float = 0.0, size: int = 1
) -> dict[str, float]:
    """The per cent of studies in which each test finds a difference at the 5% level."""
    rng = np.random.default_rng(seeds)
    alarms = []
    for _ in range(studies):
        matrix = contrast(list(zip((1, -1), simulate(rng, noise, seeds, gain, size), strict=True)))
        found = estimate(matrix)
        gap = abs(found.difference)
        parts = [
            matrix.values[:, part].mean(axis=0) for part, _ in matrix.questions.domains.values()
        ]
        by_question = np.sqrt(sum(part.var(ddof=1) / len(part) for part in parts)) / len(parts)
        by_seed = np.sqrt(found.run_variance / seeds)
        alarms.append(
            [
                gap > found.half_width(FIRST),
                2 * stdtr(seeds - 1, -gap / by_seed) < ALPHA,
                2 * ndtr(-gap / by_question) < ALPHA,
            ]
        )
    tests = ("harness", "t over seeds", "z over questions")
    return dict(zip(tests, 100 * np.mean(alarms, axis=0), strict=True))


def other_alarm_rate(noise: Noise, seeds: int, studies: int, test: str) -> float:
    """The same against 3 runs on other seeds, or against a constant, which is an arm's mean."""
    rng, alarms, runs = np.random.default_rng(seeds), [], 3 if test == "unpaired" else 200
    for _ in range(studies):
        a, b = simulate(rng, noise, max(seeds, runs), 0, 1)
        a = replace(a, seeds=a.seeds[:seeds], values=a.values[:seeds])
        b = replace(b, seeds=tuple(range(-runs, 0)), values=b.values[:runs])
        found = Pair("a", "b", a, b if test == "unpaired" else b.mean(), Corrections()).estimate()
        alarms.append(abs(found.difference) > found.half_width(FIRST))
    return 100 * np.mean(alarms)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--studies", type=int, default=4000, help="simulated for each cell")
    studies = parser.parse_args().studies
    counts = (3, 5, 10)

    print(f"False alarms in per cent at 3 / 5 / 10 seeds, {studies} studies a cell\n")
    print("| noise | harness | t over seeds | z over questions |\n|---|---|---|---|")
    for name, noise in SCENARIOS.items():
        rates = [alarm_rates(noise, seeds, studies) for seeds in counts]
        cells = (" / ".join(f"{rate[test]:.1f}" for rate in rates) for test in rates[0])
        print(f"| {name} | {' | '.join(cells)} |", flush=True)

    print("\n| noise | unpaired | against a constant |\n|---|---|---|")
    for name, noise in SCENARIOS.items():
        cells = (
            " / ".join(f"{other_alarm_rate(noise, n, studies // 2, test):.1f}" for n in counts)
            for test in ("unpaired", "constant")
        )
        print(f"| {name} | {' | '.join(cells)} |", flush=True)

    gains = (2, 4, 8)
    print(f"\nPower in per cent at 3 / 5 / 10 seeds, all three noises, {studies // 4} a cell\n")
    print(f"| questions | {' | '.join(f'{gain} F1' for gain in gains)} |\n|---|---|---|---|")
    for size in (1, 10):
        cells = (
            " / ".join(
                f"{alarm_rates(SCENARIOS['all three'], n, studies // 4, gain, size)['harness']:.0f}"
                for n in counts
            )
            for gain in gains
        )
        print(f"| {382 * size:,} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
