"""The work that an scheduler has still to do."""

from collections.abc import Iterator

from harness.engine.runs import TYPING_ROLES, training_key
from harness.engine.scheduler import Scheduler
from harness.engine.searched_arm import SearchedArm
from harness.stages.cost import Work
from harness.stages.run_spec import RunResult, RunSpec


def forecast(scheduler: Scheduler) -> Iterator[tuple[str, float, Work]]:
    """The arm, count and work of each stage to come. Racing may spare a search much of it."""
    counted = set()
    for run in (*scheduler.running, *scheduler.queue):
        for role, work in run.work.items():
            owner = run.owner(role)
            is_left = owner not in scheduler.stored or run in scheduler.running
            if is_left and (owner, role) not in counted:
                counted.add((owner, role))
                yield run.entry.family if run.trial else run.entry.arm, 1, work
    for tuning in scheduler.searching:
        for count, work in _unasked(scheduler, tuning):
            yield tuning.arm.info.name, count, work


def _unasked(scheduler: Scheduler, tuning: SearchedArm) -> Iterator[tuple[float, Work]]:
    """A search's trials to come and its winner's runs, each as the mean of its extremes."""

    def work_of(job: RunSpec) -> dict[str, Work]:
        """All but the question types, which a search makes only once."""
        work = scheduler.work_for(job, RunResult("pending"))
        return {role: amount for role, amount in work.items() if role not in TYPING_ROLES}

    extremes, seeds = scheduler.jobs[tuning.arm.info.name], len(tuning.search.seeds)
    shares_training = len(set(map(training_key, extremes))) == 1
    for job in extremes:
        for role, work in work_of(tuning.job(job, 0)).items():
            count = seeds * tuning.configs_left
            if role == "train" and shares_training:
                count = 0 if tuning.search.candidates else seeds
            yield count / len(extremes), work
        for work in work_of(job).values():
            yield len(scheduler.study.seeds) / len(extremes), work
