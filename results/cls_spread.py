"""How much the state that the discriminators read differs from one question to the next.

python results/cls_spread.py DATA MODEL...

DATA is a folder of JSON lines, and each MODEL is from `harness export --stage zero_shot`.
"""

import sys
from pathlib import Path

import polars as pl
import torch
from transformers import AutoModelForQuestionAnswering, AutoTokenizer


@torch.inference_mode()
def spread(folder: str, questions: pl.DataFrame) -> float:
    """The root mean square distance of [CLS] from its mean, as a share of its length."""
    tokenizer = AutoTokenizer.from_pretrained(folder)
    encoder = AutoModelForQuestionAnswering.from_pretrained(folder).base_model
    windows = (
        tokenizer(question, context, truncation="only_second", max_length=256, return_tensors="pt")
        for question, context in questions.select("question", "context").rows()
    )
    states = torch.stack([encoder(**window).last_hidden_state[0, 0] for window in windows])
    return float((states - states.mean(dim=0)).norm() / states.norm())


if __name__ == "__main__":
    data, *models = sys.argv[1:]
    questions = pl.read_ndjson(sorted(Path(data).glob("*.jsonl")))
    for model in models:
        print(f"{spread(model, questions):.2f}  {model}")
