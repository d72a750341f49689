"""The score stage of a file of predictions from someone's own code."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from harness.data.predictions import check_same_questions, read_predictions, unique_ids
from harness.data.questions import Questions
from harness.errors import InputError
from harness.stages.code import Code, data_code
from harness.stages.score import leaked_rows, write_scores
from harness.stages.stage import Stage
from harness.store.metadata import LeaksMetadata, QuestionsMetadata, ScoreMetadata
from harness.store.records import Record, describe_file
from harness.store.store import Store

_MOST_MISSING = 0.02


@dataclass(frozen=True)
class OutsideStage(Stage[ScoreMetadata, Store]):
    file: Path
    split: str
    questions: Record[QuestionsMetadata]
    leaks: Record[LeaksMetadata] | None
    languages: dict[str, str]
    kind = "score"

    def parameters(self) -> dict[str, object]:
        scored = {"questions": self.questions, "leaks": self.leaks, "languages": self.languages}
        return {"file": describe_file(self.file).digest, **scored}

    def code(self) -> Code:
        return data_code("stages/score.py", "stages/outside.py")

    def compute(self, context: Store, folder: Path) -> ScoreMetadata:
        questions, given = (
            Questions.open(context.folder(self.questions)),
            read_predictions(self.file),
        )
        check_same_questions(given, questions, f"{self.file} does not fit {self.split}")
        ids, leaked = unique_ids(questions, self.split), leaked_rows(self.leaks, context)
        missing = np.setdiff1d(np.flatnonzero([given.get(name) is None for name in ids]), leaked)
        for domain, count in questions.count_by_domain(missing).items():
            if count > _MOST_MISSING * (size := self.questions.metadata.domains[domain].questions):
                raise InputError(
                    f"{self.file} has no prediction for {count:,} of the {size:,} questions of "
                    f"{self.split}/{domain}, such as {ids[missing[0]]!r}. They would score 0. Give "
                    'every id an answer, or "" for none.'
                )
        answers = [given.get(name) for name in ids]
        scored = write_scores(questions, answers, self.languages, leaked, folder)
        return scored.model_copy(update={"missing": len(missing)})
