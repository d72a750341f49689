"""`seeds: {max: N}`, against `harness.compare` asked after every seed of a fixed study."""

import numpy as np
import polars as pl
import pytest

import harness
from harness.analysis.findings import Findings
from harness.engine.forecast import Forecast
from harness.engine.scheduler import StudyCallback
from harness.engine.worker import execute
from harness.errors import InputError
from harness.report.verdict import answer
from tests.analysis.studies import Study
from tests.support import LocalStudy, plugin, write_study

MOST = 9
ARMS = {"base": {}, "near": {"train.lr": 0.011}, "far": {"train.lr": 0.05}}
LIGHT = {"adapt": {"kind": "none"}, "precision": "fp32", "resources": {"cpus": 1}}


@pytest.fixture(scope="module")
def fixed(toy_study, tmp_path_factory):
    """Every arm on every seed, and the store that holds them."""
    folder = tmp_path_factory.mktemp("fixed")
    study = toy_study(arms=ARMS, seeds=MOST, **LIGHT)
    results = harness.run(study, folder / "fixed", store=folder / "store", local=True, quiet=True)
    return results.answers.filter(stage="zero_shot", split="ood_test").drop("looks"), folder


@pytest.fixture
def run(toy_study, fixed, tmp_path, monkeypatch):
    monkeypatch.setattr("harness.report.files._plots", lambda d, _: {f.name: "" for f in d.figures})

    def run(**changes):
        study = toy_study(**{"arms": ARMS, "seeds": {"max": MOST}} | LIGHT | changes)
        return harness.run(
            study, tmp_path / "out", store=fixed[1] / "store", local=True, quiet=True
        )

    return run


def counts(results):
    return dict(results.runs.filter(search=False).group_by("arm").len().iter_rows())


def test_an_arm_stops_at_the_first_verdict_that_compare_gives(fixed, run, tmp_path):
    stops = set()
    for margin in (0.1, 6, 9, 14, 100):
        for seeds in range(3, MOST + 1):
            rows = fixed[0].filter(pl.col("seed") < seeds)
            expected = harness.compare(rows, "far", "base", margin, max_seeds=MOST)
            if not expected.is_open:
                break
        (tmp_path / "out/study.json").unlink(missing_ok=True)
        results = run(arms={name: ARMS[name] for name in ("base", "far")}, margin=margin)
        assert counts(results) == {"base": seeds, "far": seeds}
        assert Findings(results).comparisons["far"] == expected
        loaded = results.answers.filter(stage="zero_shot", split="ood_test")
        assert harness.compare(loaded, "far", "base", margin) == expected
        stops.add(seeds)
    assert min(stops) == 3 < max(stops)


def test_decided_arms_stop_while_the_reference_goes_on_for_the_others(run):
    results = run(margin=9)
    given, found = counts(results), Findings(results).comparisons
    assert min(given.values()) < given["base"] == max(given["near"], given["far"])
    assert not [c for c in found.values() if c.is_open or "left out" in " ".join(c.notes)]
    table = (results.folder / "tables/zero_shot_f1.md").read_text()
    assert "seeds differ" in table and "Bold" not in table


def test_one_seed_leaves_a_comparison_open(fixed):
    assert harness.compare(fixed[0].filter(seed=0), "far", "base", max_seeds=MOST).is_open


def test_neither_the_order_of_runs_nor_a_stop_changes_the_result(toy_study, run, tmp_path):
    study = toy_study(arms=ARMS, seeds={"max": MOST}, margin=9, **LIGHT)
    LocalStudy(study, tmp_path).run(at_most=10)
    resumed = LocalStudy(study, tmp_path)
    resumed.scheduler.callback = StudyCallback()
    while tasks := list(iter(lambda: resumed.scheduler.take(8), None)):
        for task in reversed(tasks):
            last = execute(resumed.executor._task(task), lambda event: None, lambda: False)
            resumed.scheduler.finish(task, last)
    assert resumed.scheduler.finished
    assert set(resumed.runs) == set(run(margin=9).runs["run"])
    assert resumed.stored("train") == len(resumed.runs)


def test_the_report_says_why_an_undecided_arm_stopped(tmp_path):
    suits = np.repeat(np.tile([-20, 20], 6), 2)
    study = Study(tmp_path, max_seeds=9).runs("base", [50] * 9).runs("full", [40, 60, 50] * 3)
    study.runs("uneven", [50 + suits + luck for luck in (0, 0.1, 0.2)])
    study.runs("noisy", [40, 60] * 3).runs("promising", [52, 58, 55])
    findings = Findings(study.results())
    assert [arm for arm, c in findings.comparisons.items() if c.is_open] == ["promising"]
    assert answer(findings)[1][-3:] == [
        "Undecided at the limit of 9 seeds: full.",
        "Stopped early, as these test questions are too few to settle it: uneven (3 seeds).",
        "Stopped early, as 9 seeds are too few to settle it: noisy (6 seeds).",
    ]


def test_a_higher_limit_is_a_later_look_and_leaves_earlier_verdicts(run):
    first = run(seeds={"max": 3}, margin=9)
    raised = run(margin=9)
    assert raised.history["base"].max_seeds == first.history["base"].max_seeds == 3
    longest = max(Findings(raised).comparisons.values(), key=lambda c: len(c.seeds))
    assert "judged before, on 3" in " ".join(longest.notes)


def test_after_a_fixed_count_it_goes_on_from_those_seeds(run):
    run(seeds=5, margin=100)
    results = run(margin=100)
    assert set(counts(results).values()) == {5}
    assert (results.history["far"].looks, results.history["far"].max_seeds) == ((5,), None)


def test_a_search_s_winner_and_a_grid_s_points_get_seeds_too(run):
    arms = {
        "base": {},
        "grid": {"train.lr": {"grid": [0.011, 0.05]}},
        "tuned": {"train.lr": {"choice": [0.011, 0.05]}},
    }
    results = run(arms=arms, search={"configs": 2, "seeds": 1}, margin=9)
    given = counts(results)
    assert len(given) == 4 and given["tuned"] > 3
    assert given["tuned"] in (given["grid[train.lr=0.011]"], given["grid[train.lr=0.05]"])


def test_an_arm_whose_run_fails_gets_no_more_seeds(toy_study, tmp_path):
    failing = plugin(tmp_path, factor="(1 / 0)")
    study = toy_study(**failing | LIGHT | {"arms": {"a": {"method": "baseline"}, "b": {}}})
    ended = LocalStudy(study | {"seeds": {"max": MOST}}, tmp_path).run()
    assert ended.scheduler.finished
    assert sorted(run.status for run in ended.runs.values()) == ["done"] * 3 + ["failed"] * 3


def test_plan_counts_the_most_that_it_can_take(toy_study, cli, tmp_path):
    def flops(seeds):
        scheduler = LocalStudy(toy_study(arms=ARMS, seeds=seeds), tmp_path).scheduler
        return sum(count * work.flops for _, count, work in Forecast(scheduler).to_come())

    assert flops({"max": MOST}) == pytest.approx(flops(MOST))
    said = cli("plan", write_study(tmp_path, toy_study(arms=ARMS, seeds={"max": MOST})))
    assert f"up to {MOST}" in said and "Up to" in said


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"seeds": {"max": 1}}, "seeds takes the one key max, from 2 to 200"),
        ({"seeds": {"most": 9}}, "seeds takes the one key max"),
        ({"seeds": 0}, "seeds must be a count"),
        ({"arms": {"base": {}}}, "needs 2 arms"),
        ({"ensemble": True}, "would differ in size"),
    ],
)
def test_what_cannot_be_decided_is_refused(toy_study, tmp_path, changes, message):
    with pytest.raises(InputError, match=message):
        LocalStudy(toy_study(**{"arms": ARMS, "seeds": {"max": 5}} | changes), tmp_path)
