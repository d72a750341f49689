"""Why a run failed, and whether trying it again could help."""

import re
import traceback
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from harness.engine.logs import STARTS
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
        if isinstance(error, SystemExit):
            text += f"SystemExit: the run called sys.exit({error.code!r})\n"
        if any(sign in text for sign in _DISK_FULL):
            return cls(text, "disk full")
        if any(sign in str(error) for sign in _OUT_OF_MEMORY):
            return cls(text, "out of memory")
        if isinstance(error, OSError | MemoryError) and not isinstance(error, FileNotFoundError):
            return cls(text, "outside")
        return cls(text, "mistake" if isinstance(error, _MISTAKES) else "error")

    @classmethod
    def of_death(cls, log: Path) -> "Failure":
        """For a worker that ended without a word. If it crashed, Python has said so in its log."""
        text = log.read_text("utf-8", "replace") if log.exists() else ""
        latest = text.rpartition(STARTS)[2]
        if crash := re.search("^Fatal Python error: (.*)", latest, re.MULTILINE):
            return cls(f"its worker crashed: {crash[1]}", "error")
        lost = "its worker was killed, as happens when memory runs out, or its machine was lost"
        return cls(lost, "outside")

    @property
    def summary(self) -> str:
        return last_line(self.text)

    def may_pass(self, earlier: Sequence["Failure"]) -> bool:
        """An error that comes twice from the same place will come a third time."""
        return self.kind == "outside" or (self.kind == "error" and self not in earlier)
