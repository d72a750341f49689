"""`harness data check`: what a file, a folder or a suite holds, counted with no model."""

import re
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from rich.table import Column, Table

from harness.cli.console import console, say
from harness.data.questions import Questions, opened
from harness.data.sources import is_suite, sources_of, split_folders, split_sources
from harness.model.languages import scoring_rules
from harness.model.metrics import ENGLISH, UNSPACED
from harness.model.windows import Ints
from harness.settings import SPLITS, Settings, Windowing, earlier_splits

Counts = dict[str, int]
Splits = dict[str, dict[str, Counts]]
"""By split and domain."""

_PIECES = re.compile(rf"[^\W{UNSPACED}]+|\S")
"""Words and marks. A tokenizer makes at least one token of each."""
_NAMED = 10
_LEGEND = {
    "repaired": "the offset missed its text, which was found nearby.",
    "no_span": "the answer has no sure place in its context, or is whole in no window of the "
    "default size, so it is scored but not trained on.",
    "too_long": f"every answer has over {Settings.max_answer_tokens} words and marks, so no model "
    "can give it unless max_answer_tokens is raised.",
    "leaks": "an earlier split has the same question and context.",
}


@dataclass(frozen=True)
class Checked:
    splits: Splits = field(default_factory=dict)
    languages: dict[str, str] = field(default_factory=dict)
    """Of each domain that is not English."""
    unplaced: list[dict[str, str]] = field(default_factory=list)
    """The questions whose answers have no sure place in their contexts."""

    @property
    def totals(self) -> Counts:
        rows = [counts for domains in self.splits.values() for counts in domains.values()]
        return {name: sum(row[name] for row in rows) for name in rows[0]}


def check(path: str, unanswerable: bool = False) -> Checked:
    has_splits = is_suite(path, Path()) or split_folders(Path(path))
    sources = split_sources(path, Path()) if has_splits else {"all": sources_of(path, Path())}
    found = Checked()
    with ExitStack() as scope:
        read = {
            split: scope.enter_context(opened(files, unanswerable=unanswerable))
            for split, files in sources.items()
        }
        for split, (questions, domains) in read.items():
            before = earlier_splits(split) if split in SPLITS else ()
            too_long, unwindowed = map(questions.count_by_domain, _long_answers(questions))
            leaks = questions.count_by_domain(
                questions.leaked(read[s][0] for s in before if s in read)
            )
            found.splits[split] = {
                name: counts.model_dump(exclude={"sources", "language"})
                | {"no_span": counts.no_span + unwindowed[name]}
                | {"too_long": too_long[name], "leaks": leaks[name]}
                for name, counts in domains.items()
            }
            found.languages.update(
                (name, own.language) for name, own in domains.items() if own.language != ENGLISH
            )
            found.unplaced.extend(_unplaced(questions, split))
    return found


def print_counts(found: Checked) -> None:
    unanswerable = ["unanswerable"] if found.totals["unanswerable"] else []
    names = ("questions", "passages", "labelled", *unanswerable, *_LEGEND)
    columns = [Column(name, justify="right", overflow="fold") for name in names]
    places = Column("split", no_wrap=True), Column("domain", overflow="fold")
    table = Table(*places, *columns, box=None, padding=(0, 1, 0, 0), pad_edge=False)
    for split, domains in found.splits.items():
        for domain, row in domains.items():
            cells = {name: f"{row[name]:,}" for name in names}
            if row["too_long"]:
                cells["too_long"] += f" ({row['too_long'] / row['questions']:.1%})"
            table.add_row(split, domain, *cells.values())
    console().print(table)
    for name, meaning in _LEGEND.items():
        say(f"{name}: {meaning}")
    if found.languages:
        say(scoring_rules(found.languages))
    for q in found.unplaced[:_NAMED]:
        place = q["domain"] if q["split"] == "all" else f"{q['split']}/{q['domain']}"
        say(f"No span in {place}: {q['answer']!r}, for {q['question']!r} (id {q['id']!r}).")
    if rest := found.unplaced[_NAMED:]:
        say(f"--json lists those and {len(rest):,} more.")


def _unplaced(questions: Questions, split: str) -> Iterator[dict[str, str]]:
    spanless = questions.table.filter(questions.numbers("answer_start") < 0)
    for row in spanless.select(["domain", "id", "question", "answers"]).to_pylist():
        if any(answers := row.pop("answers")):
            yield {"split": split, **row, "answer": answers[0]}


def _long_answers(questions: Questions) -> tuple[Ints, Ints]:
    """The rows whose answers are too long to be given, and those too long to be trained on."""
    shape, limit, too_long, unwindowed = Windowing(), Settings.max_answer_tokens, [], []

    def pieces(text: str) -> int:
        return len(_PIECES.findall(text))

    columns = (questions.numbers(name) for name in ("passage", "answer_start", "answer_end"))
    for row, (golds, passage, start, end) in enumerate(zip(questions.golds, *columns, strict=True)):
        if golds and all(len(gold) > limit and pieces(gold) > limit for gold in golds):
            too_long.append(row)
        if end - start > shape.stride:
            context, asked = questions.contexts[passage], questions.table["question"][row].as_py()
            room = shape.length - 3 - min(pieces(asked), shape.question_tokens)
            if pieces(context[:start]) % (room - shape.stride) + pieces(context[start:end]) > room:
                unwindowed.append(row)
    return np.array(too_long, int), np.array(unwindowed, int)
