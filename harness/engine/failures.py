"""Why a run failed, and whether trying it again could help."""

import traceback
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from harness.errors import InputError, last_line

_DISK_FULL = ("No space left on device", "Disk quota exceeded")
_OUT_OF_MEMORY = ("out of memory", "ALLOC_FAILED")
_MISTAKES = (
    *(AssertionError, AttributeError, ImportError, InputError, LookupError, NameError),
    *(NotImplementedError, RecursionError, SystemExit, TypeError, ZeroDivisionError),
)


@dataclass(frozen=True)
class Failure:
    text: str
    """The traceback, if there is one."""
    kind: Literal["mistake", "error", "outside", "out of memory", "disk full"]
    """A `mistake` in the code will repeat, and another `error` may. `outside` is the machine's."""

    @classmethod
    def of(cls, error: BaseException) -> "Failure":
        text = "".join(traceback.format_exception(error))
        if any(sign in text for sign in _DISK_FULL):
            return cls(text, "disk full")
        if any(sign in str(error) for sign in _OUT_OF_MEMORY):
            return cls(text, "out of memory")
        if isinstance(error, OSError | MemoryError) and not isinstance(error, FileNotFoundError):
            return cls(text, "outside")
        return cls(text, "mistake" if isinstance(error, _MISTAKES) else "error")

    @property
    def summary(self) -> str:
        return last_line(self.text)

    def may_pass(self, earlier: Sequence["Failure"]) -> bool:
        """An error that comes twice from the same place will come a third time."""
        return self.kind == "outside" or (self.kind == "error" and self not in earlier)
