"""Getting stages: from the store if they are there, else by computing them, once."""

import time
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field

from filelock import Timeout

from harness.engine.migration import adopted, explain, with_what_it_replaced
from harness.engine.published import PublishedRuns
from harness.errors import InputError
from harness.notes import note
from harness.stages.checkpoints import latest_checkpoint
from harness.stages.code import changed_files
from harness.stages.context import RunContext
from harness.stages.graph import graph
from harness.stages.run_spec import Pruned, RunCallback, RunResult, RunSpec
from harness.stages.stage import AnyStage, Context, Found, Stage
from harness.store.metadata import Metadata
from harness.store.records import M, Record
from harness.store.store import Damaged, Store


@dataclass
class Staleness:
    """What becomes of models that were trained by code that has since changed."""

    choices: Mapping[str, str] = field(default_factory=dict)
    """By arm: `reuse`, `redo`, or `ask`. An arm that is absent is trained again."""
    kept: dict[str, list[str]] = field(default_factory=dict)
    """By arm, the digests of the code that accepts its earlier models."""
    undecided: defaultdict[str, set[str]] = field(default_factory=lambda: defaultdict(set))
    """By arm that asks, the files that changed."""

    def keeps(self, arm: str, code: str, changed: set[str]) -> bool:
        choice = self.choices.get(arm)
        if code in self.kept.get(arm, ()):
            return True
        if choice == "reuse":
            self.kept.setdefault(arm, []).append(code)
        elif choice == "ask":
            self.undecided[arm] |= changed
        return choice in ("reuse", "ask")

    def question(self) -> str | None:
        """What the user has to decide, if anything."""
        by_files = defaultdict(list)
        for arm, files in self.undecided.items():
            by_files[", ".join(sorted(files)) or "the code"].append(arm)
        if not by_files:
            return None
        changes = (
            f"{files} changed since {', '.join(a)} trained." for files, a in by_files.items()
        )
        return (
            f"{' '.join(changes)} Pass `--stale redo` to train again, or `--stale reuse` to keep "
            "the stored results. `--stale ARM=reuse` decides for one arm."
        )

    def stop_asking(self) -> None:
        """Once runs are under way, a search that meets an outdated run trains it again."""
        if question := self.question():
            raise InputError(question)
        self.choices = {arm: choice for arm, choice in self.choices.items() if choice != "ask"}


@dataclass
class StageCache:
    store: Store
    staleness: Staleness = field(default_factory=Staleness)
    callback: RunCallback = field(default_factory=RunCallback)
    with_weights: set[str] = field(default_factory=set)
    """The keys of stages that count as stored only while their weights are."""
    published: PublishedRuns = field(default_factory=PublishedRuns)

    def prepare(self, stage: Stage[M, Store]) -> Record[M]:
        """A stage that belongs to no one run."""
        key = stage.key({})
        if record := self._stored(stage, key, {}):
            return record
        before = self.store.find(stage.kind, key)
        return with_what_it_replaced(
            stage, self._compute(stage, key, {}, self.store), before, self.store
        )

    def look_up(self, run: RunSpec) -> tuple[RunResult, list[AnyStage]]:
        """The run as far as the store holds it, and the stages that it lacks."""
        found, missing = self._walk(run, lambda stage: stage.is_instant)
        if missing and (entry := self.published.find(run)):
            trained = (stage for stage in graph(run) if stage.trains and stage.run is run)
            records = ((stage, entry.stages.get(stage.role)) for stage in trained)
            if all(self._is_current(s, record, run.arm) for s, record in records if record):
                return RunResult(entry.status, entry.stages, reused=True), []
        return found, missing

    def compute(self, run: RunSpec, skipping: Collection[str] = ()) -> RunResult:
        """Compute what the run lacks, but for the stages with these ids and what follows them.

        Weights that it needs, and that were freed or damaged, are made again.
        """
        began, skipped = time.perf_counter(), set(skipping)
        while True:
            try:
                return self._walk(run, lambda stage: stage.id not in skipped)[0]
            except Pruned:
                return RunResult("pruned", unstored_seconds=time.perf_counter() - began)
            except Damaged as damage:
                is_prepared = damage.record.kind not in {stage.kind for stage in graph(run)}
                if is_prepared or damage.record.key in self.with_weights:
                    raise
                self.with_weights.add(damage.record.key)
                skipped.clear()

    def _walk(
        self, run: RunSpec, may_compute: Callable[[AnyStage], bool]
    ) -> tuple[RunResult, list[AnyStage]]:
        own, reused = RunContext.start(run, self.store, self.callback), True
        contexts = {id(context.run): context for context in own.family()}
        found: dict[str, Record[Metadata] | None] = {}
        missing = []
        for stage in graph(run):
            context, arm = contexts[id(stage.run)], stage.run.arm
            if not all(parent.id in found for parent in stage.parents):
                missing.append(stage)
                continue
            if not stage.is_possible(context):
                found[stage.id] = None
                continue
            key = stage.key(found)
            if stage.run.with_weights and stage.trains and stage.is_seeded:
                self.with_weights.add(key)
            record = self._stored(stage, key, found, arm)
            if record is None and may_compute(stage):
                self.callback.begin(stage.id, stage.role)
                context.computing = key, stage.code().digest
                record = self._compute(stage, key, found, context, arm)
                reused &= stage.is_instant
            if record is None:
                explain(stage, found, self.store)
                missing.append(stage)
            else:
                found[stage.id] = context.stages[stage.role] = record
                self.callback.end(stage.id)
        if missing:
            return RunResult("pending", own.stages, reused), missing
        diverged = any(record.metadata.diverged for record in own.stages.fitted.values())
        return RunResult("diverged" if diverged else "done", own.stages, reused), []

    def _stored(
        self, stage: Stage[M, Context], key: str, found: Found, arm: str = ""
    ) -> Record[M] | None:
        record = self.store.find(stage.kind, key)
        if record is None or record.sources is None:
            record = adopted(stage, record, found, self.store)
        if record is None:
            return None
        if key in self.with_weights and not self.store.is_whole(record):
            if stage.trains and record.code != stage.code().digest:
                note(f"Freed weights of {arm} are made by today's code, so its scores may change.")
            return None
        return record if self._is_current(stage, record, arm) else None

    def _is_current(self, stage: Stage[M, Context], record: Record[Metadata], arm: str) -> bool:
        """Whether today's code made the record, or the user keeps it all the same."""
        if record.code == (code := stage.code()).digest:
            return True
        changed = changed_files(record.sources or {}, code.sources)
        return stage.trains and self.staleness.keeps(arm, code.digest, changed)

    def _compute(
        self, stage: Stage[M, Context], key: str, found: Found, context: Context, arm: str = ""
    ) -> Record[M]:
        store, code, lock = self.store, stage.code(), self.store.lock(stage.kind, key)
        while not lock.is_locked:
            try:
                lock.acquire(timeout=0.5)
            except Timeout:
                self.callback.tick()
        try:
            # Whoever held the lock has probably just computed it.
            if record := self._stored(stage, key, found, arm):
                return record
            resumed = latest_checkpoint(store, key, code.digest) if stage.trains else None
            record = store.put(
                stage.kind,
                key,
                code.digest,
                lambda folder: stage.compute(context, folder),
                code.sources,
                resumed.metadata.seconds if resumed else 0,
            )
            if stage.trains:
                store.delete(f"checkpoint/{key}")
            return record
        finally:
            lock.release()
