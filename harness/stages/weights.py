"""Building a model, and setting it to stored weights."""

import copy
from functools import lru_cache
from itertools import chain

import torch
from safetensors.torch import load_file
from torch import Tensor, nn

from harness.model.encoder import Encoder
from harness.model.model import QAModel
from harness.model.pretrained import quiet_transformers
from harness.settings import Settings
from harness.stages.run_spec import RunSpec
from harness.store.metadata import Metadata
from harness.store.records import Record
from harness.store.store import Store

WEIGHTS = "weights.safetensors"
SAVED_METHOD = "method.json"
_pristine = lru_cache(maxsize=1)(Encoder.load)


def build_model(store: Store, run: RunSpec) -> QAModel:
    """The pretrained encoder, with its own span head if that is kept, and else a fresh one."""
    inputs, settings, train = run.inputs, run.settings, run.settings.train
    with quiet_transformers():
        rates = train.dropout, train.attention_dropout
        loaded = _pristine(store.folder(inputs.encoder), settings.precision, *rates)
    encoder = copy.deepcopy(loaded)
    encoder.kernels = run.kernels
    model = QAModel(encoder, run.seed, head_widths(settings, encoder.width))
    if inputs.head and encoder.neck:
        load_into(encoder.neck, stored_weights(store, inputs.head, "neck"))
    if inputs.head and inputs.keeps_head(settings):
        load_into(model.head.out, stored_weights(store, inputs.head, "out"))
    return model.to(run.device)


def head_widths(settings: Settings, width: int) -> tuple[int, ...]:
    """Those of the span head's hidden layers, on an encoder of this width."""
    return (settings.head_width or width,) * settings.head_depth if settings.head == "mlp" else ()


def stored_weights(store: Store, record: Record[Metadata], part: str) -> dict[str, Tensor]:
    """Those of one part of a stage, such as its `model` or its `method`."""
    weights, start = load_file(store.path(record, WEIGHTS)), f"{part}."
    return {name.removeprefix(start): w for name, w in weights.items() if name.startswith(start)}


def load_into(module: nn.Module, weights: dict[str, Tensor]) -> None:
    """Set the parameters and buffers that `weights` names."""
    with torch.no_grad():
        own = dict(chain(module.named_parameters(), module.named_buffers()))
        for name, weight in weights.items():
            if name not in own:
                raise KeyError(f"the stored weight {name} has no place in the model")
            own[name].copy_(weight)
