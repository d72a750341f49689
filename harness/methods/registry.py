"""Finding methods by name: every file of this package, and a study's plug-ins."""

import hashlib
import linecache
import pkgutil
import sys
import traceback
from dataclasses import dataclass, fields, is_dataclass
from functools import cache
from importlib import import_module
from pathlib import Path
from types import ModuleType

import harness.methods
from harness.errors import InputError
from harness.fingerprint import fingerprint, imports
from harness.methods.base import Method
from harness.settings import Settings


@dataclass(frozen=True)
class Plugin:
    """A user's file. It travels as text, so workers need no copy of it."""

    path: str
    source: str

    @property
    def imports(self) -> list[str]:
        return list(imports(self.source))

    @property
    def fingerprints(self) -> dict[str, str]:
        return {Path(self.path).name: fingerprint(self.source)}


@cache
def methods(plugins: tuple[Plugin, ...] = ()) -> dict[str, type[Method]]:
    found: dict[str, type[Method]] = {}
    for file in pkgutil.iter_modules(harness.methods.__path__):
        found |= _defined_in(import_module(f"harness.methods.{file.name}"))
    for plugin in plugins:
        added = _defined_in(_execute(plugin))
        if not added:
            raise InputError(f"{plugin.path} defines no subclass of Method that has a `name`.")
        for name, method in added.items():
            if name in found:
                raise InputError(f"{plugin.path}: a method named {name!r} exists already.")
            _check_options(method, plugin)
        found |= added
    return found


def plugin_of(method: str, plugins: tuple[Plugin, ...]) -> Plugin | None:
    """None for a built-in method."""
    return next((p for p in plugins if method in methods((p,)).keys() - methods().keys()), None)


def _defined_in(module: ModuleType) -> dict[str, type[Method]]:
    return {
        value.name: value
        for value in vars(module).values()
        if isinstance(value, type)
        and issubclass(value, Method)
        and value.__module__ == module.__name__
        and "name" in vars(value)
    }


def _check_options(method: type[Method], plugin: Plugin) -> None:
    if not is_dataclass(method.Options):
        raise InputError(f"{plugin.path}: {method.name}'s Options must be a dataclass.")
    taken = {field.name for field in fields(Settings)} | {"tune", "start", "seed", "seeds"}
    if clashes := sorted(taken & {field.name for field in fields(method.Options)}):
        raise InputError(f"{plugin.path}: the option name {clashes[0]!r} is the harness's own.")


def _execute(plugin: Plugin) -> ModuleType:
    module = ModuleType(f"harness_plugin_{hashlib.sha256(plugin.source.encode()).hexdigest()[:12]}")
    module.__file__ = plugin.path
    # Dataclasses look their module up by name, and tracebacks and fingerprints read its lines.
    sys.modules[module.__name__] = module
    lines = plugin.source.splitlines(keepends=True)
    linecache.cache[plugin.path] = (len(plugin.source), None, lines, plugin.path)
    try:
        exec(compile(plugin.source, plugin.path, "exec"), vars(module))
    except Exception as error:
        frames = [f for f in traceback.extract_tb(error.__traceback__) if f.filename == plugin.path]
        place = f"{plugin.path}, line {frames[-1].lineno}" if frames else plugin.path
        raise InputError(f"{place}: {type(error).__name__}: {error}") from None
    return module
