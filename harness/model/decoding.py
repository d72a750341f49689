"""From logits to each question's best span."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.func import functional_call
from torch.nn.functional import max_pool1d, pad

from harness.model.batch import Batch, in_batches, upload
from harness.model.encoder import PretrainedQA
from harness.model.model import QAModel, evaluating
from harness.model.windows import Floats, Ints, Windows

T = TypeVar("T")
LONGEST_ANSWER = 30
"""Checkpoints are chosen with at least this limit, whatever the default: stored runs rely on it."""
Tick = Callable[[int], None]
"""Told how many tokens were just processed. It may raise to stop the work."""


@dataclass(frozen=True)
class Decoded:
    """Q questions' best spans."""

    spans: Ints
    """[Q, 2] the first and last token in the passage, or -1 if there is none."""
    margins: Floats
    """[Q] the span's score minus that of no answer, which is the lowest of its windows' [CLS]."""

    @classmethod
    def blank(cls, questions: int) -> "Decoded":
        return cls(np.full((questions, 2), -1), np.full(questions, np.nan))

    def __getitem__(self, rows: NDArray[np.bool_]) -> "Decoded":
        return Decoded(self.spans[rows], self.margins[rows])

    def __setitem__(self, rows: NDArray[np.bool_], part: "Decoded") -> None:
        self.spans[rows], self.margins[rows] = part.spans, part.margins


def best_spans(logits: Tensor, batch: Batch, shortest: int, longest: int) -> tuple[Tensor, Tensor]:
    """Each window's best start_logit + end_logit with both ends in the context.

    logits [T, 2] -> scores [B] (-inf where no span fits), positions [B, 2]
    """
    windows = batch.windows
    first = upload(windows.context_start, batch.device)[:, None]
    stop = upload(windows.context_start + windows.context_length, batch.device)[:, None]
    position = torch.arange(batch.layout.longest, device=batch.device)
    outside = (position < first) | (position >= stop)
    start, end = batch.layout.pad(logits).masked_fill(outside[..., None], -torch.inf).unbind(-1)
    longest = max(min(longest, batch.layout.longest), shortest)
    # For each start, a sliding maximum finds the best of the ends that it allows.
    ends = pad(end, (0, longest - 1), value=-torch.inf)[:, None, shortest - 1 :]
    best_end, where = max_pool1d(ends, longest - shortest + 1, stride=1, return_indices=True)
    scores, begin = (start + best_end[:, 0]).max(dim=1)
    finish = where[:, 0].gather(1, begin[:, None])[:, 0] + shortest - 1
    return scores, torch.stack([begin, finish], dim=1)


def predict_spans(
    model: QAModel | PretrainedQA,
    windows: Windows,
    shortest: int = 1,
    longest: int = LONGEST_ANSWER,
    tick: Tick = lambda tokens: None,
) -> Ints:
    """[Q, 2] each question's first and last answer token in its passage, or -1 if it has none."""
    return _decode(model, [model], lambda batch: batch, windows, (shortest, longest), tick)[0].spans


def predict_with_heads(
    model: QAModel,
    heads: Sequence[dict[str, Tensor]],
    windows: Windows,
    limits: tuple[int, int],
    tick: Tick,
) -> list[Decoded]:
    """As `predict_spans` under each of these weights for the head, but encoding only once."""

    def logits(weights: dict[str, Tensor], states: Tensor) -> Tensor:
        with model.encoder.autocast():
            found: Tensor = functional_call(model.head, weights, (states,))
        return found

    readers = [partial(logits, weights) for weights in heads]
    return _decode(model, readers, lambda batch: model.encoder(batch)[-1], windows, limits, tick)


def _decode(
    model: QAModel | PretrainedQA,
    readers: Sequence[Callable[[T], Tensor]],
    encode: Callable[[Batch], T],
    windows: Windows,
    limits: tuple[int, int],
    tick: Tick,
) -> list[Decoded]:
    # Neighbours of like length waste the least wherever a batch is padded.
    windows = windows[np.argsort(windows.lengths, kind="stable")]
    found: list[list[tuple[Tensor, ...]]] = [[] for _ in readers]
    with evaluating(model):
        for batch in in_batches(windows, model.device):
            encoded = encode(batch)
            for own, read in zip(found, readers, strict=True):
                logits = read(encoded)
                no_answer = logits.index_select(0, batch.layout.starts).sum(dim=1)
                own.append((*best_spans(logits, batch, *limits), no_answer))
            tick(batch.layout.tokens)
    return [_best_of_windows(windows, own) for own in found]


def _best_of_windows(windows: Windows, found: list[tuple[Tensor, ...]]) -> Decoded:
    answers = Decoded.blank(len(windows.tokens.passage))
    if not found:
        return answers
    scores, spans, no_answer = (
        torch.cat(column).cpu().numpy() for column in zip(*found, strict=True)
    )
    spans += (windows.first - windows.context_start)[:, None]
    ranked = np.lexsort((windows.first, -scores, windows.question))
    ranked = ranked[np.isfinite(scores[ranked])]
    questions, best = np.unique(windows.question[ranked], return_index=True)
    lowest = np.full(len(answers.margins), np.inf)
    np.fmin.at(lowest, windows.question, no_answer)
    answers[questions] = Decoded(spans[ranked[best]], scores[ranked[best]] - lowest[questions])
    return answers
