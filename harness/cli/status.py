"""`harness status`: how far a study has come."""

from collections import Counter, defaultdict
from pathlib import Path
from typing import get_args

from rich.progress_bar import ProgressBar
from rich.table import Table

from harness.cli.console import console, duration, say
from harness.errors import last_line
from harness.store.ledger import Ledger, Progress, Status

_RUNS_SHOWN = 16


def status(folder: Path) -> None:
    ledger = Ledger(folder)
    manifest, (runs, trials), progress = ledger.manifest(), ledger.entries(), ledger.progress()
    counts: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for run in runs:
        # A run that a killed command left as running is only waiting now.
        state = "pending" if run.status == "running" and progress is None else run.status
        counts[run.arm if run.trial is None else f"{run.family} (search)"][state] += 1
    total = sum(counts.values(), Counter[str]())
    states = [state for state in get_args(Status) if total[state]]
    table = Table("arm", *states, box=None, pad_edge=False)
    for arm in manifest.arms:
        for name in (f"{arm.name} (search)", arm.name):
            if name in counts:
                table.add_row(name, *(str(counts[name][state] or "") for state in states))

    open_searches = {a.name for a in manifest.arms if a.searched} - {
        t.family for t in trials if t.winner
    }
    if progress is not None:
        left = progress.seconds_left
        summary = "running" if left is None else f"running, about {duration(left)} left"
    elif total["pending"] or total["failed"] or open_searches:
        summary = "not finished, and not running. The same `harness run` goes on from here"
    else:
        summary = "finished"
    say(f"{manifest.name}: {summary}.")
    console().print(table)
    if progress:
        console().print(bars(progress))
    for run in [run for run in runs if run.status == "failed"][:_RUNS_SHOWN]:
        say(f"failed: {run.run} ({last_line(run.error)}). Log: {ledger.log_path(run.run)}")


def bars(progress: Progress) -> Table:
    table = Table.grid(padding=(0, 2))
    for name, (role, share) in list(progress.running.items())[:_RUNS_SHOWN]:
        table.add_row(name, ProgressBar(total=1, completed=share, width=20), f"{share:.0%}", role)
    return table
