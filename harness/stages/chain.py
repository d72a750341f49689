"""Getting a stage: from the store if it is there, else by computing it, once."""

from collections.abc import Callable
from dataclasses import dataclass, field, fields, is_dataclass
from pathlib import Path
from typing import Any, Literal

from filelock import Timeout

from harness.errors import InputError
from harness.stages.fingerprint import fingerprint
from harness.store.records import Record, content_key
from harness.store.store import Store

StalePolicy = Literal["ask", "reuse", "redo"]


@dataclass(frozen=True)
class Stage:
    kind: str
    inputs: dict[str, Any]
    """All that decides the result. An earlier stage stands here as its record."""
    modules: tuple[str, ...]
    """Where its code starts."""
    compute: Callable[["Stage", Path], dict[str, Any]]
    """Writes its files into the folder, and returns its facts."""

    @property
    def key(self) -> str:
        return content_key([self.kind, canonical(self.inputs)])

    @property
    def code(self) -> str:
        return fingerprint(*self.modules)


def canonical(value: Any) -> Any:
    """JSON-like data in which a record is its outputs' digest.

    Shared settings at their default are left out, so that a new setting keeps old keys valid.
    """
    if isinstance(value, Record):
        return value.digest
    if is_dataclass(value):
        changed = (f.name for f in fields(value) if getattr(value, f.name) != f.default)
        return {name: canonical(getattr(value, name)) for name in changed}
    if isinstance(value, dict):
        return {key: canonical(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [canonical(item) for item in value]
    return value if isinstance(value, str | int | float | None) else str(value)


class Missing(Exception):
    """A stage that is not stored was asked of a chain that may not compute."""


class Stale(InputError):
    def __init__(self, record: Record) -> None:
        super().__init__(
            f"the stored {record.kind} stage {record.key} was computed by code that has since "
            "changed. Pass `--stale reuse` to keep such results, or `--stale redo` to compute "
            "them again, with all that was built on them."
        )


@dataclass
class StageCache:
    store: Store
    stale: StalePolicy = "ask"
    may_compute: bool = True
    while_waiting: Callable[[], None] = lambda: None
    computed: list[Record] = field(default_factory=list)
    outdated: dict[str, Record] = field(default_factory=dict)
    """By key: the stages of older code that were reused."""
    with_weights: set[str] = field(default_factory=set)
    """The keys of stages that count as stored only while their weights are."""

    def get(self, stage: Stage) -> Record:
        key = stage.key
        if record := self._stored(stage, key):
            return record
        if not self.may_compute:
            raise Missing(stage.kind)
        lock = self.store.lock(stage.kind, key)
        while not lock.is_locked:
            try:
                lock.acquire(timeout=0.5)
            except Timeout:
                self.while_waiting()
        try:
            # Whoever held the lock has probably just computed it.
            if record := self._stored(stage, key):
                return record
            record = self.store.put(stage.kind, key, stage.code, lambda f: stage.compute(stage, f))
            self.store.delete(f"checkpoint/{key}")
        finally:
            lock.release()
        self.computed.append(record)
        return record

    def _stored(self, stage: Stage, key: str) -> Record | None:
        record = self.store.find(stage.kind, key)
        if record and key in self.with_weights and not self.store.is_whole(record):
            return None
        if record is None or record.code == stage.code:
            return record
        if self.stale == "ask":
            raise Stale(record)
        if self.stale == "redo":
            return None
        self.outdated[key] = record
        return record
