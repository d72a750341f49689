"""False verdicts under the ways in which people really run a study, on a real split's layout.

    python -m benchmarks.policies DATA/oodomain_val [--studies 2000]

The split gives the domains, the passages and the repeated questions. The noise is assumed, but for
the last column's.
"""

import argparse
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.noise import FITTED, Noise
from harness.analysis.comparison import Judgement, judge
from harness.analysis.corrections import Corrections
from harness.analysis.estimate import estimate
from harness.analysis.looks import level
from harness.analysis.score_matrix import ORDER, Questions, ScoreMatrix
from harness.data.questions import opened
from harness.data.sources import sources_of

MOST_SEEDS, POINTS = 20, 6


SCENARIOS = {
    "seeds": Noise(seed=1.5),
    "repeated questions": Noise(question=15),
    "all": Noise(seed=1, passage=5, question=8, answer=15),
    "fitted": FITTED,
}


class Simulation:
    def __init__(self, layout: pl.DataFrame, noise: Noise, repeats: int = 1) -> None:
        self.questions, self.noise, self.repeats = Questions(layout.sort(ORDER)), noise, repeats
        frame, self.random = self.questions.frame, np.random.default_rng(0)
        self.groups = [
            (frame[name].rank("dense") - 1).to_numpy() for name in ("passage", "question")
        ]

    def arm(self, seeds: int) -> np.ndarray:
        """[seeds, questions] an arm's scores, less what all arms share."""
        noise, normal = self.noise, self.random.normal
        spreads = zip((noise.passage, noise.question), self.groups, strict=True)
        suits = sum(normal(0, spread, group.max() + 1)[group] for spread, group in spreads)
        run = np.sqrt(noise.seed**2 + noise.tuning**2 / self.repeats)
        answer = np.sqrt(noise.answer**2 + noise.tuned_answer**2 / self.repeats)
        return suits + normal(0, run, (seeds, 1)) + normal(0, answer, (seeds, len(suits)))

    def estimate(self, differences: np.ndarray):
        return estimate(ScoreMatrix(tuple(range(len(differences))), self.questions, differences))

    def judged(self, differences: np.ndarray, margin: float = 1e-6, **corrections) -> Judgement:
        return judge([(self.estimate(differences), Corrections(**corrections))], margin)[0]


def layout_of(split: str) -> pl.DataFrame:
    with opened(sources_of(split, Path())) as (questions, _):
        return pl.DataFrame(questions.table.select([*ORDER, "question"]).to_pydict())


def once(study: Simulation) -> bool:
    return study.judged(study.arm(5) - study.arm(5)).verdict != "undecided"


def as_advised(study: Simulation, gain: float = 0, margin: float = 1e-6) -> str:
    differences, looks, seeds = study.arm(MOST_SEEDS) - study.arm(MOST_SEEDS) + gain, (), 3
    while True:
        found = study.judged(differences[:seeds], margin, looks=looks)
        if not found.more_seeds or seeds == MOST_SEEDS:
            return found.verdict
        looks, seeds = (*looks, seeds), min(seeds + found.more_seeds, MOST_SEEDS)


def after_every_seed(study: Simulation) -> bool:
    differences = study.arm(MOST_SEEDS) - study.arm(MOST_SEEDS)
    estimates = (study.estimate(differences[:seeds]) for seeds in range(2, MOST_SEEDS + 1))
    return any(abs(e.difference) > e.half_width(level(range(e.seeds), e.seeds)) for e in estimates)


def until_decided(
    study: Simulation, arms: int = 1, gain: float = 0, margin: float = 1e-6, most: int = MOST_SEEDS
) -> list[tuple[str, int]]:
    """Each arm's verdict and count of seeds under `seeds: {max: most}`."""
    reference, rule = study.arm(most), Corrections(max_seeds=most)
    differences = [study.arm(most) - reference + gain for _ in range(arms)]
    rows = [study.estimate(difference[:3]) for difference in differences]
    while True:
        found = judge([(row, rule) for row in rows], margin)
        open_rows = [n for n, judged in enumerate(found) if judged.is_open]
        if not open_rows:
            return [(judged.verdict, row.seeds) for judged, row in zip(found, rows, strict=True)]
        for n in open_rows:
            rows[n] = study.estimate(differences[n][: rows[n].seeds + 1])


def best_grid_point(study: Simulation) -> bool:
    """The worst case, in which the point is chosen on the very scores that are reported."""
    best = max((study.arm(5) for _ in range(POINTS)), key=np.mean)
    return study.judged(best - study.arm(5), grid_points=POINTS).verdict != "undecided"


def table_with_two_looks(study: Simulation) -> bool:
    reference, *arms = (study.arm(9) for _ in range(6))
    for seeds in (3, 9):
        rows = [(study.estimate((a - reference)[:seeds]), Corrections(looks=(3,))) for a in arms]
        if any(found.verdict != "undecided" for found in judge(rows, 1e-6)):
            return True
    return False


POLICIES = {
    "5 seeds, once": once,
    "3 seeds, then as advised": lambda study: as_advised(study) != "undecided",
    f"after every seed, up to {MOST_SEEDS}": after_every_seed,
    f"the best of {POINTS} grid points": best_grid_point,
    "any of 5 arms, at 3 and 9 seeds": table_with_two_looks,
    'false "equivalent", as advised': lambda study: as_advised(study, 4, 4) == "equivalent",
    f"`seeds: {{max: {MOST_SEEDS}}}`": lambda study: until_decided(study)[0][0] != "undecided",
    "the same, any of 5 arms": lambda study: any(
        verdict != "undecided" for verdict, _ in until_decided(study, 5)
    ),
    'the same, false "equivalent"': lambda study: (
        until_decided(study, gain=4, margin=4)[0][0] == "equivalent"
    ),
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("split", help="a data file, or a folder of them")
    parser.add_argument("--studies", type=int, default=2000, help="simulated for each cell")
    parser.add_argument("--noises", nargs="+", choices=SCENARIOS, default=list(SCENARIOS))
    given = parser.parse_args()
    layout = layout_of(given.split)
    print(f"| policy | {' | '.join(given.noises)} |\n{'|---' * (1 + len(given.noises))}|")
    for name, policy in POLICIES.items():
        studies = (Simulation(layout, SCENARIOS[noise]) for noise in given.noises)
        rates = (100 * np.mean([policy(study) for _ in range(given.studies)]) for study in studies)
        print(f"| {name} | {' | '.join(f'{rate:.1f}' for rate in rates)} |", flush=True)
