"""Building a model, and setting it to stored weights."""

import copy
from functools import lru_cache
from pathlib import Path

import torch
from safetensors.torch import load_file
from torch import Tensor, nn

from harness.model.encoder import Encoder
from harness.model.model import QAModel
from harness.model.pretrained import quiet_transformers
from harness.settings import Settings
from harness.store.metadata import Metadata
from harness.store.records import Record
from harness.store.store import Store

WEIGHTS = "weights.safetensors"
_pristine = lru_cache(maxsize=1)(Encoder.load)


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


def stored_weights(store: Store, record: Record[Metadata], part: str) -> dict[str, Tensor]:
    """Those of one part of a stage, such as its `model` or its `method`."""
    weights, start = load_file(store.path(record, WEIGHTS)), f"{part}."
    return {name.removeprefix(start): w for name, w in weights.items() if name.startswith(start)}


def load_into(module: nn.Module, weights: dict[str, Tensor]) -> None:
    """Set every parameter of the module. Its buffers stay as they are."""
    with torch.no_grad():
        for name, parameter in module.named_parameters():
            parameter.copy_(weights[name])
