"""Computing one task. Both executors run this, in a Ray worker or in the driver itself."""

import gc
import signal
import time
from bdb import BdbQuit
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cache
from importlib import import_module
from pathlib import Path

import pyarrow as pa
import torch

from harness.engine.cache import StageCache, Staleness
from harness.engine.failures import Failure
from harness.engine.heap import Heap
from harness.engine.logs import Log, logging_to, stall_seconds
from harness.engine.resources import Share
from harness.errors import Stopped
from harness.methods.registry import imports_of
from harness.stages.run_spec import Interrupted, RunCallback, RunResult, RunSpec
from harness.store.store import Store
from harness.training.trainer import CurveRow

open_store, _heap = cache(Store), cache(Heap)


@dataclass(frozen=True)
class Task:
    """Those stages of a run that are ready, and that no other worker has."""

    run: RunSpec
    skipping: frozenset[str]
    """The ids of the run's other missing stages."""
    store: str
    kept: dict[str, list[str]]
    """As in `Staleness`."""
    share: Share
    checkpoint_seconds: float
    report_seconds: float
    log: Path
    is_local: bool
    """It runs in the driver's own process."""


@dataclass
class ProgressEvent:
    stage: str = ""
    """The id of the stage that is being computed."""
    role: str = ""
    tokens: dict[str, int] = field(default_factory=dict)
    """By stage id, how far each has come."""
    resumed: dict[str, int] = field(default_factory=dict)
    """The part of that which a checkpoint held."""
    stored: list[str] = field(default_factory=list)
    """The ids of the stages that were stored since the last event."""
    rows: list[tuple[str, CurveRow]] = field(default_factory=list)
    """Curve rows since the last event, each with its stage's role."""
    output: str = ""
    """For the log, from a machine that does not have it."""
    result: RunResult | None = None
    """The last event has this or `failure`, unless the run was interrupted."""
    failure: Failure | None = None


class _Reporter(RunCallback):
    def __init__(
        self,
        task: Task,
        log: Log,
        send: Callable[[ProgressEvent], None],
        must_stop: Callable[[], bool],
    ) -> None:
        self.checkpoint_seconds, self._every = task.checkpoint_seconds, task.report_seconds
        self.event, self._log, self._send, self._must_stop = ProgressEvent(), log, send, must_stop
        self._reported, self._longest_silence = time.monotonic(), 0.0

    def begin(self, stage_id: str, role: str) -> None:
        is_first = not self.event.stage
        self.event.stage, self.event.role = stage_id, role
        self._log.mark(role)
        if is_first:  # From here on, silence is a sign of a stall.
            self.report()

    def end(self, stage_id: str) -> None:
        self.event.stored.append(stage_id)

    def show(self, rows: list[CurveRow]) -> None:
        self.event.rows += [(self.event.role, row) for row in rows]

    def resume(self, tokens: int) -> None:
        event = self.event
        event.resumed[event.stage] = tokens
        event.tokens[event.stage] = event.tokens.get(event.stage, 0) + tokens

    def tick(self, tokens: int = 0) -> None:
        event = self.event
        event.tokens[event.stage] = event.tokens.get(event.stage, 0) + tokens
        if time.monotonic() - self._reported >= self._every:
            self.report()
            if self._must_stop():
                raise Interrupted
            _heap().trim_if_due()

    def report(self) -> None:
        self._longest_silence = max(self._longest_silence, time.monotonic() - self._reported)
        self._log.expect_progress(stall_seconds(self._longest_silence))
        self._send(replace(self.event, output=self._log.unsent()))
        self.event, self._reported = replace(self.event, stored=[], rows=[]), time.monotonic()


def execute(
    task: Task, send: Callable[[ProgressEvent], None], must_stop: Callable[[], bool]
) -> ProgressEvent:
    """Returns the last event. An error is in it, so that the worker lives on with its data."""
    # This takes seconds the first time, which should not count as the first run's.
    import_module("transformers.modeling_utils")
    torch.set_num_threads(task.share.cpus)
    pa.set_cpu_count(task.share.cpus)
    with logging_to(task.log, echo=task.is_local) as log:
        reporter = _Reporter(task, log, send, must_stop)
        if not must_stop():
            _compute(task, reporter)
        last = replace(reporter.event, output=log.unsent())
    if task.run.device == "cuda":
        gc.collect()
        torch.cuda.empty_cache()
    return last


def _compute(task: Task, reporter: _Reporter) -> None:
    store = open_store(task.store)
    try:
        if task.run.device == "cuda":
            # A trial that outgrows its share then fails alone, and not its neighbours.
            torch.cuda.set_per_process_memory_fraction(task.share.gpus)
        stages = StageCache(store, Staleness(kept=task.kept), reporter)
        with imports_of(task.run.config.plugins):
            result = stages.compute(task.run, task.skipping)
        reporter.event.result = result
    except Interrupted:
        pass
    except BdbQuit:
        raise Stopped(signal.SIGINT) from None
    except (Exception, SystemExit) as error:
        reporter.event.failure = Failure.of(error)
        if isinstance(error, torch.AcceleratorError):
            # CUDA stays broken in this process, which therefore has to end.
            reporter.report()
            raise
    finally:
        store.release()
