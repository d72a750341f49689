"""The work that an agenda has still to do."""

from collections.abc import Iterator

from harness.stages.cost import Work
from harness.stages.job import Job, Outcome
from harness.sweep.agenda import Agenda
from harness.sweep.runs import TYPING_ROLES, training_key
from harness.sweep.tuning import Tuning


def forecast(agenda: Agenda) -> Iterator[tuple[str, float, Work]]:
    """The arm, count and work of each stage to come. Racing may spare a search much of it."""
    counted = set()
    for run in (*agenda.running, *agenda.queue):
        for role, work in run.work.items():
            owner = run.owner(role)
            is_left = owner not in agenda.stored or run in agenda.running
            if is_left and (owner, role) not in counted:
                counted.add((owner, role))
                yield run.entry.family if run.trial else run.entry.arm, 1, work
    for tuning in agenda.searching:
        for count, work in _unasked(agenda, tuning):
            yield tuning.arm.info.name, count, work


def _unasked(agenda: Agenda, tuning: Tuning) -> Iterator[tuple[float, Work]]:
    """A search's trials to come and its winner's runs, each as the mean of its extremes."""

    def work_of(job: Job) -> dict[str, Work]:
        """All but the question types, which a search makes only once."""
        work = agenda.work_for(job, Outcome("pending"))
        return {role: amount for role, amount in work.items() if role not in TYPING_ROLES}

    extremes, seeds = agenda.jobs[tuning.arm.info.name], len(tuning.search.seeds)
    shares_training = len(set(map(training_key, extremes))) == 1
    for job in extremes:
        for role, work in work_of(tuning.job(job, 0)).items():
            count = seeds * tuning.configs_left
            if role == "train" and shares_training:
                count = 0 if tuning.search.candidates else seeds
            yield count / len(extremes), work
        for work in work_of(job).values():
            yield len(agenda.study.seeds) / len(extremes), work
