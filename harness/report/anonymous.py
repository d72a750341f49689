"""A study's results without anything that tells of the machine or quotes the data."""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel

from harness.analysis.results import Results

Model = TypeVar("Model", bound=BaseModel)


def anonymous(results: Results) -> Results:
    """Each URI, and each path that leads out of the study's folder, is cut to its last part."""
    given = [results.manifest.study, *(entry.settings for entry in results.entries)]
    short: dict[str, str] = {}
    for path in dict.fromkeys(_paths(given)):
        # Two points of a grid must keep two names.
        name = Path(path).name
        short[path] = f"{name}#{len(short) + 1}" if name in short.values() else name
    known = re.compile("|".join(map(re.escape, sorted(short, key=len, reverse=True))) or "(?!)")

    def cut(value: Any) -> Any:
        if isinstance(value, dict):
            return {cut(key): cut(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [cut(item) for item in value]
        return known.sub(lambda path: short[path[0]], value) if isinstance(value, str) else value

    def copy(model: Model, *names: str, **more: Any) -> Model:
        changed = cut(model.model_dump(include=set(names)))
        return model.model_validate(dict(model) | changed | more)

    return replace(
        results,
        manifest=copy(results.manifest, "study", "arms", "reference"),
        # An error message can quote a question or a passage.
        entries=[copy(e, "run", "arm", "family", "settings", error=None) for e in results.entries],
        trial_entries=[copy(trial, "family", "params") for trial in results.trial_entries],
        other_stores=cut(results.other_stores),
    )


def _paths(value: Any) -> Iterator[str]:
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _paths(item)
    elif isinstance(value, str) and re.match(r"(/|~/|\.\./|\w+://).*\w", value):
        yield value
