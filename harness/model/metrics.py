"""Exact match and F1, as the MRQA shared task defines them."""

import re
import string
from collections import Counter
from collections.abc import Sequence

_NO_PUNCTUATION = str.maketrans("", "", string.punctuation)
_ARTICLES = re.compile(r"\b(?:a|an|the)\b")


def words(text: str) -> list[str]:
    return _ARTICLES.sub(" ", text.lower().translate(_NO_PUNCTUATION)).split()


def score_answer(prediction: str | None, golds: Sequence[str]) -> tuple[float, float]:
    """F1 and EM from 0 to 100, each against the gold answer that suits it best."""
    if prediction is None:
        return 0.0, 0.0
    predicted = words(prediction)
    counts = Counter(predicted)
    f1 = em = 0.0
    for gold in map(words, set(golds)):
        if shared := (counts & Counter(gold)).total():
            f1 = max(f1, 200 * shared / (len(predicted) + len(gold)))
        if gold == predicted:
            em = 100.0
    return f1, em
