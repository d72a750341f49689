"""The stages that prepare data: questions, their tokens, and leaks between splits."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from harness.data.questions import Questions, from_sources, write_questions
from harness.data.sources import Source
from harness.data.tokens import write_tokens
from harness.data.trec import read_trec
from harness.stages.chain import Stage
from harness.store.records import Record, describe_file
from harness.store.store import Store


def questions_stage(sources: Sequence[Source]) -> Stage:
    files = [(source.name, source.named, describe_file(source.path).digest) for source in sources]

    def compute(stage: Stage, folder: Path) -> dict[str, Any]:
        domains = write_questions(from_sources(sources), folder)
        for domain, counts in domains.items():
            own = [digest for name, _, digest in files if name == domain]
            counts["sources"] = own or [digest for _, _, digest in files]
        return {"domains": domains}

    return Stage("questions", {"files": files}, (__name__,), compute)


def trec_stage(path: Path) -> Stage:
    def compute(stage: Stage, folder: Path) -> dict[str, Any]:
        return {"domains": write_questions(read_trec(path), folder)}

    return Stage("questions", {"trec": describe_file(path).digest}, (__name__,), compute)


def tokens_stage(store: Store, questions: Record, encoder: Record) -> Stage:
    def compute(stage: Stage, folder: Path) -> dict[str, Any]:
        tokenizer = store.path(encoder, "tokenizer.json")
        return write_tokens(Questions.open(store.folder(questions)), tokenizer, folder)

    inputs = {"questions": questions, "tokenizer": encoder.files["tokenizer.json"].digest}
    return Stage("tokens", inputs, (__name__,), compute)


def leaks_stage(store: Store, reported: Record, earlier: list[Record]) -> Stage:
    def compute(stage: Stage, folder: Path) -> dict[str, Any]:
        questions = Questions.open(store.folder(reported))
        rows = questions.leaked(Questions.open(store.folder(record)) for record in earlier)
        np.save(folder / "leaks.npy", rows)
        return {"domains": questions.count_by_domain(rows)}

    return Stage("leaks", {"reported": reported, "earlier": earlier}, (__name__,), compute)
