"""What the timing scripts share: models, real windows, and the hardware's limit."""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
import transformers

from harness.doctor.timing import timed
from harness.doctor.workload import ENCODERS, TINY, Workload, encoder_config
from harness.model.encoder import separate_layers
from harness.model.hardware import DTYPES, FLASH, detect
from harness.model.windows import Windows
from harness.settings import Windowing

CONFIGS = {name: encoder_config(name) for name in ENCODERS} | {
    "tiny": encoder_config("bert", intermediate_size=512, **TINY),
    "minilm": encoder_config("bert", hidden_size=384, num_hidden_layers=6, intermediate_size=1536),
    "electra": encoder_config(
        "electra-small",
        embedding_size=768,
        hidden_size=768,
        num_attention_heads=12,
        intermediate_size=3072,
    ),
}
TOKENIZER = "distilbert/distilbert-base-uncased"
HARDWARE = detect()


def arguments(description):
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--model", choices=CONFIGS, default="distilbert")
    parser.add_argument("--threads", type=int, default=1)
    return parser


def workload(model, windows=None):
    precision = HARDWARE.precision("auto")
    kernels = HARDWARE.kernels(precision)[0] & FLASH
    device = torch.device(HARDWARE.device)
    return Workload(CONFIGS[model], device, precision, kernels, given_windows=windows)


def real_windows(data, scratch):
    from harness.data.questions import opened
    from harness.data.sources import sources_of
    from harness.data.tokens import Corpus, write_tokens

    transformers.AutoTokenizer.from_pretrained(TOKENIZER).save_pretrained(scratch)
    with opened(sources_of(data, Path())) as (questions, _):
        template = write_tokens(questions, scratch / "tokenizer.json", scratch)
        tokens = Corpus(questions, scratch, template).tokens
    tokens = replace(tokens, type=np.arange(len(tokens.passage)) % 6, types=tuple("abcdef"))
    return Windows.cut(tokens, Windowing()).trainable()


def limit(work, batches):
    """Seconds for a step's matrix products, at the best rate of a large one."""
    config, dtype = work.config, DTYPES.get(work.precision, torch.float32)
    rows = 4096 if work.device.type == "cpu" else 65536
    a, b = (torch.randn(size, 768, device=work.device).to(dtype) for size in (rows, 3072))
    rate = 2 * rows * 768 * 3072 / min(timed(lambda: a @ b.T, 5) for _ in range(5))
    lengths = np.concatenate([batch.layout.lengths for batch in batches]).astype(float)
    layer = separate_layers(replace(work, device=torch.device("meta")).new())[0]
    weights = sum(weight.numel() for weight in layer.parameters() if weight.ndim == 2)
    per_token = 2 * weights + 4 * config.hidden_size * lengths
    return 3 * config.num_hidden_layers * (lengths * per_token).sum() / len(batches) / rate


def show(seconds):
    """Each stack's time, and that as a multiple of the first's."""
    unit = next(iter(seconds.values()))
    for name, value in seconds.items():
        print(f"{name:28} {value:9.5f} s {value / unit:6.2f}×", flush=True)
