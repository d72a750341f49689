"""The terminal. Users' text is never read as markup."""

import errno
import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, redirect_stderr, redirect_stdout
from typing import TextIO, cast

from rich.console import Console

from harness.periodic import every

LOG_SECONDS = 30
"""The longest that a log is silent."""


def console(stderr: bool = False, quiet: bool = False) -> Console:
    return Console(
        file=sys.stderr if stderr else sys.stdout,
        quiet=quiet,
        markup=False,
        emoji=False,
        highlight=False,
    )


def say(text: str, stderr: bool = False) -> None:
    console(stderr).print(text, soft_wrap=True)


class _Forgiving:
    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def write(self, text: str) -> int:
        self._attempt(lambda: self._stream.write(text))
        return len(text)

    def flush(self) -> None:
        self._attempt(self._stream.flush)

    def _attempt(self, action: Callable[[], object]) -> None:
        try:
            action()
        except OSError as error:
            if error.errno not in (errno.EPIPE, errno.EIO):
                raise
            os.dup2(os.open(os.devnull, os.O_WRONLY), self._stream.fileno())

    def __getattr__(self, name: str) -> object:
        return getattr(self._stream, name)


@contextmanager
def outliving_the_terminal() -> Iterator[None]:
    """Once nobody reads the output, as after `| head` or a hang-up, it is dropped."""
    out, err = (cast(TextIO, _Forgiving(stream)) for stream in (sys.stdout, sys.stderr))
    with redirect_stdout(out), redirect_stderr(err):
        yield


def busy(out: Console, doing: str) -> AbstractContextManager[object]:
    """A spinner, or in a log a line now and then."""
    if out.is_terminal:
        return out.status(doing)
    began = time.monotonic()
    return every(LOG_SECONDS, lambda: out.print(f"{doing}: {duration(time.monotonic() - began)}"))


def duration(seconds: float) -> str:
    for unit, size in (("days", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 1.5 * size:
            return f"{seconds / size:.1f} {unit}"
    return f"{max(seconds, 1):.0f} s"


def size(count: float) -> str:
    return f"{count / 1e9:.1f} GB" if count >= 1e9 else f"{count / 1e6:.0f} MB"
