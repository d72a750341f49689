"""Augmentation: add copies of each question with some of its words left out."""

from dataclasses import dataclass, replace
from typing import ClassVar

from harness.methods import Baseline, setting


class Augment(Baseline):
    name = "augment"
    search_space: ClassVar = {"drop": {"uniform": [0.05, 0.3]}}

    @dataclass(frozen=True)
    class Options:
        copies: int = setting(1, "Added for each question. They make an epoch longer.", ge=0)
        drop: float = setting(0.1, "The chance that a copy leaves a word out.", ge=0, le=1)

    @classmethod
    def transform_questions(cls, questions, options, random, dependencies):
        for original in questions:
            yield original
            # The first word is usually the one that says what is asked for.
            first, *others = original.question.split()
            for _ in range(options.copies):
                kept = [word for word in others if random.random() >= options.drop]
                yield replace(original, question=" ".join([first, *kept]))
