"""What a run's stages work with: its windows, its model and its method, loaded from the store."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from pathlib import Path
from typing import NamedTuple
from weakref import ref

import numpy as np
import pyarrow.parquet as pq
from pydantic import TypeAdapter

from harness.data.questions import Questions
from harness.data.tokens import Corpus
from harness.data.trec import class_name
from harness.errors import InputError
from harness.methods.base import Method, Setup
from harness.methods.dependencies import File, TrainedArm
from harness.methods.discriminators import Probed
from harness.methods.plugins import Plugin
from harness.methods.registry import imports_of
from harness.model.decoding import Decoded
from harness.model.model import QAModel, SpanHead
from harness.model.streams import all_seeded, stream
from harness.model.structure import Structure, is_hooked, tensors_of
from harness.model.windows import Ints, Windows
from harness.settings import Windowing
from harness.stages.run_spec import Inputs, RunCallback, RunSpec
from harness.stages.weights import SAVED_METHOD, WEIGHTS, build_model, load_into, stored_weights
from harness.store import roles
from harness.store.metadata import TrainingMetadata
from harness.store.records import Record
from harness.store.store import Store
from harness.study.space import Config
from harness.training.adaptation import draw_shots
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


class Decoding(NamedTuple):
    """Whose answers to which questions."""

    weights: str
    """The key of the stage that holds them."""
    head: str | None
    """Which of an adapt stage's heads."""
    split: str | None
    domain: str
    limits: tuple[int, int]


@dataclass
class RunContext:
    run: RunSpec
    store: Store
    callback: RunCallback = field(default_factory=RunCallback)
    stages: roles.RunStages = field(default_factory=roles.RunStages)
    """Those that have been found or computed so far."""
    computing: tuple[str, str] = ("", "")
    """The key and the code of the stage that is being computed, which its checkpoints share."""
    teachers: dict[str, "RunContext"] = field(default_factory=dict)
    decoded: dict[Decoding, Decoded] = field(default_factory=dict)
    """Spans that one stage found on its way, and that a later one would have to encode for."""

    @classmethod
    def start(cls, run: RunSpec, store: Store, callback: RunCallback) -> "RunContext":
        teachers = {name: cls.start(spec, store, callback) for name, spec in run.teachers.items()}
        return cls(run, store, callback, run.inputs.stages(), teachers=teachers)

    def family(self) -> Iterator["RunContext"]:
        """This context, and those of the runs that it depends on."""
        yield self
        for teacher in self.teachers.values():
            yield from teacher.family()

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

    def adapt_windows(self, domain: str | None = None) -> Windows:
        """What adaptation learns from: `ood_train`, or the run's shots from it."""
        windows, shots = (
            self.in_domain("ood_train", domain).trainable(),
            self.run.settings.adapt.shots,
        )
        return windows if shots is None else draw_shots(windows, shots, self.run.seed)

    @cached_property
    def training_windows(self) -> Windows:
        (first, *mixed), train = self._training_corpora, self.run.settings.train
        shape, is_transformed = (
            self.run.settings.windows,
            roles.transformed("id_train") in self.stages,
        )
        windows = (
            Windows.cut(first.tokens, shape)
            if is_transformed
            else self.in_trained_domains("id_train")
        )
        for corpus in mixed:
            windows = windows.joined(Windows.cut(corpus.tokens, shape), train.mix_ood)
        return windows.trainable()

    @cached_property
    def _training_corpora(self) -> list[Corpus]:
        corpora = []
        for split in self.run.trained_splits:
            corpus = self.corpus(split)
            if transformed := self.stages.get(roles.transformed(split)):
                folder = self.store.folder(transformed)
                corpus = Corpus(Questions.open(folder), folder, corpus.template)
            corpora.append(corpus)
        return corpora

    def validation_windows(self, split: str, domain: str | None = None) -> Windows | None:
        """Those that choose a checkpoint. None if they have no answers."""
        is_allowed = split == "id_val" or self.run.may_use_ood_val
        if not (is_allowed and self.run.inputs.labelled(split, domain)):
            return None
        # A domain that training leaves out must not choose the checkpoint either.
        return (
            self.in_trained_domains(split) if split == "id_val" else self.in_domain(split, domain)
        )

    def type_names(self, split: str, corpus: Corpus | None = None) -> list[str | None]:
        """Each question's type, from the classifier or else from the data.

        A transformed `corpus` has its types with it.
        """
        table = (corpus or self.corpus(split)).questions.table
        if not corpus and (types := self.stages.get(roles.types(split))):
            table = pq.read_table(self.store.path(types, "types.parquet"), columns=["type"])
        classes = self.run.settings.question_types.classes
        return [name and class_name(name, classes) for name in table["type"].to_pylist()]

    def dependencies(self) -> dict[str, object]:
        """What the method asked for in `depends_on`."""
        config, found = self.run.config, dict[str, object]()
        for name, asked in config.method.depends_on(config.method_options()).items():
            if isinstance(asked, TrainedArm):
                found[name] = self.teachers[name].frozen_model(asked.name)
            else:
                folder = self.store.folder(self.run.files[name])
                found[name] = folder / Path(asked.name).name if isinstance(asked, File) else folder
        return found

    def frozen_model(self, arm: str) -> QAModel:
        if not self.has_model:
            raise InputError(f"it needs the model of {arm}, which diverged on this seed.")
        if self.attached:
            self.attached.eval().requires_grad_(False)
        return self.trained_model().eval().requires_grad_(False)

    def fresh_model(self) -> QAModel:
        return build_model(self.store, self.run)

    def build_method(
        self, model: QAModel, windows: Windows, config: Config | None = None
    ) -> Method:
        """The run's method, set up on these of its training windows. It may change the model."""
        config, seed = config or self.run.config, self.run.seed
        if config.needs_types:
            windows = self._with_types(windows)
        steps = count_steps(len(windows), config.settings.train)
        setup = Setup(model.train(), windows, seed, steps, self.dependencies())
        structure, tensors = Structure(model), tensors_of(model)
        with imports_of(config.plugins), all_seeded(seed, "method", device=model.device):
            method = config.method(config.method_options(), setup)
        if is_hooked(model) or not isinstance(model.head, SpanHead):
            raise InputError(
                "a method cannot hook setup.model itself or replace its head, since training calls "
                "their parts. Change model.encoder, or model.head.out."
            )
        changes_model = bool(structure.changed()) or tensors_of(model) != tensors
        if config.settings.probes:
            method = Probed(method)
        method.changes_model = changes_model
        model.attached = ref(method) if changes_model else None
        model.to(self.run.device)
        return method.to(self.run.device)

    @property
    def has_model(self) -> bool:
        """False if training diverged before its first checkpoint."""
        return WEIGHTS in self.stages[roles.TRAIN].files

    @property
    def model(self) -> QAModel:
        """One model for all of the stages after training, each of which sets its weights."""
        return self._rebuilt[0]

    @property
    def attached(self) -> Method | None:
        """The method, if it changes the model."""
        return self._rebuilt[1]

    @cached_property
    def _rebuilt(self) -> tuple[QAModel, Method | None]:
        model = self.fresh_model()
        if not self.stages[roles.TRAIN].metadata.changes_model:
            return model, None
        # The code that trained the weights, which after `--stale reuse` is not today's.
        saved = json.loads(self.store.path(self.stages[roles.TRAIN], SAVED_METHOD).read_bytes())
        plugins = TypeAdapter(tuple[Plugin, ...]).validate_python(saved["plugins"])
        config = replace(self.run.config, plugins=plugins)
        return model, self.build_method(model, self.training_windows, config)

    def load(self, record: Record[TrainingMetadata]) -> None:
        """Set `model` to the weights of the train stage, or of a fine-tuning."""
        load_into(self.model, stored_weights(self.store, record, "model"))
        if self.attached:
            load_into(self.attached, stored_weights(self.store, record, "method"))

    def trained_model(self) -> QAModel:
        self.load(self.stages[roles.TRAIN])
        return self.model

    def _with_types(self, windows: Windows) -> Windows:
        names = []
        for split, corpus in zip(self.run.trained_splits, self._training_corpora, strict=True):
            is_transformed = roles.transformed(split) in self.stages
            names += self.type_names(split, corpus if is_transformed else None)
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
