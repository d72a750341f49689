"""Everything that is fetched from elsewhere, kept in the user's cache."""

import shutil
import urllib.request
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from http.client import HTTPException
from pathlib import Path
from typing import Any
from urllib.error import URLError

from harness.errors import InputError, unknown
from harness.store.files import cache_folder, replacing
from harness.store.records import content_key

_HUB_KEYS = ("hub", "split", "config", "revision", "subset")
_TRIES = 3
_may_fetch = ContextVar("may_fetch", default=True)


class NotFetched(Exception):
    """Data would have to be downloaded, inside `without_fetching`. It says how to get it."""


@contextmanager
def without_fetching() -> Iterator[None]:
    token = _may_fetch.set(False)
    try:
        yield
    finally:
        _may_fetch.reset(token)


def download(url: str, target: Path, fault: Callable[[Path], str | None]) -> Path:
    """Fetch `url`, unless `target` is there already. `fault` says what is wrong with a file."""
    if target.exists() and not fault(target):
        return target
    if not _may_fetch.get():
        raise NotFetched(f"`harness run` or `harness data fetch SUITE` fetches {url}")
    for tries_left in reversed(range(_TRIES)):
        try:
            with replacing(target) as draft, urllib.request.urlopen(url, timeout=60) as response:
                with draft.open("wb") as file:
                    shutil.copyfileobj(response, file)
                if draft.stat().st_size < int(response.headers.get("Content-Length", 0)):
                    raise OSError("the connection closed early")
                if found := fault(draft):
                    raise OSError(found)
            break
        except (OSError, HTTPException) as error:
            if not tries_left or isinstance(error, URLError):
                raise InputError(f"cannot download {url}: {error}") from None
    return target


def hub_file(spec: dict[str, Any], base: Path) -> Path:
    """One split of a Hub data set as a Parquet file. The first download is kept for good."""
    for key in spec.keys() - _HUB_KEYS:
        raise unknown("key of a Hub data set", key, _HUB_KEYS)
    name = str(spec["hub"])
    if "split" not in spec:
        raise InputError(f"data: say which split of {name} to use, as in `split: train`.")
    is_local = (base / name).is_dir()
    origin = str((base / name).resolve()) if is_local else name
    target = cache_folder() / "hub" / f"{content_key(spec | {'hub': origin})}.parquet"
    if target.exists() and not is_local:
        return target
    if not (is_local or _may_fetch.get()):
        raise NotFetched(f"`harness run` fetches {name}")

    import datasets  # A second to import, and most studies never need it.

    datasets.disable_progress_bars()
    try:
        rows = datasets.load_dataset(
            origin,
            spec.get("config"),
            split=spec["split"],
            revision=spec.get("revision"),
        )
        if wanted := spec.get("subset"):
            wanted = {wanted} if isinstance(wanted, str) else set(wanted)
            for subset in wanted - set(present := rows.unique("subset")):
                raise unknown("subset", subset, present)
            rows = rows.filter(lambda subset: subset in wanted, input_columns="subset")
    except Exception as error:  # The library raises errors of several unrelated families.
        hint = " Try `revision: refs/convert/parquet`." if "script" in str(error) else ""
        cause = str(error).removesuffix(".")
        raise InputError(f"cannot load the data set {name}: {cause}.{hint}") from None
    with replacing(target) as draft:
        rows.to_parquet(str(draft))
    return target
