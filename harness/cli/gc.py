"""`harness gc`: free the disk that weights and checkpoints take. Scores always stay."""

import re
from collections import defaultdict

from harness.errors import InputError
from harness.store.store import KEY, OWN_NAME, Store

Garbage = dict[str, dict[str, int]]
"""By description: places in the store, with their sizes."""

# Only names that the store makes, since one from release 0.1.0 may share a folder with other files.
# Not the classifier's: trained again it could change a type, and so every friendly run's key.
_GARBAGE = {
    "trained weights": rf"train/{KEY}/{KEY}/weights\.safetensors",
    "adapted weights": rf"adapt/{KEY}/{KEY}/weights\.safetensors",
    "checkpoints": rf"checkpoint/(?P<key>{KEY})/(record\.json|{KEY}/state\.pt)",
    "temporary files": rf"scratch/({OWN_NAME}-\w{{8}}/[^/]+|{OWN_NAME})|locks/{OWN_NAME}",
}


def find_garbage(store: Store, unfinished: bool) -> Garbage:
    """With `unfinished`, also the checkpoints that a stopped run would resume from."""
    if not store.exists():
        raise InputError(f"there is no store at {store.uri}.")
    if store.in_use():
        raise InputError(f"a study is using {store.uri}. Let it end first.")
    files = store.sizes()
    garbage: Garbage = defaultdict(dict)
    for description, pattern in _GARBAGE.items():
        for found in filter(None, map(re.compile(pattern).fullmatch, files)):
            key = found.groupdict().get("key")
            records = (f"{kind}/{key}/record.json" for kind in ("train", "adapt", "classifier"))
            if not key or unfinished or any(record in files for record in records):
                garbage[description][found[0]] = files[found[0]]
    return garbage


def delete_garbage(store: Store, garbage: Garbage) -> None:
    for files in garbage.values():
        for name in files:
            store.delete(name)
