"""A run's weights: the trained ones, and whatever adaptation made of them for each domain."""

from dataclasses import dataclass, field

import numpy as np
from torch import Tensor

from harness.qa.decoding import Tick, predict_spans
from harness.qa.model import QAModel
from harness.qa.windows import Ints, Windows
from harness.settings import OTHER_DOMAINS, Settings
from harness.stages.bench import WEIGHTS, load_into, load_weights, weights_under
from harness.store.records import Record
from harness.store.store import Store


@dataclass(frozen=True)
class Fitted:
    trained: Record
    adapted: dict[str, Record] = field(default_factory=dict)
    """By role: `adapt`, or an `adapt/DOMAIN` for each domain that was fine-tuned alone."""

    @property
    def heads(self) -> list[str]:
        return list(self.adapted["adapt"].facts.get("heads", ())) if "adapt" in self.adapted else []

    @property
    def domains(self) -> list[str]:
        """Those with weights of their own."""
        return self.heads or [r.removeprefix("adapt/") for r in self.adapted if r != "adapt"]

    def weights(self, store: Store, domain: str | None) -> dict[str, Tensor] | None:
        """The QA model's, for a domain. None if their stage diverged before any checkpoint."""
        shared = self.trained if self.heads else self.adapted.get("adapt", self.trained)
        record = self.adapted.get(f"adapt/{domain}", shared) if domain else shared
        if WEIGHTS not in record.files:
            return None
        weights = weights_under("model", load_weights(store, record))
        if domain and (name := domain if domain in self.heads else OTHER_DOMAINS) in self.heads:
            heads = load_weights(store, self.adapted["adapt"])
            head = weights_under(str(self.heads.index(name)), heads)
            weights |= {f"head.{name}": weight for name, weight in head.items()}
        return weights

    def predict(
        self, store: Store, model: QAModel, windows: Windows, settings: Settings, tick: Tick
    ) -> Ints:
        """As `predict_spans`, with `model` set to each domain's weights in turn."""
        lengths = settings.min_answer_tokens, settings.max_answer_tokens
        spans = np.full((len(windows.tokens.passage), 2), -1)
        for index, domain in enumerate(windows.tokens.domains):
            if weights := self.weights(store, domain):
                load_into(model, weights)
                own, rows = windows[windows.domain == index], windows.tokens.domain == index
                spans[rows] = predict_spans(model, own, *lengths, tick)[rows]
        return spans
