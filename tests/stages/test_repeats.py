"""`adapt.repeats`: several fine-tunings of one trained model."""

import numpy as np
import polars as pl
import pytest

from harness.analysis.findings import Findings
from harness.errors import InputError
from harness.store import roles
from tests.support import LocalStudy, answers

ADAPT = {"epochs": 3, "batch_size": 4}


@pytest.mark.parametrize("per_domain", [False, True])
def test_the_score_is_the_mean_and_the_answer_is_that_of_a_run_without_repeats(
    toy_study, tmp_path, per_domain
):
    def run(repeats):
        adapt = ADAPT | {"repeats": repeats, "per_domain": per_domain}
        return LocalStudy(toy_study(adapt=adapt), tmp_path).run()

    once = run(1)
    models, plain = once.stored("adapt"), answers(once, "baseline/0", "adapted/ood_test")
    thrice = run(3)
    assert (thrice.stored("train"), thrice.stored("adapt")) == (1, 3 * models)
    own = [answers(thrice, "baseline/0", f"repeat{n}/adapted/ood_test") for n in range(3)]
    mean = answers(thrice, "baseline/0", "adapted/ood_test")
    assert own[0].equals(plain) and not own[1].equals(plain) and not own[2].equals(own[1])
    assert mean["answer"].equals(plain["answer"])
    for metric in ("f1", "em"):
        assert mean[metric].to_list() == pytest.approx(np.mean([t[metric] for t in own], axis=0))
    scores = thrice.runs["baseline/0"].stages[roles.score("adapted", "ood_test")].metadata.domains
    by_domain = dict(mean.group_by(pl.col("domain").cast(str)).agg(pl.mean("f1")).iter_rows())
    assert {name: score.f1 for name, score in scores.items()} == pytest.approx(by_domain)


def ensembles(findings):
    return (
        pl.read_csv(findings.results.folder / "tables/ensembles.csv").select("mean", "gain").rows()
    )


def test_more_repeats_are_a_retest_and_leave_ensembles_as_they_were(finished):
    study = {"arms": {"a": {}, "b": {"train.lr": 0.02}}, "seeds": 3, "ensemble": True}
    once = Findings(finished(adapt=ADAPT, **study))
    voted, level = ensembles(once), once.pair("b", "a").corrections.level(3)
    assert not (once.results.folder / "tables/noise.md").exists()
    for _ in range(2):
        twice = Findings(finished(adapt=ADAPT | {"repeats": 2}, **study))
        assert twice.pair("b", "a").corrections.level(3) == pytest.approx(0.3 * level)
    assert ensembles(twice) == voted
    assert "finetune, mean of 2" in (twice.results.folder / "tables/noise.md").read_text()


def test_repeats_cannot_be_tuned(toy_study, tmp_path):
    with pytest.raises(InputError, match="only a score's noise"):
        LocalStudy(toy_study(adapt={"repeats": {"grid": [1, 2]}}), tmp_path)
