"""Each feature's seconds through the command line and through Python, small and at ten times that.

    python -m benchmarks.features [on_much_data] [on_many_runs] [tuning]

The encoder is tiny and takes one step, so the time is the harness's own. At size 1, the data has
1,500 questions for each of 4 domains. A study that trains has 40, and its runs grow instead.
"""

import json
import random
import sys
import tempfile
from pathlib import Path

import polars as pl

import harness
from benchmarks.overhead import trivial_study
from benchmarks.waiting import command
from harness.doctor.timing import timed

DOMAINS, SIZES = ("a", "b", "c", "new"), (1, 10)


def questions(domain, count):
    """Five to a passage."""
    draws, rows = random.Random(domain), []
    for n in range(count):
        if n % 5 == 0:
            words = [f"w{draws.randrange(10**6)}" for _ in range(100)]
        asked = {"id": f"{domain}{n}", "question": f"What is {domain} {n}?"}
        rows.append(asked | {"context": " ".join(words), "answer": draws.choice(words)})
    return pl.DataFrame(rows)


def split_data(folder, count):
    (folder / "raw").mkdir(parents=True)
    for domain in DOMAINS:
        questions(domain, count).write_csv(folder / "raw" / f"{domain}.csv")
    return timed(lambda: command(folder, "data", "split", "raw", "--out", "data", "--ood", "new"))


def run_both_ways(folder, name, study):
    (folder / f"{name}.yaml").write_text(json.dumps(study, default=str))
    places = "--out", name, "--store", f"{name}-store"
    out, store = folder / f"{name}-python", folder / f"{name}-python-store"
    return (
        timed(lambda: command(folder, "run", f"{name}.yaml", "--local", *places)),
        timed(lambda: harness.run(study, out, store=store, local=True, quiet=True)),
    )


def on_much_data(folder, size):
    yield "data split", (split_data(folder, 1500 * size), None)
    frame, draws = questions("new", 1500 * size), random.Random(0)
    frame.write_csv(folder / "new.csv")
    for name in (f"{arm}-{seed}.json" for arm in "xyz" for seed in range(5)):
        answers = {id: draws.choice([answer, "w"]) for id, answer in frame["id", "answer"].rows()}
        (folder / name).write_text(json.dumps(answers))
    arms = {arm: {"predictions": folder / f"{arm}-{{seed}}.json"} for arm in "xyz"}
    study = {"data": {"ood_test": folder / "new.csv"}, "arms": arms}
    yield "15 files of predictions", run_both_ways(folder, "files", study)
    study = study | {"data": {"ood_test": frame}}
    places = {"out": folder / "frame", "store": folder / "frame-store"}
    yield "the same, on a frame", (None, timed(lambda: harness.run(study, quiet=True, **places)))

    def compare(out):
        answers = harness.load_results(folder / out).answers.filter(stage="zero_shot")
        harness.compare(answers, "x", "y")

    def both_compares(out):
        return timed(lambda: command(folder, "compare", out, "x", "y")), timed(lambda: compare(out))

    yield "compare", both_compares("files")
    yield "show", (timed(lambda: command(folder, "show", "files", "x/0", "--against", "y")), None)
    yield "publish", (timed(lambda: command(folder, "report", "files", "--publish", "copy")), None)
    yield "compare, on the copy", both_compares("copy")


def on_many_runs(folder, size):
    split_data(folder, 40)
    study = trivial_study(folder, 3 * size) | {"data": folder / "data", "adapt": {"epochs": 1}}
    rates = {"arms": {"x": {}, "y": {"train.lr": 0.1}}}
    changes = {
        "seeds.max 6": rates | {"seeds": {"max": 6 * size}, "margin": 0.01},
        "4 repeats of 3 seeds": {"adapt": {"epochs": 1, "repeats": 4}},
        "holdout, 3 seeds": {"holdout": "each"},
        "3 shots, 3 seeds": {"adapt": {"epochs": 1, "shots": {"grid": [0, 1, 2]}}},
        "search of 30 runs": {
            "seeds": 3,
            "adapt": {"epochs": 1, "lr": {"log_uniform": [1e-3, 1]}},
            "search": {"runs": 30 * size},
        },
    }
    for place, (name, change) in enumerate(changes.items()):
        yield name, run_both_ways(folder, f"study{place}", study | change)


def tuning(folder, size):
    def score(params, seed):
        return random.Random(f"{params}{seed}").gauss(-sum(x * x for x in params.values()), 0.1)

    space = {name: {"uniform": [-1, 1]} for name in "xyz"}
    yield "harness.tune, 50 runs", (None, timed(lambda: harness.tune(score, space, runs=50 * size)))


if __name__ == "__main__":
    print(f"{'seconds':28} {'size':>4} {'command':>8} {'Python':>8}")
    for group in (on_much_data, on_many_runs, tuning):
        for size in SIZES if group.__name__ in sys.argv or not sys.argv[1:] else ():
            with tempfile.TemporaryDirectory() as scratch:
                for name, both in group(Path(scratch), size):
                    cells = (f"{seconds:8.1f}" if seconds else " " * 8 for seconds in both)
                    print(f"{name:28} {size:4}", *cells, flush=True)
