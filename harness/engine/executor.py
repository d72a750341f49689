"""What the two executors share, and the one that runs in this process."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from typing import TypeVar

import pyarrow as pa
import torch

from harness.engine.resources import Share
from harness.engine.scheduler import ScheduledRun, Scheduler
from harness.engine.worker import ProgressEvent, Task, execute
from harness.errors import InputError

T = TypeVar("T")


class Executor:
    report_seconds = 1.0

    def __init__(self, scheduler: Scheduler, share: Share) -> None:
        self.scheduler, self.share = scheduler, share
        self.stopping = False
        self._error: Exception | None = None

    def run(self) -> None:
        """Run the scheduler's work to its end, or until `stop`."""
        self._run()
        if self._error:
            raise self._error

    def stop(self) -> None:
        """Start nothing more, and have the running tasks save a checkpoint and end."""
        self.stopping = self.scheduler.stopping = True

    def _run(self) -> None:
        raise NotImplementedError

    def _task(self, run: ScheduledRun) -> Task:
        cache = self.scheduler.cache
        return Task(
            run=run.spec,
            skipping=frozenset(stage.id for stage in run.missing if stage not in run.claimed),
            store=cache.store.uri,
            kept=cache.staleness.kept,
            share=replace(self.share, gpus=run.gpus or self.share.gpus),
            checkpoint_seconds=self.scheduler.study.design.resources.checkpoint_seconds,
            report_seconds=self.report_seconds,
        )

    def _guarded(self, action: Callable[[], T]) -> T | None:
        """An error on the driver ends the study in good order, and is raised after that."""
        try:
            return action()
        except (InputError, OSError) as error:
            self._error = self._error or error
            self.stop()
            return None


class LocalExecutor(Executor):
    """One task at a time, with the threads that Ray would give it, since those show in a result."""

    def _run(self) -> None:
        scheduler = self.scheduler
        with ExitStack() as scope:
            scope.callback(torch.set_num_threads, torch.get_num_threads())
            scope.callback(pa.set_cpu_count, pa.cpu_count())
            while not self.stopping and (run := scheduler.take(1)):
                hear = partial(self._hear, run)
                last = execute(self._task(run), hear, lambda: self.stopping)
                scheduler.finish(run, last, self.share.gpus)

    def _hear(self, run: ScheduledRun, event: ProgressEvent) -> None:
        self._guarded(lambda: self.scheduler.hear(run, event))
        self._guarded(lambda: self.scheduler.callback.refresh(1))
