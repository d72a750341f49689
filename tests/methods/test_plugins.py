"""What a plug-in can do, and what it cannot do to other runs."""

import json
import random
import shutil
import sys
from textwrap import dedent, indent
from types import ModuleType

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

import harness
from harness.errors import InputError
from harness.methods import Baseline, File, Losses, PretrainedModel, TrainedArm
from tests.support import BERT_TINY, LocalStudy, answers, stock_answers, table_answers


def method(folder, body, above=""):
    """The settings for a subclass of Baseline with this body."""
    header = "import copy, torch\nfrom dataclasses import *\nfrom harness.methods import *\n"
    source = (
        f'{header}{above}\nclass Mine(Baseline):\n    name = "mine"\n{indent(dedent(body), "    ")}'
    )
    (folder / "mine.py").write_text(source)
    return {"plugins": [str(folder / "mine.py")], "method": "mine"}


def weights(study, run="mine/0", role="train"):
    return load_file(study.store.path(study.runs[run].stages[role], "weights.safetensors"))


CHANGES = {
    "hooked": """
        def __init__(self, options, setup):
            super().__init__(options, setup)
            self.added = torch.nn.Linear(16, 16, bias=False)
            layer = setup.model.encoder.model.requires_grad_(False).encoder.layer[1]
            layer.attention.self.value.register_forward_hook(lambda _, x, y: y + self.added(x[0]))
    """,
    "wrapped": """
        def __init__(self, options, setup):
            super().__init__(options, setup)
            layer = setup.model.encoder.model.requires_grad_(False).encoder.layer[1]
            attention = layer.attention.self
            attention.query = torch.nn.Sequential(attention.query, torch.nn.Linear(16, 16))
    """,
    "whole model": """
        def __init__(self, options, setup):
            super().__init__(options, setup)
            import peft
            encoder, config = setup.model.encoder, peft.LoraConfig(target_modules=["value"])
            encoder.model = peft.get_peft_model(encoder.model, config)
    """,
    "an attribute": """
        def __init__(self, options, setup):
            super().__init__(options, setup)
            layer = setup.model.encoder.model.requires_grad_(False).encoder.layer[1]
            layer.attention.self.scaling = 50
            layer.output.LayerNorm.requires_grad_(True).eps = 10
    """,
    "not linear": """
        def __init__(self, options, setup):
            super().__init__(options, setup)
            self.adapter = torch.nn.Sequential(torch.nn.Linear(16, 16), torch.nn.Dropout(0.5))
            block = setup.model.encoder.model.requires_grad_(False).encoder.layer[1].output
            block.register_forward_hook(lambda _, x, y: y + 3 * self.adapter(y).tanh())
    """,
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_change_of_the_model_holds_in_every_stage(change, finished, toy_files, cli, tmp_path):
    train = {"max_steps": 6, "eval_every": 3, "lr": 0.05}
    results = finished(**method(tmp_path, CHANGES[change]), precision="fp32", train=train)
    (tmp_path / "mine.py").unlink()
    stages = results.entries[0].stages
    scored = np.mean([domain.f1 for domain in stages["zero_shot/id_val"].metadata.domains.values()])
    assert scored == pytest.approx(max(stages["train"].metadata.val_f1.values()))
    trained, adapted = (
        load_file(results.source.store.path(stages[r], "weights.safetensors"))
        for r in ("train", "adapt")
    )
    moved = {name for name in trained if not torch.equal(trained[name], adapted[name])}
    assert 2 < len(moved) < 8  # The head's two, and what was added.

    test = toy_files / "data/ood_test/fable.jsonl"
    cli("predict", "runs/toy", test, "--out", "p.json")
    assert json.loads((tmp_path / "p.json").read_text()) == table_answers(results, domain="fable")
    if change in ("an attribute", "not linear"):
        assert "would not answer as" in cli(
            "export", "runs/toy", "mine", "--out", "stock", expect=2
        )
    else:
        cli("export", "runs/toy", "mine", "--out", "stock")
        assert stock_answers("stock", test) == table_answers(results, domain="fable")


def test_shared_arrays_cannot_be_changed_for_the_next_run(toy_study, tmp_path):
    body = """
        def __init__(self, options, setup):
            super().__init__(options, setup)
            __import__("numpy").random.shuffle(setup.windows.tokens.domain)
    """
    study = toy_study(
        **method(tmp_path, body), arms={"mine": {}, "next": {"method": "adversarial"}}
    )
    found = LocalStudy(study, tmp_path).run()
    assert "read-only" in found.runs["mine/0"].error
    assert found.runs["next/0"].status == "done"


def test_whatever_a_method_draws_follows_the_seed_and_its_own_optimiser_resumes(
    toy_study, tmp_path
):
    body = """
        def __init__(self, options, setup):
            super().__init__(options, setup)
            self.extra = torch.nn.Linear(16, 1)
            self.momentum = torch.optim.SGD(setup.model.parameters(), 0.01, momentum=0.9)

        def transform_batch(self, batch, step):
            share = 0.2 + numpy.random.rand() * random.random() / 2
            hidden = batch.in_context & (torch.rand(len(batch.ids)) < share)
            return batch.replace(ids=batch.ids.masked_fill(hidden, 4))

        def losses(self, batch, layers, step):
            losses = super().losses(batch, layers, step)
            assert step or (batch.ids == 4).any()
            return Losses(losses.objective + self.extra(layers[-1]).mean(), losses.qa)

        def update(self, batch, step, optimiser):
            losses = self.backward(batch, step)
            self.momentum.step()
            return losses
    """
    study = toy_study(
        **method(tmp_path, body, "import numpy, random"),
        arms={"mine": {}, "probed": {"probes": True}},
    )
    whole = LocalStudy(study, tmp_path / "whole").run()
    for seed in (torch.manual_seed, np.random.seed, random.seed):
        seed(1)
    LocalStudy(study, tmp_path).run(stop_at=("train", 4))
    assert LocalStudy(study, tmp_path).run().digests("train") == whole.digests("train")
    plain, probed = (weights(whole, f"{arm}/0") for arm in ("mine", "probed"))
    assert all(
        torch.equal(w, probed[name]) for name, w in plain.items() if name.startswith("model.")
    )
    assert any(name.startswith("method.probes.") for name in probed)


def test_a_teacher_in_eval_mode_stays_frozen(toy_study, tmp_path):
    body = """
        def __init__(self, options, setup):
            super().__init__(options, setup)
            self.teacher = copy.deepcopy(setup.model).eval()

        def losses(self, batch, layers, step):
            if step == 0:
                self.first = batch, self.teacher(batch)
            assert torch.equal(self.teacher(self.first[0]), self.first[1])
            losses = super().losses(batch, layers, step)
            return Losses(losses.objective + self.teacher(batch).square().mean(), losses.qa)
    """
    study = toy_study(**method(tmp_path, body), train={"max_steps": 4, "eval_every": 1, "lr": 0.1})
    found = LocalStudy(study, tmp_path).run()
    assert found.runs["mine/0"].error is None
    assert not [name for name in weights(found) if "teacher" in name]


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("def update(self, batch, step, optimiser): pass", "must return Losses"),
        ("def losses(self, batch, layers, step): return layers[0].sum()", "must return Losses"),
        ("def transform_batch(self, batch, step): pass", "must return a Batch"),
        (
            "def transform_batch(self, batch, step):\n"
            "    self.setup.model.encoder.model.embeddings.LayerNorm.eps += 1\n    return batch",
            "answers differently once it is built again",
        ),
        (
            "def __init__(self, options, setup):\n    super().__init__(options, setup)\n"
            "    setup.model.head = torch.nn.Linear(16, 2)",
            "or replace its head",
        ),
        (
            "def transform_batch(self, batch, step):\n    self.late = torch.nn.Linear(1, 1)"
            "\n    return batch",
            "in __init__",
        ),
        (
            "def transform_batch(self, batch, step): return batch.replace(ids=batch.ids[1:])",
            "keep its shape",
        ),
        (
            "@classmethod\ndef transform_questions(cls, questions, *_):"
            " return [replace(q, context='') for q in questions]",
            "is not at or near its `start`",
        ),
    ],
)
def test_a_slip_in_a_method_fails_with_its_cause(body, message, toy_study, tmp_path):
    assert (
        message
        in LocalStudy(toy_study(**method(tmp_path, body)), tmp_path).run().runs["mine/0"].error
    )


def test_transformed_questions_keep_their_types_and_mix(
    toy_study, own_data, types_in_trec_only, tmp_path
):
    body = """
        needs_types = True

        @classmethod
        def transform_questions(cls, questions, options, random, dependencies):
            for q in questions[::2]:
                yield replace(q, context="So. " + q.context, start=q.start + 4)

        def losses(self, batch, layers, step):
            assert len(self.setup.windows) == (120 + 30) / 2
            assert batch.type.min() >= 0
            return super().losses(batch, layers, step)
    """
    study = toy_study(
        **method(tmp_path, body), data=own_data, question_types={"trec": tmp_path, "epochs": 1}
    )
    study["train"]["mix_ood"] = 1
    assert LocalStudy(study, tmp_path).run().runs["mine/0"].error is None


def depending(*needs):
    class Needy(Baseline):
        name = "needy"

        @classmethod
        def depends_on(cls, options):
            return {f"n{n}": need for n, need in enumerate(needs)}

        def __init__(self, options, setup):
            super().__init__(options, setup)
            file, model = (setup.dependencies.get(name) for name in ("n0", "n1"))
            self.scale = (
                float(file.read_text()) if model and (model / "config.json").exists() else 1
            )

        def losses(self, batch, layers, step):
            qa = self.qa_losses(batch, layers).mean()
            return Losses(qa * self.scale, qa)

    return {"plugins": [Needy], "method": "needy"}


def test_a_file_or_a_model_that_a_method_depends_on_is_in_its_key(toy_study, toy_files, tmp_path):
    model = shutil.copytree(toy_files / "model", tmp_path / "teacher")
    study = toy_study(**depending(File(str(tmp_path / "scale.txt")), PretrainedModel(str(model))))
    trained = []
    for file, text in (
        ("scale.txt", "1"),
        ("scale.txt", "-1"),
        ("teacher/notes.txt", ""),
        ("other", ""),
    ):
        (tmp_path / file).write_text(text)
        found = LocalStudy(study, tmp_path).run()
        trained.append((found.stored("train"), found.digests("train")["needy/0"]))
    assert [count for count, _ in trained] == [1, 2, 3, 3]
    assert trained[0][1] != trained[1][1] == trained[2][1]


@pytest.mark.parametrize(
    ("need", "other", "message"),
    [
        (File("absent"), {}, "absent, which is not a file"),
        (TrainedArm("techer"), {}, "Did you mean 'teacher'"),
        (TrainedArm("needy"), {}, "depend on each other"),
        (TrainedArm("teacher"), {"tune": True}, "is searched"),
        (TrainedArm("teacher"), {"train.mix_ood": 1}, "trains on ood_train"),
        (TrainedArm("teacher"), {"model": BERT_TINY}, "another tokenizer"),
    ],
)
def test_a_dependency_that_cannot_serve_is_refused(need, other, message, toy_study, tmp_path):
    arms = {"needy": {}, "teacher": {"method": "baseline"} | other}
    with pytest.raises(InputError, match=message):
        LocalStudy(toy_study(**depending(need), arms=arms), tmp_path)


NOTEBOOK = """
from dataclasses import dataclass
from harness.methods import Baseline, Losses, setting
SCALE = {scale}

def scaled(loss):
    {comment}
    return SCALE * loss

class Mine(Baseline):
    name = "mine"

    @dataclass(frozen=True)
    class Options:
        size: int = setting(1, "{comment}")

    def losses(self, batch, layers, step):
        qa = super().losses(batch, layers, step).qa
        return Losses(scaled(qa), qa)
"""


def test_a_class_from_a_notebook_runs_on_ray_and_its_edits_are_noticed(
    toy_study, tmp_path, monkeypatch
):
    def run(scale, comment="", **options):
        cell = ModuleType("__main__")
        monkeypatch.setitem(sys.modules, "__main__", cell)
        exec(NOTEBOOK.format(scale=scale, comment=comment), vars(cell))
        study = toy_study(plugins=[cell.Mine], method="mine", resources={"cpus": 1})
        return harness.run(study, tmp_path / "out", store=tmp_path / "store", quiet=True, **options)

    assert run(1).runs["status"].to_list() == ["done"]
    assert run(1, "# A comment").runs["reused"].all()
    with pytest.raises(InputError, match="the class Mine changed since mine trained"):
        run(2)


def test_a_live_class_is_copied_as_it_is_now_and_left_alone(toy_study, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "__main__", cell := ModuleType("__main__"))
    exec(NOTEBOOK.format(scale=1, comment=""), vars(cell))
    study = toy_study(plugins=[cell.Mine], method="mine")
    first = LocalStudy(study, tmp_path).run()
    assert cell.Mine.losses.__globals__ is vars(cell)
    cell.SCALE = -1
    assert LocalStudy(study, tmp_path, "redo").run().digests("train") != first.digests("train")


def test_kept_weights_are_scored_by_the_code_that_trained_them(toy_study, tmp_path):
    first = LocalStudy(toy_study(**method(tmp_path, CHANGES["not linear"])), tmp_path).run()
    edited = toy_study(**method(tmp_path, CHANGES["not linear"].replace("3 *", "-9 *")))
    again = LocalStudy(edited | {"max_answer_tokens": 29}, tmp_path, "reuse").run()
    assert again.digests("adapt") == first.digests("adapt")
    same = (answers(study, "mine/0", "adapted/ood_test")["answer"] for study in (first, again))
    assert (next(same) == next(same)).mean() > 0.9


def test_a_module_that_is_imported_late_is_the_file_and_not_the_programs_old_copy(
    toy_study, tmp_path, monkeypatch
):
    (tmp_path / "late.py").write_text("IS_CURRENT = True")
    monkeypatch.setitem(sys.modules, "late", old := ModuleType("late"))
    body = """
        def transform_batch(self, batch, step):
            return importlib.import_module("late").IS_CURRENT and batch
    """
    found = LocalStudy(toy_study(**method(tmp_path, body, "import importlib")), tmp_path).run()
    assert (found.runs["mine/0"].error, sys.modules["late"]) == (None, old)
