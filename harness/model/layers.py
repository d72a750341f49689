"""Running an encoder's layers on one row of tokens with no padding.

The parameters stay the model's own. The states between layers stay fp32 under autocast, since on a
CPU LayerNorm's gradients go wrong in bf16.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache, partial
from typing import Protocol

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from harness.model import attention
from harness.model.batch import Layout, upload, with_filler, without_filler
from harness.model.graphs import Graphs
from harness.model.hardware import Kernels

# A CUDA graph serves one count of rows, so counts are rounded up to a multiple of this.
_GRAPH_ROWS = 128
_ONE_BOUND_UP_TO = 512


class Layer(Protocol):
    def __call__(
        self, states: Tensor, positions: Tensor, attend: attention.Attend, training: bool
    ) -> Tensor:
        """[R, width] and each row's place in its window, [R] -> [R, width]"""


@dataclass
class Stack:
    """A transformers model in the parts that a family's adapter finds."""

    embed: Callable[..., Tensor]
    """Takes `input_ids`, `position_ids` and perhaps `token_type_ids`, [1, T] each."""
    layers: list[Layer]
    blocks: nn.ModuleList
    """The modules that hold the layers' parameters."""
    final_norm: nn.Module | None = None
    _graphs: Graphs | None = field(default=None, init=False)

    def run(
        self, embedded: Tensor, positions: Tensor, at: Layout, training: bool, kernels: Kernels
    ) -> list[Tensor]:
        """[T, width] and [T] -> each layer's states, [T, width] each."""
        if kernels.flash:
            outputs = self._with_flash(embedded, positions, at, training, kernels)
        else:
            form = attention.window_by_window if embedded.is_cpu else attention.all_at_once
            states, attend = with_filler(embedded), partial(form, at)
            positions = _filled(positions, len(states))
            outputs = [states := f(states, positions, attend, training) for f in self.layers]
        if self.final_norm:
            outputs[-1] = self.final_norm(outputs[-1])
        return [without_filler(states, at.tokens) for states in outputs]

    def _with_flash(
        self, embedded: Tensor, positions: Tensor, at: Layout, training: bool, kernels: Kernels
    ) -> list[Tensor]:
        replays = kernels.graphs and training and embedded.requires_grad
        filler = -at.tokens % _GRAPH_ROWS if replays else 0
        bounds = upload(np.cumsum([0, *at.lengths, filler]), at.device).int()
        # The kernel needs only a bound on the lengths. Graphs and compiled code serve one bound.
        longest = max(1 << (at.longest - 1).bit_length(), _ONE_BOUND_UP_TO)
        run_layer = _compiled() if kernels.compiled else _flash_layer

        def run(states: Tensor, positions: Tensor, bounds: Tensor) -> list[Tensor]:
            given = positions, bounds, longest, training
            return [states := run_layer(layer, states, *given) for layer in self.layers]

        def inputs(rows: int) -> tuple[Tensor, ...]:
            return _filled(embedded, rows), _filled(positions, rows), bounds

        if not replays:
            return run(*inputs(at.tokens))
        if self._graphs is None:
            self._graphs = Graphs(self.blocks, run, inputs(len(at.lengths) * at.longest + filler))
        return self._graphs(run, inputs(at.tokens + filler), longest)


def _filled(rows: Tensor, count: int) -> Tensor:
    return pad(rows, (0, 0) * (rows.ndim - 1) + (0, count - len(rows)))


def _flash_layer(
    layer: Layer, states: Tensor, positions: Tensor, bounds: Tensor, longest: int, training: bool
) -> Tensor:
    return layer(states, positions, partial(attention.flash, bounds, longest), training)


@cache
def _compiled() -> Callable[..., Tensor]:
    """One layer is compiled, and serves all that are like it, in later runs too."""
    compiled = torch.compile(_flash_layer)

    def run_layer(layer: Layer, *given: object) -> Tensor:
        for tensor in given:
            if isinstance(tensor, Tensor):
                torch._dynamo.maybe_mark_dynamic(tensor, 0)
        return compiled(layer, *given)  # type: ignore[arg-type]

    return run_layer
