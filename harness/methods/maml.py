"""MAML over domains, in which only the span head adapts in the inner loop."""

from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass
from typing import ClassVar, Literal

import numpy as np
import torch
from torch import Tensor
from torch.func import functional_call

from harness.methods.base import ExtraWork, Losses, Method, Setup
from harness.model.batch import Batch, Layout, in_batches, with_filler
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
    """Encoded windows, on which a head can be scored without running the encoder again.

    A `support` set is read many times and never decoded, so it takes autocast's precision.
    """

    def __init__(self, windows: Iterable[Encoded], support: bool = True) -> None:
        _, states, labels = zip(*windows, strict=True)
        self._low_precision = support and torch.is_autocast_enabled(states[0].device.type)
        if self._low_precision:
            states = tuple(window.bfloat16() for window in states)
        self.states, self.labels = with_filler(torch.cat(states)), torch.stack(labels)
        self.layout = Layout([len(window) for window in states], self.states.device)

    @classmethod
    def encode(cls, model: QAModel, windows: Windows) -> "Features":
        with evaluating(model):
            batches = in_batches(windows, model.device)
            return cls(w for batch in batches for w in by_window(batch, model.encoder(batch)[-1]))

    def losses(self, head: SpanHead, weights: Weights) -> Tensor:
        """[B] each window's L_QA under a head with these weights."""
        logits = functional_call(head, weights, (self.states, self._low_precision))
        return span_loss(logits[: self.layout.tokens], self.layout, self.labels)


def by_window(batch: Batch, states: Tensor) -> list[Encoded]:
    questions = batch.windows.question.tolist()
    return list(zip(questions, states.split(batch.layout.lengths), batch.labels, strict=True))


def inner_loop(
    head: SpanHead, support: Features, steps: int, lr: float, second_order: bool = False
) -> Weights:
    """The head's weights after SGD on the support set. The head itself does not change.

    The result stays a function of the shared head. To first order, each step's gradient counts
    as a constant.
    """
    weights: Weights = dict(head.named_parameters())
    for _ in range(steps):
        loss = support.losses(head, weights).mean()
        gradients = torch.autograd.grad(loss, list(weights.values()), create_graph=second_order)
        weights = {n: w - lr * g for (n, w), g in zip(weights.items(), gradients, strict=True)}
    return weights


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
        encoded = by_window(batch, layers[-1])
        query_losses = []
        for domain in np.unique(batch.windows.domain).tolist():
            rows = np.flatnonzero(batch.windows.domain == domain)
            queries = [encoded[row] for row in rows]
            weights: Weights = dict(head.named_parameters())
            if options.inner_steps and (
                support := self.support(domain, batch.windows.question[rows], step)
            ):
                weights = inner_loop(
                    head, support, options.inner_steps, options.inner_lr, options.second_order
                )
            query_losses.append(Features(queries, support=False).losses(head, weights))
            if options.support == "recycled":
                self._recent[domain].extend((q, h.detach().clone(), y) for q, h, y in queries)
        qa = torch.cat(query_losses).mean()
        return Losses(objective=qa, qa=qa)

    def support(self, domain: int, queries: Ints, step: int) -> Features | None:
        """Windows of the domain's other questions, encoded once. None if there are none."""
        if self.options.support == "recycled":
            asked = set(queries.tolist())
            recent = [window for window in self._recent[domain] if window[0] not in asked]
            return Features(recent) if recent else None
        windows, pool = self.setup.windows, self._pools[domain]
        others = pool[~np.isin(windows.question[pool], queries)]
        if not len(others):
            return None
        # Seeded by name, so that a domain's draw does not depend on its place among the others.
        draws = stream(self.setup.seed, f"support {windows.tokens.domains[domain]}", step)
        drawn = draws.choice(others, min(self.options.support_size, len(others)), replace=False)
        return Features.encode(self.setup.model, windows[drawn])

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
