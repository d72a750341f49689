"""A study's output folder: what was asked for, and which stored stages answer it.

study.json       the manifest
ledger.jsonl     a line whenever a run or a search trial changes; the last one counts
progress.json    how far the running runs are
logs/            each run's output
published/       a published copy's manifest, ledger and scores, which need no store
"""

import fcntl
import lzma
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

from filelock import FileLock, Timeout
from pydantic import (
    Field,
    TypeAdapter,
    ValidationError,
)

from harness.errors import InputError
from harness.store.entries import Entry, Manifest, Progress, RunEntry, TrialEntry
from harness.store.files import write_text
from harness.store.records import FORMAT, content_key

MANIFEST, LINES, PROGRESS = "study.json", "ledger.jsonl", "progress.json"
PUBLISHED, JOURNAL = "published", "search.journal"
_ENTRY: TypeAdapter[Entry] = TypeAdapter(Annotated[Entry, Field(discriminator="entry")])


def as_lines(entries: Iterable[Entry]) -> str:
    return "".join(entry.model_dump_json() + "\n" for entry in entries)


def _read(path: Path) -> bytes | None:
    if not path.exists():
        return None
    try:
        return lzma.decompress(path.read_bytes()) if path.suffix == ".xz" else path.read_bytes()
    except lzma.LZMAError:
        raise InputError(f"{path} is damaged. Fetch the published copy again.") from None


class Ledger:
    def __init__(self, folder: str | Path) -> None:
        self.folder = Path(folder)
        self._lines = self.folder / LINES

    @property
    def published(self) -> Path | None:
        """The folder of its published rows, if it is a published copy or began as one."""
        folder = self.folder / PUBLISHED
        return folder if (folder / MANIFEST).exists() else None

    @property
    def is_published(self) -> bool:
        """It is a published copy, in which no command has run."""
        return bool(self.published) and not (self.folder / MANIFEST).exists()

    @property
    def files(self) -> tuple[Path, Path]:
        """Those of its manifest and its entries."""
        folder = self.folder / PUBLISHED if self.is_published else self.folder
        packed = folder / f"{LINES}.xz"
        return folder / MANIFEST, packed if packed.exists() else self._lines

    def manifest(self) -> Manifest:
        path, _ = self.files
        if not path.is_file():
            raise InputError(
                f"{self.folder} is not a study's output folder, such as runs/NAME: it has no "
                "study.json."
            )
        try:
            manifest = Manifest.model_validate_json(path.read_bytes())
        except ValidationError:
            raise InputError(f"{path} is damaged. `harness run` writes it again.") from None
        if manifest.format > FORMAT:
            raise InputError(f"{path} is from a later release. Upgrade robustqa-harness.")
        return manifest

    def store_uri(self) -> str | None:
        if not (store := self.manifest().store):
            return None
        return store if "://" in store else os.path.normpath(self.folder.resolve() / store)

    def entries(self) -> tuple[list[RunEntry], list[TrialEntry]]:
        """The latest state of each run and trial."""
        runs: dict[str, RunEntry] = {}
        trials: dict[tuple[str, int], TrialEntry] = {}
        _, path = self.files
        text = _read(path) or b""
        # Whatever follows the last newline is still being written, or was cut short by a crash.
        for number, line in enumerate(text.split(b"\n")[:-1], 1):
            try:
                entry = _ENTRY.validate_json(line)
            except ValidationError:
                raise InputError(
                    f"{path}, line {number}, is damaged. `harness run` writes it again."
                ) from None
            if isinstance(entry, RunEntry):
                runs[entry.run] = entry
            else:
                trials[entry.family, entry.trial] = entry
        return list(runs.values()), list(trials.values())

    def begin(self, manifest: Manifest, entries: Iterable[Entry]) -> None:
        write_text(self._lines, as_lines(entries))
        self.write_manifest(manifest)

    def write_manifest(self, manifest: Manifest) -> None:
        write_text(self.folder / MANIFEST, manifest.model_dump_json(indent=2))

    def append(self, entry: Entry) -> None:
        with self._lines.open("a", encoding="utf-8") as stream:
            stream.write(entry.model_dump_json() + "\n")

    def journal(self) -> bytes | None:
        """That of its searches, which may be the published one."""
        own, packed = self.folder / JOURNAL, self.folder / PUBLISHED / f"{JOURNAL}.xz"
        return _read(own if own.exists() else packed)

    def log_path(self, run: str) -> Path:
        """`logs/ARM-seed0.log`. An arm's name that is no good file name gets a hash."""
        arm, _, seed = run.rpartition("/")
        plain = re.sub(r"[^\w.=,+\[\]-]|^[.-]", "_", arm).encode()[:150].decode(errors="ignore")
        name = plain if plain == arm else f"{plain}-{content_key(arm)[:6]}"
        return self.folder / "logs" / f"{name}-seed{seed}.log"

    def show_progress(self, progress: Progress) -> None:
        write_text(self.folder / PROGRESS, progress.model_dump_json())

    def progress(self) -> Progress | None:
        """What the command that holds this folder is doing, or None if none does."""
        try:
            # Not through FileLock, which needs to write.
            with (self.folder / ".lock").open("rb") as lock:
                fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
            return None
        except FileNotFoundError:
            return None
        except BlockingIOError:
            path = self.folder / PROGRESS
            return Progress.model_validate_json(path.read_bytes()) if path.exists() else Progress()

    @contextmanager
    def held(self) -> Iterator[None]:
        """Keep other `run` commands out of this folder."""
        try:
            # Long enough to outwait a `status` that is only looking.
            lock = FileLock(self.folder / ".lock").acquire(timeout=0.5)
        except Timeout:
            raise InputError(
                f"another `harness run` is using {self.folder}. Wait for it, or choose another "
                "--out: two studies can share a store."
            ) from None
        with lock:
            try:
                yield
            finally:
                (self.folder / PROGRESS).unlink(missing_ok=True)
