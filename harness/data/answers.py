"""A row's answers and their offsets, under the names and in the shapes that people give them."""

import ast
import json
import math
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import lru_cache
from itertools import zip_longest

from harness.data.formats import MAX_CONTEXT_CHARACTERS, Decimal, field_name
from harness.data.spans import Mention

Row = Mapping[str, object]

_ANSWERS = re.compile(
    r"((gold|correct|true|reference|ground_truth)_)?answers?(_texts?)?|golds?|ground_truths?"
)
_FURTHER_ANSWERS = re.compile(r"answer_?\d+")
_STARTS = re.compile(
    r"(answers_)?(answers?_)?(starts?(_(char|idx|index|offset|pos|position)s?)?|offsets?)"
)
_ANSWER_LIKE = re.compile("answer|gold|label|target|span|response|truth|solution|reference|output")
_NO_OFFSET = ("na", "n/a", "#n/a", "<na>", "nan", "null", "none")
_NUMBERS = re.compile(r"-?\d[\d,]*(?:\.\d+)?%?")
_STRING = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_NUMPY = re.compile(rf"({_STRING})|,\s*dtype=[^)]*|\barray(?=\()|np\.\w+(?=\()")
# pandas escapes nothing in an array that it prints, so a backslash there could mean two things.
_PANDAS_ARRAY = re.compile(r"^<\w+Array>\s*(\[[^\\]*\])\s*Length: \d+, dtype: .*", re.DOTALL)
_NEIGHBOURS = re.compile(rf"""({_STRING}|[\d\]}})])(\s+(?=['"\d\[{{(-]))?""")


class Malformed(Exception):
    """It says what is wrong with a row. The reader adds where."""


def with_plain_names(row: Row) -> Row:
    return {field_name(name): value for name, value in row.items()} | dict(row)


def is_blank(value: object) -> bool:
    """Data frames spell a missing value as NaN."""
    if isinstance(value, float):
        return math.isnan(value)
    return value is None or (isinstance(value, str) and not value.strip())


def as_text(value: object) -> str:
    """Spreadsheets and data frames turn 17 into 17.0."""
    if not isinstance(value, str | int | float):
        hint = (
            "" if isinstance(value, dict | list) else ". Format the column as text, and retype it"
        )
        raise Malformed(f"expected text or a number, not {value!r:.40}{hint}")
    if isinstance(value, Decimal):
        return value.removesuffix(".0")
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def gold_answers(row: Row, context: str) -> list[Mention]:
    fields = _named(_ANSWERS, row)
    starts = next((row[name] for name in _named(_STARTS, row) if not is_blank(row[name])), None)
    if not fields and starts is not None:  # Annotation tools call it `text`, beside its offset.
        fields = ("text",)
    given = next((row[name] for name in fields if not is_blank(row.get(name))), None)
    mentions = _mentions(_unpacked(given, context), _unpacked(starts), context)
    for name in _named(_FURTHER_ANSWERS, row):
        mentions += _mentions(row[name], row.get(f"{name}_start"), context)
    return mentions


def detected_answers(row: Row) -> list[Mention]:
    """MRQA's spans, whose ends are inclusive, as its files or its Hub copy lay them out."""
    detected = _unpacked(row.get("detected_answers"))
    if isinstance(detected, dict):
        detected = [
            {"text": text, "char_spans": zip(spans["start"], spans["end"], strict=True)}
            for text, spans in zip(detected["text"], detected["char_spans"], strict=True)
        ]
    return [
        Mention(as_text(answer["text"]), _offset(start), (_offset(end) or 0) + 1)
        for answer in (detected if isinstance(detected, list) else ())
        for start, end in answer["char_spans"]
    ]


def unread_answers(row: Row) -> str | None:
    """For a row with no answers: a field that may hold them under a name that is not known."""
    for name, value in row.items():
        is_known = name == "detected_answers" or _named(_ANSWERS, [name]) or _named(_STARTS, [name])
        is_about = name.endswith(("_id", "_type", "_end"))
        has_value = not is_blank(value) and value not in ([], {}, "[]")
        if _ANSWER_LIKE.search(name) and has_value and not (is_known or is_about):
            return name
    return None


def _named(pattern: re.Pattern[str], names: Iterable[str]) -> tuple[str, ...]:
    return _matching(pattern, tuple(names))


@lru_cache(maxsize=256)
def _matching(pattern: re.Pattern[str], names: tuple[str, ...]) -> tuple[str, ...]:
    """`answers` comes before `answer`, and that before other names."""
    found = filter(pattern.fullmatch, names)
    return tuple(sorted(found, key=lambda name: (name != "answers", not name.startswith("answer"))))


def _mentions(answers: object, starts: object, context: str) -> list[Mention]:
    if isinstance(answers, dict):
        inner = with_plain_names(answers)
        (text, *_), start = _named(_ANSWERS, inner) or ("text",), _named(_STARTS, inner)
        return _mentions(inner[text], inner[start[0]] if start else None, context)
    offsets = list(starts) if isinstance(starts, list | tuple) else [starts]
    if isinstance(answers, list | tuple):
        if len(offsets) > max(len(answers), 1):
            raise ValueError(starts)
        pairs = zip_longest(answers, offsets[: len(answers)])
        return [mention for pair in pairs for mention in _mentions(*pair, context)]
    if is_blank(answers):
        return []
    return [Mention(_as_written(answers, context), _offset(start)) for start in offsets or [None]]


def _as_written(answer: object, context: str) -> str:
    """A number that lost its spelling in a data frame or a spreadsheet gets the context's."""
    text = str(answer) if isinstance(answer, str) else as_text(answer)
    is_number = isinstance(answer, Decimal | float) or re.fullmatch(r"-?\d+\.0", text)
    if not is_number or text in (numbers := [n.rstrip(",") for n in _NUMBERS.findall(context)]):
        return text
    for number in numbers:
        value = float(number.replace(",", "").rstrip("%"))
        if float(text) in (value, round(value / 100, 12) if number.endswith("%") else value):
            return str(number)
    return text


def _unpacked(cell: object, context: str = "") -> object:
    """A list or a mapping, as JSON, Python, NumPy or pandas prints it, unless it is a quote."""
    if not isinstance(cell, str):
        return cell
    text = _PANDAS_ARRAY.sub(r"\1", cell.strip())
    is_packed = text.startswith(("[", "{", "('", '("')) or "dtype" in text
    if not (is_packed or re.fullmatch(r"\([\d, ]+\)", text)) or (text in context and text != "[]"):
        return cell
    with suppress(ValueError, RecursionError):
        return json.loads(text, parse_float=Decimal)
    # NumPy puts no commas between items, where Python would join two strings into one.
    plain = _NUMPY.sub(lambda found: found[1] or "", text)
    plain = _NEIGHBOURS.sub(lambda found: found[1] + ("," if found[2] else ""), plain)
    with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        found = ast.literal_eval(plain)
        if isinstance(found, list | tuple | set | dict):
            return sorted(found) if isinstance(found, set) else found
    if re.match(r"""[\[{]\s*['"{\[]""", text) or "dtype: " in text:
        raise Malformed(f"cannot read {text!r:.60} as a list. Save the file as JSONL or Parquet")
    return cell


def _offset(value: object) -> int | None:
    if is_blank(value) or str(value).strip().lower() in _NO_OFFSET:
        return None
    if not (number := float(str(value))).is_integer() or number > 4 * MAX_CONTEXT_CHARACTERS:
        raise ValueError(value)
    return int(number) if number >= 0 else None
