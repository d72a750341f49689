"""Before a study's first run on a GPU: choosing its kernels, and measuring a trial's memory."""

from collections.abc import Callable
from typing import NamedTuple

from harness.engine.kernels import candidates, first_sound
from harness.engine.resources import heaviest, measure_footprint
from harness.engine.scheduler import Scheduler
from harness.errors import InputError
from harness.model.hardware import Kernels
from harness.notes import note
from harness.stages.run_spec import RunSpec
from harness.store.store import Store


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
