import json
import os
import re
import shutil
import sys
from pathlib import Path

import pytest
from hypothesis import settings

from harness.collector import collect_seldom

settings.register_profile("quick", max_examples=60, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")
collect_seldom()


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    os.environ["HARNESS_CACHE"] = str(tmp_path_factory.mktemp("cache"))
    os.environ["COLUMNS"] = "100"


@pytest.fixture(scope="session", autouse=True)
def one_thread():
    """As in a worker, so that results can be compared bit for bit."""
    if torch := sys.modules.get("torch"):
        torch.set_num_threads(1)


@pytest.fixture(scope="session")
def real_data():
    if not (folder := os.environ.get("HARNESS_TEST_DATA")):
        pytest.skip(
            "HARNESS_TEST_DATA does not name a folder of real data: see docs/architecture.md"
        )
    return Path(folder).resolve()


@pytest.fixture(scope="session")
def wordpiece(tmp_path_factory):
    """A real tokenizer, and its file."""
    from transformers import AutoTokenizer

    from tests.support import BERT_TINY

    folder = tmp_path_factory.mktemp("wordpiece")
    tokenizer = AutoTokenizer.from_pretrained(BERT_TINY)
    tokenizer.save_pretrained(folder)
    return tokenizer, folder / "tokenizer.json"


@pytest.fixture(scope="session")
def toy_files(tmp_path_factory):
    """A slice of the demo corpus, and a random encoder that trains on it in milliseconds."""
    import torch
    import transformers

    from harness.data import demo
    from tests.support import toy_config, write_rows

    folder, words = tmp_path_factory.mktemp("toy"), set()
    for split, domain, passages in demo.generate():
        rows = passages[: 20 if split == "id_train" else 5]
        write_rows(folder / "data" / split / f"{domain}.jsonl", rows)
        words.update(re.findall(r"[a-z]+|\d+|[^\w\s]", json.dumps(rows).lower()))
    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *sorted(words)]
    torch.manual_seed(0)
    model = transformers.AutoModel.from_config(toy_config("bert", len(tokens)))
    model.save_pretrained(folder / "model")
    vocabulary = {token: index for index, token in enumerate(tokens)}
    transformers.BertTokenizer(vocab=vocabulary).save_pretrained(folder / "model")
    return folder


@pytest.fixture(scope="session")
def toy_study(toy_files):
    def study(**changes):
        return {
            "data": str(toy_files / "data"),
            "model": str(toy_files / "model"),
            "seeds": 1,
            "windows": {"length": 96, "stride": 16, "question_tokens": 16},
            "train": {"max_steps": 4, "batch_size": 8, "lr": 0.01},
            "adapt": {"epochs": 1, "steps": 2, "support_size": 4},
        } | changes

    return study


@pytest.fixture
def own_data(toy_files, tmp_path):
    return shutil.copytree(toy_files / "data", tmp_path / "data")


@pytest.fixture
def types_in_trec_only(own_data, tmp_path):
    """Moves `own_data`'s types into TREC files in `tmp_path`. Gives them by id and question."""
    from tests.support import write_rows

    truth = {}
    for file in own_data.glob("*/*"):
        rows = [json.loads(line) for line in file.read_text().splitlines()]
        truth |= {(q["id"], q["question"]): q.pop("type") for row in rows for q in row["qas"]}
        write_rows(file, rows)
    for name in ("train_5500.label", "TREC_10.label"):
        (tmp_path / name).write_text("".join(f"{t}:x {q}\n" for (_, q), t in truth.items()))
    return truth


@pytest.fixture
def cli(capsys, monkeypatch, tmp_path):
    """The command line, in this process and in an empty folder. Gives its output and errors."""
    from harness.cli import main

    monkeypatch.chdir(tmp_path)

    def call(*arguments, expect=0):
        monkeypatch.setattr(sys, "argv", ["harness", *map(str, arguments)])
        capsys.readouterr()
        with pytest.raises(SystemExit) as ended:
            main()
        out, err = capsys.readouterr()
        assert (ended.value.code or 0) == expect, out + err
        return out + err if expect else out

    return call


@pytest.fixture
def no_plots(monkeypatch):
    """Drawing them takes longer than a toy study does."""
    monkeypatch.setattr("harness.report.files._plots", lambda d, _: {f.name: "" for f in d.figures})


@pytest.fixture
def short_probes(monkeypatch):
    """Fitting them takes longer than a toy run does."""
    monkeypatch.setattr("harness.training.classifiers._PROBE_STEPS", 20)


@pytest.fixture
def finished(toy_study, tmp_path, monkeypatch):
    """Runs a toy study into runs/toy, with its report."""
    import harness

    def run(**changes):
        monkeypatch.chdir(tmp_path)
        study = toy_study(name="toy", **changes)
        return harness.run(study, local=True, quiet=True)

    return run


@pytest.fixture(scope="session")
def shared_store(tmp_path_factory):
    return tmp_path_factory.mktemp("store")
