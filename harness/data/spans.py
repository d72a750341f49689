"""Finding the characters to train on. No offset is trusted until it is checked against its text."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from harness.model.metrics import UNSPACED, words

_LETTERS = re.compile(r"[^\W_]")
_WORD_GOES_ON = re.compile(rf"[^\W_{UNSPACED}]")
_UNSPACED = re.compile(f"[{UNSPACED}]")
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
    for find in (_as_given, _shifted, _recounted, _searched):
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
    return next((Span(*span) for span in _loosely(context, text) if span[0] == start), None)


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


def _recounted(context: str, mention: Mention) -> Span | None:
    """An offset in bytes, in JavaScript's UTF-16 units, or in text with other line ends."""
    text, claimed, _ = mention
    if claimed is None:
        return None
    found = set()
    for start, end in _occurrences(context, text):
        before = context[:start]
        crlf, lf = before.count("\r\n"), before.count("\n")
        utf8, utf16 = (len(before.encode(code, "replace")) for code in ("utf-8", "utf-16-le"))
        if claimed in (utf8, utf16 // 2, start - crlf, start - crlf + lf):
            found.add(Span(start, end, repaired=True))
        if start - crlf > claimed:
            break
    return found.pop() if len(found) == 1 else None


def _searched(context: str, mention: Mention) -> Span | None:
    text, claimed = mention.text.strip(), mention.start
    exact = list(_occurrences(context, text))
    found = [span for span in exact if _stands_alone(context, *span)]
    if claimed is not None or not found:
        loose = _loosely(context, text)
        inside = {position for start, end in found for position in range(start, end)}
        found += [span for span in loose if span[0] not in inside]
    # Some scripts, such as Arabic, join articles and particles to their word.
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
    """In a script without spaces, a word may begin or end at any character."""
    ends = (start, start - 1), (end - 1, end)
    return not any(
        outer >= 0 and _WORD_GOES_ON.match(context, outer) and not _UNSPACED.match(context, inner)
        for inner, outer in ends
    )


def _loosely(context: str, text: str) -> Iterator[tuple[int, int]]:
    """Whole words of the same letters and digits, whatever their case and what lies between."""
    letters = r"[\W_]{0,5}".join(map(re.escape, _LETTERS.findall(text))) or "(?!)"
    pattern, position = re.compile(letters, re.IGNORECASE), 0
    while match := pattern.search(context, position):
        is_whole = _stands_alone(context, *match.span())
        position = match.end() if is_whole else match.start() + 1
        if is_whole:
            yield match.span()


def _essence(text: str) -> str:
    return "".join(_LETTERS.findall("".join(words(text.replace("-", " ")))))
