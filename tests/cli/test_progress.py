"""What a running study shows, on a clock that the test turns."""

import io
import re
import time
from itertools import count
from types import SimpleNamespace

import pytest
from rich.console import Console

from harness.cli.live_report import LiveReport
from harness.cli.progress import Display
from harness.engine.forecast import Forecast
from harness.engine.worker import ProgressEvent
from harness.report.wandb.tracking import Tracker
from harness.store.ledger import Ledger
from tests.analysis.studies import Study
from tests.support import LocalStudy, wait_until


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


def test_a_checkpoints_work_is_done_but_does_not_set_the_pace(watched):
    scheduler, left_at = watched(seeds=2)
    run = scheduler.take(slots=1)
    event = all_of(scheduler, run.claimed)
    event.resumed = {stage: tokens * 0.75 for stage, tokens in event.tokens.items()}
    scheduler.hear(run, event)
    # A quarter of a run took 10 s, and a whole one is left.
    assert left_at(10, slots=1) == pytest.approx(40)


def test_workers_that_wait_for_a_look_count_in_the_time_left(watched, toy_study, tmp_path):
    study = {"seeds": {"max": 5}, "arms": {"a": {}, "b": {"train": {"lr": 1e-4}}}}
    LocalStudy(toy_study(**study), tmp_path).run(at_most=5)
    scheduler, left_at = watched(**study)
    run = scheduler.take(slots=2)
    scheduler.hear(run, all_of(scheduler, run.claimed))
    # The last run before the look took 10 s, and two workers will share up to four more.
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


def test_a_log_gets_each_runs_step_and_loss_and_each_arms_mean(toy_study, tmp_path, monkeypatch):
    monkeypatch.setattr("harness.cli.progress.LOG_SECONDS", 0.01)
    monkeypatch.setattr("harness.cli.progress.time", SimpleNamespace(monotonic=count().__next__))
    study, log = LocalStudy(toy_study(seeds=2), tmp_path), io.StringIO()
    tracker = Tracker(study.scheduler.manifest, tmp_path, print)
    display = Display(study.scheduler, Ledger(tmp_path), tracker, Console(file=log))
    study.scheduler.callback, study.executor.report_seconds = display, 0
    refresh = display.refresh
    monkeypatch.setattr(display, "refresh", lambda slots: (refresh(slots), time.sleep(0.03)))
    with display.showing(local=True):
        study.executor.run()
    assert re.search(r"running: baseline/1 \d+% \(train, step 3, loss \d", log.getvalue())
    assert re.search(r"F1 on ood_test so far: baseline [\d.]+ \(n=1\)", log.getvalue())


def test_the_report_is_renewed_while_a_study_runs(tmp_path, monkeypatch):
    monkeypatch.setattr("harness.cli.live_report._LEAST_SECONDS", 0)
    Study(tmp_path, types=False).runs("a", [None], status="running").results()
    (report := LiveReport(tmp_path)).renew_if_due()
    wait_until((tmp_path / "report.html").exists)
    report.close()
    assert 'http-equiv="refresh"' in (tmp_path / "report.html").read_text()
