"""Self-attention over windows that lie end to end, in three forms that compute the same thing.

Each takes [R, 3, heads, d]: the scaled queries, the keys and the values of a layout's T tokens,
and then of some filler. It gives [R, heads, d]. `p` is the dropout on the weights, and with `reach`
a token attends only to those that are at most so many places away.
"""

from collections.abc import Callable
from contextlib import AbstractContextManager

import torch
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import pad, scaled_dot_product_attention

from harness.model.batch import Layout
from harness.model.dropout import keep_mask

Attend = Callable[[Tensor, float, int | None], Tensor]
"""One of the forms, once it is given the windows' places."""

_VECTOR = 16


def window_by_window(at: Layout, qkv: Tensor, p: float, reach: int | None = None) -> Tensor:
    """For a CPU, where a call is cheap and padding is not.

    Plain products take half the time of torch's fused CPU kernel, which also lacks dropout.
    """
    *windows, filler = qkv.split([*at.lengths, len(qkv) - at.tokens])
    too_far = None if reach is None else _distances(at.longest + _VECTOR, qkv.device) > reach
    outputs, scale = [], 1.0
    for window, length in zip(windows, at.lengths, strict=True):
        # Whole vectors are quicker, and oneDNN then needs kernels for few sizes.
        query, key, value = pad(window.permute(1, 2, 0, 3), (0, 0, 0, -length % _VECTOR))
        scores, size = torch.bmm(query, key.mT), query.shape[1]
        if too_far is not None:  # Finite, since a row of padding may reach no real token.
            scores.detach().masked_fill_(too_far[:size, :size], torch.finfo(scores.dtype).min)
        scores.detach()[..., length:] = -torch.inf
        weights = scores.softmax(dim=-1)
        if p:
            mask, scale = keep_mask(weights, p)
            weights = weights * mask
        outputs.append(torch.bmm(weights, value)[:, :length].transpose(0, 1))
    output = torch.cat([*outputs, filler[:, 2]])
    return output.mul_(scale) if p else output


def all_at_once(at: Layout, qkv: Tensor, p: float, reach: int | None = None) -> Tensor:
    """For any GPU: one fused call, padded for this operation alone. It takes no filler."""
    query, key, value = at.pad(qkv).permute(2, 0, 3, 1, 4)
    mask = at.mask[:, None, None, :]
    if reach is not None:
        mask = mask & ((_distances(at.longest, qkv.device) <= reach) | ~mask.mT)
    with without_cudnn():
        output = scaled_dot_product_attention(query, key, value, mask, dropout_p=p, scale=1.0)
    return at.unpad(output.transpose(1, 2))


def flash(bounds: Tensor, longest: int, qkv: Tensor, p: float, reach: int | None = None) -> Tensor:
    """For a recent GPU in 16 bits, with no padding. In `bounds` the filler is one more window.

    torch's public `varlen_attn` calls this same operator, but without dropout.
    """
    output: Tensor = torch.ops.aten._flash_attention_forward(
        *qkv.unbind(1), bounds, bounds, longest, longest, p, False, False,
        scale=1.0, window_size_left=reach, window_size_right=reach,
    )[0]  # fmt: skip
    return output


def without_cudnn() -> AbstractContextManager[object]:
    """cuDNN's attention builds a plan for each shape, and hardly two batches have one shape."""
    others = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]
    return sdpa_kernel(others)


def _distances(size: int, device: torch.device) -> Tensor:
    places = torch.arange(size, device=device)
    return (places[:, None] - places).abs()
