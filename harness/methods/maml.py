"""MAML over domains, in which only the span head adapts in the inner loop."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from typing import ClassVar, Literal

import numpy as np
import torch
from torch import Tensor
from torch.func import functional_call

from harness.methods.base import ExtraWork, Losses, Method, Setup
from harness.model.batch import Batch, Layout, in_batches, upload, with_filler, without_filler
from harness.model.model import QAModel, SpanHead, evaluating, span_loss
from harness.model.streams import stream
from harness.model.windows import Ints, Windows
from harness.settings import HEAD_LR, setting

Weights = dict[str, Tensor]
Encoded = tuple[int, Tensor, Tensor]
"""One window: its question, its states [length, width] and its labels [2]."""


@dataclass(frozen=True, kw_only=True)
class MamlOptions:
    inner_steps: int = setting(10, "SGD steps on each support set.", ge=0)
    inner_lr: float = setting(HEAD_LR, "Their rate.", gt=0)
    second_order: bool = setting(False, "Differentiate through the inner steps.")
    support_size: int = setting(127, "Windows in a support set, or all that a domain has.", ge=1)
    support: Literal["exact", "recycled"] = setting(
        "exact", "recycled, an approximation, reuses the features of recent queries."
    )


class Features:
    """Sets of encoded windows, one a domain, on which heads are scored without the encoder.

    A `support` set is read many times and never decoded, so it takes autocast's precision.
    """

    def __init__(
        self, states: Tensor, labels: Tensor, lengths: list[list[int]], support: bool = True
    ) -> None:
        """states [T, width] and labels [B, 2] of windows that have these lengths, set by set."""
        self._low_precision = support and torch.is_autocast_enabled(states.device.type)
        self.labels, self.sizes = labels, list(map(len, lengths))
        self.layout = Layout(list(chain(*lengths)), states.device)
        self._tokens = list(map(sum, lengths))
        states = _as_autocast(states) if support else states
        self.states = [with_filler(own) for own in states.split(self._tokens)]

    @classmethod
    def of(cls, sets: list[list[Encoded]], support: bool = True) -> "Features":
        _, states, labels = zip(*chain(*sets), strict=True)
        lengths = [[len(states) for _, states, _ in windows] for windows in sets]
        return cls(torch.cat(states), torch.stack(labels), lengths, support)

    @classmethod
    def encode(cls, model: QAModel, windows: Windows, sets: list[Ints]) -> "Features":
        """The sets are rows of `windows`."""
        whole = Batch(windows[np.concatenate(sets)], model.device)
        with evaluating(model):
            batches = in_batches(whole.windows, model.device, large=True)
            states = torch.cat([_as_autocast(model.encoder(batch)[-1]) for batch in batches])
        return cls(states, whole.labels, [windows.lengths[rows].tolist() for rows in sets])

    def losses(self, head: SpanHead, weights: list[Weights]) -> Tensor:
        """[B] each window's L_QA under a head with its set's weights."""
        logits = [
            without_filler(functional_call(head, own, (states, self._low_precision)), tokens)
            for own, states, tokens in zip(weights, self.states, self._tokens, strict=True)
        ]
        return span_loss(torch.cat(logits), self.layout, self.labels)


def _as_autocast(states: Tensor) -> Tensor:
    kind = states.device.type
    return states.to(torch.get_autocast_dtype(kind)) if torch.is_autocast_enabled(kind) else states


def by_window(batch: Batch, states: Tensor) -> list[Encoded]:
    questions = batch.windows.question.tolist()
    return list(zip(questions, states.split(batch.layout.lengths), batch.labels, strict=True))


def inner_loop(
    head: SpanHead, support: Features, steps: int, lr: float, second_order: bool = False
) -> list[Weights]:
    """For each support set, the head's weights after SGD on it. The head itself does not change.

    The results stay functions of the shared head. To first order, each step's gradient counts
    as a constant.
    """
    names, shared = zip(*head.named_parameters(), strict=True)
    weights: Sequence[Tensor] = [weight.view_as(weight) for _ in support.sizes for weight in shared]

    def by_set() -> list[Weights]:
        starts = range(0, len(weights), len(names))
        return [dict(zip(names, weights[start:], strict=False)) for start in starts]

    # The sets share no weights, so one pass over the sum of their mean losses serves them all.
    size = upload(np.repeat(support.sizes, support.sizes), support.labels.device)
    share = 1 / size.to(shared[0].dtype)
    for _ in range(steps):
        losses = support.losses(head, by_set())
        gradients = torch.autograd.grad(losses, weights, share, create_graph=second_order)
        weights = torch._foreach_add(list(weights), gradients, alpha=-lr)
    return by_set()


class Maml(Method):
    Options = MamlOptions
    search_space: ClassVar[dict[str, object]] = {
        "inner_lr": {"log_uniform": [0.001, 0.1]},
        "inner_steps": {"int": [1, 10]},
    }
    adaptation = "head"

    def __init__(self, options: MamlOptions, setup: Setup) -> None:
        super().__init__(options, setup)
        windows, domains = setup.windows, range(len(setup.windows.tokens.domains))
        # `train.mix_ood` repeats windows, which a support set should hold once.
        _, once = np.unique((windows.question << 32) + windows.first, return_index=True)
        self._pools = [once[windows.domain[once] == domain] for domain in domains]
        self._recent: list[deque[Encoded]] = [deque(maxlen=options.support_size) for _ in domains]

    def losses(self, batch: Batch, layers: list[Tensor], step: int) -> Losses:
        head, options = self.setup.model.head, self.options
        queries: dict[int, list[Encoded]] = {
            d: [] for d in np.unique(batch.windows.domain).tolist()
        }
        for domain, window in zip(batch.windows.domain, by_window(batch, layers[-1]), strict=True):
            queries[domain].append(window)
        weights: dict[int, Weights] = {domain: dict(head.named_parameters()) for domain in queries}
        asked = {domain: [question for question, _, _ in own] for domain, own in queries.items()}
        domains, support = self.support(asked, step) if options.inner_steps else ([], None)
        if support:
            schedule = options.inner_steps, options.inner_lr, options.second_order
            weights.update(zip(domains, inner_loop(head, support, *schedule), strict=True))
        query = Features.of(list(queries.values()), support=False)
        qa = query.losses(head, list(weights.values())).mean()
        if options.support == "recycled":
            for domain, own in queries.items():
                self._recent[domain].extend((q, h.detach().clone(), y) for q, h, y in own)
        return Losses(objective=qa, qa=qa)

    def support(self, asked: dict[int, list[int]], step: int) -> tuple[list[int], Features | None]:
        """The domains that have windows of other questions than those asked, and those windows."""
        if self.options.support == "recycled":
            recent = {
                domain: others
                for domain, questions in asked.items()
                if (others := [w for w in self._recent[domain] if w[0] not in questions])
            }
            return list(recent), Features.of(list(recent.values())) if recent else None
        windows, drawn = self.setup.windows, {}
        for domain, questions in asked.items():
            pool = self._pools[domain]
            if len(rows := pool[~np.isin(windows.question[pool], questions)]):
                # Seeded by name, so that a draw does not depend on the domain's place.
                draws = stream(self.setup.seed, f"support {windows.tokens.domains[domain]}", step)
                size = min(self.options.support_size, len(rows))
                drawn[domain] = draws.choice(rows, size, replace=False)
        sets = list(drawn.values())
        return list(drawn), Features.encode(self.setup.model, windows, sets) if sets else None

    def get_extra_state(self) -> list[list[Encoded]]:
        return [list(recent) for recent in self._recent]

    def set_extra_state(self, state: list[list[Encoded]]) -> None:
        device = self.setup.model.device
        for recent, saved in zip(self._recent, state, strict=True):
            recent.clear()
            recent.extend((question, h.to(device), y.to(device)) for question, h, y in saved)

    @classmethod
    def unused_options(cls, options: MamlOptions) -> dict[str, str]:
        # Not `inner_lr`, which is also the default rate of `head` adaptation.
        others = () if options.inner_steps else ("second_order", "support_size", "support")
        return dict.fromkeys(others, "inner_steps is 0")

    @classmethod
    def extra_work(cls, options: MamlOptions, domains: int) -> ExtraWork:
        support = domains * options.support_size if options.inner_steps else 0
        encoded = support if options.support == "exact" else 0
        return ExtraWork(encoded, support * options.inner_steps)


class MamlLinear(Maml):
    name = "maml-linear"
    head = "linear"


class MamlMlp(Maml):
    name = "maml-mlp"
    head = "mlp"
