"""A W&B project as a view of one study's output folder."""

import json
import os
import shlex
import shutil
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from itertools import groupby
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING, Any

import polars as pl

from harness.analysis.findings import METRICS, Findings
from harness.analysis.results import STAGES, Results, curve_phases, scored_stages
from harness.report.document import compose
from harness.store.files import drop_torn_line
from harness.store.ledger import Manifest, RunEntry
from harness.store.records import content_key
from harness.store.store import Store

if TYPE_CHECKING:
    import wandb

Row = tuple[int, str, float]
"""A step, a metric and its value."""

_ENDED = ("done", "diverged", "pruned", "failed")
_SETTINGS: dict[str, Any] = {
    "silent": True,
    "console": "off",
    "init_timeout": 30,
    "finish_timeout": 120,
    "finish_timeout_raises": True,
    # These would describe the driver, which does none of a run's work.
    "disable_git": True,
    "save_code": False,
    "x_disable_meta": True,
    "x_disable_stats": True,
    "x_disable_machine_info": True,
    "x_save_requirements": False,
}


class Project:
    """Sends each run once. `wandb/sent.jsonl` remembers what went where."""

    def __init__(
        self,
        manifest: Manifest,
        folder: Path,
        target: Mapping[str, str | None],
        say: Callable[[str], None],
    ) -> None:
        """`target` holds `project`, `entity` and `mode`."""
        # W&B reports its own errors and usage to its makers, even offline, unless told not to.
        os.environ.setdefault("WANDB_ERROR_REPORTING", "false")
        self.manifest, self.folder, self._say = manifest, folder.resolve(), say
        self.name, self.entity = str(target["project"]), target.get("entity")
        self._wants_online = target.get("mode") != "offline"
        self._journal = self.folder / "wandb" / "sent.jsonl"
        self._open: dict[str, tuple[wandb.Run, set[tuple[str, int, str]]]] = {}

    @cached_property
    def online(self) -> bool:
        if not self._wants_online or os.environ.get("WANDB_MODE") in ("offline", "disabled"):
            return False
        import wandb

        if wandb.login(prompt=False, verify=False):
            return True
        self._say(
            "W&B has no API key, so runs are logged offline. To send them: `wandb login`, then "
            f"`{self.command}`."
        )
        return False

    @property
    def command(self) -> str:
        """What sends everything that the project lacks."""
        words = ["harness", "wandb", str(self.folder)]
        named = self.manifest.wandb or {}
        for option, value in {"project": self.name, "entity": self.entity}.items():
            if value is not None and value != named.get(option):
                words += f"--{option}", value
        return shlex.join(words)

    def log(self, entry: RunEntry, phase: str, rows: Iterable[Row]) -> None:
        """Add points to a run's curves. Those that a retried run sends again are dropped."""
        run, seen = self._opened(entry)
        if all(phase != earlier for earlier, _, _ in seen):
            run.define_metric(f"{phase}/*", step_metric=f"{phase}/step")
        for step, points in groupby(sorted(rows), key=lambda row: row[0]):
            fresh = {m: value for _, m, value in points if (phase, step, m) not in seen}
            seen.update((phase, step, metric) for metric in fresh)
            if fresh:
                run.log({f"{phase}/{name}": v for name, v in (fresh | {"step": step}).items()})

    def finish(self, entry: RunEntry, store: Store) -> None:
        """Complete a run from the store: curves that were not seen live, then scores."""
        run, _ = self._opened(entry)
        digest = _digest(entry)
        if not _is_whole(run, digest):
            for phase in curve_phases(entry):
                path = store.path(entry.stages[phase], "curves.parquet")
                curves = pl.read_parquet(path, glob=False)
                self.log(entry, phase, curves.select("step", "metric", "value").rows())
            self._scores(run, entry)
            run.summary.update({"status": entry.status, "seconds": entry.seconds, "digest": digest})
        del self._open[run.id]
        run.finish(exit_code=int(entry.status == "failed"))
        self.remember(run.id, digest)

    def catch_up(self, results: Results) -> int:
        """Send the ended runs that the project lacks, and the tables. Returns how many runs."""
        missing = [
            entry
            for entry in results.entries
            if entry.status in _ENDED and self.recall(self._id(entry)) != _digest(entry)
        ]
        for entry in missing:
            self.finish(entry, results.store_of(entry))
        self._summary(results)
        return len(missing)

    def abandon(self) -> None:
        """Close the runs that never ended. They are sent afresh when they do."""
        while self._open:
            _, (run, _) = self._open.popitem()
            run.finish(exit_code=1)

    def recall(self, what: str) -> str | None:
        """The value last remembered for this project. What is online need not be kept offline."""
        places = [True] if self.online else [False, True]
        values = (self._sent.get((self.entity, self.name, online, what)) for online in places)
        return next(filter(None, values), None)

    def remember(self, what: str, value: str) -> None:
        key = self.entity, self.name, self.online, what
        self._sent[key] = value
        self._journal.parent.mkdir(exist_ok=True)
        with self._journal.open("a", encoding="utf-8") as stream:
            stream.write(json.dumps([*key, value]) + "\n")

    @cached_property
    def _sent(self) -> dict[tuple[object, ...], str]:
        drop_torn_line(self._journal)
        lines = self._journal.read_bytes().splitlines() if self._journal.exists() else []
        return {tuple(key): value for *key, value in map(json.loads, lines)}

    def _id(self, entry: RunEntry) -> str:
        return content_key([self.manifest.name, entry.arm, entry.config, entry.seed])

    def _opened(self, entry: RunEntry) -> tuple["wandb.Run", set[tuple[str, int, str]]]:
        if (run_id := self._id(entry)) not in self._open:
            identity = entry.model_dump(
                include={"arm", "family", "config", "seed", "method", "trial"}
            )
            config = entry.settings | identity | {"search": entry.trial is not None}
            run = self._start(run_id, f"{entry.arm} seed {entry.seed}", entry.arm, config)
            self._open[run_id] = run, set()
        return self._open[run_id]

    def _start(self, run_id: str, name: str, job: str, config: dict[str, object]) -> "wandb.Run":
        import wandb

        self.remember(run_id, "")
        # An offline run cannot be resumed, so its earlier files would be synced as a duplicate.
        for earlier in self.folder.glob(f"wandb/offline-run-*-{run_id}"):
            shutil.rmtree(earlier)
        return wandb.init(
            project=self.name,
            entity=self.entity,
            dir=self.folder,
            id=run_id,
            name=name,
            group=self.manifest.name,
            job_type=job[:64],  # The longest that W&B takes.
            config=config | {"study": self.manifest.name},
            mode="online" if self.online else "offline",
            resume="allow" if self.online else None,
            reinit="create_new",
            settings=wandb.Settings(**_SETTINGS),
        )

    def _scores(self, run: "wandb.Run", entry: RunEntry) -> None:
        summary: dict[str, float] = {}
        lead = self.manifest.reported_stage or self.manifest.selection_stage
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
            if split == self.manifest.reported_split and split.startswith("ood"):
                ood = {f"ood/{name}": value for name, value in scores.items()}
                run.log(ood | {"ood/adapted": STAGES.index(stage)})
                summary |= ood if stage == lead else {}
        # Last, or W&B would show the stage logged last and not the one that tables lead with.
        run.summary.update(summary)

    def _summary(self, results: Results) -> None:
        run_id = content_key([self.manifest.name, "summary"])
        runs = [(self._id(entry), _digest(entry)) for entry in results.entries]
        digest = content_key([runs, self.manifest.model_dump(mode="json")])
        if self.recall(run_id) == digest:
            return
        import wandb

        document = compose(Findings(results), quote_data=False)
        run = self._start(run_id, f"{self.manifest.name} summary", "summary", {})
        if not _is_whole(run, digest):
            records = {f"tables/{table.name}": table.records() for table in document.tables}
            run.log({key: wandb.Table(list(head), rows) for key, (head, rows) in records.items()})
            answer = " ".join((document.answer, *document.details, *document.caveats))
            run.summary.update({"answer": answer, "digest": digest})
        run.finish()
        self.remember(run_id, digest)


def _digest(entry: RunEntry) -> str:
    return content_key([entry.status, {role: r.digest for role, r in entry.stages.items()}])


def _is_whole(run: "wandb.Run", digest: str) -> bool:
    """Whether the server has all of this run already, as it does after a `wandb sync`."""
    return run.resumed and dict(run.summary).get("digest") == digest
