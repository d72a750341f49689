"""From a study's `arms` and `ablate` to one arm for each configuration or search."""

import json
import math
import re
from collections import Counter
from dataclasses import dataclass, field
from difflib import get_close_matches
from functools import reduce
from itertools import combinations, product

from harness.errors import InputError, unknown, within
from harness.methods.plugins import Plugin
from harness.methods.registry import methods
from harness.settings import CONDITIONS, Settings
from harness.store.entries import ArmInfo
from harness.store.labels import point_label
from harness.study.design import Design
from harness.study.fields import settings_of
from harness.study.space import INTERVALS, Config, Range, Space, flatten, known_settings, overlaid

MAX_ARMS = 10_000
MAX_RUNS = 100_000
OUTSIDE_SETTINGS = frozenset(
    ("predictions", "fixed", "data", "holdout", "unanswerable", "keep_leaks", "language")
)
"""All that an arm of predictions reads."""


@dataclass(frozen=True)
class Arm:
    info: ArmInfo
    space: Space
    corners: tuple[Config, ...]
    """A fixed arm's one configuration, or a searched arm's extremes."""
    start: tuple[dict[str, object], ...] = ()
    """Values for a search to try first."""
    varied: dict[str, str] = field(default_factory=dict)
    """For each of its grids and ranges, the part of the study that gives it."""

    @property
    def is_outside(self) -> bool:
        return self.corners[0].settings.predictions is not None

    @property
    def followed(self) -> set[str]:
        """The settings that others follow, or have as a condition."""
        ranges = [value for value in self.space.given.values() if isinstance(value, Range)]
        ties = {r.values[0] for r in ranges if r.kind == "same_as"}
        return ties | {name for varied in ranges for name in varied.when}


@dataclass(frozen=True)
class _Family:
    name: str
    own: dict[str, object]
    tune: object
    start: object
    base: str | None = None
    changes: tuple[str, ...] = ()


def expand(design: Design, shared: dict[str, object], plugins: tuple[Plugin, ...]) -> list[Arm]:
    """`shared` holds the study's own settings, by dotted name."""
    families = _families(design, shared, plugins)
    spaces = {
        f.name: Space(_settings_of(f, shared), plugins, frozenset(f.own) if f.tune else None)
        for f in families
    }
    used: set[str] = set()
    for family in families:
        with within(f"arm {family.name}"):
            used.update(names := spaces[family.name].method_names())
            # A change of method leaves behind those of the base arm's options that it lacks.
            inherited = (
                next(f.own for f in families if f.name == family.base) if family.changes else {}
            )
            own = [
                key for key, value in family.own.items() if (key, value) not in inherited.items()
            ]
            _check_options(own, set(names), plugins)
    _check_options(list(shared), used, plugins)
    _check_size(design, list(spaces.values()))
    arms = []
    for family in families:
        with within(f"arm {family.name}"):
            base = next(f for f in families if f.name == (family.base or family.name))
            arms += _grid_points(family, base, spaces[family.name])
    name, count = Counter(arm.info.name for arm in arms).most_common(1)[0]
    if count > 1:
        raise InputError(f"two arms are named {name!r}.")
    return arms


def _families(
    design: Design, shared: dict[str, object], plugins: tuple[Plugin, ...]
) -> list[_Family]:
    known = known_settings(plugins)
    method = shared.get("method", Settings.method)
    families = {}
    for name, tree in (design.arms or {method if isinstance(method, str) else "arm": {}}).items():
        with within(f"arm {name}"):
            tree = dict(tree or {})
            for key in tree.keys() & Design.model_fields.keys():
                raise InputError(f"{key} belongs to the whole study, so an arm cannot set it.")
            tune, start = tree.pop("tune", False), tree.pop("start", [])
            if not isinstance(tune, bool):
                raise InputError(f"tune must be true or false, but is {tune!r}.")
            own = flatten(tree, known)
            # Otherwise `adversarial: {}` would train the baseline under another name.
            is_open = {"method", "predictions"}.isdisjoint(shared | own)
            if is_open and (named := _method_named(name, plugins)):
                own["method"] = named
            is_base = design.ablate is not None and design.ablate.base == name
            families[name] = _Family(name, own, tune, start, name if is_base else None)
    if (ablate := design.ablate) is None:
        return list(families.values())
    if ablate.base not in families:
        raise unknown("arm for ablate.base:", ablate.base, families)
    base, changes = families[ablate.base], {}
    for name, tree in ablate.changes.items():
        with within(f"ablate.changes.{name}"):
            changes[name] = flatten(tree, known)
    most = len(changes) if ablate.design == "factorial" else 1
    if 2**most > MAX_ARMS:
        raise InputError(f"a factorial of {most} changes is over the limit of {MAX_ARMS:,} arms.")
    changed = []
    for names in (c for size in range(1, most + 1) for c in combinations(changes, size)):
        own = reduce(overlaid, (changes[name] for name in names), base.own)
        changed.append(_Family("+".join((base.name, *names)), own, base.tune, [], base.name, names))
    return [*families.values(), *changed]


def _settings_of(family: _Family, shared: dict[str, object]) -> dict[str, object]:
    settings = overlaid(shared, family.own)
    if settings.get("predictions") is None:
        if settings.get("fixed"):
            raise InputError(f"arm {family.name}: fixed is for an arm of predictions.")
        return settings
    for name in (*family.own.keys() - OUTSIDE_SETTINGS, *(["tune"] if family.tune else [])):
        raise InputError(f"arm {family.name}: it has predictions, so {name} cannot take effect.")
    for name in (n for n in ("predictions", "fixed") if isinstance(settings.get(n), Range)):
        raise InputError(f"arm {family.name}: {name} cannot vary. Give each its own arm.")
    return {name: value for name, value in settings.items() if name in OUTSIDE_SETTINGS}


def _method_named(arm: str, plugins: tuple[Plugin, ...]) -> str | None:
    if arm in methods(plugins):
        return arm
    # `linear` and `mlp` also name the heads, which a baseline may well vary.
    words = {word for name in methods(plugins) for word in name.lower().split("-")}
    words -= {Settings.method, "linear", "mlp"}
    first = re.split("[^a-z]", arm.lower())[0]
    shortened = len(first) > 2 and any(word.startswith(first) for word in words)
    # Real words are often a letter away from a short one, as `null` is from `nll`.
    misspelt = get_close_matches(first, [word for word in words if len(word) > 3], cutoff=0.8)
    if first in words or shortened or misspelt:
        raise InputError(
            f"its name suggests a method, but it would train the {Settings.method}. Set its "
            f"method to one of {', '.join(methods(plugins))}."
        )
    return None


def _check_options(keys: list[str], names: set[str], plugins: tuple[Plugin, ...]) -> None:
    for key in keys:
        owners = [name for name, m in methods(plugins).items() if key in settings_of(m.Options)]
        if owners and names.isdisjoint(owners):
            raise InputError(
                f"{key} is not a setting of {' or '.join(sorted(names))}. It belongs to "
                f"{', '.join(owners)}."
            )


def _check_size(design: Design, spaces: list[Space]) -> None:
    arms = runs = 0
    for space in spaces:
        ranges = space.ranges().values()
        points = math.prod(len(r.values) for r in ranges if r.kind == "grid")
        searched = any(r.kind != "grid" for r in ranges)
        search_runs = searched * (design.search.budget or 0) * design.search.runs_a_trial
        arms += points
        runs += points * (len(design.seed_list) + search_runs)
    if arms > MAX_ARMS or runs > MAX_RUNS:
        raise InputError(
            f"the study has {arms:,} arms and {runs:,} runs. The limits are {MAX_ARMS:,} arms and "
            f"{MAX_RUNS:,} runs."
        )


def _owner(name: str, family: _Family, base: _Family, space: Space) -> str:
    if name not in family.own and isinstance(space.given.get(name), Range):
        return "the study"
    return f"arm {base.name if family.own.get(name) == base.own.get(name) else family.name}"


def _grid_points(family: _Family, base: _Family, space: Space) -> list[Arm]:
    ranges = space.ranges()
    grids = {name: r.values for name, r in ranges.items() if r.kind == "grid"}
    arms: dict[str, Arm] = {}
    labels, conditions = _Labels(), _Labels()
    for values in product(*grids.values()):
        point = dict(zip(grids, values, strict=True))
        fixed = space.fixing(point)
        corners = list(fixed.corners())
        reached = set().union(*(names for _, names in corners))
        # A grid that does not apply, such as λ for a baseline, makes no further arms.
        point = {name: value for name, value in point.items() if name in reached}
        searched = {name: ranges[name] for name in reached - grids.keys()}
        if (identity := json.dumps(point, sort_keys=True)) in arms:
            continue
        for name in searched.keys() & CONDITIONS:
            raise InputError(f"{name} is a condition, which is never chosen. Make it a grid.")
        condition = {name: value for name, value in point.items() if name in CONDITIONS}
        info = ArmInfo(
            name=family.name + labels.of(point),
            family=family.name + conditions.of(condition),
            point={name: value for name, value in point.items() if name not in condition},
            condition=condition,
            given_name=family.name if condition else None,
            base=family.base and family.base + conditions.of(condition),
            changes=family.changes,
            searched=bool(searched),
        )
        if family.tune and not searched:
            raise InputError("tune has nothing to search, as the arm fixes all that it would vary.")
        configs = tuple(config for config, _ in corners)
        owners = {name: _owner(name, family, base, space) for name in (*point, *searched)}
        arms[identity] = Arm(
            info, fixed, configs, _start_points(family.start, searched, space), owners
        )
    return list(arms.values())


class _Labels:
    """Such as `[lambda_adv=0.1]`. Two mappings of data may have the same files, and so a label."""

    def __init__(self) -> None:
        self._seen: dict[str, list[dict[str, object]]] = {}

    def of(self, values: dict[str, object]) -> str:
        label = point_label(values)
        if values not in (seen := self._seen.setdefault(label, [])):
            seen.append(values)
        return f"{label[:-1]}#{place + 1}]" if (place := seen.index(values)) else label


def _start_points(
    given: object, ranges: dict[str, Range], space: Space
) -> tuple[dict[str, object], ...]:
    trees = given if isinstance(given, list) else [given]
    points = [flatten(t, known_settings(space.plugins)) for t in trees if isinstance(t, dict)]
    if len(points) < len(trees):
        raise InputError("start must be a list of settings, such as [{lambda_adv: 0.3}].")
    for name, value in (item for point in points for item in point.items()):
        if name not in ranges:
            raise InputError(f"start gives {name}, which this arm does not search.")
        kind, values = ranges[name].kind, ranges[name].values
        is_number = isinstance(value, int if kind == "int" else int | float)
        inside = (
            is_number and values[0] <= value <= values[1] if kind in INTERVALS else value in values
        )
        if not inside:
            raise InputError(f"start has {name} = {value!r}, outside its {kind} {list(values)}.")
    return tuple(points)
