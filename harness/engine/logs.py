"""Sending a run's output to its log."""

import faulthandler
import os
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout
from datetime import datetime
from pathlib import Path
from typing import TextIO, cast

STARTS = "A task starts in process"


def stall_seconds(longest_silence: float) -> float:
    """How long a run may be silent, given the longest that it has been."""
    return max(60, 10 * longest_silence)


class Log:
    """Written in place where this machine has the file, and else passed on to the driver."""

    def __init__(self, file: TextIO, copy: TextIO | None) -> None:
        self._file, self._copy = file, copy
        self._timer: threading.Timer | None = None

    def mark(self, text: str) -> None:
        print(f"[{datetime.now():%Y-%m-%d %H:%M:%S}] {text}", file=self._file)

    def unsent(self) -> str:
        return self._copy.read() if self._copy else ""

    def expect_progress(self, seconds: float) -> None:
        """Without another call by then, the log gets the line at which each thread is stuck."""
        self.expect_nothing()
        # faulthandler's own timer reads the stacks without the GIL, and can crash a run that was
        # only paused.
        self._timer = threading.Timer(seconds, self._show_stacks)
        self._timer.start()

    def _show_stacks(self) -> None:
        self.mark("Timeout: no progress. Each thread is at:")
        faulthandler.dump_traceback(self._file)

    def expect_nothing(self) -> None:
        if self._timer:
            self._timer.cancel()
            self._timer.join()


class _Tee:
    def __init__(self, shown: TextIO, log: TextIO) -> None:
        self._shown, self._log = shown, log

    def write(self, text: str) -> int:
        self._log.write(text)
        return self._shown.write(text)

    def __getattr__(self, name: str) -> object:
        return getattr(self._shown, name)


@contextmanager
def logging_to(path: Path, echo: bool) -> Iterator[Log]:
    """With `echo` the output is shown too. Without it, that of C libraries is caught as well."""
    with ExitStack() as scope:
        copy = None
        if not path.exists():
            path = Path(scope.enter_context(tempfile.NamedTemporaryFile()).name)
            copy = scope.enter_context(path.open(encoding="utf-8", errors="replace"))
        file = scope.enter_context(path.open("a", 1, "utf-8", "backslashreplace"))
        for redirect, shown in ((redirect_stdout, sys.stdout), (redirect_stderr, sys.stderr)):
            scope.enter_context(redirect(cast(TextIO, _Tee(shown, file)) if echo else file))
        for descriptor in () if echo else (1, 2):
            scope.callback(os.close, before := os.dup(descriptor))
            scope.callback(os.dup2, before, descriptor)
            os.dup2(file.fileno(), descriptor)
        was_enabled = faulthandler.is_enabled()
        scope.callback(lambda: faulthandler.enable(2) if was_enabled else faulthandler.disable())
        faulthandler.enable(file)
        log = Log(file, copy)
        scope.callback(log.expect_nothing)
        log.mark(f"{STARTS} {os.getpid()}")
        yield log
