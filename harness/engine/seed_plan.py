"""Which of a study's seeds each arm is given: all at once, or one by one until it is decided."""

from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from harness.stages.run_spec import RunSpec
from harness.store.entries import Entry, Manifest, RunEntry
from harness.store.history import FIRST_SEEDS
from harness.store.store import Store
from harness.study.arms import Arm
from harness.study.load import Study

if TYPE_CHECKING:
    from harness.analysis.findings import Findings


class SeedPlan:
    def __init__(self, study: Study) -> None:
        self._seeds = study.seeds
        self.first = min(FIRST_SEEDS, study.design.max_seeds or 0) or len(study.seeds)
        """How many every arm gets."""
        self.growing = {arm.info.name for arm in study.arms if self.first < len(study.seeds)}
        """The arms that the next look may give another."""
        self._arms: dict[str, tuple[Arm, RunSpec]] = {}
        self._given: Counter[str] = Counter()

    def start(self, arms: Collection[tuple[Arm, RunSpec]]) -> list[tuple[Arm, RunSpec]]:
        self._arms |= {arm.info.name: (arm, spec) for arm, spec in arms}
        return self._extend({arm.info.name: self.first for arm, _ in arms})

    def look(
        self, manifest: Manifest, entries: Iterable[Entry], store: Store, published: Path | None
    ) -> list[tuple[Arm, RunSpec]]:
        """The runs that come next. No run may be under way, so that their order cannot matter."""
        # Studies with a fixed count of seeds are planned without the statistics' libraries.
        from harness.analysis.findings import Findings
        from harness.analysis.results import Results
        from harness.analysis.sources import Source

        runs = [entry for entry in entries if isinstance(entry, RunEntry)]
        results = Results(Path(), manifest, runs, [], Source(store, published))
        # Seeds that have been seen already are not to be taken back.
        if added := self._extend({arm: own.fixed_seeds for arm, own in results.history.items()}):
            return added
        findings = Findings(results)
        wanted: dict[str, int] = {}
        for found in findings.comparisons.values():
            # After a failed run the two share no more seeds than before, so nothing is added.
            count, arms = len(found.seeds) + 1, (found.a, found.b)
            if found.is_open and all(self._can_pair(findings, arm, count) for arm in arms):
                for name in (name for arm in arms for name in findings.members[arm]):
                    wanted[name] = max(wanted.get(name, 0), count)
        added = self._extend(wanted)
        self.growing = set(wanted) if added else set()
        return added

    def _can_pair(self, findings: "Findings", arm: str, count: int) -> bool:
        """An arm of predictions has only the seeds of its files."""
        runs = findings.scored(arm)
        has_all = {run.seed for run in runs} >= set(self._seeds[:count])
        return has_all or not runs[0].is_outside or bool(runs[0].fixed)

    def still_possible(self, arm: str) -> int:
        """How many seeds looks may yet add to the arm."""
        return len(self._seeds) - max(self._given[arm], self.first) if arm in self.growing else 0

    def _extend(self, wanted: dict[str, int]) -> list[tuple[Arm, RunSpec]]:
        """Seed by seed, so that a study that is cut short is still balanced."""
        runs = [
            (arm, replace(spec, seed=seed))
            for place, seed in enumerate(self._seeds)
            for name, (arm, spec) in self._arms.items()
            if self._given[name] <= place < wanted.get(name, 0)
            and not (place and "adapted" in spec.fixed)  # A constant needs one run.
        ]
        self._given.update(arm.info.name for arm, _ in runs)
        return runs
