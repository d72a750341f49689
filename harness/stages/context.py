"""What a run's stages work with: its windows, its model and its method, loaded from the store."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq

from harness.data.questions import Questions
from harness.data.tokens import Corpus
from harness.data.trec import class_name
from harness.methods.base import Method, Setup
from harness.methods.discriminators import Probed
from harness.model.decoding import predict_spans
from harness.model.model import QAModel
from harness.model.streams import stream
from harness.model.windows import Ints, Windows
from harness.settings import Windowing
from harness.stages.run_spec import Inputs, RunCallback, RunSpec
from harness.stages.weights import WEIGHTS, build_model, load_into, stored_weights
from harness.store import roles
from harness.store.store import Store
from harness.training.sampler import count_steps

_corpora: dict[tuple[Path, Path, int], Corpus] = {}


def open_corpus(store: Store, inputs: Inputs, split: str) -> Corpus:
    """A worker keeps these open from run to run."""
    questions, tokens = inputs.questions[split], inputs.tokens[split]
    folders = store.folder(questions), store.folder(tokens)
    # A file that was damaged and written again must be mapped again.
    written = max(file.stat().st_mtime_ns for folder in folders for file in folder.iterdir())
    if (*folders, written) not in _corpora:
        template = tokens.metadata.template
        _corpora[*folders, written] = Corpus(Questions.open(folders[0]), folders[1], template)
    return _corpora[*folders, written]


@lru_cache(maxsize=32)
def _cut(corpus: Corpus, shape: Windowing) -> Windows:
    return Windows.cut(corpus.tokens, shape)


@dataclass
class RunContext:
    run: RunSpec
    store: Store
    callback: RunCallback = field(default_factory=RunCallback)
    stages: roles.RunStages = field(default_factory=roles.RunStages)
    """Those that have been found or computed so far."""
    computing: tuple[str, str] = ("", "")
    """The key and the code of the stage that is being computed, which its checkpoints share."""

    def corpus(self, split: str) -> Corpus:
        return open_corpus(self.store, self.run.inputs, split)

    def windows(self, split: str) -> Windows:
        return _cut(self.corpus(split), self.run.settings.windows)

    def in_trained_domains(self, split: str) -> Windows:
        """The split's windows of `train.domains`, or all if it has none of those."""
        windows, domains = self.windows(split), self.run.settings.train.domains
        return (domains and windows.within(domains)) or windows

    def in_domain(self, split: str, domain: str | None) -> Windows:
        """One domain's windows, or with None all."""
        return self.windows(split).within((domain,)) if domain else self.windows(split)

    @cached_property
    def training_windows(self) -> Windows:
        windows, times = self.in_trained_domains("id_train"), self.run.settings.train.mix_ood
        return (windows.joined(self.windows("ood_train"), times) if times else windows).trainable()

    def validation_windows(self, split: str, domain: str | None = None) -> Windows | None:
        """Those that choose a checkpoint. None if they have no answers."""
        if not self.run.inputs.labelled(split, domain):
            return None
        # A domain that training leaves out must not choose the checkpoint either.
        return (
            self.in_trained_domains(split) if split == "id_val" else self.in_domain(split, domain)
        )

    def validator(
        self, model: QAModel, split: str, domain: str | None = None
    ) -> Callable[[], float] | None:
        """Gives the model's mean F1 over domains. None if there are no answers to compare with.

        It always decodes in the default way, so that studies of the decoder share their training.
        """
        if (windows := self.validation_windows(split, domain)) is None:
            return None
        corpus = self.corpus(split)
        left_out = np.ones(len(corpus.tokens.passage), dtype=bool)
        left_out[windows.question] = False

        def validate() -> float:
            spans = predict_spans(model, windows, tick=lambda tokens: self.callback.tick())
            scores = corpus.questions.score(corpus.answers(spans))
            scores[left_out] = np.nan
            return float(np.mean([d.f1 for d in corpus.questions.by_domain(scores).values()] or 0))

        return validate

    def type_names(self, split: str) -> list[str | None]:
        """Each question's type, from the classifier or else from the data."""
        table = self.corpus(split).questions.table
        if types := self.stages.get(roles.types(split)):
            table = pq.read_table(self.store.path(types, "types.parquet"), columns=["type"])
        classes = self.run.settings.question_types.classes
        return [name and class_name(name, classes) for name in table["type"].to_pylist()]

    def fresh_model(self) -> QAModel:
        folder = self.store.folder(self.run.inputs.encoder)
        return build_model(folder, self.run.settings, self.run.seed, self.run.device)

    def build_method(self, model: QAModel, windows: Windows) -> Method:
        """The run's method, set up on these of its training windows."""
        config, seed = self.run.config, self.run.seed
        if config.needs_types:
            windows = self._with_types(windows)
        setup = Setup(model, windows, seed, count_steps(len(windows), config.settings.train))
        method = config.method(config.method_options(), setup)
        return Probed(method) if config.settings.probes else method

    @property
    def has_model(self) -> bool:
        """False if training diverged before its first checkpoint."""
        return WEIGHTS in self.stages[roles.TRAIN].files

    @cached_property
    def model(self) -> QAModel:
        """One model for all of the stages after training, each of which sets its weights."""
        return self.fresh_model()

    def trained_model(self) -> QAModel:
        load_into(self.model, stored_weights(self.store, self.stages[roles.TRAIN], "model"))
        return self.model

    def _with_types(self, windows: Windows) -> Windows:
        names = [name for split in self.run.trained_splits for name in self.type_names(split)]
        labelled = self.stages.get(roles.types("id_train"))
        classes = labelled.metadata.classes if labelled else sorted(set(filter(None, names)))
        types = indices(names, classes)
        if self.run.settings.question_types.shuffled:
            types = stream(self.run.seed, "shuffled types").permutation(types)
        return replace(windows, tokens=replace(windows.tokens, type=types, types=tuple(classes)))


def indices(names: Sequence[str | None], classes: Sequence[str]) -> Ints:
    """Each name's place among the classes, or -1."""
    place: dict[str | None, int] = {name: index for index, name in enumerate(classes)}
    return np.array([place.get(name, -1) for name in names])
