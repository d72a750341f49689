"""Driving a trainer to its end through timed checkpoints, and writing what it made."""

import time
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
import torch
from safetensors.torch import save_file

from harness.stages.chain import Stage
from harness.stages.context import WEIGHTS, RunContext
from harness.stages.run_spec import Interrupted
from harness.store.store import Damaged, Store, place
from harness.training.trainer import Trainer

_CURVES = pa.schema({"step": pa.int64(), "metric": pa.string(), "value": pa.float64()})


class Checkpoints:
    """A stage's latest checkpoint, kept under the stage's own key until the stage is stored."""

    def __init__(self, store: Store, stage: Stage, trainer: Trainer) -> None:
        self._store, self._stage, self._trainer = store, stage, trainer
        self._latest = store.find("checkpoint", stage.key)
        self.earlier_seconds = 0.0
        if self._latest and self._latest.code == stage.code:
            try:
                path = store.path(self._latest, "state.pt")
            except Damaged:
                pass
            else:
                trainer.restore(torch.load(path, map_location="cpu", weights_only=True))
                self.earlier_seconds = self._latest.facts["seconds"]
        self._began = self.saved_at = time.perf_counter()

    def save(self) -> None:
        def write(folder: Path) -> dict[str, Any]:
            # Through a Python file, a full disk raises an OSError that names the cause.
            with (folder / "state.pt").open("wb") as file:
                torch.save(self._trainer.state(), file)
            seconds = self.earlier_seconds + time.perf_counter() - self._began
            return {"step": self._trainer.history.step, "seconds": seconds}

        previous = self._latest
        self._latest = self._store.put("checkpoint", self._stage.key, self._stage.code, write)
        if previous:
            self._store.delete(place(previous))
        self.saved_at = time.perf_counter()


def fit(context: RunContext, stage: Stage, trainer: Trainer, folder: Path) -> dict[str, Any]:
    """Write the best weights, if any were finite, and the curves. Returns the stage's facts."""
    checkpoints, watch = Checkpoints(context.store, stage, trainer), context.watch
    history, shown = trainer.history, 0
    try:
        watch.tick(
            int(history.step * trainer.train.batch_size * trainer.setup.windows.lengths.mean())
        )
        for batch in trainer.run():
            watch.show(history.curve[shown:])
            shown = len(history.curve)
            watch.tick(batch.layout.tokens)
            if time.perf_counter() - checkpoints.saved_at >= watch.checkpoint_seconds:
                checkpoints.save()
    except Interrupted:
        checkpoints.save()
        raise
    watch.show(history.curve[shown:])
    if history.best_step is not None:
        save_file({name: w.cpu() for name, w in trainer.weights().items()}, folder / WEIGHTS)
    columns = [[row[column] for row in history.curve] for column in range(3)]
    pq.write_table(pa.table(columns, schema=_CURVES), folder / "curves.parquet")
    return {
        "steps": history.step,
        "best_step": history.best_step,
        "diverged": history.diverged,
        "val_f1": {str(step): f1 for step, metric, f1 in history.curve if metric == "val_f1"},
        "earlier_seconds": checkpoints.earlier_seconds,
    }
