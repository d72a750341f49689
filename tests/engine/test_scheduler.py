"""Which stages go to which worker."""

from harness.engine.worker import ProgressEvent
from tests.support import LocalStudy


def roles(run):
    return [stage.role for stage in run.claimed]


def test_no_worker_waits_for_the_classifier_while_other_work_is_ready(
    toy_study, own_data, types_in_trec_only, tmp_path
):
    arms = {"friendly-kl": {}, "friendly-nll": {}, "baseline": {}}
    study = toy_study(data=own_data, question_types={"trec": tmp_path}, arms=arms, seeds=2)
    scheduler = LocalStudy(study, tmp_path).scheduler
    first, *others = iter(lambda: scheduler.take(4), None)
    assert roles(first)[:2] == ["classifier", "types/id_train"]
    assert [run.entry.run for run in others] == ["baseline/0", "baseline/1"]

    scheduler.hear(first, ProgressEvent(stored=[stage.id for stage in first.claimed[:2]]))
    woken = list(iter(lambda: scheduler.take(4), None))
    assert [run.entry.run for run in woken] == ["friendly-nll/0", "friendly-kl/1", "friendly-nll/1"]
    # Their probes need the types of id_val, which the first run has yet to give.
    assert all(roles(run)[0] == "train" and "probe" not in roles(run) for run in woken)


def test_a_run_that_shares_its_training_starts_on_its_own_adaptation(toy_study, tmp_path):
    study = LocalStudy(toy_study(arms={"a": {}, "b": {"adapt.lr": 0.5}}), tmp_path)
    scheduler = study.scheduler
    first = scheduler.take(2)
    assert scheduler.take(2) is None
    scheduler.hear(first, ProgressEvent(stored=[first.claimed[0].id]))
    second = scheduler.take(2)
    assert roles(second)[0] == "adapt"
    assert not [role for role in roles(second) if "zero_shot" in role]
    for run in (first, second):
        scheduler.finish(run, ProgressEvent())
    assert {run.status for run in study.run().runs.values()} == {"done"}
    assert study.stored("train") == 1
