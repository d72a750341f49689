"""From a study's `data` setting to the files of each split."""

import re
from dataclasses import dataclass
from pathlib import Path

from harness.data.downloads import hub_file
from harness.data.suites import SUITES, suite_folder
from harness.errors import InputError, unknown
from harness.settings import SPLITS

COURSE_FOLDERS = {
    "id_train": "indomain_train",
    "id_val": "indomain_val",
    "ood_train": "oodomain_train",
    "ood_val": "oodomain_val",
    "ood_test": "oodomain_test",
}
_SPLIT_WORDS = {"indomain": "id", "oodomain": "ood", "training": "train"}
_SPLIT_WORDS |= dict.fromkeys(("dev", "valid", "validation"), "val")
_MAPPING = "To name single files, give a mapping such as {id_train: FILE, ood_val: FILE}."
_EXTENSIONS = re.compile(r"(\.(jsonl?|ndjson|csv|tsv|txt|parquet|gz))+$", re.IGNORECASE)
# What file managers, spreadsheets and the course's own code leave beside data.
_CLUTTER = re.compile(
    r"\..*|~\$.*|(readme|licen[cs]e)(\.md|\.txt)?|thumbs\.db|desktop\.ini|.*\.pt", re.IGNORECASE
)


@dataclass(frozen=True, order=True)
class Source:
    name: str
    """The domain of its questions, unless they name their own."""
    path: Path
    named: bool = False
    """The study gave the name, so it holds for every question."""


def split_sources(data: str | dict[str, object], base: Path) -> dict[str, list[Source]]:
    """Each split's files. Paths are relative to `base`. Suites and Hub data are fetched."""
    if isinstance(data, dict):
        for split in data.keys() - SPLITS:
            raise unknown("split", split, SPLITS)
        return {s: sorted(sources_of(data[s], base)) for s in SPLITS if data.get(s)}
    folder = suite_folder(data) if data in SUITES else base / Path(data).expanduser()
    if not folder.is_dir():
        raise InputError(
            f"data: {folder} is not a folder, and {data!r} is not a suite ({', '.join(SUITES)}). "
            + _MAPPING
        )
    if not (splits := split_folders(folder)):
        raise InputError(
            f"data: {folder} needs a subfolder for each split ({', '.join(SPLITS)}), with a file "
            f"for each domain. {_MAPPING}"
        )
    _check_strays(folder, splits)
    return {split: sorted(sources_of(str(path), Path())) for split, path in splits.items()}


def split_folders(folder: Path) -> dict[str, Path]:
    """The splits of a folder in the course's layout, which may also use the splits' own names."""
    return {
        split: folder / name
        for split, course_name in COURSE_FOLDERS.items()
        for name in (split, course_name)
        if (folder / name).is_dir()
    }


def _check_strays(folder: Path, splits: dict[str, Path]) -> None:
    """Left out in silence, a misnamed `ood_test` would put `ood_val` in the tables."""
    for path in sorted(set(folder.iterdir()).difference(splits.values())):
        if path.name in splits:
            raise InputError(f"data: {path} and {splits[path.name]} name the same split.")
        words = {_SPLIT_WORDS.get(word, word) for word in re.findall("[a-z]+", path.name.lower())}
        sides = words & {"id", "ood"} or {"id", "ood"}
        meant = {f"{side}_{word}" for side in sides for word in words}
        meant.update(split for split in SPLITS if split.replace("_", "") in words)
        missing = [split for split in SPLITS if split in meant and split not in splits]
        if missing and (path.is_dir() or _EXTENSIONS.search(path.name)):
            raise InputError(
                f"data: {path} would be left out. If it is {missing[-1]}, that must be a "
                f"subfolder of this very name; if not, move it away. {_MAPPING}"
            )


def sources_of(given: object, base: Path) -> list[Source]:
    """A file, a folder of files, a Hub data set, or a list or a mapping by domain of those."""
    if isinstance(given, list):
        return [source for item in given for source in sources_of(item, base)]
    if isinstance(given, dict) and "hub" in given:
        return [Source(Path(str(given["hub"])).name, hub_file(given, base))]
    if isinstance(given, dict):
        return [
            Source(str(name), source.path, named=True)
            for name, item in given.items()
            for source in sources_of(item, base)
        ]
    if not isinstance(given, str):
        raise InputError(f"data: expected a path, not {given!r}.")
    path = base / Path(given).expanduser()
    if not path.exists():
        raise InputError(f"{path} does not exist.")
    files = [path]
    if path.is_dir():
        files = sorted(f for f in path.iterdir() if f.is_file() and not _CLUTTER.fullmatch(f.name))
    if not files:
        hint = " Name one of its splits' folders." * bool(split_folders(path))
        raise InputError(f"{path} holds no data files.{hint}")
    return [Source(_EXTENSIONS.sub("", file.name), file) for file in files]
