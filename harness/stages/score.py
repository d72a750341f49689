"""The score stage: the F1 and EM of every predicted answer."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from harness.stages.code import Code, data_code
from harness.stages.context import RunContext
from harness.stages.predict import PREDICTIONS, PredictStage
from harness.stages.stage import RunStage
from harness.store import roles
from harness.store.metadata import LeaksMetadata, ScoreMetadata
from harness.store.records import Record


@dataclass(frozen=True, eq=False)
class ScoreStage(RunStage[ScoreMetadata]):
    predict: PredictStage
    kind = "score"
    is_instant = True

    @property
    def role(self) -> roles.Role[ScoreMetadata]:
        return roles.score(self.predict.evaluation, self.predict.split)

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
        for name, column in zip(("f1", "em"), scores.T, strict=True):
            table = table.append_column(name, pa.array(column, mask=np.isnan(column)))
        pq.write_table(table, folder / "answers.parquet", compression="zstd")
        return ScoreMetadata(domains=questions.by_domain(scores), languages=languages)
