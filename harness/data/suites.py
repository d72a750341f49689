"""The built-in suites. Each is built once, into a folder of splits."""

import hashlib
import json
import os
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock

from harness.data import demo
from harness.data.downloads import download
from harness.data.formats import read_values
from harness.errors import InputError
from harness.notes import note
from harness.store.files import cache_folder
from harness.store.records import describe_file

Passage = dict[str, Any]
Cuts = Iterator[tuple[str, str, list[Passage]]]
"""A split, a domain and its passages in MRQA's form."""

MRQA_URL = "https://s3.us-east-2.amazonaws.com/mrqa/release/v2"
_BIOASQ_URL = "http://participants-area.bioasq.org/MRQA2019/"
"""Its makers host it themselves."""
TRAINING_QUESTIONS = 50_000
_IN_DOMAIN = {"squad": "SQuAD", "newsqa": "NewsQA", "nat_questions": "NaturalQuestionsShort"}
_MD5 = {
    "train/SQuAD": "efd6a551d2697c20a694e933210489f8",
    "train/NewsQA": "182f4e977b849cb1dbfb796030b91444",
    "train/NaturalQuestionsShort": "e27d27bf7c49eb5ead43cef3f41de6be",
    "dev/SQuAD": "05f3f16c5c31ba8e46ff5fa80647ac46",
    "dev/NewsQA": "5c188c92a84ddffe2ab590ac7598bde2",
    "dev/NaturalQuestionsShort": "c0347eebbca02d10d1b07b9a64efe61d",
    "dev/DuoRC.ParaphraseRC": "b325c0ad2fa10e699136561ee70c5ddd",
    "train/TriviaQA-web": "e18f586152612a9358c22f5536bfd32a",
    "train/SearchQA": "612245315e6e7c4d8446e5fcc3dc1086",
    "train/HotpotQA": "d212c7b3fc949bd0dc47d124e8c34907",
    "dev/TriviaQA-web": "5c9fdc633dfe196f1b428c81205fd82f",
    "dev/SearchQA": "9217ad3f6925c384702f2a4e6d520c38",
    "dev/HotpotQA": "125a96846c830381a8acff110ff6bd84",
    "dev/DROP": "070eb2ac92d2b2fc1b99abeda97ac37a",
    "dev/TextbookQA": "8b52d21381d841f8985839ec41a6c7f7",
    "dev/BioASQ": "70752a39beb826a022ab21353cb66e54",
    "dev/RACE": "ba8063647955bbb3ba63e9b17d82e815",
    "dev/RelationExtraction": "266be75954fcb31b9dbfa9be7a61f088",
}
"""As the shared task's README gives them."""
# The course took consecutive passages of MRQA's dev files: so many to train, so many to validate.
_OUT_OF_DOMAIN = {
    "duorc": ("DuoRC.ParaphraseRC", 12, 18),
    "race": ("RACE", 109, 113),
    "relation_extraction": ("RelationExtraction", 127, 128),
}


def _robustqa() -> Cuts:
    for domain, (name, train, val) in _OUT_OF_DOMAIN.items():
        passages = _mrqa("dev", name)
        yield "ood_train", domain, passages[:train]
        yield "ood_val", domain, passages[train : train + val]
        yield "ood_test", domain, passages[train + val :]
    for domain, name in _IN_DOMAIN.items():
        yield "id_val", domain, _mrqa("dev", name)
        yield "id_train", domain, _draw(_mrqa("train", name), TRAINING_QUESTIONS)


def _whole_mrqa() -> Cuts:
    new = {domain: name for domain, (name, _, _) in _OUT_OF_DOMAIN.items()}
    for domain, name in (
        new | {"bioasq": "BioASQ", "drop": "DROP", "textbookqa": "TextbookQA"}
    ).items():
        yield "ood_test", domain, _mrqa("dev", name)
    further = {"triviaqa": "TriviaQA-web", "searchqa": "SearchQA", "hotpotqa": "HotpotQA"}
    for domain, name in (_IN_DOMAIN | further).items():
        yield "id_val", domain, _mrqa("dev", name)
        yield "id_train", domain, _mrqa("train", name)


def _mrqa(split: str, name: str) -> list[Passage]:
    file = f"{split}/{name}.jsonl.gz"
    host = os.environ.get("HARNESS_MRQA_URL", MRQA_URL).rstrip("/")
    kept = ("qid", "question", "answers", "detected_answers")
    passages: list[Passage] = []

    def fault(path: Path) -> str | None:
        try:
            passages[:] = [
                {"context": row["context"], "qas": [{k: q[k] for k in kept} for q in row["qas"]]}
                for _, row in read_values(path)
                if "header" not in row
            ]
        except (InputError, KeyError, TypeError):
            return "it is not an MRQA file"
        with path.open("rb") as stream:
            digest = hashlib.file_digest(stream, lambda: hashlib.md5(usedforsecurity=False))
        if digest.hexdigest() == _MD5[f"{split}/{name}"]:
            return None
        if host == MRQA_URL:
            return "its MD5 is not the one that MRQA published"
        # A mirror may well hold another release, or have compressed it again.
        note(f"{host}/{file} does not have the MD5 that MRQA published.")
        return None

    url = _BIOASQ_URL if (name, host) == ("BioASQ", MRQA_URL) else f"{host}/{file}"
    download(url, cache_folder() / "mrqa" / file, fault)
    return passages


def _draw(passages: list[Passage], questions: int) -> list[Passage]:
    """Whole passages at random, up to exactly this many questions."""
    drawn = []
    # NumPy keeps this older generator's output the same in every release.
    for index in np.random.RandomState(0).permutation(len(passages)):
        if not questions:
            break
        drawn.append(passages[index] | {"qas": passages[index]["qas"][:questions]})
        questions -= len(drawn[-1]["qas"])
    return drawn


SUITES: dict[str, Callable[[], Cuts]] = {
    "robustqa": _robustqa,
    "mrqa": _whole_mrqa,
    "demo": demo.generate,
}


def suite_folder(name: str) -> Path:
    """The suite's folder, built first if need be."""
    version = f"-{describe_file(Path(demo.__file__)).digest[:8]}" if name == "demo" else ""
    folder = cache_folder() / "suites" / f"{name}{version}"
    with FileLock(folder.with_suffix(".lock")):
        if not folder.exists():
            with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
                for split, domain, passages in SUITES[name]():
                    file = Path(scratch, name, split, f"{domain}.jsonl")
                    file.parent.mkdir(parents=True, exist_ok=True)
                    with file.open("w", encoding="utf-8") as stream:
                        stream.writelines(json.dumps(passage) + "\n" for passage in passages)
                Path(scratch, name).rename(folder)
    return folder
