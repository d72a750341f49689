"""A moving average of a model's weights."""

from collections.abc import Iterator
from contextlib import contextmanager

from torch import nn
from torch.optim.swa_utils import get_ema_multi_avg_fn


class Average:
    """The plain mean of the first `horizon` steps' weights, and from there an exponential one."""

    def __init__(self, model: nn.Module, horizon: float) -> None:
        self._live, self._horizon = list(model.parameters()), max(horizon, 1)
        self.weights = [weight.detach().clone() for weight in self._live]

    def update(self, steps: int) -> None:
        """Take in the weights as they are after this many steps."""
        decay = 1 - 1 / min(steps, self._horizon)
        get_ema_multi_avg_fn(decay)(self.weights, self._live, None)

    @contextmanager
    def applied(self) -> Iterator[None]:
        """The model has the averaged weights, for a while."""
        self._swap()
        try:
            yield
        finally:
            self._swap()

    def _swap(self) -> None:
        for live, kept in zip(self._live, self.weights, strict=True):
            live.data, kept.data = kept.data, live.data
