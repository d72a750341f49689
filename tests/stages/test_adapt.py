"""The adapt stage."""

import pytest

from harness.model.encoder import Encoder
from harness.stages.validator import Validator
from tests.support import (
    LocalStudy,
    answers,
)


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


def test_any_adaptation_follows_any_method_and_the_default_follows_the_method(toy_study, tmp_path):
    arms = {
        "adversarial": {},
        "maml-mlp": {"inner_lr": 0.5},
        "a": {"method": "maml-linear", "adapt.kind": "finetune"},
        "b": {"head": "mlp", "adapt.kind": "head"},
    }
    runs = LocalStudy(toy_study(arms=arms), tmp_path).run().runs.values()
    kinds = [(run.status, run.settings["adapt.kind"], run.settings["adapt.lr"]) for run in runs]
    assert kinds == [
        ("done", "finetune", 0.01),
        ("done", "head", 0.5),
        ("done", "finetune", 0.01),
        ("done", "head", 0.01),
    ]
    for run in runs:
        assert run.stages["adapted/ood_test"].digest != run.stages["zero_shot/ood_test"].digest


def test_a_domain_with_no_support_set_gets_a_head_adapted_on_ood_train(
    toy_study, toy_files, tmp_path
):
    def scores(support_name):
        data = {
            "id_train": toy_files / "data/id_train",
            "ood_test": toy_files / "data/ood_test/fable.jsonl",
        }
        data["ood_train"] = {support_name: toy_files / "data/ood_train/fable.jsonl"}
        study = LocalStudy(toy_study(data=data, adapt={"kind": "head", "lr": 0.5}), tmp_path).run()
        return [answers(study, "baseline/0", f"{s}/ood_test") for s in ("zero_shot", "adapted")]

    zero_shot, adapted = scores("few-shot")
    assert adapted.equals(scores("fable")[1])
    assert not adapted.equals(zero_shot)


@pytest.fixture
def scored_windows(monkeypatch):
    """How many windows each pass of an encoder without gradients has."""
    counts, forward = [], Encoder.forward

    def counting(encoder, batch):
        counts.append(0 if encoder.model.training else len(batch.windows))
        return forward(encoder, batch)

    monkeypatch.setattr(Encoder, "forward", counting)
    return counts


def test_adapted_heads_are_scored_in_the_zero_shot_pass(toy_study, scored_windows, tmp_path):
    head = {"adapt": {"kind": "head", "lr": 0.5, "support_size": 4}}
    LocalStudy(toy_study(adapt={"kind": "none"}), tmp_path / "apart").run()
    one_pass = sum(scored_windows)
    apart = LocalStudy(toy_study(**head), tmp_path / "apart").run()
    in_all = sum(scored_windows)
    together = LocalStudy(toy_study(**head), tmp_path / "together").run()
    assert sum(scored_windows) - in_all == in_all - one_pass
    for split in ("id_val", "ood_test"):
        assert together.digests(f"adapted/{split}") == apart.digests(f"adapted/{split}")


def test_a_chosen_checkpoint_is_not_scored_again_on_the_split_that_chose_it(
    toy_study, scored_windows, tmp_path, monkeypatch
):
    study = toy_study(adapt={"epochs": 2, "eval_every": 3})
    study["train"] = study["train"] | {"eval_every": 2}
    once = LocalStudy(study, tmp_path / "once").run()
    encoded = sum(scored_windows)
    monkeypatch.setattr(Validator, "hand_on", lambda *_: None)
    twice = LocalStudy(study, tmp_path / "twice").run()
    spec = once.scheduler.specs["baseline"][0]
    spared = sum(
        c.questions for s in ("id_val", "ood_val") for c in spec.inputs.domains(s).values()
    )
    assert sum(scored_windows) - encoded >= encoded + spared
    for role in ("zero_shot/id_val", "adapted/ood_val"):
        assert once.digests(role) == twice.digests(role)
