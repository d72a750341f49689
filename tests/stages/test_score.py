"""The score stage."""

import json
import shutil

import pytest

from harness.model.metrics import score_answer
from tests.support import (
    ROOT,
    LocalStudy,
    answers,
    edit,
)


def test_what_ood_train_holds_is_a_leak_in_id_val_too(toy_study, toy_files, cli, tmp_path):
    for split in ("id_train", "id_val"):
        shutil.copytree(toy_files / "data" / split, tmp_path / "data" / split)
    (tmp_path / "data/ood_train").mkdir()
    lines = (tmp_path / "data/id_val/forum.jsonl").read_text().splitlines()
    (tmp_path / "data/ood_train/new.jsonl").write_text(lines[0])
    leaked = len(json.loads(lines[0])["qas"])
    job = LocalStudy(toy_study(data=str(tmp_path / "data")), tmp_path).scheduler.specs["baseline"][
        0
    ]
    assert job.inputs.leaks.metadata.domains["forum"] == leaked
    counts = json.loads(cli("data", "check", "data", "--json"))["splits"]
    assert counts["id_val"]["forum"]["leaks"] == leaked


def test_stored_scores_are_the_metrics_of_the_stored_answers(toy_study, toy_files, tmp_path):
    study = LocalStudy(toy_study(train={"max_steps": 30, "lr": 0.02}), tmp_path).run()
    found = answers(study, "baseline/0", "adapted/ood_test").filter(domain="fable")
    lines = (toy_files / "data/ood_test/fable.jsonl").read_text().splitlines()
    golds = {q["id"]: q["answers"][0]["text"] for x in lines for q in json.loads(x)["qas"]}
    f1s = [score_answer(answer, [golds[name]])[0] for name, answer in found["id", "answer"].rows()]
    assert found["f1"].to_list() == f1s
    stored = study.runs["baseline/0"].stages["adapted/ood_test"].metadata.domains["fable"]
    assert stored.f1 == pytest.approx(sum(f1s) / 10)
    assert stored.f1 > 0


def test_leaked_questions_are_answered_but_left_out_of_the_score(toy_study, own_data, tmp_path):
    seen = json.loads((own_data / "ood_train/fable.jsonl").read_text().splitlines()[0])
    edit(own_data / "ood_test/fable.jsonl", lambda rows: [*rows, seen])
    study = LocalStudy(
        toy_study(data=own_data, arms={"a": {}, "b": {"keep_leaks": True}}), tmp_path
    ).run()
    counted = [
        r.stages["adapted/ood_test"].metadata.domains["fable"].questions
        for r in study.runs.values()
    ]
    assert counted == [10, 12]
    assert study.runs["a/0"].stages["leaks"].metadata.domains["fable"] == 2
    rows = answers(study, "a/0", "adapted/ood_test")
    assert (rows["f1"].null_count(), rows["answer"].null_count()) == (2, 0)


def test_an_unlabelled_split_gets_answers_and_no_score(toy_study, own_data, tmp_path):
    for file in own_data.glob("ood_test/*"):
        edit(
            file, lambda rows: [r | {"qas": [q | {"answers": []} for q in r["qas"]]} for r in rows]
        )
    study = LocalStudy(toy_study(data=own_data), tmp_path).run()
    rows = answers(study, "baseline/0", "adapted/ood_test")
    assert (rows["f1"].null_count(), rows["answer"].null_count()) == (30, 0)
    assert study.runs["baseline/0"].stages["adapted/ood_test"].metadata.domains == {}
    assert study.scheduler.specs["baseline"][0].inputs.reported == "ood_val"


def test_a_domain_without_spaces_is_scored_by_character_and_long_answers_are_counted(
    finished, own_data, tmp_path
):
    for name, case in (("library", "unspaced-f1"), ("lease", "long-answer-cap")):
        shutil.copy(ROOT / f"tests/data/cases/{case}.jsonl", own_data / f"ood_test/{name}.jsonl")
    results = finished(data=str(own_data))
    rows = results.answers.filter(domain="library", stage="adapted")
    golds = results.questions.filter(domain="library")["answers"]
    expected = [
        score_answer(a, list(gold), "zh")[0] for a, gold in zip(rows["answer"], golds, strict=True)
    ]
    assert rows["f1"].to_list() == expected != [0, 0, 0]
    assert (
        "Scored by character: library." in (tmp_path / "runs/toy/tables/adapted_f1.md").read_text()
    )
    assert "1 (100.0%) in lease" in (tmp_path / "runs/toy/report.md").read_text()
