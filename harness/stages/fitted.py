"""A run's weights: the trained ones, and whatever adaptation made of them for each domain."""

from dataclasses import dataclass

from torch import Tensor

from harness.model.decoding import Decoded, predict_with_heads
from harness.model.windows import Windows
from harness.settings import OTHER_DOMAINS
from harness.stages.context import Decoding, RunContext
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
        record, head = self.sources(domain)
        context.load(record)
        load_into(context.model.head, self._head_weights(context, head))

    def _head_weights(self, context: RunContext, head: str | None) -> dict[str, Tensor]:
        if not head:
            return {}
        weights = stored_weights(context.store, self.adapted[None], str(self.heads.index(head)))
        return {name: weight.to(context.model.device) for name, weight in weights.items()}

    def predict(
        self,
        context: RunContext,
        windows: Windows,
        limits: tuple[int, int],
        split: str | None = None,
        beside: "Fitted | None" = None,
    ) -> Decoded:
        """As `predict_spans`, with each domain's weights in turn.

        `beside` has other heads on the same encoder. Its answers are found in the same pass.
        """
        spans, loaded = Decoded.blank(len(windows.tokens.passage)), None
        for index, domain in enumerate(windows.tokens.domains):
            record, head = self.sources(domain)
            if WEIGHTS not in record.files:  # It diverged before its first checkpoint.
                continue
            own, rows = windows[windows.domain == index], windows.tokens.domain == index
            place = Decoding(record.key, head, split, domain, limits)
            if place not in context.decoded:
                if record != loaded:
                    context.load(loaded := record)
                heads = {place: self._head_weights(context, head)}
                if beside and (other := beside.sources(domain)[1]):
                    heads[place._replace(head=other)] = beside._head_weights(context, other)
                found = predict_with_heads(
                    context.model, list(heads.values()), own, limits, context.callback.tick
                )
                context.decoded |= {key: all_[rows] for key, all_ in zip(heads, found, strict=True)}
            spans[rows] = context.decoded[place]
        return spans
