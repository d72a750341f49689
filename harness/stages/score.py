"""The score stage: every question's answer, with its F1 and EM."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from harness.model.decoding import predict_spans
from harness.model.model import QAModel
from harness.stages.chain import Stage
from harness.stages.context import RunContext
from harness.stages.fitted import Fitted


def validator(
    context: RunContext, model: QAModel, split: str, domain: str | None = None
) -> Callable[[], float] | None:
    """Gives the model's mean F1 over domains. None if there are no answers to compare with.

    It always decodes in the default way, so that studies of the decoder share their training.
    """
    if (windows := context.validation_windows(split, domain)) is None:
        return None
    corpus = context.corpus(split)
    left_out = np.ones(len(corpus.tokens.passage), dtype=bool)
    left_out[windows.question] = False

    def validate() -> float:
        spans = predict_spans(model, windows, tick=lambda tokens: context.watch.tick())
        scores = corpus.questions.score(corpus.answers(spans))
        scores[left_out] = np.nan
        return float(np.mean([d["f1"] for d in corpus.questions.by_domain(scores).values()] or 0))

    return validate


def score_stage(context: RunContext, split: str, fitted: Fitted) -> Stage:
    job, settings = context.job, context.job.settings
    leaks = job.inputs.leaks if split == job.inputs.reported else None

    def compute(stage: Stage, folder: Path) -> dict[str, Any]:
        corpus, windows = context.corpus(split), context.windows(split)
        spans = fitted.predict(
            context.store, context.spare_model, windows, settings, context.watch.tick
        )
        answers = corpus.answers(spans)
        scores = corpus.questions.score(answers)
        if leaks:
            scores[np.load(context.store.path(leaks, "leaks.npy"))] = np.nan
        table = corpus.questions.table.select(["domain", "passage", "id"])
        table = table.append_column("answer", pa.array(answers, pa.string()))
        for name, column in zip(("f1", "em"), scores.T, strict=True):
            table = table.append_column(name, pa.array(column, mask=np.isnan(column)))
        pq.write_table(table, folder / "answers.parquet", compression="zstd")
        return {"domains": corpus.questions.by_domain(scores)}

    inputs = {
        "model": [job.inputs.encoder, fitted.trained, fitted.adapted],
        "split": job.inputs.split(split),
        "leaks": leaks,
        "windows": settings.windows,
        "answer_tokens": [settings.min_answer_tokens, settings.max_answer_tokens],
        "device": job.numerics,
    }
    return Stage("score", inputs, (__name__,), compute)
