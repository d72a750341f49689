"""SQuAD-style, MRQA and flat rows, as one kind of question."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path

from harness.data.answers import (
    Malformed,
    Row,
    as_text,
    detected_answers,
    gold_answers,
    is_blank,
    unread_answers,
    with_plain_names,
)
from harness.data.formats import MAX_CONTEXT_CHARACTERS, read_values
from harness.data.sources import Source
from harness.data.spans import Mention
from harness.errors import InputError
from harness.model.metrics import NO_ANSWER

_Place = tuple[str, ...]
_TRUE = ("true", "t", "yes", "y", "1", "1.0")


@dataclass(frozen=True, slots=True)
class Question:
    place: str
    id: str | None
    context: str
    text: str
    answers: list[str]
    """The gold strings, each once: none if unlabelled, and `NO_ANSWER` if unanswerable."""
    mentions: list[Mention]
    domain: str | None
    type: str | None
    language: str | None = None
    other_id: str | None = None
    """Its `question_id`, which is often not unique, and so only tells rows apart."""
    unread: str | None = None
    """If it has no answers, a field that seems to hold them."""


def from_sources(
    sources: Sequence[Source], needs_answers: bool = True, unanswerable: bool = False
) -> Iterator[Question]:
    """The sources' questions, each with its domain. A file is labelled wholly or not at all.

    With `unanswerable`, a labelled file's questions without answers are that.
    """
    has_questions = set()
    for source in sources:
        first: dict[bool, Question] = {}
        questions = read_questions(source.path)
        for question in _empty_as_unanswerable(questions) if unanswerable else questions:
            first.setdefault(bool(question.answers), question)
            if needs_answers and question.unread:
                raise InputError(
                    f"{question.place}: the question has no `answers`, but it has the field "
                    f"`{question.unread}`. If that holds them, rename it; if not, remove it."
                )
            if len(first) == 2:
                raise InputError(
                    f"{first[False].place}: question {first[False].id or first[False].text!r} has "
                    "no answer, though others in the file do. If it is unanswerable, give it "
                    "`is_impossible: true`, or set `unanswerable: true` in the study "
                    "(--unanswerable on the command line)."
                )
            domain = source.name if source.named else question.domain or source.name
            yield replace(question, domain=domain)
            has_questions.add(source.name)
    for source in sources:
        if source.name not in has_questions:  # One of several shards may well be empty.
            raise InputError(f"{source.path} holds no questions.")


def _empty_as_unanswerable(questions: Iterator[Question]) -> Iterator[Question]:
    """A file without any answer stays unlabelled."""
    leading = []
    for question in questions:
        leading.append(question)
        if question.answers:
            for each in chain(leading, questions):
                yield each if each.answers else replace(each, answers=[NO_ANSWER], unread=None)
            return
    yield from leading


def read_questions(path: Path) -> Iterator[Question]:
    for place, value in read_values(path):
        for inner, passage, row in _rows(value, ()):
            where = ", ".join(part for part in (str(path), place, *inner) if part)
            try:
                yield _question(where, passage, row)
            except Malformed as error:
                raise InputError(f"{where}: {error}.") from None


def _rows(value: object, place: _Place) -> Iterator[tuple[_Place, Row, object]]:
    """Each question's place, the object that holds its context, and its own object."""
    if isinstance(value, list):
        for number, item in enumerate(value, 1):
            yield from _rows(item, (*place, f"item {number}"))
        return
    fields = with_plain_names(value) if isinstance(value, dict) else {}
    if isinstance(questions := fields.get("qas"), list):
        for number, row in enumerate(questions, 1):
            yield (*place, f"question {number}"), fields, row
    elif isinstance(paragraphs := fields.get("paragraphs"), list):
        for number, paragraph in enumerate(paragraphs, 1):
            yield from _rows(paragraph, (*place, f"paragraph {number}"))
    elif isinstance(fields.get("data"), list):
        yield from _rows(fields["data"], place)
    elif "header" not in fields or "context" in fields:
        yield place, fields, value


def _question(place: str, passage: Row, given: object) -> Question:
    if not isinstance(given, dict):
        raise Malformed(f"expected an object with `context` and `question`, not {given!r:.40}")
    row = with_plain_names(given)
    context, text = _text(passage, "context"), _text(row, "question")
    if len(context) > MAX_CONTEXT_CHARACTERS:
        raise Malformed(f"the context is over the limit of {MAX_CONTEXT_CHARACTERS:,} characters")
    if not text.strip():
        raise Malformed("the question is empty")
    name = _label(row, "id", "qid")
    try:
        golds = gold_answers(row, context)
        mentions = detected_answers(row) or golds
    except (KeyError, TypeError, ValueError, IndexError, RecursionError):
        raise Malformed(
            f"cannot read the answers of question {name or text!r}. Each needs its `text`, and "
            "may have one `answer_start`: a whole number of characters into the context"
        ) from None
    # Whatever stands as the answer of such a question is SQuAD 2.0's plausible one.
    is_impossible = str(row.get("is_impossible")).strip().lower() in _TRUE
    return Question(
        place=place,
        id=name,
        context=context,
        text=text.strip(),
        answers=[NO_ANSWER]
        if is_impossible
        else list(dict.fromkeys(gold.text for gold in golds or mentions)),
        mentions=[] if is_impossible else mentions,
        domain=_label(row, "domain", "subset") or _label(passage, "domain", "subset"),
        type=_label(row, "question_type", "type"),
        language=_label(row, "language", "lang") or _label(passage, "language", "lang"),
        other_id=_label(row, "question_id"),
        unread=None if mentions or is_impossible else unread_answers(row),
    )


def _text(row: Row, name: str) -> str:
    value = row.get(name)
    if not isinstance(value, str):
        found = f"it is {value!r:.40}" if name in row else f"the fields are {', '.join(row)}"
        hint = '. In pandas, save with orient="records"' if isinstance(value, dict) else ""
        raise Malformed(f"`{name}` must be text, but {found}{hint}")
    return value


def _label(row: Row, *names: str) -> str | None:
    for name in names:
        if not is_blank(row.get(name)):
            return as_text(row[name]).strip()
    return None
