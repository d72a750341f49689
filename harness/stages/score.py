"""The score stage: every question's answer, with its F1 and EM."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from torch import Tensor

from harness.qa.decoding import Tick, predict_spans
from harness.qa.model import QAModel
from harness.qa.windows import Ints, Windows
from harness.settings import OTHER_DOMAINS, Settings
from harness.stages.bench import WEIGHTS, Bench, load_into, load_weights, weights_under
from harness.stages.chain import Stage
from harness.store.records import Record
from harness.store.store import Store

Heads = dict[str, dict[str, Tensor]]


def validator(bench: Bench, model: QAModel, split: str, windows: Windows) -> Callable[[], float]:
    """The model's mean F1 over the windows' domains.

    It always decodes in the default way, so that studies of the decoder share their training.
    """
    corpus = bench.corpus(split)
    left_out = np.ones(len(corpus.tokens.passage), dtype=bool)
    left_out[windows.question] = False

    def validate() -> float:
        spans = predict_spans(model, windows, tick=lambda tokens: bench.watch.tick())
        scores = corpus.questions.score(corpus.answers(spans))
        scores[left_out] = np.nan
        return float(np.mean([d["f1"] for d in corpus.questions.by_domain(scores).values()] or 0))

    return validate


def adapted_heads(store: Store, adapted: Record | None) -> Heads:
    """By domain, the heads that an adapt stage of the `head` kind made."""
    if adapted is None or "heads" not in adapted.facts:
        return {}
    weights = load_weights(store, adapted)
    return {name: weights_under(str(n), weights) for n, name in enumerate(adapted.facts["heads"])}


def predict_by_domain(
    model: QAModel, heads: Heads, windows: Windows, settings: Settings, tick: Tick
) -> Ints:
    """As `predict_spans`, with each domain's own head if it has one."""
    lengths = settings.min_answer_tokens, settings.max_answer_tokens
    shared = {name: weight.detach().clone() for name, weight in model.head.named_parameters()}
    spans = np.full((len(windows.tokens.passage), 2), -1)
    for index, domain in enumerate(windows.tokens.domains):
        load_into(model.head, heads.get(domain, heads.get(OTHER_DOMAINS, shared)))
        rows = windows.tokens.domain == index
        spans[rows] = predict_spans(model, windows[windows.domain == index], *lengths, tick)[rows]
    load_into(model.head, shared)
    return spans


def weights_of(trained: Record, adapted: Record | None) -> Record:
    """The stage that holds the encoder and the shared head."""
    return trained if adapted is None or "heads" in adapted.facts else adapted


def score_stage(bench: Bench, split: str, trained: Record, adapted: Record | None) -> Stage:
    job, settings = bench.job, bench.job.settings
    leaks = job.inputs.leaks if split == job.inputs.reported else None

    def compute(stage: Stage, folder: Path) -> dict[str, Any]:
        corpus, weights = bench.corpus(split), weights_of(trained, adapted)
        spans = np.full((len(corpus.tokens.passage), 2), -1)
        if WEIGHTS in weights.files:
            model, heads = bench.model(weights), adapted_heads(bench.store, adapted)
            spans = predict_by_domain(
                model, heads, bench.windows(split), settings, bench.watch.tick
            )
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
        "model": [job.inputs.encoder, trained, adapted],
        "split": job.inputs.split(split),
        "leaks": leaks,
        "windows": settings.windows,
        "answer_tokens": [settings.min_answer_tokens, settings.max_answer_tokens],
        "device": [job.device, settings.precision],
    }
    return Stage("score", inputs, (__name__,), compute)
