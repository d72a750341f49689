"""`harness plan`: check a study, and say what running it would take."""

import shutil
import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterable
from pathlib import Path

from rich.table import Table

from harness.commands.console import console, duration, say, size
from harness.commands.places import JOURNAL, out_folder
from harness.data.downloads import NotFetched, without_fetching
from harness.spec.arms import within
from harness.spec.load import Study, load_study
from harness.stages.binding import Binder
from harness.stages.chain import Chain
from harness.stages.cost import flop_rate
from harness.store.ledger import STAGE_NAMES, RunEntry
from harness.store.store import Store
from harness.sweep.agenda import Agenda
from harness.sweep.forecast import forecast
from harness.sweep.site import Site, find_site


def plan(
    name: str, out: Path | None, store: str, overrides: Iterable[str], address: str | None
) -> None:
    """It prepares the data into the store, as `run` would, but downloads no data set."""
    study = load_study(name, overrides)
    chain = Chain(Store(store).create(), "reuse")
    with find_site(address, study.design.resources, chain.store) as site:
        binder = Binder(chain, study.base, site.hardware)
    journal = out_folder(study.name, out) / JOURNAL
    try:
        with without_fetching(), tempfile.TemporaryDirectory() as scratch:
            if journal.exists():
                shutil.copy(journal, scratch)
            agenda = Agenda(study, binder, Path(scratch, JOURNAL))
    except NotFetched as absent:
        for arm in study.arms:
            with within(f"arm {arm.info.name}"):
                for config in arm.corners:
                    binder.check_without_data(config)
        _print_arms(study, None, {})
        say(f"Some data is not here yet, so there is no estimate. {absent}")
        return
    _print_estimate(agenda, chain, site)


def _print_estimate(agenda: Agenda, chain: Chain, site: Site) -> None:
    hardware = site.hardware
    seconds: defaultdict[str, float] = defaultdict(float)
    disk = 0.0
    for arm, count, work in forecast(agenda):
        precision = agenda.jobs[arm][0].settings.precision
        seconds[arm] += count * work.flops / flop_rate(hardware.device, precision)
        disk += count * work.disk
    runs = (entry for entry in agenda.entries.values() if isinstance(entry, RunEntry))
    stored = Counter(e.arm if e.trial is None else e.family for e in runs if e.status != "pending")
    _print_arms(agenda.study, stored, seconds)
    say(f"Its tables will lead with {STAGE_NAMES[agenda.selection[0]]} F1 on {agenda.reported}.")
    if agenda.finished:
        say("Everything is stored: `harness run` would only write the report.")
    else:
        unit = "GPU" if hardware.device == "cuda" else "CPU"
        workers = int(sum(node.get(unit, 0) for node in site.nodes))
        time = duration(sum(seconds.values()) / workers)
        say(
            f"{'Up to' if agenda.searching else 'About'} {time} on {workers} × {hardware.name}, "
            f"and {size(disk)} of disk. Both are rough."
        )
        free = shutil.disk_usage(chain.store.local).free
        if disk > free and not chain.store.is_remote:
            say(f"Warning: only {size(free)} of disk is free. `harness gc` frees stored weights.")
    if chain.outdated:
        say(
            f"{len(chain.outdated)} stored stages are from code that has since changed, so "
            "`harness run` needs `--stale reuse`, as counted here, or `--stale redo`."
        )


def _print_arms(study: Study, stored: Counter[str] | None, seconds: dict[str, float]) -> None:
    table = Table("arm", "method", "runs", "stored", "work left", box=None, pad_edge=False)
    for column in table.columns:
        column.overflow = "fold"
    search = study.design.search
    for arm in study.arms:
        name, runs = arm.info.name, str(len(study.seeds))
        if arm.info.searched:
            budget = search.budget or f"{search.hours:g} h of configurations"
            runs += f" + search ({budget} × {len(search.seed_list)} seeds)"
        methods = ", ".join(dict.fromkeys(config.settings.method for config in arm.corners))
        left = duration(seconds[name]) if seconds.get(name) else ""
        table.add_row(name, methods, runs, "?" if stored is None else str(stored[name]), left)
    seeds = ", ".join(map(str, study.seeds[:10])) + (", ..." if len(study.seeds) > 10 else "")
    say(f"{study.name}: {len(study.arms)} arms on seeds {seeds}")
    console().print(table)
