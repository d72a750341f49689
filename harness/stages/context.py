"""What a run's stages work with: its windows and its model, loaded from the store."""

import copy
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import torch
from safetensors.torch import load_file
from torch import Tensor

from harness.data.questions import Questions
from harness.data.tokens import Corpus
from harness.data.trec import class_name
from harness.model.encoder import Encoder
from harness.model.model import QAModel
from harness.model.windows import Ints, Windows
from harness.settings import Settings, Windowing
from harness.stages.pretrained import quiet_transformers
from harness.stages.run_spec import Inputs, RunCallback, RunSpec
from harness.store.records import Record
from harness.store.store import Store

WEIGHTS = "weights.safetensors"
_corpora: dict[tuple[Path, Path, int], Corpus] = {}
_pristine = lru_cache(maxsize=1)(Encoder.load)


def open_corpus(store: Store, inputs: Inputs, split: str) -> Corpus:
    """A worker keeps these open from run to run."""
    questions, tokens = inputs.questions[split], inputs.tokens[split]
    folders = store.folder(questions), store.folder(tokens)
    # A file that was damaged and written again must be mapped again.
    written = max(file.stat().st_mtime_ns for folder in folders for file in folder.iterdir())
    if (*folders, written) not in _corpora:
        _corpora[*folders, written] = Corpus(Questions.open(folders[0]), folders[1], tokens.facts)
    return _corpora[*folders, written]


def build_model(folder: Path, settings: Settings, seed: int, device: str) -> QAModel:
    """The pretrained encoder with a fresh head."""
    train = settings.train
    with quiet_transformers():
        rates = train.dropout, train.attention_dropout
        loaded = _pristine(folder, settings.precision, *rates, settings.compile)
    encoder = copy.deepcopy(loaded)
    return QAModel(encoder, seed, head_widths(settings, encoder.width)).to(device)


def head_widths(settings: Settings, width: int) -> tuple[int, ...]:
    """Those of the span head's hidden layers, on an encoder of this width."""
    return (settings.head_width or width,) * settings.head_depth if settings.head == "mlp" else ()


def weights_under(prefix: str, weights: dict[str, Tensor]) -> dict[str, Tensor]:
    start = f"{prefix}."
    return {name.removeprefix(start): w for name, w in weights.items() if name.startswith(start)}


def load_weights(store: Store, record: Record) -> dict[str, Tensor]:
    return load_file(store.path(record, WEIGHTS))


def load_into(module: torch.nn.Module, weights: dict[str, Tensor]) -> None:
    """Set every parameter of the module. Its buffers stay as they are."""
    with torch.no_grad():
        for name, parameter in module.named_parameters():
            parameter.copy_(weights[name])


@lru_cache(maxsize=32)
def _cut(corpus: Corpus, shape: Windowing) -> Windows:
    return Windows.cut(corpus.tokens, shape)


@dataclass
class RunContext:
    job: RunSpec
    store: Store
    watch: RunCallback

    def corpus(self, split: str) -> Corpus:
        return open_corpus(self.store, self.job.inputs, split)

    def windows(self, split: str) -> Windows:
        return _cut(self.corpus(split), self.job.settings.windows)

    def in_trained_domains(self, split: str) -> Windows:
        """The split's windows of `train.domains`, or all if it has none of those."""
        windows, domains = self.windows(split), self.job.settings.train.domains
        return (domains and windows.within(domains)) or windows

    def in_domain(self, split: str, domain: str | None) -> Windows:
        """One domain's windows, or with None all."""
        return self.windows(split).within((domain,)) if domain else self.windows(split)

    @cached_property
    def training_windows(self) -> Windows:
        windows, times = self.in_trained_domains("id_train"), self.job.settings.train.mix_ood
        return (windows.joined(self.windows("ood_train"), times) if times else windows).trainable()

    def validation_windows(self, split: str, domain: str | None = None) -> Windows | None:
        """Those that choose a checkpoint. None if they have no answers."""
        if not self.job.inputs.labelled(split, domain):
            return None
        # A domain that training leaves out must not choose the checkpoint either.
        return (
            self.in_trained_domains(split) if split == "id_val" else self.in_domain(split, domain)
        )

    def fresh_model(self) -> QAModel:
        folder = self.store.folder(self.job.inputs.encoder)
        return build_model(folder, self.job.settings, self.job.seed, self.job.device)

    @cached_property
    def spare_model(self) -> QAModel:
        """One model for all of the run's later stages, each of which sets its weights."""
        return self.fresh_model()

    def model(self, trained: Record) -> QAModel:
        """The spare model, set to a stage's weights."""
        load_into(self.spare_model, weights_under("model", load_weights(self.store, trained)))
        return self.spare_model

    def type_names(self, split: str, types: Record | None) -> list[str | None]:
        """Each question's type, from the classifier's stage or else from the data."""
        column: pa.ChunkedArray = self.corpus(split).questions.table["type"]
        if types:
            column = pq.read_table(self.store.path(types, "types.parquet"), columns=["type"])[
                "type"
            ]
        classes = self.job.settings.question_types.classes
        return [name and class_name(name, classes) for name in column.to_pylist()]

    def with_types(self, windows: Windows, types: dict[str, Record]) -> Windows:
        """Training windows, with their questions' types. `types` is by split."""
        names = [n for s in self.job.trained_splits for n in self.type_names(s, types.get(s))]
        classes = types["id_train"].facts["classes"] if types else sorted(set(filter(None, names)))
        tokens = replace(windows.tokens, type=indices(names, classes), types=tuple(classes))
        return replace(windows, tokens=tokens)


def indices(names: list[str | None], classes: list[str]) -> Ints:
    """Each name's place among the classes, or -1."""
    place: dict[str | None, int] = {name: index for index, name in enumerate(classes)}
    return np.array([place.get(name, -1) for name in names])
