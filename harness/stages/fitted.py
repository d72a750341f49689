"""A run's weights: the trained ones, and whatever adaptation made of them for each domain."""

from dataclasses import dataclass, field

import numpy as np

from harness.model.decoding import Tick, predict_spans
from harness.model.model import QAModel
from harness.model.windows import Ints, Windows
from harness.settings import OTHER_DOMAINS, Settings
from harness.stages.context import WEIGHTS, load_into, load_weights, weights_under
from harness.store.records import Record
from harness.store.store import Store


@dataclass(frozen=True)
class Fitted:
    trained: Record
    adapted: dict[str, Record] = field(default_factory=dict)
    """By role: `adapt`, or an `adapt/DOMAIN` for each domain that was fine-tuned alone."""

    @property
    def records(self) -> list[Record]:
        return [self.trained, *self.adapted.values()]

    @property
    def has_weights(self) -> bool:
        """False if a stage diverged before its first checkpoint."""
        return all(WEIGHTS in record.files for record in self.records)

    @property
    def heads(self) -> list[str]:
        return list(self.adapted["adapt"].facts.get("heads", ())) if "adapt" in self.adapted else []

    @property
    def domains(self) -> list[str]:
        """Those with weights of their own."""
        return self.heads or [r.removeprefix("adapt/") for r in self.adapted if r != "adapt"]

    def sources(self, domain: str | None) -> tuple[Record, str | None]:
        """The stage that holds a domain's model, and which of `heads` then replaces its head."""
        if not self.heads:
            shared = self.adapted.get("adapt", self.trained)
            return (self.adapted.get(f"adapt/{domain}", shared) if domain else shared), None
        heads = (name for name in (domain, OTHER_DOMAINS) if domain and name in self.heads)
        return self.trained, next(heads, None)

    def load(self, store: Store, model: QAModel, domain: str | None) -> None:
        record, head = self.sources(domain)
        load_into(model, weights_under("model", load_weights(store, record)))
        if head:
            heads = load_weights(store, self.adapted["adapt"])
            load_into(model.head, weights_under(str(self.heads.index(head)), heads))

    def predict(
        self, store: Store, model: QAModel, windows: Windows, settings: Settings, tick: Tick
    ) -> Ints:
        """As `predict_spans`, with `model` set to each domain's weights in turn."""
        lengths = settings.min_answer_tokens, settings.max_answer_tokens
        spans, loaded = np.full((len(windows.tokens.passage), 2), -1), None
        for index, domain in enumerate(windows.tokens.domains):
            sources = self.sources(domain)
            if WEIGHTS not in sources[0].files:  # It diverged before its first checkpoint.
                continue
            if sources != loaded:
                self.load(store, model, domain)
                loaded = sources
            own, rows = windows[windows.domain == index], windows.tokens.domain == index
            spans[rows] = predict_spans(model, own, *lengths, tick)[rows]
        return spans
