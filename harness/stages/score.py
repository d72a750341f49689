"""The score stage: the F1 and EM of every predicted answer."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from harness.data.abstention import abstaining, best_threshold
from harness.data.questions import Questions
from harness.model.windows import Floats, Ints
from harness.settings import choosing_domains
from harness.stages.code import Code, data_code
from harness.stages.context import RunContext
from harness.stages.predict import PREDICTIONS, PredictStage
from harness.stages.stage import RunStage
from harness.store import roles
from harness.store.metadata import LeaksMetadata, ScoreMetadata
from harness.store.records import Record
from harness.store.store import Store

ANSWERS = "answers.parquet"
_METRICS = ["f1", "em"]


@dataclass(frozen=True, eq=False)
class ScoreStage(RunStage[ScoreMetadata]):
    predict: PredictStage
    repeat: int | None = None
    """Set if it is one of several that a `MeanScoreStage` averages."""
    chooser: PredictStage | None = None
    """The same model's answers to the split on which its no-answer threshold is chosen."""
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
        chooser = self.chooser and [self.chooser, self.run.languages[self.chooser.split]]
        languages = self.run.languages[self.predict.split]
        return {**scored, "languages": languages} | ({"threshold": chooser} if chooser else {})

    def code(self) -> Code:
        return data_code("stages/score.py")

    def compute(self, context: RunContext, folder: Path) -> ScoreMetadata:
        questions, languages = context.corpus(self.predict.split).questions, self.run.languages
        (answers, margins), chosen = _predicted(context, self.predict), dict[str, object]()
        if margins is not None:
            threshold = self._threshold(context, self.chooser) if self.chooser else 0.0
            answers = abstaining(questions, answers, margins, threshold)
            chosen = {"threshold": threshold, "threshold_split": getattr(self.chooser, "split", "")}
        leaked = leaked_rows(self.leaks, context.store)
        scored = write_scores(questions, answers, languages[self.predict.split], leaked, folder)
        return scored.model_copy(update=chosen)

    def _threshold(self, context: RunContext, chooser: PredictStage) -> float:
        questions, split = context.corpus(chooser.split).questions, chooser.split
        (answers, margins), (domain, names) = _predicted(context, chooser), questions.domains
        assert margins is not None
        rows = np.isin(names, choosing_domains(split, names, self.run.settings.train.domains))[
            domain
        ]
        return best_threshold(questions, answers, margins, self.run.languages[split], rows)


def _predicted(context: RunContext, stage: PredictStage) -> tuple[list[str | None], Floats | None]:
    table = pq.read_table(context.store.path(context.stages[stage.role], PREDICTIONS))
    margins = table["margin"].to_numpy() if "margin" in table.column_names else None
    return table["answer"].to_pylist(), margins


def leaked_rows(leaks: Record[LeaksMetadata] | None, store: Store) -> Ints:
    return np.asarray(np.load(store.path(leaks, "leaks.npy")) if leaks else [], int)


def write_scores(
    questions: Questions,
    answers: list[str | None],
    languages: dict[str, str],
    leaked: Ints,
    folder: Path,
) -> ScoreMetadata:
    scores = questions.score(answers, languages)
    scores[leaked] = np.nan
    table = questions.table.select(["domain", "passage", "id"])
    table = table.append_column("answer", pa.chunked_array([answers], pa.string()))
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
        mean = _write(tables[0].drop_columns(_METRICS), scores.T, questions, languages, folder)
        first = records[0].metadata.model_dump(
            include={"threshold", "threshold_split"}, exclude_unset=True
        )
        return mean.model_copy(update=first)


def _write(
    table: pa.Table,
    scores: Floats,
    questions: Questions,
    languages: dict[str, str],
    folder: Path,
) -> ScoreMetadata:
    for name, column in zip(_METRICS, scores.T, strict=True):
        table = table.append_column(name, pa.array(column, mask=np.isnan(column)))
    pq.write_table(table, folder / ANSWERS, compression="zstd")
    scored = ScoreMetadata(domains=questions.by_domain(scores), languages=languages)
    return scored.model_copy(update=questions.by_answerability(scores))
