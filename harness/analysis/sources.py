"""Where a run's files are read from: its store, or a published copy that has no text.

A published copy has one parquet file for each name of a stored file. Its `file` column holds the
digest by which a stage's record knows that file.
"""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import polars as pl

from harness.errors import InputError
from harness.store.metadata import Metadata
from harness.store.records import Record
from harness.store.store import Store, place

ENSEMBLES = "ensembles.json"


def packed_name(name: str) -> str:
    return f"{name.partition('.')[0]}.parquet"


@dataclass(eq=False)
class Source:
    store: Store | None
    published: Path | None = None
    _packed: dict[str, dict[tuple[str, ...], pl.DataFrame]] = field(default_factory=dict)

    def has_text(self, record: Record[Metadata], name: str) -> bool:
        """False if only the published copy has the file."""
        if self.store is None or self.published is None:
            return self.published is None
        is_here = (self.store.local / place(record, name)).exists()
        return is_here or (record.files[name].digest,) not in self._parts(name)

    def scan(self, records: Sequence[Record[Metadata]], name: str) -> pl.LazyFrame:
        """That file of each record, one below another."""
        if self.store and all(self.has_text(record, name) for record in records):
            paths = [self.store.path(record, name) for record in records]
            return (pl.scan_ipc if name.endswith(".arrow") else pl.scan_parquet)(paths, glob=False)
        if len(records) == 1:
            return self._unpacked(records[0].files[name].digest, name).lazy()
        return pl.concat((self.scan([record], name) for record in records), how="diagonal_relaxed")

    @cached_property
    def ensembles(self) -> dict[str, dict[str, float]]:
        """By a hash of its members, a published ensemble's F1. A vote needs the answers' text."""
        path = self.published and self.published / ENSEMBLES
        return dict(json.loads(path.read_bytes())) if path and path.exists() else {}

    def _unpacked(self, digest: str, name: str) -> pl.DataFrame:
        """With the stored file's columns. Those of text are null."""
        if (rows := self._parts(name).get((digest,))) is None:
            raise InputError(f"{self.published} lacks some of its {packed_name(name)}.")
        if name == "questions.arrow":
            ids = pl.col("id").fill_null(pl.int_range(pl.len()))
            answers = pl.lit(None, pl.List(pl.String))
            return rows.with_columns(ids, pl.format("#{}", "question"), answers=answers)
        if "questions" in rows.columns:  # It has a row for each of these.
            asked = self._unpacked(rows["questions"][0], "questions.arrow")
            rows = asked.select("domain", "passage", "id").hstack(rows.drop("questions"))
        return rows.with_columns(answer=pl.lit(None, pl.String)) if "f1" in rows.columns else rows

    def _parts(self, name: str) -> dict[tuple[str, ...], pl.DataFrame]:
        if name not in self._packed and self.published:
            path = self.published / packed_name(name)
            try:
                rows = pl.read_parquet(path, glob=False) if path.exists() else None
            except pl.exceptions.PolarsError:
                raise InputError(f"{path} is damaged. Fetch the published copy again.") from None
            parts = rows is not None and rows.partition_by("file", as_dict=True, include_key=False)
            self._packed[name] = parts or {}
        return self._packed.get(name, {})
