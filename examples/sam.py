"""Sharpness-aware minimisation (Foret et al., 2021): use the gradient at a worse point nearby."""

from dataclasses import dataclass
from typing import ClassVar

import torch

from harness.methods import Baseline, setting


class SAM(Baseline):
    name = "sam"
    search_space: ClassVar = {"rho": {"log_uniform": [0.01, 0.5]}}

    @dataclass(frozen=True)
    class Options:
        rho: float = setting(0.05, "How far away that point is.", ge=0)

    def update(self, batch, step, optimiser):
        losses = self.backward(batch, step)
        weights = [w for w in self.setup.model.parameters() if w.grad is not None]
        before = [weight.detach().clone() for weight in weights]
        with torch.no_grad():
            norm = torch.nn.utils.get_total_norm([weight.grad for weight in weights])
            for weight in weights:
                weight += self.options.rho / (norm + 1e-12) * weight.grad
        optimiser.zero_grad()
        self.backward(batch, step)
        with torch.no_grad():
            for weight, kept in zip(weights, before, strict=True):
                weight.copy_(kept)
        optimiser.step()
        return losses
