"""Files as rows. The format is read from the bytes, since many QA files have no extension."""

import csv
import gzip
import io
import json
import re
import zlib
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import chain, islice, takewhile, zip_longest
from pathlib import Path
from typing import Any, TextIO
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.parquet as pq
from python_calamine import CalamineError, CalamineWorkbook

from harness.errors import InputError

MAX_CONTEXT_CHARACTERS = 10_000_000
Placed = tuple[str, Any]
"""Where in the file something stands, such as `line 3`, and its value."""
Columns = tuple[str, str]

_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_LINES_ABOVE_HEADER = 20  # Spreadsheets often have a title there.


class Decimal(str):
    """A JSON number with a point, as it was written: as an answer, `3.50` is not `3.5`."""


_JSON = json.JSONDecoder(parse_float=Decimal)


def read_values(path: Path, columns: Columns = ("context", "question")) -> Iterator[Placed]:
    """The top-level values of a Parquet file, a workbook, or JSON, JSONL or CSV, gzipped or not.

    A table is known by a header that has these `columns`.
    """
    try:
        with path.open("rb") as raw:
            magic = raw.peek(4)[:4]
            if magic == b"PAR1":
                yield from _parquet(path)
            elif magic == b"\xff\xff\xff\xff":  # What `Dataset.save_to_disk` writes.
                yield from _batches(pa.ipc.open_stream(raw))
            elif magic in _WORKBOOKS:
                yield from _workbook(CalamineWorkbook.from_filelike(raw), path, columns)
            else:
                stream = gzip.GzipFile(fileobj=raw) if magic[:2] == b"\x1f\x8b" else raw
                yield from _text(io.TextIOWrapper(stream, "utf-8-sig", newline=""), path, columns)
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except CalamineError as error:
        raise InputError(f"{path} is an archive, or a damaged workbook: {error}") from None
    except (OSError, EOFError, zlib.error, pa.ArrowException) as error:
        raise InputError(f"cannot read {path}: {getattr(error, 'strerror', 0) or error}") from None


@lru_cache(maxsize=1024)
def field_name(title: str) -> str:
    """`Gold answer` is `gold_answer`, and `answers.text` is `answers_text`."""
    return "_".join(re.findall(r"[^\W_]+", title.lower()))


@lru_cache(maxsize=1)
def partition(path: Path) -> dict[str, str]:
    """The columns that a partitioned data set keeps in its folders' names, as in `domain=law`."""
    folders = takewhile(lambda name: "=" in name, reversed(path.parent.parts))
    return {key: unquote(value) for key, _, value in (name.partition("=") for name in folders)}


def _parquet(path: Path) -> Iterator[Placed]:
    file = pq.ParquetFile(path)
    wanted = [name for name in file.schema_arrow.names if not name.endswith("_tokens")]
    for place, row in _batches(file.iter_batches(batch_size=2048, columns=wanted)):
        yield place, partition(path) | row


def _batches(batches: Iterable[pa.RecordBatch]) -> Iterator[Placed]:
    for number, row in enumerate(chain.from_iterable(b.to_pylist() for b in batches), 1):
        yield f"row {number}", row


def _workbook(book: CalamineWorkbook, path: Path, columns: Columns) -> Iterator[Placed]:
    tables = {}
    for sheet in book.sheet_names:
        cells = book.get_sheet_by_name(sheet, load_merged_cells=False).to_python(
            skip_empty_area=False
        )
        rows = ((f"row {number}", row) for number, row in enumerate(cells, 1))
        if names := _header(islice(rows, _LINES_ABOVE_HEADER), path, columns):
            tables[sheet] = _records(rows, names, path, columns)
    if len(tables) > 1:
        raise InputError(f"{path} has the sheets {', '.join(tables)}. Save each as its own file.")
    if not tables:
        raise InputError(f"{path} has no sheet with the columns `{columns[0]}` and `{columns[1]}`.")
    yield from tables.popitem()[1]


def _text(stream: TextIO, path: Path, columns: Columns) -> Iterator[Placed]:
    lines = ((number, line) for number, line in enumerate(stream, 1) if not line.isspace())
    number, line = next(lines, (0, ""))
    if not line.lstrip().startswith(("{", "[")):
        stream.seek(0)
        yield from _delimited(stream, path, columns)
        return
    try:
        first = _JSON.decode(line)
    except (ValueError, RecursionError):
        stream.seek(0)
        yield "", _parse_json(stream.read(), path)
        return
    del line  # It may be a whole training set.
    yield f"line {number}", first
    for number, line in lines:
        yield f"line {number}", _parse_json(line.rstrip(), path, number)


def _parse_json(text: str, path: Path, first_line: int = 1) -> object:
    try:
        return _JSON.decode(text)
    except json.JSONDecodeError as error:
        place = f"line {first_line + error.lineno - 1}, column {error.colno}"
        raise InputError(f"{path}, {place}: not valid JSON: {error.msg}.") from None
    except ValueError:
        raise InputError(
            f"{path}, from line {first_line}: a number has thousands of digits. Put it in quotes."
        ) from None
    except RecursionError:
        raise InputError(f"{path}: the JSON is nested too deeply.") from None


def _delimited(stream: TextIO, path: Path, columns: Columns) -> Iterator[Placed]:
    csv.field_size_limit(MAX_CONTEXT_CHARACTERS)
    for above, line in enumerate(islice(stream, _LINES_ABOVE_HEADER), 1):
        for delimiter in ",\t;|":
            cells = next(csv.reader([line[:10_000]], delimiter=delimiter, skipinitialspace=True))
            if names := _header([(f"line {above}", cells)], path, columns):
                # People type a space after commas. In other files it counts in the offsets.
                typed = delimiter != "\t" and f"{delimiter} " in line
                yield from _records(
                    _csv(stream, path, delimiter, typed, above, len(names)), names, path, columns
                )
                return
    raise InputError(
        f"{path} is not JSON or Parquet, and has no header row with the columns "
        f"`{columns[0]}` and `{columns[1]}`."
    )


def _csv(
    stream: TextIO, path: Path, delimiter: str, typed: bool, above: int, width: int
) -> Iterator[tuple[str, list[str]]]:
    reader = csv.reader(stream, delimiter=delimiter, strict=True, skipinitialspace=typed)
    line = above + 1
    try:
        for cells in reader:
            if any(map(str.strip, cells[width:])):
                raise csv.Error(f"{len(cells)} cells, but the header has {width}")
            yield f"line {line}", cells[:width]
            line = above + reader.line_num + 1
    except csv.Error as error:
        raise InputError(
            f"{path}, line {line}: {error}. Put quotes around a cell that holds {delimiter!r} or "
            "a quote, and double the quotes inside it."
        ) from None


def _header(
    rows: Iterable[tuple[str, Sequence[object]]], path: Path, columns: Columns
) -> list[str] | None:
    """The names in the first of these rows that has the columns."""
    for place, cells in rows:
        if set(columns) <= set(names := _names(cells)):
            if twice := [name for name in names if name and names.count(name) > 1]:
                raise InputError(f"{path}, {place}: two columns are named {twice[0]!r}.")
            return names
    return None


def _records(
    rows: Iterable[tuple[str, Sequence[object]]], names: list[str], path: Path, columns: Columns
) -> Iterator[Placed]:
    """Without empty rows, or the header again, as in files that were joined."""
    for place, cells in rows:
        is_header = _names(cells[:1]) == names[:1] and _names(cells) == names
        if any(str(cell).strip() for cell in cells) and not is_header:
            row = dict(zip_longest(names, cells, fillvalue=""))
            if not str(row[columns[0]]).strip():
                raise InputError(
                    f"{path}, {place}: `{columns[0]}` is empty. Every row needs its own, so "
                    "unmerge the cells or fill them down."
                )
            yield place, row


def _names(cells: Sequence[object]) -> list[str]:
    return [field_name(str(cell)[:100]) for cell in cells]
