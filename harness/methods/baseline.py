"""Plain training on L_QA."""

from torch import Tensor

from harness.methods.base import Losses, Method
from harness.model.batch import Batch


class Baseline(Method):
    name = "baseline"

    def losses(self, batch: Batch, layers: list[Tensor], step: int) -> Losses:
        qa = self.qa_losses(batch, layers).mean()
        return Losses(objective=qa, qa=qa)
