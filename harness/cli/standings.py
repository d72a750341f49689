"""How a study stands, for the terminal of `harness run` and for `harness status`."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from statistics import fmean

from rich.console import RenderableType
from rich.progress_bar import ProgressBar
from rich.table import Table

from harness.store import roles
from harness.store.entries import SCORED, Entry, Manifest, Progress, RunEntry, TrialEntry
from harness.store.labels import settings_text

MOST_SHOWN = 12


def means(manifest: Manifest, entries: Iterable[Entry]) -> dict[str, tuple[float, int]]:
    """By arm, its F1 so far on the reported split, and the count of its runs."""
    role = roles.score(manifest.leading_stage, manifest.reported_split)
    scores = defaultdict(list)
    for run in (e for e in entries if isinstance(e, RunEntry) and e.trial is None):
        record = run.stages.get(role) if run.status in SCORED else None
        if record and (domains := record.metadata.domains):
            scores[run.arm].append(fmean(score.f1 for score in domains.values()))
    return {a.name: (fmean(own), len(own)) for a in manifest.arms if (own := scores[a.name])}


def search_lines(manifest: Manifest, entries: Iterable[Entry]) -> Iterator[str]:
    trials = [e for e in entries if isinstance(e, TrialEntry) and e.value is not None]
    counts, best = Counter(trial.family for trial in trials), {}
    for trial in sorted(trials, key=lambda trial: (trial.winner, trial.value)):
        best[trial.family] = trial
    for arm in (arm.name for arm in manifest.arms if arm.name in best):
        trial = best[arm]
        kind = "winner" if trial.winner else "best so far"
        yield (
            f"{arm}, {kind} of {counts[arm]} trials: {settings_text(trial.params)} "
            f"({trial.score:.1f} F1 on {manifest.selection_split})"
        )


def score_lines(manifest: Manifest, entries: list[Entry]) -> list[str]:
    """The best arms, if there are too many for a screen."""
    found = means(manifest, entries)
    kept = sorted(found, key=lambda arm: -found[arm][0])[:MOST_SHOWN]
    scores = [f"{arm} {f1:.1f} (n={n})" for arm, (f1, n) in found.items() if arm in kept]
    lines = [f"F1 on {manifest.reported_split} so far: {', '.join(scores)}"] * bool(scores)
    return lines + list(search_lines(manifest, entries))[:MOST_SHOWN]


def _doing(progress: Progress) -> Iterator[tuple[str, float, str]]:
    for name, (role, share) in list(progress.running.items())[:MOST_SHOWN]:
        step = progress.steps.get(name)
        yield name, share, f"{role}, step {step[0]:,}, loss {step[1]:.2f}" if step else role


def run_lines(progress: Progress) -> list[str]:
    return [f"running: {name} {share:.0%} ({doing})" for name, share, doing in _doing(progress)]


def bars(progress: Progress) -> RenderableType:
    table = Table.grid(padding=(0, 1))
    table.add_column(overflow="fold")
    for _ in range(3):
        table.add_column(no_wrap=True)
    for name, share, doing in _doing(progress):
        table.add_row(name, ProgressBar(total=1, completed=share, width=10), f"{share:4.0%}", doing)
    return table
