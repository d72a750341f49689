"""Dropout that is quick on a CPU, where torch draws a random double for every element."""

import numpy as np
import torch
from torch import Tensor, nn

_LEVELS = 1 << 16


def keep_mask(like: Tensor, p: float) -> Tensor:
    """A CPU tensor shaped as `like`: 0 with probability p, to within 2^-16, else 1 / (1 − p).

    It takes four elements from each 64 random bits, seeded from torch's own generator.
    """
    dropped = round(p * _LEVELS)
    source = np.random.SFC64(int(torch.randint(1 << 62, ())))
    bits = source.random_raw(-(-like.numel() // 4)).view(np.uint16)[: like.numel()]
    kept = torch.from_numpy((bits >= dropped).view(np.uint8))
    return kept.to(like.dtype).mul_(_LEVELS / (_LEVELS - dropped)).view(like.shape)


class Dropout(nn.Dropout):
    def forward(self, input: Tensor) -> Tensor:
        if self.training and self.p and input.is_cpu:
            return input * keep_mask(input, self.p)
        return super().forward(input)
