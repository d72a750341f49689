"""The work that a scheduler has still to hand out."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

from harness.engine.scheduler import Scheduler
from harness.engine.searched_arm import SearchedArm
from harness.stages.context import RunContext
from harness.stages.cost import Work
from harness.stages.graph import graph
from harness.stages.stage import AnyStage


class Forecast:
    def __init__(self, scheduler: Scheduler) -> None:
        self._scheduler = scheduler
        self._work: dict[tuple[str, str], Work] = {}
        self._graphs: dict[SearchedArm, tuple[list[AnyStage], list[AnyStage]]] = {}

    def work(self, stage: AnyStage) -> Work:
        if (key := (stage.run.config_id, stage.role)) not in self._work:
            self._work[key] = stage.work(RunContext(stage.run, self._scheduler.cache.store))
        return self._work[key]

    def to_come(self) -> Iterator[tuple[str, float, Work]]:
        """The arm, count and work of each stage. Racing may spare a search much of it."""
        counted = set(self._scheduler.stored)
        for stage in (stage for run in self._scheduler.unfinished for stage in run.missing):
            if stage.id not in counted:
                counted.add(stage.id)
                yield stage.run.arm, 1, self.work(stage)
        for searched in self._scheduler.searching:
            for stage, count in self._unasked(searched):
                if stage.is_seeded or stage.id not in counted:
                    counted.add(stage.id)
                    yield stage.run.arm, count if stage.is_seeded else 1, self.work(stage)
        yield from self._further_seeds()

    def _further_seeds(self) -> Iterator[tuple[str, float, Work]]:
        """Those of a sequential design in which nothing is decided before its last seed."""
        counted = set()
        for arm, specs in self._scheduler.specs.items():
            count = self._scheduler.seed_plan.still_possible(arm) / len(specs)
            for stage in (stage for spec in specs if count for stage in graph(spec)):
                if stage.is_seeded and stage.id not in counted:
                    counted.add(stage.id)
                    yield arm, count, self.work(stage)

    def _unasked(self, searched: SearchedArm) -> Iterator[tuple[AnyStage, float]]:
        """A search's trials to come and its winner's runs, each as the mean of its extremes."""
        scheduler = self._scheduler
        extremes, seeds = scheduler.specs[searched.arm.info.name], searched.search.usual_seeds
        if searched not in self._graphs:
            trials = [s for spec in extremes for s in graph(searched.on_seed(spec, seeds[0]))]
            unseen = (replace(spec, seed=scheduler.study.seeds[0]) for spec in extremes)
            finals = [s for spec in unseen for s in scheduler.cache.look_up(spec)[1]]
            self._graphs[searched] = trials, finals
        trials, finals = self._graphs[searched]
        uses = Counter(stage.id for stage in trials)
        for stage in filter(lambda stage: stage.is_seeded, trials):
            # What all of the extremes share is computed once a seed, by the first trial.
            is_shared = uses[stage.id] == len(extremes)
            runs = searched.trials_left * scheduler.study.design.search.runs_a_trial
            if is_shared:
                runs = 0 if searched.search.candidates else min(runs, len(seeds))
            yield stage, runs / len(extremes)
        for stage in finals:
            yield stage, scheduler.seed_plan.first / len(extremes)
