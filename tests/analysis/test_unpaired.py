"""Arms that share no seeds, and constants."""

import numpy as np
import polars as pl
import pytest
from scipy import stats

import harness
from harness.analysis.findings import Findings
from harness.analysis.looks import FIRST
from tests.analysis.studies import Study

OURS, THEIRS = [50.0, 52.0, 57.0], [40.0, 41.0, 45.0, 42.0]


def frame(**arms):
    """Each run gives every question its own score, so that all of the noise is the seeds'."""
    rows = [
        {"arm": arm, "seed": seed, "domain": "d", "passage": q, "id": str(q), "f1": f1}
        | {"fixed": arm.startswith("fixed")}
        for arm, runs in arms.items()
        for seed, f1 in runs.items()
        for q in range(8)
    ]
    return pl.DataFrame(rows)


def half_width(scores):
    return stats.t.ppf(1 - FIRST / 2, len(scores) - 1) * stats.sem(scores)


@pytest.mark.parametrize("first_seed", [2, 10])
def test_fewer_than_two_shared_seeds_give_each_arm_its_own_t(first_seed):
    rows = frame(a=dict(enumerate(OURS)), b=dict(enumerate(THEIRS, first_seed)))
    found = harness.compare(rows, "a", "b")
    assert (found.test, found.runs, found.difference) == ("unpaired", "3 and 4", pytest.approx(11))
    assert found.high - 11 == pytest.approx(np.hypot(half_width(OURS), half_width(THEIRS)))
    assert harness.compare(rows, "b", "a").low == pytest.approx(-found.high)


def test_two_shared_seeds_are_paired():
    found = harness.compare(frame(a=dict(enumerate(OURS)), b=dict(enumerate(THEIRS, 1))), "a", "b")
    assert (found.test, found.seeds, found.difference) == ("paired", (1, 2), pytest.approx(14))


def test_a_constant_meets_every_seed_and_a_single_run_decides_nothing():
    rows = frame(a=dict(enumerate(OURS)), fixed={7: 30.0}, single={0: 30.0}, fixed_too={0: 20.0})
    found = harness.compare(rows, "a", "fixed")
    assert (found.test, found.seeds, found.verdict) == ("constant", (0, 1, 2), "better")
    assert found.high - 23 == pytest.approx(half_width(OURS))
    alone = harness.compare(rows, "a", "single")
    assert (alone.difference, alone.low, alone.verdict) == (pytest.approx(23), None, "undecided")
    assert harness.compare(rows, "fixed", "fixed_too").verdict == "better"


def test_seeds_that_one_arm_lacks_are_no_earlier_look(tmp_path):
    study = Study(tmp_path).runs("a", [50, 51, 53])
    for seed, f1 in {1: 56, 2: 59, 3: 40}.items():
        study.run("b", seed, f1)
    found = Findings(study.results()).comparisons["b"]
    # Differences of 5 and 6, and Student's t on one degree of freedom at 4%.
    assert found.high - found.difference == pytest.approx(15.895 * 0.5, abs=0.01)
