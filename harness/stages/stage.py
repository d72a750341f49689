"""A stage: one result that is stored under a hash of all that decides it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import ClassVar, Generic, NamedTuple, TypeVar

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


class Correction(NamedTuple):
    """A further parameter, where release 0.1.0 gave a wrong result. Elsewhere its keys hold."""

    name: str
    value: object
    reason: str


class Stage(Generic[M, Context]):
    kind: ClassVar[str]
    trains: ClassVar[bool] = False
    """If so, the user decides whether changed code computes it again. Others simply are."""

    def parameters(self) -> dict[str, object]:
        """All that decides the result, as JSON-like data that may hold records and stages."""
        raise NotImplementedError

    def corrections(self) -> list[Correction]:
        return []

    def code(self) -> Code:
        raise NotImplementedError

    def compute(self, context: Context, folder: Path) -> M:
        """Write the stage's files into the folder."""
        raise NotImplementedError

    def key(self, found: Found, as_before: list[str] | None = None) -> str:
        """Hashes the parameters, with each record and each parent as its output's digest.

        With `as_before` it is the key from before any correction, and the list gets the reasons.
        """
        return self._hash(lambda parent, part: getattr(found[parent.id], part, None), as_before)

    def _hash(
        self, name: "Callable[[AnyStage, str], str | None]", as_before: list[str] | None = None
    ) -> str:
        def plain(value: object) -> str | None:
            if isinstance(value, RunStage):
                return name(value, "digest")
            if isinstance(value, KeyOf):
                return name(value.stage, "key")
            if not isinstance(value, Record):
                return str(value)
            if as_before is None or not value.replaced:
                return value.digest
            as_before.append(value.replaced.reason)
            return value.replaced.digest

        parameters = self.parameters()
        for correction in self.corrections():
            if as_before is None:
                parameters[correction.name] = correction.value
            else:
                as_before.append(correction.reason)
        return content_key([self.kind, parameters], plain)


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
