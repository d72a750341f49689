"""A study's stored rows as polars frames."""

from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

import polars as pl

from harness.store.ledger import Ledger, RunEntry
from harness.store.records import Record
from harness.store.store import Store

STAGES = ("zero_shot", "adapted")
_RUN = {
    "run": pl.String,
    "arm": pl.String,
    "family": pl.String,
    "config": pl.String,
    "seed": pl.Int64,
    "search": pl.Boolean,
}


class Results:
    """What a study has finished so far. Frames are read on first use, in a fixed row order."""

    def __init__(self, folder: str | Path) -> None:
        ledger = Ledger(folder)
        self.folder = ledger.folder
        self.manifest = ledger.manifest()
        self.store = Store(ledger.store_uri())
        self.store.exists()
        entries, self.trial_entries = ledger.entries()
        order = {arm.name: place for place, arm in enumerate(self.manifest.arms)}
        self.entries = sorted(
            entries,
            key=lambda e: (order.get(e.arm, len(order)), e.family, e.trial or 0, e.seed),
        )

    @cached_property
    def runs(self) -> pl.DataFrame:
        """One row a run, with its status and its settings."""
        rows = [
            entry.settings
            | _identity(entry)
            | entry.model_dump(include={"method", "status", "reused", "seconds", "trial", "error"})
            for entry in self.entries
        ]
        return pl.DataFrame(rows, infer_schema_length=None)

    @cached_property
    def scores(self) -> pl.DataFrame:
        """One row for each run, stage, split and domain."""
        rows = [
            _identity(entry) | {"stage": stage, "split": split, "domain": domain} | score
            for entry, stage, split, record in self._scored()
            for domain, score in record.facts["domains"].items()
        ]
        text = dict.fromkeys(("stage", "split", "domain"), pl.String)
        numbers = {"f1": pl.Float64, "em": pl.Float64, "questions": pl.Int64}
        return pl.DataFrame(rows, schema=_RUN | text | numbers)

    def _scored(self) -> Iterator[tuple[RunEntry, str, str, Record]]:
        for entry in self.entries:
            for role, record in entry.stages.items():
                stage, _, split = role.partition("/")
                if stage in STAGES:
                    yield entry, stage, split, record


def _identity(entry: RunEntry) -> dict[str, object]:
    names = {"run", "arm", "family", "config", "seed"}
    return entry.model_dump(include=names) | {"search": entry.trial is not None}


def load_results(folder: str | Path) -> Results:
    """Open a study's output folder, finished or not."""
    return Results(folder)
