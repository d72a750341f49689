"""A plug-in whose runs fail on demand, and a way to kill a study at random moments.

`python -m tests.faults KILLS FOLDER` is the long form of the test that uses these.
"""

import random
import signal
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil

from harness.store.ledger import Ledger
from tests.support import finish, start, wait_until

PLUGIN = '''
import os, time
from dataclasses import dataclass
from pathlib import Path
import ray, torch
from harness.methods import Losses
from harness.methods.discriminators import FriendlyKL, FriendlyOptions

class Faulty(FriendlyKL):
    """Friendly-KL, steered by files in the folder `notes`, where it also logs its steps."""
    name = "faulty"

    @dataclass(frozen=True, kw_only=True)
    class Options(FriendlyOptions):
        notes: str = ""

    def losses(self, batch, layers, step):
        notes, seed = Path(self.options.notes), self.setup.seed
        if ray.is_initialized():
            context = ray.get_runtime_context()
            share = context.get_assigned_resources().get("GPU", 1)
            gpus = ",".join(map(str, ray.get_gpu_ids())) or "-"
            with (notes / "steps").open("a") as log:
                print(seed, step, os.getpid(), context.get_node_id(), gpus, share, file=log)
            if (notes / f"memory-{seed}").exists() and share < 1:
                raise torch.OutOfMemoryError("out of memory")
        if (notes / f"raise-{seed}").exists():
            raise ValueError("a [bold]fault")
        if step == 2 and (notes / "slow").exists():
            time.sleep(1.1)  # Long enough for the worker to report, and to hear of a stop.
        while step == 3 and (notes / "hold").exists():
            time.sleep(0.02)
        losses = super().losses(batch, layers, step)
        if (notes / f"nan-{seed}").exists():
            return Losses(losses.objective * torch.nan, losses.qa)
        return losses
'''


def faulty(folder):
    """The settings that make a study use the plug-in."""
    (folder / "faulty.py").write_text(PLUGIN)
    return {"plugins": [str(folder / "faulty.py")], "method": "faulty", "notes": str(folder)}


def steps(folder):
    """Each step that a worker began: its seed, step, process, node, GPUs and share of a GPU."""
    lines = (folder / "steps").read_text().splitlines() if (folder / "steps").exists() else []
    return [(int(s), int(n), int(p), *rest) for s, n, p, *rest in map(str.split, lines)]


def survivors(family):
    alive = psutil.wait_procs(family, 20)[1]
    return [p.name() for p in alive if p.status() != "zombie"]


def run_with_kills(arguments, folder, victims, draws, at_most=0.5):
    """Run a study to its end, killing each of `victims`, a driver or a worker, at a random moment.

    Returns what the store was writing at each kill.
    """
    process, moments, finished = start(*arguments, cwd=folder), [], {}
    for victim in victims:
        seen = len(steps(folder))
        wait_until(lambda: len(steps(folder)) > seen, process)  # noqa: B023
        time.sleep(draws.uniform(0, at_most))
        family = psutil.Process(process.pid).children(recursive=True)
        moments.append({path.name.split("-")[0] for path in folder.glob("runs/store/scratch/*")})
        with suppress(psutil.NoSuchProcess):
            psutil.Process(process.pid if victim == "driver" else steps(folder)[-1][2]).kill()
        if victim == "driver":
            finish(process, expect=-signal.SIGKILL)
            assert not (left := survivors(family)), left
            runs = Ledger(folder / "runs/study").entries()[0]
            finished |= {run.run: run.stages for run in runs if run.status == "done"}
            for leftover in folder.glob("runs/store/scratch/*"):
                leftover.rename(folder / f"left-{leftover.name}")
            process = start(*arguments, cwd=folder)
    finish(process)
    final = {run.run: run.stages for run in Ledger(folder / "runs/study").entries()[0]}
    # A stage that was computed a second time would show another duration.
    assert {name: final[name] for name in finished} == finished
    return moments


def main(kills, folder):
    from collections import Counter

    from tests.support import BERT_TINY, LocalStudy, write_study

    folder.mkdir(parents=True)
    study = faulty(folder) | {
        "data": "demo",
        "model": BERT_TINY,
        "seeds": 2 + kills // 8,
        "train": {"max_steps": 20, "eval_every": 8, "lr": 1e-3},
        "adapt": {"epochs": 2},
        "arms": {"fixed": {}, "searched": {"lambda_adv": {"log_uniform": [0.01, 1]}}},
        "search": {"configs": 2 + kills // 8, "seeds": 2, "sampler": "random", "racing": False},
        "resources": {"cpus": 1, "retries": kills, "checkpoint_seconds": 0.3},
    }
    draws = random.Random(0)
    victims = [draws.choice(["driver", "worker"]) for _ in range(kills)]
    moments = run_with_kills(["run", write_study(folder, study)], folder, victims, draws, 3.0)
    found = {run.run: run.stages for run in Ledger(folder / "runs/study").entries()[0]}
    expected = LocalStudy(study, folder / "undisturbed").run().runs
    same = sum(digests(found[name]) == digests(run.stages) for name, run in expected.items())
    print(Counter(victims), Counter(kind for moment in moments for kind in moment))
    print(f"{same} of {len(expected)} runs equal the undisturbed study's in every stage")


def digests(stages):
    return {role: record.digest for role, record in stages.items()}


if __name__ == "__main__":
    import torch

    torch.set_num_threads(1)
    main(int(sys.argv[1]), Path(sys.argv[2]).resolve())
