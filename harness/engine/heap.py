"""Keeping a long-lived worker's memory in bounds."""

import ctypes
import platform
import time


class Heap:
    """Tensors of ever-changing sizes leave glibc's heap full of holes, which stay resident.

    A worker would grow by gigabytes an hour. Pages that are given back cost time to take again, so
    it is done only now and then.
    """

    def __init__(self, every_seconds: float = 120) -> None:
        self._every, self._trimmed = every_seconds, time.monotonic()

    def trim_if_due(self) -> None:
        if time.monotonic() - self._trimmed >= self._every:
            self._trimmed = time.monotonic()
            if platform.libc_ver()[0] == "glibc":
                ctypes.CDLL(None).malloc_trim(0)
