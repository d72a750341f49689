"""What the timing scripts share: models, windows, a clock and our own training step."""

import argparse
import copy
import statistics
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
import transformers

from harness.methods import Setup
from harness.methods.registry import methods
from harness.model.batch import Batch
from harness.model.encoder import Encoder
from harness.model.hardware import detect
from harness.model.model import QAModel
from harness.model.template import Template
from harness.model.windows import Ragged, Tokens, Windows
from harness.settings import Train, Windowing
from harness.training.sampler import BatchSampler
from harness.training.trainer import Trainer

TINY = {"hidden_size": 128, "num_hidden_layers": 2, "num_attention_heads": 2}
CONFIGS = {
    "tiny": transformers.BertConfig(intermediate_size=512, **TINY),
    "distilbert": transformers.DistilBertConfig(),
}
TOKENIZER = "distilbert/distilbert-base-uncased"
HARDWARE = detect()
DEVICE, PRECISION = torch.device(HARDWARE.device), HARDWARE.precision("auto")


def arguments(description):
    return argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawTextHelpFormatter
    )


def random_tokens(count=2000):
    """Their windows have about 60% real tokens, as the real data's do."""
    draws = np.random.default_rng(0)

    def ragged(lengths):
        return Ragged(draws.integers(1000, 30000, lengths.sum()), np.cumsum([0, *lengths]))

    passages = np.where(draws.random(count) < 0.35, 369, draws.integers(40, 220, count))
    asked, answer = ragged(np.full(count, 12)), np.full((count, 2), 5)
    template, rows = Template((101,), (102,), (102,), 1), np.arange(count)
    return Tokens(template, asked, ragged(passages), rows, answer, rows % 3, ("a", "b", "c"))


def real_tokens(data, scratch):
    from harness.data.questions import opened
    from harness.data.sources import sources_of
    from harness.data.tokens import Corpus, write_tokens

    transformers.AutoTokenizer.from_pretrained(TOKENIZER).save_pretrained(scratch)
    with opened(sources_of(data, Path())) as (questions, _):
        template = write_tokens(questions, scratch / "tokenizer.json", scratch)
        return Corpus(questions, scratch, template).tokens


def training_windows(tokens):
    tokens = replace(tokens, type=np.arange(len(tokens.passage)) % 6, types=tuple("abcdef"))
    return Windows.cut(tokens, Windowing()).trainable()


def batches_of(windows, steps):
    """The batches that `our_step` will see."""
    order = BatchSampler(windows, Train(), 0, "train")
    return [Batch(windows[order.rows(step)], DEVICE) for step in range(steps)]


def our_step(config, windows, method="baseline", compiled=False, **options):
    """`method` is a name or a class."""
    method = methods().get(method, method)
    stock = transformers.AutoModel.from_config(copy.deepcopy(config))
    encoder = Encoder(stock, PRECISION, compiled)
    model = QAModel(encoder, 0, (encoder.width,) if method.head == "mlp" else ()).to(DEVICE)
    setup = Setup(model.train(), windows, 0, steps=10**6)
    built = method(method.Options(**options), setup)
    if options.get("support") == "recycled":
        built.set_extra_state(full_supports(windows, encoder.width, built.options.support_size))
    return Trainer(built, Train()).step


def full_supports(windows, width, size):
    """Recycled support sets take dozens of steps to fill up, and cost less until then."""
    labels = torch.zeros(2, dtype=torch.long)
    return [
        [(-1, torch.randn(n, width), labels) for n in windows.within((domain,)).lengths[:size]]
        for domain in windows.tokens.domains
    ]


def timed(work, times=1):
    began = time.perf_counter()
    for _ in range(times):
        work()
    if DEVICE.type == "cuda":
        torch.cuda.synchronize()
    return (time.perf_counter() - began) / times


def in_turn(stacks, rounds, warmup=0, times=1):
    """Each stack's mean seconds. They take turns, so a change in the machine meets them all."""
    found = [[timed(work, times) for work in stacks.values()] for _ in range(warmup + rounds)]
    columns = zip(*found[warmup:], strict=True)
    return dict(zip(stacks, map(statistics.fmean, columns), strict=True))


def limit(config, batches):
    """Seconds for a step's matrix products, at the best rate of a large one."""
    width, dtype = config.hidden_size, torch.bfloat16 if PRECISION == "bf16" else torch.float32
    a, b = (torch.randn(size, device=DEVICE).to(dtype) for size in ((4096, 768), (3072, 768)))
    rate = 2 * 4096 * 768 * 3072 / min(timed(lambda: a @ b.T, 5) for _ in range(5))
    lengths = np.concatenate([batch.layout.lengths for batch in batches]).astype(float)
    flops = 3 * config.num_hidden_layers * (lengths * width * (24 * width + 4 * lengths)).sum()
    return flops / len(batches) / rate


def show(seconds):
    """Each stack's time, and that as a multiple of the first's."""
    unit = next(iter(seconds.values()))
    for name, value in seconds.items():
        print(f"{name:28} {value:9.4f} s {value / unit:6.2f}×", flush=True)
