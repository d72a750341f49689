"""Kills, signals, crashes and a full disk, on real Ray. Each ends as an undisturbed study does."""

import os
import random
import signal
from collections import Counter

import optuna
import polars as pl
import psutil
from optuna.storages import JournalStorage
from optuna.storages.journal import JournalFileBackend

from harness.store.ledger import Ledger
from tests.faults import digests, faulty, run_with_kills, steps, survivors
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


def test_a_signal_saves_a_checkpoint_and_says_how_to_go_on(toy_study, tmp_path, cli):
    study = toy_study(**faulty(tmp_path), resources={"cpus": 1})
    study["train"]["max_steps"] = 9
    (tmp_path / "slow").touch()
    process = start("run", write_study(tmp_path, study), cwd=tmp_path)
    wait_until(lambda: steps(tmp_path), process)
    process.send_signal(signal.SIGINT)
    assert "Run the same command to go on" in finish(process, expect=128 + signal.SIGINT)[1]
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


def test_a_hang_up_of_the_whole_group_saves_a_checkpoint_with_nobody_reading(toy_study, tmp_path):
    """`timeout` and a closing terminal signal the command, and then all of its process group."""
    study = toy_study(**faulty(tmp_path), resources={"cpus": 1})
    study["train"]["max_steps"] = 9
    (tmp_path / "slow").touch()
    process = start("run", write_study(tmp_path, study), cwd=tmp_path, start_new_session=True)
    process.stdout.close()
    process.stderr.close()
    wait_until(lambda: steps(tmp_path))
    family = psutil.Process(process.pid).children(recursive=True)
    process.send_signal(signal.SIGHUP)
    os.killpg(process.pid, signal.SIGTERM)
    assert process.wait(120) - 128 in (signal.SIGHUP, signal.SIGTERM)  # Either may arrive first.
    assert len(list(tmp_path.glob("runs/store/checkpoint/*/record.json"))) == 1
    assert not survivors(family)


DYING = """
import ctypes, os, signal, sys
from harness.methods import Baseline

class Dying(Baseline):
    name = "dying"

    def losses(self, batch, layers, step):
        seed = self.setup.seed
        print("printed on seed", seed)
        os.write(2, b"written by C\\\\n")
        ends = [lambda: None, lambda: ctypes.string_at(0), lambda: sys.exit(3), breakpoint]
        [*ends, lambda: os.kill(os.getpid(), signal.SIGKILL)][seed]()
        return super().losses(batch, layers, step)
"""


def test_each_run_has_a_log_and_each_death_its_cause_though_nobody_reads_on(
    toy_study, tmp_path, cli
):
    (tmp_path / "dying.py").write_text(DYING)
    resources = {"cpus": 1, "retries": 0}
    study = toy_study(plugins=["dying.py"], method="dying", seeds=5, resources=resources)
    process = start("run", write_study(tmp_path, study), cwd=tmp_path)
    process.stdout.close()
    assert (
        "failed: dying/2 (SystemExit: the run called sys.exit(3)). Log: " in process.stderr.read()
    )
    assert process.wait() == 1
    status = " ".join(cli("status", "runs/study").split())
    assert (
        "dying/1 (its worker crashed: Segmentation fault). Log: runs/study/logs/dying-seed1.log"
        in status
    )
    assert "dying/3 (NotImplementedError: breakpoint() needs `harness run --local`" in status
    assert "dying/4 (its worker was killed, as happens when memory runs out" in status
    logs = [(tmp_path / f"runs/study/logs/dying-seed{seed}.log").read_text() for seed in range(5)]
    assert all(f"printed on seed {n}\nwritten by C" in log for n, log in enumerate(logs))
    assert 'dying.py", line 12 in <lambda>' in logs[1]
    assert "Traceback" in logs[2]
    assert (tmp_path / "runs/study/report.html").exists()
