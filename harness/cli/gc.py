"""`harness gc`: free the disk that weights and checkpoints take. Scores always stay."""

from collections import defaultdict

from harness.errors import InputError
from harness.store.records import is_bulky
from harness.store.store import Store

Garbage = dict[str, dict[str, int]]
"""By description: places in the store, with their sizes."""

# Not the classifier's: trained again it could change a type, and so every friendly run's key.
_WEIGHTS = {"train": "trained", "adapt": "adapted"}


def find_garbage(store: Store, unfinished: bool) -> Garbage:
    """With `unfinished`, also the checkpoints that a stopped run would resume from."""
    if not store.exists():
        raise InputError(f"there is no store at {store.uri}.")
    if store.in_use():
        raise InputError(f"a study is using {store.uri}. Let it end first.")
    files = store.sizes("")
    finished = {name.split("/")[1] for name in files if _is_result(name)}
    garbage: Garbage = defaultdict(dict)
    for name, size in files.items():
        kind, key, *_ = [*name.split("/"), ""]
        if kind in _WEIGHTS and is_bulky(name):
            garbage[f"{_WEIGHTS[kind]} weights"][name] = size
        elif kind == "checkpoint" and (unfinished or key in finished):
            garbage["checkpoints"][name] = size
        elif kind in ("scratch", "locks"):
            garbage["temporary files"][name] = size
    return garbage


def _is_result(name: str) -> bool:
    return name.endswith("/record.json") and not name.startswith("checkpoint/")


def delete_garbage(store: Store, garbage: Garbage) -> None:
    for files in garbage.values():
        for name in files:
            store.delete(name)
