"""`harness run`: compute what a study lacks, and write its report."""

import uuid
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack
from pathlib import Path

from harness.analysis.results import Results, load_results
from harness.cli.console import busy, console
from harness.cli.places import open_store, out_folder
from harness.cli.progress import Display
from harness.cli.report import renew_report
from harness.cli.signals import stopping_on_signals
from harness.cli.stale import staleness
from harness.engine.cache import StageCache
from harness.engine.cluster_info import ClusterInfo, find_cluster, start_executor
from harness.engine.published import PublishedRuns
from harness.engine.resolve import Resolver
from harness.engine.scheduler import Scheduler
from harness.engine.splits import with_folds
from harness.engine.unused import unused_notes
from harness.errors import InputError, Stopped
from harness.notes import note, noting
from harness.report.terminal import print_summary
from harness.report.wandb.tracking import Tracker
from harness.report.wording import count, listing
from harness.store import roles
from harness.store.entries import SCORED, RunEntry
from harness.store.ledger import JOURNAL, Ledger
from harness.study.load import Study, load_study

_QUICK_REPORT = 200
"""With more runs than this, a study that is told to stop does not wait for its report."""


def run(
    study: str | Path | Mapping[str, object],
    out: str | Path | None = None,
    *,
    store: str | Path | None = None,
    overrides: Iterable[str] = (),
    plugins: Iterable[str | Path | type] = (),
    address: str | None = None,
    local: bool = False,
    stale: str | Mapping[str, str] = "ask",
    weights: bool = False,
    quiet: bool = False,
) -> Results:
    """Run whatever the study lacks, write its report into `out`, and return its results.

    `study` is a file, a shipped study's name or a mapping; `overrides` are as for `--set`, and
    `plugins` are further files or `Method` classes. Bad input raises `InputError`. A run that
    fails raises nothing: see `status` in `results.runs`.
    """
    if local and address:
        raise InputError("--local runs in this process, so it takes no --address.")
    loaded = load_study(study, overrides, plugins)
    ledger, messages = Ledger(out_folder(loaded.name, out)), console(stderr=True, quiet=quiet)
    cache = StageCache(open_store(store, ledger), published=PublishedRuns(ledger))

    def say(text: str) -> None:
        messages.print(text, soft_wrap=True)

    cache.store.create()
    with ledger.held(), noting(say), ExitStack() as scope:
        scope.enter_context(cache.store.lock("study", uuid.uuid4().hex))
        cluster = scope.enter_context(
            find_cluster(address, loaded.design.resources, cache.store, local)
        )
        private = None
        if cluster.is_local and not local and loaded.arms and _is_new(loaded, ledger):
            private = scope.enter_context(cluster.start_ray(loaded))
        with busy(messages, "Preparing the data and the model"):
            loaded = with_folds(loaded, cache)
            cache.staleness = staleness(loaded, stale, ledger)
            resolver = Resolver(loaded, cache, cluster.hardware, weights)
            scheduler = Scheduler(loaded, resolver, ledger, ledger.folder / JOURNAL)
            scheduler.prime()
            cache.staleness.stop_asking()
        for text in unused_notes(loaded, scheduler.specs, partly=False):
            note(text)
        manifest = scheduler.manifest
        for text in _departures(ledger, scheduler):
            say(text)
        if ledger.is_published:
            note(
                f"{ledger.folder} is now an output folder, whose report quotes the data. "
                "`harness report --publish` makes a copy that does not."
            )
        ledger.begin(manifest, scheduler.entries.values())
        tracker = Tracker(manifest, ledger.folder, say)
        scheduler.callback = display = Display(scheduler, ledger, tracker, messages)
        stopped_by = None
        try:
            if not scheduler.finished:
                with busy(messages, "Starting the workers"):
                    executor = scope.enter_context(
                        start_executor(scheduler, ledger, cluster, local, private)
                    )
                ledger.write_manifest(scheduler.manifest)
                say(_device_line(scheduler, cluster, local))

                def stop() -> None:
                    executor.stop()
                    say("Saving checkpoints. Press Ctrl-C again to stop without them.")

                with stopping_on_signals(stop) as received, display.showing(local):
                    executor.run()
                stopped_by = next(iter(received), None)
        finally:
            scheduler.abandon()
        scope.close()
        results = load_results(ledger.folder)
        with busy(messages, "Writing the report"):
            tracker.close(results)
            if stopped_by:
                if len(results.entries) <= _QUICK_REPORT:
                    renew_report(ledger.folder, results)
                raise Stopped(stopped_by)
            summary = renew_report(ledger.folder, results)
    print_summary(summary, console(quiet=quiet))
    return results


def _is_new(study: Study, ledger: Ledger) -> bool:
    """It differs from the folder's last one, so it most likely has runs to compute."""
    try:
        earlier = ledger.manifest().study
    except InputError:
        return True
    keys = {*earlier, *study.given} - {"name", "question", "note", "report", "wandb"}
    return any(earlier.get(key) != study.given.get(key) for key in keys)


def _device_line(scheduler: Scheduler, cluster: ClusterInfo, local: bool) -> str:
    where = f"in this process, on {cluster.hardware.name}" if local else f"on {cluster}"
    kernels = f", with {scheduler.kernels}" if scheduler.kernels else ""
    return f"Running {where}, in {scheduler.manifest.hardware['precision']}{kernels}."


def _departures(ledger: Ledger, scheduler: Scheduler) -> Iterator[str]:
    """What the folder's last report had, and the new one will not."""
    runs = {(e.config, e.seed): e for e in scheduler.entries.values() if isinstance(e, RunEntry)}
    undecided = {searched.arm.info.name for searched in scheduler.searching}
    undecided |= scheduler.seed_plan.growing
    try:
        earlier = [e for e in ledger.entries()[0] if e.trial is None and e.status in SCORED]
    except InputError:  # It is damaged, and about to be written again.
        return
    if dropped := sum(e.arm not in undecided and (e.config, e.seed) not in runs for e in earlier):
        yield (
            f"{ledger.folder} reported {count(dropped, 'finished run')} that this study lacks. "
            "They leave its report, and are not deleted."
        )
    role = roles.score("adapted", scheduler.manifest.reported_split)
    outside = ((e, runs.get((e.config, e.seed))) for e in earlier if role in e.stages)
    if changed := [
        then.run
        for then, now in outside
        if then.is_outside and now and now.stages[role].digest != then.stages[role].digest
    ]:
        yield f"Changed predictions replace the earlier ones of {listing(changed)}."
