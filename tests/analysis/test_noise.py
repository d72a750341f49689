"""The split of a difference's variance, on scores whose sources of noise are known."""

import numpy as np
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
