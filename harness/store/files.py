"""Local files that survive a crash."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a path to write to. It takes the place of `path` only once it is whole."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}")
    try:
        yield draft
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with replacing(path) as draft:
        draft.write_text(text, encoding="utf-8")


def drop_torn_line(path: Path) -> None:
    """Cut an append-only file back to its last whole line, so that it can be appended to again."""
    if path.exists():
        os.truncate(path, path.read_bytes().rfind(b"\n") + 1)


def cache_folder() -> Path:
    """Where downloads go."""
    return Path(os.environ.get("HARNESS_CACHE") or Path.home() / ".cache" / "robustqa-harness")
