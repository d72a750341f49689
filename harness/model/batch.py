"""Windows as tensors, with no padding. B windows hold T tokens in all; the longest has L."""

import copy
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from harness.model.windows import Ints, Windows

# Without gradients, a CPU is fastest on batches whose activations stay in its cache.
_INFERENCE_TOKENS = {"cpu": 2048, "cuda": 32768}


def upload(array: Ints | NDArray[np.bool_], device: torch.device) -> Tensor:
    """Copy to the device without making the host wait for it."""
    tensor = torch.from_numpy(np.array(array, dtype=np.int64, order="C"))
    return (tensor.pin_memory() if device.type == "cuda" else tensor).to(device, non_blocking=True)


def with_filler(rows: Tensor) -> Tensor:
    """On a CPU, [T, width] with up to 3% or 63 more rows of zeros, to make one of a few sizes.

    oneDNN builds and keeps a kernel for each size that it meets, which costs time and memory.
    """
    missing = -len(rows) % max(64, 1 << len(rows).bit_length() >> 6)
    return torch.nn.functional.pad(rows, (0, 0, 0, missing)) if missing and rows.is_cpu else rows


def without_filler(rows: Tensor, tokens: int) -> Tensor:
    """Even a slice that takes all would cost a copy on the way back."""
    return rows if len(rows) == tokens else rows[:tokens]


class Layout:
    """Where each window lies in a row of T tokens. The lengths stay on the host."""

    def __init__(self, lengths: Sequence[int], device: torch.device) -> None:
        self.lengths = list(lengths)
        self.tokens, self.longest = sum(self.lengths), max(self.lengths)
        self.device = device
        self._starts = np.cumsum(self.lengths) - self.lengths

    def spread(self, values: Ints) -> Ints:
        """[B] -> [T]: each window's value on each of its tokens."""
        return np.repeat(values, self.lengths)

    @cached_property
    def positions(self) -> Ints:
        """[T] each token's place in its window."""
        return np.arange(self.tokens) - self.spread(self._starts)

    @cached_property
    def starts(self) -> Tensor:
        """[B] each window's first token."""
        return upload(self._starts, self.device)

    @cached_property
    def mask(self) -> Tensor:
        """[B, L] true on real tokens."""
        lengths = upload(np.array(self.lengths), self.device)
        return torch.arange(self.longest, device=self.device) < lengths[:, None]

    @cached_property
    def _slots(self) -> Tensor:
        rows = np.arange(len(self.lengths)) * self.longest
        return upload(self.spread(rows) + self.positions, self.device)

    def pad(self, packed: Tensor, fill: float = 0) -> Tensor:
        """[T, ...] -> [B, L, ...]"""
        padded = packed.new_full((len(self.lengths) * self.longest, *packed.shape[1:]), fill)
        return padded.index_copy_(0, self._slots, packed).view(-1, self.longest, *packed.shape[1:])

    def unpad(self, padded: Tensor) -> Tensor:
        """[B, L, ...] -> [T, ...]"""
        return padded.flatten(0, 1).index_select(0, self._slots)


@dataclass(frozen=True)
class Batch:
    """Some windows on a device. Each tensor is made when it is first used."""

    windows: Windows
    device: torch.device

    @cached_property
    def layout(self) -> Layout:
        return Layout(self.windows.lengths.tolist(), self.device)

    @cached_property
    def ids(self) -> Tensor:
        """[T]"""
        return upload(self.windows.ids(), self.device)

    @cached_property
    def segments(self) -> Tensor:
        """[T] BERT's token types."""
        in_context = self.layout.positions >= self.layout.spread(self.windows.context_start)
        return upload(in_context * self.windows.tokens.template.context_segment, self.device)

    @cached_property
    def labels(self) -> Tensor:
        """[B, 2] the answer's first and last position."""
        return upload(self.windows.labels, self.device)

    @cached_property
    def domain(self) -> Tensor:
        """[B]"""
        return upload(self.windows.domain, self.device)

    @cached_property
    def type(self) -> Tensor:
        """[B] question types."""
        types = self.windows.tokens.type
        if types is None:
            raise ValueError("a method that reads question types must set `needs_types = True`")
        return upload(types[self.windows.question], self.device)

    @cached_property
    def in_context(self) -> Tensor:
        """[T] true on the passage's tokens."""
        offsets = self.layout.positions - self.layout.spread(self.windows.context_start)
        inside = (offsets >= 0) & (offsets < self.layout.spread(self.windows.context_length))
        return upload(inside, self.device).bool()

    def replace(self, **tensors: Tensor) -> "Batch":
        """A copy with other `ids`, `segments`, `labels`, `domain` or `type`, of the same shapes."""
        for name, tensor in tensors.items():
            if tensor.shape != (shape := getattr(self, name).shape):
                raise TypeError(f"batch.{name} must keep its shape {shape}, but is {tensor.shape}")
        changed = copy.copy(self)
        vars(changed).update(tensors)
        return changed


def in_batches(windows: Windows, device: torch.device, large: bool = False) -> Iterator[Batch]:
    """The windows in order, in batches of a size that suits inference.

    `large` ones grow with a GPU's memory: one of 80 GB takes MAML's default support sets at once.
    """
    tokens = _INFERENCE_TOKENS[device.type]
    if large and device.type == "cuda":
        tokens = max(tokens, torch.cuda.get_device_properties(device).total_memory // 550_000)
    batch_of = (np.cumsum(windows.lengths) - 1) // tokens
    starts = np.flatnonzero(np.diff(batch_of, prepend=-1)).tolist()
    for start, stop in zip(starts, [*starts[1:], len(windows)], strict=False):
        yield Batch(windows[start:stop], device)
