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
from harness.model.hardware import PLAIN
from harness.periodic import every
from harness.store.ledger import Ledger

T = TypeVar("T")
_WATCH_SECONDS = 5


class Executor:
    report_seconds = 1.0

    def __init__(self, scheduler: Scheduler, ledger: Ledger, share: Share) -> None:
        self.scheduler, self.ledger, self.share = scheduler, ledger, share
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

    def _take(self, slots: int) -> ScheduledRun | None:
        if run := self.scheduler.take(slots):
            run.gpus = self.scheduler.shares.get(run.spec.config_id, self.share.gpus)
        return run

    def _task(self, run: ScheduledRun) -> Task:
        cache = self.scheduler.cache
        self._log(run, "")
        return Task(
            run=run.spec.within(self.scheduler.kernels or PLAIN),
            skipping=frozenset(stage.id for stage in run.missing if stage not in run.claimed),
            store=cache.store.uri,
            kept=cache.staleness.kept,
            share=replace(self.share, gpus=run.gpus),
            checkpoint_seconds=self.scheduler.study.design.resources.checkpoint_seconds,
            report_seconds=self.report_seconds,
            log=self.ledger.log_path(run.entry.run).absolute(),
            is_local=isinstance(self, LocalExecutor),
        )

    def _hear(self, run: ScheduledRun, event: ProgressEvent) -> None:
        if event.output:
            self._log(run, event.output)
        self.scheduler.hear(run, event)

    def _finish(self, run: ScheduledRun, last: ProgressEvent) -> None:
        self._log(run, last.output + (f"{last.failure.text.rstrip()}\n" if last.failure else ""))
        self.scheduler.finish(run, last)

    def _log(self, run: ScheduledRun, text: str) -> None:
        path = self.ledger.log_path(run.entry.run)
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("a", encoding="utf-8", errors="backslashreplace") as file:
            file.write(text)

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
        with ExitStack() as scope:
            scope.callback(torch.set_num_threads, torch.get_num_threads())
            scope.callback(pa.set_cpu_count, pa.cpu_count())
            scope.enter_context(every(_WATCH_SECONDS, self.scheduler.callback.check_stalls))
            while not self.stopping and (run := self._take(1)):
                last = execute(self._task(run), partial(self._show, run), lambda: self.stopping)
                self._finish(run, last)

    def _show(self, run: ScheduledRun, event: ProgressEvent) -> None:
        self._guarded(lambda: self._hear(run, event))
        self._guarded(lambda: self.scheduler.callback.refresh(1))
