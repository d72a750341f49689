"""`harness score`."""

import json
import shutil

import pytest

from tests.support import ROOT, write_rows


def test_predictions_for_another_split_are_refused(cli, toy_files, tmp_path):
    (tmp_path / "answers.json").write_text('{"elsewhere": "1811"}')
    assert "right split" in cli("score", toy_files / "data/ood_val", "answers.json", expect=2)


CASES = ROOT / "tests/data/cases"


def scored(cli, name, *options, data=None):
    (file,) = (f for f in CASES.glob(f"{name}.*") if "predictions" not in f.name)
    shutil.copy(data or file, "data")
    return json.loads(cli("score", "data", CASES / f"{name}.predictions.json", "--json", *options))


@pytest.mark.parametrize(
    ("name", "options", "f1", "questions"),
    [
        ("unspaced-f1", [], (1200 / 14 + 100 + 200 / 3) / 3, 3),
        ("unspaced-f1", ["--language", "en"], 0, 3),
        ("non-english-normalising", [], 40, 2),
        ("non-english-normalising", ["--language", "de"], 100, 2),
        ("non-english-normalising", ["--language", "data=German"], 100, 2),
        ("numpy-list-csv", [], 100, 2),
        ("nested-answer-column", [], 100, 1),
        ("row-per-answer", [], 100, 1),
    ],
)
def test_predictions_get_their_right_score(name, options, f1, questions, cli):
    found = scored(cli, name, *options)
    assert (found["f1"], found["questions"]) == (pytest.approx(f1), questions)


def test_rows_can_name_their_language(cli, tmp_path):
    rows = map(json.loads, (CASES / "non-english-normalising.jsonl").read_text().splitlines())
    data = write_rows(tmp_path / "in", [row | {"language": "de-AT"} for row in rows])
    found = scored(cli, "non-english-normalising", data=data)
    assert (found["f1"], found["languages"]) == (100, {"data": "de"})


@pytest.mark.parametrize(
    ("given", "message"), [("Germna", "code such as"), ("xx", "code such as"), ("dat=de", "'data'")]
)
def test_a_language_that_would_not_apply_is_refused(given, message, cli):
    data, predictions = CASES / "unspaced-f1.jsonl", CASES / "unspaced-f1.predictions.json"
    assert message in cli(
        "score", shutil.copy(data, "data"), predictions, "--language", given, expect=2
    )


@pytest.mark.parametrize("has_ids", [False, True])
def test_generated_ids_take_only_answers_from_their_passages(has_ids, cli, tmp_path):
    rows = [{"context": f"It was {n}0.", "question": "When?", "answer": f"{n}0"} for n in "123"]
    ids = ["a", "b", "c"] if has_ids else ["news-1", "news-2", "news-3"]
    write_rows(
        tmp_path / "news", [r | {"id": i} if has_ids else r for r, i in zip(rows, ids, strict=True)]
    )
    (tmp_path / "p.json").write_text(
        json.dumps(dict(zip(ids, ["10", "Lima", "Peru"], strict=True)))
    )
    output = cli("score", "news", "p.json", expect=0 if has_ids else 2)
    assert ("F1 33.33" if has_ids else "2 of 3 answers are not in their passages") in output


def test_a_predicted_number_is_taken_as_written(cli, tmp_path):
    write_rows(
        tmp_path / "d", [{"id": "a", "context": "At 3.50.", "question": "?", "answer": "3.50"}]
    )
    (tmp_path / "p.json").write_text('{"a": 3.50}')
    assert "F1 100.00" in cli("score", "d", "p.json")


def test_each_row_of_a_mixed_domain_is_scored_by_its_own_language(cli, tmp_path):
    golds = {"de": "der Turm", "es": "la torre", "en": "die hard", "jp": "東京"}
    rows = [
        {"id": k, "lang": k, "context": a, "question": "?", "answer": a} for k, a in golds.items()
    ]
    write_rows(tmp_path / "d", rows)
    (tmp_path / "p.json").write_text(
        json.dumps({"de": "Turm", "es": "torre", "en": "hard", "jp": "東"})
    )
    found = json.loads(cli("score", "d", "p.json", "--json"))
    assert found["f1"] == pytest.approx((100 + 100 + 200 / 3 + 200 / 3) / 4)
