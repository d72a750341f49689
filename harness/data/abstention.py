"""Giving no answer. A question's margin is how far its best span beats no answer, in logits."""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from harness.data.questions import Questions
from harness.model.metrics import NO_ANSWER
from harness.model.windows import Floats

Answers = Sequence[str | None]


def best_threshold(
    questions: Questions,
    answers: Answers,
    margins: Floats,
    languages: Mapping[str, str],
    rows: NDArray[np.bool_],
) -> float:
    """The margin below which abstaining gives these rows the best mean F1 over domains."""
    rows = rows & questions.among_unanswerable & np.isfinite(margins)
    if not rows.any():
        return 0.0
    answered, abstained = (
        questions.score(given, languages)[rows, 0] for given in (answers, [NO_ANSWER] * len(rows))
    )
    domain = questions.domains[0][rows]
    levels, level = np.unique(margins[rows], return_inverse=True)
    gains = np.bincount(level, (abstained - answered) / np.bincount(domain)[domain])
    between = np.concatenate([levels[:1] - 1, (levels[1:] + levels[:-1]) / 2, levels[-1:] + 1])
    return float(between[np.cumsum([0, *gains]).round(9).argmax()])


def abstaining(
    questions: Questions, answers: Answers, margins: Floats, threshold: float
) -> list[str | None]:
    """A domain whose labels show that every question has an answer always gets one."""
    is_unlabelled = np.array([not golds for golds in questions.golds])
    abstains = (questions.among_unanswerable | is_unlabelled) & (margins < threshold)
    return [NO_ANSWER if no else answer for answer, no in zip(answers, abstains, strict=True)]
