"""A whole study, read and checked."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields, replace
from difflib import get_close_matches
from functools import cached_property
from pathlib import Path

from harness.data.frames import is_frame, saved_frame
from harness.errors import InputError, unknown, within
from harness.methods.plugins import Plugin
from harness.methods.registry import methods
from harness.settings import Settings
from harness.store.labels import point_label
from harness.study.arms import Arm, expand
from harness.study.design import Design, validate
from harness.study.files import apply_overrides, find_study, read_study
from harness.study.plugins import read_plugin
from harness.study.space import Range, flatten, known_settings


@dataclass(frozen=True)
class Study:
    name: str
    base: Path
    """What its paths are relative to."""
    design: Design
    all_arms: tuple[Arm, ...]
    reference: str
    given: dict[str, object]
    """The file's contents, after overrides."""
    shared: dict[str, object]
    """Its own settings, by dotted name."""

    @cached_property
    def arms(self) -> tuple[Arm, ...]:
        """Those that run here."""
        return tuple(arm for arm in self.all_arms if not arm.is_outside)

    @cached_property
    def outside(self) -> tuple[Arm, ...]:
        """Those of predictions."""
        return tuple(arm for arm in self.all_arms if arm.is_outside)

    def with_folds(self, domains: Iterable[str]) -> "Study":
        """Each arm once for each of these held-out domains."""
        shared = {"holdout": Range("grid", tuple(domains))} | self.shared
        arms = expand(self.design, shared, self.all_arms[0].space.plugins)
        return replace(self, all_arms=tuple(arms))

    @property
    def seeds(self) -> tuple[int, ...]:
        return self.design.seed_list

    @property
    def runs(self) -> int:
        """Its runs in all, counting one for each configuration that a search may try."""
        searched = sum(arm.info.searched for arm in self.arms)
        return len(self.arms) * len(self.seeds) + searched * (self.design.search.budget or 20)


def load_study(
    source: str | Path | Mapping[str, object],
    overrides: Iterable[str] = (),
    plugins: Iterable[str | Path | type] = (),
) -> Study:
    """`source` is a file, a shipped study's name, or a study's contents, to which `plugins` add."""
    added = [p if isinstance(p, type) else str(Path(p).expanduser().resolve()) for p in plugins]
    if isinstance(source, Mapping):
        contents = dict(source)
        if isinstance(named := contents.get("plugins"), list | tuple):
            added += [plugin for plugin in named if isinstance(plugin, type)]
            contents["plugins"] = [plugin for plugin in named if not isinstance(plugin, type)]
        path, given = Path("study"), json.loads(json.dumps(contents, default=_plain))
    else:
        path = find_study(source)
        given = read_study(path)
    apply_overrides(given, overrides)
    with within(str(path)):
        return _checked(given, path.stem, path.parent.resolve(), added)


def _plain(value: object) -> str:
    return str(saved_frame(value) if is_frame(value) else value)


def _checked(given: dict[str, object], stem: str, base: Path, added: list[str | type]) -> Study:
    parts = {k: v for k, v in given.items() if k in Design.model_fields and v is not None}
    design = validate(Design, parts)
    plugins = tuple(read_plugin(plugin, base) for plugin in (*design.plugins, *added))
    _check_option_names(plugins)
    known = known_settings(plugins)
    settings = {key: value for key, value in given.items() if key not in Design.model_fields}
    names = {name.split(".")[0] for name in known}
    for key in settings:
        if key.partition(".")[0] not in names and get_close_matches(key, Design.model_fields):
            raise unknown("setting", key, [*Design.model_fields, *names])
    arms = expand(design, shared := flatten(settings, known), plugins)

    infos = [arm.info for arm in arms]
    choices = {name for info in infos for name in info.names}
    reference = design.reference or (design.ablate.base if design.ablate else infos[0].stem)
    if reference not in choices:
        raise unknown("arm for reference:", reference, choices)
    if design.holdout and reference not in {info.stem for info in infos}:
        raise InputError("under holdout each fold chooses a grid's point, so reference names none.")
    if design.search.runs and (keys := design.search.by_configs):
        raise InputError(
            f"search.runs asks for the search that models noise, which has no search.{keys[0]}. "
            "Remove one of them."
        )
    is_searched = (
        any(arm.info.searched for arm in arms) or "seeds" in design.search.model_fields_set
    )
    if is_searched and (both := set(design.seed_list) & set(design.search.seed_list)):
        raise InputError(
            f"seed {min(both)} is in both seeds and search.seeds. A search's winner must be "
            "confirmed on seeds that the search never used."
        )
    if design.max_seeds and len({info.stem + point_label(info.point) for info in infos}) < 2:
        raise InputError("seeds.max adds seeds until comparisons are decided, so it needs 2 arms.")
    if design.max_seeds and design.ensemble:
        raise InputError(
            "under seeds.max the arms' ensembles would differ in size. Give seeds as a count."
        )
    return Study(design.name or stem, base, design, tuple(arms), reference, given, shared)


def _check_option_names(plugins: tuple[Plugin, ...]) -> None:
    """The study would take such an option for its own key, and the method would never see it."""
    taken = {
        *(field.name for field in fields(Settings)),
        *Design.model_fields,
        "tune",
        "start",
        "seed",
    }
    for name, method in methods(plugins).items():
        for option in sorted(taken & {field.name for field in fields(method.Options)}):
            raise InputError(f"{name}: the option name {option!r} is the harness's own. Rename it.")
