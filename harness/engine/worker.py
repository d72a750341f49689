"""The one Ray Tune trainable: a worker's side of a run."""

import gc
import pickle
import time
import traceback
from dataclasses import dataclass, field
from functools import cache
from importlib import import_module
from typing import Any

import pyarrow as pa
import torch
from ray import tune

from harness.engine.heap import Heap
from harness.engine.ray_cluster import restore_home
from harness.engine.resources import Share
from harness.stages.chain import StalePolicy
from harness.stages.pipeline import compute
from harness.stages.run_spec import Interrupted, RunCallback, RunResult, RunSpec
from harness.store.store import Store
from harness.training.trainer import CurveRow

_REPORT_SECONDS = 1.0
_OUT_OF_MEMORY = ("out of memory", "ALLOC_FAILED")
_open_store, _heap = cache(Store), cache(Heap)


@dataclass(frozen=True)
class Orders:
    job: RunSpec
    store: str
    stale: StalePolicy
    share: Share
    checkpoint_seconds: float
    stop_file: str
    """Once this is in the store, the worker saves a checkpoint and stops."""
    types_only: bool = False


@dataclass
class ProgressEvent:
    role: str = ""
    tokens: dict[str, int] = field(default_factory=dict)
    """By role, how far each stage has come."""
    rows: list[tuple[str, CurveRow]] = field(default_factory=list)
    """Curve rows since the last news, each with its stage."""
    outcome: RunResult | None = None
    """In the last news, unless the run was interrupted."""
    out_of_memory: bool = False


class _Reporter(RunCallback):
    def __init__(self, orders: Orders, store: Store) -> None:
        self.checkpoint_seconds = orders.checkpoint_seconds
        self.news = ProgressEvent()
        self._store, self._stop_file = store, orders.stop_file
        self._reported = time.monotonic()

    def begin(self, role: str) -> None:
        self.news.role = role

    def show(self, rows: list[CurveRow]) -> None:
        if self.news.role.partition("/")[0] in ("train", "adapt"):
            self.news.rows += [(self.news.role, row) for row in rows]

    def tick(self, tokens: int = 0) -> None:
        self.news.tokens[self.news.role] = self.news.tokens.get(self.news.role, 0) + tokens
        if time.monotonic() - self._reported >= _REPORT_SECONDS:
            self.send()
            self.check_for_stop()
            _heap().trim_if_due()

    def send(self, done: bool = False) -> None:
        # As bytes, which Tune neither flattens nor copies piece by piece.
        tune.report({"news": pickle.dumps(self.news), "done": done})
        self.news.rows, self._reported = [], time.monotonic()

    def check_for_stop(self) -> None:
        if self._store.read(self._stop_file) is not None:
            raise Interrupted


def run_trial(config: dict[str, Any]) -> None:
    """An error goes back as news, so that the worker lives on with its imports and its data."""
    restore_home()
    # This takes seconds the first time, which should not count as the first run's.
    import_module("transformers.modeling_utils")
    orders: Orders = pickle.loads(config["orders"])
    torch.set_num_threads(orders.share.cpus)
    pa.set_cpu_count(orders.share.cpus)
    store = _open_store(orders.store)
    reporter = _Reporter(orders, store)
    try:
        reporter.check_for_stop()
        if orders.job.device == "cuda":
            # A trial that outgrows its share then fails alone, and not its neighbours.
            torch.cuda.set_per_process_memory_fraction(orders.share.gpus)
        outcome = compute(orders.job, store, orders.stale, reporter, orders.types_only)
        reporter.news.outcome = outcome
    except Interrupted:
        pass
    except Exception as error:
        reporter.news.outcome = RunResult("failed", error=traceback.format_exc())
        reporter.news.out_of_memory = any(sign in str(error) for sign in _OUT_OF_MEMORY)
        if isinstance(error, torch.AcceleratorError):
            # CUDA stays broken in this process. Raising makes Tune replace the worker.
            reporter.send()
            raise
    if orders.job.device == "cuda":
        if orders.job.settings.compile:  # Its graphs hold on to this run's weights.
            torch.compiler.reset()
        gc.collect()
        torch.cuda.empty_cache()
    reporter.send(done=True)
