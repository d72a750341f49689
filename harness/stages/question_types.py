"""The question-type classifier, and the types that it gives a split."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from harness.data.trec import class_name
from harness.errors import InputError
from harness.methods.base import Setup
from harness.model.hardware import GRAPHS, PLAIN
from harness.model.windows import Windows
from harness.settings import Settings, Train
from harness.stages.checkpoints import fit
from harness.stages.code import Code, training_code
from harness.stages.context import RunContext, indices, open_corpus
from harness.stages.corrections import family_corrections
from harness.stages.cost import Prices, Work
from harness.stages.keys import keyed
from harness.stages.run_spec import Inputs, RunSpec
from harness.stages.stage import Correction, RunStage
from harness.stages.weights import build_model, load_into, stored_weights
from harness.store import roles
from harness.store.metadata import ClassifierMetadata, TypesMetadata
from harness.store.store import Store
from harness.study.space import Config
from harness.training.classifiers import TypeClassifier
from harness.training.sampler import count_steps
from harness.training.trainer import Trainer

_QUESTION_TOKENS = 64


class ClassifierStage(RunStage[ClassifierMetadata]):
    kind = "classifier"
    role = roles.CLASSIFIER
    trains = True
    is_seeded = False

    @property
    def inputs(self) -> Inputs:
        assert self.run.inputs.typing
        return self.run.inputs.typing

    @property
    def recipe(self) -> Train:
        options = self.run.settings.question_types
        # Narrow encoders need a higher rate, in about inverse proportion.
        lr = options.lr or 5e-5 * 768 / self.inputs.encoder.metadata.width
        return Train(epochs=options.epochs, batch_size=32, lr=lr, warmup=0.1, clip=1.0)

    def parameters(self) -> dict[str, object]:
        return {
            "encoder": self.inputs.encoder,
            "trec": [self.inputs.split("trec_train"), self.inputs.split("trec_test")],
            "classes": self.run.settings.question_types.classes,
            "recipe": keyed(self.recipe),
            "device": self.run.numerics[:2],
        }

    def corrections(self) -> list[Correction]:
        return family_corrections(self.inputs)

    def code(self) -> Code:
        return training_code("training/classifiers.py")

    def work(self, context: RunContext) -> Work:
        questions = self.questions(context.store, "trec_train")
        return Prices.of(self.run, self.inputs).training(questions, self.recipe, None)

    def compute(self, context: RunContext, folder: Path) -> ClassifierMetadata:
        store, classifier = context.store, self.build(context.store)
        trained = fit(context, Trainer(classifier, self.recipe), folder)
        if trained.diverged:
            raise InputError("the question-type classifier diverged: lower question_types.lr")
        classes = classifier.setup.windows.tokens.types
        guesses = classifier.classify(self.questions(store, "trec_test"), context.callback.tick)
        right = guesses == indices(self._labels(store, "trec_test"), classes)
        return ClassifierMetadata(
            **trained.model_dump(exclude_unset=True),
            classes=classes,
            accuracy=100 * float(right.mean()),
            questions=len(right),
        )

    def questions(self, store: Store, split: str) -> Windows:
        """One window a question, with no context."""
        tokens = open_corpus(store, self.inputs, split).tokens
        asked = np.minimum(tokens.questions.lengths, _QUESTION_TOKENS)
        nothing = np.zeros_like(asked)
        return Windows(tokens, np.arange(len(asked)), asked, nothing, nothing)

    def build(self, store: Store) -> TypeClassifier:
        """Its seed is fixed, so that every run shares it."""
        windows, names = self.questions(store, "trec_train"), self._labels(store, "trec_train")
        classes = tuple(sorted(set(names)))
        tokens = replace(windows.tokens, type=indices(names, classes), types=classes)
        run, settings = self.run, Settings(precision=self.run.settings.precision, fresh_head=True)
        is_checked = self.inputs.encoder.digest == run.inputs.encoder.digest
        kernels = run.kernels & (GRAPHS if is_checked else PLAIN)
        own = RunSpec(run.arm, Config(settings, {}), self.inputs, run.device, kernels=kernels)
        steps = count_steps(len(windows), self.recipe)
        setup = Setup(build_model(store, own), replace(windows, tokens=tokens), 0, steps)
        return TypeClassifier(setup).to(run.device)

    def _labels(self, store: Store, split: str) -> list[str]:
        labels = open_corpus(store, self.inputs, split).questions.table["type"].to_pylist()
        return [class_name(label, self.run.settings.question_types.classes) for label in labels]


@dataclass(frozen=True, eq=False)
class TypesStage(RunStage[TypesMetadata]):
    classifier: ClassifierStage
    split: str
    kind = "types"
    is_seeded = False

    @property
    def role(self) -> roles.Role[TypesMetadata]:
        return roles.types(self.split)

    def parameters(self) -> dict[str, object]:
        split = self.classifier.inputs.split(self.split)
        return {"classifier": self.classifier, "split": split, "device": self.run.numerics[:2]}

    def code(self) -> Code:
        return self.classifier.code()

    def work(self, context: RunContext) -> Work:
        questions = self.classifier.questions(context.store, self.split)
        return Prices.of(self.run, self.classifier.inputs).forward(questions)

    def compute(self, context: RunContext, folder: Path) -> TypesMetadata:
        store, trained = context.store, context.stages[roles.CLASSIFIER]
        classifier, classes = self.classifier.build(store), trained.metadata.classes
        load_into(classifier.setup.model, stored_weights(store, trained, "model"))
        load_into(classifier, stored_weights(store, trained, "method"))
        questions = self.classifier.questions(store, self.split)
        guesses = pa.array(classes).take(classifier.classify(questions, context.callback.tick))
        table = context.corpus(self.split).questions.table.select(["id", "domain"])
        pq.write_table(table.append_column("type", guesses), folder / "types.parquet")
        return TypesMetadata(classes=classes)
