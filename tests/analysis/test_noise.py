"""The split of a difference's variance, on scores whose sources of noise are known."""

import numpy as np
import polars as pl
import pytest

from harness.analysis.findings import Findings
from harness.analysis.noise import noise_split
from tests.analysis.studies import Study


@pytest.mark.parametrize(
    ("training", "tuning", "questions", "shares", "buy"),
    [
        (0, 4, 0, (0, 1, 0), "repeats"),
        (2, 0, 0, (1, 0, 0), "seeds"),
        (2, 2 * 2**0.5, 0, (0.5, 0.5, 0), "repeats"),
        (0.1, 0.1, 20, (0, 0, 1), "test questions"),
    ],
)
def test_each_source_gets_its_share(tmp_path, training, tuning, questions, shares, buy):
    study, normal = Study(tmp_path), np.random.default_rng(0).normal
    suits = normal(0, questions, len(study.questions))
    for seed in range(40):
        noisy = 50 + suits + normal(0, training) + normal(0, tuning, (2, 1))
        for arm, own in (("base", np.full_like(noisy, 50)), ("new", noisy)):
            scores = {f"repeat{n}/adapted/ood_test": f1 for n, f1 in enumerate(own)}
            study.run(arm, seed, own.mean(axis=0), scores, settings={"adapt.repeats": 2})
    findings = Findings(study.results())
    split = noise_split(findings, findings.comparisons["new"])
    assert (split.training, split.fine_tuning, split.questions) == pytest.approx(shares, abs=0.2)
    assert split.buy == buy


def test_an_arm_with_several_references_has_a_row_for_each(finished, no_plots):
    arms = {"shots": {"adapt.shots": {"grid": [2, 4]}}, "whole": {"train.lr": 0.003}}
    adapt = {"epochs": 1, "repeats": 2}
    results = finished(arms=arms, seeds=2, adapt=adapt, search={"objective": {"split": "id_val"}})
    table = pl.read_csv(results.folder / "tables/noise.csv")
    assert table["against"].to_list() == ["shots[adapt.shots=2]", "shots[adapt.shots=4]"]
