"""Choosing the device and the precision, on cards that torch is only told about."""

from types import SimpleNamespace

import pytest
import torch

from harness.errors import InputError
from harness.model.hardware import COMPILED, FLASH, PLAIN, detect


@pytest.fixture
def cards(monkeypatch):
    def declare(*capabilities, available=True):
        found = [SimpleNamespace(name="card", major=a, minor=b) for a, b in capabilities]
        monkeypatch.setattr(torch.cuda, "device_count", lambda: len(found))
        monkeypatch.setattr(torch.cuda, "is_available", lambda: available)
        monkeypatch.setattr(torch.cuda, "get_device_properties", found.__getitem__)
        monkeypatch.setattr(torch.cuda, "get_arch_list", lambda: ["sm_75", "sm_90a", "sm_120"])

    return declare


@pytest.mark.parametrize(
    ("capabilities", "precision", "kernels"),
    [([(9, 0)], "bf16", COMPILED), ([(7, 5)], "fp16", PLAIN), ([(8, 0), (7, 5)], "fp16", PLAIN)],
)
def test_the_oldest_card_decides_the_precision_and_kernels(capabilities, precision, kernels, cards):
    cards(*capabilities)
    assert (detect().precision("auto"), detect().kernels(precision)[0]) == (precision, kernels)


def test_an_asked_precision_limits_the_kernels(cards):
    cards((9, 0))
    assert [detect().kernels(name)[0] for name in ("fp16", "fp32")] == [FLASH, PLAIN]


@pytest.mark.parametrize(("card", "available"), [((9, 0), False), ((7, 0), True)])
def test_a_gpu_that_this_torch_cannot_use_is_refused_with_the_wheel(card, available, cards):
    cards(card, available=available)
    with pytest.raises(InputError, match="cu126"):
        detect()
    assert detect(use_gpu=False).device == "cpu"


@pytest.mark.parametrize(("has_onednn", "precision"), [(True, "bf16"), (False, "fp32")])
def test_a_cpu_gets_bf16_only_with_onednn(has_onednn, precision, monkeypatch):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"bf16": True})
    monkeypatch.setattr(torch.backends.mkldnn, "is_available", lambda: has_onednn)
    assert detect(use_gpu=False).precision("auto") == precision
