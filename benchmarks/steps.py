"""A training step, beside stock stacks on the same batches, and checked against the plain model.

    python -m benchmarks.steps --model tiny --methods baseline friendly-kl maml-linear

It needs only torch, transformers and NumPy, and uses a GPU if there is one. Weights are random.
Windows are random too, with 60% real tokens, unless --data names a folder of training files.

course  the stock QA model in fp32, padded to 384; an adversary takes a second encoder pass
tuned   the stock QA model with SDPA, padding to the batch's longest window, fused AdamW, and bf16
        where it is native
limit   the step's matrix products, at the rate of this machine's best one
"""

import argparse
import copy
import statistics
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
import transformers
from torch.nn.functional import cross_entropy, pad

from harness.methods import Setup
from harness.methods.discriminators import classifier
from harness.methods.registry import methods
from harness.qa.batch import Batch
from harness.qa.encoder import Encoder
from harness.qa.hardware import detect
from harness.qa.model import QAModel
from harness.qa.windows import Ragged, Template, Tokens, Windows
from harness.settings import Train, Windowing
from harness.training.order import Order
from harness.training.trainer import Trainer

TINY = {"hidden_size": 128, "num_hidden_layers": 2, "num_attention_heads": 2}
CONFIGS = {
    "tiny": transformers.BertConfig(intermediate_size=512, **TINY),
    "distilbert": transformers.DistilBertConfig(),
}
HARDWARE = detect()
DEVICE, PRECISION = torch.device(HARDWARE.device), HARDWARE.precision("auto")


def random_tokens(count=2000):
    draws = np.random.default_rng(0)

    def ragged(lengths):
        return Ragged(draws.integers(1000, 30000, lengths.sum()), np.cumsum([0, *lengths]))

    passages = np.where(draws.random(count) < 0.35, 369, draws.integers(40, 220, count))
    asked, answer = ragged(np.full(count, 12)), np.full((count, 2), 5)
    template, rows = Template([101], [102], [102], 1), np.arange(count)
    return Tokens(template, asked, ragged(passages), rows, answer, rows % 3, ("a", "b", "c"))


def real_tokens(data, scratch):
    from harness.commands.data import opened
    from harness.data.sources import sources_of
    from harness.data.tokens import Corpus, write_tokens

    tokenizer = transformers.AutoTokenizer.from_pretrained("distilbert/distilbert-base-uncased")
    tokenizer.save_pretrained(scratch)
    with opened(sources_of(data, Path())) as (questions, _):
        facts = write_tokens(questions, scratch / "tokenizer.json", scratch)
        return Corpus(questions, scratch, facts).tokens


def padded(batch, length=None):
    more = (0, (length or batch.layout.longest) - batch.layout.longest)
    return {
        "input_ids": pad(batch.layout.pad(batch.ids), more),
        "attention_mask": pad(batch.layout.mask.long(), more),
        "start_positions": batch.labels[:, 0],
        "end_positions": batch.labels[:, 1],
    }


def stock_step(config, batches, tuned, adversary=False):
    model = transformers.AutoModelForQuestionAnswering.from_config(config).to(DEVICE).train()
    judge = classifier(config.hidden_size, config.hidden_size, 2, 3).to(DEVICE)
    optimiser = torch.optim.AdamW([*model.parameters(), *judge.parameters()], fused=tuned or None)
    inputs = iter([(padded(b, None if tuned else 384), b.domain) for b in batches])

    def step():
        given, domain = next(inputs)
        optimiser.zero_grad()
        with torch.autocast(DEVICE.type, torch.bfloat16, tuned and PRECISION == "bf16"):
            output = model(**given, output_hidden_states=adversary)
        loss = output.loss
        if adversary:
            loss = loss - 0.5 * judge(output.hidden_states[-1][:, 0]).log_softmax(-1).mean()
            with torch.no_grad():
                again = model.base_model(given["input_ids"], given["attention_mask"])[0]
            loss = loss + cross_entropy(judge(again[:, 0]), domain)
        loss.backward()
        optimiser.step()

    return step


def our_step(config, windows, name, steps):
    name, _, support = name.partition(":")
    method = methods()[name]
    encoder = Encoder(transformers.AutoModel.from_config(copy.deepcopy(config)), PRECISION)
    model = QAModel(encoder, 0, (encoder.width,) if method.head == "mlp" else ()).to(DEVICE)
    options = method.Options(**{"support": support} if support else {})
    return Trainer(method(options, Setup(model.train(), windows, 0, steps)), Train()).step


def timed(work):
    began = time.perf_counter()
    work()
    if DEVICE.type == "cuda":
        torch.cuda.synchronize()
    return time.perf_counter() - began


def limit(config, batches):
    width, dtype = config.hidden_size, torch.bfloat16 if PRECISION == "bf16" else torch.float32
    a, b = (torch.ones(size, dtype=dtype, device=DEVICE) for size in ((4096, 768), (768, 3072)))
    rate = 2 * 4096 * 768 * 3072 / min(timed(lambda: a @ b) for _ in range(6))
    lengths = np.concatenate([batch.layout.lengths for batch in batches]).astype(float)
    flops = 3 * config.num_hidden_layers * (lengths * width * (24 * width + 4 * lengths)).sum()
    return flops / len(batches) / rate


def check(config, batch):
    """The gradient of our path, on this device and in its precision, against stock fp32's."""
    stock = transformers.AutoModel.from_config(config).to(DEVICE).eval()
    ours = Encoder(copy.deepcopy(stock), PRECISION).eval()
    given = padded(batch)
    more = (
        {"token_type_ids": batch.layout.pad(batch.segments)} if config.model_type == "bert" else {}
    )
    plain = batch.layout.unpad(stock(given["input_ids"], given["attention_mask"], **more)[0])
    direction = torch.randn_like(plain)
    for states in (plain, ours(batch)[-1]):
        (states * direction).sum().backward()
    expected, found = (
        torch.cat([p.grad.flatten() for p in m.parameters() if p.grad is not None])
        for m in (stock, ours)
    )
    error = ((found - expected).norm() / expected.norm()).item()
    assert error < (0.05 if PRECISION == "bf16" else 1e-3), error
    return error


def main(given, scratch):
    torch.set_num_threads(given.threads)
    tokens = real_tokens(given.data, scratch) if given.data else random_tokens()
    tokens = replace(tokens, type=np.arange(len(tokens.passage)) % 6, types=tuple("abcdef"))
    windows, config = Windows.cut(tokens, Windowing()).trainable(), CONFIGS[given.model]
    count = given.warmup + given.steps
    order = Order(windows, Train(), 0, "train")
    batches = [Batch(windows[order.rows(step)], DEVICE) for step in range(count)]
    real = np.mean([batch.layout.lengths for batch in batches[given.warmup :]]) / 384
    print(f"{HARDWARE.name}, {PRECISION}, {given.threads} threads, {real:.0%} real tokens")
    print(f"gradient error: {check(config, Batch(windows[order.rows(0)[:3]], DEVICE)):.1e}")
    steps = {name: our_step(config, windows, name, count) for name in given.methods} | {
        "tuned": stock_step(config, batches, tuned=True),
        "course": stock_step(config, batches, tuned=False),
        "course, adversarial": stock_step(config, batches, tuned=False, adversary=True),
    }
    # In turn, so that a change in the machine's speed meets them all.
    rounds = [[timed(step) for step in steps.values()] for _ in range(count)][given.warmup :]
    seconds = dict(zip(steps, map(statistics.fmean, zip(*rounds, strict=True)), strict=True))
    seconds["limit"] = limit(config, batches[given.warmup :])
    for name, value in seconds.items():
        print(f"{name:24} {value:8.4f} s {value / seconds[given.methods[0]]:6.2f}×")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--model", choices=CONFIGS, default="distilbert")
    parser.add_argument(
        "--methods", nargs="+", default=["baseline", "friendly-kl"], help="or maml-linear:recycled"
    )
    parser.add_argument("--data")
    parser.add_argument("--steps", type=int, default=20)
    parser.add_argument("--warmup", type=int, default=1)
    parser.add_argument("--threads", type=int, default=1)
    with tempfile.TemporaryDirectory() as folder:
        main(parser.parse_args(), Path(folder))
