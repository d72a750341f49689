"""From an answer's characters to its tokens."""

import json

from transformers import AutoTokenizer

from tests.models import MODERNBERT
from tests.support import ROOT, corpus_of


def test_a_space_after_an_answer_does_not_bring_in_the_next_word(tmp_path):
    AutoTokenizer.from_pretrained(MODERNBERT).save_pretrained(tmp_path)
    row = json.loads((ROOT / "tests/data/cases/trailing-space-label.jsonl").read_text())
    corpus = corpus_of([row], tmp_path / "tokenizer.json", tmp_path)
    assert corpus.answers(corpus.tokens.answer) == ["because of frost."]
