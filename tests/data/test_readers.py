"""Files as people save them give the clean file's questions, or an error that names the cause."""

import csv
import datetime
import gzip
import io
import json

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from harness.data.spans import Mention, locate
from harness.errors import InputError
from tests.support import ROOT, read_split, write_rows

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
        (lines([FLAT[0], FLAT[1] | {"id": "1"}]), "line 2: the id '1' is used twice"),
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


CASES = ROOT / "tests/data/cases"
FERRY = "The ferry runs on bottled gas, also sold as propane, and docks at North Quay."


def only_question(path, tmp_path):
    questions, counts = read_split(path, tmp_path / "out")
    ((row,), (own,)) = questions.table.to_pylist(), counts.values()
    return row, questions.contexts[0][row["answer_start"] : row["answer_end"]], own


@pytest.mark.parametrize(
    ("name", "start", "span", "repaired"),
    [
        ("answers-unseen.csv", 66, "North Quay", 0),
        ("nested-answer-column.csv", 66, "North Quay", 0),
        ("offset-ignored.json", 83, "Ashby", 0),
        ("csv-crlf.csv", 67, "7", 0),
        ("unspaced-repair.jsonl", 38, "紫菜", 1),
        ("ascii-in-unspaced.csv", 6, "1936", 0),
        ("byte-offsets.jsonl", 46, "Ольховка", 1),
    ],
)
def test_an_answer_is_trained_where_the_file_means_it(name, start, span, repaired, tmp_path):
    row, found, counts = only_question(CASES / name, tmp_path)
    assert (row["answer_start"], found, counts.repaired) == (start, span, repaired)
    assert row["answers"] == [span]


@pytest.mark.parametrize(
    "fields",
    [
        {"Answer": "gas", "Start": 12},
        {"Gold answer": "gas", "answer_start": [12]},
        {"answers.text": ["gas"], "answers.answer_start": [12]},
        {"answers": ["gas"], "answer_start": [12]},
        {"answer": {"text": "gas", "start": 12}},
        {"answers": [{"answer_text": "gas", "offset": "12"}]},
        {"answer": "", "answer_1": "gas", "answer_1_start": 12},
        {"text": "gas", "answer_start": 12},
    ],
    ids=str,
)
def test_the_common_spellings_of_answers_and_offsets_are_read(fields, tmp_path):
    path = write_rows(tmp_path / "d", [{"Context": "gas, or not gas", "question": "?"} | fields])
    assert only_question(path, tmp_path)[0]["answer_start"] == 12


@pytest.mark.parametrize(
    ("context", "answer", "claimed", "start"),
    [
        ("🙂🙂 no no no", "no", 8, 6),  # UTF-16 units, as JavaScript counts.
        ("a\r\nb\r\nc\r\n7\r\n7", "7", 6, 9),  # Counted before the line ends were converted.
        ("a\nb\nc\n7 or 7", "7", 9, 6),
    ],
)
def test_an_offset_in_other_units_finds_its_own_mention(context, answer, claimed, start):
    assert locate(context, [Mention(answer, claimed)]).start == start


@pytest.mark.parametrize(
    ("written", "context", "gold"),
    [
        ("3.50", "It costs 3.50, not 3.5.", "3.50"),
        ("10.0", "It scored 10.0 of 10.", "10.0"),
        ("1936.0", "It opened in 1936.", "1936"),  # From a data frame's column of floats.
        ('"[1]"', "See [1].", "[1]"),
    ],
)
def test_an_answer_that_looks_like_a_number_or_a_list_stays_text(written, context, gold, tmp_path):
    (tmp_path / "d").write_text(f'{{"context": "{context}", "question": "?", "answer": {written}}}')
    row, span, _ = only_question(tmp_path / "d", tmp_path)
    assert row["answers"] == [span] == [gold]


def test_a_workbooks_numbers_get_the_contexts_spelling_and_its_dates_are_refused(tmp_path):
    def saved(*answers, sheets=1):
        book = openpyxl.Workbook()
        for sheet in (book.active, *(book.create_sheet() for _ in range(sheets - 1))):
            sheet.append(["Our questions"])
            sheet.append(["Context", "Question", "Answer"])
            for number, answer in enumerate(answers):
                sheet.append(["It rose 35% to 1,200, at 3.50 each.", f"Q{number}", answer])
        book.save(tmp_path / "d.xlsx")
        return read_split(tmp_path / "d.xlsx", tmp_path / "out")

    assert saved(0.35, 1200, 3.5)[0].golds == [["35%"], ["1,200"], ["3.50"]]
    with pytest.raises(InputError, match=r"row 3: .*Format the column as text"):
        saved(datetime.date(1936, 5, 1))
    with pytest.raises(InputError, match="Save each as its own file"):
        saved(1200, sheets=2)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b'{"context": "x", "question": "?", "answer": "x", "answer_start": 1e30}', "whole number"),
        (b'{"id": ' + b"7" * 5000 + b"}", "thousands of digits"),
        (lines([{"context": "x", "question": "?", "label": "x"}]), "it has the field `label`"),
        (b"context,question,answers\nx,?,['x' 'y\n", "cannot read .* as a list"),
        (b"context,question,answer\nx,A?,x\n,B?,x\n", "line 3: `context` is empty"),
        (b"PK\x03\x04 not a workbook", "an archive, or a damaged workbook"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_ambiguous_is_refused(content, message, tmp_path):
    (tmp_path / "bad").write_bytes(content)
    with pytest.raises(InputError, match=message):
        read_split(tmp_path / "bad", tmp_path / "out")


@pytest.mark.parametrize(
    ("ids", "golds"), [("77", [["bottled gas", "propane"]]), ("78", [["bottled gas"], ["propane"]])]
)
def test_a_row_for_each_answer_is_one_question_unless_the_ids_differ(ids, golds, tmp_path):
    rows = [
        (i, FERRY, "What fuels it?", a)
        for i, a in zip(ids, ("bottled gas", "propane"), strict=True)
    ]
    (tmp_path / "d.csv").write_bytes(table(rows))
    assert read_split(tmp_path / "d.csv", tmp_path / "out")[0].golds == golds
