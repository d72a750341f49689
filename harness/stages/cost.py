"""Rough time and disk for a run, from its tokens, its model's shape and the machine's speed."""

import time
from dataclasses import dataclass
from functools import cache
from itertools import pairwise

import torch

from harness.methods.base import ExtraWork
from harness.model.hardware import DTYPES
from harness.model.windows import Windows
from harness.settings import Train
from harness.stages.run_spec import Inputs, RunSpec
from harness.stages.weights import head_widths
from harness.store.metadata import EncoderMetadata
from harness.training.sampler import count_steps

# Work outside the matrix products, as the FLOPs that take as long. A CPU's figures are fitted to
# BERT-tiny's and DistilBERT's steps.
_PER_ACTIVATION = {("cpu", "bf16"): 22_000, ("cpu", "fp32"): 9_000}
_PER_ACTIVATION_ON_GPU, _PER_PARAMETER = 4500, 150
# A span head does this much of an encoder layer's work on each of its activations.
_HEAD_SHARE = 1 / 45


@dataclass(frozen=True)
class Work:
    tokens: float = 0
    """What the stage's progress counts."""
    flops: float = 0
    disk: float = 0
    checkpoint: float = 0
    """The further bytes that it takes while it runs."""


@dataclass(frozen=True)
class Prices:
    model: EncoderMetadata
    per_activation: float
    hidden: tuple[int, ...] = ()
    """The widths of the span head's hidden layers."""

    @classmethod
    def of(cls, run: RunSpec, inputs: Inputs | None = None) -> "Prices":
        """For the run's own encoder, or for that of other `inputs`."""
        model, numerics = (
            (inputs or run.inputs).encoder.metadata,
            (run.device, run.settings.precision),
        )
        per_activation = _PER_ACTIVATION.get(numerics, _PER_ACTIVATION_ON_GPU)
        return cls(model, per_activation, head_widths(run.settings, model.width))

    def forward(self, windows: Windows, share: float = 1.0) -> Work:
        width, lengths = self.model.width, windows.lengths.astype(float)
        per_layer = lengths * width * (24 * width + 4 * lengths + self.per_activation / 3)
        flops = self.model.layers * per_layer.sum()
        return Work(share * lengths.sum(), share * flops, 30 * len(lengths))

    def head_step(self) -> float:
        """A token's FLOPs in one step of MAML's inner loop."""
        width, hidden = self.model.width, self.hidden
        products = 4 * sum(a * b for a, b in pairwise((width, *hidden)))
        return float(products + _HEAD_SHARE * self.per_activation * (width + 2 * sum(hidden)))

    def extra(self, windows: Windows, extra: ExtraWork) -> float:
        one = self.forward(windows, 1 / len(windows))
        return extra.encoded * one.flops + extra.head_steps * one.tokens * self.head_step()

    def training(
        self, windows: Windows, recipe: Train, val: Windows | None, extra_a_step: float = 0
    ) -> Work:
        steps, parameters = count_steps(len(windows), recipe), self.model.parameters
        seen = self.forward(windows, steps * min(recipe.batch_size / len(windows), 1))
        flops = 3 * seen.flops + steps * (_PER_PARAMETER * parameters + extra_a_step)
        if val and steps > recipe.eval_every:
            flops += -(-steps // recipe.eval_every) * self.forward(val).flops
        # A checkpoint has the weights, the best ones and AdamW's two moments. Two overlap.
        return Work(seen.tokens, flops, 4 * parameters, 2 * 16 * parameters)


@cache
def flop_rate(device: str, precision: str) -> float:
    """FLOP/s of one GPU or one core in a matrix product, as measured now."""
    size, dtype = 4096 if device == "cuda" else 512, DTYPES.get(precision, torch.float32)
    matrix = torch.linspace(-1, 1, size * size, device=device).sin().view(size, size).to(dtype)
    threads, best = torch.get_num_threads(), float("inf")
    torch.set_num_threads(1)
    for _ in range(5):
        began = time.perf_counter()
        torch.mm(matrix, matrix)[0, 0].item()
        best = min(best, time.perf_counter() - began)
    torch.set_num_threads(threads)
    return 2 * size**3 / best
