"""The layers of a BERT-like transformers model, run on one row of tokens with no padding.

The parameters stay the model's own. The states between layers stay fp32 under autocast, since on a
CPU LayerNorm's gradients go wrong in bf16.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import linear, pad

from harness.model import attention
from harness.model.batch import Layout, upload, with_filler
from harness.model.dropout import add_dropped
from harness.model.structure import is_hooked

FAMILIES = ("bert", "distilbert", "roberta")
# A CUDA graph serves one count of rows, so counts are rounded up to a multiple of this.
_GRAPH_ROWS = 256

Attend = Callable[[Tensor, float], Tensor]


@dataclass
class Layer:
    heads: int
    qkv: tuple[nn.Linear, nn.Linear, nn.Linear]
    attended: nn.Linear
    attended_norm: nn.LayerNorm
    up: nn.Linear
    activation: Callable[[Tensor], Tensor]
    down: nn.Linear
    norm: nn.LayerNorm
    dropouts: tuple[float, float, float]
    """On the attention weights, on `attended` and on `down`."""
    is_fused: bool = field(init=False)
    """False if a method has wrapped or hooked one of `qkv`, which must then be called."""

    def __post_init__(self) -> None:
        self.is_fused = all(type(part) is nn.Linear and not is_hooked(part) for part in self.qkv)

    def __call__(self, states: Tensor, attend: Attend, training: bool) -> Tensor:
        """[R, width] -> [R, width]"""
        on_weights, on_attended, on_down = self.dropouts if training else (0.0, 0.0, 0.0)
        qkv = self._project(states).unflatten(1, (3, self.heads, -1))
        attended = self.attended(attend(qkv, on_weights).flatten(1))
        states = self.attended_norm(add_dropped(states, attended, on_attended))
        down = self.down(self.activation(self.up(states)))
        return self.norm.forward(add_dropped(states, down, on_down))

    def _project(self, states: Tensor) -> Tensor:
        """[R, width] -> [R, 3 × width] the scaled queries, the keys and the values."""
        query, key, value = self.qkv
        scale = (states.shape[1] // self.heads) ** -0.5
        if not self.is_fused:
            return torch.cat([query(states) * scale, key(states), value(states)], dim=1)
        weight = torch.cat([query.weight * scale, key.weight, value.weight])
        return linear(states, weight, torch.cat([query.bias * scale, key.bias, value.bias]))


def layers_of(model: Any) -> tuple[Layer, ...]:
    """Empty if the model is not of one of the `FAMILIES`."""
    config = model.config
    if config.model_type not in FAMILIES or getattr(config, "is_decoder", False):
        return ()
    if config.model_type == "distilbert":
        return tuple(
            Layer(
                heads=config.n_heads,
                qkv=(block.attention.q_lin, block.attention.k_lin, block.attention.v_lin),
                attended=block.attention.out_lin,
                attended_norm=block.sa_layer_norm,
                up=block.ffn.lin1,
                activation=block.ffn.activation,
                down=block.ffn.lin2,
                norm=block.output_layer_norm,
                dropouts=(config.attention_dropout, 0.0, config.dropout),
            )
            for block in model.transformer.layer
        )
    hidden = config.hidden_dropout_prob
    return tuple(
        Layer(
            heads=config.num_attention_heads,
            qkv=(block.attention.self.query, block.attention.self.key, block.attention.self.value),
            attended=block.attention.output.dense,
            attended_norm=block.attention.output.LayerNorm,
            up=block.intermediate.dense,
            activation=block.intermediate.intermediate_act_fn,
            down=block.output.dense,
            norm=block.output.LayerNorm,
            dropouts=(config.attention_probs_dropout_prob, hidden, hidden),
        )
        for block in model.encoder.layer
    )


def run_layers(
    layers: tuple[Layer, ...], embedded: Tensor, at: Layout, training: bool
) -> list[Tensor]:
    """[T, width] -> each layer's states, [T, width] each."""
    attend = attention.window_by_window if embedded.is_cpu else attention.all_at_once
    outputs = _in_turn(layers, with_filler(embedded), lambda qkv, p: attend(qkv, at, p), training)
    return [states[: at.tokens] for states in outputs]


def run_compiled(
    layers: tuple[Layer, ...], embedded: Tensor, at: Layout, training: bool, longest: int
) -> list[Tensor]:
    """As `run_layers`, with flash attention, and in training as a CUDA graph.

    No window is over `longest`, which is the same for every batch so that they share graphs.
    """
    filler = _GRAPH_ROWS - at.tokens % _GRAPH_ROWS
    bounds = upload(np.cumsum([0, *at.lengths, filler]), at.device).int()
    rows, run = pad(embedded, (0, 0, 0, filler)), _with_flash
    if training:
        torch.compiler.cudagraph_mark_step_begin()
        for tensor in (rows, bounds):
            torch._dynamo.mark_dynamic(tensor, 0)
        run = _graphed()
    outputs = run(layers, rows, bounds, max(longest, _GRAPH_ROWS), training)
    return [states[: at.tokens] for states in outputs]


def _in_turn(
    layers: tuple[Layer, ...], states: Tensor, attend: Attend, training: bool
) -> list[Tensor]:
    return [states := layer(states, attend, training) for layer in layers]


def _with_flash(
    layers: tuple[Layer, ...], rows: Tensor, bounds: Tensor, longest: int, training: bool
) -> list[Tensor]:
    return _in_turn(layers, rows, lambda qkv, p: attention.flash(qkv, bounds, longest, p), training)


@cache
def _graphed() -> Any:
    return torch.compile(_with_flash, mode="reduce-overhead")
