"""The predict stage: a model's answer to every question of a split."""

from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from harness.model.windows import Floats
from harness.stages.adapt import AdaptHeads, AdaptStage
from harness.stages.code import Code, model_code
from harness.stages.context import RunContext
from harness.stages.cost import Prices, Work
from harness.stages.fitted import Fitted
from harness.stages.keys import keyed
from harness.stages.stage import RunStage
from harness.stages.train import TrainStage
from harness.store import roles
from harness.store.metadata import Metadata

PREDICTIONS = "predictions.parquet"


@dataclass(frozen=True, eq=False)
class PredictStage(RunStage[Metadata]):
    evaluation: roles.Evaluation
    split: str
    train: TrainStage
    adapt: tuple[AdaptStage, ...]
    repeat: int = 0
    kind = "predict"

    @property
    def role(self) -> roles.Role[Metadata]:
        return roles.predictions(self.evaluation, self.split, self.repeat)

    def parameters(self) -> dict[str, object]:
        run, settings = self.run, self.run.settings
        return {
            "model": [run.inputs.encoder, self.train, {stage.role: stage for stage in self.adapt}],
            "split": run.inputs.split(self.split),
            "windows": keyed(settings.windows),
            "answer_tokens": [settings.min_answer_tokens, settings.max_answer_tokens],
            "device": run.numerics,
        } | ({"margins": True} if run.inputs.has_unanswerable() else {})

    def code(self) -> Code:
        return model_code()

    def work(self, context: RunContext) -> Work:
        # The zero-shot pass also answers for heads that were adapted on its encoder.
        is_paid = any(isinstance(stage, AdaptHeads) for stage in self.adapt) and (
            ("zero_shot", self.split) in self.run.scored
        )
        return Prices.of(self.run).forward(context.windows(self.split), 0.02 if is_paid else 1)

    def compute(self, context: RunContext, folder: Path) -> Metadata:
        fitted = Fitted.of(context.stages, self.evaluation, self.repeat)
        limits = self.run.settings.min_answer_tokens, self.run.settings.max_answer_tokens
        adapted = Fitted.of(context.stages, "adapted")
        beside = adapted if adapted.heads and self.evaluation == "zero_shot" else None
        found = fitted.predict(context, context.windows(self.split), limits, self.split, beside)
        margins = found.margins if self.run.inputs.has_unanswerable() else None
        write_predictions(context.corpus(self.split).answers(found.spans), folder, margins)
        return Metadata()


def write_predictions(
    answers: list[str | None], folder: Path, margins: Floats | None = None
) -> None:
    table = pa.table({"answer": pa.array(answers, pa.string())})
    if margins is not None:
        table = table.append_column("margin", pa.array(margins))
    pq.write_table(table, folder / PREDICTIONS, compression="zstd")
