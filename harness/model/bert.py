"""The adapters for encoders with BERT's layer: BERT, RoBERTa, XLM-R, ELECTRA and DistilBERT."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import linear

from harness.model.attention import Attend
from harness.model.dropout import add_dropped
from harness.model.layers import Layer, Stack
from harness.model.structure import is_hooked


@dataclass
class BertLayer:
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

    def __call__(self, states: Tensor, positions: Tensor, attend: Attend, training: bool) -> Tensor:
        on_weights, on_attended, on_down = self.dropouts if training else (0.0, 0.0, 0.0)
        qkv = self._project(states).unflatten(1, (3, self.heads, -1))
        attended = self.attended(attend(qkv, on_weights, None).flatten(1))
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


def bert(model: Any) -> Stack:
    config, hidden = model.config, model.config.hidden_dropout_prob
    layers: list[Layer] = [
        BertLayer(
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
    ]
    return Stack(partial(_embed, model), layers, model.encoder.layer)


def _embed(model: Any, **inputs: Tensor) -> Tensor:
    """A small ELECTRA's embeddings are narrower than its layers."""
    embedded: Tensor = model.embeddings(**inputs)
    return model.embeddings_project(embedded) if hasattr(model, "embeddings_project") else embedded


def distilbert(model: Any) -> Stack:
    config = model.config
    layers: list[Layer] = [
        BertLayer(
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
    ]
    return Stack(model.embeddings, layers, model.transformer.layer)
