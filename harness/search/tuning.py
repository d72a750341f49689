"""`harness.tune`: the search by itself, for any function."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from difflib import get_close_matches
from functools import partial
from itertools import combinations

import optuna

from harness.errors import InputError
from harness.search.model_search import ModelSearch
from harness.search.seed_search import picking
from harness.study.design import Search, validate
from harness.study.fields import Setting
from harness.study.space import KINDS, Pick, Range, flatten

Params = dict[str, object]


@dataclass(frozen=True)
class Tuned:
    best: Params
    """By dotted name."""
    estimate: float
    """The model's guess at their mean score. Confirm it on fresh seeds."""
    matters: bool
    """False if no setting was seen to matter beyond noise."""
    study: optuna.Study
    """A trial for each run."""


def tune(
    score: Callable[[Params, int], float],
    space: Mapping[str, object],
    runs: int = 50,
    seed: int = 0,
) -> Tuned:
    """Maximise the mean over seeds of `score(params, seed)`, calling it `runs` times at most.

    `space` is written as in a study. A score that is not finite counts as a failed run.
    """
    space = _with_lists(space)
    given = flatten(space, {setting.name: setting for setting in _settings(space)})
    _check(given)
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    study, resolve = optuna.create_study(direction="maximize"), partial(_resolved, given)
    options = validate(Search, {"runs": runs, "sampler_seed": seed})
    search = ModelSearch(study, options, lambda pick: repr(resolve(pick)))
    while asked := search.ask():
        candidate, (run_seed,) = asked
        value = float(score(resolve(picking(candidate.params)), run_seed))
        if math.isfinite(value):
            search.tell(candidate, run_seed, value, 0)
        else:
            search.close(candidate, "incomplete")
    if not (winner := search.winner) or winner.estimate is None:
        raise InputError("no call of score gave a finite number.")
    return Tuned(resolve(picking(winner.params)), winner.estimate, winner.matters, study)


def _with_lists(space: Mapping[str, object]) -> dict[str, object]:
    """A range's ends may be a tuple."""
    return {
        key: _with_lists(v) if isinstance(v, Mapping) else list(v) if isinstance(v, tuple) else v
        for key, v in space.items()
    }


def _check(given: Params) -> None:
    ranges = {name: value for name, value in given.items() if isinstance(value, Range)}
    kinds = {among.kind for among in ranges.values()}
    if "grid" in kinds or not kinds - {"same_as"}:
        raise InputError("tune needs a range, such as {uniform: [0, 1]}. For a grid, use choice.")
    for name, among in ranges.items():
        if any(a == b and repr(a) != repr(b) for a, b in combinations(among.values, 2)):
            raise InputError(f"{name} has equal values, such as 0 and False, which Optuna merges.")
        for other, allowed in among.when.items():
            is_choice = other in ranges and ranges[other].kind == "choice"
            if is_choice and not any(value in ranges[other].values for value in allowed):
                raise InputError(f"{name} would never apply, as {other} is never {allowed[0]!r}.")


def _settings(tree: Mapping[str, object], at: str = "") -> Iterator[Setting]:
    for key, value in tree.items():
        if isinstance(value, dict) and not _is_range(value):
            yield from _settings(value, f"{at}{key}.")
        else:
            is_real = isinstance(value, dict) and {"uniform", "log_uniform"} & value.keys()
            yield Setting(at + key, float if is_real else object, field())


def _is_range(value: Mapping[str, object]) -> bool:
    """Also if its kind is misspelt, which would otherwise pass for a group with a fixed list."""
    lists = (key for key, own in value.items() if isinstance(own, list))
    return "same_as" in value or any(get_close_matches(key, KINDS, 1, 0.8) for key in lists)


def _resolved(given: Params, pick: Pick) -> Params:
    """Without the settings whose condition does not hold."""
    values: Params = {}

    def value_of(name: str, path: tuple[str, ...] = ()) -> object:
        if name in path:
            raise InputError(f"these settings depend on each other: {', '.join(path)}.")
        value, path = given[name], (*path, name)
        if not isinstance(value, Range):
            values[name] = value
        elif name not in values and all(value_of(k, path) in v for k, v in value.when.items()):
            is_tied = value.kind == "same_as"
            values[name] = value_of(value.values[0], path) if is_tied else pick(name, value)
        return values.get(name)

    for name in given:
        value_of(name)
    return values
