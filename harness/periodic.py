"""Doing something now and then, beside other work."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def every(seconds: float, action: Callable[[], None]) -> Iterator[None]:
    """On a thread of its own, so that no long step keeps it waiting."""
    ended = threading.Event()

    def repeat() -> None:
        while not ended.wait(seconds):
            action()

    threading.Thread(target=repeat, daemon=True).start()
    try:
        yield
    finally:
        ended.set()
