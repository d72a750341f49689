"""What the trainer asks of a method."""

from dataclasses import dataclass, field
from typing import Any, ClassVar

from torch import Tensor, nn

from harness.model.batch import Batch
from harness.model.model import QAModel, span_loss
from harness.model.windows import Windows
from harness.settings import Adaptation


@dataclass(frozen=True)
class Setup:
    """What a run gives its method."""

    model: QAModel
    windows: Windows
    """The training set. `windows.tokens.domains` and `.types` name the classes."""
    seed: int
    steps: int


@dataclass(frozen=True)
class Losses:
    objective: Tensor
    """What the QA model minimises."""
    qa: Tensor
    """Plain L_QA, for the curves."""
    own: dict[str, Tensor] = field(default_factory=dict)
    """What the method's own parameters minimise, by name. These must not reach the QA model."""


@dataclass(frozen=True)
class ExtraWork:
    """What a step computes beside training on its batch, in windows."""

    encoded: int = 0
    """Through the encoder, without gradients."""
    head_steps: int = 0
    """Forwards and backwards through the span head alone."""


@dataclass(frozen=True)
class NoOptions:
    pass


class Method(nn.Module):
    """Subclass this, give it a `name`, and write `losses`.

    The trainer optimises the method's parameters, and checkpoints them with its buffers.
    """

    name: ClassVar[str]
    Options: ClassVar[type] = NoOptions
    """A dataclass of the method's own settings, which a study gives beside `method`."""
    search_space: ClassVar[dict[str, object]] = {}
    """What `tune: true` searches beside the learning rate, written as in a study."""
    head: ClassVar[str | None] = None
    """The span head that it needs, if it cares."""
    adaptation: ClassVar[Adaptation] = "finetune"
    needs_types: ClassVar[bool] = False

    def __init__(self, options: Any, setup: Setup) -> None:
        super().__init__()
        self.options = options
        self.setup = setup

    def losses(self, batch: Batch, layers: list[Tensor], step: int) -> Losses:
        """One step's losses. `layers` are the encoder's states on `batch`, [T, width] each."""
        raise NotImplementedError

    def qa_losses(self, batch: Batch, layers: list[Tensor]) -> Tensor:
        """[B] each window's L_QA."""
        return span_loss(self.setup.model.head(layers[-1]), batch.layout, batch.labels)

    def own_lr(self) -> float | None:
        """The rate for the method's own parameters, if not the encoder's."""
        return None

    @classmethod
    def check(cls, options: Any, domains: int, layers: int) -> None:
        """Raise `InputError` if the method cannot train with this many domains or layers."""

    @classmethod
    def extra_work(cls, options: Any, domains: int) -> ExtraWork:
        """For estimates of time. `domains` is how many one batch can hold."""
        return ExtraWork()
