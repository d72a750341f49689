"""The stages that prepare data: questions, their tokens, and leaks between splits."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from harness.data.formats import partition
from harness.data.questions import Questions, write_questions
from harness.data.readers import from_sources
from harness.data.sources import Source
from harness.data.tokens import write_tokens
from harness.data.trec import read_trec
from harness.stages.code import Code, data_code
from harness.stages.stage import Stage
from harness.store.metadata import EncoderMetadata, LeaksMetadata, QuestionsMetadata, TokensMetadata
from harness.store.records import M, Record, describe_file
from harness.store.store import Store


class DataStage(Stage[M, Store]):
    split = ""
    """Only to name it in messages."""

    def code(self) -> Code:
        return data_code("stages/data.py")


@dataclass(frozen=True)
class QuestionsStage(DataStage[QuestionsMetadata]):
    sources: Sequence[Source]
    split: str = ""
    unanswerable: bool = False
    kind = "questions"

    @cached_property
    def files(self) -> list[tuple[str, bool, str]]:
        return [(s.name, s.named, describe_file(s.path).digest) for s in self.sources]

    def parameters(self) -> dict[str, object]:
        partitions = [partition(source.path) for source in self.sources]
        further = {"partitions": any(partitions) and partitions, "unanswerable": self.unanswerable}
        return {"files": self.files} | {name: value for name, value in further.items() if value}

    def compute(self, context: Store, folder: Path) -> QuestionsMetadata:
        domains = write_questions(from_sources(self.sources, True, self.unanswerable), folder)
        for domain, counts in domains.items():
            own = [file for file in self.files if file[0] == domain] or self.files
            domains[domain] = counts.model_copy(update={"sources": tuple(f[2] for f in own)})
        return QuestionsMetadata(domains=domains)


@dataclass(frozen=True)
class DomainsStage(DataStage[QuestionsMetadata]):
    """Some of a split's domains, as a split of their own."""

    questions: Record[QuestionsMetadata]
    domains: list[str]
    kind = "questions"

    def parameters(self) -> dict[str, object]:
        return {"questions": self.questions, "domains": sorted(self.domains)}

    def compute(self, context: Store, folder: Path) -> QuestionsMetadata:
        Questions.open(context.folder(self.questions)).write_domains(self.domains, folder)
        counts = self.questions.metadata.domains.items()
        return QuestionsMetadata(domains={d: own for d, own in counts if d in self.domains})


@dataclass(frozen=True)
class TrecStage(DataStage[QuestionsMetadata]):
    path: Path
    kind = "questions"

    def parameters(self) -> dict[str, object]:
        return {"trec": describe_file(self.path).digest}

    def compute(self, context: Store, folder: Path) -> QuestionsMetadata:
        return QuestionsMetadata(domains=write_questions(read_trec(self.path), folder))


@dataclass(frozen=True)
class TokensStage(DataStage[TokensMetadata]):
    questions: Record[QuestionsMetadata]
    encoder: Record[EncoderMetadata]
    split: str = ""
    kind = "tokens"

    def parameters(self) -> dict[str, object]:
        tokenizer = self.encoder.files["tokenizer.json"].digest
        return {"questions": self.questions, "tokenizer": tokenizer}

    def compute(self, context: Store, folder: Path) -> TokensMetadata:
        questions = Questions.open(context.folder(self.questions))
        tokenizer = context.path(self.encoder, "tokenizer.json")
        return TokensMetadata(template=write_tokens(questions, tokenizer, folder))


@dataclass(frozen=True)
class LeaksStage(DataStage[LeaksMetadata]):
    reported: Record[QuestionsMetadata]
    earlier: list[Record[QuestionsMetadata]]
    kind = "leaks"

    def parameters(self) -> dict[str, object]:
        return {"reported": self.reported, "earlier": self.earlier}

    def compute(self, context: Store, folder: Path) -> LeaksMetadata:
        questions = Questions.open(context.folder(self.reported))
        rows = questions.leaked(Questions.open(context.folder(record)) for record in self.earlier)
        np.save(folder / "leaks.npy", rows)
        return LeaksMetadata(domains=questions.count_by_domain(rows))
