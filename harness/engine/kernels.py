"""Which precision and kernels a study's runs get. A GPU has to prove a kernel right first."""

from dataclasses import replace

import torch

from harness.errors import InputError
from harness.methods.registry import plugin_of
from harness.model.hardware import COMPILED, FLASH, PLAIN, Hardware, Kernels
from harness.notes import note
from harness.settings import Precision
from harness.stages.context import RunContext
from harness.stages.run_spec import RunSpec
from harness.store.store import Store
from harness.study.space import Config


def choose_precision(config: Config, hardware: Hardware) -> Precision:
    asked, method = config.settings.precision, config.settings.method
    if (precision := hardware.precision(asked)) != "fp16":
        return precision
    if hardware.device == "cpu":
        raise InputError("precision is fp16, which is for GPUs. Leave it as auto.")
    if not config.method.has_own_passes():
        return precision
    reason = f"{method} has its own `update` or `backward`, which may leave out loss scaling"
    if asked == "fp16":
        raise InputError(f"precision is fp16, but {reason}. Use bf16 or fp32.")
    note(f"{reason}, so it trains in fp32.")
    return "fp32"


def possible_kernels(config: Config, hardware: Hardware, precision: str) -> Kernels:
    asked, best = config.settings.compile, hardware.kernels(precision)[0]
    if asked and hardware.device == "cuda" and not best.compiled:
        raise InputError(
            f"compile needs a GPU with bf16, but this is {precision} on a {hardware.name}."
        )
    if plugin_of(config.settings.method, config.plugins):
        # It may take several passes in a step, or keep what a graph's next pass would overwrite.
        return best & Kernels(flash=True, compiled=bool(asked))
    return best if asked else best & FLASH


def candidates(specs: list[RunSpec], earlier: str | None) -> list[Kernels]:
    """In the order to try them. `earlier` is what the study chose before."""
    if any(spec.settings.compile for spec in specs):
        return [COMPILED]
    has_flash = any(spec.kernels.flash for spec in specs)
    return [FLASH, PLAIN] if has_flash and earlier != str(PLAIN) else [PLAIN]


def first_sound(
    specs: list[RunSpec], store: Store, ladder: list[Kernels]
) -> tuple[Kernels | None, list[str]]:
    """On a GPU: the first that is right for every encoder, and why those before it were not."""
    # These import transformers' models, which planning a study should not wait for.
    from harness.doctor.checks import first_failure
    from harness.doctor.workload import Workload

    models = {(s.inputs.encoder.digest, s.settings.precision, s.kernels): s for s in specs}
    works = []
    for spec in models.values():
        encoder = RunContext(replace(spec, device="cpu"), store).fresh_model().encoder
        if encoder.stack:
            device = torch.device(spec.device)
            works.append(Workload(encoder.model.config, device, encoder.precision, spec.kernels))
    reasons: list[str] = []
    for kernels in ladder:
        used = (replace(w, kernels=w.kernels & kernels) for w in works)
        failures = (first_failure(work) for work in used if work.kernels.flash)
        if not (failure := next(filter(None, failures), None)):
            return kernels, reasons
        reasons.append(f"This GPU failed the check of {kernels} ({failure.name}: {failure.found}).")
    return None, reasons
