"""What the commands make of stored runs."""

import json
import shutil

import pytest
from transformers import AutoModel

import harness
from harness.cli.stored_model import Choice, open_run
from tests.support import LocalStudy


@pytest.fixture
def finished(toy_study, tmp_path, monkeypatch):
    def run(**changes):
        monkeypatch.chdir(tmp_path)
        study = toy_study(name="toy", **changes)
        return harness.run(study, local=True, quiet=True)

    return run


def test_encoders_and_data_of_one_name_are_told_apart(finished, toy_files, tmp_path):
    other = shutil.copytree(toy_files, tmp_path / "other")
    model = AutoModel.from_pretrained(other / "model")
    model.embeddings.word_embeddings.weight.data *= 2
    model.save_pretrained(other / "model")
    next((other / "data/id_train").iterdir()).unlink()
    arms = {"a": {}, "b": {"model": str(other / "model")}, "c": {"data": str(other / "data")}}
    runs = finished(arms=arms).runs
    assert runs["model"][0] == runs["model"][2] != runs["model"][1]
    assert runs["data"][0] == runs["data"][1] != runs["data"][2]
    table = (tmp_path / "runs/toy/tables/adapted_f1.csv").read_text()
    assert all(name in table for name in (*runs["model"], *runs["data"]))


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


def test_a_report_can_be_written_and_published_at_once(finished, cli, tmp_path):
    finished(note="Is it real?")
    cli("report", "runs/toy", "--out", "private", "--publish", "public")
    for folder in ("private", "public"):
        assert (tmp_path / folder / "tables/cost.md").read_text().strip().endswith("Is it real?")


def test_one_folder_for_both_gets_the_published_copy(finished, toy_files, cli, tmp_path):
    finished()
    cli("report", "runs/toy", "--out", "both", "--publish", tmp_path / "both")
    assert toy_files.name not in (tmp_path / "both/report.md").read_text().replace("\\", "")


def test_a_run_stays_finished_if_making_its_weights_again_is_cut_short(
    finished, toy_study, cli, tmp_path
):
    finished()
    cli("gc", "--yes")
    LocalStudy(toy_study(), tmp_path / "runs", weights=True).run(stop_at=("train", 1))
    assert LocalStudy(toy_study(), tmp_path / "runs").scheduler.finished


def test_captions_name_only_the_choices_that_were_made(finished, tmp_path):
    def caption(eval_every):
        finished(train={"max_steps": 4, "eval_every": eval_every})
        return (tmp_path / "runs/toy/tables/adapted_f1.md").read_text().replace("\\", "")

    assert "Chosen: training checkpoints on id_val." in caption(eval_every=2)
    assert "Chosen:" not in caption(eval_every=4)


def test_an_arm_that_changes_nothing_is_pointed_out(finished, tmp_path):
    finished(arms={"baseline": {}, "mine": {}, "other": {"max_answer_tokens": 3}})
    assert "and so the same runs: mine." in (tmp_path / "runs/toy/report.md").read_text()


def test_runs_that_leave_a_report_are_counted(finished, toy_study, capsys):
    finished(seeds=3)
    harness.run(toy_study(name="toy"))
    assert "reported 2 finished runs that this study lacks" in capsys.readouterr().err
    harness.run(toy_study(name="toy", seeds=3))
    assert "lacks" not in capsys.readouterr().err


def test_predictions_for_another_split_are_refused(cli, toy_files, tmp_path):
    (tmp_path / "answers.json").write_text('{"elsewhere": "1811"}')
    assert "right split" in cli("score", toy_files / "data/ood_val", "answers.json", expect=2)
