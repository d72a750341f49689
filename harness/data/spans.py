"""Finding the characters to train on. No offset is trusted until it is checked against its text."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from harness.qa.metrics import words

_LETTERS = re.compile(r"[^\W_]")


class Mention(NamedTuple):
    """An answer, and where the file says that it stands."""

    text: str
    start: int | None = None
    end: int | None = None


class Span(NamedTuple):
    start: int
    end: int
    repaired: bool = False


def locate(context: str, mentions: Sequence[Mention]) -> Span | None:
    """The first mention that is where the file says, or else the first that can be found."""
    for mention in mentions:
        if span := _as_given(context, mention):
            return span
    for mention in mentions:
        if span := _searched(context, mention):
            return span
    return None


def _as_given(context: str, mention: Mention) -> Span | None:
    text, start, end = mention
    if start is None or start < 0:
        return None
    if context.startswith(text, start):
        return Span(start, start + len(text))
    # Gold strings often differ from their span in case, spacing, punctuation or an article.
    if end is not None:
        same = _essence(context[start:end]) == _essence(text) != ""
        return Span(start, min(end, len(context))) if same else None
    match = _loosely(text).match(context, start)
    return Span(*match.span()) if match else None


def _searched(context: str, mention: Mention) -> Span | None:
    text = mention.text.strip()
    found = _whole_words(context, text) or [m.span() for m in _loosely(text).finditer(context)]
    # Scripts that are written without spaces have no word boundaries to go by.
    if not found and not text.isascii():
        found = [m.span() for m in re.finditer(re.escape(text), context)]
    if not found:
        return None
    if (claimed := mention.start) is None:
        return Span(*found[0])
    # Offsets drift when text is stripped or re-encoded, so a clearly nearest match is the one.
    found.sort(key=lambda span: abs(span[0] - claimed))
    if len(found) > 1 and abs(found[1][0] - claimed) < 3 * abs(found[0][0] - claimed):
        return None
    return Span(*found[0], repaired=True)


def _whole_words(context: str, text: str) -> list[tuple[int, int]]:
    spans, start = [], context.find(text)
    while start >= 0:
        end = start + len(text)
        if not (context[start - 1 : start].isalnum() or context[end : end + 1].isalnum()):
            spans.append((start, end))
        start = context.find(text, start + 1)
    return spans


def _loosely(text: str) -> re.Pattern[str]:
    """Matches the same letters and digits, whatever the case and whatever lies between them."""
    letters = r"[\W_]{0,5}".join(map(re.escape, _LETTERS.findall(text))) or "(?!)"
    return re.compile(rf"(?<![^\W_]){letters}(?![^\W_])", re.IGNORECASE)


def _essence(text: str) -> str:
    return "".join(_LETTERS.findall("".join(words(text.replace("-", " ")))))
