"""What the user should know, though it stops nothing."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_listener: ContextVar[Callable[[str], None] | None] = ContextVar("listener", default=None)


def note(text: str) -> None:
    if listener := _listener.get():
        listener(text)
    else:
        print(f"note: {text}", file=sys.stderr)


@contextmanager
def noting(say: Callable[[str], None]) -> Iterator[None]:
    """Notes go to `say`, each once."""
    said = set()

    def listen(text: str) -> None:
        if text not in said:
            said.add(text)
            say(f"note: {text}")

    token = _listener.set(listen)
    try:
        yield
    finally:
        _listener.reset(token)
