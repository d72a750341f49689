"""The score stage: the F1 and EM of every predicted answer."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from harness.data.questions import Questions
from harness.stages.code import Code, data_code
from harness.stages.context import RunContext
from harness.stages.predict import PREDICTIONS, PredictStage
from harness.stages.stage import RunStage
from harness.store import roles
from harness.store.metadata import LeaksMetadata, ScoreMetadata
from harness.store.records import Record

ANSWERS = "answers.parquet"
_METRICS = ["f1", "em"]


@dataclass(frozen=True, eq=False)
class ScoreStage(RunStage[ScoreMetadata]):
    predict: PredictStage
    repeat: int | None = None
    """Set if it is one of several that a `MeanScoreStage` averages."""
    kind = "score"
    is_instant = True

    @property
    def role(self) -> roles.Role[ScoreMetadata]:
        return roles.score(self.predict.evaluation, self.predict.split, self.repeat)

    @property
    def leaks(self) -> Record[LeaksMetadata] | None:
        inputs = self.run.inputs
        return inputs.leaks if self.predict.split == inputs.reported else None

    def parameters(self) -> dict[str, object]:
        questions = self.run.inputs.questions[self.predict.split]
        scored = {"predictions": self.predict, "questions": questions, "leaks": self.leaks}
        return {**scored, "languages": self.run.languages[self.predict.split]}

    def code(self) -> Code:
        return data_code("stages/score.py")

    def compute(self, context: RunContext, folder: Path) -> ScoreMetadata:
        questions, store = context.corpus(self.predict.split).questions, context.store
        predicted = store.path(context.stages[self.predict.role], PREDICTIONS)
        answers = pq.read_table(predicted)["answer"]
        languages = self.run.languages[self.predict.split]
        scores = questions.score(answers.to_pylist(), languages)
        if self.leaks:
            scores[np.load(store.path(self.leaks, "leaks.npy"))] = np.nan
        table = questions.table.select(["domain", "passage", "id"]).append_column("answer", answers)
        return _write(table, scores, questions, languages, folder)


@dataclass(frozen=True, eq=False)
class MeanScoreStage(RunStage[ScoreMetadata]):
    """Each question's mean over the repeats of fine-tuning, beside the first repeat's answer."""

    split: str
    repeats: tuple[ScoreStage, ...]
    kind = "score"
    is_instant = True

    @property
    def role(self) -> roles.Role[ScoreMetadata]:
        return roles.score("adapted", self.split)

    def parameters(self) -> dict[str, object]:
        return {"mean": list(self.repeats)}

    def code(self) -> Code:
        return self.repeats[0].code()

    def compute(self, context: RunContext, folder: Path) -> ScoreMetadata:
        records = [context.stages[stage.role] for stage in self.repeats]
        tables = [pq.read_table(context.store.path(record, ANSWERS)) for record in records]
        scores = np.mean([[table[name].to_numpy() for name in _METRICS] for table in tables], 0)
        questions, languages = context.corpus(self.split).questions, records[0].metadata.languages
        return _write(tables[0].drop_columns(_METRICS), scores.T, questions, languages, folder)


def _write(
    table: pa.Table,
    scores: NDArray[np.float64],
    questions: Questions,
    languages: dict[str, str],
    folder: Path,
) -> ScoreMetadata:
    for name, column in zip(_METRICS, scores.T, strict=True):
        table = table.append_column(name, pa.array(column, mask=np.isnan(column)))
    pq.write_table(table, folder / ANSWERS, compression="zstd")
    return ScoreMetadata(domains=questions.by_domain(scores), languages=languages)
