"""What a study's output folder says of it."""

import os
import platform
from contextlib import suppress
from importlib.metadata import version

from harness.engine.resolve import Resolver
from harness.engine.selection import Selection
from harness.errors import InputError
from harness.stages.run_spec import RunSpec
from harness.store.ledger import Ledger, Manifest

_LIBRARIES = ("robustqa-harness", "torch", "transformers", "tokenizers", "ray", "optuna", "polars")


def new_manifest(
    resolver: Resolver, specs: list[RunSpec], selection: Selection, ledger: Ledger
) -> Manifest:
    """`specs` has one for each arm. The folder's earlier looks carry over."""
    study, store, hardware = resolver.study, resolver.cache.store, resolver.hardware
    design, history, kept = study.design, {}, {}
    with suppress(InputError):  # The folder is new.
        earlier = ledger.manifest()
        history = earlier.history_after(ledger.entries()[0])
        if hardware.device == "cuda" and "kernels" in earlier.hardware:
            kept = {"kernels": earlier.hardware["kernels"]}
    return Manifest(
        name=study.name,
        question=design.question,
        note=design.note,
        store=store.uri
        if store.is_remote
        else os.path.relpath(store.local, ledger.folder.resolve()),
        arms=tuple(arm.info for arm in study.arms),
        reference=study.reference,
        seeds=study.seeds,
        max_seeds=design.max_seeds,
        selection_stage=selection[0],
        selection_split=selection[1],
        reported_split=specs[0].inputs.reported or "",  # `selection` saw that the arms agree.
        margin=design.margin,
        ensemble=design.ensemble,
        synthetic=any(spec.settings.data == "demo" for spec in specs),
        wandb=design.wandb.model_dump() if design.wandb else None,
        study=study.given,
        history=history,
        caveats=tuple(resolver.caveats),
        kept=resolver.cache.staleness.kept,
        versions={"python": platform.python_version()} | {n: version(n) for n in _LIBRARIES},
        hardware={
            "device": hardware.device,
            "name": hardware.name,
            "precision": ", ".join(sorted({spec.settings.precision for spec in specs})),
            **kept,
        },
    )
