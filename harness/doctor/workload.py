"""Random models and windows, in the shapes of real ones."""

import copy
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import torch
import transformers

from harness.methods.base import Method, Setup
from harness.methods.registry import methods
from harness.model.batch import Batch
from harness.model.encoder import Encoder, longest_input
from harness.model.families import set_dropout
from harness.model.hardware import PLAIN, Kernels
from harness.model.model import QAModel
from harness.model.streams import seeded
from harness.model.template import Template
from harness.model.windows import Ints, Ragged, Tokens, Windows
from harness.settings import Train, Windowing
from harness.training.sampler import BatchSampler
from harness.training.trainer import Trainer

_DEBERTA_V3 = {
    "hidden_size": 768, "num_hidden_layers": 12, "num_attention_heads": 12,
    "intermediate_size": 3072, "vocab_size": 128100, "relative_attention": True,
    "position_buckets": 256, "norm_rel_ebd": "layer_norm", "share_att_key": True,
    "pos_att_type": ["p2c", "c2p"], "position_biased_input": False,
}  # fmt: skip
ENCODERS: dict[str, tuple[str, dict[str, Any]]] = {
    "distilbert": ("distilbert", {}),
    "bert": ("bert", {}),
    "xlm-r": ("xlm-roberta", {"vocab_size": 250002, "max_position_embeddings": 514}),
    "electra-small": ("electra", {}),
    "modernbert": ("modernbert", {}),
    "deberta-v3": ("deberta-v2", _DEBERTA_V3),
}
"""Each one's `model_type`, and where it differs from that type's defaults."""
TINY = {"hidden_size": 128, "num_hidden_layers": 2, "num_attention_heads": 2}


def encoder_config(name: str, **changes: object) -> Any:
    kind, values = ENCODERS[name]
    return transformers.AutoConfig.for_model(kind, **values | changes)


def random_windows(vocabulary: int, length: int, count: int = 2000) -> Windows:
    """As in the real data, about 60% of `length` is real tokens, and a third of them are full."""
    draws, rows, asked = np.random.default_rng(0), np.arange(count), length // 32 + 1

    def ragged(lengths: Ints) -> Ragged:
        return Ragged(draws.integers(5, vocabulary, lengths.sum()), np.cumsum([0, *lengths]))

    room = length - asked - 3
    shares = np.where(draws.random(count) < 0.35, 1, draws.uniform(0.11, 0.6, count))
    passages = np.ceil(room * shares).astype(int)
    tokens = Tokens(
        Template((2,), (3,), (3,), 1),
        questions=ragged(np.full(count, asked)),
        passages=ragged(passages),
        passage=rows,
        answer=np.sort(draws.integers(passages[:, None], size=(count, 2))),
        domain=rows % 3,
        domains=("a", "b", "c"),
        type=draws.integers(6, size=count),
        types=tuple("abcdef"),
    )
    return Windows.cut(tokens, Windowing(length=length, stride=0, question_tokens=asked))


class StockEncoder(Encoder):
    """transformers' own forward pass, padded."""

    stack = None


@dataclass(frozen=True)
class Workload:
    config: Any
    """A transformers model's."""
    device: torch.device
    precision: str
    kernels: Kernels = PLAIN
    is_stock: bool = False
    given_windows: Windows | None = None

    def stock(self) -> "Workload":
        return replace(self, precision="fp32", kernels=PLAIN, is_stock=True)

    def with_dropout(self, hidden: float, attention: float) -> "Workload":
        set_dropout(config := copy.deepcopy(self.config), hidden, attention)
        return replace(self, config=config)

    def new(self, auto_class: Any = None) -> Any:
        """A transformers model, with the same weights each time."""
        with self.device, seeded(0, "workload", device=self.device):
            return (auto_class or transformers.AutoModel).from_config(
                copy.deepcopy(self.config), dtype=torch.float32
            )

    @cached_property
    def windows(self) -> Windows:
        if self.given_windows:
            return self.given_windows
        length = longest_input(replace(self, device=torch.device("meta")).new())
        return random_windows(self.config.vocab_size, min(length, Windowing.length))

    def batches(self, steps: int) -> list[Batch]:
        """Those that `trainer` takes."""
        order = BatchSampler(self.windows, Train(), 0, "train")
        return [Batch(self.windows[order.rows(step)], self.device) for step in range(steps)]

    def method(self, name: str | type[Method] = "baseline", **options: object) -> Method:
        kind = methods()[name] if isinstance(name, str) else name
        stock = self.new()
        if hasattr(stock, "pooler"):
            stock.pooler = None
        with seeded(0, "neck", device=torch.device("cpu")):
            encoder = (StockEncoder if self.is_stock else Encoder)(
                stock, self.precision, self.kernels
            )
        model = QAModel(encoder, 0, (encoder.width,) if kind.head == "mlp" else ())
        setup = Setup(model.to(self.device).train(), self.windows, 0, steps=10**6)
        return kind(kind.Options(**options), setup).to(self.device)

    def trainer(self, name: str | type[Method] = "baseline", **options: object) -> Trainer:
        return Trainer(self.method(name, **options), Train())
