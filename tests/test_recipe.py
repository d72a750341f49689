"""The options that any method can use: mixing, fresh layers, averaging, domains and ensembles."""

import json
import shutil

import numpy as np
import polars as pl
import pytest
import torch
from torch.testing import assert_close
from transformers import AutoConfig, AutoModel

import harness
from harness.errors import InputError
from harness.model.voting import vote
from harness.settings import Train
from harness.stages.context import RunContext
from harness.training.trainer import Trainer
from tests.support import (
    LocalStudy,
    same_bits,
    toy_config,
    toy_method,
    toy_model,
    toy_windows,
    trained,
)


def test_joined_windows_keep_their_tokens_labels_and_domains():
    first = toy_windows().within(("a", "c"))
    second = toy_windows(10, domains=("c", "new"))
    joined, parts = first.joined(second, times=2), (first, second, second)
    assert joined.tokens.domains == ("a", "c", "new")
    assert np.array_equal(joined.ids(), np.concatenate([part.ids() for part in parts]))
    assert np.array_equal(joined.labels, np.concatenate([part.labels for part in parts]))
    names = [part.tokens.domains[index] for part in parts for index in part.domain]
    assert [joined.tokens.domains[index] for index in joined.domain] == names


def test_mixing_adds_ood_train_and_leaves_no_zero_shot_score(toy_study, tmp_path):
    arms = {"plain": {}, "mixed": {"method": "adversarial", "train": {"mix_ood": 3}}}
    study = LocalStudy(toy_study(arms=arms), tmp_path)
    plain, mixed = (RunContext(study.scheduler.specs[arm][0], study.store) for arm in arms)
    added = len(mixed.training_windows) - len(plain.training_windows)
    assert added == 3 * len(plain.windows("ood_train").trainable())
    stages = study.run().runs["mixed/0"].stages
    assert "adapted/ood_test" in stages
    assert not [role for role in stages if role.startswith("zero_shot")]
    domains = {*plain.run.inputs.domains("id_train"), *plain.run.inputs.domains("ood_train")}
    assert stages["train"].metadata.chance["domain"] == pytest.approx(np.log(len(domains)))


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


@pytest.mark.parametrize("family", ["distilbert", "bert", "electra", "deberta"])
def test_fresh_layers_are_the_top_ones_and_follow_the_seed(family):
    def forgetting(count, seed):
        encoder = trained(toy_method("baseline", toy_model(family=family))).model.encoder
        encoder.reinit_top_layers(count, seed)
        return encoder

    before, after = (dict(forgetting(count, 0).named_parameters()) for count in (0, 1))
    changed = {name for name in before if not torch.equal(before[name], after[name])}
    assert changed == {name for name in before if "layer.1." in name}
    matrices = torch.cat([after[name].flatten() for name in changed if after[name].ndim == 2])
    assert matrices.std().item() == pytest.approx(0.2, rel=0.1)
    assert same_bits(forgetting(1, 0), forgetting(1, 0))
    assert not same_bits(forgetting(1, 0), forgetting(1, 1))


def test_an_encoder_with_shared_layers_cannot_have_fresh_ones(toy_study, toy_files, tmp_path):
    folder = shutil.copytree(toy_files / "model", tmp_path / "albert")
    words = AutoConfig.from_pretrained(folder).vocab_size
    AutoModel.from_config(toy_config("albert", words)).save_pretrained(folder)
    with pytest.raises(InputError, match="layers share weights"):
        LocalStudy(toy_study(model=str(folder), train={"reinit_layers": 1}), tmp_path)


def test_a_support_set_holds_a_mixed_in_window_once():
    windows = toy_windows().joined(toy_windows(6, domains=("new",)), times=8)
    support = toy_method("maml-linear", windows=windows).support(3, np.array([]), step=0)
    assert len(support.labels) == len(toy_windows(6, domains=("new",)))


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


def test_averaging_is_a_mean_and_then_a_moving_one_and_leaves_training_alone():
    plain = Trainer(toy_method("baseline", steps=4), Train(lr=1e-2, batch_size=8))
    path = [plain.model.head.out.weight.detach().clone() for _ in plain.run()]
    expected = ((path[0] + path[1]) / 2 / 2 + path[2] / 2) / 2 + path[3] / 2
    method, seen = toy_method("baseline", steps=4), []

    def validate():
        seen.append(method.setup.model.head.out.weight.detach().clone())
        return len(seen)

    averaged = trained(method, validate, average=0.5, eval_every=2)
    assert_close(averaged.model.head.out.weight, expected)
    assert_close(seen, [(path[0] + path[1]) / 2, expected])


def test_an_averaging_run_resumes_bit_for_bit():
    recipe = Train(lr=1e-2, batch_size=8, average=0.5)
    first, second = (Trainer(toy_method("baseline"), recipe) for _ in range(2))
    for _ in range(3):
        first.step()
    second.restore(first.state())
    for _ in second.run():
        pass
    assert same_bits(second.model, trained(toy_method("baseline"), average=0.5).model)


def test_per_domain_fine_tuning_equals_a_study_of_each_domain_alone(toy_study, toy_files, tmp_path):
    data, adapt = toy_files / "data", {"epochs": 2, "eval_every": 2}
    together = LocalStudy(toy_study(adapt=adapt | {"per_domain": True}), tmp_path).run()
    stages = together.runs["baseline/0"].stages
    for file in (data / "ood_train").iterdir():
        own = {s: str(data / s / file.name) for s in ("ood_train", "ood_val", "ood_test")}
        splits = {s: str(data / s) for s in ("id_train", "id_val")} | own
        alone = LocalStudy(toy_study(adapt=adapt, data=splits), tmp_path).run().runs["baseline/0"]
        assert stages[f"adapt/{file.stem}"].digest == alone.stages["adapt"].digest
        for split in ("ood_val", "ood_test"):
            found, expected = (
                s[f"adapted/{split}"].metadata.domains for s in (stages, alone.stages)
            )
            assert found[file.stem] == expected[file.stem]
    assert stages["adapted/id_val"].digest == stages["zero_shot/id_val"].digest


@pytest.mark.parametrize(
    ("answers", "winner"),
    [
        (["Rome", "Paris", "Paris"], 1),
        (["Rome", "in old Paris", "old Paris", "Paris"], 2),
        ([None, "Rome", "Paris"], 1),
        ([None, None], 0),
    ],
)
def test_the_vote_goes_to_the_answer_with_the_most_overlap(answers, winner):
    assert vote(answers) == winner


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
