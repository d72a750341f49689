"""The adapt stage."""

from pathlib import Path
from typing import Any

from safetensors.torch import save_file

from harness.stages.chain import Stage
from harness.stages.context import WEIGHTS, RunContext
from harness.stages.fitting import fit
from harness.stages.score import validator
from harness.store.records import Record
from harness.training.adaptation import adapt_heads, finetune_recipe, finetuner, support_sets


def adapt_stage(context: RunContext, trained: Record, domain: str | None) -> Stage:
    """With a `domain`, it fine-tunes on that one alone."""
    job, settings, adapt = context.job, context.job.settings, context.job.settings.adapt

    supported = {*job.inputs.domains("ood_train"), *job.inputs.domains("id_train")}
    pooled = not supported >= {*job.inputs.domains("ood_val"), *job.inputs.domains("ood_test")}

    def finetune(stage: Stage, folder: Path) -> dict[str, Any]:
        model, recipe = context.model(trained), finetune_recipe(settings.train, adapt)
        windows = context.in_domain("ood_train", domain).trainable()
        validate = validator(context, model, "ood_val", domain)
        return fit(context, stage, finetuner(model, windows, recipe, job.seed, validate), folder)

    def head(stage: Stage, folder: Path) -> dict[str, Any]:
        known = context.in_trained_domains("id_train").trainable()
        new = context.windows("ood_train").trainable() if job.inputs.split("ood_train") else None
        supports = support_sets(known, new, adapt.support_size, job.seed, pooled)
        assert adapt.lr is not None
        heads = adapt_heads(
            context.model(trained), supports, adapt.steps, adapt.lr, context.watch.tick
        )
        weights = {
            f"{index}.{name}": weight.cpu()
            for index, head in enumerate(heads.values())
            for name, weight in head.items()
        }
        save_file(weights, folder / WEIGHTS)
        diverged = not all(weight.isfinite().all() for weight in weights.values())
        return {"steps": adapt.steps, "diverged": diverged, "heads": list(heads)}

    is_head = adapt.kind == "head"
    inputs = {
        "model": [job.inputs.encoder, trained],
        "adapt": adapt,
        "domain": domain,
        "recipe": [settings.train.domains, pooled]
        if is_head
        else finetune_recipe(settings.train, adapt),
        "windows": settings.windows,
        "data": [job.inputs.split(s) for s in ("ood_train", "id_train" if is_head else "ood_val")],
        "device": job.numerics,
        "seed": job.seed,
    }
    return Stage("adapt", inputs, (__name__,), head if is_head else finetune)
