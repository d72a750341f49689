"""Kills, signals, crashes and a full disk, on real Ray. Each ends as an undisturbed study does."""

import random
import signal
from collections import Counter

import optuna
import polars as pl
import pytest
from optuna.storages import JournalStorage
from optuna.storages.journal import JournalFileBackend

from harness.store.ledger import Ledger
from tests.faults import digests, faulty, run_with_kills, steps
from tests.support import LocalStudy, finish, start, wait_until, write_study


def assert_undisturbed(study, folder, out="runs/study"):
    expected = LocalStudy(study, folder / "undisturbed").run().runs
    found = {run.run: run for run in Ledger(folder / out).entries()[0]}
    assert {name: digests(run.stages) for name, run in found.items()} == {
        name: digests(run.stages) for name, run in expected.items()
    }


def test_killing_workers_and_the_driver_in_mid_search_loses_nothing(toy_study, tmp_path):
    study = toy_study(
        **faulty(tmp_path),
        train={"max_steps": 30, "batch_size": 8, "lr": 0.01, "eval_every": 12},
        arms={"searched": {"lambda_adv": {"log_uniform": [0.01, 1]}}},
        search={"configs": 6, "seeds": 2, "sampler": "random", "racing": False},
        resources={"cpus": 1, "checkpoint_seconds": 0},
    )
    write_study(tmp_path, study)
    run_with_kills(["run", "study.yaml"], tmp_path, ["worker", "driver"], random.Random(0), 1.5)
    assert_undisturbed(study, tmp_path)
    # With a checkpoint after every step, three cut-off runs can repeat only a step each.
    assert 13 * 30 <= len(steps(tmp_path)) <= 13 * 30 + 3
    journal = JournalStorage(JournalFileBackend(str(tmp_path / "runs/study/search.journal")))
    states = [
        trial.state.name for trial in optuna.load_study(study_name=None, storage=journal).trials
    ]
    assert states == ["COMPLETE"] * 6


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_saves_a_checkpoint_and_says_how_to_go_on(number, toy_study, tmp_path, cli):
    study = toy_study(**faulty(tmp_path), resources={"cpus": 1})
    study["train"]["max_steps"] = 9
    (tmp_path / "slow").touch()
    process = start("run", write_study(tmp_path, study), cwd=tmp_path)
    wait_until(lambda: steps(tmp_path), process)
    process.send_signal(number)
    assert "Run the same command to go on" in finish(process, expect=128 + number)[1]
    assert "not finished, and not running" in cli("status", "runs/study")
    assert len(list(tmp_path.glob("runs/store/checkpoint/*/record.json"))) == 1
    assert len(steps(tmp_path)) == 3

    (tmp_path / "slow").unlink()
    resumed, whole = (LocalStudy(study, tmp_path / name).run() for name in ("runs", "undisturbed"))
    assert digests(resumed.runs["faulty/0"].stages) == digests(whole.runs["faulty/0"].stages)


def test_a_run_that_raises_stops_no_other_and_alone_is_tried_again(toy_study, tmp_path):
    study = toy_study(**faulty(tmp_path), seeds=4, resources={"cpus": 1})
    (tmp_path / "raise-1").touch()
    (tmp_path / "nan-3").touch()
    write_study(tmp_path, study)
    out, err = finish(start("run", "study.yaml", cwd=tmp_path), expect=1)
    runs = pl.read_parquet(tmp_path / "runs/study/runs.parquet")
    assert runs["status"].to_list() == ["done", "failed", "done", "diverged"]
    assert "failed: faulty/1 (ValueError: a [bold]fault)" in err
    assert "3 of 4" in out
    assert (
        Counter(seed for seed, *_ in steps(tmp_path))[1] == 2
    )  # The same error twice will come again.
    assert len({process for _, _, process, *_ in steps(tmp_path)}) <= 2  # Workers are reused.

    (tmp_path / "raise-1").unlink()
    (tmp_path / "steps").unlink()
    for file in tmp_path.glob("runs/store/score/*/*/answers.parquet"):
        file.write_bytes(file.read_bytes()[:100])
    # A second study wants the same run from the same store at the same moment.
    both = [
        start("run", "study.yaml", "--out", out, cwd=tmp_path) for out in ("runs/study", "other")
    ]
    for process in both:
        finish(process)
    assert [(seed, step) for seed, step, *_ in steps(tmp_path)] == [(1, n) for n in range(4)]
    assert_undisturbed(study, tmp_path)
    assert_undisturbed(study, tmp_path, "other")


def test_a_full_disk_ends_the_study_with_a_clear_message(toy_study, tmp_path):
    study = toy_study(**faulty(tmp_path), seeds=3, resources={"cpus": 1})
    # The plug-in's own log is the write that meets the full disk.
    (tmp_path / "steps").symlink_to("/dev/full")
    err = finish(start("run", write_study(tmp_path, study), cwd=tmp_path), expect=1)[1]
    assert "error: no space is left" in err
    assert "Traceback" not in err
    assert {run.status for run in Ledger(tmp_path / "runs/study").entries()[0]} == {"pending"}
    resumed, whole = (LocalStudy(study, tmp_path / name).run() for name in ("runs", "undisturbed"))
    assert resumed.digests("adapted/ood_test") == whole.digests("adapted/ood_test")
