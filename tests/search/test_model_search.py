"""The search that models noise: on made-up scores through `harness.tune`, then on toy runs."""

import math

import numpy as np
import optuna
import pytest
from optuna.storages import JournalStorage
from optuna.storages.journal import JournalFileBackend
from scipy.optimize import check_grad

import harness
from harness.errors import InputError
from harness.search.surrogate import Observed, Surrogate, surrogate_of
from tests.support import LocalStudy, plugin

UNIT = {"uniform": [0, 1]}
RATES = {"a": {"train.lr": {"log_uniform": [1e-3, 1e-1]}, "adapt.kind": "none"}}


def noisy(quality, noise=1.0):
    draws = np.random.default_rng(0)
    return lambda params, seed: quality(params) + draws.normal(0, noise) + math.sin(seed)


def test_the_likelihoods_gradient_is_right():
    draws = np.random.default_rng(0)
    points = np.column_stack([draws.random(20), draws.integers(3, size=20)])
    observed = Observed(points, np.array([False, True]), np.arange(20) % 4, draws.random(20))
    misfit, logs = Surrogate(observed)._misfit, draws.normal(-1, 0.5, 6)
    assert check_grad(lambda x: misfit(x)[0], lambda x: misfit(x)[1], logs) < 1e-4


def test_the_winner_is_the_best_by_the_model_and_not_the_luckiest_run():
    score = noisy(lambda p: 50 - 10 * (math.log10(p["train.lr"]) + 3) ** 2)
    found = harness.tune(score, {"train": {"lr": {"log_uniform": [1e-5, 1e-1]}, "steps": 3}})
    assert found.best == {"train.lr": pytest.approx(1e-3, rel=0.5), "train.steps": 3}
    assert found.estimate == pytest.approx(50, abs=0.8) and found.study.best_value > 51.5
    assert found.matters and len(found.study.trials) == 50


def test_conditions_choices_and_whole_numbers():
    def quality(params):
        assert ("depth" in params) == (params["head"] == "mlp") and params["tied"] == params["x"]
        return 3 - abs(params["depth"] - 4) if "depth" in params else 0

    space = {
        "head": {"choice": ["linear", "mlp"]},
        "depth": {"int": [1, 6], "when": {"head": "mlp"}},
        "x": UNIT,
        "tied": {"same_as": "x"},
    }
    best = harness.tune(noisy(quality, 0.2), space, 40).best
    assert (best["head"], best["depth"]) == ("mlp", 4)


@pytest.mark.parametrize("collapsed", [0, math.nan])
def test_runs_that_collapse_do_not_hide_the_top_beside_them(collapsed):
    score = noisy(lambda p: 50 + 10 * p["x"], 0.5)
    found = harness.tune(lambda p, s: score(p, s) if p["x"] < 0.6 else collapsed, {"x": UNIT})
    assert 0.45 < found.best["x"] < 0.6


@pytest.mark.parametrize("collapsed", [0, math.nan])
def test_a_setting_that_often_collapses_loses_to_a_safe_one(collapsed):
    safe = noisy(lambda p: 50, 0.5)

    def score(params, seed):
        return safe(params, seed) if params["x"] == "safe" else (52, 52, collapsed)[seed % 3]

    found = harness.tune(score, {"x": {"choice": ["risky", "safe"]}}, 30)
    assert found.best == {"x": "safe"} and found.matters


def test_no_point_is_run_twice_on_one_seed():
    runs, score = [], noisy(lambda p: -((p["x"] - 0.5) ** 2))
    harness.tune(lambda p, s: runs.append((round(p["x"], 8), s)) or score(p, s), {"x": UNIT})
    assert len(set(runs)) == 50


def test_a_repeat_gets_a_new_seed_and_goes_to_those_that_may_win():
    runs, score = [], noisy(lambda p: {"a": 0, "b": 0.3, "c": -9}[p["x"]])
    space = {"x": {"choice": ["a", "b", "c"]}}
    harness.tune(lambda p, s: runs.append((p["x"], s)) or score(p, s), space, 40)
    assert len(set(runs)) == 40
    assert sum(x == "c" for x, _ in runs) < 9


def test_a_long_searchs_model_keeps_its_last_fit_but_learns_from_every_run():
    draws = np.random.default_rng(0)
    points = np.append(draws.uniform(0, 0.5, 64), draws.uniform(0.5, 1, 30))[:, None]
    scores = np.sin(8 * points[:, 0]) + draws.normal(0, 0.05, len(points))
    observed = Observed(points, np.array([False]), np.arange(len(points)) % 10, scores)
    model = surrogate_of(observed)
    assert model.logs.tolist() == surrogate_of(observed.first(64)).logs.tolist()
    assert model.quality(np.array([[0.9]]))[0] == pytest.approx(np.sin(7.2), abs=0.1)


def test_settings_that_do_nothing_are_seldom_said_to_matter():
    score = noisy(lambda p: 50)
    said = [harness.tune(score, {"x": UNIT, "y": UNIT}, 20, seed).matters for seed in range(15)]
    assert sum(said) <= 2
    assert not harness.tune(lambda p, s: 1, {"x": UNIT}, 12).matters


@pytest.mark.parametrize(
    ("space", "runs", "message"),
    [
        ({"x": 1}, 5, "needs a range"),
        ({"x": {"grid": [1, 2]}}, 5, "use choice"),
        ({"x": {"unifrom": [0, 1]}, "y": UNIT}, 5, "Did you mean 'uniform'"),
        ({"x": {"uniform": [1, 0]}}, 5, r"\[low, high\]"),
        ({"x": {"choice": [0, False]}}, 5, "equal values"),
        ({"x": {"choice": [1, 2]}, "y": UNIT | {"when": {"x": 3}}}, 5, "never apply"),
        ({"x": UNIT}, 0, "runs must be"),
    ],
)
def test_bad_input_is_refused(space, runs, message):
    with pytest.raises(InputError, match=message):
        harness.tune(lambda p, s: 0, space, runs)


def test_a_stopped_search_ends_as_an_undisturbed_one_and_confirms_on_fresh_seeds(
    toy_study, tmp_path
):
    study = toy_study(arms=RATES, search={"runs": 13}, seeds=2)
    whole = LocalStudy(study, tmp_path / "whole").run()
    LocalStudy(study, tmp_path).run(at_most=9)
    LocalStudy(study, tmp_path).run(stop_at=("train", 2))
    resumed = LocalStudy(study, tmp_path).run()
    assert resumed.trials == whole.trials and len(whole.trials) == 13
    assert [run.seed for run in whole.runs.values() if run.trial is None] == [0, 1]
    assert len({run.seed for run in whole.runs.values() if run.trial is not None}) >= 10
    assert LocalStudy(study, tmp_path).scheduler.finished
    storage = JournalStorage(JournalFileBackend(str(tmp_path / "search.journal")))
    assert len(optuna.load_study(study_name=None, storage=storage).trials) == 13


def test_another_winner_is_a_retest(finished):
    arms = {"base": {}, "a": {"train.lr": {"choice": [1e-9, 0.02]}}}
    found = [
        finished(
            arms=arms | {"a": arms["a"] | {"train.max_steps": steps}}, search={"runs": 2}, seeds=2
        )
        for steps in (3, 4)
    ]
    assert [results.history["a"].retests for results in found] == [0, 1]


def test_the_report_says_when_no_setting_matters(finished, tmp_path):
    arms = {"a": {"train.eps": {"uniform": [1e-6, 1.001e-6]}}}
    results = finished(arms=arms, search={"runs": 12}, adapt={"kind": "none"})
    report = (results.folder / "report.md").read_text()
    assert "No searched setting was seen to matter" in report and "model's estimate" in report


def test_a_search_whose_runs_all_fail_ends_without_a_winner(toy_study, tmp_path):
    study = toy_study(arms=RATES, search={"runs": 10}, **plugin(tmp_path, "(1 / 0)"))
    ended = LocalStudy(study, tmp_path).run()
    assert ended.scheduler.finished and {t.state for t in ended.trials} == {"incomplete"}


def test_it_is_the_default_and_takes_no_rule_of_the_other_search(toy_study, tmp_path):
    def search(**options):
        return LocalStudy(toy_study(arms=RATES, search=options), tmp_path).scheduler.searching[0]

    assert (type(search().search).__name__, search().trials_left) == ("ModelSearch", 50)
    assert search(sampler="gp").trials_left == 20
    with pytest.raises(InputError, match=r"has no search\.racing"):
        search(runs=9, racing=False)
