"""How much of the machines each trial gets."""

import pytest

from harness.engine.gpu_survey import heaviest, take_worst_steps
from harness.engine.resources import Share, choose_share, larger_share
from harness.store.store import Store
from harness.study.design import Resources
from tests.support import LocalStudy

GPU_BOX = [{"CPU": 32, "GPU": 4}]


@pytest.mark.parametrize(
    ("asked", "nodes", "runs", "footprint", "share", "slots"),
    [
        ({}, [{"CPU": 8}], 100, None, Share(1, 0), 8),
        ({}, [{"CPU": 8}], 3, None, Share(2, 0), 4),
        ({}, [{"CPU": 8}, {"CPU": 4}], 100, None, Share(1, 0), 12),
        ({}, [{"CPU": 8, "memory": 3}], 100, None, Share(3, 0), 2),
        ({}, GPU_BOX, 100, 0.28, Share(1, 0.3333), 12),
        ({}, GPU_BOX, 100, 0.05, Share(1, 0.3333), 12),
        ({}, [{"CPU": 48, "GPU": 4, "memory": 9}], 100, 0.05, Share(1, 0.5), 8),
        ({}, GPU_BOX, 100, 0.95, Share(1, 1), 4),
        ({}, GPU_BOX, 4, 0.05, Share(1, 1), 4),
        ({}, [{"CPU": 8, "GPU": 4}], 100, 0.05, Share(1, 0.5), 8),
        ({"gpus": 0.25, "cpus": 4}, GPU_BOX, 100, None, Share(4, 0.25), 8),
    ],
)
def test_trials_fill_the_machines_without_oversubscribing(
    asked, nodes, runs, footprint, share, slots
):
    assert choose_share(Resources(**asked), nodes, runs, footprint) == share
    assert share.slots(nodes) == slots


def test_a_share_grows_until_it_is_a_whole_gpu():
    assert [larger_share(g) for g in (0.125, 0.3333, 0.5, 1.0, 0)] == [0.25, 1, 1, None, None]


def test_the_footprint_is_taken_on_each_shape_of_job(toy_study, tmp_path):
    arms = {"baseline": {}, "friendly-kl": {}, "maml-mlp": {}, "big": {"train.batch_size": 32}}
    jobs = [jobs[0] for jobs in LocalStudy(toy_study(arms=arms), tmp_path).scheduler.specs.values()]
    shapes = [(job.settings.method, job.settings.train.batch_size) for job in heaviest(jobs)]
    assert shapes == [("baseline", 8), ("maml-mlp", 8), ("baseline", 32)]
    for job in heaviest(jobs):
        take_worst_steps(job, Store(tmp_path / "store"))
