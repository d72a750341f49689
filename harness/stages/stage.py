"""A stage: one result that is stored under a hash of all that decides it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import ClassVar, Generic, TypeVar

from harness.stages.code import Code
from harness.stages.context import RunContext
from harness.stages.cost import Work
from harness.stages.run_spec import RunSpec
from harness.store.metadata import Metadata
from harness.store.records import M, Record, content_key
from harness.store.roles import Role

Context = TypeVar("Context", contravariant=True)
Found = Mapping[str, Record[Metadata] | None]
"""By stage id. None for a stage that was passed over, as there was no model for it to work on."""


class Stage(Generic[M, Context]):
    kind: ClassVar[str]
    trains: ClassVar[bool] = False
    """If so, the user decides whether changed code computes it again. Others simply are."""

    def parameters(self) -> dict[str, object]:
        """All that decides the result, as JSON-like data that may hold records and stages."""
        raise NotImplementedError

    def code(self) -> Code:
        raise NotImplementedError

    def compute(self, context: Context, folder: Path) -> M:
        """Write the stage's files into the folder."""
        raise NotImplementedError

    def key(self, found: Found) -> str:
        """Hashes the parameters, with each record and each parent as its output's digest."""

        return self._hash(lambda parent, part: getattr(found[parent.id], part, None))

    def _hash(self, name: "Callable[[AnyStage, str], str | None]") -> str:
        def plain(value: object) -> str | None:
            if isinstance(value, RunStage):
                return name(value, "digest")
            if isinstance(value, KeyOf):
                return name(value.stage, "key")
            return value.digest if isinstance(value, Record) else str(value)

        return content_key([self.kind, self.parameters()], plain)


@dataclass(frozen=True, eq=False)
class RunStage(Stage[M, RunContext]):
    """A node of a run's graph."""

    run: RunSpec
    is_seeded: ClassVar[bool] = True
    is_instant: ClassVar[bool] = False
    """It takes too little time to be worth a worker of its own."""

    @property
    def role(self) -> Role[M]:
        raise NotImplementedError

    def work(self, context: RunContext) -> Work:
        return Work()

    def is_possible(self, context: RunContext) -> bool:
        return True

    @property
    def id(self) -> str:
        """Equal for the stages that will have one key, and known before any parent is computed."""
        return self._identity[0]

    @property
    def parents(self) -> "list[AnyStage]":
        return self._identity[1]

    @cached_property
    def _identity(self) -> "tuple[str, list[AnyStage]]":
        parents: list[AnyStage] = []

        def visit(parent: AnyStage, part: str) -> str:
            parents.append(parent)
            return parent.id

        return self._hash(visit), parents


AnyStage = RunStage[Metadata]


@dataclass(frozen=True)
class KeyOf:
    """In parameters: all that decided a parent, and not only its output."""

    stage: AnyStage
