"""The work that is left."""

from harness.engine.forecast import Forecast
from tests.support import LocalStudy


def test_the_forecast_counts_mamls_support_sets_and_inner_loop(toy_study, tmp_path):
    cheapest_first = {
        "no-inner-loop": {"method": "maml-linear", "inner_steps": 0},
        "recycled": {"method": "maml-linear", "support": "recycled"},
        "exact": {"method": "maml-linear"},
        "mlp": {"method": "maml-mlp"},
    }
    scheduler = LocalStudy(toy_study(arms=cheapest_first), tmp_path).scheduler
    flops = [Forecast(scheduler).work(run.missing[0]).flops for run in scheduler.queue]
    assert len(flops) == 4
    assert flops == sorted(set(flops))
