"""Levels for repeated looks, against a simulation of a mean's path."""

import shutil

import numpy as np
import polars as pl
import pytest
from scipy import stats

import harness
from harness.analysis.findings import Findings
from harness.analysis.looks import level
from harness.analysis.results import combine
from tests.analysis.studies import Study


@pytest.mark.parametrize("looks", [(3, 9), (3, 4, 5), (5, 10, 40), tuple(range(2, 41))])
def test_later_looks_together_spend_what_was_planned(looks):
    sums = np.random.default_rng(0).normal(size=(200_000, looks[-1])).cumsum(axis=1)
    alarms = [abs(sums[:, n - 1]) > n**0.5 * stats.norm.isf(level(looks, n) / 2) for n in looks]
    planned = 0.018 * (1 - looks[0] / looks[-1])
    assert np.any(alarms[1:], axis=0).mean() == pytest.approx(planned, abs=0.001)


@pytest.mark.parametrize("most", [2, 5, 30])
def test_a_sequential_design_spends_the_first_look_and_leaves_the_later_ones(most):
    sums = np.random.default_rng(0).normal(size=(200_000, 2 * most)).cumsum(axis=1)
    counts = range(2, 2 * most + 1)
    alarms = [
        abs(sums[:, n - 1]) > n**0.5 * stats.norm.isf(level(counts, n, most) / 2) for n in counts
    ]
    assert np.any(alarms[: most - 1], axis=0).mean() == pytest.approx(0.04, abs=0.0015)
    assert np.any(alarms[most - 1 :], axis=0).mean() == pytest.approx(0.009, abs=0.001)


def test_the_same_seeds_or_a_single_one_are_no_earlier_look_and_fewer_are_no_first():
    assert level((1, 3, 9), 3) == level((), 3) == 0.04
    assert level((10,), 3) < level((3,), 10) < 0.02


def test_looks_are_remembered_and_travel_with_loaded_pooled_and_published_results(
    finished, cli, tmp_path
):
    def interval(results, **given):
        rows = results.answers.filter(stage="adapted", split="ood_test")
        found = harness.compare(rows.drop("looks") if given else rows, "b", "a", **given)
        return found.low, found.high

    arms = {"a": {}, "b": {"train.lr": 0.02}}
    finished(seeds=2, arms=arms)
    shutil.copytree("runs/toy", "runs/first")
    results = finished(seeds=4, arms=arms | {"late": {"train.lr": 0.03}})
    assert interval(results) == interval(results, looks=(2,)) != interval(results, looks=())
    tabled = Findings(results).comparisons
    assert (tabled["b"].low, tabled["b"].high) == interval(results)
    assert "judged before, on 2 seeds" in tabled["b"].notes[0]
    assert not tabled["late"].notes

    once = harness.run(results.manifest.study | {"seeds": 3}, "runs/other", quiet=True)
    pooled = combine([harness.load_results("runs/first"), once], tmp_path / "both")
    assert interval(pooled) == interval(once, looks=(2,))
    cli("report", "runs/toy", "--publish", "public")
    assert pl.read_parquet("public/runs.parquet").filter(arm="b")["looks"][0].to_list() == [2, 4]


def test_other_seeds_are_a_second_try_and_more_seeds_are_not(finished):
    tries = ([7, 8], [7, 8, 9], [0, 1, 2], [0, 1, 2], [0, 1])
    arms, adapt = {"a": {}, "b": {"train.lr": 0.02}}, {"kind": "none"}
    retests = [finished(seeds=s, arms=arms, adapt=adapt).history["b"].retests for s in tries]
    assert retests == [0, 0, 1, 1, 1]


def test_a_running_study_shows_estimates_and_no_verdict(tmp_path):
    study = Study(tmp_path).runs("base", [50] * 3).runs("up", [60, 60.5, 61])
    study.run("up", 3, status="pending")
    results = study.results()
    rows = results.answers.filter(stage="adapted", split="ood_test")
    for found in (Findings(results).comparisons["up"], harness.compare(rows, "up", "base")):
        assert (found.difference, found.verdict) == (10.5, "undecided")
    assert [results.history[arm].looks for arm in ("base", "up")] == [(3,), ()]
