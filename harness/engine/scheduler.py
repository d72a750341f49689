"""What a study still has to run, and in which order. It knows nothing of Ray."""

from collections import Counter, deque
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from harness.engine.runs import Run
from harness.engine.searched_arm import SearchedArm, open_tunings
from harness.engine.selection import selection
from harness.search.seed_search import Candidate
from harness.stages.binding import Resolver
from harness.stages.cost import Work, remaining_work
from harness.stages.pipeline import look_up
from harness.stages.run_spec import RunResult, RunSpec
from harness.store.ledger import Entry, RunEntry
from harness.study.arms import Arm, within
from harness.study.load import Study


class Scheduler:
    def __init__(self, study: Study, resolver: Resolver, journal: Path) -> None:
        self.study, self._chain = study, resolver.chain
        self.jobs: dict[str, list[RunSpec]] = {}
        """By arm: a fixed arm's one job, or a searched arm's extremes."""
        for arm in study.arms:
            with within(f"arm {arm.info.name}"):
                self.jobs[arm.info.name] = [resolver.bind(config) for config in arm.corners]
        self.selection = selection(study, self.jobs)
        self.entries: dict[object, Entry] = {}
        self.statuses: Counter[str] = Counter()
        self.on_entry: Callable[[Entry], None] = lambda entry: None
        self.queue: deque[Run] = deque()
        self.running: set[Run] = set()
        self.stored: set[str | None] = {None}
        """The `typing` and `training` of runs, once the store has those stages."""
        self._work: dict[object, dict[str, Work]] = {}

        # Seed by seed, so that a study that is cut short is still balanced.
        for seed in study.seeds:
            for arm in study.arms:
                if not arm.info.searched:
                    self._add(self._run(arm, replace(self.jobs[arm.info.name][0], seed=seed)))
        tunings = open_tunings(study, resolver, self.jobs, self.selection, journal)
        self.searching = deque(tunings)
        """The searches that have not named their winner yet."""
        for tuning in tunings:
            for candidate, job, outcome in tuning.history():
                self._record(self._run(tuning.arm, job, (tuning, candidate)), outcome)
            for candidate in tuning.search.candidates.values():
                self._note(tuning.entry(candidate))
            self._conclude(tuning)

    @property
    def finished(self) -> bool:
        return not (self.queue or self.running or self.searching)

    @property
    def reported(self) -> str:
        """The split that the tables are about. `selection` has checked that the arms agree."""
        return next(iter(self.jobs.values()))[0].inputs.reported or ""

    def prime(self) -> None:
        """Take from the store all that it can answer, up to the first run that needs a worker."""
        while not self.queue and self._ask(1):
            pass

    def take(self, slots: int) -> Run | None:
        """A run to start now, if any can. No search keeps more than `slots` trials open."""
        while True:
            claimed = {self._claim(run) for run in self.running}
            for run in self.queue:
                if self._claim(run) not in claimed:
                    run.types_first = run.typing not in self.stored
                    run.work = {
                        r: w for r, w in run.work.items() if run.owner(r) not in self.stored
                    }
                    self.queue.remove(run)
                    self.running.add(run)
                    self._record(run, RunResult("running"))
                    return run
            if not self._ask(slots):
                return None

    def put_back(self, run: Run) -> None:
        """For a run that is to be tried again."""
        self.running.remove(run)
        self.queue.appendleft(run)
        self._record(run, RunResult("pending"))

    def finish(self, run: Run, outcome: RunResult) -> None:
        if outcome.status == "pending":
            self.stored.add(run.typing)
            self.put_back(run)
        else:
            self.running.remove(run)
            self._settle(run, outcome)

    def trained(self, run: Run) -> None:
        """The run's train stage is stored, so others that share it can start."""
        self.stored.add(run.training)

    def abandon(self) -> None:
        for run in list(self.running):
            self.put_back(run)
        for tuning in self.searching:
            tuning.search.abandon()

    def work_for(self, job: RunSpec, found: RunResult) -> dict[str, Work]:
        """By role, what the job lacks beyond the stages that were `found`."""
        key = (job.config_id, job.only, *found.stages)
        if key not in self._work:
            self._work[key] = remaining_work(job, found, self._chain.store)
        return self._work[key]

    def _claim(self, run: Run) -> str | None:
        """What a run would compute first. Equal claims take turns, so that no worker waits."""
        return next((c for c in (run.typing, run.training) if c not in self.stored), run.adapting)

    def _ask(self, slots: int) -> bool:
        """Let one search open a trial. The searches take turns."""
        for _ in range(len(self.searching)):
            tuning = self.searching[0]
            self.searching.rotate(-1)
            if tuning.search.running >= slots:
                continue
            if asked := tuning.ask():
                candidate, seeds = asked
                self._note(tuning.entry(candidate))
                for seed in seeds:
                    self._add_trial_run(tuning, candidate, seed)
                return True
            if self._conclude(tuning):
                return True
        return False

    def _add_trial_run(self, tuning: SearchedArm, candidate: Candidate, seed: int) -> None:
        job = tuning.job(tuning.bound(candidate.params), seed)
        self._add(self._run(tuning.arm, job, (tuning, candidate)))

    def _add(self, run: Run) -> None:
        found = look_up(run.job, self._chain)
        if found.status != "pending":
            self._settle(run, found)
            return
        if "types/id_train" in found.stages:
            self.stored.add(run.typing)
        if "train" in found.stages:
            self.trained(run)
        run.work = self.work_for(run.job, found)
        self._record(run, RunResult("pending"))
        # A search learns nothing from a trial until it ends, so open trials go first.
        (self.queue.appendleft if run.trial else self.queue.append)(run)

    def _settle(self, run: Run, outcome: RunResult) -> None:
        self._record(run, outcome)
        if "train" in outcome.stages:
            self.trained(run)
        if run.trial:
            tuning, candidate = run.trial
            next_seed = tuning.tell(candidate, run.job, outcome)
            self._note(tuning.entry(candidate))
            if next_seed is not None:
                self._add_trial_run(tuning, candidate, next_seed)
            self._conclude(tuning)

    def _conclude(self, tuning: SearchedArm) -> bool:
        """Once a search is over, run its winner on the study's own seeds."""
        if tuning not in self.searching or tuning.search.running or tuning.search.wants_more:
            return False
        self.searching.remove(tuning)
        if winner := tuning.search.winner:
            self._note(tuning.entry(winner, winner=True))
            for seed in self.study.seeds:
                self._add(self._run(tuning.arm, replace(tuning.bound(winner.params), seed=seed)))
        return True

    def _run(
        self, arm: Arm, job: RunSpec, trial: tuple[SearchedArm, Candidate] | None = None
    ) -> Run:
        number = trial[1].number if trial else None
        name = f"{arm.info.name}[trial={number}]" if trial else arm.info.name
        entry = RunEntry(
            run=f"{name}/{job.seed}",
            arm=name,
            family=arm.info.name if trial else arm.info.family,
            config=job.config_id,
            seed=job.seed,
            method=job.settings.method,
            trial=number,
            settings=job.labels,
        )
        return Run(job, entry, trial)

    def _record(self, run: Run, outcome: RunResult) -> None:
        told = ("status", "stages", "reused", "error", "seconds")
        run.entry = run.entry.model_copy(update={name: getattr(outcome, name) for name in told})
        if isinstance(before := self.entries.get(run.entry.run), RunEntry):
            self.statuses[before.status] -= 1
        self.statuses[outcome.status] += 1
        self._note(run.entry)

    def _note(self, entry: Entry) -> None:
        key = entry.run if isinstance(entry, RunEntry) else (entry.family, entry.trial)
        self.entries[key] = entry
        self.on_entry(entry)
