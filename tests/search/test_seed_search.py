"""Searches on real Optuna, with made-up scores."""

import optuna
import pytest

from harness.search.racing import can_still_win
from harness.search.seed_search import SeedSearch
from harness.study.design import Search
from harness.study.space import Range


def search(among, score, start=(), **options):
    """Search one setting `x`. Returns the search, its Optuna study and its runs."""
    study, runs = optuna.create_study(direction="maximize"), []
    found = SeedSearch(study, Search(**options), lambda pick: str(pick("x", among)), start)
    while asked := found.ask():
        candidate, seeds = asked[0], list(asked[1])
        for seed in seeds:
            runs.append((candidate.params["x"], seed))
            value = score(candidate.params["x"], found.seeds.index(seed))
            if (following := found.tell(candidate, seed, value, 360)) is not None:
                seeds.append(following)
    return found, study, runs


@pytest.mark.parametrize("racing", [True, False])
@pytest.mark.parametrize("first", ["A", "B"])
def test_the_best_mean_wins_and_not_the_best_seed(first, racing):
    scores = {"A": [60, 40, 41], "B": [50, 50, 50]}
    found, study, runs = search(
        Range("choice", ("A", "B")), lambda x, n: scores[x][n], ({"x": first},), racing=racing
    )
    assert found.winner.params == study.best_params == {"x": "B"}
    assert runs[0][0] == first
    assert {t.params["x"]: t.value for t in study.trials} == {"A": 47, "B": 50}
    assert len(runs) == 6  # Though the budget is 20, and Optuna repeated itself.


@pytest.mark.parametrize("sampler", ["tpe", "gp", "random", "quasi-random"])
def test_each_sampler_finds_a_hill_while_racing_spares_seeds(sampler):
    def hill(x, n):
        return 60 - 40 * (x - 0.3) ** 2 + [0, 5, -5][n] + hash((round(x, 6), n)) % 100 / 500

    found, study, runs = search(Range("uniform", (0.0, 1.0)), hill, configs=15, sampler=sampler)
    assert found.winner.params["x"] == pytest.approx(0.3, abs=0.1)
    assert found.winner.number == study.best_trial.number
    assert len(found.candidates) == 15
    assert len(runs) < 35
    assert {seed for _, seed in runs} == {10_000, 10_001, 10_002}


def test_racing_judges_on_the_same_seeds_and_by_the_noise_seen():
    hard_first_seed = [[40.0, 60.2, 59.8], [39.0, 58.9, 59.1]]
    assert can_still_win([40.5], hard_first_seed)
    assert not can_still_win([38.0], hard_first_seed)
    noisy = [[40.0, 66.0, 54.0], [39.0, 52.0, 66.0]]
    assert can_still_win([38.0], noisy)
    assert can_still_win([1.0], hard_first_seed[:1])


def test_a_budget_in_hours_counts_the_time_of_the_runs():
    found, _, runs = search(Range("uniform", (0.0, 1.0)), lambda x, n: 50, hours=1, racing=False)
    assert (len(found.candidates), len(runs)) == (4, 12)  # Each run takes a tenth of an hour.


def test_a_budget_in_hours_ends_when_every_run_fails():
    among = Range("uniform", (0.0, 1.0))
    found = SeedSearch(optuna.create_study(), Search(hours=1), lambda pick: str(pick("x", among)))
    while asked := found.ask():
        found.close(asked[0], "incomplete")
    assert (len(found.candidates), found.winner) == (10, None)
