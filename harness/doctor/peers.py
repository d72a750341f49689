"""Training and scoring as they are written on stock transformers."""

from collections.abc import Callable
from itertools import cycle
from typing import Any

import torch
import transformers
from torch import Tensor
from torch.nn.functional import pad

from harness.doctor.workload import Workload
from harness.model.batch import Batch
from harness.model.hardware import DTYPES
from harness.settings import Windowing

_SCORING_BATCH = 64


def padded(batch: Batch, length: int | None = None) -> dict[str, Tensor]:
    more = (0, (length or batch.layout.longest) - batch.layout.longest)
    return {
        "input_ids": pad(batch.layout.pad(batch.ids), more),
        "attention_mask": pad(batch.layout.mask.long(), more),
        "start_positions": batch.labels[:, 0],
        "end_positions": batch.labels[:, 1],
    }


def stock_model(work: Workload) -> Any:
    return work.new(transformers.AutoModelForQuestionAnswering)


def stock_step(work: Workload, batches: list[Batch], tuned: bool = True) -> Callable[[], None]:
    """Tuned: the workload's precision, SDPA, dynamic padding and fused AdamW, on batches that are
    on the device already. Otherwise the course's loop: fp32, and every window padded in full."""
    model, dtype = stock_model(work).train(), DTYPES.get(work.precision) if tuned else None
    optimiser = torch.optim.AdamW(model.parameters(), lr=3e-5, fused=tuned or None)
    scaler = torch.GradScaler(work.device.type, enabled=dtype is torch.float16)
    inputs = cycle([padded(batch, None if tuned else Windowing.length) for batch in batches])

    def step() -> None:
        optimiser.zero_grad()
        with torch.autocast(work.device.type, dtype, dtype is not None):
            loss = model(**next(inputs)).loss
        scaler.scale(loss).backward()
        scaler.step(optimiser)
        scaler.update()

    return step


def stock_scoring(work: Workload, count: int) -> Callable[[], None]:
    """The logits alone, of the first windows in their order, with dynamic padding."""
    model, dtype, windows = (
        stock_model(work).eval(),
        DTYPES.get(work.precision),
        work.windows[:count],
    )
    starts = range(0, count, _SCORING_BATCH)
    inputs = [padded(Batch(windows[n : n + _SCORING_BATCH], work.device)) for n in starts]

    def score() -> None:
        with torch.no_grad(), torch.autocast(work.device.type, dtype, dtype is not None):
            for given in inputs:
                model(given["input_ids"], given["attention_mask"])

    return score
