"""What people see while a study runs: the terminal, `harness status` and W&B."""

import time
from itertools import groupby

from rich.console import Console, Group
from rich.live import Live

from harness.commands.console import duration
from harness.commands.status import bars
from harness.errors import last_line
from harness.report.tracking import Tracker
from harness.store.ledger import Ledger, Progress
from harness.sweep.agenda import Agenda
from harness.sweep.forecast import forecast
from harness.sweep.runs import Run
from harness.sweep.trainable import News


class Display:
    def __init__(self, agenda: Agenda, ledger: Ledger, tracker: Tracker, console: Console) -> None:
        self._agenda, self._ledger, self._tracker, self._console = agenda, ledger, tracker, console
        self._news: dict[Run, News] = {}
        self._flops_done = 0.0
        self._began: float | None = None
        self._refreshed = self._logged = time.monotonic()
        self._left: float | None = None
        self.live = Live(console=console, auto_refresh=False, transient=True, redirect_stdout=False)

    def hear(self, run: Run, news: News) -> None:
        # The workers' start is left out of the pace. Their first news comes a second into a run.
        self._began = self._began or time.monotonic() - 1
        self._news[run] = news
        for stage, rows in groupby(news.rows, key=lambda row: row[0]):
            self._tracker.log(run.entry, stage, [row for _, row in rows])

    def ended(self, run: Run) -> None:
        self._flops_done += self._done(run)
        self._news.pop(run, None)
        entry = run.entry
        self._tracker.finish(entry)
        note = last_line(entry.error) or duration(entry.seconds)
        if entry.status != "done" or not self._console.is_terminal:
            self._console.print(f"{entry.status}: {entry.run} ({note})", soft_wrap=True)

    def retrying(self, run: Run, why: str) -> None:
        self._news.pop(run, None)
        self._console.print(f"retrying: {run.entry.run} ({why})", soft_wrap=True)

    def refresh(self) -> None:
        now = time.monotonic()
        # The forecast walks every queued run, so a long queue gets it less often.
        if now - self._refreshed < max(1, len(self._agenda.queue) / 5000):
            return
        self._refreshed = now
        running = {}
        for run in sorted(self._agenda.running, key=lambda run: run.entry.run):
            role = self._news[run].role if run in self._news else "starting"
            running[run.entry.run] = role, self._done(run) / (_flops(run) or 1)
        under_way = sum(map(self._done, self._agenda.running))
        if self._began and (done := self._flops_done + under_way):
            to_come = sum(count * work.flops for _, count, work in forecast(self._agenda))
            self._left = max(to_come - under_way, 0) * (now - self._began) / done
        progress = Progress(running=running, seconds_left=self._left)
        self._ledger.show_progress(progress)
        if self._console.is_terminal:
            self.live.update(Group(self._headline(), bars(progress)), refresh=True)
        elif now - self._logged >= 60:
            self._logged = now
            self._console.print(self._headline(), soft_wrap=True)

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
