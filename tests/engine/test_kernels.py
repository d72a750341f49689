"""Choosing a study's precision and kernels, for a GPU that the resolver is only told about."""

from dataclasses import replace

import pytest

from harness.engine import gpu_survey
from harness.engine.kernels import candidates
from harness.errors import InputError
from harness.model import attention
from harness.model.hardware import COMPILED, FLASH, PLAIN, Hardware
from harness.store.ledger import Ledger
from tests.support import ROOT, LocalStudy, plain_flash, plugin

H100, T4 = Hardware("cuda", "H100", "bf16"), Hardware("cuda", "T4", "fp16")
SAM = {"plugins": [str(ROOT / "examples/sam.py")], "method": "sam"}


@pytest.fixture
def on(toy_study, tmp_path, monkeypatch):
    def scheduler(hardware, **study):
        monkeypatch.setattr("tests.support.detect", lambda _: hardware)
        return LocalStudy(toy_study(**study), tmp_path).scheduler

    return scheduler


def specs_of(scheduler):
    return [specs[0] for specs in scheduler.specs.values()]


def test_flash_is_the_default_and_graphs_have_to_be_asked_for(on):
    assert candidates(specs_of(on(H100)), None) == [FLASH, PLAIN]
    assert candidates(specs_of(on(H100, compile=True)), None) == [COMPILED]
    assert candidates(specs_of(on(T4)), None) == [PLAIN]


def test_a_plugin_never_gets_graphs(on, tmp_path):
    for asked in (False, True):
        (spec,) = specs_of(on(H100, compile=asked, **plugin(tmp_path)))
        assert spec.within(COMPILED).kernels == replace(FLASH, compiled=bool(asked))


def test_fp16_is_kept_from_methods_that_could_leave_out_its_loss_scaling(on):
    arms = {"baseline": {}, "sam": {"method": "sam"}}
    specs = specs_of(on(T4, plugins=SAM["plugins"], arms=arms))
    assert [spec.settings.precision for spec in specs] == ["fp16", "fp32"]
    with pytest.raises(InputError, match="loss scaling"):
        on(T4, precision="fp16", **SAM)
    with pytest.raises(InputError, match="compile needs"):
        on(T4, compile=True)
    with pytest.raises(InputError, match="for GPUs"):
        on(Hardware("cpu", "CPU", "fp32"), precision="fp16")


def survey(scheduler):
    """The check itself runs on the CPU."""
    specs = [replace(spec, device="cpu") for spec in specs_of(scheduler)]
    gpu_survey.survey(scheduler, specs, False, lambda function, *given: function(*given))
    return scheduler.kernels


def test_the_fastest_that_passes_is_taken_and_the_study_keeps_to_it(
    on, tmp_path, monkeypatch, capsys
):
    first = on(H100)
    assert survey(first) == PLAIN
    assert "failed the check of flash attention (baseline: " in capsys.readouterr().err
    monkeypatch.setattr(attention, "flash", plain_flash)
    assert survey(on(H100)) == FLASH
    Ledger(tmp_path).write_manifest(first.manifest)
    assert survey(on(H100)) == PLAIN
