"""Methods in which the encoder plays against D_dom, and with or against D_qt."""

from dataclasses import dataclass, fields, replace
from typing import ClassVar, Literal

import numpy as np
import torch
from torch import Tensor, nn
from torch.func import functional_call
from torch.nn.functional import nll_loss
from torch.optim import Optimizer

from harness.errors import InputError
from harness.methods.base import Losses, Method, Setup
from harness.model.batch import Batch
from harness.model.hardware import CPU
from harness.model.model import evaluating
from harness.model.streams import seeded
from harness.settings import setting

Target = Literal["domain", "type"]
Reads = Literal["cls", "mean"]


@dataclass(frozen=True, kw_only=True)
class AdversarialOptions:
    lambda_adv: float = setting(0.5, "The weight of KL(U‖D_dom(h)).", ge=0)
    ramp: float = setting(0.0, "Share of steps over which each λ rises from 0.", ge=0, le=1)
    prior: Literal["uniform", "empirical"] = setting("uniform", "U: 1/K, or class frequencies.")
    discriminator_depth: int = setting(2, "Hidden layers.", ge=0)
    discriminator_width: int | None = setting(None, "Unset: the encoder's width.", ge=1)
    discriminator_lr: float | None = setting(None, "Unset: `train.lr`.", gt=0)
    domain_reads: Reads = setting("cls", "D_dom reads [CLS], or the mean of the tokens.")
    domain_layer: int = setting(-1, "The layer that D_dom reads: 0 is the embeddings, -1 the last.")


@dataclass(frozen=True, kw_only=True)
class FriendlyOptions(AdversarialOptions):
    lambda_adv: float = setting(0.3, "The weight of KL(U‖D_dom(h)).", ge=0)
    lambda_friend: float = setting(0.3, "The weight of the D_qt term.", ge=0)
    type_reads: Reads = setting("cls", "D_qt reads [CLS], or the mean of the tokens.")
    type_layer: int = setting(-1, "The layer that D_qt reads.")


def classifier(width: int, hidden: int, depth: int, classes: int) -> nn.Sequential:
    """[B, width] -> [B, classes] logits."""
    layers: list[nn.Module] = []
    for _ in range(depth):
        layers += nn.Linear(width, hidden), nn.ReLU(), nn.Dropout(0.1)
        width = hidden
    return nn.Sequential(*layers, nn.Linear(width, classes))


class Discriminator(nn.Module):
    """Predicts each window's domain or question type from h."""

    prior: Tensor

    def __init__(self, target: Target, options: AdversarialOptions, setup: Setup) -> None:
        super().__init__()
        self.target, self.seed = target, setup.seed
        self.reads: Reads = getattr(options, f"{target}_reads", "cls")
        self.layer: int = getattr(options, f"{target}_layer", -1)
        tokens, width = setup.windows.tokens, setup.model.encoder.width
        self.classes = len(getattr(tokens, f"{target}s"))
        with seeded(setup.seed, f"{target} discriminator", device=CPU):
            hidden = options.discriminator_width or width
            self.net = classifier(width, hidden, options.discriminator_depth, self.classes)
        counts = np.ones(self.classes)
        if options.prior == "empirical":
            labels = getattr(tokens, target)[setup.windows.question]
            counts = np.bincount(labels, minlength=self.classes).astype(float)
        self.register_buffer("prior", torch.from_numpy(counts / counts.sum()).float())

    def read(self, batch: Batch, layers: list[Tensor]) -> Tensor:
        """h: [B, width]"""
        states, layout = layers[self.layer], batch.layout
        if self.reads == "cls":
            return states.index_select(0, layout.starts)
        return layout.pad(states).sum(dim=1) / layout.mask.sum(dim=1, keepdim=True)

    def own_loss(self, h: Tensor, batch: Batch, step: int) -> Tensor:
        """The NLL that the discriminator learns from. It cannot move the encoder."""
        with seeded(self.seed, f"{self.target} learns", step, device=h.device):
            log_p = self.net(h.detach()).float().log_softmax(dim=-1)
        return nll_loss(log_p, getattr(batch, self.target))

    def frozen_log_probs(self, h: Tensor, step: int) -> Tensor:
        """log P, [B, classes], whose gradient reaches the encoder but not the discriminator."""
        frozen = {name: weight.detach() for name, weight in self.net.named_parameters()}
        with seeded(self.seed, f"{self.target} judges", step, device=h.device):
            logits: Tensor = functional_call(self.net, frozen, (h,))
        return logits.float().log_softmax(dim=-1)

    def kl(self, log_p: Tensor) -> Tensor:
        """KL(U‖P) = Σ_c U_c (log U_c − log P_c), averaged over the batch."""
        return (torch.xlogy(self.prior, self.prior) - self.prior * log_p).sum(dim=-1).mean()


class Adversarial(Method):
    """L_QA + λ_adv·KL(U‖D_dom(h))"""

    name = "adversarial"
    Options: ClassVar[type] = AdversarialOptions
    search_space: ClassVar[dict[str, object]] = {"lambda_adv": {"log_uniform": [0.005, 1.0]}}

    def __init__(self, options: AdversarialOptions, setup: Setup) -> None:
        super().__init__(options, setup)
        self.d_dom = Discriminator("domain", options, setup)

    def losses(self, batch: Batch, layers: list[Tensor], step: int) -> Losses:
        objective = qa = self.qa_losses(batch, layers).mean()
        h = self.d_dom.read(batch, layers)
        if lambda_adv := self.options.lambda_adv * self.ramp(step):
            objective = qa + lambda_adv * self.d_dom.kl(self.d_dom.frozen_log_probs(h, step))
        return Losses(objective, qa, own={"domain": self.d_dom.own_loss(h, batch, step)})

    def ramp(self, step: int) -> float:
        rise: float = self.options.ramp * self.setup.steps
        return step / rise if step < rise else 1.0

    def own_lr(self) -> float | None:
        lr: float | None = self.options.discriminator_lr
        return lr

    @classmethod
    def check(cls, options: AdversarialOptions, domains: int, layers: int) -> None:
        if options.lambda_adv and domains < 2:
            raise InputError(
                f"{cls.name} needs at least two training domains for its adversary to tell "
                f"apart, but there is {domains}. Add one, or set lambda_adv: 0."
            )
        for name in ("domain_layer", "type_layer"):
            if not -layers - 1 <= (layer := getattr(options, name, -1)) <= layers:
                raise InputError(f"{name} is {layer}, but the encoder has {layers} layers.")

    @classmethod
    def unused_options(cls, options: AdversarialOptions) -> dict[str, str]:
        weights = {"lambda_adv": "domain_", "lambda_friend": "type_"}
        names = [field.name for field in fields(FriendlyOptions) if field.name not in weights]
        off = {name: start for name, start in weights.items() if not getattr(options, name, 0)}
        if len(off) == len(weights):
            return dict.fromkeys(names, "every λ is 0")
        unused = {n: f"{w} is 0" for w, start in off.items() for n in names if n.startswith(start)}
        if not options.discriminator_depth:
            unused["discriminator_width"] = "discriminator_depth is 0"
        return unused


class Friendly(Adversarial):
    """The adversarial objective, plus λ_friend times a term on D_qt(h)."""

    Options = FriendlyOptions
    search_space: ClassVar[dict[str, object]] = {
        "lambda_adv": {"log_uniform": [0.005, 1.0]},
        "lambda_friend": {"log_uniform": [0.005, 1.0]},
    }
    needs_types = True

    def __init__(self, options: FriendlyOptions, setup: Setup) -> None:
        super().__init__(options, setup)
        self.d_qt = Discriminator("type", options, setup)

    def losses(self, batch: Batch, layers: list[Tensor], step: int) -> Losses:
        adversarial = super().losses(batch, layers, step)
        objective = adversarial.objective
        h = self.d_qt.read(batch, layers)
        if lambda_friend := self.options.lambda_friend * self.ramp(step):
            objective = objective + lambda_friend * self.friend(
                self.d_qt.frozen_log_probs(h, step), batch
            )
        own = adversarial.own | {"type": self.d_qt.own_loss(h, batch, step)}
        return Losses(objective, adversarial.qa, own)

    def friend(self, log_p: Tensor, batch: Batch) -> Tensor:
        raise NotImplementedError


class FriendlyKL(Friendly):
    name = "friendly-kl"

    def friend(self, log_p: Tensor, batch: Batch) -> Tensor:
        """−KL(U‖D_qt(h)): be sure, right or wrong."""
        return -self.d_qt.kl(log_p)


class FriendlyNLL(Friendly):
    name = "friendly-nll"

    def friend(self, log_p: Tensor, batch: Batch) -> Tensor:
        """NLL(D_qt(h), type): be right."""
        return nll_loss(log_p, batch.type)


def discriminators_of(method: Method) -> dict[Target, Discriminator]:
    return {part.target: part for part in method.modules() if isinstance(part, Discriminator)}


class Probed(Method):
    """A method, with the discriminators that it lacks training passively beside it."""

    def __init__(self, method: Method) -> None:
        super().__init__(method.options, method.setup)
        self.method = method
        shape = self.options if isinstance(method, Adversarial) else AdversarialOptions()
        targets: tuple[Target, ...] = ("domain", "type")
        missing = [target for target in targets if target not in discriminators_of(method)]
        self.probes = nn.ModuleList(Discriminator(target, shape, self.setup) for target in missing)

    def losses(self, batch: Batch, layers: list[Tensor], step: int) -> Losses:
        losses = self.method.losses(batch, layers, step)
        return replace(losses, own=losses.own | self._probe_losses(batch, layers, step))

    def update(self, batch: Batch, step: int, optimiser: Optimizer) -> Losses:
        if not self.method.has_own_passes():
            return super().update(batch, step, optimiser)
        # The method's own passes are out of reach, so the probes take a step of their own.
        losses = self.method.update(batch, step, optimiser)
        with evaluating(self.setup.model):
            layers = self.setup.model.encoder(batch)
        optimiser.zero_grad()
        if own := self._probe_losses(batch, [states.float() for states in layers], step):
            torch.stack(list(own.values())).sum().backward()
            optimiser.step()
        return replace(losses, own=losses.own | own)

    def transform_batch(self, batch: Batch, step: int) -> Batch:
        return self.method.transform_batch(batch, step)

    def _probe_losses(self, batch: Batch, layers: list[Tensor], step: int) -> dict[str, Tensor]:
        probes = (probe for probe in self.probes if isinstance(probe, Discriminator))
        return {p.target: p.own_loss(p.read(batch, layers), batch, step) for p in probes}

    def own_lr(self) -> float | None:
        return self.method.own_lr()
