"""The score stage: every question's answer, with its F1 and EM."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from harness.qa.decoding import predict_spans
from harness.qa.model import QAModel
from harness.stages.bench import Bench
from harness.stages.chain import Stage
from harness.stages.fitted import Fitted


def validator(
    bench: Bench, model: QAModel, split: str, domain: str | None = None
) -> Callable[[], float] | None:
    """Gives the model's mean F1 over domains. None if there are no answers to compare with.

    It always decodes in the default way, so that studies of the decoder share their training.
    """
    if (windows := bench.validation_windows(split, domain)) is None:
        return None
    corpus = bench.corpus(split)
    left_out = np.ones(len(corpus.tokens.passage), dtype=bool)
    left_out[windows.question] = False

    def validate() -> float:
        spans = predict_spans(model, windows, tick=lambda tokens: bench.watch.tick())
        scores = corpus.questions.score(corpus.answers(spans))
        scores[left_out] = np.nan
        return float(np.mean([d["f1"] for d in corpus.questions.by_domain(scores).values()] or 0))

    return validate


def score_stage(bench: Bench, split: str, fitted: Fitted) -> Stage:
    job, settings = bench.job, bench.job.settings
    leaks = job.inputs.leaks if split == job.inputs.reported else None

    def compute(stage: Stage, folder: Path) -> dict[str, Any]:
        corpus, windows = bench.corpus(split), bench.windows(split)
        spans = fitted.predict(bench.store, bench.spare_model, windows, settings, bench.watch.tick)
        answers = corpus.answers(spans)
        scores = corpus.questions.score(answers)
        if leaks:
            scores[np.load(bench.store.path(leaks, "leaks.npy"))] = np.nan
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
