"""From a study's `data` setting to the files of each split."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from harness.data.downloads import hub_file
from harness.data.suites import SUITES, suite_folder
from harness.errors import InputError, unknown
from harness.notes import note
from harness.settings import SPLITS
from harness.store.ledger import LINES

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
_EXTENSIONS = re.compile(
    r"(\.(jsonl?|ndjson|csv|tsv|txt|parquet|arrow|xlsx?|ods|gz))+$", re.IGNORECASE
)
# What file managers, spreadsheets and the course's own code leave beside data.
_CLUTTER = re.compile(
    r"\..*|~\$.*|__\w+|_success|_(common_)?metadata|state\.json|dataset_info\.json|"
    r"(readme|licen[cs]e)(\.md|\.txt)?|thumbs\.db|desktop\.ini|.*\.pt",
    re.IGNORECASE,
)
_BACKUP = re.compile(r".*(~|\.~\d+~|\.(bak|backup|old|orig|save|swp|tmp)\d*)|#.*#", re.IGNORECASE)
_COPY = re.compile(r"^copy of |( ?\(\d+\)|( -)?[ _]copy( \(?\d+\)?)?)$", re.IGNORECASE)
_SHARD = re.compile(r"-\d+-of-(?!0*1$)(\d+)$|(?<=^part)[-_.]\d+.*")


@dataclass(frozen=True)
class Source:
    name: str
    """The domain of its questions, unless they name their own."""
    path: Path
    named: bool = False
    """The study gave the name, so it holds for every question."""

    def __lt__(self, other: "Source") -> bool:
        return (self.name, _numbered(self.path)) < (other.name, _numbered(other.path))


def split_sources(data: str | dict[str, object], base: Path) -> dict[str, list[Source]]:
    """Each split's files. Paths are relative to `base`. Suites and Hub data are fetched."""
    if isinstance(data, dict):
        for split in data.keys() - SPLITS:
            raise unknown("split", split, SPLITS)
        return {s: sorted(sources_of(data[s], base)) for s in SPLITS if data.get(s)}
    folder = suite_folder(data) if is_suite(data, base) else base / Path(data).expanduser()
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


def is_suite(name: str, base: Path) -> bool:
    if name not in SUITES:
        return False
    folder = base / name
    has_files = any(_EXTENSIONS.search(file.name) for file in folder.glob("*"))
    if split_folders(folder) or (has_files and not (folder / LINES).exists()):
        raise InputError(
            f"{name!r} is both a built-in suite and the folder {folder.resolve()}. Write ./{name} "
            "for the folder, or rename the folder to use the suite."
        )
    return True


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
        if path.name in (*SPLITS, *COURSE_FOLDERS.values()):
            _check_link(path)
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
    _check_link(path)
    if not path.exists():
        raise InputError(f"{path} does not exist.")
    if not path.is_dir():
        return [Source(_domain(path), path)]
    if split_folders(path):
        raise InputError(f"{path} holds splits. Name one of their folders.")
    entries = {entry: _domain(entry) for entry in _entries(path)}
    for entry, domain in entries.items():
        if (original := _COPY.sub("", domain)) != domain and original in entries.values():
            raise InputError(f"{entry} looks like a copy of {original}. Move it, or rename it.")
    sources = [Source(domain, file) for entry, domain in entries.items() for file in _files(entry)]
    _check_shards([source.path for source in sources])
    if not sources:
        raise InputError(f"{path} holds no data files.")
    return sorted(sources)


def _numbered(path: Path) -> list[list[str]]:
    """So that `part-2` comes before `part-10`."""
    return [[t.zfill(12) if t.isdigit() else t for t in re.split(r"(\d+)", p)] for p in path.parts]


def _check_shards(files: list[Path]) -> None:
    found = ((file, _SHARD.search(_EXTENSIONS.sub("", file.name))) for file in files)
    sets = Counter(
        (f.parent / _domain(f), int(shard[1])) for f, shard in found if shard and shard[1]
    )
    for (stem, total), count in sets.items():
        if count < total:
            raise InputError(f"{stem} has only {count} of its {total} shards.")


def _domain(path: Path) -> str:
    return _SHARD.sub("", _EXTENSIONS.sub("", path.name))


def _files(path: Path) -> list[Path]:
    """A subfolder is one domain, in as many files as it has."""
    if not path.is_dir():
        return [path]
    if path.resolve() in (parent.resolve() for parent in path.parents):
        raise InputError(f"{path} is a link to a folder that holds it.")
    return [file for entry in _entries(path) for file in _files(entry)]


def _entries(folder: Path) -> Iterator[Path]:
    for path in sorted(folder.iterdir()):
        if _CLUTTER.fullmatch(path.name):
            continue
        if _BACKUP.fullmatch(_EXTENSIONS.sub("", path.name)):
            note(f"{path} looks like a backup, and is ignored.")
        else:
            _check_link(path)
            yield path


def _check_link(path: Path) -> None:
    if path.is_symlink() and not path.exists():
        raise InputError(f"{path} is a link to {path.readlink()}, which does not exist.")
