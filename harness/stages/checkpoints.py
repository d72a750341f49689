"""Driving a trainer to its end through timed checkpoints, and writing what it made."""

import time
from pathlib import Path
from pickle import UnpicklingError

import pyarrow as pa
import pyarrow.parquet as pq
import torch
from safetensors.torch import save_file

from harness.notes import note
from harness.stages.context import RunContext
from harness.stages.run_spec import Interrupted
from harness.stages.weights import WEIGHTS
from harness.store.metadata import CheckpointMetadata, TrainingMetadata
from harness.store.records import Record
from harness.store.store import Damaged, Store, place
from harness.training.trainer import Trainer

_CURVES = pa.schema({"step": pa.int64(), "metric": pa.string(), "value": pa.float64()})


def latest_checkpoint(store: Store, key: str, code: str) -> Record[CheckpointMetadata] | None:
    """It is kept under its stage's own key, until the stage is stored."""
    record: Record[CheckpointMetadata] | None = store.find("checkpoint", key)
    return record if record and record.code == code else None


class Checkpoints:
    def __init__(self, context: RunContext, trainer: Trainer) -> None:
        self._store, self._trainer = context.store, trainer
        self._key, self._code = context.computing
        self._latest = latest_checkpoint(self._store, self._key, self._code)
        self._began = self.saved_at = time.perf_counter()
        if self._latest:
            try:
                path = self._store.path(self._latest, "state.pt")
                trainer.restore(torch.load(path, map_location="cpu", weights_only=True))
                self._began -= self._latest.metadata.seconds
            except (Damaged, UnpicklingError) as error:
                note(f"The checkpoint cannot be read, so this starts again: {error}")

    def save(self) -> None:
        def write(folder: Path) -> CheckpointMetadata:
            # Through a Python file, a full disk raises an OSError that names the cause.
            with (folder / "state.pt").open("wb") as file:
                torch.save(self._trainer.state(), file)
            seconds = time.perf_counter() - self._began
            return CheckpointMetadata(step=self._trainer.history.step, seconds=seconds)

        previous = self._latest
        self._latest = self._store.put("checkpoint", self._key, self._code, write)
        if previous:
            self._store.delete(place(previous))
        self.saved_at = time.perf_counter()


def fit(context: RunContext, trainer: Trainer, folder: Path) -> TrainingMetadata:
    """Write the best weights, if any were finite, and the curves."""
    checkpoints, callback = Checkpoints(context, trainer), context.callback
    history, shown = trainer.history, 0
    try:
        windows_seen = history.step * trainer.train.batch_size
        callback.resume(int(windows_seen * trainer.setup.windows.lengths.mean()))
        callback.tick()
        for batch in trainer.run():
            callback.show(history.curve[shown:])
            shown = len(history.curve)
            callback.tick(batch.layout.tokens)
            if time.perf_counter() - checkpoints.saved_at >= callback.checkpoint_seconds:
                checkpoints.save()
    except Interrupted:
        checkpoints.save()
        raise
    callback.show(history.curve[shown:])
    if history.best_step is not None:
        save_file({name: w.cpu() for name, w in trainer.weights().items()}, folder / WEIGHTS)
    columns = [[row[column] for row in history.curve] for column in range(3)]
    pq.write_table(pa.table(columns, schema=_CURVES), folder / "curves.parquet")
    return TrainingMetadata(
        steps=history.step,
        best_step=history.best_step,
        diverged=history.diverged,
        val_f1={step: f1 for step, metric, f1 in history.curve if metric == "val_f1"},
    )
