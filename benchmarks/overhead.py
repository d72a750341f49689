"""The harness's own time for each run of a study whose runs do next to nothing.

    python -m benchmarks.overhead

Each run takes one step of a one-layer encoder on two questions, and is scored on two more.
"""

import argparse
import json
import tempfile
import time
from pathlib import Path

import transformers

import harness
from harness.cli.progress import Display


def trivial_study(folder, runs):
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "a", "b", "c"]
    sizes = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
    config = transformers.BertConfig(vocab_size=len(words), intermediate_size=8, **sizes)
    transformers.BertModel(config).save_pretrained(folder / "model")
    vocabulary = {word: index for index, word in enumerate(words)}
    transformers.BertTokenizer(vocab=vocabulary).save_pretrained(folder / "model")
    for split, question in (("id_train", "a"), ("id_val", "b")):
        rows = [{"context": "a b c", "id": a, "question": question, "answer": a} for a in "bc"]
        (folder / split).write_text("\n".join(map(json.dumps, rows)))
    data = {split: folder / split for split in ("id_train", "id_val")}
    return {"data": data, "model": folder / "model", "seeds": runs, "train": {"max_steps": 1}}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=1000)
    runs = parser.parse_args().runs
    ends, ended = [], Display.ended

    def timed(display, run):
        ends.append((time.perf_counter(), time.process_time()))
        ended(display, run)

    Display.ended = timed
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        study, began = trivial_study(folder, runs), time.perf_counter()
        results = harness.run(study, folder / "out", store=folder / "store", quiet=True)
        seconds, work = time.perf_counter() - began, results.runs["seconds"].mean()
    print(
        f"{runs} runs in {seconds:.0f} s: {seconds / runs:.3f} s a run, start and report included"
    )
    print(f"a run's own stages: {work:.3f} s")
    for quarter in range(4):
        first, last = ends[quarter * runs // 4], ends[(quarter + 1) * runs // 4 - 1]
        wall, driver = ((b - a) / (runs // 4 - 1) for a, b in zip(first, last, strict=True))
        print(f"quarter {quarter + 1}: {wall:.3f} s a run, and {driver:.4f} s of the driver's CPU")
