"""Packing a study's rows, without any text, so that a published copy needs no store."""

import json
import lzma
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import polars as pl

from harness.analysis.clusters import QUESTION_TEXT
from harness.analysis.ensembles import all_ensembles
from harness.analysis.results import Results, curve_phases, scored_stages
from harness.analysis.sources import ENSEMBLES, packed_name
from harness.settings import SCORED_SPLITS, SPLITS
from harness.store import roles
from harness.store.entries import SCORED, RunEntry
from harness.store.files import replacing, write_text
from harness.store.ledger import JOURNAL, LINES, MANIFEST, as_lines
from harness.store.metadata import Metadata

Part = tuple[roles.Role[Metadata], str, str | None]
"""A stage's role, the name of one of its files, and the split that this is about."""


def pack(results: Results, folder: Path, journal: bytes | None) -> None:
    frames: defaultdict[str, dict[str, pl.LazyFrame]] = defaultdict(dict)
    for entry in (entry for entry in results.entries if entry.status in SCORED):
        for role, name, split in _parts(entry):
            if (digest := entry.stages[role].files[name].digest) not in frames[name]:
                frames[name][digest] = _rows(results, entry, (role, name, split))
    # All is read before anything is written, since the rows may come from this very folder.
    tables = {
        name: pl.concat(rows.with_columns(file=pl.lit(d)) for d, rows in own.items()).collect()
        for name, own in frames.items()
    }
    ensembles = all_ensembles(results)
    for name, table in tables.items():
        with replacing(folder / packed_name(name)) as draft:
            table.write_parquet(draft, compression_level=19, statistics=False)
    if ensembles:
        write_text(folder / ENSEMBLES, json.dumps(ensembles))
    packed = {LINES: as_lines([*results.entries, *results.trial_entries]).encode()}
    for name, content in (packed | ({JOURNAL: journal} if journal else {})).items():
        with replacing(folder / f"{name}.xz") as draft:
            draft.write_bytes(lzma.compress(content))
    manifest = results.manifest.model_copy(update={"store": "", "wandb": None})
    write_text(folder / MANIFEST, manifest.model_dump_json(indent=2))


def _parts(entry: RunEntry) -> Iterator[Part]:
    for split in (split for split in SPLITS if roles.questions(split) in entry.stages):
        yield roles.questions(split), "questions.arrow", split
        if roles.types(split) in entry.stages:
            yield roles.types(split), "types.parquet", split
    for stage, split, _ in scored_stages(entry):
        yield roles.score(stage, split), "answers.parquet", split
    for phase in curve_phases(entry):
        yield phase, "curves.parquet", None
    if (probe := entry.stages.get(roles.PROBE)) and "guesses.parquet" in probe.files:
        yield roles.PROBE, "guesses.parquet", None


def _rows(results: Results, entry: RunEntry, part: Part) -> pl.LazyFrame:
    role, name, split = part
    rows = results.scan(entry, role, name)
    if name == "curves.parquet":
        return rows.select(
            pl.col("step").cast(pl.Int32), "metric", pl.col("value").cast(pl.Float32)
        )
    if split is None:
        # Cut down, so that no guess becomes a sure one.
        confidence = (pl.col("confidence").round(9) * 100 + 1e-9).floor() / 100
        return rows.select(pl.col("type", "guess").cast(pl.String), confidence.round(2))
    if name != "questions.arrow":
        asked = entry.stages[roles.questions(split)].files["questions.arrow"].digest
        own = pl.col("type").cast(pl.String) if name == "types.parquet" else pl.col("f1", "em")
        return rows.select(own, questions=pl.lit(asked))
    # A question's text becomes the number of its first row. A split that is not scored keeps only
    # its domains and types.
    clusters = results.clusters_of(entry, split).with_row_index("row")
    is_scored = pl.lit(split in SCORED_SPLITS)
    return clusters.lazy().select(
        pl.col("domain").cast(pl.String),
        passage=pl.when(is_scored).then(pl.col("passage").cast(pl.Int32)),
        id=pl.when(is_scored).then(pl.col("id").cast(pl.String)),
        question=pl.when(is_scored).then(pl.min("row").over(QUESTION_TEXT)),
        type=rows.select(pl.col("type").cast(pl.String)).collect().to_series(),
    )
