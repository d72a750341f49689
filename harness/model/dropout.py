"""Dropout that is quick on a CPU, where torch draws a random double for every element."""

import numpy as np
import torch
from torch import Tensor, nn

_LEVELS = 1 << 16


def keep_mask(like: Tensor, p: float) -> tuple[Tensor, float]:
    """A CPU tensor shaped as `like`, 0 with probability p and else 1, and the scale 1 / (1 − p).

    It takes four elements from each 64 random bits, seeded from torch's own generator, so p is met
    to within 2^-16. The scale stays apart because bf16 would round it.
    """
    dropped = round(p * _LEVELS)
    source = np.random.SFC64(int(torch.randint(1 << 62, ())))
    bits = torch.from_numpy(source.random_raw(-(-like.numel() // 4)).view(np.int16))
    kept = bits[: like.numel()].ge_(dropped - _LEVELS // 2)
    return kept.to(like.dtype).view(like.shape), _LEVELS / (_LEVELS - dropped)


def add_dropped(residual: Tensor, update: Tensor, p: float) -> Tensor:
    """residual + dropout(update)"""
    if p and update.is_cpu:
        mask, scale = keep_mask(update, p)
        return torch.add(residual, update * mask, alpha=scale)
    return residual + nn.functional.dropout(update, p, training=bool(p))


class Dropout(nn.Dropout):
    def forward(self, input: Tensor) -> Tensor:
        if self.training and self.p and input.is_cpu:
            mask, scale = keep_mask(input, self.p)
            return (input * mask).mul_(scale)
        return super().forward(input)
