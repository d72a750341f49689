"""The adapter for ModernBERT: norms first, rotary positions, local attention and a gated MLP."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from harness.model.attention import Attend
from harness.model.dropout import add_dropped
from harness.model.layers import Layer, Stack


@dataclass
class ModernBertLayer:
    block: Any
    heads: int
    rotary: nn.Module
    frequencies: str
    """The name of this layer's buffer in `rotary`."""
    reach: int | None
    attention_dropout: float

    def __call__(self, states: Tensor, positions: Tensor, attend: Attend, training: bool) -> Tensor:
        block, p = self.block, self.attention_dropout if training else 0.0
        qkv = block.attn.Wqkv(block.attn_norm(states)).unflatten(1, (3, self.heads, -1))
        attended = block.attn.Wo(attend(self._rotated(qkv, positions), p, self.reach).flatten(1))
        states = add_dropped(states, attended, p)
        return torch.add(states, block.mlp(block.mlp_norm(states)))

    def _rotated(self, qkv: Tensor, positions: Tensor) -> Tensor:
        """Queries and keys turn by their positions, and the queries are scaled."""
        angles = positions[:, None, None] * getattr(self.rotary, self.frequencies)
        cos, sin = angles.cos(), angles.sin()

        def turned(rows: Tensor, scale: float) -> Tensor:
            (x, y), c, s = rows.chunk(2, dim=-1), cos * scale, sin * scale
            return torch.cat([x * c - y * s, y * c + x * s], dim=-1).to(rows.dtype)

        query, key, value = qkv.unbind(1)
        return torch.stack([turned(query, qkv.shape[-1] ** -0.5), turned(key, 1.0), value], dim=1)


def modernbert(model: Any) -> Stack | None:
    config = model.config
    if set(model.rotary_emb.rope_type.values()) != {"default"}:
        return None
    layers: list[Layer] = [
        ModernBertLayer(
            block=block,
            heads=config.num_attention_heads,
            rotary=model.rotary_emb,
            frequencies=f"{kind}_inv_freq",
            reach=config.sliding_window if kind == "sliding_attention" else None,
            attention_dropout=config.attention_dropout,
        )
        for block, kind in zip(model.layers, config.layer_types, strict=True)
    ]
    return Stack(partial(_embed, model), layers, model.layers, model.final_norm)


def _embed(model: Any, input_ids: Tensor, position_ids: Tensor) -> Tensor:
    embedded: Tensor = model.embeddings(input_ids=input_ids)
    return embedded
