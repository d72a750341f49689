"""A user's methods, with the user's modules that they import.

A plug-in travels as text. So workers need no copy of it, and what runs is what was fingerprinted,
even if a file is edited in the meantime.
"""

import hashlib
import linecache
import pickle
import sys
import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType

from harness.errors import InputError

_loaded: "dict[Plugin, dict[str, ModuleType]]" = {}


@dataclass(frozen=True)
class Module:
    name: str
    path: str
    source: str

    def run_in(self, module: ModuleType) -> None:
        module.__file__ = self.path
        # Tracebacks and debuggers read its lines from here.
        lines = self.source.splitlines(keepends=True)
        linecache.cache[self.path] = (len(self.source), None, lines, self.path)
        exec(compile(self.source, self.path, "exec"), vars(module))


@dataclass(frozen=True)
class Plugin:
    name: str
    """A file's path, or a class's name."""
    source: str
    """The file's text, or the class as a pickle in hexadecimal."""
    is_class: bool
    modules: tuple[Module, ...]
    fingerprints: tuple[tuple[str, str], ...]
    """By file or package. Its own is the first."""
    built_ins: tuple[str, ...]
    """What it imports from this package."""

    def load(self) -> list[object]:
        """What it defines."""
        try:
            with self.imports():
                return [self._class()] if self.is_class else self._definitions()
        except (Exception, SystemExit) as error:
            paths = {self.name, *(module.path for module in self.modules)}
            frames = [f for f in traceback.extract_tb(error.__traceback__) if f.filename in paths]
            place = f"{frames[-1].filename}, line {frames[-1].lineno}" if frames else self.name
            raise InputError(f"{place}: {type(error).__name__}: {error}") from None

    @contextmanager
    def imports(self) -> Iterator[None]:
        """Its modules come from their text. Those that the user's program had are then put back."""
        importer, loaded = _Importer(self.modules), _loaded.setdefault(self, {})
        before = {name: sys.modules.pop(name) for name in importer.modules if name in sys.modules}
        sys.modules.update(loaded)
        sys.meta_path.insert(0, importer)
        try:
            yield
        finally:
            sys.meta_path.remove(importer)
            loaded |= {
                name: sys.modules.pop(name) for name in importer.modules if name in sys.modules
            }
            sys.modules.update(before)

    def _class(self) -> object:
        return pickle.loads(bytes.fromhex(self.source))

    def _definitions(self) -> list[object]:
        digest = hashlib.sha256(repr(self).encode()).hexdigest()[:12]
        # Dataclasses look their module up by name.
        name = f"harness_plugin_{digest}"
        module = sys.modules[name] = ModuleType(name)
        Module(name, self.name, self.source).run_in(module)
        return [v for v in vars(module).values() if getattr(v, "__module__", None) == name]


class _Importer(MetaPathFinder, Loader):
    def __init__(self, modules: Sequence[Module]) -> None:
        self.modules = {module.name: module for module in modules}

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name not in self.modules:
            return None
        file = Path(self.modules[name].path)
        spec = ModuleSpec(name, self, origin=str(file))
        spec.submodule_search_locations = [str(file.parent)] if file.stem == "__init__" else None
        return spec

    def exec_module(self, module: ModuleType) -> None:
        self.modules[module.__name__].run_in(module)
