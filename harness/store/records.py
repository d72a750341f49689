"""Content keys, and the record that a finished stage leaves behind."""

import hashlib
import json
from collections.abc import Callable
from pathlib import Path
from typing import Generic, TypeVar

import xxhash
from pydantic import BaseModel, Field, SerializeAsAny, ValidationInfo, field_validator

from harness.store.metadata import BY_KIND, Metadata

FORMAT = 1
"""The version of everything under a store and under a study's output folder."""
M = TypeVar("M", bound=Metadata, covariant=True)


class File(BaseModel, frozen=True):
    size: int
    digest: str


class Replaced(BaseModel, frozen=True):
    """What stood for a data stage before a change in how files are read."""

    digest: str
    reason: str


class Record(BaseModel, Generic[M], frozen=True, serialize_by_alias=True):
    """One computed stage."""

    kind: str
    key: str
    """Hashes the stage's inputs."""
    digest: str
    """Hashes its outputs. Later stages put this in their own keys."""
    code: str
    """Fingerprints the source that computed it."""
    seconds: float
    files: dict[str, File]
    metadata: SerializeAsAny[M] = Field(alias="facts")
    sources: dict[str, str] | None = None
    """What `code` hashes, by file. None in a record of release 0.1.0."""
    adopted: bool = False
    """Release 0.1.0 computed it."""
    replaced: Replaced | None = None

    @field_validator("metadata", mode="before")
    @classmethod
    def _by_kind(cls, value: object, info: ValidationInfo) -> Metadata:
        return BY_KIND.get(info.data.get("kind", ""), Metadata).model_validate(value)


def is_bulky(name: str) -> bool:
    """Whether a file holds weights, which can be freed without losing any result."""
    return name.endswith((".safetensors", ".pt"))


def content_key(inputs: object, plain: Callable[[object], object] = str) -> str:
    """A hash of JSON-like data that ignores the order of mappings. `plain` converts the rest."""
    text = json.dumps(inputs, sort_keys=True, separators=(",", ":"), default=plain)
    return hashlib.sha256(text.encode()).hexdigest()[:24]


def describe_file(path: Path) -> File:
    hasher = xxhash.xxh3_128()
    with path.open("rb") as stream:
        while block := stream.read(1 << 20):
            hasher.update(block)
        return File(size=stream.tell(), digest=hasher.hexdigest())
