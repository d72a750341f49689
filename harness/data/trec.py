"""TREC's question-classification data (Li and Roth, 2002)."""

import os
import re
from collections import deque
from collections.abc import Iterator
from pathlib import Path

from harness.data.downloads import NotFetched, download
from harness.data.readers import Question
from harness.errors import InputError
from harness.store.files import cache_folder

TREC_URL = "https://cogcomp.seas.upenn.edu/Data/QA/QC"
FILES = {"train": "train_5500.label", "test": "TREC_10.label"}


def trec_files(folder: Path | None) -> dict[str, Path]:
    """The training and test file, from `folder` or else downloaded."""
    if folder is None:
        host = os.environ.get("HARNESS_TREC_URL", TREC_URL).rstrip("/")
        try:
            return {
                p: download(f"{host}/{f}", cache_folder() / "trec" / f, _fault)
                for p, f in FILES.items()
            }
        except NotFetched:
            raise NotFetched(
                "The questions have no types, so a classifier must learn them from TREC. `harness "
                "run` or `harness data fetch trec` fetches it, or set question_types.trec."
            ) from None
        except InputError as error:
            raise InputError(f"{error}. Or set question_types.trec to a folder.") from None
    for name in FILES.values():
        if not (folder / name).is_file():
            raise InputError(f"question_types.trec: {folder / name} does not exist.")
    return {part: folder / name for part, name in FILES.items()}


def _fault(path: Path) -> str | None:
    try:
        deque(read_trec(path), maxlen=0)
    except InputError:
        return "it is not a TREC file"
    return None


def read_trec(path: Path) -> Iterator[Question]:
    """Lines of `COARSE:fine question`, as questions with an empty context."""
    lines = path.read_bytes().removeprefix(b"\xef\xbb\xbf").splitlines()
    if not any(map(bytes.strip, lines)):
        raise InputError(f"{path} holds no questions.")
    for number, line in enumerate(lines, 1):
        place = f"{path}, line {number}"
        match line.decode("latin-1").split(maxsplit=1):
            case []:
                continue
            case [label, text] if re.fullmatch(r"[\w-]+:\S+", label):
                yield Question(place, None, "", text.strip(), [], [], "trec", label)
            case _:
                raise InputError(f"{place}: expected `COARSE:fine question`.")


def class_name(label: str, classes: str) -> str:
    """A label such as `ABBR:exp` as a `fine`, `coarse` or `merged` class."""
    name = label if classes == "fine" else label.partition(":")[0]
    return "DESC" if classes == "merged" and name == "ABBR" else name
