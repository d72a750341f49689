"""How a tokenizer lays out a question and its context."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tokenizers import Tokenizer


@dataclass(frozen=True)
class Template:
    """The special tokens around a question and its context, and the context's segment id."""

    before: tuple[int, ...]
    between: tuple[int, ...]
    after: tuple[int, ...]
    context_segment: int

    @classmethod
    def of(cls, tokenizer: "Tokenizer") -> "Template":
        pair = tokenizer.encode("a", "b")
        question, context = ([i for i, s in enumerate(pair.sequence_ids) if s == n] for n in (0, 1))
        return cls(
            before=tuple(pair.ids[: question[0]]),
            between=tuple(pair.ids[question[-1] + 1 : context[0]]),
            after=tuple(pair.ids[context[-1] + 1 :]),
            context_segment=pair.type_ids[context[0]],
        )

    def __len__(self) -> int:
        return len(self.before) + len(self.between) + len(self.after)
