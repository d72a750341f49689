"""How a tokenizer lays out a question and its context."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Template:
    """The special tokens around a question and its context, and the context's segment id."""

    before: tuple[int, ...]
    between: tuple[int, ...]
    after: tuple[int, ...]
    context_segment: int

    def __len__(self) -> int:
        return len(self.before) + len(self.between) + len(self.after)
