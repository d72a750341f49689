"""`harness data check`."""

import json
import re

import pytest

from tests.support import ROOT, row, write_rows


def test_the_record_in_the_docs_is_a_trainable_question(cli, tmp_path):
    record = re.search(r"```json\n(.*?)```", (ROOT / "docs/data.md").read_text(), re.DOTALL)[1]
    (tmp_path / "news.jsonl").write_text(record)
    counts = json.loads(cli("data", "check", "news.jsonl", "--json"))
    assert (counts["labelled"], counts["no_span"]) == (1, 0)


@pytest.mark.parametrize(
    ("name", "count"), [("long-answer-cap", "too_long"), ("answer-in-no-window", "no_span")]
)
def test_answers_that_no_model_could_give_or_learn_are_counted(name, count, cli):
    path = ROOT / f"tests/data/cases/{name}.jsonl"
    assert json.loads(cli("data", "check", path, "--json"))[count] == 1
    assert "1 (100.0%)" in cli("data", "check", path)


def test_answers_that_are_not_in_their_passages_are_named(cli, tmp_path):
    rows = [row("Ann ran.", "Ann"), *(row(f"{n} ran.", "[b]Bo", "Who?", 0) for n in range(12))]
    write_rows(tmp_path / "news.jsonl", rows)
    said = cli("data", "check", "news.jsonl")
    assert "No span in news: '[b]Bo', for 'Who?' (id 'news-2')." in said
    assert "news-1'" not in said and "those and 2 more" in said
    assert len(json.loads(cli("data", "check", "news.jsonl", "--json"))["unplaced"]) == 12
