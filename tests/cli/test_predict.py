"""`harness predict`, for a study's runs and for a public model."""

import json
import re

import polars as pl
import pytest

import harness
from harness.cli.stored_model import Choice, open_run
from tests.support import (
    LocalStudy,
)


def test_an_ensembles_table_row_is_what_its_predictions_score(toy_study, toy_files, cli, tmp_path):
    train = {"max_steps": 30, "batch_size": 8, "lr": 0.01, "mix_ood": 1, "average": 0.2}
    study = toy_study(seeds=[2, 0, 1], ensemble=True, note="A toy.", name="toy", train=train)
    study["adapt"] |= {"per_domain": True}
    LocalStudy(study, tmp_path / "runs").run()
    harness.run(study, quiet=True)
    row = pl.read_csv("runs/toy/tables/ensembles.csv").row(0, named=True)
    test = toy_files / "data" / "ood_test"
    cli("predict", "runs/toy", test, "--ensemble", "--out", "voted.json")
    scores = json.loads(cli("score", test, "voted.json", "--json"))["domains"]
    assert {domain: row[domain] for domain in scores} == pytest.approx(
        {domain: score["f1"] for domain, score in scores.items()}
    )
    assert row["n"] == 3
    assert row["gain"] != 0
    for table in (tmp_path / "runs/toy/tables").iterdir():
        assert "A toy" in table.read_text()
    assert not (tmp_path / "runs/toy/tables/zero_shot_f1.csv").exists()
    assert "no zero-shot" in cli(
        "predict", "runs/toy", test, "--stage", "zero_shot", "--out", "x.json", expect=2
    )
    assert "no zero-shot" in cli(
        "compare", "runs/toy", "baseline", "baseline", "--stage", "zero_shot", expect=2
    )
    assert "--domain" in cli("export", "runs/toy", "baseline", expect=2)
    cli("export", "runs/toy", "baseline", "--domain", "*")
    cli("predict", "runs/toy", toy_files / "data/id_val", "--seed", 0, "--out", "others.json")
    stored = harness.load_results("runs/toy").answers.filter(seed=0, split="id_val")
    assert json.loads((tmp_path / "others.json").read_text()) == dict(stored["id", "answer"].rows())


def test_predict_keeps_a_runs_precision_and_its_longest_answer(finished, cli, toy_files):
    results = finished(precision="fp32", max_answer_tokens=5)
    run = Choice().run(results)
    stored = open_run(results, run, Choice().fitted(run))
    assert stored.model.encoder.precision == "fp32"
    predict = "predict", "runs/toy", toy_files / "data/ood_val", "--out", "answers.json"
    assert "at most 5" in cli(*predict, "--min-answer-tokens", 8, expect=2)
    assert "needs 3 finished seeds" in cli(*predict, "--ensemble", expect=2)


def test_an_ensemble_goes_on_without_a_seed_that_has_no_model(finished, cli, toy_files, tmp_path):
    (tmp_path / "unlucky.py").write_text(
        """
from harness.methods import Losses, Method

class Unlucky(Method):
    name = "unlucky"

    def losses(self, batch, layers, step):
        qa = self.qa_losses(batch, layers).mean() * (1 if self.setup.seed else float("nan"))
        return Losses(qa, qa)
"""
    )
    results = finished(seeds=3, plugins=["unlucky.py"], method="unlucky")
    assert results.runs["status"].to_list() == ["diverged", "done", "done"]
    cli("predict", "runs/toy", toy_files / "data/ood_val", "--ensemble", "--out", "voted.json")
    first_with_a_model = results.answers.filter(seed=1, stage="adapted", split="ood_val")
    voted = json.loads((tmp_path / "voted.json").read_text())
    assert voted == dict(first_with_a_model["id", "answer"].rows())


SQUAD_MODEL = "distilbert/distilbert-base-cased-distilled-squad"


@pytest.mark.parametrize(("shortest", "known_f1"), [(1, 74.1), (2, 71.6)])
def test_a_public_squad_model_gets_its_known_scores(shortest, known_f1, real_data, cli):
    data = real_data / "course/oodomain_val/relation_extraction"  # The others would take minutes.
    cli("predict", SQUAD_MODEL, data, "--out", "p.json", "--min-answer-tokens", shortest)
    scores = json.loads(cli("score", data, "p.json", "--json"))
    assert scores["f1"] == pytest.approx(known_f1, abs=1)


def test_predict_takes_a_longer_limit_than_its_runs(finished, cli, toy_files, tmp_path):
    finished(max_answer_tokens=2)
    options = "--min-answer-tokens", 31, "--max-answer-tokens", 500
    cli(
        "predict", "runs/toy", toy_files / "data/id_val/newswire.jsonl", "--out", "p.json", *options
    )
    given = [a for a in json.loads((tmp_path / "p.json").read_text()).values() if a]
    assert given
    assert all(len(re.findall(r"\w+|\S", answer)) >= 31 for answer in given)


def test_predict_overwrites_only_earlier_predictions(finished, own_data, cli, tmp_path):
    finished()
    for name in ("p.json", "p.json", "p.csv", "p.csv"):
        cli("predict", "runs/toy", own_data / "ood_val", "--out", name)
    for own in (own_data / "ood_test/fable.jsonl", tmp_path / "runs/toy/study.json"):
        before = own.read_bytes()
        assert "would be overwritten" in cli(
            "predict", "runs/toy", own_data / "ood_val", "--out", own, expect=2
        )
        assert own.read_bytes() == before
