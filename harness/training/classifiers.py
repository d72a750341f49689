"""Classifiers on [CLS]: the question-type classifier, and fresh probes on a frozen encoder."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from harness.methods.base import Losses, Method, NoOptions, Setup
from harness.methods.discriminators import classifier
from harness.model.batch import Batch, in_batches
from harness.model.decoding import Tick
from harness.model.hardware import CPU
from harness.model.model import QAModel, evaluating
from harness.model.streams import seeded, stream
from harness.model.windows import Ints, Windows

_PROBE_STEPS, _PROBE_BATCH = 300, 128


def read_cls(batch: Batch, layers: list[Tensor]) -> Tensor:
    return layers[-1].index_select(0, batch.layout.starts)


def read_all(
    model: QAModel, windows: Windows, read: Callable[[Batch, list[Tensor]], Tensor], tick: Tick
) -> Tensor:
    """[W, ...] what `read` takes from each window's states, on the CPU."""
    parts = []
    with evaluating(model):
        for batch in in_batches(windows, model.device):
            parts.append(read(batch, model.encoder(batch)).float())
            tick(batch.layout.tokens)
    return torch.cat(parts).cpu()


class TypeClassifier(Method):
    """Fine-tunes the encoder to give a question's type, through the same trainer as QA."""

    def __init__(self, setup: Setup) -> None:
        super().__init__(NoOptions(), setup)
        with seeded(setup.seed, "type classifier", device=CPU):
            self.out = nn.Linear(setup.model.encoder.width, len(setup.windows.tokens.types))

    def logits(self, batch: Batch, layers: list[Tensor]) -> Tensor:
        return self.out.forward(read_cls(batch, layers))

    def losses(self, batch: Batch, layers: list[Tensor], step: int) -> Losses:
        loss = cross_entropy(self.logits(batch, layers), batch.type)
        return Losses(objective=loss, qa=loss)

    def classify(self, windows: Windows, tick: Tick) -> Ints:
        return read_all(self.setup.model, windows, self.logits, tick).argmax(dim=1).numpy()


def probe_accuracy(
    fit: tuple[Tensor, Ints], test: tuple[Tensor, Ints], seed: int
) -> dict[str, float]:
    """How well a fresh network reads labels [N] from h [N, width].

    Returns its accuracy on `test`, and the share of the majority class there, from 0 to 100.
    """
    (h, labels), (test_h, test_labels) = fit, test
    centre, spread = h.mean(dim=0), h.std(dim=0, correction=0) + 1e-6
    h, target = (h - centre) / spread, torch.from_numpy(labels.astype(np.int64))
    with seeded(seed, "probe", device=CPU):
        net = classifier(h.shape[1], min(h.shape[1], 256), 1, int(labels.max()) + 1)
        optimiser = torch.optim.AdamW(net.parameters(), lr=1e-3, fused=True)
        for rows in stream(seed, "probe").integers(len(h), size=(_PROBE_STEPS, _PROBE_BATCH)):
            optimiser.zero_grad()
            cross_entropy(net(h[rows]), target[rows]).backward()
            optimiser.step()
    with evaluating(net):
        guesses = net((test_h - centre) / spread).argmax(dim=1).numpy()
    majority = np.unique(test_labels, return_counts=True)[1].max() / len(test_labels)
    accuracy = np.mean(guesses == test_labels)
    return {"accuracy": 100 * float(accuracy), "majority": 100 * float(majority)}
