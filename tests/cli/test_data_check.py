"""`harness data check`."""

import json
import re

import pytest

from tests.support import ROOT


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
