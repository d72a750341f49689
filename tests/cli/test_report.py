"""`harness report`, on real runs."""

import getpass
import os
import shutil
from pathlib import Path

import polars as pl
import pytest
from transformers import AutoModel

import harness
from harness.analysis.findings import Findings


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


def test_a_report_can_be_written_and_published_at_once(finished, cli, tmp_path):
    finished(note="Is it real?")
    cli("report", "runs/toy", "--out", "private", "--publish", "public")
    for folder in ("private", "public"):
        assert (tmp_path / folder / "tables/cost.md").read_text().strip().endswith("Is it real?")


def test_one_folder_for_both_gets_the_published_copy(finished, toy_files, cli, tmp_path):
    finished()
    cli("report", "runs/toy", "--out", "both", "--publish", tmp_path / "both")
    assert toy_files.name not in (tmp_path / "both/report.md").read_text().replace("\\", "")


def test_captions_name_only_the_choices_that_were_made(finished, tmp_path):
    def caption(eval_every):
        finished(train={"max_steps": 4, "eval_every": eval_every})
        return (tmp_path / "runs/toy/tables/adapted_f1.md").read_text().replace("\\", "")

    assert "Chosen: training checkpoints on id_val." in caption(eval_every=2)
    assert "Chosen:" not in caption(eval_every=4)


def test_arms_that_come_to_the_same_runs_get_no_verdict(finished, cli, tmp_path):
    arms = {
        "baseline": {},
        "mine": {"train.epochs": 9},
        "off": {"method": "adversarial", "lambda_adv": 0},
    }
    finished(seeds=2, arms=arms | {"other": {"max_answer_tokens": 3}})
    report = (tmp_path / "runs/toy/report.md").read_text()
    for arm in ("mine", "off"):
        assert f"{arm} is not compared with baseline: they come to the same runs" in report
        assert "no verdict" in cli("compare", "runs/toy", arm, "baseline")
    assert pl.read_csv("runs/toy/tables/differences.csv")["arm"].to_list() == ["other"]


def test_a_grid_that_the_objective_cannot_see_has_no_best_point(finished, cli, tmp_path):
    arms = {"baseline": {}, "rates": {"adapt.lr": {"grid": [0.001, 0.1]}}}
    finished(arms=arms, search={"objective": {"split": "id_val"}})
    assert "†" not in "".join(
        line for line in (tmp_path / "runs/toy/report.md").read_text().splitlines() if "|" in line
    )
    assert "has no best point" in cli("compare", "runs/toy", "rates", "baseline", expect=2)


def test_only_trained_domains_choose_a_grids_point(finished):
    train = {"max_steps": 4, "domains": ["forum"], "lr": {"grid": [0.01, 0.02]}}
    results = finished(train=train, search={"objective": {"split": "id_val"}})
    findings = Findings(results)
    for arm, f1 in results.scores.filter(stage="zero_shot", domain="forum")["arm", "f1"].rows():
        assert findings.selection_scores(arm) == {0: f1}


def test_without_adaptation_the_tables_say_zero_shot(finished, cli, tmp_path):
    finished(adapt={"kind": "none"})
    shown = cli("report", "runs/toy") + (tmp_path / "runs/toy/report.md").read_text()
    assert "Zero-shot F1 on ood_test" in shown
    assert "adapted f1" not in shown.lower()


@pytest.mark.parametrize("option", ["--publish", "--out"])
@pytest.mark.parametrize(
    "file", ["report.md", "report.html", "scores.parquet", "tables/cost.tex", "plots/seeds.pdf"]
)
def test_a_report_never_overwrites_the_users_own_file(option, file, finished, cli, tmp_path):
    finished()
    (own := tmp_path / "paper" / file).parent.mkdir(parents=True)
    own.write_text("Mine")
    assert "would be overwritten" in cli("report", "runs/toy", option, "paper", expect=2)
    assert [path for path in (tmp_path / "paper").rglob("*") if path.is_file()] == [own]
    assert own.read_text() == "Mine"


def test_a_published_copy_is_renewed_beside_the_users_files_and_cuts_a_home_path(
    finished, toy_files, cli, tmp_path
):
    home = f"~{getpass.getuser()}"
    data = f"{home}/{os.path.relpath(toy_files / 'data', Path(home).expanduser())}"
    finished(data=data, question_types={"trec": f"{home}/secret/trec"})
    (tmp_path / "paper").mkdir()
    (tmp_path / "paper/notes.md").write_text("Mine")
    for _ in range(2):
        cli("report", "runs/toy", "--publish", "paper")
    assert "secret" not in (report := (tmp_path / "paper/report.md").read_text())
    assert toy_files.name not in report


def test_runs_that_leave_a_report_are_counted(finished, toy_study, capsys):
    finished(seeds=3)
    harness.run(toy_study(name="toy"))
    assert "reported 2 finished runs that this study lacks" in capsys.readouterr().err
    harness.run(toy_study(name="toy", seeds=3))
    assert "lacks" not in capsys.readouterr().err


def test_a_change_that_does_nothing_has_no_effect_with_a_verdict(finished, tmp_path):
    changes = {"deep": {"head_depth": 2}, "fast": {"train.lr": 0.02}}
    finished(seeds=2, ablate={"base": "baseline", "design": "factorial", "changes": changes})
    assert pl.read_csv(tmp_path / "runs/toy/tables/effects.csv")["change"].to_list() == ["fast"]


def test_a_report_is_written_again_only_if_it_is_outdated_or_incomplete(finished, cli, tmp_path):
    finished()
    page = tmp_path / "runs/toy/report.html"
    before, said = page.stat().st_ino, cli("report", "runs/toy")
    assert page.stat().st_ino == before
    (tmp_path / "runs/toy/tables/cost.md").unlink()
    assert cli("report", "runs/toy") == said
    assert (tmp_path / "runs/toy/tables/cost.md").exists()
    finished(seeds=2)
    assert cli("report", "runs/toy") != said
