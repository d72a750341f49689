"""A worker's memory."""

import platform

import psutil
import pytest

from harness.engine.heap import Heap


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="only glibc's heap is trimmed")
def test_a_worker_gives_the_holes_in_its_heap_back():
    blocks = [b"x" * 60_000 for _ in range(2000)]
    del blocks[::2]
    before = psutil.Process().memory_info().rss
    Heap(every_seconds=0).trim_if_due()
    assert before - psutil.Process().memory_info().rss > 40e6
