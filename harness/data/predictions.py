"""Files of predictions: a JSON object of id to answer, or rows such as `Id,Predicted`."""

import csv
import io
import json
import re
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Literal

from harness.data.answers import Malformed, as_text, with_plain_names
from harness.data.formats import read_values
from harness.data.questions import Questions
from harness.errors import InputError
from harness.store.files import write_text

_FIELDS = "predicted", "prediction", "prediction_text"


def read_predictions(path: Path) -> dict[str, str | None]:
    answers: dict[str, str | None] = {}
    for place, value in read_values(path, columns=("id", "predicted")):
        try:
            if not isinstance(value, dict):
                raise Malformed
            row = with_plain_names(value) if len(value) < 100 else {}
            field = next((name for name in _FIELDS if {"id", name} <= row.keys()), None)
            for given, answer in [(row["id"], row[field])] if field else value.items():
                if (name := as_text(given).strip()) in answers:
                    raise InputError(f"{path}, {place}: {name!r} has a second prediction.")
                answers[name] = answer if isinstance(answer, str | None) else as_text(answer)
        except Malformed:
            raise InputError(f"{path} must be a JSON object of id to answer text.") from None
    return answers


def holds_predictions(path: Path) -> bool:
    """Whether a file is empty, or is as `write_predictions` writes one."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        start = file.read(4096)
    is_table = start.replace(b'"', b"").startswith(b"Id,Predicted\n")
    if not start or is_table:
        return True
    with suppress(ValueError):
        # One entry a line and no indent, which a configuration or a row of data does not have.
        found = json.loads(path.read_bytes()) if start.startswith(b'{\n"') else None
        return isinstance(found, dict) and all(isinstance(answer, str) for answer in found.values())
    return False


def write_predictions(answers: dict[str, str], path: Path) -> None:
    text = io.StringIO()
    if path.suffix.lower() == ".csv":
        # Only the characters of the line end would be quoted unasked.
        has_return = any("\r" in answer for answer in answers.values())
        quoting: Literal[0, 1] = csv.QUOTE_ALL if has_return else csv.QUOTE_MINIMAL
        csv.writer(text, lineterminator="\n", quoting=quoting).writerows(
            [("Id", "Predicted"), *sorted(answers.items())]
        )
    else:
        json.dump(answers, text, ensure_ascii=False, indent=0)
    write_text(path, text.getvalue())


def unique_ids(questions: Questions, path: Path | str) -> list[str]:
    ids: list[str] = questions.table["id"].to_pylist()
    if len(set(ids)) < len(ids):
        twice = Counter(ids).most_common(1)[0][0]
        raise InputError(f"{path}: two domains use the id {twice!r}, and predictions go by id.")
    return ids


def check_same_questions(
    answers: Mapping[str, str | None], questions: Questions, what: str
) -> None:
    """Generated ids are the same in every split, so the answers must show that they belong."""
    rows = questions.table.select(["id", "domain", "passage"]).to_pylist()
    if answers and answers.keys().isdisjoint(row["id"] for row in rows):
        raise InputError(
            f"{what}: none of its ids, such as {next(iter(answers))!r}, is there. Is it the right "
            "split?"
        )
    generated = (r for r in rows if re.fullmatch(r"-\d+", r["id"].removeprefix(r["domain"])))
    inside = [
        answer in context or _letters(answer) in _letters(context)
        for row in generated
        if (answer := answers.get(row["id"])) and (context := questions.contexts[row["passage"]])
    ]
    if 2 * sum(inside) < len(inside):
        raise InputError(
            f"{what}: {len(inside) - sum(inside):,} of {len(inside):,} answers are not in their "
            "passages. Is it the right split? Without ids in the data, nothing else can show it."
        )


def _letters(text: str) -> str:
    return re.sub(r"[\W_]+", "", text.lower())
