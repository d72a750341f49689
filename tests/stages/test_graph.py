"""Runs as chains of stored stages: what is shared, what is renewed, and what is scored."""

import json
import shutil
import threading

import polars as pl
import pytest

from harness.engine.cache import StageCache
from harness.errors import InputError
from harness.model.metrics import score_answer
from harness.stages.code import Code
from harness.stages.stage import Stage
from harness.store.metadata import Metadata
from harness.store.store import Store
from tests.support import LocalStudy, write_rows

PLUGIN = '''
from harness.methods import Losses, Method

class Scaled(Method):
    """Docs."""
    name = "scaled"

    def losses(self, batch, layers, step):
        qa = self.qa_losses(batch, layers).mean()
        return Losses(qa * {factor}, qa)  # {comment}
'''


def plugin(folder, factor="1", comment=""):
    (folder / "mine.py").write_text(PLUGIN.format(factor=factor, comment=comment))
    return {"plugins": [str(folder / "mine.py")], "method": "scaled"}


def answers(study, run, role):
    return pl.read_parquet(study.store.path(study.runs[run].stages[role], "answers.parquet"))


def edit(path, change):
    rows = [json.loads(line) for line in path.read_text().splitlines()]
    return write_rows(path, change(rows))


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


def test_every_setting_that_matters_changes_the_result(toy_study, tmp_path):
    changes = {
        "lambda_adv": 3, "lambda_friend": 3, "prior": "empirical", "ramp": 0.5, "type_layer": 0,
        "domain_reads": "mean", "discriminator_lr": 1, "head": "mlp", "precision": "bf16",
        "question_types.shuffled": True, "question_types.classes": "merged", "windows.length": 50,
        "train.lr": 0.1, "train.eps": 0.1, "train.weight_decay": 0.1, "train.warmup": 0.5,
        "train.clip": 0.01, "train.dropout": 0.3, "train.attention_dropout": 0,
        "train.batch_size": 5, "train.balanced": True, "train.domains": ["forum", "almanac"],
        "adapt.epochs": 2, "adapt.batch_size": 3, "adapt.lr": 0.1,
        "train.mix_ood": 1, "train.reinit_layers": 1, "train.average": 0.5,
    }  # fmt: skip
    arms = {"base": {}} | {name: {name: value} for name, value in changes.items()}
    study = LocalStudy(toy_study(method="friendly-kl", precision="fp32", arms=arms), tmp_path).run()
    weights = [run.stages["adapt"].files["weights.safetensors"] for run in study.runs.values()]
    assert len(set(weights)) == len(arms)


def test_changed_code_stops_the_study_until_the_user_chooses(toy_study, tmp_path):
    first = LocalStudy(toy_study(**plugin(tmp_path)), tmp_path).run()
    assert LocalStudy(toy_study(**plugin(tmp_path, comment="new")), tmp_path).scheduler.finished
    changed = toy_study(**plugin(tmp_path, factor="-1"))
    with pytest.raises(InputError, match=r"mine\.py changed since scaled trained.*--stale reuse"):
        LocalStudy(changed, tmp_path)
    assert LocalStudy(changed, tmp_path, "reuse").digests("train") == first.digests("train")
    redone = LocalStudy(changed, tmp_path, "redo").run()
    for role in ("train", "adapt", "adapted/ood_test"):
        assert redone.digests(role) != first.digests(role)
    assert LocalStudy(changed, tmp_path).scheduler.finished
    assert len(answers(first, "scaled/0", "adapted/ood_test")) == 30  # The old report still opens.


@pytest.mark.parametrize(
    "pattern",
    [
        "encoder/*/*/model.safetensors",
        "questions/*/*/*.arrow",
        "tokens/*/*/*.i32",
        "train/*/record.json",
        "train/*/*/weights.safetensors",
        "score/*/*/answers.parquet",
    ],
)
def test_a_truncated_file_is_computed_again(pattern, toy_study, tmp_path):
    study = toy_study(arms={"a": {}, "b": {"adapt.epochs": 2}})
    expected = LocalStudy(study, tmp_path / "clean").run()
    LocalStudy(study, tmp_path).run(at_most=1)
    for file in (files := list((tmp_path / "store").glob(pattern))):
        file.write_bytes(file.read_bytes()[:-5])
    found = LocalStudy(study, tmp_path).run()
    assert files
    assert answers(found, "a/0", "adapted/ood_test").equals(
        answers(expected, "a/0", "adapted/ood_test")
    )
    assert found.digests("adapted/ood_test") == expected.digests("adapted/ood_test")


@pytest.mark.parametrize(
    ("role", "ticks"), [("train", 3), ("train", 4), ("train", 6), ("adapt", 3)]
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


def test_a_stage_asked_for_twice_at_once_is_computed_once(tmp_path):
    calls, records, started = [], [], threading.Barrier(4)

    class Slow(Stage):
        kind, parameters, code = "toy", dict, lambda self: Code({})

        def compute(self, context, folder):
            calls.append(threading.Event().wait(0.2))
            return Metadata()

    def ask():
        chain = StageCache(Store(tmp_path))
        started.wait()
        records.append(chain.prepare(Slow()))

    for thread in (threads := [threading.Thread(target=ask) for _ in range(4)]):
        thread.start()
    for thread in threads:
        thread.join()
    assert (len(calls), records) == (1, [records[0]] * 4)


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


def test_types_come_from_one_shared_classifier_when_the_data_has_none(
    toy_study, own_data, types_in_trec_only, tmp_path
):
    truth = types_in_trec_only
    typing = {"trec": tmp_path, "lr": 0.01, "epochs": 15}
    arms = {"baseline": {}, "friendly-kl": {}, "friendly-nll": {}}
    study = LocalStudy(toy_study(data=own_data, question_types=typing, arms=arms), tmp_path).run()
    assert study.stored("classifier") == 1
    assert "classifier" not in study.runs["baseline/0"].stages
    stages = study.runs["friendly-kl/0"].stages
    assert stages["classifier"].metadata.accuracy == 100
    types = pl.read_parquet(study.store.path(stages["types/ood_test"], "types.parquet"))
    assert dict(types["id", "type"].rows()).items() <= {i: t for (i, _), t in truth.items()}.items()
    guesses = pl.read_parquet(study.store.path(stages["probe"], "guesses.parquet"))
    assert len(guesses) == 30
    assert guesses["confidence"].is_between(1 / 6, 1).all()
    probe = stages["probe"].metadata.probes["domain"]
    assert probe.accuracy > probe.majority == pytest.approx(100 / 3)


def test_a_store_from_a_later_release_is_refused(tmp_path):
    (tmp_path / "format.json").write_text('{"format": 99}')
    with pytest.raises(InputError, match="Upgrade"):
        Store(tmp_path).create()
