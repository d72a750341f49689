"""Rough time and disk for a run, from its tokens, its model's shape and the machine's speed."""

import time
from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from typing import Any

import torch

from harness.methods.base import ExtraWork
from harness.model.windows import Windows
from harness.settings import Train
from harness.stages.context import RunContext, head_widths
from harness.stages.probe import PROBED_QUESTIONS
from harness.stages.question_types import Typing
from harness.stages.run_spec import RunCallback, RunResult, RunSpec
from harness.store.store import Store
from harness.training.adaptation import finetune_recipe
from harness.training.sampler import count_steps

# A whole GPU's sustained FLOP/s on these models. These two are assumptions, not measurements.
_GPU_RATE = {"bf16": 6e13, "fp32": 1.2e13}
# Work outside the matrix products, as the FLOPs that take as long. A CPU's figures are fitted to
# BERT-tiny's and DistilBERT's steps.
_PER_ACTIVATION = {("cpu", "bf16"): 22_000, ("cpu", "fp32"): 9_000}
_PER_ACTIVATION_ON_GPU, _PER_PARAMETER = 4500, 150
# A span head does this much of an encoder layer's work on each of its activations.
_HEAD_SHARE = 1 / 45


@dataclass(frozen=True)
class Work:
    tokens: float
    """What the stage's progress counts."""
    flops: float
    disk: float = 0


@dataclass(frozen=True)
class _Prices:
    model: dict[str, Any]
    """An encoder's facts."""
    per_activation: float
    hidden: tuple[int, ...] = ()
    """The widths of the span head's hidden layers."""

    def forward(self, windows: Windows, share: float = 1.0) -> Work:
        width, lengths = self.model["width"], windows.lengths.astype(float)
        per_layer = lengths * width * (24 * width + 4 * lengths + self.per_activation / 3)
        flops = self.model["layers"] * per_layer.sum()
        return Work(share * lengths.sum(), share * flops, 30 * len(lengths))

    def head_step(self) -> float:
        """A token's FLOPs in one step of MAML's inner loop."""
        width, hidden = self.model["width"], self.hidden
        products = 4 * sum(a * b for a, b in pairwise((width, *hidden)))
        return float(products + _HEAD_SHARE * self.per_activation * (width + 2 * sum(hidden)))

    def extra(self, windows: Windows, extra: ExtraWork) -> float:
        one = self.forward(windows, 1 / len(windows))
        return extra.encoded * one.flops + extra.head_steps * one.tokens * self.head_step()

    def training(
        self, windows: Windows, recipe: Train, val: Windows | None, extra_a_step: float = 0
    ) -> Work:
        steps, parameters = count_steps(len(windows), recipe), self.model["parameters"]
        seen = self.forward(windows, steps * min(recipe.batch_size / len(windows), 1))
        flops = 3 * seen.flops + steps * (_PER_PARAMETER * parameters + extra_a_step)
        if val and steps > recipe.eval_every:
            flops += -(-steps // recipe.eval_every) * self.forward(val).flops
        return Work(seen.tokens, flops, 4 * parameters)


def remaining_work(job: RunSpec, found: RunResult, store: Store) -> dict[str, Work]:
    """By role, the stages that a look-up did not find."""
    context, settings, model = (
        RunContext(job, store, RunCallback()),
        job.settings,
        job.inputs.encoder.facts,
    )
    per_activation = _PER_ACTIVATION.get((job.device, settings.precision), _PER_ACTIVATION_ON_GPU)
    prices = _Prices(model, per_activation, head_widths(settings, model["width"]))
    forward, training = prices.forward, prices.training

    work = {}
    if job.inputs.typing and "types/id_train" not in found.stages:
        typing = Typing(context, job.inputs.typing)
        own = _Prices(job.inputs.typing.encoder.facts, per_activation)
        work["classifier"] = own.training(typing.questions("trec_train"), typing.recipe, None)
        work["types/id_train"] = own.forward(typing.questions("id_train"))
    if "train" not in found.stages:
        windows = context.training_windows
        domains = min(len(windows.tokens.domains), settings.train.batch_size)
        extra = job.config.method.extra_work(job.config.method_options(), domains)
        val = context.validation_windows("id_val")
        work["train"] = training(windows, settings.train, val, prices.extra(windows, extra))
    if job.adapts and settings.adapt.kind == "finetune":
        recipe = finetune_recipe(settings.train, settings.adapt)
        for role, domain in job.adapt_roles.items():
            windows = context.in_domain("ood_train", domain)
            work[role] = training(windows, recipe, context.validation_windows("ood_val", domain))
    elif job.adapts:
        count = len(job.inputs.domains("id_train") | job.inputs.domains("ood_train"))
        support = context.windows("id_train")
        seen = forward(support, min(count * settings.adapt.support_size / len(support), 1))
        inner_loops = settings.adapt.steps * seen.tokens * prices.head_step()
        work["adapt"] = Work(seen.tokens, seen.flops + inner_loops)
    for stage, split in job.scored:
        if job.adapts or stage == "zero_shot" or ("zero_shot", split) not in job.scored:
            work[f"{stage}/{split}"] = forward(context.windows(split))
    if job.probed:
        windows = context.windows("id_val")
        work["probe"] = forward(windows, 2 * min(PROBED_QUESTIONS / len(windows), 1))
    return {role: amount for role, amount in work.items() if role not in found.stages}


@cache
def flop_rate(device: str, precision: str) -> float:
    """FLOP/s of one GPU, or of one core as measured now."""
    if device == "cuda":
        return _GPU_RATE[precision]
    matrix = torch.ones(512, 512, dtype=torch.bfloat16 if precision == "bf16" else torch.float32)
    threads, best = torch.get_num_threads(), float("inf")
    torch.set_num_threads(1)
    for _ in range(5):
        began = time.perf_counter()
        torch.mm(matrix, matrix)
        best = min(best, time.perf_counter() - began)
    torch.set_num_threads(threads)
    return 2 * 512**3 / best
