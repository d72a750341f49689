"""A training step, beside stock stacks on the same batches. Weights are random.

    python -m benchmarks.steps --model tiny --data FOLDER --stacks baseline tuned course

baseline, ...       any of our methods; NAME:recycled for MAML's recycled support
graphs              on a GPU, baseline with `compile: true`
tuned               transformers' Trainer with bf16, SDPA, dynamic padding and fused AdamW
compiled, grouped   that, with torch.compile or with batches of windows of like length
loop                what `tuned` has, in a bare loop
course              the stock QA model in fp32, padded to 384

The last row, the limit, is the step's matrix products at this machine's best rate.
"""

import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from benchmarks import bench, peers
from harness.doctor.peers import stock_step
from harness.doctor.timing import in_turn
from harness.model.hardware import COMPILED


def full_supports(work, size):
    """Recycled support sets take dozens of steps to fill up, and cost less until then."""
    labels, windows = torch.zeros(2, dtype=torch.long), work.windows
    return [
        [
            (-1, torch.randn(length, work.config.hidden_size), labels)
            for length in windows.within((domain,)).lengths[:size]
        ]
        for domain in windows.tokens.domains
    ]


def stack(name, work, warmup, steps, scratch):
    batches = work.batches(warmup + steps)
    if name == "grouped":
        grouped = peers.grouped_by_length(work, steps)
        batches = [grouped[step % steps] for step in range(-warmup, steps)]
    if name in ("tuned", "compiled", "grouped"):
        return peers.trainer_step(work, batches, scratch, compiled=name == "compiled")
    if name in ("loop", "course"):
        return stock_step(work, batches, tuned=name == "loop")
    if name == "graphs":
        return replace(work, kernels=COMPILED).trainer().step
    method, _, support = name.partition(":")
    if not support:
        return work.trainer(method).step
    trainer = work.trainer(method, support=support)
    trainer.method.set_extra_state(full_supports(work, trainer.method.options.support_size))
    return trainer.step


def main(given, scratch):
    torch.set_num_threads(given.threads)
    work = bench.workload(given.model, given.data and bench.real_windows(given.data, scratch))
    warmup, steps = given.warmup * given.steps, given.turns * given.steps
    batches = work.batches(warmup + steps)[warmup:]
    real = np.concatenate([batch.layout.lengths for batch in batches]).mean() / 384
    print(f"{given.model}, {bench.HARDWARE.name}, {work.precision}, {real:.0%} real tokens")
    stacks = {name: stack(name, work, warmup, steps, scratch) for name in given.stacks}
    seconds = in_turn(stacks, given.turns, given.warmup, given.steps)
    bench.show(seconds | {"limit": bench.limit(work, batches)})


if __name__ == "__main__":
    parser = bench.arguments(__doc__)
    parser.add_argument("--stacks", nargs="+", default=["baseline", "tuned", "course"])
    parser.add_argument("--data", help="training files; without them, windows are random")
    parser.add_argument("--turns", type=int, default=20, help="that each stack takes")
    parser.add_argument("--warmup", type=int, default=1, help="turns before those")
    parser.add_argument("--steps", type=int, default=1, help="in a turn; 50 suits a GPU")
    with tempfile.TemporaryDirectory() as folder:
        main(parser.parse_args(), Path(folder))
