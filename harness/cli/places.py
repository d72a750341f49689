"""Where a study's files go."""

import re
from pathlib import Path

from harness.errors import InputError

JOURNAL = "search.journal"


def file_name(name: str) -> str:
    """A study's or an arm's name as one part of a path."""
    return re.sub(r"^\.|[/\\]", "_", name)


def out_folder(study_name: str, given: str | Path | None) -> Path:
    """The output folder, which must not be a folder of the user's own files."""
    folder = Path(given) if given else Path("runs", file_name(study_name))
    if folder.exists() and not folder.is_dir():
        raise InputError(f"the output folder {folder} is a file.")
    ours = (folder / "ledger.jsonl").exists()
    for name in ("study.json", "report.md", "report.html", "tables"):
        if not ours and (folder / name).exists():
            raise InputError(f"{folder / name} would be overwritten. Choose another --out.")
    return folder
