"""One set of questions, written by the libraries that people use, reads back the same."""

import csv
import json
import tempfile
from functools import partial
from pathlib import Path

import datasets
import pandas as pd
import polars as pl
import pytest
import xlsxwriter
from hypothesis import given, settings
from hypothesis import strategies as st

from harness.errors import InputError
from tests.support import read_split

WORDS = st.sampled_from(
    [
        *("mill", "Mill", "it's", '"so"', "a,b", "x;y", "back\\slash", "[1]", "{k}", "3.50", "007"),
        *("naïve", "Ольховка", "紫菜", "서울", "ภาษา", "القاهرة", "🙂", "NA", "array(", "'a' 'b'"),
    ]
)
GAPS = st.sampled_from([" ", "  ", "\n", "\r\n", "\t", ", ", "\u2028"])


@st.composite
def question_sets(draw):
    """Each has its id, context, text, and answers with their offsets. Words repeat in a passage."""
    questions = []
    for number in range(draw(st.integers(1, 3))):
        pieces = draw(st.lists(st.tuples(GAPS, WORDS), min_size=2, max_size=8))
        pieces *= 2
        context = "".join(map("".join, pieces))
        places = draw(st.lists(st.integers(0, len(pieces) - 1), min_size=1, max_size=3))
        answers = [
            (pieces[n][1], len("".join(map("".join, pieces[:n]))) + len(pieces[n][0]))
            for n in places
        ]
        questions.append((f"q{number}", context, f"Which {draw(WORDS)}?", answers))
    return questions


def nested(questions):
    """As the Hub lays SQuAD out."""
    return [
        {"id": i, "context": c, "question": q, "answers": {"text": texts, "answer_start": starts}}
        for i, c, q, answers in questions
        for texts, starts in [map(list, zip(*answers, strict=True))]
    ]


def listed(questions):
    return [
        {"id": i, "context": c, "question": q, "answers": [{"text": t, "start": s} for t, s in a]}
        for i, c, q, a in questions
    ]


def row_per_answer(questions):
    return [
        {"id": i, "context": c, "question": q, "answer": text, "answer_start": start}
        for i, c, q, answers in questions
        for text, start in answers
    ]


def with_csv(rows, path, **dialect):
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        writer = csv.DictWriter(file, rows[0], **dialect)
        writer.writeheader()
        writer.writerows(rows)


def with_xlsxwriter(rows, path):
    with xlsxwriter.Workbook(path) as book:
        sheet = book.add_worksheet()
        for number, cells in enumerate([rows[0].keys(), *(row.values() for row in rows)]):
            for column, cell in enumerate(cells):
                (sheet.write_string if isinstance(cell, str) else sheet.write)(number, column, cell)


def hub(rows):
    datasets.disable_progress_bars()
    return datasets.Dataset.from_list(rows)


def grouped(gather, rows, path):
    groups = (
        pd.DataFrame(rows).drop_duplicates(["id", "answer"]).groupby(["id", "context", "question"])
    )
    groups.agg(answer=("answer", gather), answer_start=("answer_start", gather)).to_csv(path)


WRITERS = {
    "datasets csv": lambda rows, path: hub(rows).to_csv(path),
    "datasets flattened csv": lambda rows, path: hub(rows).flatten().to_csv(path),
    "datasets jsonl": lambda rows, path: hub(rows).to_json(path),
    "datasets parquet": lambda rows, path: hub(rows).to_parquet(path),
    "pandas csv": lambda rows, path: pd.DataFrame(rows).to_csv(path, lineterminator="\r\n"),
    "pandas normalised csv": lambda rows, path: pd.json_normalize(rows).to_csv(path),
    "pandas json": lambda rows, path: pd.DataFrame(rows).to_json(path, orient="records"),
    "pandas parquet": lambda rows, path: pd.DataFrame(rows).to_parquet(path),
    "pandas xlsx": lambda rows, path: pd.DataFrame(rows).to_excel(path, engine="xlsxwriter"),
    "polars jsonl": lambda rows, path: pl.DataFrame(rows).write_ndjson(path),
    "csv": with_csv,
    "tsv": lambda rows, path: with_csv(rows, path, dialect="excel-tab"),
    "semicolons": lambda rows, path: with_csv(rows, path, delimiter=";"),
    "json": lambda rows, path: path.write_text(json.dumps(rows, indent=1), newline="\r\n"),
}
LAYOUTS = (nested, listed, row_per_answer)
CASES = {f"{name}, {f.__name__}": (write, f) for name, write in WRITERS.items() for f in LAYOUTS}
CASES["pandas grouped in lists"] = partial(grouped, list), row_per_answer
CASES["pandas grouped in tuples"] = partial(grouped, tuple), row_per_answer
CASES["datasets on disk"] = (lambda rows, path: hub(rows).save_to_disk(path / "data")), nested
CASES["xlsxwriter"] = with_xlsxwriter, row_per_answer


@pytest.mark.parametrize("case", CASES)
@settings(max_examples=15)
@given(question_sets())
def test_questions_read_back_as_they_were_written(case, questions):
    write, layout = CASES[case]
    with tempfile.TemporaryDirectory() as folder:
        write(layout(questions), path := Path(folder, "data.xlsx" if "xlsx" in case else "data"))
        read, counts = read_split(path, Path(folder, "out"))
        found = [
            (r["id"], read.contexts[r["passage"]], r["question"], r["answers"], r["answer_start"])
            for r in read.table.to_pylist()
        ]
    assert found == [
        (i, c, q, list(dict.fromkeys(text for text, _ in answers)), answers[0][1])
        for i, c, q, answers in questions
    ]
    assert (counts["data"].repaired, counts["data"].no_span) == (0, 0)


@pytest.mark.parametrize(
    ("word", "is_clear"), [("mill", True), ("it's", False), ("C:\\tmp", False)]
)
def test_an_array_that_pandas_printed_is_read_unless_it_is_ambiguous(tmp_path, word, is_clear):
    questions = [("q", f"Old {word}", "Which?", [("Old", 0), (word, 4)])]
    grouped("unique", row_per_answer(questions), path := tmp_path / "data.csv")
    if is_clear:
        assert read_split(path, tmp_path / "out")[0].table["answers"].to_pylist() == [["Old", word]]
    else:
        with pytest.raises(InputError, match="Save the file as JSONL"):
            read_split(path, tmp_path / "out")
