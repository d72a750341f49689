"""How long the commands keep a user waiting when there is next to nothing to compute.

    python -m benchmarks.waiting

Each figure is the best of three, from a cold process unless it says otherwise.
"""

import json
import subprocess
import sys
import tempfile
from itertools import count
from pathlib import Path

import harness
from benchmarks.overhead import trivial_study
from harness.doctor.timing import timed


def command(folder, *words):
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    subprocess.run([sys.executable, "-m", "harness", *words], cwd=folder, check=True, **quiet)


def main(folder):
    study, fresh = trivial_study(folder, 1), map(str, count())
    many = study | {"train": {"max_steps": 1, "lr": {"grid": [n / 1e6 for n in range(1, 2001)]}}}
    for name, content in {"one.yaml": study, "many.yaml": many}.items():
        (folder / name).write_text(json.dumps(content, default=str))

    def anew(*more):
        name = next(fresh)
        command(folder, "run", "one.yaml", "--out", name, "--store", f"{name}-store", *more)

    def again():
        name = next(fresh)
        harness.run(study, folder / name, store=folder / f"{name}-store", local=True, quiet=True)

    for name, work in {
        "--help": lambda: command(folder, "--help"),
        "run, one trivial run on Ray": anew,
        "the same with --local": lambda: anew("--local"),
        "the same, as a further call in one process": again,
        "run, when all is stored": lambda: command(folder, "run", "one.yaml", "--out", "0"),
        "status": lambda: command(folder, "status", "0"),
        "plan demo": lambda: command(folder, "plan", "demo"),
        "plan, 2,000 arms": lambda: command(folder, "plan", "many.yaml"),
    }.items():
        print(f"{name:44} {min(timed(work) for _ in range(3)):5.1f} s", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
