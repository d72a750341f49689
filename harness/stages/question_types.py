"""The question-type classifier, and the types that it gives a split."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from harness.data.trec import class_name
from harness.methods.base import Setup
from harness.model.windows import Windows
from harness.settings import Settings, Train
from harness.stages.chain import Stage
from harness.stages.context import (
    RunContext,
    build_model,
    indices,
    load_into,
    load_weights,
    open_corpus,
    weights_under,
)
from harness.stages.fitting import fit
from harness.stages.run_spec import Inputs
from harness.store.records import Record
from harness.training.classifiers import TypeClassifier
from harness.training.sampler import count_steps
from harness.training.trainer import Trainer

_QUESTION_TOKENS = 64


class Typing:
    """The stages of one classifier. Its seed is fixed, so that every run shares it."""

    def __init__(self, context: RunContext, inputs: Inputs) -> None:
        self.context, self.inputs = context, inputs
        self._options = context.job.settings.question_types
        # Narrow encoders need a higher rate, in about inverse proportion.
        lr = self._options.lr or 5e-5 * 768 / inputs.encoder.facts["width"]
        self.recipe = Train(epochs=self._options.epochs, batch_size=32, lr=lr, warmup=0.1, clip=1.0)
        self._device = [context.job.device, context.job.settings.precision]

    def classifier_stage(self) -> Stage:
        def compute(stage: Stage, folder: Path) -> dict[str, Any]:
            names = self._labels("trec_train")
            classes = sorted(set(filter(None, names)))
            classifier = self._classifier(classes, names)
            facts = fit(self.context, stage, Trainer(classifier, self.recipe), folder)
            if facts["diverged"]:
                raise RuntimeError("the question-type classifier diverged: lower question_types.lr")
            guesses = classifier.classify(self.questions("trec_test"), self.context.watch.tick)
            right = guesses == indices(self._labels("trec_test"), classes)
            accuracy = 100 * float(right.mean())
            return facts | {"classes": classes, "accuracy": accuracy, "questions": len(right)}

        inputs = {
            "encoder": self.inputs.encoder,
            "trec": [self.inputs.split("trec_train"), self.inputs.split("trec_test")],
            "classes": self._options.classes,
            "recipe": self.recipe,
            "device": self._device,
        }
        return Stage("classifier", inputs, (__name__,), compute)

    def types_stage(self, trained: Record, split: str) -> Stage:
        def compute(stage: Stage, folder: Path) -> dict[str, Any]:
            classes = trained.facts["classes"]
            classifier = self._classifier(classes, self._labels("trec_train"))
            weights = load_weights(self.context.store, trained)
            load_into(classifier.setup.model, weights_under("model", weights))
            load_into(classifier, weights_under("method", weights))
            guesses = classifier.classify(self.questions(split), self.context.watch.tick)
            table = open_corpus(self.context.store, self.inputs, split).questions.table
            typed = table.select(["id", "domain"]).append_column(
                "type", pa.array(classes).take(guesses)
            )
            pq.write_table(typed, folder / "types.parquet")
            return {"classes": classes}

        inputs = {"classifier": trained, "split": self.inputs.split(split), "device": self._device}
        return Stage("types", inputs, (__name__,), compute)

    def _labels(self, split: str) -> list[str | None]:
        labels = open_corpus(self.context.store, self.inputs, split).questions.table["type"]
        return [class_name(label, self._options.classes) for label in labels.to_pylist()]

    def questions(self, split: str) -> Windows:
        """One window a question, with no context."""
        tokens = open_corpus(self.context.store, self.inputs, split).tokens
        asked = np.minimum(tokens.questions.lengths, _QUESTION_TOKENS)
        nothing = np.zeros_like(asked)
        return Windows(tokens, np.arange(len(asked)), asked, nothing, nothing)

    def _classifier(self, classes: list[str], names: list[str | None]) -> TypeClassifier:
        job, windows = self.context.job, self.questions("trec_train")
        tokens = replace(windows.tokens, type=indices(names, classes), types=tuple(classes))
        folder = self.context.store.folder(self.inputs.encoder)
        model = build_model(folder, Settings(precision=job.settings.precision), 0, job.device)
        steps = count_steps(len(windows), self.recipe)
        return TypeClassifier(Setup(model, replace(windows, tokens=tokens), 0, steps)).to(
            job.device
        )
