"""The time that a study has left, on a clock that the test turns."""

from types import SimpleNamespace

import pytest
from rich.console import Console

from harness.cli.progress import Display
from harness.engine.runs import TYPING_ROLES
from harness.engine.worker import ProgressEvent
from harness.stages.run_spec import RunResult
from harness.store.ledger import Ledger
from tests.support import InProcess


@pytest.fixture
def watched(toy_study, tmp_path, monkeypatch):
    """An scheduler, its display, and a function that gives the seconds left at a time."""
    clock = SimpleNamespace(now=0.0, monotonic=lambda: clock.now)
    monkeypatch.setattr("harness.cli.progress.time", clock)
    ledger = Ledger(tmp_path)

    def watch(**changes):
        scheduler = InProcess(toy_study(**changes), tmp_path).scheduler
        display = Display(scheduler, ledger, tracker=None, console=Console(quiet=True))

        def left_at(now, slots):
            clock.now = now
            display.refresh(slots)
            return ledger.progress().seconds_left

        return scheduler, display, left_at

    with ledger.held():
        yield watch


def test_workers_that_wait_for_now_count_in_the_time_left(watched):
    scheduler, display, left_at = watched(seeds=5)
    run = scheduler.take(slots=2)
    display.hear(
        run, ProgressEvent("train", {role: work.tokens for role, work in run.work.items()})
    )
    # One worker did one run's work in 10 s, and two will share the other four.
    assert left_at(10, slots=2) == pytest.approx(20)


def test_labelling_the_questions_first_sets_the_pace_and_is_not_counted_again(
    watched, own_data, types_in_trec_only, tmp_path
):
    untyped = {"data": own_data, "question_types": {"trec": tmp_path}}
    scheduler, display, left_at = watched(method="friendly-kl", seeds=2, **untyped)
    run = scheduler.take(slots=1)
    display.hear(
        run, ProgressEvent("types", {role: run.work[role].tokens for role in TYPING_ROLES})
    )
    before = left_at(10, slots=1)
    scheduler.finish(run, RunResult("pending"))
    display.paused(run)
    assert scheduler.take(slots=1) is run
    assert left_at(11, slots=1) == pytest.approx(before * 11 / 10)
