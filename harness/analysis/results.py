"""A study's stored rows as polars frames."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, Any

import polars as pl

from harness.analysis.corrections import HISTORY_COLUMNS
from harness.analysis.disambiguate import disambiguate
from harness.analysis.merging import merge
from harness.analysis.sources import Source
from harness.errors import InputError
from harness.settings import SPLITS
from harness.store import roles
from harness.store.entries import SCORED, UNFINISHED, Manifest, RunEntry, TrialEntry
from harness.store.history import History
from harness.store.ledger import Ledger
from harness.store.metadata import Metadata, ScoreMetadata, TrainingMetadata
from harness.store.records import Record
from harness.store.store import Store

if TYPE_CHECKING:
    from harness.analysis.comparison import Comparison

STAGES = roles.EVALUATIONS

Schema = dict[str, Any]
_RUN: Schema = {
    "run": pl.String,
    "arm": pl.String,
    "family": pl.String,
    "config": pl.String,
    "seed": pl.Int64,
    "search": pl.Boolean,
}
_STATE: Schema = {
    "method": pl.String,
    "status": pl.String,
    "reused": pl.Boolean,
    "seconds": pl.Float64,
    "trial": pl.Int64,
    "error": pl.String,
}
_CLUSTERS = ["domain", "passage", "id", "question"]
_PLACE: Schema = dict.fromkeys(("stage", "split", "domain"), pl.String)
_SCORE: Schema = {"f1": pl.Float64, "em": pl.Float64}


@dataclass(eq=False, repr=False)
class Results:
    """What a study has finished so far. Frames are read on first use, in a fixed row order."""

    folder: Path
    manifest: Manifest
    entries: list[RunEntry]
    trial_entries: list[TrialEntry]
    source: Source
    other_sources: dict[str, Source] = field(default_factory=dict)
    """By run, where studies are combined."""

    def __post_init__(self) -> None:
        self._clusters: dict[str, pl.DataFrame] = {}
        order = {arm.name: place for place, arm in enumerate(self.manifest.arms)}
        self.entries = sorted(
            disambiguate(self.entries),
            key=lambda e: (order.get(e.arm, len(order)), e.family, e.trial or 0, e.seed),
        )
        self.trial_entries = sorted(self.trial_entries, key=lambda t: (t.family, t.trial))

    def compare(
        self, a: str, b: str, stage: str | None = None, split: str | None = None
    ) -> "Comparison":
        """Arm `a` minus arm `b`, as `harness compare` judges it."""
        from harness.analysis.findings import SAME_RUNS, Findings

        findings = Findings(self, stage, split).having(a, b)
        found = findings.compare(a, b)
        if findings.are_same_runs(found.a, found.b):
            raise InputError(f"{a} is not compared with {b}: {SAME_RUNS}")
        return found

    @cached_property
    def unfinished(self) -> set[str]:
        """The arms with runs still to come."""
        return {entry.arm for entry in self.entries if entry.status in UNFINISHED}

    @cached_property
    def history(self) -> dict[str, History]:
        """By arm, how it has been judged, this time included."""
        known = self.manifest.history_after(self.entries)
        return {e.arm: known[e.config] if e.trial is None else History() for e in self.entries}

    @cached_property
    def runs(self) -> pl.DataFrame:
        """One row a run, with its status and its settings."""
        rows = [
            _identity(e) | e.model_dump(include=set(_STATE)) | self._judged(e) for e in self.entries
        ]
        frame = pl.DataFrame(rows, schema=_RUN | _STATE | HISTORY_COLUMNS)
        names = sorted({name for entry in self.entries for name in entry.settings} - {"method"})
        return frame.with_columns(
            _column(
                f"setting.{name}" if name in frame.columns else name,
                [entry.settings.get(name) for entry in self.entries],
            )
            for name in names
        )

    @cached_property
    def scores(self) -> pl.DataFrame:
        """One row for each run, stage, split and domain."""
        rows = [
            identity | {"stage": stage, "split": split, "domain": domain} | vars(score)
            for entry in self.entries
            for identity in [_identity(entry)]
            for stage, split, record in scored_stages(entry)
            for domain, score in sorted(record.metadata.domains.items())
        ]
        return pl.DataFrame(rows, schema=_RUN | _PLACE | _SCORE | {"questions": pl.Int64})

    @cached_property
    def answers(self) -> pl.DataFrame:
        """One row for each run, stage, split and question, with its answer and its score."""
        columns = {"passage": pl.Int64, "id": pl.String, "answer": pl.String}
        further = {"question": pl.String, **HISTORY_COLUMNS, "finished": pl.Boolean}
        further["fixed"] = pl.Boolean
        return _stack(
            (
                self.scan(entry, roles.score(stage, split), "answers.parquet").with_columns(
                    *self.clusters_of(entry, split).select("passage", "question"),
                    **_literals(_identity(entry) | {"stage": stage, "split": split}),
                    **{n: pl.lit(v, HISTORY_COLUMNS[n]) for n, v in self._judged(entry).items()},
                    finished=pl.lit(entry.arm not in self.unfinished),
                    fixed=pl.lit(stage in entry.fixed),
                )
                for entry in self.entries
                for stage, split, _ in scored_stages(entry)
            ),
            _RUN | _PLACE | columns | _SCORE | further,
        )

    @cached_property
    def curves(self) -> pl.DataFrame:
        """One row for each run, phase (`train` or `adapt`), step and metric."""
        return self.curves_of(self.entries)

    @cached_property
    def questions(self) -> pl.DataFrame:
        """One row for each scored question. `data` tells apart arms that override their data."""
        sources = {
            (entry.settings.get("data"), split, entry.stages[roles.questions(split)].digest): entry
            for entry in self.entries
            for _, split, _ in scored_stages(entry)
        }
        return _stack(
            (
                self.questions_of(entry, split).with_columns(
                    self.clusters_of(entry, split)["passage"],
                    context=self.contexts_of(entry, split),
                    **_literals({"data": data, "split": split}),
                )
                for (data, split, _), entry in sources.items()
            ),
            dict.fromkeys(("data", "split", "domain"), pl.String)
            | {"passage": pl.Int64, "id": pl.String, "question": pl.String}
            | {"answers": pl.List(pl.String), "type": pl.String, "context": pl.String},
        ).unique(["data", "split", "domain", "id"], keep="first", maintain_order=True)

    def _judged(self, entry: RunEntry) -> dict[str, object]:
        return self.history[entry.arm].model_dump(mode="json", include=set(HISTORY_COLUMNS))

    def clusters_of(self, entry: RunEntry, split: str) -> pl.DataFrame:
        """Each question's `domain`, `passage`, `id` and `question`, in the order of its answers."""
        role = roles.questions(split)
        if (digest := entry.stages[role].digest) not in self._clusters:
            rows = self.scan(entry, role, "questions.arrow").select(_CLUSTERS).collect()
            if self.has_text(entry, role, "questions.arrow"):
                # A passage that two domains have is stored for each, and is still one passage.
                passages = self.scan(entry, role, "passages.arrow").with_row_index("row")
                same = passages.select(pl.min("row").over("context")).collect()["row"]
                rows = rows.with_columns(passage=same.gather(rows["passage"]))
            self._clusters[digest] = rows.cast({"passage": pl.Int64})
        return self._clusters[digest]

    def contexts_of(self, entry: RunEntry, split: str) -> pl.Series | None:
        """Each question's passage, which a published run lacks."""
        if not self.has_text(entry, role := roles.questions(split), "questions.arrow"):
            return None
        passages = self.scan(entry, role, "passages.arrow").collect()["context"]
        return passages.gather(self.clusters_of(entry, split)["passage"])

    def curves_of(self, entries: Iterable[RunEntry]) -> pl.DataFrame:
        return _stack(
            (
                self.scan(entry, phase, "curves.parquet").with_columns(
                    **_literals(_identity(entry) | {"phase": phase})
                )
                for entry in entries
                for phase in curve_phases(entry)
            ),
            _RUN | {"phase": pl.String, "step": pl.Int64, "metric": pl.String, "value": pl.Float64},
        )

    def questions_of(self, entry: RunEntry, split: str) -> pl.LazyFrame:
        """A run's questions. `type` is the data file's own, or else model-labelled."""
        questions = self.scan(entry, roles.questions(split), "questions.arrow")
        questions = questions.cast(_as_text("domain", "id", "type"))
        if roles.types(split) not in entry.stages:
            return questions
        labelled = self.scan(entry, roles.types(split), "types.parquet").select("type").collect()
        return questions.with_columns(pl.coalesce("type", labelled["type"].cast(pl.String)))

    def scan(self, entry: RunEntry, role: roles.Role[Metadata], name: str) -> pl.LazyFrame:
        return self.source_of(entry).scan([entry.stages[role]], name)

    def f1_and_em(self, entries: Sequence[RunEntry], role: roles.Role[Metadata]) -> pl.DataFrame:
        """Each run's score on each question, one run below another."""
        return pl.concat(
            source.scan([e.stages[role] for e in own], "answers.parquet").select("f1", "em")
            for source, own in groupby(entries, self.source_of)
        ).collect()

    def has_text(self, entry: RunEntry, role: roles.Role[Metadata], name: str) -> bool:
        return self.source_of(entry).has_text(entry.stages[role], name)

    def has_answers(self, entry: RunEntry, stage: str, split: str) -> bool:
        """Their text, which a published run lacks."""
        return self.has_text(entry, roles.score(stage, split), "answers.parquet")

    def source_of(self, entry: RunEntry) -> Source:
        return self.other_sources.get(entry.run, self.source)


def scored_stages(entry: RunEntry) -> Iterator[tuple[str, str, Record[ScoreMetadata]]]:
    """The stage, the split and the record of each of a finished run's scores."""
    for stage in STAGES if entry.status in SCORED else ():
        for split in SPLITS:
            if record := entry.stages.get(roles.score(stage, split)):
                yield stage, split, record


def curve_phases(entry: RunEntry) -> list[roles.Role[TrainingMetadata]]:
    return [role for role, r in entry.stages.fitted.items() if "curves.parquet" in r.files]


def load_results(folder: str | Path) -> Results:
    """Open a study's output folder, finished or not, or a published copy."""
    ledger = Ledger(folder)
    return Results(ledger.folder, ledger.manifest(), *ledger.entries(), open_source(ledger))


def open_source(ledger: Ledger) -> Source:
    source = Source(Store(uri) if (uri := ledger.store_uri()) else None, ledger.published)
    if source.store:
        source.store.exists()
    return source


def combine(studies: Sequence[Results], folder: str | Path) -> Results:
    """Several studies as one, whose report goes to `folder`. The first names the reference."""
    manifest, entries, trials, sources = merge(studies)
    return Results(Path(folder), manifest, entries, trials, studies[0].source, sources)


def _identity(entry: RunEntry) -> dict[str, object]:
    return entry.model_dump(include=set(_RUN)) | {"search": entry.trial is not None}


def _literals(values: Mapping[str, object]) -> dict[str, pl.Expr]:
    return {name: pl.lit(value) for name, value in values.items()}


def _as_text(*names: str) -> pl.Schema:
    return pl.Schema(dict.fromkeys(names, pl.String))


def _stack(frames: Iterable[pl.LazyFrame], schema: Schema) -> pl.DataFrame:
    columns = [pl.col(name).cast(dtype) for name, dtype in schema.items()]
    parts = (frame.select(columns) for frame in frames)
    return pl.concat([pl.LazyFrame(schema=schema), *parts]).collect()


def _column(name: str, values: list[object]) -> pl.Series:
    """A setting's column. Lists, and values of mixed kinds, become JSON text."""
    kinds = {type(value) for value in values if value is not None}
    if kinds == {int, float}:
        return pl.Series(name, values, dtype=pl.Float64)
    if kinds in ({int}, {float}, {bool}):
        return pl.Series(name, values)
    texts = [v if v is None or isinstance(v, str) else json.dumps(v) for v in values]
    return pl.Series(name, texts, dtype=pl.String)
