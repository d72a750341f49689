"""What a study's output folder says of it."""

import os
import platform
from contextlib import suppress
from importlib.metadata import version

from harness.engine.resolve import Resolver
from harness.engine.selection import is_few_shot, reported_split, selection
from harness.errors import InputError
from harness.stages.run_spec import RunSpec
from harness.store.entries import Manifest
from harness.store.ledger import Ledger
from harness.study.display import check_display

_LIBRARIES = ("robustqa-harness", "torch", "transformers", "tokenizers", "ray", "optuna", "polars")


def new_manifest(resolver: Resolver, by_arm: dict[str, list[RunSpec]], ledger: Ledger) -> Manifest:
    """The folder's earlier looks carry over."""
    study, store, hardware = resolver.study, resolver.cache.store, resolver.hardware
    settings = [(a.info.name, config.settings) for a in study.all_arms for config in a.corners]
    reported = reported_split({name: resolver.splits(own).reported for name, own in settings})
    specs, (stage, split) = [own[0] for own in by_arm.values()], selection(study, by_arm)
    design, history, kept = study.design, {}, {}
    data = (resolver.splits(own) for _, own in settings)
    check_display(study, {d for own in data for split in own.questions for d in own.domains(split)})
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
        arms=tuple(arm.info for arm in study.all_arms),
        reference=study.reference,
        seeds=study.seeds,
        max_seeds=design.max_seeds,
        selection_stage=stage,
        selection_split=split,
        reported_split=reported,
        reported_stage="adapted" if is_few_shot(specs) else None,
        margin=design.margin,
        ensemble=design.ensemble,
        synthetic=any(own.data == "demo" for _, own in settings),
        wandb=design.wandb.model_dump() if design.wandb else None,
        report=design.report,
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
