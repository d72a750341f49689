"""W&B, live and after the fact. The store is the record, so nothing here may harm a run."""

from collections.abc import Callable
from functools import cached_property, partial
from importlib import import_module
from pathlib import Path
from queue import Queue
from textwrap import shorten
from threading import Thread

from harness.analysis.results import Results, open_source
from harness.analysis.sources import Source
from harness.errors import InputError
from harness.report.wandb.destination import Destination
from harness.report.wandb.project import Project, Row
from harness.report.wording import count
from harness.store.entries import Manifest, RunEntry
from harness.store.ledger import Ledger
from harness.store.records import content_key


class Tracker:
    """Mirrors a running study to the W&B project that it names, if any. No method raises.

    Calls are queued for one thread, so that a slow network never holds up the driver. After a
    failure the tracker warns once and stops.
    """

    def __init__(self, manifest: Manifest, folder: Path, warn: Callable[[str], None]) -> None:
        self._project = (
            Project(Destination(manifest, folder, manifest.wandb, warn)) if manifest.wandb else None
        )
        self._folder, self._warn = folder, warn
        self._jobs: Queue[Callable[[Project], object] | None] = Queue()
        self._thread: Thread | None = None
        self._failed = False

    def log(self, entry: RunEntry, stage: str, rows: list[Row]) -> None:
        """Add live points to the curves of a run's `train` or `adapt` stage."""
        self._submit(partial(Project.log, entry=entry, phase=stage, rows=list(rows)))

    def finish(self, entry: RunEntry) -> None:
        self._submit(lambda project: project.finish(entry, self._source))

    def close(self, results: Results) -> None:
        """Wait for the queue, then send the runs that W&B has not seen, and the tables."""
        if self._thread:
            self._jobs.put(None)
            self._thread.join()
            self._thread = None
        self._attempt(lambda project: project.catch_up(results))
        self._attempt(Project.abandon)
        self._attempt(lambda project: project.to.online or self._warn(project.to.offline_advice))

    @cached_property
    def _source(self) -> Source:
        return open_source(Ledger(self._folder))

    def _submit(self, job: Callable[[Project], object]) -> None:
        if self._project is None or self._failed:
            return
        if self._thread is None:
            # On this thread, as two that import large packages at once can deadlock.
            self._attempt(lambda _: import_module("wandb"))
            self._thread = Thread(target=self._work, name="wandb", daemon=True)
            self._thread.start()
        self._jobs.put(job)

    def _work(self) -> None:
        while job := self._jobs.get():
            self._attempt(job)

    def _attempt(self, job: Callable[[Project], object]) -> None:
        if self._project is None or self._failed:
            return
        try:
            job(self._project)
        except Exception as error:
            self._failed = True
            self._warn(
                f"W&B logging stopped ({_brief(error)}). The study is unharmed, and "
                f"`{self._project.to.command}` sends what is missing."
            )


def upload(
    results: Results,
    project: str | None = None,
    entity: str | None = None,
    say: Callable[[str], None] = print,
) -> None:
    """Send a study's runs, tables and dashboard to W&B, leaving out what it has already."""
    named = results.manifest.wandb or {}
    target = {"project": project or named.get("project"), "entity": entity or named.get("entity")}
    if not target["project"]:
        raise InputError("the study names no W&B project. Give one with --project.")
    view = Destination(results.manifest, results.folder, target, say)

    from harness.report.wandb.dashboard import dashboard

    try:
        sent = count(Project(view).catch_up(results), "new run")
        if not view.online:
            say(f"Logged {sent}. {view.offline_advice}")
            return
        say(f"Sent {sent} to {view.name}.")
        workspace = dashboard(results, view.owner, view.name)
        # One that has the same panels is kept, with the user's edits.
        panels = [getattr(p, "title", "") for section in workspace.sections for p in section.panels]
        if not (url := view.recall(name := f"dashboard {content_key([workspace.name, panels])}")):
            view.remember(name, url := workspace.save().url)
        say(f"Dashboard: {url}")
    except InputError:
        raise
    except Exception as error:  # W&B's errors share no narrower base.
        raise InputError(f"W&B did not take the upload: {_brief(error)}") from None


def _brief(error: Exception) -> str:
    """A server's refusal can be a whole web page."""
    return shorten(f"{type(error).__name__}: {error}", 200)
