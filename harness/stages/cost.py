"""Rough time and disk for a run, from its tokens, its model's shape and the machine's speed."""

import time
from dataclasses import dataclass
from functools import cache

import torch

from harness.qa.windows import Windows
from harness.settings import Train
from harness.stages.bench import Bench
from harness.stages.job import Job, Outcome, Watch
from harness.stages.probe import PROBED_QUESTIONS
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


def remaining_work(job: Job, found: Outcome, store: Store) -> dict[str, Work]:
    """By role, the stages that a look-up did not find."""
    bench, settings, model = Bench(job, store, Watch()), job.settings, job.inputs.encoder.facts
    width, layers, weights = model["width"], model["layers"], 4 * model["parameters"]
    per_activation = _PER_ACTIVATION.get((job.device, settings.precision), _PER_ACTIVATION_ON_GPU)

    def forward(windows: Windows, share: float = 1.0) -> Work:
        lengths = windows.lengths.astype(float)
        per_layer = lengths * width * (24 * width + 4 * lengths + per_activation / 3)
        return Work(share * lengths.sum(), share * layers * per_layer.sum(), 30 * len(lengths))

    def training(windows: Windows, recipe: Train, val: Windows | None, factor: float = 1.0) -> Work:
        steps = count_steps(len(windows), recipe)
        seen = forward(windows, steps * min(recipe.batch_size / len(windows), 1))
        flops = 3 * factor * seen.flops + steps * _PER_PARAMETER * model["parameters"]
        if val and steps > recipe.eval_every:
            flops += -(-steps // recipe.eval_every) * forward(val).flops
        return Work(seen.tokens, flops, weights)

    def held_out(split: str, domain: str | None = None) -> Windows | None:
        return bench.adapting_windows(split, domain) if job.inputs.labelled(split) else None

    work = {}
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
