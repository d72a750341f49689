"""Exact match and F1: MRQA's for English, and MLQA's (Lewis et al., 2020) for other languages."""

import re
import string
import unicodedata
from collections import Counter
from collections.abc import Sequence

ENGLISH = "en"
NO_ANSWER = ""
BY_CHARACTER = ("zh", "ja", "ko", "th", "lo", "km", "my", "bo")
MIXED = "mul"
"""For a domain of several scripts: by character where there are no spaces, and else as English."""
UNSPACED = (
    "\u0e00-\u0fff\u1000-\u109f\u1780-\u17ff"  # Thai, Lao, Tibetan, Burmese and Khmer
    "\u3040-\u30ff\uff66-\uff9f\u3400-\u9fff\uf900-\ufaff\U00020000-\U0003134f"  # Kana and Han
    "\u1100-\u11ff\uac00-\ud7af"  # Hangul, whose spaces do not part a word from its particles
)

_NO_PUNCTUATION = str.maketrans("", "", string.punctuation)
_UNITS = re.compile(rf"[{UNSPACED}]|[^\s{UNSPACED}]+")
_ARTICLES = {
    ENGLISH: re.compile(r"\b(?:a|an|the)\b"),
    "de": re.compile(r"\b(?:ein|eine[mnrs]?|de[mnrs]|die|das)\b"),
    "es": re.compile(r"\b(?:un|una|un[ao]s|el|la|l[ao]s)\b"),
    "vi": re.compile(r"\b(?:của|là|cái|chiếc|những)\b"),
    "ar": re.compile("\u0627\u0644"),
}
_ARTICLES[MIXED] = _ARTICLES[ENGLISH]


def words(text: str, language: str = ENGLISH) -> list[str]:
    text = text.lower().translate(_NO_PUNCTUATION)
    if language != ENGLISH:
        text = "".join(c for c in text if not unicodedata.category(c).startswith("P"))
    if articles := _ARTICLES.get(language):
        text = articles.sub(" ", text)
    return _UNITS.findall(text) if language == MIXED or language in BY_CHARACTER else text.split()


def score_answer(
    prediction: str | None, golds: Sequence[str], language: str = ENGLISH
) -> tuple[float, float]:
    """F1 and EM from 0 to 100, each against the gold answer that suits it best."""
    if prediction is None:
        return 0.0, 0.0
    predicted = words(prediction, language)
    counts = Counter(predicted)
    f1 = em = 0.0
    for gold in (words(text, language) for text in set(golds)):
        if shared := (counts & Counter(gold)).total():
            f1 = max(f1, 200 * shared / (len(predicted) + len(gold)))
        if gold == predicted:
            em = 100.0
    return f1, em


def score_answer_or_none(
    prediction: str | None, golds: Sequence[str], language: str = ENGLISH
) -> tuple[float, float]:
    """By SQuAD 2.0's rules (Rajpurkar et al., 2018), under which a text without words is none."""
    if worded := [gold for gold in golds if words(gold, language)]:
        return score_answer(prediction, worded, language)
    return (
        (100.0, 100.0) if prediction is not None and not words(prediction, language) else (0.0, 0.0)
    )
