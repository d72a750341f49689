"""Knowing that a folder's report is up to date, without reading its results."""

from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel, ValidationError

from harness.report.table import Table
from harness.store.files import write_text
from harness.store.ledger import Ledger
from harness.store.records import content_key, describe_file

_STAMP = ".report.json"


@dataclass(frozen=True)
class Summary:
    tables: list[Table]
    setup: str
    answer: str
    lines: list[str]


class _Stamp(BaseModel):
    inputs: str
    outputs: str
    summary: Summary


def report_inputs(folder: Path) -> str:
    """A hash of all that decides the folder's report. Stored files are named by their contents."""
    ledger = [describe_file(path).digest for path in Ledger(folder).files if path.exists()]
    package = Path(__file__).parents[1]
    return content_key([ledger, _versions([*package.rglob("*.py"), *package.rglob("*.html")])])


def current_summary(folder: Path, inputs: str) -> Summary | None:
    try:
        stamp = _Stamp.model_validate_json((folder / _STAMP).read_bytes())
    except (FileNotFoundError, NotADirectoryError, ValidationError):
        return None
    return stamp.summary if (stamp.inputs, stamp.outputs) == (inputs, _outputs(folder)) else None


def remember(folder: Path, inputs: str, summary: Summary) -> None:
    stamp = _Stamp(inputs=inputs, outputs=_outputs(folder), summary=summary)
    write_text(folder / _STAMP, stamp.model_dump_json())


def _outputs(folder: Path) -> str:
    patterns = "report.*", "methods.tex", "*.parquet", "tables/*", "plots/*"
    return content_key(_versions([path for p in patterns for path in folder.glob(p)]))


def _versions(paths: list[Path]) -> list[object]:
    return [(path.name, path.stat().st_size, path.stat().st_mtime_ns) for path in sorted(paths)]
