"""The question-type classifier, and the types that it gives a split."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from harness.data.trec import class_name
from harness.methods.base import Setup
from harness.qa.windows import Windows
from harness.settings import Settings, Train
from harness.stages.bench import (
    Bench,
    build_model,
    indices,
    load_into,
    load_weights,
    open_corpus,
    weights_under,
)
from harness.stages.chain import Stage
from harness.stages.fitting import fit
from harness.stages.job import Inputs
from harness.store.records import Record
from harness.training.classifiers import TypeClassifier
from harness.training.order import count_steps
from harness.training.trainer import Trainer

_QUESTION_TOKENS = 64


class Typing:
    """The stages of one classifier. Its seed is fixed, so that every run shares it."""

    def __init__(self, bench: Bench, inputs: Inputs) -> None:
        self.bench, self.inputs = bench, inputs
        self._options = bench.job.settings.question_types
        # Narrow encoders need a higher rate, in about inverse proportion.
        lr = self._options.lr or 5e-5 * 768 / inputs.encoder.facts["width"]
        self.recipe = Train(epochs=self._options.epochs, batch_size=32, lr=lr, warmup=0.1, clip=1.0)
        self._device = [bench.job.device, bench.job.settings.precision]

    def classifier_stage(self) -> Stage:
        def compute(stage: Stage, folder: Path) -> dict[str, Any]:
            names = self._labels("trec_train")
            classes = sorted(set(filter(None, names)))
            classifier = self._classifier(classes, names)
            facts = fit(self.bench, stage, Trainer(classifier, self.recipe), folder)
            if facts["diverged"]:
                raise RuntimeError("the question-type classifier diverged: lower question_types.lr")
            guesses = classifier.classify(self.questions("trec_test"), self.bench.watch.tick)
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
            weights = load_weights(self.bench.store, trained)
            load_into(classifier.setup.model, weights_under("model", weights))
            load_into(classifier, weights_under("method", weights))
            guesses = classifier.classify(self.questions(split), self.bench.watch.tick)
            table = open_corpus(self.bench.store, self.inputs, split).questions.table
            typed = table.select(["id", "domain"]).append_column(
                "type", pa.array(classes).take(guesses)
            )
            pq.write_table(typed, folder / "types.parquet")
            return {"classes": classes}

        inputs = {"classifier": trained, "split": self.inputs.split(split), "device": self._device}
        return Stage("types", inputs, (__name__,), compute)

    def _labels(self, split: str) -> list[str | None]:
        labels = open_corpus(self.bench.store, self.inputs, split).questions.table["type"]
        return [class_name(label, self._options.classes) for label in labels.to_pylist()]

    def questions(self, split: str) -> Windows:
        """One window a question, with no context."""
        tokens = open_corpus(self.bench.store, self.inputs, split).tokens
        asked = np.minimum(tokens.questions.lengths, _QUESTION_TOKENS)
        nothing = np.zeros_like(asked)
        return Windows(tokens, np.arange(len(asked)), asked, nothing, nothing)

    def _classifier(self, classes: list[str], names: list[str | None]) -> TypeClassifier:
        job, windows = self.bench.job, self.questions("trec_train")
        tokens = replace(windows.tokens, type=indices(names, classes), types=tuple(classes))
        folder = self.bench.store.folder(self.inputs.encoder)
        model = build_model(folder, Settings(precision=job.settings.precision), 0, job.device)
        steps = count_steps(len(windows), self.recipe)
        return TypeClassifier(Setup(model, replace(windows, tokens=tokens), 0, steps)).to(
            job.device
        )
