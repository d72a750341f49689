"""The train stage."""

import math
from dataclasses import replace
from pathlib import Path
from typing import Any

from harness.methods.base import Method, Setup
from harness.methods.discriminators import Probed, discriminators_of
from harness.model.model import QAModel
from harness.model.streams import stream
from harness.model.windows import Windows
from harness.settings import Train
from harness.stages.chain import Stage
from harness.stages.context import RunContext
from harness.stages.fitting import fit
from harness.stages.run_spec import Pruned, RunSpec
from harness.stages.score import validator
from harness.store.records import Record
from harness.training.sampler import count_steps
from harness.training.trainer import Trainer


def build_method(
    context: RunContext, model: QAModel, types: dict[str, Record], windows: Windows
) -> Method:
    """The run's method, set up on these of its training windows."""
    config, seed = context.job.config, context.job.seed
    if config.needs_types:
        windows = context.with_types(windows, types)
        if config.settings.question_types.shuffled and windows.tokens.type is not None:
            dealt = stream(seed, "shuffled types").permutation(windows.tokens.type)
            windows = replace(windows, tokens=replace(windows.tokens, type=dealt))
    setup = Setup(model, windows, seed, count_steps(len(windows), config.settings.train))
    method = config.method(config.method_options(), setup)
    return Probed(method) if config.settings.probes else method


def train_inputs(job: RunSpec) -> dict[str, Any]:
    """All that decides training, but for the classifier's output."""
    settings, train = job.settings, job.settings.train
    typing = settings.question_types
    return {
        "method": [settings.method, job.config.options, settings.probes],
        "head": [settings.head_depth, settings.head_width] if settings.head == "mlp" else None,
        "train": replace(train, epochs=Train.epochs) if train.max_steps else train,
        "windows": settings.windows,
        "typing": [typing.classes, typing.shuffled] if job.config.needs_types else None,
        "encoder": job.inputs.encoder,
        "data": [job.inputs.split(split) for split in (*job.trained_splits, "id_val")],
        "device": job.numerics,
        "seed": job.seed,
    }


def train_stage(context: RunContext, types: dict[str, Record]) -> Stage:
    job = context.job

    def compute(stage: Stage, folder: Path) -> dict[str, Any]:
        model = context.fresh_model()
        if count := job.settings.train.reinit_layers:
            model.encoder.reinit_top_layers(count, job.seed)
        method = build_method(context, model, types, context.training_windows)
        score = validator(context, model, "id_val")

        def validate() -> float:
            assert score
            f1, step = score(), trainer.history.step
            if step < method.setup.steps and f1 < job.bar.get(step, -math.inf):
                raise Pruned
            return f1

        trainer = Trainer(method, job.settings.train, score and validate)
        chance = {name: math.log(d.classes) for name, d in discriminators_of(method).items()}
        return fit(context, stage, trainer, folder) | {"chance": chance}

    modules = (__name__, job.config.method.__module__)
    return Stage("train", train_inputs(job) | {"types": types}, modules, compute)
