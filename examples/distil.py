"""Distillation (Hinton et al., 2015) from another arm's model of the same seed."""

from dataclasses import dataclass

import torch

from harness.methods import Losses, Method, TrainedArm, setting


class Distil(Method):
    name = "distil"

    @dataclass(frozen=True)
    class Options:
        teacher: str = setting("baseline", "The arm to learn from.")
        soft: float = setting(
            0.5, "The weight of the teacher's answers against the gold.", ge=0, le=1
        )
        temperature: float = setting(2.0, "It flattens both distributions.", gt=0)

    @classmethod
    def depends_on(cls, options):
        return {"teacher": TrainedArm(options.teacher)}

    def losses(self, batch, layers, step):
        soft, temperature = self.options.soft, self.options.temperature

        def log_probabilities(logits):
            """[T, 2] -> [B, L, 2], over each window's tokens."""
            return batch.layout.pad(logits / temperature, -1e4).log_softmax(dim=1)

        with torch.no_grad():
            log_p = log_probabilities(self.setup.dependencies["teacher"](batch))
        log_q = log_probabilities(self.setup.model.head(layers[-1]))
        kl = (log_p.exp() * (log_p - log_q)).sum(dim=1).mean()
        qa = self.qa_losses(batch, layers).mean()
        return Losses(objective=(1 - soft) * qa + soft * temperature**2 * kl, qa=qa)
