"""The transform stage: training questions as the method rewrites them, and their tokens."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from harness.data.questions import Questions, write_questions
from harness.data.readers import Question
from harness.data.spans import Mention, locate
from harness.data.tokens import write_tokens
from harness.errors import InputError
from harness.methods.base import TrainingQuestion
from harness.model.metrics import NO_ANSWER
from harness.model.streams import all_seeded, stream
from harness.stages.code import Code, method_code
from harness.stages.context import RunContext
from harness.stages.stage import AnyStage, RunStage
from harness.store import roles
from harness.store.metadata import QuestionsMetadata


@dataclass(frozen=True, eq=False)
class TransformStage(RunStage[QuestionsMetadata]):
    split: str
    types: AnyStage | None
    dependencies: dict[str, object]
    kind = "transform"
    trains = True

    @property
    def role(self) -> roles.Role[QuestionsMetadata]:
        return roles.transformed(self.split)

    def parameters(self) -> dict[str, object]:
        run, settings = self.run, self.run.settings
        return {
            "method": [settings.method, run.config.options, self.dependencies],
            "data": [run.inputs.split(self.split), settings.train.domains],
            "types": [self.types, run.config.needs_types and settings.question_types.classes],
            "seed": run.seed,
        }

    def code(self) -> Code:
        return method_code(self.run)

    def compute(self, context: RunContext, folder: Path) -> QuestionsMetadata:
        run, config = self.run, self.run.config
        given, draws = list(self._given(context)), stream(run.seed, f"transform {self.split}")
        with all_seeded(run.seed, f"transform {self.split}"):
            options, dependencies = config.method_options(), context.dependencies()
            made = config.method.transform_questions(given, options, draws, dependencies)
            domains = write_questions(map(self._checked, enumerate(made)), folder)
        if not domains:
            raise InputError(f"{config.settings.method}.transform_questions gave no questions.")
        tokenizer = context.store.path(run.inputs.encoder, "tokenizer.json")
        write_tokens(Questions.open(folder), tokenizer, folder)
        return QuestionsMetadata(domains=domains)

    def _given(self, context: RunContext) -> Iterator[TrainingQuestion]:
        questions, types = context.corpus(self.split).questions, context.type_names(self.split)
        domains = self.run.settings.train.domains if self.split == "id_train" else None
        for row, kind in zip(questions.table.to_pylist(), types, strict=True):
            start, passage = row["answer_start"], questions.contexts[row["passage"]]
            if start != -1 and (not domains or row["domain"] in domains):
                answer = passage[start : row["answer_end"]]
                asked = row["id"], row["domain"], row["question"]
                yield TrainingQuestion(*asked, passage, answer, max(start, 0), kind)

    def _checked(self, numbered: tuple[int, TrainingQuestion]) -> Question:
        number, q = numbered
        place = f"{self.run.settings.method}.transform_questions, question {q.id!r}"
        is_unanswerable = q.answer == NO_ANSWER and self.run.inputs.has_unanswerable()
        mentions = [] if is_unanswerable else [Mention(q.answer, q.start)]
        if not (is_unanswerable or (q.answer.strip() and locate(q.context, mentions))):
            raise InputError(f"{place}: its answer {q.answer!r} is not at or near its `start`.")
        if self.run.config.needs_types and q.type is None:
            raise InputError(f"{place}: it has no `type`, which this run needs.")
        return Question(
            place, str(number), q.context, q.question, [q.answer], mentions, q.domain, q.type
        )
