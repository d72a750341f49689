"""Windows, labels, decoding and metrics."""

import tempfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from transformers import AutoTokenizer

from harness.model.batch import Batch
from harness.model.decoding import predict_spans
from harness.model.hardware import CPU
from harness.model.windows import Windows
from harness.settings import Windowing
from tests.support import (
    Logits,
    corpus_of,
    row,
    toy_windows,
)


def each_window(windows):
    return [part.tolist() for part in np.split(windows.ids(), np.cumsum(windows.lengths)[:-1])]


@pytest.mark.parametrize("name", ["distilbert/distilbert-base-uncased", "FacebookAI/roberta-base"])
def test_windows_are_those_of_the_stock_tokenizer(name, tmp_path):
    tokenizer = AutoTokenizer.from_pretrained(name)
    tokenizer.save_pretrained(tmp_path)
    contexts = [" ".join(f"Café number {i}, [PAR] naïve." for i in range(n)) for n in (1, 4, 19)]
    rows = [row(context, "naïve", "Which café is naïve?") for context in contexts]
    corpus = corpus_of(rows, tmp_path / "tokenizer.json", tmp_path)
    windows = Windows.cut(corpus.tokens, Windowing(length=48, stride=12, question_tokens=16))
    stock = tokenizer(
        [r["question"] for r in rows],
        contexts,
        truncation="only_second",
        max_length=48,
        stride=12,
        return_overflowing_tokens=True,
        return_token_type_ids=True,
    )
    assert each_window(windows) == stock["input_ids"]
    assert windows.question.tolist() == stock["overflow_to_sample_mapping"]
    assert Batch(windows, CPU).segments.tolist() == [t for w in stock["token_type_ids"] for t in w]
    assert corpus.answers(corpus.tokens.answer) == ["naïve"] * 3


def test_labels_at_the_first_character_and_on_the_last_token(wordpiece, tmp_path):
    rows = [
        row("The capital is Paris", answer, "What is the capital?") | {"id": answer}
        for answer in ("The", "Paris")
    ]
    corpus = corpus_of(rows, wordpiece[1], tmp_path)
    # [CLS] what is the capital ? [SEP] the capital is paris [SEP]
    assert Windows.cut(corpus.tokens, Windowing()).labels.tolist() == [[7, 7], [10, 10]]


def test_a_window_with_only_part_of_the_answer_is_labelled_zero(wordpiece, tmp_path):
    corpus = corpus_of([row("a b c d e f g h", "d e", "x")], wordpiece[1], tmp_path)
    windows = Windows.cut(corpus.tokens, Windowing(length=8, stride=2, question_tokens=1))
    # The contexts are a-d, c-f and e-h, each after three other tokens.
    assert windows.labels.tolist() == [[0, 0], [4, 5], [0, 0]]


def test_a_long_question_an_empty_context_and_a_huge_one_end_cleanly(wordpiece, tmp_path):
    rows = [
        row("It is Paris.", "Paris", "why " * 300),
        {"context": "", "question": "Where?", "answers": ["Paris"]},
        row("word " * 100_000 + "Paris", "Paris"),
    ]
    corpus = corpus_of(rows, wordpiece[1], tmp_path)
    windows = Windows.cut(corpus.tokens, Windowing())
    assert windows.lengths.max() == 384
    assert set(windows.trainable().question) == {0, 2}
    paris = wordpiece[0].convert_tokens_to_ids("paris")
    model = Logits(lambda batch: (batch.ids == paris).float()[:, None].repeat(1, 2))
    assert corpus.answers(predict_spans(model, windows)) == ["Paris", None, "Paris"]


WORDS = st.sampled_from(
    ["Paris", "naïve", "東京", "🙂", "it's", "3.5", "long-term", "(x)", "İstanbul"]
)


GAPS = st.sampled_from([" ", "  ", "\n", "\u2028 ", "\r\n", "\u00a0"])


@given(st.lists(st.tuples(GAPS, WORDS), min_size=1, max_size=40), st.data())
def test_windows_cover_the_context_and_every_label_decodes_to_its_answer(wordpiece, pieces, data):
    first = data.draw(st.integers(0, len(pieces) - 1))
    last = data.draw(st.integers(first, min(first + 2, len(pieces) - 1)))
    texts = ["".join(piece) for piece in pieces]
    start = len("".join(texts[:first])) + len(pieces[first][0])
    context = "".join(texts)
    answer = context[start : len("".join(texts[: last + 1]))]
    length = data.draw(st.integers(22, 40))
    shape = Windowing(
        length=length, stride=data.draw(st.integers(0, length - 9)), question_tokens=4
    )
    with tempfile.TemporaryDirectory() as folder:
        corpus = corpus_of([row(context, answer, start=start)], wordpiece[1], Path(folder))
        windows = Windows.cut(corpus.tokens, shape)
        spans = zip(windows.first, windows.context_length, strict=True)
        covered = {token for begin, count in spans for token in range(begin, begin + count)}
        assert covered == set(range(corpus.tokens.passages.lengths[0]))
        assert windows.lengths.max() <= length
        labelled = windows[windows.labels[:, 0] > 0]
        for span in labelled.labels + (labelled.first - labelled.context_start)[:, None]:
            assert corpus.answers(span[None]) == [answer]
        assert len(labelled) or shape.stride < np.ptp(corpus.tokens.answer)


def test_a_subset_of_domains_is_numbered_anew():
    windows = toy_windows()
    kept = windows.within(("c", "a"))
    assert kept.tokens.domains == ("a", "c")
    assert (kept.domain == kept.question % 3 // 2).all()
    assert len(kept) == np.isin(windows.domain, [0, 2]).sum()


def test_joined_windows_keep_their_tokens_labels_and_domains():
    first = toy_windows().within(("a", "c"))
    second = toy_windows(10, domains=("c", "new"))
    joined, parts = first.joined(second, times=2), (first, second, second)
    assert joined.tokens.domains == ("a", "c", "new")
    assert np.array_equal(joined.ids(), np.concatenate([part.ids() for part in parts]))
    assert np.array_equal(joined.labels, np.concatenate([part.labels for part in parts]))
    names = [part.tokens.domains[index] for part in parts for index in part.domain]
    assert [joined.tokens.domains[index] for index in joined.domain] == names
