"""The doctor passes what is right, and fails each kind of fault that a kernel could have."""

import subprocess
import sys
from dataclasses import replace

import pytest
import torch

from harness.doctor import checks, examination
from harness.doctor.workload import Workload
from harness.model import attention
from harness.model.hardware import CPU, FLASH
from tests.support import plain_flash, toy_config

WORK = Workload(toy_config("bert", max_position_embeddings=48), CPU, "bf16", FLASH)


class OtherMaskBackwards(torch.autograd.Function):
    @staticmethod
    def forward(context, qkv, *given):
        context.qkv, context.given = qkv.detach(), given
        return plain_flash(*given[:2], qkv, *given[2:])

    @staticmethod
    def backward(context, upstream):
        with torch.enable_grad():
            qkv, given = context.qkv.requires_grad_(), context.given
            output = plain_flash(*given[:2], qkv, *given[2:])
        return *torch.autograd.grad(output, qkv, upstream), *[None] * len(given)


def absent(*_):
    raise RuntimeError("FlashAttention only supports Ampere GPUs or newer.")


FAULTS = [
    ("baseline", lambda bounds, *given: plain_flash(bounds[::2], *given)),
    ("attention dropout", lambda bounds, n, qkv, *_: plain_flash(bounds, n, qkv, 0)),
    ("attention dropout", lambda b, n, qkv, *rest: OtherMaskBackwards.apply(qkv, b, n, *rest)),
]


def test_a_right_kernel_passes(monkeypatch):
    monkeypatch.setattr(attention, "flash", plain_flash)
    assert checks.first_failure(WORK) is None


@pytest.mark.parametrize(("name", "kernel"), FAULTS)
def test_a_faulty_kernel_fails_the_check_that_is_meant_for_it(name, kernel, monkeypatch):
    monkeypatch.setattr(attention, "flash", kernel)
    assert checks.first_failure(WORK).name == name


def test_an_absent_kernel_fails_with_its_own_words(monkeypatch):
    monkeypatch.setattr(attention, "flash", absent)
    assert "only supports Ampere" in checks.first_failure(WORK).found


def test_the_command_exits_with_1_only_if_a_check_fails(cli, monkeypatch):
    # Short windows, since the checks' own time is not under test.
    monkeypatch.setattr("harness.doctor.workload.Windowing.length", 32)
    out = cli("doctor")
    assert "FAILED" not in out
    assert all(word in out for word in ("Precision: ", "maml-mlp", "modernbert", "stock, tuned"))
    check = examination.checks.check_method
    monkeypatch.setattr(
        checks, "check_method", lambda w, name: replace(check(w, name), passed=name != "maml-mlp")
    )
    monkeypatch.setattr(examination, "_time", lambda *_: None)
    assert "FAILED maml-mlp" in cli("doctor", expect=1)


def test_its_core_imports_without_the_other_libraries():
    others = ["ray", "polars", "pydantic", "pyarrow", "optuna", "wandb", "datasets", "ruamel"]
    code = f"import sys; sys.modules |= dict.fromkeys({others}); import harness.doctor.examination"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
