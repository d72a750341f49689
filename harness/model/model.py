"""The QA model: an encoder, a span head, and L_QA."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import pairwise
from weakref import ref

import torch
from torch import Tensor, nn

from harness.model.batch import Batch, Layout, with_filler, without_filler
from harness.model.encoder import Encoder
from harness.model.hardware import CPU
from harness.model.loss_scale import LossScale
from harness.model.streams import seeded


class SpanHead(nn.Module):
    """[T, width] -> [T, 2] start and end logits."""

    def __init__(self, width: int, hidden: tuple[int, ...] = ()) -> None:
        super().__init__()
        widths = (width, *hidden)
        self.hidden = nn.ModuleList(nn.Linear(*sizes) for sizes in pairwise(widths))
        self.out = nn.Linear(widths[-1], 2)
        # As transformers initialises its own span heads.
        nn.init.normal_(self.out.weight, std=0.02)
        nn.init.zeros_(self.out.bias)

    def forward(self, states: Tensor, low_precision: bool = False) -> Tensor:
        """Under bf16 many logits would tie, so the last layer keeps fp32 unless `low_precision`."""
        tokens, exact = len(states), next(self.parameters()).dtype
        for layer in self.hidden:
            states = layer(with_filler(states)).relu()
        if low_precision:
            logits: Tensor = self.out(states)
        else:
            with torch.autocast(states.device.type, enabled=False):
                logits = self.out(without_filler(states, tokens).to(exact))
        return without_filler(logits, tokens).to(exact)


class QAModel(nn.Module):
    def __init__(self, encoder: Encoder, seed: int, hidden: tuple[int, ...] = ()) -> None:
        super().__init__()
        self.encoder = encoder
        self.attached: ref[nn.Module] | None = None
        """A weak reference to a method whose own modules the model calls."""
        self.loss_scale: LossScale | None = None
        """Set for training in fp16."""
        with seeded(seed, "head", device=CPU):
            self.head = SpanHead(encoder.width, hidden)

    @property
    def device(self) -> torch.device:
        return self.encoder.device

    def scale_losses(self, parameters: Iterable[nn.Parameter]) -> None:
        """Get ready to train these, which in fp16 needs loss scaling."""
        self.loss_scale = LossScale(parameters) if self.encoder.precision == "fp16" else None

    def forward(self, batch: Batch) -> Tensor:
        """[T, 2] start and end logits."""
        with self.encoder.autocast():
            logits: Tensor = self.head(self.encoder(batch)[-1])
        return logits


def span_loss(logits: Tensor, layout: Layout, labels: Tensor) -> Tensor:
    """L_QA of each window: the mean of the start and end cross-entropies over its real tokens.

    logits [T, 2], labels [B, 2] -> [B]
    """
    log_p = layout.pad(logits, -torch.inf).mT.log_softmax(dim=2)
    return -log_p.gather(2, labels[..., None]).mean(dim=(1, 2))


@contextmanager
def evaluating(module: nn.Module) -> Iterator[None]:
    """No dropout and no gradients, for a while."""
    attached = module.attached() if isinstance(module, QAModel) and module.attached else None
    parts = nn.ModuleList([module, attached] if attached else [module])
    modes = [(part, part.training) for part in parts.modules()]
    parts.eval()
    try:
        with torch.no_grad():
            yield
    finally:
        for part, was_training in modes:
            part.training = was_training
