"""A training step, beside stock stacks on the same batches. Weights are random.

    python -m benchmarks.steps --model tiny --data FOLDER --stacks baseline tuned course

baseline, ...       any of our methods; NAME:recycled for MAML's recycled support
re-encoding         maml-linear, but it encodes the support set again at each inner step
tuned               transformers' Trainer with bf16, SDPA, dynamic padding and fused AdamW
compiled, grouped   that, with torch.compile or with batches of windows of like length
course              the stock QA model in fp32, padded to 384
course-adversarial  that, with a discriminator and its second encoder pass

The last row, the limit, is the step's matrix products at this machine's best rate.
"""

import tempfile
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import torch

from benchmarks import bench, peers
from harness.methods.maml import MamlLinear


class ReEncoding(MamlLinear):
    def support(self, *place):
        encode = partial(super().support, *place)
        return SimpleNamespace(losses=lambda head, weights: encode().losses(head, weights))


def stack(name, config, windows, given, scratch):
    batches = bench.batches_of(windows, given.warmup + given.steps)
    if name == "grouped":
        grouped = peers.grouped_by_length(windows, given.steps)
        batches = [grouped[step % given.steps] for step in range(-given.warmup, given.steps)]
    if name in ("tuned", "compiled", "grouped"):
        return peers.trainer_step(config, batches, scratch, compiled=name == "compiled")
    if name.startswith("course"):
        return peers.loop_step(config, batches, adversary=name == "course-adversarial")
    if name == "re-encoding":
        return bench.our_step(config, windows, ReEncoding)
    method, _, support = name.partition(":")
    return bench.our_step(config, windows, method, **{"support": support} if support else {})


def main(given, scratch):
    torch.set_num_threads(given.threads)
    tokens = bench.real_tokens(given.data, scratch) if given.data else bench.random_tokens()
    windows, config = bench.training_windows(tokens), bench.CONFIGS[given.model]
    batches = bench.batches_of(windows, given.warmup + given.steps)[given.warmup :]
    real = np.mean([batch.layout.lengths for batch in batches]) / 384
    print(f"{bench.HARDWARE.name}, {bench.PRECISION}, {given.threads} threads, {real:.0%} real")
    stacks = {name: stack(name, config, windows, given, scratch) for name in given.stacks}
    seconds = bench.in_turn(stacks, given.steps, given.warmup)
    bench.show(seconds | {"limit": bench.limit(config, batches)})


if __name__ == "__main__":
    parser = bench.arguments(__doc__)
    parser.add_argument("--model", choices=bench.CONFIGS, default="distilbert")
    parser.add_argument("--stacks", nargs="+", default=["baseline", "tuned", "course"])
    parser.add_argument("--data", help="training files; without them, windows are random")
    parser.add_argument("--steps", type=int, default=20)
    parser.add_argument("--warmup", type=int, default=1)
    parser.add_argument("--threads", type=int, default=1)
    with tempfile.TemporaryDirectory() as folder:
        main(parser.parse_args(), Path(folder))
