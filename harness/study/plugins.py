"""Reading a plug-in: its file or its class, and all that it imports."""

import sys
from collections.abc import Iterable
from functools import cache
from importlib.machinery import ModuleSpec, PathFinder
from importlib.metadata import distribution, packages_distributions
from pathlib import Path
from tokenize import open as open_source

from harness.errors import InputError
from harness.fingerprint import fingerprint, imports
from harness.methods.plugins import Module, Plugin
from harness.store.records import content_key
from harness.study.live_code import describe, snapshot

# The harness computes with these too. Like its other libraries, the report lists their versions.
_OURS = {"harness", "numpy", "ray", "safetensors", "tokenizers", "torch", "transformers"}


def read_plugin(given: str | type, base: Path) -> Plugin:
    if isinstance(given, str):
        path = base / Path(given).expanduser()
        source = _source(path)
        own = path.name, fingerprint(source)
        return Plugin(str(path), source, False, *_imported(imports(source), path.parent, own))

    try:
        pickled, (digest, modules) = snapshot(given).hex(), describe(given)
    except Exception as error:  # Whatever an object's own pickling raises.
        raise InputError(f"plugins: {given.__name__} cannot be sent to workers: {error}") from None
    own = f"the class {given.__name__}", digest
    return Plugin(given.__name__, pickled, True, *_imported(modules, Path.cwd(), own))


def _imported(
    names: Iterable[str], folder: Path, own: tuple[str, str]
) -> tuple[tuple[Module, ...], tuple[tuple[str, str], ...], tuple[str, ...]]:
    """A plug-in's `modules`, `fingerprints` and `built_ins`."""
    waiting, seen = list(names), set()
    modules: dict[str, Module] = {}
    installed = {}
    PathFinder.invalidate_caches()
    while waiting:
        if (name := waiting.pop()) in seen:
            continue
        parent, top = name.rpartition(".")[0], name.partition(".")[0]
        if parent and parent not in seen:
            waiting += name, parent
            continue
        seen.add(name)
        if top in _OURS or top in sys.stdlib_module_names or (parent and parent not in modules):
            continue
        if not (path := _file(name, modules.get(parent), folder)):
            continue
        if not parent and "-packages" in str(path) and (digest := _installed(name)):
            installed[f"the package {name}"] = digest
        elif path.suffix == ".py":
            modules[name] = Module(name, str(path), _source(path) if path.exists() else "")
            waiting += imports(modules[name].source, name if path.stem == "__init__" else parent)
    files = {
        "/".join(Path(m.path).parts[-name.count(".") - 1 - m.path.endswith("__init__.py") :]):
        fingerprint(m.source)
        for name, m in modules.items()
    }  # fmt: skip
    built_ins = sorted(name for name in seen if name.startswith("harness."))
    return tuple(modules.values()), (own, *sorted((files | installed).items())), tuple(built_ins)


def _file(name: str, parent: Module | None, folder: Path) -> Path | None:
    """Where Python would find the module, if it also looked beside the plug-in. Nothing is run."""
    places = [str(Path(parent.path).parent)] if parent else [str(folder), *sys.path]
    if parent and Path(parent.path).stem != "__init__":
        return None
    spec: ModuleSpec | None = PathFinder.find_spec(name.rpartition(".")[2], places)
    for finder in () if parent else sys.meta_path:  # An editable install may have its own.
        spec = spec or finder.find_spec(name, None)
    if spec and spec.origin:
        return Path(spec.origin)
    folders = list(spec.submodule_search_locations or ()) if spec else []
    return Path(folders[0], "__init__.py") if folders else None


@cache
def _distributions() -> dict[str, list[str]]:
    return dict(packages_distributions())


def _installed(package: str) -> str | None:
    """From the hashes that its installer recorded."""
    owners = map(distribution, _distributions().get(package, ()))
    files = (file for owner in owners for file in owner.files or ())
    hashes = {str(f): f.hash.value for f in files if f.hash and f.suffix == ".py"}
    return content_key(hashes) if hashes else None


def _source(path: Path) -> str:
    try:
        with open_source(path) as file:
            fingerprint(source := file.read())
    except SyntaxError as error:
        raise InputError(f"{path}, line {error.lineno}: SyntaxError: {error.msg}") from None
    except (OSError, ValueError) as error:
        raise InputError(f"plugins: cannot read {path}: {error}") from None
    return source
