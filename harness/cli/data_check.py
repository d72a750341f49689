"""`harness data check`: what a file, a folder or a suite holds, counted with no model."""

import re
from contextlib import ExitStack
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
_LEGEND = {
    "repaired": "the offset missed its text, which was found nearby.",
    "no_span": "the answer has no sure place in its context, or is whole in no window of the "
    "default size, so it is scored but not trained on.",
    "too_long": f"every answer has over {Settings.max_answer_tokens} words and marks, so no model "
    "can give it unless max_answer_tokens is raised.",
    "leaks": "an earlier split has the same question and context.",
}


def check(path: str, unanswerable: bool = False) -> tuple[Splits, dict[str, str]]:
    """The counts, and the language of each domain that is not English."""
    has_splits = is_suite(path, Path()) or split_folders(Path(path))
    sources = split_sources(path, Path()) if has_splits else {"all": sources_of(path, Path())}
    splits: Splits = {}
    languages: dict[str, str] = {}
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
            splits[split] = {
                name: counts.model_dump(exclude={"sources", "language"})
                | {"no_span": counts.no_span + unwindowed[name]}
                | {"too_long": too_long[name], "leaks": leaks[name]}
                for name, counts in domains.items()
            }
            languages |= {d: c.language for d, c in domains.items() if c.language != ENGLISH}
    return splits, languages


def totals(splits: Splits) -> Counts:
    rows = [counts for domains in splits.values() for counts in domains.values()]
    return {name: sum(row[name] for row in rows) for name in rows[0]}


def print_counts(splits: Splits, languages: dict[str, str]) -> None:
    unanswerable = ["unanswerable"] if totals(splits)["unanswerable"] else []
    names = ("questions", "passages", "labelled", *unanswerable, *_LEGEND)
    columns = [Column(name, justify="right", overflow="fold") for name in names]
    places = Column("split", no_wrap=True), Column("domain", overflow="fold")
    table = Table(*places, *columns, box=None, padding=(0, 1, 0, 0), pad_edge=False)
    for split, domains in splits.items():
        for domain, row in domains.items():
            cells = {name: f"{row[name]:,}" for name in names}
            if row["too_long"]:
                cells["too_long"] += f" ({row['too_long'] / row['questions']:.1%})"
            table.add_row(split, domain, *cells.values())
    console().print(table)
    for name, meaning in _LEGEND.items():
        say(f"{name}: {meaning}")
    if languages:
        say(scoring_rules(languages))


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
