"""Rough time and disk for a run, from its tokens, its model's shape and the machine's speed."""

import time
from dataclasses import dataclass
from functools import cache
from typing import Any

import torch

from harness.qa.windows import Windows
from harness.settings import Train
from harness.stages.bench import Bench
from harness.stages.job import Job, Outcome, Watch
from harness.stages.probe import PROBED_QUESTIONS
from harness.stages.question_types import Typing
from harness.store.store import Store
from harness.training.adaptation import finetune_recipe
from harness.training.order import count_steps

# A whole GPU's sustained FLOP/s on these models. These two are assumptions, not measurements.
_GPU_RATE = {"bf16": 6e13, "fp32": 1.2e13}
# Work outside the matrix products, as the FLOPs that take as long. A CPU's figures are fitted to
# BERT-tiny's and DistilBERT's steps.
_PER_ACTIVATION = {("cpu", "bf16"): 22_000, ("cpu", "fp32"): 9_000}
_PER_ACTIVATION_ON_GPU, _PER_PARAMETER = 4500, 150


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

    def forward(self, windows: Windows, share: float = 1.0) -> Work:
        width, lengths = self.model["width"], windows.lengths.astype(float)
        per_layer = lengths * width * (24 * width + 4 * lengths + self.per_activation / 3)
        flops = self.model["layers"] * per_layer.sum()
        return Work(share * lengths.sum(), share * flops, 30 * len(lengths))

    def training(
        self, windows: Windows, recipe: Train, val: Windows | None, factor: float = 1.0
    ) -> Work:
        steps, parameters = count_steps(len(windows), recipe), self.model["parameters"]
        seen = self.forward(windows, steps * min(recipe.batch_size / len(windows), 1))
        flops = 3 * factor * seen.flops + steps * _PER_PARAMETER * parameters
        if val and steps > recipe.eval_every:
            flops += -(-steps // recipe.eval_every) * self.forward(val).flops
        return Work(seen.tokens, flops, 4 * parameters)


def remaining_work(job: Job, found: Outcome, store: Store) -> dict[str, Work]:
    """By role, the stages that a look-up did not find."""
    bench, settings, model = Bench(job, store, Watch()), job.settings, job.inputs.encoder.facts
    per_activation = _PER_ACTIVATION.get((job.device, settings.precision), _PER_ACTIVATION_ON_GPU)
    prices, width = _Prices(model, per_activation), model["width"]
    forward, training = prices.forward, prices.training

    def held_out(split: str, domain: str | None = None) -> Windows | None:
        return bench.adapting_windows(split, domain) if job.inputs.labelled(split) else None

    work = {}
    if job.inputs.typing and "types/id_train" not in found.stages:
        typing = Typing(bench, job.inputs.typing)
        own = _Prices(job.inputs.typing.encoder.facts, per_activation)
        work["classifier"] = own.training(typing.questions("trec_train"), typing.recipe, None)
        work["types/id_train"] = own.forward(typing.questions("id_train"))
    if "train" not in found.stages:
        windows = bench.training_windows()
        domains = len(windows.tokens.domains)
        factor = job.config.method.step_cost(job.config.method_options(), settings, domains)
        work["train"] = training(windows, settings.train, held_out("id_val"), factor)
    if job.adapts and settings.adapt.kind == "finetune":
        recipe = finetune_recipe(settings.train, settings.adapt)
        for role, domain in job.adapt_roles.items():
            windows = bench.adapting_windows("ood_train", domain)
            work[role] = training(windows, recipe, held_out("ood_val", domain))
    elif job.adapts:
        count = len(job.inputs.domains("id_train") | job.inputs.domains("ood_train"))
        support = bench.windows("id_train")
        seen = forward(support, min(count * settings.adapt.support_size / len(support), 1))
        per_step = seen.tokens * width * (4 * width if settings.head == "mlp" else 50)
        work["adapt"] = Work(seen.tokens, seen.flops + settings.adapt.steps * per_step)
    for stage, split in job.scored:
        if job.adapts or stage == "zero_shot" or ("zero_shot", split) not in job.scored:
            work[f"{stage}/{split}"] = forward(bench.windows(split))
    if job.probed:
        windows = bench.windows("id_val")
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
