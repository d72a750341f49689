"""What people see while a study runs: the terminal, `harness status` and W&B."""

import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from itertools import groupby

from rich.console import Console, Group
from rich.live import Live

from harness.cli import standings
from harness.cli.console import LOG_SECONDS, duration
from harness.cli.live_report import LiveReport
from harness.engine.forecast import Forecast
from harness.engine.logs import stall_seconds
from harness.engine.scheduler import ScheduledRun, Scheduler, StudyCallback
from harness.engine.worker import ProgressEvent
from harness.errors import last_line
from harness.periodic import every
from harness.report.wandb.tracking import Tracker
from harness.stages.stage import AnyStage
from harness.store.entries import UNFINISHED, Entry, Progress, RunEntry
from harness.store.ledger import Ledger
from harness.store.roles import CLASSIFIER


class Display(StudyCallback):
    def __init__(
        self, scheduler: Scheduler, ledger: Ledger, tracker: Tracker, console: Console
    ) -> None:
        self._scheduler, self._ledger, self._tracker = scheduler, ledger, tracker
        self._console, self._forecast = console, Forecast(scheduler)
        self._events: dict[ScheduledRun, ProgressEvent] = {}
        self._heard: dict[ScheduledRun, tuple[float, float]] = {}
        """When each running task last reported, and its longest silence."""
        self._stalled: set[ScheduledRun] = set()
        self._flops_done: dict[str, float] = {}
        """By stage id."""
        self._flops_resumed: dict[str, float] = {}
        """What earlier commands did of that, which says nothing of the pace."""
        self._worker_seconds = 0.0
        self._refreshed = self._logged = time.monotonic()
        self._left: float | None = None
        self._steps: dict[ScheduledRun, tuple[str, int, float]] = {}
        """The role, step and QA loss that each running task last logged."""
        self._scores: list[str] | None = None
        self._lines = ["Starting the workers"]
        self._report = LiveReport(ledger.folder)
        self._live = Live(
            console=console, auto_refresh=False, transient=True, redirect_stdout=False
        )

    @contextmanager
    def showing(self, local: bool) -> Iterator[None]:
        """With `local`, a live display or a timer's line would spoil a debugger's prompt."""
        with ExitStack() as scope:
            scope.callback(self._report.close)
            if not self._console.is_terminal:
                scope.enter_context(every(LOG_SECONDS, self._log))
            elif not local:
                scope.enter_context(self._live)
            yield

    def noted(self, entry: Entry) -> None:
        self._ledger.append(entry)
        if not isinstance(entry, RunEntry) or entry.status not in UNFINISHED:
            self._scores, self._report.is_outdated = None, True

    def hear(self, run: ScheduledRun, event: ProgressEvent) -> None:
        self._events[run], now = event, time.monotonic()
        last, longest = self._heard.pop(run, (now, 0))
        self._stalled.discard(run)
        if not (event.result or event.failure):
            self._heard[run] = now, max(longest, now - last)
        for stage in run.claimed:
            if tokens := event.tokens.get(stage.id):
                work = self._forecast.work(stage)
                self._flops_done[stage.id], resumed = (
                    work.flops * min(count / (work.tokens or 1), 1)
                    for count in (tokens, event.resumed.get(stage.id, 0))
                )
                self._flops_resumed.setdefault(stage.id, resumed)
        for role, (step, metric, value) in event.rows:
            if metric == "qa":
                self._steps[run] = role, step, value
        for role, rows in groupby(event.rows, key=lambda row: row[0]):
            if role != CLASSIFIER:
                self._tracker.log(run.entry, role, [row for _, row in rows])

    def ended(self, run: ScheduledRun) -> None:
        self._events.pop(run, None)
        self._steps.pop(run, None)
        entry = run.entry
        self._tracker.finish(entry)
        note = f"({last_line(entry.error) or duration(entry.seconds)})"
        if entry.error:
            note += f". Log: {self._ledger.log_path(entry.run)}"
        if entry.status != "done" or not self._live.is_started:
            self._console.print(f"{entry.status}: {entry.run} {note}", soft_wrap=True)

    def retrying(self, run: ScheduledRun, why: str) -> None:
        self._events.pop(run, None)
        self._console.print(f"retrying: {run.entry.run} ({why})", soft_wrap=True)

    def check_stalls(self) -> None:
        for run, (last, longest) in list(self._heard.items()):
            silence = time.monotonic() - last
            if silence > stall_seconds(longest) and run not in self._stalled:
                self._stalled.add(run)
                self._console.print(
                    f"warning: {run.entry.run} has made no progress for {duration(silence)}, and "
                    f"may have stalled. See where in {self._ledger.log_path(run.entry.run)}",
                    soft_wrap=True,
                )
                self._ledger.show_progress(Progress(running={run.entry.run: ("stalled", 0)}))

    def refresh(self, slots: int) -> None:
        now = time.monotonic()
        # The forecast walks every queued run, so a long queue gets it less often.
        if now - self._refreshed < max(1, self._scheduler.statuses["pending"] / 1000):
            return
        # The workers' start, before any event, is left out of the pace.
        if self._flops_done:
            self._worker_seconds += (now - self._refreshed) * len(self._scheduler.running)
        self._refreshed = now
        self.check_stalls()
        self._report.renew_if_due()
        running, steps = {}, {}
        for run in sorted(self._scheduler.running, key=lambda run: run.entry.run):
            role = self._events[run].role if run in self._events else "starting"
            if (step := self._steps.get(run)) and step[0] == role:
                steps[run.entry.run] = step[1:]
            role = f"stalled in {role}" if run in self._stalled else role
            flops = sum(self._forecast.work(stage).flops for stage in run.claimed)
            running[run.entry.run] = role, self._done(run.claimed) / (flops or 1)
        self._left = self._seconds_left(slots)
        progress = Progress(running=running, steps=steps, seconds_left=self._left)
        self._ledger.show_progress(progress)
        if self._scores is None:
            entries = list(self._scheduler.entries.values())
            self._scores = standings.score_lines(self._scheduler.manifest, entries)
        self._lines = [self._headline(), *standings.run_lines(progress), *self._scores]
        if self._live.is_started:
            view = Group(self._headline(), standings.bars(progress), *self._scores)
            self._live.update(view, refresh=True)
        elif self._console.is_terminal and now - self._logged >= LOG_SECONDS:
            self._logged = now
            self._log()

    def _log(self) -> None:
        self._console.print("\n  ".join(self._lines), soft_wrap=True)

    def _seconds_left(self, slots: int) -> float | None:
        """At one worker's pace so far, since the others may have been waiting for its stage."""
        scheduler = self._scheduler
        done = sum(self._flops_done.values()) - sum(self._flops_resumed.values())
        if self._stalled or done <= 0:
            return None
        claimed = (stage for run in scheduler.running for stage in run.claimed)
        to_come = sum(count * work.flops for _, count, work in self._forecast.to_come())
        to_come -= self._done(stage for stage in claimed if stage.id not in scheduler.stored)
        at_once = max(len(scheduler.unfinished), len(scheduler.seed_plan.growing))
        workers = slots if scheduler.searching else min(slots, at_once)
        return max(to_come, 0) * self._worker_seconds / done / max(workers, 1)

    def _done(self, stages: Iterable[AnyStage]) -> float:
        return sum(self._flops_done.get(stage.id, 0) for stage in stages)

    def _headline(self) -> str:
        statuses = self._scheduler.statuses
        ended = statuses.total() - statuses["pending"] - statuses["running"]
        text = f"{ended} of {statuses.total()} runs ended"
        if searches := self._scheduler.searching:
            text += f", {sum(arm.trials_left for arm in searches)} trials to come"
        elif self._scheduler.seed_plan.growing:
            text += ", with more seeds for what they leave undecided"
        if self._left is not None:
            text += (
                f", {'up to' if self._scheduler.may_spare else 'about'} {duration(self._left)} left"
            )
        return text
