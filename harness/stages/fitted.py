"""A run's weights: the trained ones, and whatever adaptation made of them for each domain."""

from dataclasses import dataclass

import numpy as np

from harness.model.decoding import predict_spans
from harness.model.windows import Ints, Windows
from harness.settings import OTHER_DOMAINS
from harness.stages.context import RunContext
from harness.stages.weights import WEIGHTS, load_into, stored_weights
from harness.store import roles
from harness.store.metadata import TrainingMetadata
from harness.store.records import Record


@dataclass(frozen=True)
class Fitted:
    trained: Record[TrainingMetadata]
    adapted: dict[str | None, Record[TrainingMetadata]]
    """As `RunStages.adapted`."""

    @classmethod
    def of(cls, stages: roles.RunStages, evaluation: str, repeat: int = 0) -> "Fitted":
        return cls(stages[roles.TRAIN], stages.adapted(repeat) if evaluation == "adapted" else {})

    @property
    def records(self) -> list[Record[TrainingMetadata]]:
        return [self.trained, *self.adapted.values()]

    @property
    def has_weights(self) -> bool:
        """False if a stage diverged before its first checkpoint."""
        return all(WEIGHTS in record.files for record in self.records)

    @property
    def heads(self) -> tuple[str, ...]:
        return self.adapted[None].metadata.heads if None in self.adapted else ()

    @property
    def domains(self) -> list[str]:
        """Those with weights of their own."""
        return list(self.heads or filter(None, self.adapted))

    def sources(self, domain: str | None) -> tuple[Record[TrainingMetadata], str | None]:
        """The stage that holds a domain's model, and which of `heads` then replaces its head."""
        if not self.heads:
            return self.adapted.get(domain) or self.adapted.get(None) or self.trained, None
        heads = (name for name in (domain, OTHER_DOMAINS) if domain and name in self.heads)
        return self.trained, next(heads, None)

    def load(self, context: RunContext, domain: str | None) -> None:
        """Set `context.model` to the domain's weights."""
        (record, head), store = self.sources(domain), context.store
        context.load(record)
        if head:
            part = str(self.heads.index(head))
            load_into(context.model.head, stored_weights(store, self.adapted[None], part))

    def predict(self, context: RunContext, windows: Windows, shortest: int, longest: int) -> Ints:
        """As `predict_spans`, with each domain's weights in turn."""
        tick = context.callback.tick
        spans, loaded = np.full((len(windows.tokens.passage), 2), -1), None
        for index, domain in enumerate(windows.tokens.domains):
            sources = self.sources(domain)
            if WEIGHTS not in sources[0].files:  # It diverged before its first checkpoint.
                continue
            if sources != loaded:
                self.load(context, domain)
                loaded = sources
            own, rows = windows[windows.domain == index], windows.tokens.domain == index
            spans[rows] = predict_spans(context.model, own, shortest, longest, tick)[rows]
        return spans
