"""The time that a study has left, on a clock that the test turns."""

from types import SimpleNamespace

import pytest
from rich.console import Console

from harness.cli.progress import Display
from harness.engine.forecast import Forecast
from harness.engine.worker import ProgressEvent
from harness.store.ledger import Ledger
from tests.support import LocalStudy


@pytest.fixture
def watched(toy_study, tmp_path, monkeypatch):
    """A scheduler, and a function that gives the seconds left at a time."""
    clock = SimpleNamespace(now=0.0, monotonic=lambda: clock.now)
    monkeypatch.setattr("harness.cli.progress.time", clock)
    ledger = Ledger(tmp_path)

    def watch(**changes):
        scheduler = LocalStudy(toy_study(**changes), tmp_path).scheduler
        scheduler.callback = display = Display(
            scheduler, ledger, tracker=None, console=Console(quiet=True)
        )

        def left_at(now, slots):
            clock.now = now
            display.refresh(slots)
            return ledger.progress().seconds_left

        return scheduler, left_at

    with ledger.held():
        yield watch


def all_of(scheduler, stages):
    tokens = {stage.id: Forecast(scheduler).work(stage).tokens for stage in stages}
    return ProgressEvent(tokens=tokens, stored=list(tokens))


def test_workers_that_wait_for_now_count_in_the_time_left(watched):
    scheduler, left_at = watched(seeds=5)
    run = scheduler.take(slots=2)
    scheduler.hear(run, all_of(scheduler, run.claimed))
    # One worker did one run's work in 10 s, and two will share the other four.
    assert left_at(10, slots=2) == pytest.approx(20)


def test_a_shared_stage_sets_the_pace_and_counts_once(
    watched, own_data, types_in_trec_only, tmp_path
):
    untyped = {"data": own_data, "question_types": {"trec": tmp_path}}
    scheduler, left_at = watched(method="friendly-kl", seeds=2, **untyped)
    run = scheduler.take(slots=1)
    shared, own = (
        [
            Forecast(scheduler).work(stage).flops
            for stage in run.claimed
            if stage.is_seeded == seeded
        ]
        for seeded in (False, True)
    )
    scheduler.hear(run, all_of(scheduler, [s for s in run.claimed if not s.is_seeded]))
    assert left_at(10, slots=1) == pytest.approx(10 * 2 * sum(own) / sum(shared))
