"""Self-attention over windows that lie end to end, for transformers' `AttentionInterface`."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import scaled_dot_product_attention

from harness.qa.batch import Layout
from harness.qa.dropout import keep_mask


def packed_attention(
    module: nn.Module,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: None,
    *,
    layout: Layout,
    scaling: float,
    dropout: float = 0.0,
    **_: Any,
) -> tuple[Tensor, None]:
    """[1, heads, T, d] three times -> [1, T, heads, d]"""
    attend = window_by_window if query.is_cpu else all_at_once
    q, k, v = (x.squeeze(0).transpose(0, 1) for x in (query, key, value))
    return attend(q, k, v, layout, scaling, dropout).unsqueeze(0), None


def window_by_window(q: Tensor, k: Tensor, v: Tensor, at: Layout, scale: float, p: float) -> Tensor:
    """For a CPU, where a call is cheap and padding is not. All tensors are [T, heads, d]."""
    outputs = []
    for parts in zip(*(x.split(at.lengths) for x in (q, k, v)), strict=True):
        query, key, value = (part.transpose(0, 1) for part in parts)
        if p:
            # The fused CPU kernel has no dropout, and the one it falls back on draws slowly.
            weights = torch.softmax((query * scale) @ key.mT, dim=-1)
            output = (weights * keep_mask(weights, p)) @ value
        else:
            output = scaled_dot_product_attention(query[None], key[None], value[None], scale=scale)
            output = output.squeeze(0)
        outputs.append(output.transpose(0, 1))
    return torch.cat(outputs)


def all_at_once(q: Tensor, k: Tensor, v: Tensor, at: Layout, scale: float, p: float) -> Tensor:
    """For a GPU: one fused call, padded for this operation alone. All are [T, heads, d]."""
    query, key, value = (at.pad(x).transpose(1, 2) for x in (q, k, v))
    output = scaled_dot_product_attention(
        query, key, value, attn_mask=at.mask[:, None, None, :], dropout_p=p, scale=scale
    )
    return at.unpad(output.transpose(1, 2))
