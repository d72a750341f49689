"""The one training loop. It knows nothing of any method but its update."""

import math
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from dataclasses import asdict, dataclass, field
from typing import Any

import torch
from torch import Tensor, nn

from harness.methods.base import Losses, Method
from harness.model.batch import Batch
from harness.model.streams import all_seeded
from harness.settings import Train
from harness.training.averaging import Average
from harness.training.sampler import BatchSampler

CurveRow = tuple[int, str, float]
"""A step, a metric and its value."""


@dataclass
class History:
    step: int = 0
    judged: int = 0
    """The latest step that was weighed as a checkpoint."""
    best_step: int | None = None
    best_f1: float = -math.inf
    diverged: bool = False
    curve: list[CurveRow] = field(default_factory=list)


class Trainer:
    """Trains `method.setup.model`, and leaves it at its best checkpoint.

    `validate` gives the model's F1 as it stands. Without it the last checkpoint counts as best.
    `name` keeps the random streams of one stage apart from another's. `attached` is an earlier
    method that has changed the model, and whose parameters the model may use.
    """

    def __init__(
        self,
        method: Method,
        train: Train,
        validate: Callable[[], float] | None = None,
        name: str = "train",
        attached: Method | None = None,
    ) -> None:
        self.setup, self.train, self.name = method.setup, train, name
        self.model, self.method = self.setup.model, method.to(self.setup.model.device)
        self.history = History()
        self._validate = validate
        self._order = BatchSampler(self.setup.windows, train, self.setup.seed, name)
        owner = self._owner = attached or method
        self._both = nn.ModuleDict({"model": self.model, "method": owner})
        self._frozen = frozen_parameters(owner)
        for parameter in self._frozen:
            parameter.requires_grad_(False)
        self.model.scale_losses(self._both.parameters())
        self._best: dict[str, Tensor] = {}
        self._unread: list[dict[str, Tensor]] = []
        self._read_every = min(max(self.setup.steps // 100, 1), 50)
        horizon = train.average * self.setup.steps
        self._average = Average(self._both, horizon) if horizon else None

        # AdamW treats each parameter alone, so a group is as good as an optimiser of its own.
        qa = list(self.model.parameters())
        own = [p for name, p in self._both.named_parameters() if name.startswith("method.")]
        groups: list[dict[str, Any]] = [
            {"params": [p for p in qa if p.ndim > 1], "weight_decay": train.weight_decay},
            {"params": [p for p in qa if p.ndim <= 1]},
            {"params": own, "lr": owner.own_lr() or train.lr},
        ]
        self._optimiser = torch.optim.AdamW(
            groups, lr=train.lr, eps=train.eps, weight_decay=0.0, fused=True
        )
        self._parameter_count = len(qa) + len(own)
        self._peak_rates = [group["lr"] for group in self._optimiser.param_groups]
        if clip := train.clip:

            def before_step(*_: object) -> None:
                nn.utils.clip_grad_norm_(qa, clip, foreach=True)

            self._optimiser.register_step_pre_hook(before_step)

    def run(self) -> Iterator[Batch]:
        """Train to the end, yielding each step's batch at a moment when `state` can be saved."""
        history, last = self.history, self.setup.steps
        self.model.train()
        while not history.diverged:
            due = history.step == last or history.step % self.train.eval_every == 0
            if due and history.judged < history.step:
                with self._average.applied() if self._average else nullcontext():
                    self._consider_checkpoint()
            elif history.step == last:
                break
            else:
                yield self.step()
        self._optimiser.zero_grad()
        if self._best:
            self._both.load_state_dict(self._best, strict=False)

    def step(self) -> Batch:
        step = self.history.step
        batch = Batch(self.setup.windows[self._order.rows(step)], self.model.device)
        self._optimiser.zero_grad()
        for group, peak in zip(self._optimiser.param_groups, self._peak_rates, strict=True):
            group["lr"] = peak * rate_factor(step, self.setup.steps, self.train.warmup)
        with all_seeded(self.setup.seed, f"{self.name} dropout", step, device=batch.device):
            if not isinstance(given := self.method.transform_batch(batch, step), Batch):
                raise TypeError(f"transform_batch must return a Batch, not {given!r:.40}")
            losses = self.method.update(given, step, self._optimiser)
        if not isinstance(losses, Losses):
            raise TypeError(f"update must return Losses, not {losses!r:.40}")
        if self._average:
            self._average.update(step + 1)

        named = {"objective": losses.objective, "qa": losses.qa} | losses.own
        self._unread.append({name: loss.detach() for name, loss in named.items()})
        if step == 0 and len(list(self._both.parameters())) != self._parameter_count:
            raise TypeError(
                "a method must make its parameters in __init__, or they are not trained"
            )
        self.history.step += 1
        if self.history.step % self._read_every == 0:
            self._read_losses()
        return batch

    def weights(self) -> dict[str, Tensor]:
        """The parameters of the model and the method as they stand, without a frozen teacher's."""
        named = self._both.named_parameters()
        weights = {name: weight.detach() for name, weight in named if weight not in self._frozen}
        if self._owner.changes_model:  # Its masks, or its running statistics.
            weights |= dict(self._both.named_buffers())
        return weights

    def state(self) -> dict[str, Any]:
        return {
            "modules": self._both.state_dict(),
            "optimiser": self._optimiser.state_dict(),
            "own": {name: own.state_dict() for name, own in self._own_optimisers().items()},
            "history": asdict(self.history),
            "best": self._best,
            "average": self._average.weights if self._average else [],
            "unread": self._unread,
            "loss_scale": self.model.loss_scale and self.model.loss_scale.scale,
        }

    def restore(self, state: dict[str, Any]) -> None:
        self._both.load_state_dict(state["modules"])
        self._optimiser.load_state_dict(state["optimiser"])
        for name, own in self._own_optimisers().items():
            own.load_state_dict(state["own"][name])
        self.history = History(**state["history"])
        self._best = state["best"]
        if self.model.loss_scale:
            self.model.loss_scale.scale = state["loss_scale"]
        if self._average:
            self._average.weights = [weight.to(self.model.device) for weight in state["average"]]
        self._unread = [
            {name: loss.to(self.model.device) for name, loss in losses.items()}
            for losses in state["unread"]
        ]

    def _own_optimisers(self) -> dict[str, torch.optim.Optimizer]:
        """Those that the method holds as attributes."""
        parts = ((name, vars(part)) for name, part in self.method.named_modules())
        named = {f"{name}.{key}": value for name, values in parts for key, value in values.items()}
        return {n: value for n, value in named.items() if isinstance(value, torch.optim.Optimizer)}

    def _read_losses(self) -> None:
        """Bring losses to the host. Doing it every step would make a GPU wait."""
        for name in dict.fromkeys(name for losses in self._unread for name in losses):
            recent = [losses[name] for losses in self._unread if name in losses]
            mean = torch.stack(recent).mean().item()
            if math.isfinite(mean):
                self.history.curve.append((self.history.step, name, mean))
            elif name == "objective":
                self.history.diverged = True
        self._unread = []

    def _consider_checkpoint(self) -> None:
        """Keep the current weights if they are finite and the best so far."""
        history = self.history
        self._read_losses()
        norm = nn.utils.get_total_norm([p.detach() for p in self.model.parameters()])
        history.diverged |= not norm.isfinite()
        if history.diverged:
            return
        is_last = history.step == self.setup.steps
        f1 = None
        # A sole candidate wins unseen, which spares short runs a pass over the validation set.
        if self._validate and not (is_last and history.best_step is None):
            f1 = self._validate()
            history.curve.append((history.step, "val_f1", f1))
        if f1 is None or f1 > history.best_f1:
            history.best_step, history.best_f1 = history.step, f1 or 0.0
            weights = {} if is_last and not self._average else self.weights()
            self._best = {name: weight.to("cpu", copy=True) for name, weight in weights.items()}
        history.judged = history.step


def frozen_parameters(method: Method) -> set[nn.Parameter]:
    """Those of the submodules that the method left in eval mode, but for the model's own."""
    parts = (part for part in method.modules() if not part.training)
    frozen = {parameter for part in parts for parameter in part.parameters(recurse=False)}
    return frozen - set(method.setup.model.parameters())


def rate_factor(step: int, steps: int, warmup: float | None) -> float:
    """1 throughout, or a linear rise over the warm-up and then a linear fall towards 0."""
    if warmup is None:
        return 1.0
    rise = round(warmup * steps)
    return (step + 1) / rise if step < rise else (steps - step) / (steps - rise)
