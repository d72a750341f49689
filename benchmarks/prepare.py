"""Time and memory to prepare a large training set, and to find it in the store afterwards.

    python -m benchmarks.prepare FOLDER --questions 150000

FOLDER holds SQuAD-style files. Each is repeated, under new ids and with changed passages, until
the domains have equal shares of that many questions.
"""

import argparse
import itertools
import json
import multiprocessing
import resource
import tempfile
import time
from pathlib import Path

from harness.data.sources import sources_of
from harness.engine.cache import StageCache
from harness.model.pretrained import Pretrained
from harness.stages.data import QuestionsStage, TokensStage
from harness.stages.encoder import EncoderStage
from harness.store.store import Store


def enlarge(source, target, questions):
    paragraphs = [p for a in json.loads(source.read_bytes())["data"] for p in a["paragraphs"]]
    with target.open("w") as file:
        file.write('{"data": [{"paragraphs": [')
        for number, paragraph in enumerate(itertools.cycle(paragraphs)):
            qas = [q | {"id": f"{q['id']}-{number}"} for q in paragraph["qas"][:questions]]
            file.write(json.dumps({"context": f"{paragraph['context']} {number}", "qas": qas}))
            if not (questions := questions - len(qas)):
                break
            file.write(",")
        file.write("]}]}")


def store_encoder(folder, model):
    return StageCache(Store(folder / "store")).prepare(EncoderStage(Pretrained.find(model, Path())))


def prepare(folder, encoder):
    began, cache = time.perf_counter(), StageCache(Store(folder / "store"))
    questions = cache.prepare(QuestionsStage(sources_of("data", folder)))
    tokens = cache.prepare(TokensStage(questions, encoder))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    count = tokens.files["passage_ids.i32"].size // 4
    return f"{time.perf_counter() - began:.1f} s, {peak:.2f} GB, {count:,} passage tokens"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--questions", type=int, default=150_000)
    parser.add_argument("--model", default="distilbert/distilbert-base-uncased")
    given = parser.parse_args()
    # A new process for each part, so that each has its own peak memory.
    processes = multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1)
    with tempfile.TemporaryDirectory() as scratch, processes:
        folder, files = Path(scratch), sorted(given.folder.iterdir())
        (folder / "data").mkdir()
        for file in files:
            enlarge(file, folder / "data" / file.name, given.questions // len(files))
        encoder = processes.apply(store_encoder, (folder, given.model))
        for when in ("first", "from the store"):
            print(f"{when}: {processes.apply(prepare, (folder, encoder))}", flush=True)
