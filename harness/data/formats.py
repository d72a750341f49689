"""Files as rows. The format is read from the bytes, since many QA files have no extension."""

import csv
import gzip
import io
import json
import zlib
from collections.abc import Iterator
from itertools import chain, zip_longest
from pathlib import Path
from typing import Any, TextIO

import pyarrow as pa
import pyarrow.parquet as pq

from harness.errors import InputError

MAX_CONTEXT_CHARACTERS = 10_000_000
Placed = tuple[str, Any]
"""Where in the file something stands, such as `line 3`, and its value."""


def read_values(path: Path, columns: tuple[str, str] = ("context", "question")) -> Iterator[Placed]:
    """The top-level values of a JSON, JSONL, CSV, TSV or Parquet file, gzipped or not.

    A table is known by a header that has these `columns`.
    """
    try:
        with path.open("rb") as raw:
            magic = raw.peek(4)[:4]
            if magic == b"PAR1":
                yield from _parquet(path)
            else:
                stream = gzip.GzipFile(fileobj=raw) if magic[:2] == b"\x1f\x8b" else raw
                yield from _text(io.TextIOWrapper(stream, encoding="utf-8-sig"), path, columns)
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except (OSError, EOFError, zlib.error, pa.ArrowException) as error:
        raise InputError(f"cannot read {path}: {getattr(error, 'strerror', 0) or error}") from None


def _parquet(path: Path) -> Iterator[Placed]:
    file = pq.ParquetFile(path)
    wanted = [name for name in file.schema_arrow.names if not name.endswith("_tokens")]
    batches = file.iter_batches(batch_size=2048, columns=wanted)
    for number, row in enumerate(chain.from_iterable(b.to_pylist() for b in batches), 1):
        yield f"row {number}", row


def _text(stream: TextIO, path: Path, columns: tuple[str, str]) -> Iterator[Placed]:
    lines = ((number, line) for number, line in enumerate(stream, 1) if not line.isspace())
    number, line = next(lines, (0, ""))
    if not line.lstrip().startswith(("{", "[")):
        stream.seek(0)
        yield from _delimited(stream, path, columns)
        return
    try:
        first = json.loads(line)
    except (json.JSONDecodeError, RecursionError):
        stream.seek(0)
        yield "", _parse_json(stream.read(), path)
        return
    del line  # It may be a whole training set.
    yield f"line {number}", first
    for number, line in lines:
        yield f"line {number}", _parse_json(line.rstrip(), path, number)


def _parse_json(text: str, path: Path, first_line: int = 1) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        place = f"line {first_line + error.lineno - 1}, column {error.colno}"
        raise InputError(f"{path}, {place}: not valid JSON: {error.msg}.") from None
    except RecursionError:
        raise InputError(f"{path}: the JSON is nested too deeply.") from None


def _delimited(stream: TextIO, path: Path, columns: tuple[str, str]) -> Iterator[Placed]:
    csv.field_size_limit(MAX_CONTEXT_CHARACTERS)
    header_line, delimiter, names = _header(stream, path, columns)
    reader = csv.reader(stream, delimiter=delimiter, strict=True, skipinitialspace=True)
    line = header_line + 1
    try:
        for cells in reader:
            if any(map(str.strip, cells)) and _column_names(cells) != names:
                if any(map(str.strip, cells[len(names) :])):
                    raise csv.Error(f"{len(cells)} cells, but the header has {len(names)}")
                yield f"line {line}", dict(zip_longest(names, cells[: len(names)], fillvalue=""))
            line = header_line + reader.line_num + 1
    except csv.Error as error:
        raise InputError(
            f"{path}, line {line}: {error}. Put quotes around a cell that holds {delimiter!r} or "
            "a quote, and double the quotes inside it."
        ) from None


def _header(stream: TextIO, path: Path, columns: tuple[str, str]) -> tuple[int, str, list[str]]:
    """The first line that names the columns. Spreadsheets often have a title above it."""
    for number, line in zip(range(1, 21), stream, strict=False):
        for delimiter in ",\t;|":
            cells = next(csv.reader([line[:10_000]], delimiter=delimiter, skipinitialspace=True))
            names = _column_names(cells)
            if set(columns) <= set(names):
                if twice := [name for name in names if name and names.count(name) > 1]:
                    raise InputError(f"{path}, line {number}: two columns are named {twice[0]!r}.")
                return number, delimiter, names
    raise InputError(
        f"{path} is not JSON or Parquet, and has no header row with the columns "
        f"`{columns[0]}` and `{columns[1]}`."
    )


def _column_names(cells: list[str]) -> list[str]:
    return ["_".join(cell[:100].lower().split()) for cell in cells]
