"""The adapt stage, in its two kinds."""

from dataclasses import dataclass, replace
from pathlib import Path

from safetensors.torch import save_file

from harness.model.streams import stream
from harness.settings import Train
from harness.stages.checkpoints import fit
from harness.stages.code import Code, training_code
from harness.stages.context import RunContext
from harness.stages.corrections import choice_corrections, window_corrections
from harness.stages.cost import Prices, Work
from harness.stages.keys import keyed
from harness.stages.stage import Correction, RunStage
from harness.stages.train import TrainStage
from harness.stages.validator import Validator
from harness.stages.weights import WEIGHTS
from harness.store import roles
from harness.store.metadata import TrainingMetadata
from harness.training.adaptation import adapt_heads, finetune_recipe, finetuner, support_sets


@dataclass(frozen=True, eq=False)
class AdaptStage(RunStage[TrainingMetadata]):
    train: TrainStage
    domain: str | None = None
    """The one domain to adapt to, or None for all."""
    repeat: int = 0
    kind = "adapt"
    trains = True

    @property
    def role(self) -> roles.Role[TrainingMetadata]:
        return roles.adapt(self.domain, self.repeat)

    @property
    def seed(self) -> int:
        """The first repeat is the run as it would be without any."""
        seed = self.run.seed
        return int(stream(seed, "repeat", self.repeat).integers(2**32)) if self.repeat else seed

    def is_possible(self, context: RunContext) -> bool:
        return context.has_model

    def _parameters(self, recipe: object, other_split: str) -> dict[str, object]:
        run = self.run
        return {
            "model": [run.inputs.encoder, self.train],
            "adapt": keyed(replace(run.settings.adapt, repeats=1)),
            "domain": self.domain,
            "recipe": recipe,
            "windows": keyed(run.settings.windows),
            "data": [run.inputs.split("ood_train"), run.inputs.split(other_split)],
            "device": run.numerics,
            "seed": self.seed,
        }


class FineTune(AdaptStage):
    @property
    def recipe(self) -> Train:
        return finetune_recipe(self.run.settings.train, self.run.settings.adapt)

    def parameters(self) -> dict[str, object]:
        return self._parameters(keyed(self.recipe), "ood_val")

    def corrections(self) -> list[Correction]:
        domains = [self.domain] if self.domain else None
        found = window_corrections(self.run, "ood_train", domains)
        if self.run.chooses_adapt_step(self.domain):
            found += choice_corrections(self.run, "ood_val", domains)
        return found

    def code(self) -> Code:
        return training_code("training/adaptation.py", "methods/baseline.py")

    def work(self, context: RunContext) -> Work:
        windows = context.adapt_windows(self.domain)
        validation = context.validation_windows("ood_val", self.domain)
        return Prices.of(self.run).training(windows, self.recipe, validation)

    def compute(self, context: RunContext, folder: Path) -> TrainingMetadata:
        model = context.trained_model()
        windows = context.adapt_windows(self.domain)
        validate = Validator.of(context, model, "ood_val", self.domain)
        trainer = finetuner(model, windows, self.recipe, self.seed, validate, context.attached)
        trained = fit(context, trainer, folder)
        if validate:
            validate.hand_on(trained)
        return trained


class AdaptHeads(AdaptStage):
    @property
    def pooled(self) -> bool:
        """True if some scored domain has no support set of its own."""
        domains = self.run.inputs.domains
        supported = {*domains("ood_train"), *domains("id_train")}
        return not supported >= {*domains("ood_val"), *domains("ood_test")}

    def parameters(self) -> dict[str, object]:
        return self._parameters([self.run.settings.train.domains, self.pooled], "id_train")

    def corrections(self) -> list[Correction]:
        found = window_corrections(self.run, "id_train", self.run.settings.train.domains)
        return found + window_corrections(self.run, "ood_train", None)

    def code(self) -> Code:
        return training_code("training/adaptation.py", "methods/maml.py")

    def work(self, context: RunContext) -> Work:
        inputs, adapt, prices = self.run.inputs, self.run.settings.adapt, Prices.of(self.run)
        count = len(inputs.domains("id_train") | inputs.domains("ood_train"))
        support = context.windows("id_train" if inputs.split("id_train") else "ood_train")
        seen = prices.forward(support, min(count * adapt.support_size / len(support), 1))
        return Work(seen.tokens, seen.flops + adapt.steps * seen.tokens * prices.head_step())

    def compute(self, context: RunContext, folder: Path) -> TrainingMetadata:
        run, adapt = self.run, self.run.settings.adapt
        has = run.inputs.questions
        known = context.in_trained_domains("id_train").trainable() if "id_train" in has else None
        new = context.adapt_windows() if "ood_train" in has else None
        supports = support_sets(known, new, adapt.support_size, run.seed, self.pooled)
        assert adapt.lr is not None
        model, tick = context.trained_model(), context.callback.tick
        heads = adapt_heads(model, supports, adapt.steps, adapt.lr, tick)
        weights = {
            f"{index}.{name}": weight.cpu()
            for index, head in enumerate(heads.values())
            for name, weight in head.items()
        }
        save_file(weights, folder / WEIGHTS)
        diverged = not all(weight.isfinite().all() for weight in weights.values())
        return TrainingMetadata(steps=adapt.steps, diverged=diverged, heads=tuple(heads))
