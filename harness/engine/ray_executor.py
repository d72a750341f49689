"""The Ray Tune searcher: it hands Tune the scheduler's runs, and the scheduler their outcomes."""

import pickle
import tempfile
import time
import uuid
import warnings
from collections.abc import Callable
from contextlib import redirect_stdout, suppress
from dataclasses import replace
from functools import partial
from io import StringIO
from typing import Any, Protocol

from ray import tune
from ray.tune.search import Searcher

from harness.engine.ray_cluster import environment, node_resources
from harness.engine.resources import Share, larger_share
from harness.engine.runs import Run
from harness.engine.scheduler import Scheduler
from harness.engine.worker import Orders, ProgressEvent, run_trial
from harness.errors import InputError, last_line
from harness.stages.chain import StageCache
from harness.stages.run_spec import RunResult

# The store is the record, so Tune need write no logs or snapshots, and catch no signals.
_TUNE = {
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    "TUNE_GLOBAL_CHECKPOINT_S": "1000000000",
    "RAY_AIR_NEW_OUTPUT": "0",
    "TUNE_MAX_PENDING_TRIALS_PG": "100000",  # Else workers would start one after another.
}
_RECOUNT_SECONDS = 10
_DISK_FULL = ("No space left on device", "Disk quota exceeded")


class StudyCallback(Protocol):
    def hear(self, run: Run, news: ProgressEvent) -> None: ...
    def paused(self, run: Run) -> None: ...
    def ended(self, run: Run) -> None: ...
    def retrying(self, run: Run, why: str) -> None: ...
    def refresh(self, slots: int) -> None: ...


class RayExecutor(Searcher):
    def __init__(
        self, scheduler: Scheduler, chain: StageCache, share: Share, audience: StudyCallback
    ) -> None:
        super().__init__()
        self.scheduler, self.share, self.audience = scheduler, share, audience
        self.stopping = False
        self.error: Exception | None = None
        self._chain, self._resources = chain, scheduler.study.design.resources
        self._stop_file = f"scratch/stop-{uuid.uuid4().hex}"
        self._runs: dict[str, Run] = {}
        self._last_words: dict[str, ProgressEvent] = {}
        self._slots, self._counted = 1, -float("inf")

    def stop(self) -> None:
        """Start nothing more, and have the workers save a checkpoint and end."""
        if not self.stopping:
            self.stopping = True
            with suppress(OSError):  # On a full disk they stop at their own next write.
                self._chain.store.write(self._stop_file, "")

    def suggest(self, trial_id: str) -> Any:
        run = None
        if not self.stopping and len(self._runs) < self.slots():
            run = self._guarded(lambda: self.scheduler.take(self._slots))
        if run is None:
            return Searcher.FINISHED if self.stopping or self.scheduler.finished else None
        self._runs[trial_id] = run
        share = replace(self.share, gpus=run.gpus or self.share.gpus)
        orders = Orders(
            job=run.job,
            store=self._chain.store.uri,
            stale=self._chain.stale,
            share=share,
            checkpoint_seconds=self._resources.checkpoint_seconds,
            stop_file=self._stop_file,
            types_only=run.types_first,
        )
        return {"orders": pickle.dumps(orders), "cpus": share.cpus, "gpus": share.gpus}

    def slots(self) -> int:
        """Counted again now and then, since nodes come and go."""
        if time.monotonic() - self._counted > _RECOUNT_SECONDS:
            fit = self.share.slots(node_resources())
            self._slots, self._counted = self._resources.parallel or max(fit, 1), time.monotonic()
        return self._slots

    def on_trial_result(self, trial_id: str, result: dict[str, Any]) -> None:
        run, news = self._runs[trial_id], pickle.loads(result["news"])
        self.audience.hear(run, news)
        if news.outcome:
            self._last_words[trial_id] = news
        elif "train" in news.tokens and news.role != "train":
            self.scheduler.trained(run)

    def on_trial_complete(
        self, trial_id: str, result: dict[str, Any] | None = None, error: bool = False
    ) -> None:
        run = self._runs.pop(trial_id)
        died = ProgressEvent(
            outcome=RunResult("failed", error="its worker died, or its machine was lost")
        )
        news = self._last_words.pop(trial_id, died)
        if result and not error:
            news = pickle.loads(result["news"])
            self.audience.hear(run, news)
        self._guarded(lambda: self._conclude(run, news))

    def save(self, checkpoint_path: str) -> None:
        """Tune's snapshot of the searcher is never read."""

    def _conclude(self, run: Run, news: ProgressEvent) -> None:
        outcome = news.outcome
        if outcome is None or (outcome.error and self.stopping):
            self.scheduler.put_back(run)
            return
        why = last_line(outcome.error)
        if any(sign in (outcome.error or "") for sign in _DISK_FULL):
            raise OSError(f"no space is left for the store {self._chain.store.uri}")
        if news.out_of_memory and (larger := larger_share(run.gpus or self.share.gpus)):
            run.gpus, why = larger, f"out of memory, so it gets {larger:.2g} of a GPU"
        elif outcome.error and not news.out_of_memory and run.crashes < self._resources.retries:
            run.crashes += 1
        else:
            self.scheduler.finish(run, outcome)
            if outcome.status == "pending":
                self.audience.paused(run)
            else:
                self.audience.ended(run)
            return
        self.scheduler.put_back(run)
        self.audience.retrying(run, why)

    def _guarded(self, action: Callable[[], Any]) -> Any:
        """An error on the driver ends the study in good order, and is raised after that."""
        try:
            return action()
        except (InputError, OSError) as error:
            self.error = self.error or error
            self.stop()
            return None

    def sweep(self) -> None:
        """Run the scheduler to its end, or until `stop`."""
        trainable = tune.with_resources(
            run_trial,
            lambda config: tune.PlacementGroupFactory(
                [{"CPU": config["cpus"], "GPU": config["gpus"]}]
            ),
        )
        heartbeat = partial(self._guarded, lambda: self.audience.refresh(self._slots))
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
            running = tune.RunConfig(
                storage_path=folder, verbose=0, callbacks=[_Heartbeat(heartbeat)]
            )
            try:
                tune.Tuner(trainable, tune_config=tuning, run_config=running).fit()
            finally:
                self._chain.store.delete(self._stop_file)
        if self.error:
            raise self.error

    def __getstate__(self) -> dict[str, Any]:
        """The Tuner pickles itself for a restore that never comes."""
        return {}


class _Heartbeat(tune.Callback):
    def __init__(self, beat: Callable[[], None]) -> None:
        self._beat = beat

    def on_step_end(self, iteration: int, trials: list[Any], **info: Any) -> None:
        self._beat()

    def __getstate__(self) -> dict[str, Any]:
        return {}
