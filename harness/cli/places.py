"""Where a study's files go."""

import re
from contextlib import suppress
from pathlib import Path

from harness.errors import InputError
from harness.settings import DEFAULT_STORE
from harness.store.ledger import MANIFEST, PROGRESS, Ledger
from harness.store.store import Store

_WRITTEN = (
    *(MANIFEST, PROGRESS, "report.md", "report.html"),
    *("runs.parquet", "scores.parquet", "tables", "plots"),
)


def file_name(name: str) -> str:
    """A study's or an arm's name as one part of a path."""
    return re.sub(r"^\.|[/\\]", "_", name)


def out_folder(study_name: str, given: str | Path | None) -> Path:
    """The output folder, which must not be a folder of the user's own files."""
    folder = Path(given) if given else Path("runs", file_name(study_name))
    if folder.exists() and not folder.is_dir():
        raise InputError(f"the output folder {folder} is a file.")
    ours = Ledger(folder).files[1].exists()
    for name in _WRITTEN:
        if not ours and (folder / name).exists():
            raise InputError(f"{folder / name} would be overwritten. Choose another --out.")
    return folder


def open_store(given: str | Path | None, ledger: Ledger) -> Store:
    """The store that was asked for, else the one that the output folder names, else the default."""
    named = None
    with suppress(InputError):  # The folder is new, or its manifest is about to be written again.
        named = ledger.store_uri()
    if given or not named:
        return Store(given or DEFAULT_STORE)
    if not (store := Store(named)).exists() and store.uri != Store(DEFAULT_STORE).uri:
        raise InputError(
            f"{ledger.folder} has its results in the store {named}, which is not there. Say with "
            "--store where it is now, or where to start a new one."
        )
    return store


def check_new(out: Path) -> None:
    if out.exists() and (out.is_file() or any(out.iterdir())):
        raise InputError(f"{out} exists already. Choose another --out.")
