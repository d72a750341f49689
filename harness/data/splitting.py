"""Cutting questions into splits, so that no passage and no question's text is in two of them."""

from collections.abc import Collection, Iterator, Mapping

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from harness.data.questions import Questions, comparable
from harness.errors import InputError, unknown
from harness.model.metrics import NO_ANSWER
from harness.model.windows import Ints
from harness.notes import note

_UNASSIGNED, _TRAIN, _VAL, _TEST = range(4)
_LARGEST_GROUP = 0.25
"""Of a domain. A generic question that joins more of it than this is not kept together."""


def cut(
    questions: Questions, new: Collection[str], sizes: Mapping[str, float], seed: int
) -> dict[str, Ints]:
    """By split, its rows. `sizes` are those of `id_val`, `ood_train` and `ood_val` in each domain:
    below 1 a share, and else a count. `id_train` and `ood_test` get the rest."""
    domain, names = questions.domains
    for name in set(new) - set(names):
        raise unknown("domain for --ood:", name, names)
    group = _groups(questions)
    order, role = (
        np.random.default_rng(seed).permutation(group.max() + 1),
        np.zeros(group.max() + 1, int),
    )
    found: dict[str, list[Ints]] = {}
    for name in sorted(names, key=lambda name: name not in new):
        rows = np.flatnonzero(domain == names.index(name))
        counts = np.bincount(group[rows], minlength=len(role))
        parts = {"id_val": _VAL, "id_train": _TRAIN}
        parts = {"ood_train": _TRAIN, "ood_val": _VAL, "ood_test": _TEST} if name in new else parts
        for split, part in parts.items():
            free = order[(counts[order] > 0) & (role[order] == _UNASSIGNED)]
            if (size := sizes.get(split)) is not None:
                wanted = (size * len(rows) if size < 1 else size) - counts[role == part].sum()
                free = free[np.cumsum(counts[free]) - counts[free] < wanted]
            role[free] = part
            own = rows[role[group[rows]] == part]
            if not len(own) and size != 0:
                raise InputError(
                    f"{name} has nothing left for {split}: its {len(rows):,} questions are in "
                    f"{np.count_nonzero(counts):,} groups that share no passage and no question. "
                    "Ask for smaller splits."
                )
            found.setdefault(split, []).append(own)
        if name not in new and (lost := counts[role == _TEST].sum()):
            note(f"{lost:,} of {name}'s questions overlap with ood_test, and are left out.")
    return {
        split: rows for split, own in found.items() if len(rows := np.sort(np.concatenate(own)))
    }


def sample(questions: Questions, most: int, seed: int) -> Ints:
    """Whole passages at random, until each domain has at least so many questions."""
    domain, passage = questions.domains[0], questions.numbers("passage")
    ranked = np.lexsort(
        (np.random.default_rng(seed).permutation(passage.max() + 1)[passage], domain)
    )
    place = np.arange(len(ranked)) - np.searchsorted(domain[ranked], domain[ranked])
    return np.flatnonzero(np.isin(passage, passage[ranked[place < most]]))


def _groups(questions: Questions) -> Ints:
    """[Q] connected by passages and by questions' texts, case and spacing aside."""
    passage = _numbered(questions.contexts)[questions.numbers("passage")]
    asked = questions.table["question"].to_pylist()
    text, domain = _numbered(asked), questions.domains[0]
    passages_of = np.bincount(np.unique([text, passage], axis=1)[0])[text]
    most = int(passages_of.max())
    while True:
        group = _connected(passage, text, passages_of <= most)
        cells, sizes = np.unique([domain, group], axis=1, return_counts=True)
        if most == 1 or (sizes / np.bincount(domain)[cells[0]]).max() <= _LARGEST_GROUP:
            break
        most = max(min(most // 2, int(passages_of[passages_of < most].max(initial=1))), 1)
    if (generic := passages_of > most).any():
        note(
            f"{len(np.unique(text[generic])):,} questions are asked of too many passages to keep "
            f"them in one split, such as {asked[passages_of.argmax()]!r}."
        )
    return group


def _connected(passage: Ints, text: Ints, links: NDArray[np.bool_]) -> Ints:
    size = passage.max() + text.max() + 2
    edges = np.ones(links.sum()), (passage[links], passage.max() + 1 + text[links])
    labels = connected_components(coo_array(edges, shape=(size, size)), directed=False)[1]
    return np.unique(labels[passage], return_inverse=True)[1]


def _numbered(texts: list[str]) -> Ints:
    numbers: dict[str, int] = {}
    return np.array([numbers.setdefault(comparable(t), len(numbers)) for t in texts])


def as_rows(questions: Questions, rows: Ints, languages: list[str]) -> Iterator[dict[str, object]]:
    """Rows that are read as these very questions again, with each span as it was found."""
    for row, language in zip(
        questions.table.take(rows).to_pylist(), np.take(languages, rows), strict=True
    ):
        context, start, end = (
            questions.contexts[row["passage"]],
            row["answer_start"],
            row["answer_end"],
        )
        is_impossible = row["answers"] == [NO_ANSWER]
        found: dict[str, object] = {
            name: row[name] for name in ("id", "domain", "question", "type")
        } | {
            "context": context,
            "answers": [] if is_impossible else row["answers"],
            "is_impossible": is_impossible or None,
            "language": None if language == "en" else str(language),
        }
        if start >= 0:
            span = {"text": context[start:end], "char_spans": [[start, end - 1]]}
            found["detected_answers"] = [span]
        yield {name: value for name, value in found.items() if value is not None}
