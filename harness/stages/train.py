"""The train stage."""

import math
from dataclasses import dataclass
from pathlib import Path

from torch import nn

from harness.errors import InputError
from harness.methods.discriminators import discriminators_of
from harness.methods.registry import plugin_of
from harness.model.batch import Batch
from harness.model.model import evaluating
from harness.stages import corrections
from harness.stages.checkpoints import fit
from harness.stages.code import Code, method_code
from harness.stages.context import RunContext
from harness.stages.cost import Prices, Work
from harness.stages.keys import keyed
from harness.stages.question_types import TypesStage
from harness.stages.run_spec import Pruned
from harness.stages.saved_method import SavedMethod
from harness.stages.stage import Correction, RunStage
from harness.stages.transform import TransformStage
from harness.stages.validator import Validator
from harness.stages.weights import SAVED_METHOD, load_into
from harness.store import roles
from harness.store.metadata import TrainingMetadata
from harness.training.trainer import Trainer


@dataclass(frozen=True, eq=False)
class TrainStage(RunStage[TrainingMetadata]):
    types: dict[str, TypesStage]
    """By split. Empty if the method needs none, or if the data brings its own."""
    transformed: dict[str, TransformStage]
    dependencies: dict[str, object]
    kind = "train"
    role = roles.TRAIN
    trains = True

    def parameters(self) -> dict[str, object]:
        run, settings = self.run, self.run.settings
        typing, train = settings.question_types, keyed(settings.train)
        added = {"transformed": self.transformed, "dependencies": self.dependencies}
        return {name: value for name, value in added.items() if value} | {
            "method": [settings.method, run.config.options, settings.probes],
            "head": [settings.head_depth, settings.head_width] if settings.head == "mlp" else None,
            "train": {n: v for n, v in train.items() if n != "epochs" or "max_steps" not in train},
            "windows": keyed(settings.windows),
            "typing": [typing.classes, typing.shuffled] if run.config.needs_types else None,
            "types": self.types,
            "encoder": run.inputs.encoder,
            "data": [run.inputs.split(split) for split in (*run.trained_splits, "id_val")],
            "device": run.numerics,
            "seed": run.seed,
        }

    def corrections(self) -> list[Correction]:
        run, domains = self.run, self.run.settings.train.domains
        found = corrections.family_corrections(run.inputs) + corrections.head_corrections(run)
        for split in run.trained_splits:
            found += corrections.window_corrections(
                run, split, domains if split == "id_train" else None
            )
        if run.chooses_checkpoint:
            found += corrections.choice_corrections(run, "id_val", None)
        return found

    def code(self) -> Code:
        return method_code(self.run)

    def work(self, context: RunContext) -> Work:
        config, windows = self.run.config, context.training_windows
        prices, recipe = Prices.of(self.run), config.settings.train
        domains = min(len(windows.tokens.domains), recipe.batch_size)
        extra = prices.extra(windows, config.method.extra_work(config.method_options(), domains))
        return prices.training(windows, recipe, context.validation_windows("id_val"), extra)

    def compute(self, context: RunContext, folder: Path) -> TrainingMetadata:
        run, model = self.run, context.fresh_model()
        if count := run.settings.train.reinit_layers:
            model.encoder.reinit_top_layers(count, run.seed)
        method = context.build_method(model, context.training_windows)
        score = Validator.of(context, model, "id_val")

        def validate() -> float:
            assert score
            f1, step = score(), trainer.history.step
            if step < method.setup.steps and f1 < run.bar.get(step, -math.inf):
                raise Pruned
            return f1

        trainer = Trainer(method, run.settings.train, score and validate)
        chance = {name: math.log(d.classes) for name, d in discriminators_of(method).items()}
        trained = fit(context, trainer, folder).model_copy(update={"chance": chance})
        if score:
            score.hand_on(trained)
        if trained.best_step and plugin_of(run.settings.method, run.config.plugins):
            _check_reloads(context, trainer)
        if not method.changes_model:
            return trained
        (folder / SAVED_METHOD).write_text(SavedMethod.of(context).model_dump_json(), "utf-8")
        return trained.model_copy(update={"changes_model": True})


def _check_reloads(context: RunContext, trainer: Trainer) -> None:
    """Later stages build the model again from its weights, so a plug-in must leave it in those."""
    model, windows = context.fresh_model(), context.training_windows
    rebuilt = nn.ModuleDict({"model": model})
    if trainer.method.changes_model:
        rebuilt["method"] = context.build_method(model, windows)
    weights = trainer.weights().items()
    load_into(rebuilt, {name: w for name, w in weights if name.partition(".")[0] in rebuilt})
    with evaluating(model), evaluating(trainer.model):
        trained, reloaded = (m(Batch(windows[:2], model.device)) for m in (trainer.model, model))
    if (trained - reloaded).abs().max() > 0.02 * trained.std():
        raise InputError(
            "the model answers differently once it is built again from its weights. Make changes "
            "to it in __init__, and keep whatever it depends on in parameters or buffers."
        )
