"""Reference numbers for every built-in way of training, and the declaration that goes with them.

After editing a file under harness/model, harness/methods or harness/training, run

    python -m tests.stages.numerics           if no number is meant to change
    python -m tests.stages.numerics FILE...   if they are, naming the files, as `methods/maml.py`

The first only renews the fingerprints. The second also raises those files' versions, so that users
are asked about the models that they have stored, and writes the new numbers.
"""

import json
import sys
from pathlib import Path

import torch

from harness.methods.registry import methods
from harness.model.batch import Batch
from harness.model.decoding import predict_spans
from harness.model.hardware import CPU
from harness.settings import Train
from harness.stages.code import DECLARED, file_fingerprint, numerical_files
from harness.training.adaptation import adapt_heads, finetuner, support_sets
from tests.support import toy_method, toy_model, toy_windows, trained

REFERENCE = Path(__file__).with_name("numerics.json")
RECIPE = {"warmup": 0.3, "clip": 1.0, "weight_decay": 0.1, "balanced": True, "average": 0.5}


def outputs(model):
    """Logits, and not weights, in which Adam magnifies the rounding of gradients near zero."""
    with torch.no_grad():
        logits = model.eval()(Batch(toy_windows()[:1], CPU))[:6]
    return (logits - logits.mean(dim=0)).flatten().tolist()


def numbers():
    found = {name: outputs(trained(toy_method(name)).model) for name in methods()}
    found["recycled"] = outputs(trained(toy_method("maml-linear", support="recycled")).model)
    found["recipe"] = outputs(trained(toy_method("baseline"), **RECIPE).model)
    for family in ("bert", "roberta", "albert"):
        found[family] = outputs(trained(toy_method("baseline", toy_model(family=family))).model)
    model, windows = toy_model(), toy_windows()
    found["decoded"] = predict_spans(model, windows)[:8].flatten().tolist()
    heads = adapt_heads(model, support_sets(windows, None, 4, 0), 3, 0.1, lambda tokens: None)
    found["head"] = heads["a"]["out.weight"][0, :8].tolist()
    list(finetuner(model, windows, Train(epochs=0.5, lr=0.01), 0, None).run())
    return found | {"finetune": outputs(model)}


def fingerprints():
    return {f: file_fingerprint(f) for f in numerical_files("model", "methods", "training")}


def write(path, mapping):
    lines = (f" {json.dumps(name)}: {json.dumps(value)}" for name, value in mapping.items())
    path.write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    before, changed = json.loads(DECLARED.read_bytes()), set(sys.argv[1:])
    if unknown := changed - fingerprints().keys():
        sys.exit(f"These are not among the files of {DECLARED}: {', '.join(unknown)}")
    versions = {file: before.get(file, [1])[0] + (file in changed) for file in fingerprints()}
    write(DECLARED, {file: [versions[file], found] for file, found in fingerprints().items()})
    if changed or not REFERENCE.exists():
        write(REFERENCE, {name: [round(x, 5) for x in row] for name, row in numbers().items()})
