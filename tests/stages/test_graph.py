"""Runs as chains of stored stages: what is shared, what is renewed, and what is scored."""

import shutil

import pytest

from tests.support import LocalStudy


def test_runs_share_every_stage_that_they_can(toy_study, tmp_path):
    arms = {
        "plain": {},
        "same": {"train.epochs": 9, "head_depth": 3},
        "rates": {"adapt.lr": {"grid": [0.001, 0.002]}},
        "head": {"adapt.kind": "head"},
        "none": {"adapt.kind": "none"},
        "decoder": {"min_answer_tokens": 2},
    }
    study = LocalStudy(toy_study(arms=arms), tmp_path).run()
    assert (study.stored("train"), study.stored("adapt")) == (1, 4)
    none = study.runs["none/0"].stages
    assert none["adapted/ood_test"] == none["zero_shot/ood_test"]
    assert LocalStudy(toy_study(arms=arms), tmp_path).scheduler.finished


def test_moving_files_or_renaming_an_arm_keeps_the_keys(toy_study, toy_files, tmp_path):
    before = LocalStudy(toy_study(), tmp_path).run().runs["baseline/0"]
    moved = shutil.copytree(toy_files, tmp_path / "moved [2]")
    study = toy_study(data=moved / "data", model=moved / "model", arms={"renamed": {}})
    after = LocalStudy(study, tmp_path).runs["renamed/0"]
    assert (after.reused, after.config, after.stages) == (True, before.config, before.stages)


@pytest.mark.parametrize(
    ("file", "old", "new", "retrains"),
    [
        ("data/id_train/forum.jsonl", "btw", "now", True),
        ("data/ood_test/fable.jsonl", "Who", "Whom", False),
        ("model/tokenizer.json", '"lowercase": true', '"lowercase": false', True),
        ("model/config.json", '"gelu"', '"relu"', True),
    ],
)
def test_changed_bytes_renew_what_depends_on_them(
    file, old, new, retrains, toy_study, toy_files, tmp_path
):
    own = shutil.copytree(toy_files, tmp_path / "own")
    study = toy_study(data=own / "data", model=own / "model")
    LocalStudy(study, tmp_path).run()
    assert old in (own / file).read_text()
    (own / file).write_text((own / file).read_text().replace(old, new))
    again = LocalStudy(study, tmp_path).run()
    assert (again.computed, again.stored("train")) == (1, 1 + retrains)
