"""A study's results without anything that tells of the machine or quotes the data."""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, count
from os.path import normpath
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel

from harness.analysis.results import Results

Model = TypeVar("Model", bound=BaseModel)


def anonymous(results: Results) -> Results:
    """Each URI, and each path that leads out of the study's folder, is cut to its last part."""
    in_study = list(_texts(results.manifest.study))
    in_runs = _texts([entry.settings for entry in results.entries])
    # Two points of a grid must keep two names.
    short, taken = {}, set(in_study)
    for path in filter(_leads_out, dict.fromkeys((*in_study, *in_runs))):
        name = Path(normpath(path)).name
        names = chain([name], (f"{name}#{number}" for number in count(2)))
        short[path] = next(name for name in names if name not in taken)
        taken.add(short[path])
    # A whole value, alone or within an arm's name such as `kl[data=A+B,model=C]`.
    paths = "|".join(map(re.escape, sorted(short, key=len, reverse=True))) or "(?!)"
    known = re.compile(rf"(?<![^=+])(?:{paths})(?![^,+\]])")

    def cut(value: object) -> Any:
        if isinstance(value, dict):
            return {cut(key): cut(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [cut(item) for item in value]
        return known.sub(lambda path: short[path[0]], value) if isinstance(value, str) else value

    def copy(model: Model, *names: str, **more: object) -> Model:
        changed = cut(model.model_dump(include=set(names)))
        return model.model_validate(dict(model) | changed | more)

    return replace(
        results,
        manifest=copy(
            results.manifest, "study", "arms", "reference", "report", "history", "kept", "caveats"
        ),
        # An error message can quote a question or a passage.
        entries=[copy(e, "run", "arm", "family", "settings", error=None) for e in results.entries],
        trial_entries=[copy(trial, "family", "params") for trial in results.trial_entries],
        other_sources=cut(results.other_sources),
    )


def _texts(value: object) -> Iterator[str]:
    """All but the prose, which is written to be published."""
    if isinstance(value, dict):
        yield from _texts([item for key, item in value.items() if key not in ("question", "note")])
    elif isinstance(value, list):
        yield from chain.from_iterable(map(_texts, value))
    elif isinstance(value, str):
        yield value


def _leads_out(text: str) -> bool:
    return bool(re.match(r"~.*/.*\w", text) or re.match(r"(/|\.\./|\w+:/).*\w", normpath(text)))
