"""From logits to spans."""

import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st

from harness.model.decoding import predict_spans
from harness.model.windows import Windows
from harness.settings import Windowing
from tests.support import (
    Logits,
    corpus_of,
    row,
    toy_windows,
)


@given(st.integers(0, 10_000), st.integers(1, 4), st.integers(0, 30))
def test_the_decoder_equals_brute_force(seed, shortest, more):
    windows = toy_windows(6)
    table = np.random.default_rng(seed).normal(size=(6, 30, 24, 2)).astype(np.float32)

    def logits(part):
        columns = zip(part.question, part.first, part.lengths, strict=True)
        return [table[question, first, :length] for question, first, length in columns]

    best = dict.fromkeys(range(6), (-np.inf, [-1, -1]))
    for n, window in enumerate(logits(windows)):
        begin, question = windows.context_start[n], windows.question[n]
        positions = range(begin, begin + windows.context_length[n])
        for i in positions:
            for j in positions:
                if shortest <= j - i + 1 <= shortest + more:
                    span = [i - begin + windows.first[n], j - begin + windows.first[n]]
                    best[question] = max(best[question], (window[i, 0] + window[j, 1], span))
    model = Logits(lambda batch: torch.from_numpy(np.concatenate(logits(batch.windows))))
    found = predict_spans(model, windows, shortest, shortest + more)
    assert found.tolist() == [span for _, span in best.values()]


def test_one_token_can_be_the_answer_but_not_one_in_the_question(wordpiece, tmp_path):
    corpus = corpus_of([row("It is Paris now", "Paris", "Is it Rome?")], wordpiece[1], tmp_path)
    liking = {wordpiece[0].convert_tokens_to_ids(t): s for t, s in [("rome", 9.0), ("paris", 2.0)]}
    liking[wordpiece[0].convert_tokens_to_ids("now")] = 1.0
    model = Logits(lambda b: torch.tensor([[liking.get(i, 0.0)] * 2 for i in b.ids.tolist()]))
    windows = Windows.cut(corpus.tokens, Windowing())
    assert corpus.answers(predict_spans(model, windows)) == ["Paris"]
    assert corpus.answers(predict_spans(model, windows, shortest=2)) == ["Paris now"]
