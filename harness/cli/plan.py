"""`harness plan`: check a study, and say what running it would take."""

import functools
import shutil
import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterable
from pathlib import Path

from rich.table import Table

from harness.cli.console import console, duration, say, size
from harness.cli.places import open_store, out_folder
from harness.cli.stale import staleness
from harness.data.downloads import NotFetched, without_fetching
from harness.engine.cache import StageCache
from harness.engine.cluster_info import ClusterInfo, find_cluster
from harness.engine.forecast import Forecast
from harness.engine.published import PublishedRuns
from harness.engine.resolve import Resolver
from harness.engine.scheduler import Scheduler
from harness.engine.splits import with_folds
from harness.engine.unused import unused_notes
from harness.errors import within
from harness.notes import note, noting
from harness.store.entries import STAGE_NAMES, RunEntry
from harness.store.ledger import JOURNAL, Ledger
from harness.study.load import Study, load_study


@noting(say)
def plan(
    name: str, out: Path | None, store: str | None, overrides: Iterable[str], address: str | None
) -> None:
    """It prepares the data into the store, as `run` would, but downloads no data set."""
    study = load_study(name, overrides)
    ledger = Ledger(out_folder(study.name, out))
    cache = StageCache(open_store(store, ledger).create(), published=PublishedRuns(ledger))
    with find_cluster(address, study.design.resources, cache.store) as cluster:
        _plan(study, ledger, cache, cluster)


def _plan(study: Study, ledger: Ledger, cache: StageCache, cluster: ClusterInfo) -> None:
    try:
        with without_fetching(), tempfile.TemporaryDirectory() as scratch:
            study = with_folds(study, cache)
            cache.staleness = staleness(study, "ask", ledger)
            resolver = Resolver(study, cache, cluster.hardware)
            scheduler = Scheduler(study, resolver, ledger, Path(scratch, JOURNAL))
            if study.design.max_seeds and not scheduler.searching:
                scheduler.prime()
    except NotFetched as absent:
        resolver = Resolver(study, cache, cluster.hardware)
        for arm in study.arms:
            with within(f"arm {arm.info.name}"):
                for config in arm.corners:
                    resolver.check_without_data(config)
        _print_arms(study, None, {})
        say(f"Some data is not here yet, so there is no estimate. {absent}")
        return
    _print_estimate(scheduler, cache, cluster)


def _print_estimate(scheduler: Scheduler, cache: StageCache, cluster: ClusterInfo) -> None:
    rate = functools.cache(cluster.flop_rate)
    seconds: defaultdict[str, float] = defaultdict(float)
    disk = checkpoint = 0.0
    for arm, count, work in Forecast(scheduler).to_come():
        precision = scheduler.specs[arm][0].settings.precision
        seconds[arm] += count * work.flops / rate(precision)
        disk += count * work.disk
        checkpoint = max(checkpoint, work.checkpoint)
    runs = (entry for entry in scheduler.entries.values() if isinstance(entry, RunEntry))
    stored = Counter(e.arm if e.trial is None else e.family for e in runs if e.status != "pending")
    _print_arms(scheduler.study, stored, seconds)
    for text in unused_notes(scheduler.study, scheduler.specs, partly=True):
        note(text)
    adapts = any(spec.adapts for specs in scheduler.specs.values() for spec in specs)
    manifest = scheduler.manifest
    stage = manifest.leading_stage if adapts else "zero_shot"
    lead = f"{STAGE_NAMES[stage]} F1" if scheduler.specs else "F1"
    say(f"Its tables will lead with {lead} on {manifest.reported_split}.")
    if scheduler.finished:
        say("Everything is stored: `harness run` would only write the report.")
    else:
        trials, units = cluster.in_use(scheduler)
        disk += trials * checkpoint
        time = duration(sum(seconds.values()) / units)
        say(
            f"{'Up to' if scheduler.may_spare else 'About'} {time} on {cluster}, "
            f"and {size(disk)} of disk. Both are rough."
        )
        free = shutil.disk_usage(cache.store.local).free
        if disk > free and not cache.store.is_remote:
            say(f"Warning: only {size(free)} of disk is free. `harness gc` frees stored weights.")
    if question := cache.staleness.question():
        say(f"{question} This plan counts the stored results.")


def _print_arms(study: Study, stored: Counter[str] | None, seconds: dict[str, float]) -> None:
    table = Table("arm", "method", "runs", "stored", "work left", box=None, pad_edge=False)
    for column in table.columns:
        column.overflow = "fold"
    search = study.design.search
    for arm in study.all_arms:
        name, runs = arm.info.name, f"{'up to ' * bool(study.design.max_seeds)}{len(study.seeds)}"
        if arm.info.searched and not search.by_configs:
            runs += f" + search ({search.budget} runs)"
        elif arm.info.searched:
            budget = search.budget or f"{search.hours:g} h of configurations"
            runs += f" + search ({budget} × {len(search.seed_list)} seeds)"
        methods = ", ".join(dict.fromkeys(config.settings.method for config in arm.corners))
        if arm.is_outside:
            methods, runs = "predictions", "?" if stored is None else str(stored[name])
        left = duration(seconds[name]) if seconds.get(name) else ""
        table.add_row(name, methods, runs, "?" if stored is None else str(stored[name]), left)
    seeds = ", ".join(map(str, study.seeds[:10])) + (", ..." if len(study.seeds) > 10 else "")
    say(
        f"{study.name}: {len(study.all_arms)} arm{'s' * (len(study.all_arms) > 1)} on seeds {seeds}"
    )
    console().print(table)
