"""Content keys, and the record that a finished stage leaves behind."""

import hashlib
import json
from pathlib import Path
from typing import Any

import xxhash
from pydantic import BaseModel

FORMAT = 1
"""The version of everything under a store and under a study's output folder."""


class File(BaseModel, frozen=True):
    size: int
    digest: str


class Record(BaseModel, frozen=True):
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
    facts: dict[str, Any]
    """Small results, such as counts and scores."""


def is_bulky(name: str) -> bool:
    """Whether a file holds weights, which can be freed without losing any result."""
    return name.endswith((".safetensors", ".pt"))


def content_key(inputs: Any) -> str:
    """A hash of JSON-like data that ignores the order of mappings."""
    text = json.dumps(inputs, sort_keys=True, separators=(",", ":"))
    return hashlib.sha256(text.encode()).hexdigest()[:24]


def describe_file(path: Path) -> File:
    hasher = xxhash.xxh3_128()
    with path.open("rb") as stream:
        while block := stream.read(1 << 20):
            hasher.update(block)
        return File(size=stream.tell(), digest=hasher.hexdigest())
