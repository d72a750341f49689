"""A split's tokens, as flat files that every trial memory-maps.

passage_ids.i32      [N] every passage's token ids, end to end
passage_chars.i32    [N, 2] each of those tokens' character range
question_ids.i32     every question's token ids
index.npz            where each passage and question starts, and each answer's tokens
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from pathlib import Path

import numpy as np
import pyarrow as pa
from tokenizers import Encoding, Tokenizer

from harness.data.questions import Questions
from harness.model.template import Template
from harness.model.windows import Ints, Ragged, Tokens

# The tokenizer's output takes about 100 bytes a token, so it is fed in helpings.
_CHARACTERS_AT_ONCE = 1_000_000


def write_tokens(questions: Questions, tokenizer_file: Path, folder: Path) -> Template:
    """Tokenise each passage and question once."""
    tokenizer = Tokenizer.from_file(str(tokenizer_file))
    tokenizer.no_truncation()
    tokenizer.no_padding()
    passage = questions.numbers("passage").astype(np.int64)
    characters = np.stack([questions.numbers(f"answer_{end}") for end in ("start", "end")], axis=1)
    answer = np.minimum(characters, -1)
    passage_lengths: list[int] = []
    with (
        (folder / "passage_ids.i32").open("wb") as id_file,
        (folder / "passage_chars.i32").open("wb") as char_file,
    ):
        for texts in _helpings(questions.passages["context"]):
            encodings = tokenizer.encode_batch(texts, add_special_tokens=False)
            lengths = [len(encoding) for encoding in encodings]
            pairs = chain.from_iterable(encoding.offsets for encoding in encodings)
            chars = np.fromiter(chain.from_iterable(pairs), np.int32).reshape(-1, 2)
            id_file.write(_ids(encodings))
            char_file.write(chars.tobytes())
            row = passage - len(passage_lengths)
            here = np.flatnonzero((row >= 0) & (row < len(texts)) & (characters[:, 0] >= 0))
            spans = [_trimmed(texts[row[q]], *characters[q].tolist()) for q in here]
            answer[here] = _answer_tokens(
                chars, lengths, row[here], np.array(spans, np.int64).reshape(-1, 2)
            )
            passage_lengths += lengths
    question_lengths: list[int] = []
    with (folder / "question_ids.i32").open("wb") as id_file:
        for texts in _helpings(questions.table["question"]):
            encodings = tokenizer.encode_batch_fast(texts, add_special_tokens=False)
            id_file.write(_ids(encodings))
            question_lengths += map(len, encodings)
    np.savez(
        folder / "index.npz",
        passages=np.cumsum([0, *passage_lengths]),
        questions=np.cumsum([0, *question_lengths]),
        answer=answer,
    )
    return Template.of(tokenizer)


def _helpings(column: pa.ChunkedArray) -> Iterator[list[str]]:
    helping, size = [], 0
    for text in chain.from_iterable(chunk.to_pylist() for chunk in column.chunks):
        helping.append(text)
        size += len(text)
        if size >= _CHARACTERS_AT_ONCE:
            yield helping
            helping, size = [], 0
    if helping:
        yield helping


def _ids(encodings: list[Encoding]) -> bytes:
    return np.fromiter(chain.from_iterable(e.ids for e in encodings), np.int32).tobytes()


def _trimmed(context: str, start: int, end: int) -> tuple[int, int]:
    """Some tokenizers count a space as a part of the next word, which a label would take in."""
    text = context[start:end]
    return end - len(text.lstrip()), start + len(text.rstrip())


def _answer_tokens(chars: Ints, lengths: list[int], passage: Ints, answer: Ints) -> Ints:
    """[Q, 2] the first and last token that each answer's characters touch, or -1 if none."""
    # With the passage's number in the high bits, one sorted search serves every passage.
    high = np.repeat(np.arange(len(lengths)), lengths) << 32
    first = np.searchsorted(high + chars[:, 1], (passage << 32) + answer[:, 0], side="right")
    last = np.searchsorted(high + chars[:, 0], (passage << 32) + answer[:, 1], side="left") - 1
    tokens = np.stack([first, last], axis=1) - np.cumsum([0, *lengths])[passage, None]
    return np.where((first <= last)[:, None], tokens, -1)


@dataclass(frozen=True, eq=False)
class Corpus:
    """A split's text beside its tokens."""

    questions: Questions
    folder: Path
    template: Template

    @cached_property
    def tokens(self) -> Tokens:
        domain, domains = self.questions.domains
        with np.load(self.folder / "index.npz") as index:
            return Tokens(
                template=self.template,
                questions=Ragged(self._mapped("question_ids"), index["questions"]),
                passages=Ragged(self._mapped("passage_ids"), index["passages"]),
                passage=self.questions.numbers("passage"),
                answer=index["answer"],
                domain=domain,
                domains=domains,
            )

    def answers(self, spans: Ints) -> list[str | None]:
        """The text of each question's span of passage tokens, [Q, 2]; None where that is -1."""
        found = np.flatnonzero(spans[:, 0] >= 0)
        passages = self.tokens.passage[found]
        tokens = spans[found] + self.tokens.passages.offsets[passages, None]
        chars = self._mapped("passage_chars").reshape(-1, 2)
        columns = (found, passages, chars[tokens[:, 0], 0], chars[tokens[:, 1], 1])
        answers: list[str | None] = [None] * len(spans)
        for row, passage, start, end in zip(*(c.tolist() for c in columns), strict=True):
            answers[row] = self.questions.contexts[passage][start:end].strip()
        return answers

    def _mapped(self, name: str) -> Ints:
        mapped = pa.memory_map(str(self.folder / f"{name}.i32")).read_buffer()
        return np.frombuffer(mapped, np.int32)
