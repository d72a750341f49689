"""A W&B project as a view of one study's output folder."""

from collections.abc import Iterable, Mapping
from itertools import groupby
from statistics import fmean
from typing import TYPE_CHECKING, Any, NamedTuple

from harness.analysis.findings import METRICS, Findings
from harness.analysis.results import STAGES, Results, curve_phases, scored_stages
from harness.analysis.sources import Source
from harness.report.document import compose
from harness.report.wandb.destination import Destination
from harness.settings import choosing_domains
from harness.store.entries import UNFINISHED, RunEntry
from harness.store.records import content_key

if TYPE_CHECKING:
    import wandb

Row = tuple[int, str, float]
"""A step, a metric and its value."""

_LAYOUT = 2
"""Of a run's config and summary. One that was sent in another is sent again, for the dashboard."""


class _Open(NamedTuple):
    run: "wandb.Run"
    seen: set[tuple[str, int, str]]
    earlier: dict[str, Any]
    """The summary that an earlier command left, which has each curve's last step."""


class Project:
    """Sends each run once."""

    def __init__(self, destination: Destination) -> None:
        self.to, self.manifest = destination, destination.manifest
        self._open: dict[str, _Open] = {}

    def log(self, entry: RunEntry, phase: str, rows: Iterable[Row]) -> None:
        """Add points to a run's curves. Those that a retried or resumed run repeats are dropped."""
        run, seen, earlier = self._opened(entry)
        if all(phase != other for other, _, _ in seen):
            run.define_metric(f"{phase}/*", step_metric=f"{phase}/step")
        later = (row for row in sorted(rows) if row[0] > earlier.get(f"{phase}/step", -1))
        for step, points in groupby(later, key=lambda row: row[0]):
            fresh = {m: value for _, m, value in points if (phase, step, m) not in seen}
            seen.update((phase, step, metric) for metric in fresh)
            if fresh:
                run.log({f"{phase}/{name}": v for name, v in (fresh | {"step": step}).items()})

    def finish(self, entry: RunEntry, source: Source) -> None:
        """Complete a run from the store: curves that were not seen live, then scores."""
        key, digest = self._key(entry), _digest(entry)
        if key not in self._open and self.to.has(key, digest):
            return
        run = self._opened(entry).run
        for phase in curve_phases(entry):
            curves = source.scan([entry.stages[phase]], "curves.parquet")
            self.log(entry, phase, curves.select("step", "metric", "value").collect().rows())
        self._scores(run, entry)
        run.summary.update({"status": entry.status, "seconds": entry.seconds, "digest": digest})
        del self._open[key]
        run.finish(exit_code=int(entry.status == "failed"))
        self.to.remember(key, digest)

    def catch_up(self, results: Results) -> int:
        """Send the ended runs that the project lacks, and the tables. Returns how many runs."""
        ended = {
            self._key(entry): entry for entry in results.entries if entry.status not in UNFINISHED
        }
        missing = [entry for key, entry in ended.items() if not self.to.has(key, _digest(entry))]
        for entry in missing:
            self.finish(entry, results.source_of(entry))
        self.to.keep_only({*map(self._key, results.entries), self._summary(results)})
        return len(missing)

    def abandon(self) -> None:
        """Close the runs that never ended."""
        while self._open:
            self._open.popitem()[1].run.finish(exit_code=1)

    def _key(self, entry: RunEntry) -> str:
        return content_key([self.manifest.name, entry.arm, entry.config, entry.seed])

    def _opened(self, entry: RunEntry) -> _Open:
        if (key := self._key(entry)) not in self._open:
            own = entry.model_dump(include={"arm", "family", "config", "seed", "method", "trial"})
            is_search = entry.trial is not None
            own |= {
                "search": is_search,
                "series": f"{entry.family} (search)" if is_search else entry.arm,
            }
            name = f"{entry.arm} seed {entry.seed}"
            run = self.to.start(key, name, entry.arm, _nested(entry.settings) | own)
            self._open[key] = _Open(run, set(), dict(run.summary) if run.resumed else {})
        return self._open[key]

    def _scores(self, run: "wandb.Run", entry: RunEntry) -> None:
        summary: dict[str, float] = {}
        lead = self.manifest.leading_stage
        for stage, split, record in scored_stages(entry):
            if not (domains := record.metadata.domains):
                continue
            scores = {
                m: fmean(getattr(score, m) for score in domains.values()) for m in METRICS
            } | {
                f"{m}/{domain}": getattr(score, m)
                for domain, score in domains.items()
                for m in METRICS
            }
            summary |= {f"{stage}/{split}/{name}": value for name, value in scores.items()}
            if (stage, split) == (self.manifest.selection_stage, self.manifest.selection_split):
                trained = entry.settings.get("train.domains")
                counted = choosing_domains(
                    split, domains, trained if isinstance(trained, list) else None
                )
                summary |= {"objective": fmean(domains[d].f1 for d in counted)} if counted else {}
            if (
                split == self.manifest.reported_split
                and split.startswith("ood")
                and entry.trial is None
            ):
                ood = {f"ood/{name}": value for name, value in scores.items()}
                run.log(ood | {"ood/adapted": STAGES.index(stage)})
                summary |= ood if stage == lead else {}
        # Last, or W&B would show the stage logged last and not the one that tables lead with.
        run.summary.update(summary)

    def _summary(self, results: Results) -> str:
        """Send the report's tables, and return their run's key."""
        key = content_key([self.manifest.name, "summary"])
        runs = [(self._key(entry), _digest(entry)) for entry in results.entries]
        digest = content_key([runs, self.manifest.model_dump(mode="json")])
        if self.to.has(key, digest):
            return key
        import wandb

        document = compose(Findings(results), quote_data=False)
        run = self.to.start(key, f"{self.manifest.name} summary", "summary", {})
        records = {f"tables/{table.name}": table.records() for table in document.tables}
        run.log({name: wandb.Table(list(head), rows) for name, (head, rows) in records.items()})
        answer = " ".join((document.answer, *document.details, *document.caveats))
        run.summary.update({"answer": answer, "digest": digest})
        run.finish()
        self.to.remember(key, digest)
        return key


def _digest(entry: RunEntry) -> str:
    return content_key(
        [_LAYOUT, entry.status, {role: r.digest for role, r in entry.stages.items()}]
    )


def _nested(settings: Mapping[str, object]) -> dict[str, Any]:
    """W&B reads a dot in a filter as a step down, so it would never find a dotted key."""
    config: dict[str, Any] = {}
    for name, value in settings.items():
        section, dot, key = name.partition(".")
        config[section] = config.get(section, {}) | {key: value} if dot else value
    return config
