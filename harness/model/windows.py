"""Questions cut into overlapping windows.

Each passage's tokens are held once, however many questions and windows use them. A window is three
numbers that point into those arrays, and its tokens are put together when a batch needs them.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from harness.errors import InputError
from harness.model.template import Template
from harness.settings import Windowing

Ints = NDArray[np.integer]
Floats = NDArray[np.float64]
UNANSWERABLE = -2
"""In place of an answer's position. Every window of such a question is labelled [CLS]."""


def read_only(array: Ints) -> Ints:
    """A worker's runs share their arrays, so one that changed them would corrupt the next."""
    array.flags.writeable = False
    return array


class _ReadOnlyArrays:
    def __post_init__(self) -> None:
        for value in vars(self).values():
            if isinstance(value, np.ndarray):
                read_only(value)


@dataclass(frozen=True)
class Ragged(_ReadOnlyArrays):
    """Rows of different lengths, end to end in one array."""

    values: Ints
    offsets: Ints

    def __getitem__(self, row: int) -> Ints:
        return self.values[self.offsets[row] : self.offsets[row + 1]]

    @cached_property
    def lengths(self) -> Ints:
        return read_only(np.diff(self.offsets))

    def joined(self, other: "Ragged") -> "Ragged":
        offsets = np.concatenate([self.offsets, other.offsets[1:] + len(self.values)])
        return Ragged(np.concatenate([self.values, other.values]), offsets)


@dataclass(frozen=True)
class Tokens(_ReadOnlyArrays):
    """A tokenised split of Q questions."""

    template: Template
    questions: Ragged
    passages: Ragged
    passage: Ints
    """[Q] the row of `passages` that each question asks about."""
    answer: Ints
    """[Q, 2] the answer's first and last token in the passage; -1, no span; or `UNANSWERABLE`."""
    domain: Ints
    """[Q] indices into `domains`."""
    domains: tuple[str, ...]
    type: Ints | None = None
    """[Q] indices into `types`."""
    types: tuple[str, ...] = ()

    def check_vocabulary(self, size: int, model: object) -> None:
        if (
            largest := max(r.values.max(initial=0) for r in (self.questions, self.passages))
        ) >= size:
            raise InputError(
                f"the tokenizer of {model} gives the token {largest}, but the model has {size} "
                "embeddings. After adding tokens, call `resize_token_embeddings` and save again."
            )

    def joined(self, other: "Tokens") -> "Tokens":
        """These questions and then the other's, without types. Domains of one name become one."""
        domains = tuple(dict.fromkeys(self.domains + other.domains))
        number = np.array([domains.index(name) for name in other.domains])
        return Tokens(
            self.template,
            self.questions.joined(other.questions),
            self.passages.joined(other.passages),
            np.concatenate([self.passage, other.passage + len(self.passages.lengths)]),
            np.concatenate([self.answer, other.answer]),
            np.concatenate([self.domain, number[other.domain]]),
            domains,
        )


@dataclass(frozen=True)
class Windows(_ReadOnlyArrays):
    """W windows. Every array is [W]."""

    tokens: Tokens
    question: Ints
    question_length: Ints
    first: Ints
    """The passage token that the window's context starts at."""
    context_length: Ints

    @classmethod
    def cut(cls, tokens: Tokens, shape: Windowing) -> "Windows":
        asked = np.minimum(tokens.questions.lengths, shape.question_tokens)
        passage = tokens.passages.lengths[tokens.passage]
        room = shape.length - len(tokens.template) - asked
        hop = room - shape.stride
        counts = 1 + np.maximum(0, -((room - passage) // hop))
        question = np.repeat(np.arange(len(counts)), counts)
        nth = np.arange(len(question)) - (np.cumsum(counts) - counts)[question]
        first = nth * hop[question]
        context_length = np.minimum(room[question], passage[question] - first)
        return cls(tokens, question, asked[question], first, context_length)

    def __len__(self) -> int:
        return len(self.question)

    def __getitem__(self, rows: Ints | NDArray[np.bool_] | slice) -> "Windows":
        return Windows(self.tokens, *(column[rows] for column in self._columns))

    @property
    def _columns(self) -> tuple[Ints, Ints, Ints, Ints]:
        return self.question, self.question_length, self.first, self.context_length

    def joined(self, other: "Windows", times: int) -> "Windows":
        """These windows, and then the other's several times over."""
        later = replace(other, question=other.question + len(self.tokens.passage))
        pairs = zip(self._columns, later._columns, strict=True)
        columns = (np.concatenate([own, np.tile(added, times)]) for own, added in pairs)
        return Windows(self.tokens.joined(other.tokens), *columns)

    def trainable(self) -> "Windows":
        """Without the questions whose answer is not in their passage, or is whole in no window."""
        has_answer = np.isin(self.question, self.question[self.labels[:, 0] > 0])
        return self[has_answer | (self.tokens.answer[self.question, 0] == UNANSWERABLE)]

    def within(self, domains: tuple[str, ...]) -> "Windows":
        """Only these domains, numbered anew from 0."""
        kept = tuple(name for name in self.tokens.domains if name in domains)
        number = np.array([kept.index(n) if n in kept else -1 for n in self.tokens.domains])
        tokens = replace(self.tokens, domain=number[self.tokens.domain], domains=kept)
        return replace(self, tokens=tokens)[tokens.domain[self.question] >= 0]

    @cached_property
    def domain(self) -> Ints:
        return read_only(self.tokens.domain[self.question])

    @cached_property
    def context_start(self) -> Ints:
        template = self.tokens.template
        return read_only(self.question_length + (len(template.before) + len(template.between)))

    @cached_property
    def lengths(self) -> Ints:
        return read_only(self.question_length + self.context_length + len(self.tokens.template))

    @cached_property
    def labels(self) -> Ints:
        """[W, 2] the answer's first and last position, or 0 if the window does not hold it all."""
        span = self.tokens.answer[self.question] - self.first[:, None]
        whole = (span[:, 0] >= 0) & (span[:, 1] < self.context_length)
        return read_only(np.where(whole[:, None], span + self.context_start[:, None], 0))

    def ids(self) -> Ints:
        """All of the windows' token ids, end to end."""
        tokens, template = self.tokens, self.tokens.template
        parts: list[Ints | tuple[int, ...]] = []
        columns = (column.tolist() for column in self._columns)
        for question, asked, first, count in zip(*columns, strict=True):
            context = tokens.passages[tokens.passage[question]][first : first + count]
            parts += template.before, tokens.questions[question][:asked], template.between
            parts += context, template.after
        return np.concatenate(parts, dtype=np.int64, casting="unsafe")
