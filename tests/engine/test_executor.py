"""The local executor, with the logs and the retry policy that both executors have."""

import os
import subprocess
import sys
from dataclasses import replace

import pytest

import harness
from tests.support import LocalStudy, write_study

FAILING = """
from pathlib import Path
from harness.methods import Baseline

class Failing(Baseline):
    name = "failing"

    def losses(self, batch, layers, step):
        print("step", step)
        {}
        return super().losses(batch, layers, step)
"""


def failing(folder, statement):
    (folder / "failing.py").write_text(FAILING.format(statement))
    return {"plugins": [str(folder / "failing.py")], "method": "failing"}


@pytest.mark.parametrize(
    ("statement", "tries"),
    [
        ("batch.idz", 1),
        ("layers[-1] @ layers[-1]", 2),
        ("raise ConnectionError('the store is away')", 3),
    ],
)
def test_an_error_is_tried_again_only_while_that_could_help(
    statement, tries, toy_study, cli, tmp_path
):
    study = write_study(tmp_path, toy_study(**failing(tmp_path, statement)))
    output = cli("run", study, "--local", expect=1)
    log = (tmp_path / "runs/study/logs/failing-seed0.log").read_text()
    assert log.count("step 0\n") == log.count("Traceback") == output.count("step 0\n") == tries
    assert (
        f"failed: failing/0 ({log.splitlines()[-1]}). Log: runs/study/logs/failing-seed0.log"
        in output
    )


def test_breakpoint_stops_in_the_method(toy_study, tmp_path):
    write_study(tmp_path, toy_study(**failing(tmp_path, "step or breakpoint()")))
    command = [sys.executable, "-m", "harness", "run", "study.yaml", "--local"]
    typed = "p 'windows:', len(batch.windows)\ncontinue\n"
    env = os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}
    done = subprocess.run(
        command, cwd=tmp_path, env=env, input=typed, text=True, capture_output=True
    )
    assert (done.returncode, "('windows:', 8)" in done.stdout) == (0, True), done.stdout
    assert "ray" not in {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}


def test_a_run_that_hangs_gets_a_warning_and_its_place_in_the_log(
    toy_study, tmp_path, capsys, monkeypatch
):
    for module in ("engine.worker", "cli.progress"):
        monkeypatch.setattr(f"harness.{module}.stall_seconds", lambda longest: 1)
    monkeypatch.setattr("harness.engine.executor._WATCH_SECONDS", 0.05)
    progress = tmp_path / "out/progress.json"
    is_told = f"(p := Path({str(progress)!r})).exists() and 'stalled' in p.read_text()"
    hang = f"while not ({is_told}): __import__('time').sleep(0.6)"
    harness.run(
        toy_study(**failing(tmp_path, hang)), tmp_path / "out", store=tmp_path / "s", local=True
    )
    assert "warning: failing/0 has made no progress" in capsys.readouterr().err
    assert "Timeout" in (tmp_path / "out/logs/failing-seed0.log").read_text()


def test_a_log_that_a_worker_cannot_see_is_passed_on(toy_study, tmp_path, monkeypatch):
    study = LocalStudy(toy_study(**failing(tmp_path, "pass")), tmp_path)
    task = study.executor._task
    monkeypatch.setattr(
        study.executor, "_task", lambda run: replace(task(run), log=tmp_path / "no")
    )
    study.run()
    assert "step 3" in (tmp_path / "logs/failing-seed0.log").read_text()
