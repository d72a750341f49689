"""Ending a study in good order when it is told to."""

import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from harness.errors import Stopped

_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
# `timeout` signals the command and then its group, and a closing terminal may send two as well.
_ECHO_SECONDS = 0.3


@contextmanager
def stopping_on_signals(stop: Callable[[], None]) -> Iterator[list[int]]:
    """The first signal calls `stop`, and is put in the list. A second one does not wait."""
    received: list[int] = []
    first = 0.0

    def handle(number: int, frame: object) -> None:
        nonlocal first
        if not received:
            received.append(number)
            first = time.monotonic()
            stop()
        elif number != signal.SIGHUP and time.monotonic() - first > _ECHO_SECONDS:
            raise Stopped(number)

    is_main = threading.current_thread() is threading.main_thread()
    # Under `nohup`, a hang-up stays ignored.
    caught = [s for s in _SIGNALS if s != signal.SIGHUP or signal.getsignal(s) != signal.SIG_IGN]
    before = {number: signal.signal(number, handle) for number in caught if is_main}
    try:
        yield received
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
