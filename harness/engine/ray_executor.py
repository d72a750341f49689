"""The executor on Ray Tune: a searcher that hands Tune the scheduler's tasks, and a trainable."""

import pickle
import sys
import tempfile
import time
import uuid
import warnings
from collections.abc import Callable
from contextlib import redirect_stdout, suppress
from io import StringIO
from typing import Any

from ray import tune
from ray.tune.search import Searcher

from harness.engine.executor import Executor
from harness.engine.failures import Failure
from harness.engine.private_ray import restore_home
from harness.engine.ray_cluster import environment, node_resources
from harness.engine.resources import Node, Share
from harness.engine.scheduler import ScheduledRun, Scheduler
from harness.engine.worker import ProgressEvent, execute, open_store
from harness.store.ledger import Ledger

# The store is the record, so Tune need write no logs or snapshots, and catch no signals.
_TUNE = {
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    "TUNE_GLOBAL_CHECKPOINT_S": "1000000000",
    "RAY_AIR_NEW_OUTPUT": "0",
    "TUNE_MAX_PENDING_TRIALS_PG": "100000",  # Else workers would start one after another.
}
_RECOUNT_SECONDS = 10
Config = dict[str, Any]


def _no_debugger(*_: object, **__: object) -> None:
    raise NotImplementedError("breakpoint() needs `harness run --local`, which has the terminal.")


def run_trial(config: Config) -> None:
    """Tasks and events travel as bytes, which Tune neither flattens nor copies piece by piece."""

    def send(event: ProgressEvent, done: bool = False) -> None:
        tune.report({"event": pickle.dumps(event), "done": done})

    def must_stop() -> bool:
        with suppress(OSError):  # Training does not need the store, so it outlasts an outage.
            return open_store(task.store).read_once(config["stop_file"]) is not None
        return False

    restore_home()
    sys.breakpointhook = _no_debugger
    task = pickle.loads(config["task"])
    send(execute(task, send, must_stop), done=True)


class RayExecutor(Executor, Searcher):
    def __init__(
        self, scheduler: Scheduler, ledger: Ledger, share: Share, own: list[Node] | None
    ) -> None:
        """`own` is this machine, if the Ray is ours. That Ray counts a trial as one CPU."""
        Executor.__init__(self, scheduler, ledger, share)
        Searcher.__init__(self)
        self._store, self._stop_file = scheduler.cache.store, f"scratch/stop-{uuid.uuid4().hex}"
        self._own = own
        self._runs: dict[str, ScheduledRun] = {}
        self._failures: dict[str, Failure] = {}
        self._next: ScheduledRun | None = None
        """It waits for room, and no smaller trial may pass it."""
        self._unplaced: str | None = None
        """A trial with a larger share, for which Ray has yet to find one GPU with room."""
        self._slots, self._counted = 1, -float("inf")

    def stop(self) -> None:
        if not self.stopping:
            super().stop()
            with suppress(OSError):  # On a full disk they stop at their own next write.
                self._store.write(self._stop_file, "")

    def suggest(self, trial_id: str) -> Any:
        if not (self.stopping or self._next or self._unplaced) and self._has_room(self.share.gpus):
            self._next = self._guarded(lambda: self._take(self._slots))
        if self.stopping or self.scheduler.finished:
            return Searcher.FINISHED
        if not ((run := self._next) and self._has_room(run.gpus)):
            return None
        self._next = None
        self._unplaced = trial_id if run.gpus > self.share.gpus else None
        if not (task := self._guarded(lambda: self._task(run))):
            return Searcher.FINISHED
        self._runs[trial_id] = run
        bundle = [("CPU", 1 if self._own else task.share.cpus), ("GPU", task.share.gpus)]
        return {"task": pickle.dumps(task), "stop_file": self._stop_file, "bundle": bundle}

    def on_trial_result(self, trial_id: str, result: Config) -> None:
        event = pickle.loads(result["event"])
        self._placed(trial_id)
        self._guarded(lambda: self._hear(self._runs[trial_id], event))
        if event.failure:
            self._failures[trial_id] = event.failure

    def on_trial_complete(
        self, trial_id: str, result: Config | None = None, error: bool = False
    ) -> None:
        run = self._runs.pop(trial_id)
        self._placed(trial_id)
        if result and not error:
            last = pickle.loads(result["event"])
        else:
            told = self._failures.pop(trial_id, None)
            last = ProgressEvent(
                failure=told or Failure.of_death(self.ledger.log_path(run.entry.run))
            )
        self._guarded(lambda: self._finish(run, last))

    def save(self, checkpoint_path: str) -> None:
        """Tune's snapshot of the searcher is never read."""

    def _placed(self, trial_id: str) -> None:
        if self._unplaced == trial_id:
            self._unplaced = None

    def _has_room(self, gpus: float) -> bool:
        """Trials are admitted by the sum of their shares."""
        shares = [gpus, *(run.gpus for run in self._runs.values())]
        slots = sum(shares) / self.share.gpus if self.share.gpus else len(shares)
        return round(slots, 2) <= self._count_slots() or not self._runs

    def _count_slots(self) -> int:
        """Counted again now and then, since nodes come and go."""
        if time.monotonic() - self._counted > _RECOUNT_SECONDS:
            asked = self.scheduler.study.design.resources.parallel
            fit = max(self.share.slots(self._own or node_resources()), 1)
            # More trials than fit make a cluster grow.
            self._slots = min(asked or fit, fit) if self._own else asked or fit
            self._counted = time.monotonic()
        return self._slots

    def _run(self) -> None:
        trainable = tune.with_resources(
            run_trial, lambda config: tune.PlacementGroupFactory([dict(config["bundle"])])
        )
        refresh = self.scheduler.callback.refresh
        heartbeat = _Heartbeat(lambda: self._guarded(lambda: refresh(self._slots)))
        with (
            tempfile.TemporaryDirectory(prefix="harness-tune-") as folder,
            environment(_TUNE),
            warnings.catch_warnings(action="ignore"),
            redirect_stdout(StringIO()),
        ):
            tuning = tune.TuneConfig(
                search_alg=self,
                num_samples=-1,
                reuse_actors=True,
                trial_dirname_creator=lambda trial: trial.trial_id,
            )
            running = tune.RunConfig(storage_path=folder, verbose=0, callbacks=[heartbeat])
            try:
                tune.Tuner(trainable, tune_config=tuning, run_config=running).fit()
            finally:
                self._store.delete(self._stop_file)

    def __getstate__(self) -> dict[str, object]:
        """The Tuner pickles itself for a restore that never comes."""
        return {}


class _Heartbeat(tune.Callback):
    def __init__(self, beat: Callable[[], None]) -> None:
        self._beat = beat

    def on_step_end(self, iteration: int, trials: object, **info: object) -> None:
        self._beat()

    def __getstate__(self) -> dict[str, object]:
        return {}
