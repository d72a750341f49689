"""Ensembles: several models' answers to a question, made one."""

from collections import Counter
from collections.abc import Sequence

from harness.model.metrics import ENGLISH, NO_ANSWER, score_answer

FEWEST_VOTERS = 3
"""Of two, the first would always win."""


def vote(answers: Sequence[str | None], language: str = ENGLISH) -> int:
    """The place of the answer with the most F1 against them all. Of equals, the first.

    Answers that overlap thus back each other, which a count of equal strings would miss.
    """
    counts = Counter(answer for answer in answers if answer is not None)

    def backing(answer: str) -> float:
        if answer == NO_ANSWER:
            return 100.0 * counts[answer]
        f1s = (n * score_answer(answer, [other], language)[0] for other, n in counts.items())
        return round(sum(f1s), 6)

    return answers.index(max(counts, key=backing, default=None))
