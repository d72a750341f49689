"""What the trainer asks of a method."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np
from torch import Tensor, nn
from torch.optim import Optimizer

from harness.methods.dependencies import Dependency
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
    dependencies: Mapping[str, Any] = field(default_factory=dict)
    """What `Method.depends_on` asked for, by its names."""


@dataclass(frozen=True)
class TrainingQuestion:
    id: str
    domain: str
    question: str
    context: str
    answer: str
    """Empty if the question is unanswerable."""
    start: int
    """Where the answer begins in the context, in characters."""
    type: str | None = None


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
    What `__init__` changes in `setup.model`, such as adapters or frozen layers, holds in every
    later stage. A submodule that it leaves in eval mode is frozen.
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
        self.changes_model = False
        """Set once `__init__` has been seen to change the model."""

    def losses(self, batch: Batch, layers: list[Tensor], step: int) -> Losses:
        """One step's losses. `layers` are the encoder's states on `batch`, [T, width] each."""
        raise NotImplementedError

    def update(self, batch: Batch, step: int, optimiser: Optimizer) -> Losses:
        """One step. The gradients are zero, the rate is set, and `optimiser.step` clips."""
        losses = self.backward(batch, step)
        optimiser.step()
        return losses

    def backward(self, batch: Batch, step: int) -> Losses:
        """Encode the batch, and add the gradients of its losses to the parameters'."""
        model = self.setup.model
        with model.encoder.autocast():
            losses = self.losses(batch, model.encoder(batch), step)
        if not isinstance(losses, Losses):
            raise TypeError(f"losses must return Losses(objective, qa), not {losses!r:.40}")
        # The objective and the method's own losses reach disjoint parameters.
        total = sum(losses.own.values(), losses.objective)
        if model.loss_scale:
            model.loss_scale.backward(total)
        else:
            total.backward()
        return losses

    @classmethod
    def has_own_passes(cls) -> bool:
        return cls.update is not Method.update or cls.backward is not Method.backward

    def transform_batch(self, batch: Batch, step: int) -> Batch:
        """The batch that `update` gets."""
        return batch

    @classmethod
    def transform_questions(
        cls,
        questions: list[TrainingQuestion],
        options: Any,
        random: np.random.Generator,
        dependencies: Mapping[str, object],
    ) -> Iterable[TrainingQuestion]:
        """The questions to train on in place of these. `random` follows the run's seed."""
        return questions

    @classmethod
    def depends_on(cls, options: Any) -> Mapping[str, Dependency]:
        return {}

    @classmethod
    def unused_options(cls, options: Any) -> Mapping[str, str]:
        """Those that cannot change a score, given the others. Each has its reason."""
        return {}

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
