"""Settings that vary: grids, search ranges and ties."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from harness.errors import InputError, unknown
from harness.methods.base import Method
from harness.methods.plugins import Plugin
from harness.methods.registry import methods
from harness.settings import Settings
from harness.study.fields import Setting, build, settings_of

LISTS = ("grid", "choice")
INTERVALS = ("uniform", "log_uniform", "int")
KINDS = (*LISTS, *INTERVALS, "same_as")


@dataclass(frozen=True)
class Range:
    kind: str
    values: tuple[Any, ...]
    """The alternatives, the interval's two ends, or the name of the setting to follow."""
    when: dict[str, list[object]] = field(default_factory=dict)
    """It applies only where these other settings have one of these values."""
    otherwise: tuple[object, ...] = ()
    """The value that it overrides, if any. Without one, the setting's default holds elsewhere."""


@dataclass(frozen=True)
class Config:
    """One configuration: a value for every setting."""

    settings: Settings
    options: dict[str, object]
    """The method's own settings, by dotted name."""
    plugins: tuple[Plugin, ...] = ()

    @property
    def method(self) -> type[Method]:
        return methods(self.plugins)[self.settings.method]

    def method_options(self) -> Any:
        return build(self.method.Options, self.options)

    @property
    def needs_types(self) -> bool:
        return self.method.needs_types or self.settings.probes


Pick = Callable[[str, Range], object]


def known_settings(plugins: tuple[Plugin, ...]) -> dict[str, Setting]:
    known = dict(settings_of(Settings))
    for method in methods(plugins).values():
        known = settings_of(method.Options) | known
    return known


def flatten(
    tree: Mapping[str, object], known: Mapping[str, Setting], at: str = ""
) -> dict[str, object]:
    """Nested settings by dotted name, with each `{kind: ...}` as a `Range`."""
    flat: dict[str, object] = {}
    for key, value in tree.items():
        name = at + key
        if name in known:
            found = {name: _parse_range(name, value, known)}
        elif inner := [other for other in known if other.startswith(f"{name}.")]:
            if not isinstance(value, dict | None) or not set(KINDS).isdisjoint(value or ()):
                raise InputError(f"{name} is a group of settings, such as {inner[0]}.")
            found = flatten(value or {}, known, f"{name}.")
        elif misplaced := _places_of(name, known):
            raise InputError(f"unknown setting {name!r}. Did you mean {misplaced[0]!r}?")
        else:
            raise unknown("setting", name, {*known, *(other.split(".")[0] for other in known)})
        for twice in flat.keys() & found.keys():
            raise InputError(f"{twice} is given twice.")
        flat |= found
    return flat


def overlaid(under: dict[str, object], over: dict[str, object]) -> dict[str, object]:
    """`under | over`, in which a conditional range remembers what it overrides."""
    merged = under | over
    for name in under.keys() & over.keys():
        value, beneath = over[name], under[name]
        if isinstance(value, Range) and value.when and not value.otherwise:
            if isinstance(beneath, Range):
                raise InputError(f"{name} has a `when`, so it can override only a fixed value.")
            merged[name] = replace(value, otherwise=(beneath,))
    return merged


def _places_of(name: str, known: Mapping[str, Setting]) -> list[str]:
    """The settings that end as this one does, in its own group if there is one."""
    name = name.replace("learning_rate", "lr")
    last = name.rpartition(".")[2]
    return [name] if name in known else [k for k in known if k.rpartition(".")[2] == last]


def _parse_range(name: str, value: object, known: Mapping[str, Setting]) -> object:
    if not isinstance(value, dict) or (
        name in ("data", "language") and set(KINDS).isdisjoint(value)
    ):
        return value
    for key in value.keys() - {*KINDS, "when"}:
        raise unknown(f"kind of range for {name}:", key, KINDS)
    kinds = [kind for kind in KINDS if kind in value]
    if len(kinds) != 1:
        raise InputError(f"{name} needs exactly one of {', '.join(KINDS)}.")
    kind, given, conditions = kinds[0], value[kinds[0]], value.get("when", {})
    if not isinstance(conditions, dict):
        raise InputError(f"{name}: `when` must be a mapping, such as {{adapt.kind: head}}.")
    when = {k: v if isinstance(v, list) else [v] for k, v in flatten(conditions, known).items()}
    when = {key: [known[key].check(v) for v in allowed] for key, allowed in when.items()}
    if kind == "same_as":
        if str(given) not in known:
            raise unknown(f"setting for {name} to be the same as:", given, known)
        return Range(kind, (given,), when)
    if not isinstance(given, list) or not given:
        raise InputError(f"{name}: {kind} takes a list, but is {given!r}.")
    if kind in INTERVALS:
        number = int if kind == "int" else int | float
        if len(given) != 2 or not all(isinstance(v, number) for v in given) or given[0] >= given[1]:
            wanted = "whole numbers" if kind == "int" else "numbers"
            raise InputError(f"{name}: {kind} takes two {wanted}, [low, high], but is {given}.")
        if kind == "log_uniform" and given[0] <= 0:
            raise InputError(f"{name}: a log_uniform range must start above 0, but is {given}.")
        if kind != "int" and isinstance(known[name].check(given[1]), int):
            raise InputError(f"{name} is a whole number, so its range is {{int: [low, high]}}.")
    return Range(kind, tuple(given), when)


@dataclass(frozen=True)
class Space:
    """An arm's settings by dotted name, some of which may be a `Range`."""

    given: dict[str, object]
    plugins: tuple[Plugin, ...] = ()
    tuned_except: frozenset[str] | None = None
    """With `tune: true`, the settings that the arm fixes itself."""
    point: dict[str, object] = field(default_factory=dict)
    """The one value that is left of each grid."""

    def method_names(self) -> tuple[str, ...]:
        given = self.given.get("method", Settings.method)
        names = given.values if isinstance(given, Range) else (given,)
        if isinstance(given, Range) and (given.kind not in LISTS or given.when):
            raise InputError("method can only vary as a plain grid or choice.")
        for name in names:
            if str(name) not in methods(self.plugins):
                raise unknown("method", name, methods(self.plugins))
        return names

    def ranges(self) -> dict[str, Range]:
        """Every grid and search range that any of the arm's methods can meet."""
        return {
            name: value
            for method in self.method_names()
            for name, value in self._for_method(method).items()
            if isinstance(value, Range) and value.kind != "same_as"
        }

    def fixing(self, point: dict[str, object]) -> "Space":
        """With these grids cut down to one value each."""
        return replace(self, given=_cut(self.given, point), point=point)

    def resolve(self, pick: Pick) -> Config:
        """One configuration. `pick` is asked for each range that the configuration reaches."""
        chosen = self.given.get("method", Settings.method)
        name = str(pick("method", chosen) if isinstance(chosen, Range) else chosen)
        method, given = methods(self.plugins)[name], self._for_method(name)
        own = settings_of(method.Options)
        fields = settings_of(Settings) | own
        values: dict[str, object] = {"method": name}

        def value_of(key: str, path: tuple[str, ...] = ()) -> object:
            if key in path:
                raise InputError(f"these settings depend on each other: {', '.join(path)}.")
            if key not in fields:
                raise InputError(f"{path[-1]} follows {key}, which {name} does not have.")
            if key not in values:
                values[key] = fields[key].check(choose(key, (*path, key)))
            return values[key]

        def holds(key: str, allowed: list[object], path: tuple[str, ...]) -> bool:
            if key == "adapt.kind":
                return (value_of(key, path) or method.adaptation) in allowed
            return key in fields and value_of(key, path) in allowed

        def choose(key: str, path: tuple[str, ...]) -> object:
            default = method.head if key == "head" and method.head else fields[key].default
            if not isinstance(value := given.get(key, default), Range):
                return value
            if not all(holds(*condition, path) for condition in value.when.items()):
                return value.otherwise[0] if value.otherwise else default
            return value_of(value.values[0], path) if value.kind == "same_as" else pick(key, value)

        for key in sorted(given):
            value_of(key)
        if method.head and value_of("head") != method.head:
            raise InputError(f"{name} always has head: {method.head}.")
        return Config(build(Settings, values), {key: value_of(key) for key in own}, self.plugins)

    def corners(self) -> Iterator[tuple[Config, set[str]]]:
        """Configurations that between them reach each range's extremes, and the ranges reached."""
        ranges = self.ranges()
        extremes: list[dict[str, object]] = [{}]
        for name, varied in ranges.items():
            values = varied.values if varied.when else varied.values[1:]
            extremes += [_reaching({name: value}, ranges) for value in values]
        for method in self.method_names():
            for extreme in extremes:
                yield self._corner({"method": method} | extreme)

    def _corner(self, values: dict[str, object]) -> tuple[Config, set[str]]:
        reached = set()

        def pick(name: str, among: Range) -> object:
            reached.add(name)
            return values[name] if values.get(name, ...) in among.values else among.values[0]

        return self.resolve(pick), reached

    def _for_method(self, name: str) -> dict[str, object]:
        method = methods(self.plugins)[name]
        fields = settings_of(Settings) | settings_of(method.Options)
        given = {key: value for key, value in self.given.items() if key in fields}
        if self.tuned_except is None:
            return given
        defaults = flatten(method.search_space, fields)
        if not isinstance(lr := given.get("train.lr", Settings.train.lr), Range):
            rate = build(Settings, {"train.lr": fields["train.lr"].check(lr)}).train.lr
            defaults.setdefault("train.lr", Range("log_uniform", (rate / 3, rate * 3)))
        kept = self.tuned_except | {key for key, value in given.items() if isinstance(value, Range)}
        return given | _cut({k: v for k, v in defaults.items() if k not in kept}, self.point)


def _cut(settings: dict[str, object], point: dict[str, object]) -> dict[str, object]:
    grids = {n: r for n, r in settings.items() if n in point and isinstance(r, Range)}
    return settings | {name: replace(grid, values=(point[name],)) for name, grid in grids.items()}


def _reaching(values: dict[str, object], ranges: dict[str, Range]) -> dict[str, object]:
    """These values, with those that their ranges' conditions ask for, and theirs in turn."""
    conditions = (item for name in values if name in ranges for item in ranges[name].when.items())
    asked = {name: allowed[0] for name, allowed in conditions if name not in values}
    return _reaching(values | asked, ranges) if asked else values
