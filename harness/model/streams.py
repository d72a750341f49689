"""Named random streams.

Each draw is a function of the seed, a name and a counter such as the step. So one method's draws
never shift another's, and a resumed run needs to remember only its step.
"""

import zlib
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch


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
