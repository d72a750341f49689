"""Before a study's first run on a GPU: choosing its kernels, and measuring a trial's memory."""

import gc
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch

from harness.engine.kernels import candidates, first_sound
from harness.engine.scheduler import Scheduler
from harness.errors import InputError
from harness.model.decoding import predict_spans
from harness.model.hardware import Kernels
from harness.notes import note
from harness.stages.context import RunContext
from harness.stages.run_spec import RunSpec
from harness.store.store import Store
from harness.training.trainer import Trainer

_CUDA_CONTEXT_BYTES = 800 << 20


class Survey(NamedTuple):
    kernels: Kernels | None
    failures: list[str]
    footprint: float | None


def survey(
    scheduler: Scheduler, specs: list[RunSpec], measures: bool, on_a_gpu: Callable[..., Survey]
) -> float | None:
    """Sets `scheduler.kernels`. With `measures`, returns a trial's part of a GPU's memory."""
    earlier = scheduler.manifest.hardware.get("kernels")
    ladder = candidates(specs, earlier)
    found = Survey(ladder[0], [], None)
    if measures or ladder[0].flash:
        found = on_a_gpu(_take, heaviest(specs), scheduler.cache.store.uri, ladder, measures)
    if found.kernels is None:
        raise InputError(f"{found.failures[0]} Leave out `compile` to use what passes.")
    for failure in found.failures:
        note(failure)
    if earlier not in (None, str(found.kernels)):
        note(f"This study's earlier runs had {earlier}. The further ones have {found.kernels}.")
    scheduler.kernels = found.kernels
    return found.footprint


def _take(specs: list[RunSpec], uri: str, ladder: list[Kernels], measures: bool) -> Survey:
    store = Store(uri)
    kernels, failures = first_sound(specs, store, ladder)
    if not (kernels and measures):
        return Survey(kernels, failures, None)
    return Survey(kernels, failures, measure_footprint([s.within(kernels) for s in specs], store))


def heaviest(specs: list[RunSpec]) -> list[RunSpec]:
    """One spec for each shape that could decide the footprint."""
    shapes: dict[object, RunSpec] = {}
    for spec in specs:
        if spec.config.needs_types:  # Types may not exist yet, and discriminators weigh little.
            settings = replace(spec.settings, method="baseline", probes=False)
            spec = replace(spec, config=replace(spec.config, settings=settings, options={}))
        settings = spec.settings
        sizes: list[object] = [
            settings.train.batch_size,
            settings.windows.length,
            settings.precision,
            spec.kernels,
        ]
        sizes += settings.head, settings.head_width, settings.head_depth, settings.train.average > 0
        sizes += (value for value in spec.config.options.values() if isinstance(value, int | str))
        shapes[spec.inputs.encoder.digest, settings.method, *sizes] = spec
    return list(shapes.values())


def take_worst_steps(spec: RunSpec, store: Store) -> None:
    """Train and predict on the longest windows."""
    context = RunContext(spec, store)
    windows = context.training_windows if spec.trains else context.windows(spec.scored[-1][1])
    longest = windows[np.argsort(-windows.lengths)[:512]]
    method = context.build_method(context.fresh_model(), longest)
    trainer = Trainer(method, spec.settings.train)
    trainer.step()
    trainer.step()
    predict_spans(trainer.model, longest)


def measure_footprint(specs: list[RunSpec], store: Store) -> float:
    """The largest part of this GPU's memory that any of the specs needs."""
    peak = 0
    for spec in specs:
        gc.collect()
        torch.cuda.empty_cache()
        torch.cuda.reset_peak_memory_stats()
        try:
            take_worst_steps(spec, store)
        except Exception:  # The run itself will report what is wrong with it.
            return 1.0
        peak = max(peak, torch.cuda.max_memory_reserved())
    return float((peak + _CUDA_CONTEXT_BYTES) / torch.cuda.get_device_properties(0).total_memory)
