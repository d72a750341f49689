"""The train stage."""

import json
import shutil

import numpy as np
import pytest

from harness.stages.context import RunContext
from tests.support import (
    ROOT,
    LocalStudy,
    answers,
    edit,
    plugin,
)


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
    ("role", "ticks"), [("train", 4), ("train", 5), ("train", 7), ("adapt", 3)]
)
def test_an_interrupted_run_resumes_to_the_same_result(role, ticks, toy_study, tmp_path):
    study = toy_study(method="friendly-kl", train={"max_steps": 6, "eval_every": 2, "lr": 0.01})
    whole = LocalStudy(study, tmp_path / "whole").run()
    LocalStudy(study, tmp_path).run(stop_at=(role, ticks))
    (checkpoint,) = (tmp_path / "store/checkpoint").glob("*/record.json")
    assert json.loads(checkpoint.read_text())["facts"]["step"] >= 2
    resumed = LocalStudy(study, tmp_path).run()
    for stage in ("train", "adapt", "adapted/ood_test", "probe"):
        assert resumed.digests(stage) == whole.digests(stage)
    assert not checkpoint.exists()


@pytest.mark.parametrize(("eval_every", "has_model"), [(100, False), (2, True)])
def test_a_diverged_run_is_scored_at_its_best_checkpoint_or_zero(
    eval_every, has_model, toy_study, tmp_path
):
    study = toy_study(**plugin(tmp_path, factor="(float('nan') if step == 2 else 1)"))
    study["train"]["eval_every"] = eval_every
    found = LocalStudy(study, tmp_path).run()
    assert found.runs["scaled/0"].status == "diverged"
    rows = answers(found, "scaled/0", "adapted/ood_test")
    assert (rows["answer"].null_count(), rows["f1"].null_count()) == (0 if has_model else 30, 0)
    assert has_model or rows["f1"].sum() == 0


def test_an_answer_that_is_whole_in_no_window_is_left_out_and_counted(
    toy_study, own_data, tmp_path
):
    shutil.copy(
        ROOT / "tests/data/cases/answer-in-no-window.jsonl", own_data / "id_train/forum.txt"
    )
    with_it, without = (LocalStudy(toy_study(**d), tmp_path) for d in ({"data": own_data}, {}))
    assert any(
        "no span" in text and "1 in forum" in text for text in with_it.scheduler.manifest.caveats
    )
    windows = (
        s.scheduler.specs["baseline"][0].summary.training_windows for s in (with_it, without)
    )
    assert len(set(windows)) == 1


@pytest.mark.parametrize("change", [{"max_answer_tokens": 60}, {"language": "zh"}])
def test_a_checkpoint_is_chosen_by_the_scores_that_are_reported(
    change, toy_study, own_data, tmp_path, monkeypatch
):
    # A toy model seldom prefers a span of over 30 tokens, so the default limit is lowered.
    for module in ("validator", "corrections"):
        monkeypatch.setattr(f"harness.stages.{module}.LONGEST_ANSWER", 2)

    def with_more_text(rows):
        golds = [{"answers": ["東京 " * 9 + row["context"]]} for row in rows]
        return [
            {"context": "東京 " * 9 + row["context"], "qas": [q | gold for q in row["qas"]]}
            for row, gold in zip(rows, golds, strict=True)
        ]

    for file in own_data.glob("id_val/*"):
        edit(file, with_more_text)
    study = toy_study(
        data=own_data, language="en", max_answer_tokens=2, train={"max_steps": 2, "eval_every": 1}
    )
    found = LocalStudy(study | {"arms": {"plain": {}, "changed": change}}, tmp_path).run()
    best = []
    for run in found.runs.values():
        best.append(max(run.stages["train"].metadata.val_f1.values()))
        reported = run.stages["zero_shot/id_val"].metadata.domains.values()
        assert best[-1] == pytest.approx(np.mean([domain.f1 for domain in reported]))
    assert best[0] != best[1]
