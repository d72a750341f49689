"""A whole study, from the command to its table, beside Trainer.hyperparameter_search on Ray.

    python -m benchmarks.study FOLDER

FOLDER has the course's layout. Both run the adversarial method with BERT-tiny, for 2 λ by 3 seeds
by 3 adaptation rates, one trial a core, and score ood_val. Each starts cold, in its own process.
"""

import json
import subprocess
import sys
import tempfile
import time
from argparse import ArgumentParser, RawTextHelpFormatter
from pathlib import Path

MODEL, LR = "google/bert_uncased_L-2_H-128_A-2", 1e-3
LAMBDAS, SEEDS, RATES = [0.1, 0.5], [0, 1, 2], [1e-4, 3e-4, 1e-3]
FOLDERS = {"id_train": "indomain_train", "ood_train": "oodomain_train", "ood_val": "oodomain_val"}


def our_study(given):
    return {
        "data": {split: str(given.data.resolve() / name) for split, name in FOLDERS.items()},
        "model": MODEL,
        "seeds": SEEDS,
        "method": "adversarial",
        "lambda_adv": {"grid": LAMBDAS},
        "train": {"max_steps": given.steps, "lr": LR},
        "adapt": {"epochs": given.epochs, "lr": {"grid": RATES}},
    }


def main(given, scratch):
    (scratch / "study.yaml").write_text(json.dumps(our_study(given)))
    ours = ["harness", "run", scratch / "study.yaml", "--out", scratch / "out", "--store"]
    stock = ["benchmarks.stock_study", given.data, given.steps, given.epochs]
    seconds = {}
    for name, command in {"ours": ours, "tuned": stock}.items():
        began = time.perf_counter()
        subprocess.run([sys.executable, "-m", *map(str, command), scratch / name], check=True)
        seconds[name] = time.perf_counter() - began
    for name, value in seconds.items():
        print(f"{name:8} {value:7.1f} s {value / seconds['ours']:5.2f}×")


if __name__ == "__main__":
    parser = ArgumentParser(description=__doc__, formatter_class=RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--steps", type=int, default=50, help="of training")
    parser.add_argument("--epochs", type=float, default=0.25, help="of adaptation")
    with tempfile.TemporaryDirectory() as folder:
        main(parser.parse_args(), Path(folder))
