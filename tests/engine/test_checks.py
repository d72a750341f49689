"""What is refused before training."""

import shutil

import pytest
from transformers import AutoConfig, AutoModel

from harness.errors import InputError
from tests.support import (
    LocalStudy,
    edit,
    toy_config,
    write_study,
)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"train": {"reinit_layers": 3}}, "has 2 layers"),
        (
            {"train": {"mix_ood": 1}, "search": {"objective": {"stage": "zero_shot"}}},
            "with train.mix_ood no run is that",
        ),
        (
            {"train": {"mix_ood": 1}, "search": {"objective": {"split": "id_val"}}},
            "with train.mix_ood no run is that",
        ),
    ],
)
def test_options_that_cannot_work_are_refused(toy_study, tmp_path, changes, message):
    with pytest.raises(InputError, match=message):
        LocalStudy(toy_study(**changes), tmp_path)


def test_an_encoder_with_shared_layers_cannot_have_fresh_ones(toy_study, toy_files, tmp_path):
    folder = shutil.copytree(toy_files / "model", tmp_path / "albert")
    words = AutoConfig.from_pretrained(folder).vocab_size
    AutoModel.from_config(toy_config("albert", words)).save_pretrained(folder)
    with pytest.raises(InputError, match="layers share weights"):
        LocalStudy(toy_study(model=str(folder), train={"reinit_layers": 1}), tmp_path)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"windows": {"length": 96, "stride": 90}}, "windows.stride is 90"),
        ({"windows": {"length": 200, "stride": 16}}, "takes at most 130 tokens"),
        ({"method": "adversarial", "train": {"domains": ["forum"]}}, "two training domains"),
        ({"method": "adversarial", "domain_layer": 3}, "has 2 layers"),
        ({"train": {"domains": ["forun"]}}, "Did you mean 'forum'"),
        ({"model": "./no/such/folder"}, "unknown model"),
        ({"data": "nowhere"}, "is not a folder"),
        ({"data": {"train": "x"}}, "Did you mean 'id_train'"),
        ({"resources": {"gpus": 0.5}}, "there is no GPU"),
        ({"resources": {"cpus": 9999}}, "no machine has that many cores"),
    ],
)
@pytest.mark.parametrize("command", ["plan", "run"])
def test_a_study_that_does_not_fit_is_refused_before_training(
    command, changes, message, toy_study, cli, tmp_path, monkeypatch
):
    monkeypatch.setattr("torch.cuda.device_count", lambda: 0)
    assert message in cli(command, write_study(tmp_path, toy_study(**changes)), expect=2)
    assert not (tmp_path / "runs/store/train").exists()


def test_arms_must_share_their_splits_and_be_able_to_choose(toy_study, toy_files, tmp_path):
    def data(*splits):
        return {split: str(toy_files / "data" / split) for split in ("id_train", *splits)}

    refused = {
        "b would report ood_val": {"arms": {"a": {}, "b": {"data": data("ood_val")}}},
        "a grid or a search needs": {"data": data("ood_test"), "head": {"grid": ["linear", "mlp"]}},
        "cannot change the objective": {
            "data": data("id_val", "ood_train"),
            "adapt": {"lr": {"uniform": [0.1, 0.2]}},
        },
    }
    for message, changes in refused.items():
        with pytest.raises(InputError, match=message):
            LocalStudy(toy_study(**changes), tmp_path)


def unlabelled(rows):
    return [row | {"qas": [q | {"answers": []} for q in row["qas"]]} for row in rows]


def one_type(rows):
    return [row | {"qas": [q | {"type": "factoid"} for q in row["qas"]]} for row in rows]


def test_a_split_in_which_only_some_domains_have_answers_is_refused(toy_study, own_data, tmp_path):
    edit(own_data / "ood_test/fable.jsonl", unlabelled)
    with pytest.raises(InputError, match="ood_test/fable has no answers, though the rest"):
        LocalStudy(toy_study(data=own_data), tmp_path)


@pytest.mark.parametrize(
    "renamed", ["ood_train/fable", "ood_train/*", "ood_test/fable", "ood_val/fable"]
)
def test_models_for_domains_that_are_never_scored_are_refused(
    renamed, toy_study, own_data, tmp_path
):
    for file in own_data.glob(f"{renamed}.jsonl"):
        file.rename(file.with_stem(f"{file.stem}_train"))
    with pytest.raises(InputError, match=r"makes models for .* has .*fable.* lacks .*fable"):
        LocalStudy(toy_study(data=own_data, adapt={"per_domain": True}), tmp_path)


def test_a_friendly_method_needs_two_question_types(toy_study, own_data, tmp_path):
    for file in own_data.glob("id_train/*"):
        edit(file, one_type)
    with pytest.raises(InputError, match=r"at least two question types.*'factoid'"):
        LocalStudy(toy_study(data=own_data, method="friendly-kl"), tmp_path)


def test_a_language_for_a_domain_that_is_not_there_is_refused(toy_study, tmp_path):
    with pytest.raises(InputError, match="Did you mean 'fable'"):
        LocalStudy(toy_study(language={"fabel": "de"}), tmp_path)
