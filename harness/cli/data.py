"""`harness data check` and `harness score`: working on files, with no model."""

import csv
import io
import json
import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from rich.table import Column, Table

from harness.cli.console import console, say
from harness.data.formats import read_values
from harness.data.questions import COUNTS, Questions, from_sources, write_questions
from harness.data.sources import Source, sources_of, split_folders, split_sources
from harness.data.suites import SUITES
from harness.errors import InputError
from harness.settings import SPLITS, earlier_splits
from harness.store.files import write_text

Counts = dict[str, dict[str, Any]]


@contextmanager
def opened(sources: Sequence[Source]) -> Iterator[tuple[Questions, Counts]]:
    with tempfile.TemporaryDirectory() as folder:
        counts = write_questions(from_sources(sources), Path(folder))
        yield (
            Questions.open(Path(folder)),
            {d: c.model_dump(include=set(COUNTS)) for d, c in counts.items()},
        )


def check(path: str) -> dict[str, Any]:
    """Counts for a file, a folder of files, a folder of splits or a suite."""
    is_suite = path in SUITES or split_folders(Path(path))
    sources = split_sources(path, Path()) if is_suite else {"all": sources_of(path, Path())}
    splits: dict[str, Counts] = {}
    tables: dict[str, Questions] = {}
    with ExitStack() as scope:
        for split, files in sources.items():
            tables[split], splits[split] = scope.enter_context(opened(files))
        for split, questions in tables.items():
            before = earlier_splits(split) if split in SPLITS else ()
            leaks = questions.leaked(tables[name] for name in before if name in tables)
            for domain, count in questions.count_by_domain(leaks).items():
                splits[split][domain]["leaks"] = count
    rows = [counts for domains in splits.values() for counts in domains.values()]
    return {name: sum(row[name] for row in rows) for name in (*COUNTS, "leaks")} | {
        "splits": splits
    }


def print_counts(counts: dict[str, Any]) -> None:
    names = ("questions", "passages", "labelled", "repaired", "no_span", "leaks")
    columns = [Column(name, justify="right") for name in names]
    places = "split", Column("domain", overflow="fold")
    table = Table(*places, *columns, box=None, padding=(0, 1, 0, 0), pad_edge=False)
    for split, domains in counts["splits"].items():
        for domain, row in domains.items():
            table.add_row(split, domain, *(f"{row[name]:,}" for name in names))
    console().print(table)
    say("repaired: the offset missed its text, which was found nearby.")
    say("no_span: the answer has no sure place in its context, so it is scored but not trained on.")
    say("leaks: an earlier split has the same question and context.")


def unique_ids(questions: Questions, path: Path) -> list[str]:
    ids: list[str] = questions.table["id"].to_pylist()
    if len(set(ids)) < len(ids):
        twice = Counter(ids).most_common(1)[0][0]
        raise InputError(f"{path}: two domains use the id {twice!r}, and predictions go by id.")
    return ids


def score(data: Path, predictions: Path) -> dict[str, Any]:
    """The mean over questions, and each domain's. A missing prediction scores 0."""
    answers = read_predictions(predictions)
    with opened(sources_of(str(data), Path())) as (questions, _):
        ids = unique_ids(questions, data)
        if answers and answers.keys().isdisjoint(ids):
            raise InputError(
                f"none of the ids in {predictions}, such as {next(iter(answers))!r}, is in {data}. "
                "Is it the right split?"
            )
        scores = questions.score([answers.get(name) for name in ids])
        domains = questions.by_domain(scores)
    if not domains:
        raise InputError(f"{data} has no answers, so it cannot be scored.")
    labelled = ~np.isnan(scores[:, 0])
    f1, em = scores[labelled].mean(axis=0).tolist()
    missing = sum(name not in answers for name, has in zip(ids, labelled, strict=True) if has)
    return {
        "f1": f1,
        "em": em,
        "questions": int(labelled.sum()),
        "missing": missing,
        "domains": {name: vars(score) for name, score in domains.items()},
    }


def read_predictions(path: Path) -> dict[str, str | None]:
    """A JSON object of id to answer, or the course's `Id,Predicted` CSV."""
    answers: dict[str, str | None] = {}
    for place, value in read_values(path, columns=("id", "predicted")):
        if not isinstance(value, dict) or any(isinstance(a, dict | list) for a in value.values()):
            raise InputError(f"{path} must be a JSON object of id to answer text.")
        is_row = {"id", "predicted"} <= value.keys()
        for name, answer in [(value["id"], value["predicted"])] if is_row else value.items():
            if (name := str(name).strip()) in answers:
                raise InputError(f"{path}, {place}: {name!r} has a second prediction.")
            answers[name] = None if answer is None else str(answer)
    return answers


def write_predictions(answers: dict[str, str], path: Path) -> None:
    text = io.StringIO()
    if path.suffix.lower() == ".csv":
        rows = [("Id", "Predicted"), *sorted(answers.items())]
        csv.writer(text, lineterminator="\n").writerows(rows)
    else:
        json.dump(answers, text, ensure_ascii=False, indent=0)
    write_text(path, text.getvalue())
