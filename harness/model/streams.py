"""Named random streams.

Each draw is a function of the seed, a name and a counter such as the step. So one method's draws
never shift another's, and a resumed run needs to remember only its step.
"""

import random
import zlib
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch

from harness.model.hardware import CPU


def stream(seed: int, name: str, *counters: int) -> np.random.Generator:
    return np.random.default_rng([seed, zlib.crc32(name.encode()), *counters])


@contextmanager
def seeded(seed: int, name: str, *counters: int, device: torch.device) -> Iterator[None]:
    """Make torch's own generator for `device` follow a stream, then put it back as it was."""
    generator = (
        torch.cuda.default_generators[device.index or 0]
        if device.type == "cuda"
        else torch.default_generator
    )
    before = generator.get_state()
    generator.manual_seed(int(stream(seed, name, *counters).integers(2**63)))
    try:
        yield
    finally:
        generator.set_state(before)


@contextmanager
def all_seeded(seed: int, name: str, *counters: int, device: torch.device = CPU) -> Iterator[None]:
    """For a method's own code, which may draw from torch on any device, NumPy or `random`."""
    before = random.getstate(), np.random.get_state()
    first = int(stream(seed, f"{name} globals", *counters).integers(2**32))
    random.seed(first)
    np.random.seed(first)
    try:
        with (
            seeded(seed, name, *counters, device=CPU),
            seeded(seed, name, *counters, device=device),
        ):
            yield
    finally:
        random.setstate(before[0])
        np.random.set_state(before[1])
