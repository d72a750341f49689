"""Each example goes through a sweep, and equals a plain loop on the stock padded model.

The loops share only the harness's starting weights and its order of windows.
"""

import copy
import json
import re
from dataclasses import replace

import pytest
import torch
from safetensors.torch import load_file
from torch.nn.functional import cross_entropy, kl_div
from torch.testing import assert_close
from transformers import AutoModelForQuestionAnswering, AutoTokenizer

import harness
from harness.model.streams import stream
from harness.stages.context import RunContext
from harness.stages.run_spec import RunCallback
from tests.support import ROOT, LocalStudy

NAMES = ("lora", "sam", "distil", "augment")
STEPS, SIZE, RATE, EPSILON = 4, 8, 0.01, 1e-3


@pytest.fixture(scope="module")
def swept(toy_study, tmp_path_factory):
    """On Ray, with each student before its teacher in the study."""
    folder = tmp_path_factory.mktemp("examples")
    study = toy_study(
        plugins=[str(ROOT / f"examples/{name}.py") for name in NAMES],
        arms={name: {"method": name} for name in (*NAMES, "baseline")},
        seeds=2,
        precision="fp32",
        train={"max_steps": STEPS, "batch_size": SIZE, "lr": RATE, "eps": EPSILON, "dropout": 0},
    )
    results = harness.run(study, folder / "out", store=folder / "store", quiet=True)
    assert set(results.runs["status"]) == {"done"}
    return results, LocalStudy(study, folder)


class Plain:
    """Seed 1's start, in stock transformers."""

    def __init__(self, swept, toy_files, arm):
        self.study, self.arm = swept[1], arm
        self.run = replace(self.study.scheduler.specs[arm][0], seed=1)
        self.context = RunContext.start(self.run, self.study.store, RunCallback())
        self.tokenizer = AutoTokenizer.from_pretrained(toy_files / "model")
        rates = {"hidden_dropout_prob": 0, "attention_probs_dropout_prob": 0}
        self.model = AutoModelForQuestionAnswering.from_pretrained(toy_files / "model", **rates)
        self.model.qa_outputs.load_state_dict(self.context.fresh_model().head.out.state_dict())
        files = sorted((toy_files / "data/id_train").iterdir())
        passages = [json.loads(line) for file in files for line in file.read_text().splitlines()]
        self.questions = [
            (q["question"], p["context"], q["answers"][0]) for p in passages for q in p["qas"]
        ]

    def stored(self, arm=None):
        record = self.study.runs[f"{arm or self.arm}/1"].stages["train"]
        weights = load_file(self.study.store.path(record, "weights.safetensors"))
        names = {"model.encoder.model.": "bert.", "model.head.out.": "qa_outputs."}
        return {re.sub("|".join(names), lambda m: names[m[0]], n): w for n, w in weights.items()}

    def batches(self):
        order = stream(1, "train order", 0, 0).permutation(len(self.questions))
        for step in range(STEPS):
            asked, contexts, golds = zip(
                *(self.questions[n] for n in order[step * SIZE :][:SIZE]), strict=True
            )
            inputs = self.tokenizer(list(asked), list(contexts), padding=True, return_tensors="pt")
            ends = [(g["answer_start"], g["answer_start"] + len(g["text"]) - 1) for g in golds]
            labels = [[inputs.char_to_token(n, c, 1) for c in pair] for n, pair in enumerate(ends)]
            yield inputs, torch.tensor(labels)

    def logits(self, inputs, model=None):
        """[B, L, 2]"""
        output = (model or self.model)(**inputs)
        logits = torch.stack([output.start_logits, output.end_logits], dim=2)
        return logits.masked_fill(inputs["attention_mask"][..., None] == 0, -1e4)

    def loss(self, inputs, labels):
        return cross_entropy(self.logits(inputs), labels)

    def train(self, backward=None, parameters=None):
        optimiser = torch.optim.AdamW(
            parameters or self.model.parameters(), RATE, eps=EPSILON, weight_decay=0
        )
        for batch in self.batches():
            optimiser.zero_grad()
            backward(*batch) if backward else self.loss(*batch).backward()
            optimiser.step()

    def assert_equal(self):
        assert_close(dict(self.model.named_parameters()), self.stored(), atol=2e-5, rtol=0)
        assert not torch.equal(
            *(self.stored(a)["qa_outputs.weight"] for a in (self.arm, "baseline"))
        )


@pytest.mark.parametrize("name", NAMES)
def test_an_example_is_short(name):
    assert len((ROOT / f"examples/{name}.py").read_text().splitlines()) <= 50


def test_sam(swept, toy_files):
    plain = Plain(swept, toy_files, "sam")

    def backward(inputs, labels):
        weights = list(plain.model.parameters())
        gradients = torch.autograd.grad(plain.loss(inputs, labels), weights)
        norm = torch.cat([gradient.flatten() for gradient in gradients]).norm()
        nearby = copy.deepcopy(plain.model)
        for weight, gradient in zip(nearby.parameters(), gradients, strict=True):
            weight.data += 0.05 * gradient / norm
        cross_entropy(plain.logits(inputs, nearby), labels).backward()
        for weight, moved in zip(weights, nearby.parameters(), strict=True):
            weight.grad = moved.grad

    plain.train(backward)
    plain.assert_equal()


def test_distil(swept, toy_files):
    plain = Plain(swept, toy_files, "distil")
    teacher = copy.deepcopy(plain.model).requires_grad_(False)
    teacher.load_state_dict(plain.stored("baseline"))

    def backward(inputs, labels):
        student, taught = ((plain.logits(inputs, m) / 2).log_softmax(1) for m in (None, teacher))
        kl = kl_div(student, taught, reduction="sum", log_target=True) / (2 * SIZE)
        (0.5 * plain.loss(inputs, labels) + 0.5 * 4 * kl).backward()

    plain.train(backward)
    plain.assert_equal()


def test_augment(swept, toy_files):
    plain, draws = Plain(swept, toy_files, "augment"), stream(1, "transform id_train")
    doubled = []
    for question, *rest in plain.questions:
        words = [w for n, w in enumerate(question.split()) if n == 0 or draws.random() >= 0.1]
        doubled += (question, *rest), (" ".join(words), *rest)
    plain.questions = doubled
    plain.train()
    plain.assert_equal()


def test_lora(swept, toy_files):
    plain = Plain(swept, toy_files, "lora")
    start = plain.context.fresh_model()
    plain.context.build_method(start, plain.context.training_windows)
    trained, stored = list(plain.model.qa_outputs.parameters()), plain.stored()
    expected = {"qa_outputs.weight": trained[0]}
    for name, layer in plain.model.named_modules():
        if name.endswith((".query", ".value")):
            first = start.encoder.model.get_parameter(
                f"{name.removeprefix('bert.')}.lora_A.default.weight"
            )
            down, up = (
                first.detach().clone().requires_grad_(),
                torch.zeros(16, 8, requires_grad=True),
            )
            layer.register_forward_hook(lambda _, x, y, a=down, b=up: y + 16 / 8 * x[0] @ a.T @ b.T)
            trained += down, up
            expected[f"{name}.lora_B.default.weight"] = up
            expected[f"{name}.base_layer.weight"] = layer.weight
    plain.train(parameters=trained)
    assert_close(expected, {name: stored[name] for name in expected}, atol=2e-5, rtol=0)
    assert all(weight.abs().max() > 1e-3 for weight in expected.values())

    adapted = load_file(
        plain.study.store.path(plain.study.runs["lora/1"].stages["adapt"], "weights.safetensors")
    )
    before = load_file(
        plain.study.store.path(plain.study.runs["lora/1"].stages["train"], "weights.safetensors")
    )
    moved = {name for name in before if not torch.equal(before[name], adapted[name])}
    assert moved == {name for name in before if "lora_" in name or ".head." in name}
