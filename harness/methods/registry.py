"""Finding methods by name: every file of this package, and a study's plug-ins."""

import pkgutil
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import is_dataclass
from functools import cache
from importlib import import_module

import harness.methods
from harness.errors import InputError
from harness.methods.base import Method
from harness.methods.plugins import Plugin


@cache
def methods(plugins: tuple[Plugin, ...] = ()) -> dict[str, type[Method]]:
    found: dict[str, type[Method]] = {}
    for file in pkgutil.iter_modules(harness.methods.__path__):
        found |= _named(vars(import_module(f"harness.methods.{file.name}")).values())
    for plugin in plugins:
        for name, method in _methods_of(plugin).items():
            if name in found:
                raise InputError(f"{plugin.name}: a method named {name!r} exists already.")
            found[name] = method
    return found


@contextmanager
def imports_of(plugins: Iterable[Plugin]) -> Iterator[None]:
    """For running the plug-ins' methods, which may import their modules only then."""
    with ExitStack() as scope:
        for plugin in plugins:
            scope.enter_context(plugin.imports())
        yield


def plugin_of(method: str, plugins: tuple[Plugin, ...]) -> Plugin | None:
    """None for a built-in method."""
    return next((plugin for plugin in plugins if method in _methods_of(plugin)), None)


@cache
def _methods_of(plugin: Plugin) -> dict[str, type[Method]]:
    if not (found := _named(plugin.load())):
        raise InputError(f"{plugin.name} defines no subclass of Method that has a `name`.")
    for name, method in found.items():
        if not is_dataclass(method.Options):
            raise InputError(f"{plugin.name}: {name}'s Options must be a dataclass.")
        if method.losses is Method.losses and not method.has_own_passes():
            raise InputError(
                f"{plugin.name}: {name} has no `losses`. Write it, or subclass Baseline for L_QA."
            )
    return found


def _named(values: Iterable[object]) -> dict[str, type[Method]]:
    classes = (v for v in values if isinstance(v, type) and issubclass(v, Method))
    return {method.name: method for method in classes if "name" in vars(method)}
