"""Self-attention over windows that lie end to end, in three forms that compute the same thing.

Each takes [R, 3, heads, d]: the scaled queries, the keys and the values of a layout's T tokens,
and then of some filler. It gives [R, heads, d].
"""

import torch
from torch import Tensor
from torch.nn.functional import pad, scaled_dot_product_attention

from harness.model.batch import Layout
from harness.model.dropout import keep_mask

_VECTOR = 16


def window_by_window(qkv: Tensor, at: Layout, p: float) -> Tensor:
    """For a CPU, where a call is cheap and padding is not.

    Plain products take half the time of torch's fused CPU kernel, which also lacks dropout.
    """
    *windows, filler = qkv.split([*at.lengths, len(qkv) - at.tokens])
    outputs, scale = [], 1.0
    for window, length in zip(windows, at.lengths, strict=True):
        # Whole vectors are quicker, and oneDNN then needs kernels for few sizes.
        query, key, value = pad(window.permute(1, 2, 0, 3), (0, 0, 0, -length % _VECTOR))
        scores = torch.bmm(query, key.mT)
        scores.detach()[..., length:] = -torch.inf
        weights = scores.softmax(dim=-1)
        if p:
            mask, scale = keep_mask(weights, p)
            weights = weights * mask
        outputs.append(torch.bmm(weights, value)[:, :length].transpose(0, 1))
    output = torch.cat([*outputs, filler[:, 2]])
    return output.mul_(scale) if p else output


def all_at_once(qkv: Tensor, at: Layout, p: float) -> Tensor:
    """For a GPU: one fused call, padded for this operation alone. It takes no filler."""
    query, key, value = at.pad(qkv).permute(2, 0, 3, 1, 4)
    output = scaled_dot_product_attention(
        query, key, value, attn_mask=at.mask[:, None, None, :], dropout_p=p, scale=1.0
    )
    return at.unpad(output.transpose(1, 2))


def flash(qkv: Tensor, bounds: Tensor, longest: int, p: float) -> Tensor:
    """For a GPU in bf16, with no padding. `bounds` [B + 2] makes the filler one more window.

    torch's public `varlen_attn` calls this same operator, but without dropout.
    """
    output: Tensor = torch.ops.aten._flash_attention_forward(
        *qkv.unbind(1), bounds, bounds, longest, longest, p, False, False, scale=1.0
    )[0]
    return output
