"""Files as people save them give the clean file's questions, or an error that names the cause."""

import csv
import gzip
import io
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from harness.data.spans import Mention, locate
from harness.errors import InputError
from tests.support import read_split, write_rows

ITEMS = [
    ("1", '\n Zoë said "hi" 🙂,\u2028then left; to Łódź.', "Where to?", "Łódź"),
    ("2", "Acid burns. It was acid.", "What was it?", "acid"),
]
FLAT = [
    {"id": i, "context": c, "question": q, "answers": {"text": [a], "answer_start": [c.index(a)]}}
    for i, c, q, a in ITEMS
]
SQUAD = {
    "data": [
        {"paragraphs": [{"context": c, "qas": [{"id": i, "question": q, "answers": answers}]}]}
        for i, c, q, a in ITEMS
        for answers in [[{"text": a, "answer_start": c.index(a)}] * 2]
    ]
}
MRQA = [
    {"context": c, "qas": [{"qid": i, "question": q, "answers": [a], "detected_answers": found}]}
    for i, c, q, a in ITEMS
    for found in [[{"text": a, "char_spans": [[c.index(a), c.index(a) + len(a) - 1]]}]]
]
HUB_MRQA = [
    {"qid": i, "context": c, "question": q, "answers": [a], "detected_answers": found}
    for i, c, q, a in ITEMS
    for span in [{"start": [c.index(a)], "end": [c.index(a) + len(a) - 1]}]
    for found in [{"text": [a], "char_spans": [span]}]
]


def lines(rows, end="\n"):
    return "".join(json.dumps(row, ensure_ascii=False) + end for row in rows).encode()


def table(rows=ITEMS, header=("id", "context", "question", "answer"), **dialect):
    csv.writer(text := io.StringIO(), **dialect).writerows([header, *rows])
    return text.getvalue().encode()


def parquet(rows):
    pq.write_table(pa.Table.from_pylist(rows), sink := io.BytesIO())
    return sink.getvalue()


BOM = b"\xef\xbb\xbf"
FILES = {
    "news": json.dumps(SQUAD).encode(),
    "news.JSON": BOM + json.dumps(SQUAD, indent=2).replace("\n", "\r\n").encode(),
    "news.json": json.dumps(FLAT, indent=1).encode(),
    "news.jsonl": lines([{"header": {"dataset": "X"}}, *MRQA]),
    "news.JSONL": BOM + b"\r\n" + lines(MRQA, "\r\n\r\n"),
    "news.jsonl.gz": gzip.compress(lines(MRQA)),
    "news.txt": lines([row | {"id": float(row["id"])} for row in FLAT]),
    "news.ndjson": lines(HUB_MRQA),
    "news.parquet": parquet(FLAT),
    "news.PARQUET": parquet(HUB_MRQA),
    "news.csv": table(),
    "news.CSV": BOM + b"Our questions\r\n\r\n" + table(delimiter=";") + b";;;\r\n",
    "news.tsv": table(header=(" ID", "Context ", "Question", "Answer Text"), delimiter="\t"),
    "news.csv.gz": gzip.compress(table([row.values() for row in FLAT], FLAT[0])),
}


@pytest.mark.parametrize("name", FILES)
def test_every_format_gives_the_same_questions(name, tmp_path):
    (folder := tmp_path / "my data [v2]").mkdir()
    (folder / name).write_bytes(FILES[name])
    (folder / ".DS_Store").write_bytes(b"\x00\x01")
    questions, counts = read_split(folder, tmp_path / "out")
    found = [
        (r["id"], c, r["question"], *r["answers"], r["answer_start"], r["answer_end"])
        for r, c in zip(questions.table.to_pylist(), questions.contexts, strict=True)
    ]
    assert found == [(*ITEMS[0], 33, 37), (*ITEMS[1], 19, 23)]
    assert {d: c.model_dump(exclude_defaults=True) for d, c in counts.items()} == {
        "news": {
            "questions": 2,
            "passages": 2,
            "labelled": 2,
            "typed": 0,
            "repaired": 0,
            "no_span": 0,
        }
    }


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is not JSON or Parquet"),
        (b'{"data": []}', "holds no questions"),
        (lines(FLAT)[:-20], "line 2, column .*not valid JSON"),
        (json.dumps(SQUAD, indent=1).encode()[:-9], "line .*not valid JSON"),
        (gzip.compress(lines(MRQA))[:-20], "cannot read"),
        (parquet(FLAT)[:-20], "cannot read"),
        (lines(FLAT).decode().encode("utf-16"), "not UTF-8"),
        (b"[" * 100_000, "nested too deeply"),
        (lines([FLAT[0], FLAT[0]]), "line 2: the id '1' is used twice"),
        (lines([FLAT[0] | {"is_impossible": True}]), "line 1: question '1' is unanswerable"),
        (lines([FLAT[0], FLAT[1] | {"answers": []}]), "line 2: question '2' has no answer"),
        (lines([{"passage": "x", "question": "y"}]), "`context` must be text.*passage"),
        (lines([FLAT[0] | {"question": None}]), "`question` must be text"),
        (lines([FLAT[0] | {"answers": [{"start": 1}]}]), "cannot read the answers of question '1'"),
        (json.dumps(FLAT[0] | {"context": "\ud83d"}).encode(), "surrogate"),
        (lines([FLAT[0] | {"context": "x" * 10_000_001}]), "over the limit"),
        (b"context,question,answer\nin Rome, Italy,Where?,Rome\n", "line 2: 4 cells"),
        (b"context,question,answer\nTotal\n", "line 2: the question is empty"),
        (b"text,query\na,b\n", "no header row"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_is_refused_with_its_name_and_the_cause(content, message, tmp_path):
    (tmp_path / "bad.json").write_bytes(content)
    with pytest.raises(InputError, match=rf"bad\.json.*{message}|{message}.*bad\.json"):
        read_split(tmp_path / "bad.json", tmp_path / "out")


@pytest.mark.parametrize(
    ("context", "mention", "expected"),
    [
        ("a long-term plan", Mention("long- term", 2), ("long-term", 2, False)),
        ("a long-term plan", Mention("long- term", 2, 11), ("long-term", 2, False)),
        ("a long-term plan", Mention("Long- term"), ("long-term", 2, False)),
        ("the author wrote", Mention("An author.", 4, 10), ("author", 4, False)),
        ("Acid burns. It was acid.", Mention("Acid", 2, 6), ("Acid", 0, True)),
        ("x ran far, far and wide; x ran", Mention("x", 27), ("x", 25, True)),
        ("start the art", Mention("art"), ("art", 10, False)),
        ("東京は首都です", Mention("首都"), ("首都", 3, False)),
        ("x one two x", Mention("x", 5), None),
        ("nothing here", Mention("Paris", 0), None),
    ],
)
def test_spans_are_checked_and_realigned_only_when_that_is_unambiguous(context, mention, expected):
    span = locate(context, [mention])
    assert (span and (context[span.start : span.end], span.start, span.repaired)) == expected


def test_missing_values_of_a_data_frame_are_not_answers(tmp_path):
    nan = float("nan")
    rows = [{"id": nan, "context": "x", "question": q, "answer": nan} for q in "ab"]
    write_rows(tmp_path / "in/license_terms.jsonl", rows)
    cell = json.dumps({"text": ["x"], "answer_start": None})
    (tmp_path / "in/b.csv").write_bytes(
        table([("x", "?", cell)], ("context", "question", "answers"))
    )
    (tmp_path / "in/LICENSE").write_text("Terms")
    questions, _ = read_split(tmp_path / "in", tmp_path / "out")
    assert questions.golds == [["x"], [], []]


def test_rows_can_name_their_domain_and_type(tmp_path):
    rows = [FLAT[0] | {"subset": "b", "type": "LOC"}, FLAT[1] | {"subset": "a", "id": "1"}]
    _, counts = read_split(write_rows(tmp_path / "all.jsonl", rows), tmp_path / "out")
    assert {domain: c.typed for domain, c in counts.items()} == {"a": 0, "b": 1}


def test_data_check_counts_repairs_and_leaks(cli, tmp_path):
    shifted = FLAT[1] | {"id": "3", "context": "So. " + FLAT[1]["context"]}
    again = FLAT[0] | {"id": "4", "question": " WHERE  to? "}
    write_rows(tmp_path / "suite/oodomain_train/news", FLAT)
    write_rows(tmp_path / "suite/oodomain_test/news", [shifted, again])
    counts = json.loads(cli("data", "check", "suite", "--json"))
    assert (counts["questions"], counts["repaired"], counts["leaks"]) == (4, 1, 1)
    assert "ood_test" in cli("data", "check", "suite")
    assert "does not exist" in cli("data", "check", "nowhere", expect=2)


def test_score_takes_the_file_as_it_is_and_a_missing_prediction_is_zero(cli, tmp_path):
    write_rows(tmp_path / "data", [*FLAT, FLAT[1] | {"id": 3}])
    (tmp_path / "p.json").write_bytes(BOM + json.dumps({"1": "to Łódź", "2": "Acid."}).encode())
    (tmp_path / "p.csv").write_text("Id,Predicted\r\n1,to Łódź\r\n2,Acid.\r\n")
    (tmp_path / "p.tsv").write_text("Predicted\t Id\tNote\nto Łódź\t1\n \nAcid.\t2\tsure\n")
    for name in ("p.json", "p.csv", "p.tsv"):
        found = json.loads(cli("score", "data", name, "--json"))
        assert found["f1"] == pytest.approx((200 / 3 + 100) / 3)
        assert (found["em"], found["questions"], found["missing"]) == (100 / 3, 3, 1)
    write_rows(tmp_path / "blank", [FLAT[0] | {"answers": []}])
    assert "no answers" in cli("score", "blank", "p.json", expect=2)
