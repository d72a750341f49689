"""Finding the characters to train on. No offset is trusted until it is checked against its text."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from harness.model.metrics import words

_LETTERS = re.compile(r"[^\W_]")
_SHIFTS = sorted(range(-8, 9), key=abs)[1:]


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
    for find in (_as_given, _shifted, _searched):
        for mention in mentions:
            if span := find(context, mention):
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


def _shifted(context: str, mention: Mention) -> Span | None:
    """The same span a few characters away, as after white space was stripped from the context."""
    if mention.start is None or mention.end is None:
        return None
    for shift in _SHIFTS:
        start, end = mention.start + shift, mention.end + shift
        is_trim = context[start:end] == context[start:end].strip()
        fits = is_trim and _stands_alone(context, start, end)
        if fits and (span := _as_given(context, Mention(mention.text, start, end))):
            return span._replace(repaired=True)
    return None


def _searched(context: str, mention: Mention) -> Span | None:
    text, claimed = mention.text.strip(), mention.start
    exact = list(_occurrences(context, text))
    found = [span for span in exact if _stands_alone(context, *span)]
    if claimed is not None or not found:
        loose = (match.span() for match in _loosely(text).finditer(context))
        inside = {position for start, end in found for position in range(start, end)}
        found += [span for span in loose if span[0] not in inside]
    # Scripts that are written without spaces have no word boundaries to go by.
    if not (found := found or ([] if text.isascii() else exact)):
        return None
    if claimed is None:
        return Span(*found[0])
    # Offsets drift when text is stripped or re-encoded, so a clearly nearest match is the one.
    found.sort(key=lambda span: abs(span[0] - claimed))
    if len(found) > 1 and abs(found[1][0] - claimed) < 3 * abs(found[0][0] - claimed):
        return None
    return Span(*found[0], repaired=True)


def _occurrences(context: str, text: str) -> Iterator[tuple[int, int]]:
    start = context.find(text)
    while start >= 0:
        yield start, start + len(text)
        start = context.find(text, start + 1)


def _stands_alone(context: str, start: int, end: int) -> bool:
    return not (context[start - 1 : start].isalnum() or context[end : end + 1].isalnum())


def _loosely(text: str) -> re.Pattern[str]:
    """Matches the same letters and digits, whatever the case and whatever lies between them."""
    letters = r"[\W_]{0,5}".join(map(re.escape, _LETTERS.findall(text))) or "(?!)"
    return re.compile(rf"(?<![^\W_]){letters}(?![^\W_])", re.IGNORECASE)


def _essence(text: str) -> str:
    return "".join(_LETTERS.findall("".join(words(text.replace("-", " ")))))
