"""Splits that are given in Python, as a `datasets.Dataset` or a polars or pandas frame."""

import hashlib
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from harness.errors import InputError
from harness.store.files import cache_folder, replacing


def is_frame(value: object) -> bool:
    libraries = {kind.__module__.partition(".")[0] for kind in type(value).__mro__}
    return not libraries.isdisjoint(("datasets", "pandas", "polars", "pyarrow"))


def saved_frame(frame: Any) -> Path:
    """A Parquet file of its rows, named by their contents, so that equal frames are one file."""
    try:
        if hasattr(type(frame), "with_format"):  # Its own table has the rows that it left out.
            frame = frame.with_format("arrow")[:]
        table = pa.table(
            frame.lazy().collect().to_arrow() if hasattr(type(frame), "lazy") else frame
        )
        table = table.drop_columns([n for n in table.column_names if n.startswith("__index_level")])
        pq.write_table(
            table.replace_schema_metadata().combine_chunks(), sink := pa.BufferOutputStream()
        )
    except (pa.ArrowException, TypeError, ValueError, KeyError) as error:
        raise InputError(
            f"data: a {type(frame).__name__} cannot be read as one table of rows: {error}"
        ) from None
    contents = sink.getvalue()
    path = cache_folder() / "frames" / hashlib.sha256(contents).hexdigest()[:24] / "data.parquet"
    with replacing(path) as draft:
        draft.write_bytes(contents)
    return path
