"""Unanswerable questions, as in SQuAD 2.0."""

import json

import numpy as np
import polars as pl
import pytest

from harness.analysis.voting import vote
from harness.data.abstention import best_threshold
from harness.model.windows import Windows
from harness.settings import Windowing
from tests.support import ROOT, corpus_of, edit, read_split, row, table_answers, write_rows

CONTEXT = "The dam opened in 1936."
NONE = {"context": CONTEXT, "question": "Who closed it?", "answers": []}
IMPOSSIBLE = NONE | {"is_impossible": True, "plausible_answers": [{"text": "dam"}]}


def numbered(*rows):
    return [given | {"id": f"q{n}"} for n, given in enumerate(rows)]


def test_scores_follow_squad_2s_rules_and_are_also_given_apart(cli, tmp_path):
    write_rows(tmp_path / "d.jsonl", numbered(*[row(CONTEXT, "1936")] * 2, *[IMPOSSIBLE] * 4))
    answers = {"q0": "in 1936", "q1": "", "q2": "", "q3": "The", "q4": "dam"}
    (tmp_path / "p.json").write_text(json.dumps(answers))
    found = json.loads(cli("score", "d.jsonl", "p.json", "--json"))
    assert found["answerable"]["d"]["f1"] == pytest.approx(100 / 3)
    assert (found["unanswerable"]["d"]["f1"], found["missing"]) == (50, 1)
    assert found["f1"] == pytest.approx((200 / 3 + 200) / 6)


def test_empty_answers_are_unanswerable_only_where_that_is_said(cli, tmp_path):
    write_rows(tmp_path / "some.jsonl", numbered(NONE, row(CONTEXT, "1936"), NONE))
    write_rows(tmp_path / "none.jsonl", numbered(NONE, NONE))
    assert "unanswerable: true" in cli("data", "check", "some.jsonl", expect=2)
    some, none = (
        json.loads(cli("data", "check", f"{name}.jsonl", "--unanswerable", "--json"))
        for name in ("some", "none")
    )
    assert (some["labelled"], some["unanswerable"], some["no_span"]) == (3, 2, 0)
    assert (none["labelled"], none["unanswerable"]) == (0, 0)


def test_the_flag_counts_as_a_table_spells_it_and_over_a_plausible_answer(tmp_path):
    questions, _ = read_split(ROOT / "tests/data/cases/impossible-as-text.csv", tmp_path)
    assert questions.golds == [["North Quay"], [""]]


def test_an_unanswerable_question_is_trained_towards_cls(wordpiece, tmp_path):
    absent = row(CONTEXT, "1936") | {"answers": ["2020"]}
    corpus = corpus_of(numbered(IMPOSSIBLE, absent), wordpiece[1], tmp_path)
    windows = Windows.cut(corpus.tokens, Windowing()).trainable()
    assert (windows.question.tolist(), windows.labels.tolist()) == ([0], [[0, 0]])


def test_the_threshold_is_the_one_with_the_best_f1(tmp_path):
    has, lacks = row(CONTEXT, "1936"), IMPOSSIBLE
    file = write_rows(tmp_path / "d.jsonl", numbered(lacks, has, lacks, lacks, has))
    questions, _ = read_split(file, tmp_path / "read")
    margins = np.array([-3.0, -1.0, 0.0, 2.0, 5.0])
    assert best_threshold(questions, ["1936"] * 5, margins, {}, np.ones(5, bool)) == 3.5


def test_an_ensemble_can_abstain():
    assert vote(["dam", "", ""]) == 1


@pytest.mark.usefixtures("no_plots")
def test_a_study_abstains_by_validation_data_and_predict_agrees(finished, own_data, cli, tmp_path):
    def mostly_unanswerable(rows):
        for passage in rows[1:]:
            passage["qas"] = [q | {"answers": [], "is_impossible": True} for q in passage["qas"]]
        return rows

    for file in own_data.glob("*/*"):
        if file.stem != "fable":
            edit(file, mostly_unanswerable)
    results = finished(data=str(own_data), adapt={"epochs": 1, "repeats": 2}, precision="fp32")
    scores = {
        s: results.entries[0].stages[f"{s}/ood_test"].metadata for s in ("zero_shot", "adapted")
    }
    assert [own.threshold_split for own in scores.values()] == ["id_val", "ood_val"]
    answers = results.answers.filter(split="ood_test", stage="adapted")
    assert answers.filter(answer="")["domain"].n_unique() == 2
    assert answers.filter(answer="", domain="fable").is_empty()
    assert pl.read_csv("runs/toy/tables/answerability.csv")["unanswerable"][0] > 50
    cli("predict", "runs/toy", own_data / "ood_test", "--out", "p.json")
    assert json.loads((tmp_path / "p.json").read_text()) == table_answers(results)
