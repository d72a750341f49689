"""SQuAD-style, MRQA and flat rows, as one kind of question."""

import ast
import json
import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from harness.data.formats import MAX_CONTEXT_CHARACTERS, read_values
from harness.data.spans import Mention
from harness.errors import InputError

Row = dict[str, Any]
_ANSWER_FIELDS = ("answers", "answer", "answer_text")


@dataclass(frozen=True, slots=True)
class Question:
    place: str
    id: str | None
    context: str
    text: str
    answers: list[str]
    """The gold strings, each once. Empty if the question is unlabelled."""
    mentions: list[Mention]
    domain: str | None
    type: str | None


class _Malformed(Exception):
    pass


def read_questions(path: Path) -> Iterator[Question]:
    for place, value in read_values(path):
        for inner, passage, row in _rows(value, ()):
            where = ", ".join(part for part in (str(path), place, *inner) if part)
            try:
                yield _question(where, passage, row)
            except _Malformed as error:
                raise InputError(f"{where}: {error}.") from None


def _rows(value: Any, place: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], Any, Any]]:
    """Each question's place, the object that holds its context, and its own object."""
    if isinstance(value, list):
        for number, item in enumerate(value, 1):
            yield from _rows(item, (*place, f"item {number}"))
    elif not isinstance(value, dict):
        yield place, value, value
    elif isinstance(value.get("qas"), list):
        for number, row in enumerate(value["qas"], 1):
            yield (*place, f"question {number}"), value, row
    elif isinstance(value.get("paragraphs"), list):
        for number, paragraph in enumerate(value["paragraphs"], 1):
            yield from _rows(paragraph, (*place, f"paragraph {number}"))
    elif isinstance(value.get("data"), list):
        yield from _rows(value["data"], place)
    elif "header" not in value or "context" in value:
        yield place, value, value


def _question(place: str, passage: Any, row: Any) -> Question:
    if not isinstance(row, dict):
        raise _Malformed(f"expected an object with `context` and `question`, not {row!r:.40}")
    context, text = _text(passage, "context"), _text(row, "question")
    if len(context) > MAX_CONTEXT_CHARACTERS:
        raise _Malformed(f"the context is over the limit of {MAX_CONTEXT_CHARACTERS:,} characters")
    if not text.strip():
        raise _Malformed("the question is empty")
    name = _label(row, "id", "qid")
    if row.get("is_impossible") is True:
        raise _Malformed(
            f"question {name!r} is unanswerable, as in SQuAD 2.0. Every question needs an answer "
            "in its passage: remove these, or use SQuAD 1.1"
        )
    try:
        golds = _golds(row)
        mentions = _detected(row.get("detected_answers")) or golds
    except (KeyError, TypeError, ValueError, IndexError):
        raise _Malformed(
            f"cannot read the answers of question {name!r}. Each needs its `text`, and any "
            "`answer_start` must be a whole number"
        ) from None
    return Question(
        place=place,
        id=name,
        context=context,
        text=text.strip(),
        answers=list(dict.fromkeys(gold.text for gold in golds or mentions)),
        mentions=mentions,
        domain=_label(row, "domain", "subset") or _label(passage, "domain", "subset"),
        type=_label(row, "question_type", "type"),
    )


def _text(row: Row, name: str) -> str:
    value = row.get(name)
    if not isinstance(value, str):
        found = f"it is {value!r:.40}" if name in row else f"the fields are {', '.join(row)}"
        raise _Malformed(f"`{name}` must be text, but {found}")
    return value


def _label(row: Row, *names: str) -> str | None:
    for name in names:
        if not _is_blank(row.get(name)):
            return _as_text(row[name]).strip()
    return None


def _is_blank(value: Any) -> bool:
    """Data frames spell a missing value as NaN."""
    if isinstance(value, float):
        return math.isnan(value)
    return value is None or (isinstance(value, str) and not value.strip())


def _as_text(value: Any) -> str:
    """Spreadsheets and data frames turn 17 into 17.0."""
    if isinstance(value, dict | list):
        raise _Malformed(f"expected text or a number, not {value!r:.40}")
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def _golds(row: Row) -> list[Mention]:
    answers: Any = next((row[name] for name in _ANSWER_FIELDS if row.get(name) is not None), [])
    if isinstance(row.get("answers"), str) and answers.startswith(("{", "[")):
        # A data frame saved as CSV spells its nested answers as Python or JSON.
        if "array(" in answers:
            raise _Malformed("`answers` holds printed NumPy arrays. Save as JSONL or Parquet")
        for parse in (json.loads, ast.literal_eval):
            with suppress(ValueError, SyntaxError):
                answers = parse(row["answers"])
    pairs: list[tuple[Any, Any]]
    if isinstance(answers, dict) and isinstance(answers["text"], list):
        starts = answers.get("answer_start") or [None] * len(answers["text"])
        pairs = list(zip(answers["text"], starts, strict=True))
    elif isinstance(answers, list | dict):
        listed = answers if isinstance(answers, list) else [answers]
        pairs = [
            (a["text"], a.get("answer_start")) if isinstance(a, dict) else (a, None) for a in listed
        ]
    else:
        pairs = [(answers, row.get("answer_start"))]
    return [Mention(_as_text(text), _offset(start)) for text, start in pairs if not _is_blank(text)]


def _offset(value: Any) -> int | None:
    if _is_blank(value) or str(value).lower() in ("na", "n/a", "nan", "null", "none"):
        return None
    if not (number := float(value)).is_integer():
        raise ValueError(value)
    return int(number) if number >= 0 else None


def _detected(detected: Any) -> list[Mention]:
    """MRQA's spans, whose ends are inclusive, as its files or its Hub copy lay them out."""
    if isinstance(detected, dict):
        detected = [
            {"text": text, "char_spans": zip(spans["start"], spans["end"], strict=True)}
            for text, spans in zip(detected["text"], detected["char_spans"], strict=True)
        ]
    return [
        Mention(_as_text(answer["text"]), int(start), int(end) + 1)
        for answer in detected or []
        for start, end in answer["char_spans"]
    ]
