"""Hands out the stages that are ready, and decides what follows when a task ends."""

from collections import Counter, defaultdict, deque
from dataclasses import dataclass, field, replace
from pathlib import Path

from harness.engine.failures import Failure
from harness.engine.manifest import new_manifest
from harness.engine.resolve import Resolver
from harness.engine.resources import larger_share
from harness.engine.searched_arm import SearchedArm, open_searches
from harness.engine.seed_plan import SeedPlan
from harness.engine.unused import check_varied
from harness.engine.worker import ProgressEvent
from harness.model.hardware import Kernels
from harness.notes import note
from harness.search.seed_search import Candidate
from harness.stages.run_spec import RunResult, RunSpec
from harness.stages.stage import AnyStage
from harness.store.entries import Entry, Manifest, RunEntry
from harness.store.ledger import Ledger
from harness.study.arms import Arm
from harness.study.load import Study

Trial = tuple[SearchedArm, Candidate]


@dataclass(eq=False)
class ScheduledRun:
    spec: RunSpec
    entry: RunEntry
    trial: Trial | None = None
    missing: list[AnyStage] = field(default_factory=list)
    claimed: list[AnyStage] = field(default_factory=list)
    """Those of `missing` that its running task computes."""
    failures: list[Failure] = field(default_factory=list)
    gpus: float = 0
    """The part of a GPU that its running task has."""
    reused: bool = True


class StudyCallback:
    """Follows a study as it runs."""

    def noted(self, entry: Entry) -> None: ...
    def hear(self, run: ScheduledRun, event: ProgressEvent) -> None: ...
    def ended(self, run: ScheduledRun) -> None: ...
    def retrying(self, run: ScheduledRun, why: str) -> None: ...
    def refresh(self, slots: int) -> None: ...
    def check_stalls(self) -> None: ...


class Scheduler:
    def __init__(self, study: Study, resolver: Resolver, ledger: Ledger, journal: Path) -> None:
        self.study, self.cache = study, resolver.cache
        self.specs = resolver.resolve_arms()
        """By arm: a fixed arm's one configuration, or a searched arm's extremes."""
        outside = resolver.resolve_outside()
        resolver.check_languages()
        self._manifest = new_manifest(resolver, self.specs, ledger)
        self.selection = self._manifest.selection_stage, self._manifest.selection_split
        self._caveats, self._published = resolver.caveats, ledger.published
        check_varied(study, self.specs)
        self.callback, self.stopping = StudyCallback(), False
        self.kernels: Kernels | None = None
        """Chosen once a GPU has been checked."""
        self.shares: dict[str, float] = {}
        """By configuration, a larger part of a GPU, after one of its runs ran out of memory."""
        self.entries: dict[object, Entry] = {}
        self.statuses: Counter[str] = Counter()
        self.queue: deque[ScheduledRun] = deque()
        self.running: set[ScheduledRun] = set()
        self.stored: set[str] = set()
        """The ids of the stages that tasks have stored."""
        self._waiting: defaultdict[str, list[ScheduledRun]] = defaultdict(list)
        """By the id of a stage that a task has claimed, the runs that need it next."""

        for entry in outside:
            self.statuses[entry.status] += 1
            self._note(entry)
        self.seed_plan = SeedPlan(study)
        fixed = [(arm, self.specs[arm.info.name][0]) for arm in study.arms if not arm.info.searched]
        self._add_runs(self.seed_plan.start(fixed))
        if not journal.exists() and (earlier := ledger.journal()):
            journal.write_bytes(earlier)
        searches = open_searches(study, resolver, self.specs, self.selection, journal)
        self.searching = deque(searches)
        """The searches that have not named their winner yet."""
        for searched in searches:
            for candidate, spec, result in searched.history():
                self._record(self._new_run(searched.arm, spec, (searched, candidate)), result)
            for candidate in searched.search.candidates.values():
                self._note(searched.entry(candidate))
            self._conclude(searched)

    @property
    def unfinished(self) -> list[ScheduledRun]:
        return [*self.running, *(r for runs in self._waiting.values() for r in runs), *self.queue]

    @property
    def finished(self) -> bool:
        return not (self.queue or self.running or self.searching or self.seed_plan.growing)

    @property
    def may_spare(self) -> bool:
        """Whether racing or an early verdict may spare some of the work that is forecast."""
        return bool(self.searching or self.seed_plan.growing)

    @property
    def manifest(self) -> Manifest:
        """With what has been noted and decided so far."""
        hardware = self._manifest.hardware | (
            {"kernels": str(self.kernels)} if self.kernels else {}
        )
        known = {
            "caveats": tuple(self._caveats),
            "kept": self.cache.staleness.kept,
            "hardware": hardware,
        }
        return self._manifest.model_copy(update=known)

    def prime(self) -> None:
        """Take from the store all that it can answer, up to the first run that needs a worker."""
        while not self.queue and self._ask(1):
            pass

    def take(self, slots: int) -> ScheduledRun | None:
        """A run with stages to compute now, if any. No search keeps over `slots` trials open."""
        while self.queue or self._ask(slots):
            if self.queue and self._claim(run := self.queue.popleft()):
                self.running.add(run)
                self._record(run, RunResult("running"))
                return run
        return None

    def hear(self, run: ScheduledRun, event: ProgressEvent) -> None:
        self.callback.hear(run, event)
        self.stored.update(event.stored)
        self._wake(event.stored)

    def finish(self, run: ScheduledRun, last: ProgressEvent) -> None:
        """Take a task's last event."""
        self.hear(run, last)
        self._release(run)
        result, failure = last.result, None if self.stopping else last.failure
        if failure and not self._retries(run, failure):
            result = RunResult("failed", error=failure.text)
        run.reused &= bool(result and result.reused)
        if result and result.status != "pending":
            self._settle(run, result)
            self.callback.ended(run)
        else:
            self._put_back(run)

    def abandon(self) -> None:
        for run in list(self.running):
            self._release(run)
            self._put_back(run)
        for searched in self.searching:
            searched.search.abandon()

    def _claim(self, run: ScheduledRun) -> bool:
        """Give the run each of its stages that is ready, or will be once it has done its others."""
        if self.stored.issuperset(stage.id for stage in run.missing):
            self._add(run, is_new=False)  # Other runs have computed the rest of it.
            return False
        run.missing = [stage for stage in run.missing if stage.id not in self.stored]
        blocked = {stage.id for other in self.running for stage in other.claimed}
        for stage in run.missing:
            if stage.id in blocked or any(p.id in blocked - self.stored for p in stage.parents):
                blocked.add(stage.id)
            else:
                run.claimed.append(stage)
        if not run.claimed:
            self._waiting[run.missing[0].id].append(run)
        return bool(run.claimed)

    def _release(self, run: ScheduledRun) -> None:
        self.running.remove(run)
        self._wake([stage.id for stage in run.claimed])
        run.claimed = []

    def _wake(self, stage_ids: list[str]) -> None:
        for stage_id in stage_ids:
            self.queue.extendleft(reversed(self._waiting.pop(stage_id, [])))

    def _put_back(self, run: ScheduledRun) -> None:
        self.queue.appendleft(run)
        self._record(run, RunResult("pending"))

    def _retries(self, run: ScheduledRun, failure: Failure) -> bool:
        if failure.kind == "disk full":
            self._put_back(run)
            raise OSError(f"no space is left for the store {self.cache.store.uri}")
        why, tries_left = failure.summary, self.study.design.resources.retries - len(run.failures)
        if failure.kind == "out of memory" and (larger := larger_share(run.gpus)):
            config = run.spec.config_id
            self.shares[config] = max(larger, self.shares.get(config, 0))
            why = f"out of memory, so it gets {self.shares[config]:.2g} of a GPU"
        elif tries_left and failure.may_pass(run.failures):
            run.failures.append(failure)
        else:
            return False
        self.callback.retrying(run, why)
        return True

    def _ask(self, slots: int) -> bool:
        """Let one search open a trial, in turn. After them, let the results ask for seeds."""
        if self.seed_plan.growing and not (self.queue or self.running or self.searching):
            entries, store = self.entries.values(), self.cache.store
            runs = self.seed_plan.look(self._manifest, entries, store, self._published)
            self._add_runs(runs)
            return bool(runs)
        for _ in range(len(self.searching)):
            searched = self.searching[0]
            self.searching.rotate(-1)
            if searched.search.running >= slots:
                continue
            if asked := searched.ask():
                candidate, seeds = asked
                self._note(searched.entry(candidate))
                for seed in seeds:
                    self._add_trial_run(searched, candidate, seed)
                return True
            if self._conclude(searched):
                return True
        return False

    def _add_runs(self, runs: list[tuple[Arm, RunSpec]]) -> None:
        for arm, spec in runs:
            self._add(self._new_run(arm, spec))

    def _add_trial_run(self, searched: SearchedArm, candidate: Candidate, seed: int) -> None:
        spec = searched.on_seed(searched.resolved(candidate.params), seed)
        self._add(self._new_run(searched.arm, spec, (searched, candidate)))

    def _add(self, run: ScheduledRun, is_new: bool = True) -> None:
        found, run.missing = self.cache.look_up(run.spec)
        self.stored.difference_update(stage.id for stage in run.missing)
        if not run.missing:
            self._settle(run, found)
            if not is_new:
                self.callback.ended(run)
        # A search learns nothing from a trial until it ends, so open trials go first.
        elif run.trial or not is_new:
            self._put_back(run)
        else:
            self.queue.append(run)
            self._record(run, RunResult("pending"))

    def _settle(self, run: ScheduledRun, result: RunResult) -> None:
        self._record(run, replace(result, reused=run.reused))
        if run.trial:
            searched, candidate = run.trial
            next_seed = searched.tell(candidate, run.spec, result)
            self._note(searched.entry(candidate))
            if next_seed is not None:
                self._add_trial_run(searched, candidate, next_seed)
            self._conclude(searched)

    def _conclude(self, searched: SearchedArm) -> bool:
        """Once a search is over, run its winner on the study's own seeds."""
        search = searched.search
        if searched not in self.searching or search.running or search.wants_more:
            return False
        self.searching.remove(searched)
        if search.is_exhausted:
            note(f"The search for {searched.arm.info.name} ended early, with nothing new to try.")
        if winner := search.winner:
            self._note(searched.entry(winner, winner=True))
            self._add_runs(self.seed_plan.start([(searched.arm, searched.resolved(winner.params))]))
        return True

    def _new_run(self, arm: Arm, spec: RunSpec, trial: Trial | None = None) -> ScheduledRun:
        number = trial[1].number if trial else None
        name = f"{arm.info.name}[trial={number}]" if trial else arm.info.name
        entry = RunEntry(
            run=f"{name}/{spec.seed}",
            arm=name,
            family=arm.info.name if trial else arm.info.family,
            config=spec.config_id,
            origin=spec.origin,
            seed=spec.seed,
            method=spec.settings.method,
            trial=number,
            settings=spec.labels,
            fixed=spec.fixed,
        )
        return ScheduledRun(spec, entry, trial)

    def _record(self, run: ScheduledRun, result: RunResult) -> None:
        told = ("status", "stages", "reused", "error", "seconds")
        run.entry = run.entry.model_copy(update={name: getattr(result, name) for name in told})
        if isinstance(before := self.entries.get(run.entry.run), RunEntry):
            self.statuses[before.status] -= 1
        self.statuses[result.status] += 1
        self._note(run.entry)

    def _note(self, entry: Entry) -> None:
        key = entry.run if isinstance(entry, RunEntry) else (entry.family, entry.trial)
        self.entries[key] = entry
        self.callback.noted(entry)
