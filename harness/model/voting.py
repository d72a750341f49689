"""Ensembles: several models' answers to a question, made one."""

from collections import Counter
from collections.abc import Sequence

from harness.model.metrics import score_answer

FEWEST_VOTERS = 3
"""Of two, the first would always win."""


def vote(answers: Sequence[str | None]) -> int:
    """The place of the answer with the most F1 against them all. Of equals, the first.

    Answers that overlap thus back each other, which a count of equal strings would miss.
    """
    counts = Counter(answer for answer in answers if answer is not None)
    backing = {
        answer: round(sum(n * score_answer(answer, [other])[0] for other, n in counts.items()), 6)
        for answer in counts
    }
    return answers.index(max(backing, key=backing.__getitem__, default=None))
