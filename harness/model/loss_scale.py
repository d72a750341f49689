"""Loss scaling, without which small gradients round to zero in fp16."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn

_DOUBLES_IN_STEPS = 500


class LossScale:
    """After an overflow the backward pass is taken again on a smaller scale, so no step is lost.

    That makes the host wait once a step, which costs little on the cards that lack bf16.
    """

    def __init__(self, parameters: Iterable[nn.Parameter]) -> None:
        self._parameters, self.scale = list(parameters), 2.0**14

    def backward(self, loss: Tensor) -> None:
        """As `loss.backward()`: the parameters get gradients of their true size."""
        trained = [parameter for parameter in self._parameters if parameter.requires_grad]
        while True:
            found = torch.autograd.grad(
                loss * self.scale, trained, retain_graph=True, allow_unused=True
            )
            gradients = {p: g for p, g in zip(trained, found, strict=True) if g is not None}
            # What is not finite even without scaling has diverged, which the trainer notices.
            if self.scale <= 1 or nn.utils.get_total_norm(gradients.values()).isfinite():
                break
            self.scale /= 2
        for parameter, scaled in gradients.items():
            gradient = (scaled / self.scale).contiguous()
            parameter.grad = gradient if parameter.grad is None else parameter.grad + gradient
        self.scale *= 2 ** (1 / _DOUBLES_IN_STEPS)
