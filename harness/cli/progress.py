"""What people see while a study runs: the terminal, `harness status` and W&B."""

import time
from itertools import groupby

from rich.console import Console, Group
from rich.live import Live

from harness.cli.console import duration
from harness.cli.status import bars
from harness.engine.forecast import forecast
from harness.engine.runs import Run
from harness.engine.scheduler import Scheduler
from harness.engine.worker import ProgressEvent
from harness.errors import last_line
from harness.report.wandb.tracking import Tracker
from harness.store.ledger import Ledger, Progress


class Display:
    def __init__(
        self, scheduler: Scheduler, ledger: Ledger, tracker: Tracker, console: Console
    ) -> None:
        self._agenda, self._ledger, self._tracker, self._console = (
            scheduler,
            ledger,
            tracker,
            console,
        )
        self._news: dict[Run, ProgressEvent] = {}
        self._flops_done = self._worker_seconds = 0.0
        self._refreshed = self._logged = time.monotonic()
        self._left: float | None = None
        self.live = Live(console=console, auto_refresh=False, transient=True, redirect_stdout=False)

    def hear(self, run: Run, news: ProgressEvent) -> None:
        self._news[run] = news
        for stage, rows in groupby(news.rows, key=lambda row: row[0]):
            self._tracker.log(run.entry, stage, [row for _, row in rows])

    def paused(self, run: Run) -> None:
        self._flops_done += self._done(run)
        self._news.pop(run, None)

    def ended(self, run: Run) -> None:
        self.paused(run)
        entry = run.entry
        self._tracker.finish(entry)
        note = last_line(entry.error) or duration(entry.seconds)
        if entry.status != "done" or not self._console.is_terminal:
            self._console.print(f"{entry.status}: {entry.run} ({note})", soft_wrap=True)

    def retrying(self, run: Run, why: str) -> None:
        self.paused(run)
        self._console.print(f"retrying: {run.entry.run} ({why})", soft_wrap=True)

    def refresh(self, slots: int) -> None:
        now = time.monotonic()
        # The forecast walks every queued run, so a long queue gets it less often.
        if now - self._refreshed < max(1, len(self._agenda.queue) / 5000):
            return
        # The workers' start, before any news, is left out of the pace.
        if self._news or self._flops_done:
            self._worker_seconds += (now - self._refreshed) * len(self._agenda.running)
        self._refreshed = now
        running = {}
        for run in sorted(self._agenda.running, key=lambda run: run.entry.run):
            role = self._news[run].role if run in self._news else "starting"
            running[run.entry.run] = role, self._done(run) / (_flops(run) or 1)
        self._left = self._seconds_left(slots)
        progress = Progress(running=running, seconds_left=self._left)
        self._ledger.show_progress(progress)
        if self._console.is_terminal:
            self.live.update(Group(self._headline(), bars(progress)), refresh=True)
        elif now - self._logged >= 60:
            self._logged = now
            self._console.print(self._headline(), soft_wrap=True)

    def _seconds_left(self, slots: int) -> float | None:
        """At one worker's pace so far, since the others may have been waiting for its stage."""
        scheduler = self._agenda
        under_way = sum(map(self._done, scheduler.running))
        if not (done := self._flops_done + under_way):
            return None
        to_come = sum(count * work.flops for _, count, work in forecast(scheduler)) - under_way
        workers = (
            slots
            if scheduler.searching
            else min(slots, len(scheduler.running) + len(scheduler.queue))
        )
        return max(to_come, 0) * self._worker_seconds / done / max(workers, 1)

    def _done(self, run: Run) -> float:
        tokens = self._news[run].tokens if run in self._news else {}
        return sum(
            w.flops * min(tokens.get(r, 0) / (w.tokens or 1), 1) for r, w in run.work.items()
        )

    def _headline(self) -> str:
        statuses = self._agenda.statuses
        ended = statuses.total() - statuses["pending"] - statuses["running"]
        text = f"{ended} of {statuses.total()} runs ended"
        if searches := self._agenda.searching:
            text += f", {sum(tuning.configs_left for tuning in searches)} configurations to try"
        if self._left is not None:
            text += f", {'up to' if searches else 'about'} {duration(self._left)} left"
        return text


def _flops(run: Run) -> float:
    return sum(work.flops for work in run.work.values())
