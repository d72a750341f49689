"""GroupDRO over the training domains (Sagawa et al., 2020), as a plug-in."""

from dataclasses import dataclass
from typing import ClassVar

import torch

from harness.methods import Losses, Method, setting


class GroupDRO(Method):
    name = "group-dro"
    search_space: ClassVar = {"eta": {"log_uniform": [0.001, 0.1]}}

    @dataclass(frozen=True)
    class Options:
        eta: float = setting(0.01, "How fast weight moves to the worst domain.", ge=0)

    def __init__(self, options, setup):
        super().__init__(options, setup)
        # A buffer, so that checkpoints hold it.
        self.register_buffer("log_q", torch.zeros(len(setup.windows.tokens.domains)))

    def losses(self, batch, layers, step):
        by_window = self.qa_losses(batch, layers)
        member = torch.nn.functional.one_hot(batch.domain, len(self.log_q))
        by_domain = (by_window[:, None] * member).sum(dim=0) / member.sum(dim=0).clamp(min=1)
        self.log_q += self.options.eta * by_domain.detach()
        objective = (self.log_q.softmax(dim=0) * by_domain).sum()
        return Losses(objective=objective, qa=by_window.mean())
