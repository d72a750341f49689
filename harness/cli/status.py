"""`harness status`: how far a study has come."""

import time
from collections import Counter, defaultdict
from contextlib import suppress
from pathlib import Path
from typing import get_args

from rich.console import Group
from rich.live import Live
from rich.table import Table

from harness.cli import standings
from harness.cli.console import console, duration
from harness.errors import last_line
from harness.store.entries import Status
from harness.store.ledger import Ledger


def status(folder: Path, watch: bool = False) -> None:
    ledger, out = Ledger(folder), console()
    with suppress(KeyboardInterrupt), Live(console=out, auto_refresh=False, transient=True) as live:
        while watch and ledger.progress() is not None:
            began = time.monotonic()
            if ledger.files[0].exists():  # Until then, the data is being prepared.
                if out.is_terminal:
                    live.update(_view(ledger), refresh=True)
                else:
                    out.print(_view(ledger))
            pause = max(1 if out.is_terminal else 15, 5 * (time.monotonic() - began))
            while time.monotonic() < began + pause and ledger.progress() is not None:
                time.sleep(0.5)
    out.print(_view(ledger))


def _view(ledger: Ledger) -> Group:
    manifest, (runs, trials), progress = ledger.manifest(), ledger.entries(), ledger.progress()
    counts: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for run in runs:
        # A run that a killed command left as running is only waiting now.
        state = "pending" if run.status == "running" and progress is None else run.status
        counts[run.arm if run.trial is None else f"{run.family} (search)"][state] += 1
    total, means = sum(counts.values(), Counter[str]()), standings.means(manifest, runs)
    states = [state for state in get_args(Status) if total[state]]
    table = Table("arm", *states, f"F1 on {manifest.reported_split}", box=None, pad_edge=False)
    table.columns[0].overflow = "fold"
    for arm in manifest.arms:
        for name in [f"{arm.name} (search)"] * arm.searched + [arm.name] * (arm.name in counts):
            mean = f"{means[name][0]:.1f}" if name in means else ""
            table.add_row(name, *(str(counts[name][state] or "") for state in states), mean)

    searches = {arm.name for arm in manifest.arms if arm.searched}
    if progress is not None:
        left = progress.seconds_left
        summary = "running" if left is None else f"running, about {duration(left)} left"
    elif total["pending"] or total["failed"] or searches - {t.family for t in trials if t.winner}:
        summary = "not finished, and not running. The same `harness run` goes on from here"
    else:
        summary = "finished"
    failures = [
        f"failed: {run.run} ({last_line(run.error)}). Log: {ledger.log_path(run.run)}"
        for run in runs
        if run.status == "failed"
    ]
    return Group(
        f"{manifest.name}: {summary}.",
        *([standings.bars(progress)] if progress else []),
        table,
        *standings.search_lines(manifest, trials),
        *failures[: standings.MOST_SHOWN],
    )
