"""The errors that users see as a message instead of a traceback."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches


class InputError(ValueError):
    """A study, a data file or an argument cannot be used. The message says which, and why."""


def unknown(what: str, name: object, known: Iterable[str]) -> InputError:
    """An error for a name that does not exist, with the nearest one that does."""
    names = sorted(known)
    nearest = get_close_matches(str(name), names, n=1)
    hint = f"Did you mean {nearest[0]!r}?" if nearest else f"Choose from: {', '.join(names)}."
    return InputError(f"unknown {what} {name!r}. {hint}")


class Stopped(KeyboardInterrupt):
    """A signal ended a study early."""

    def __init__(self, signal: int) -> None:
        super().__init__("Stopped. Run the same command to go on from here.")
        self.signal = signal


def last_line(traceback: str | None) -> str:
    """The line of a traceback that names the error."""
    return (traceback or "").strip().rpartition("\n")[2]


@contextmanager
def within(place: str) -> Iterator[None]:
    """Say where in the study any problem lies."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{place}: {error}") from None
