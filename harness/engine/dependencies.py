"""Finding the files that a method depends on."""

import ast
import os
from collections.abc import Collection, Iterator
from functools import cache
from pathlib import Path

from harness.errors import InputError
from harness.methods.dependencies import Dependency, File, PretrainedModel
from harness.methods.plugins import Plugin
from harness.methods.registry import plugin_of
from harness.model.pretrained import Pretrained
from harness.store.records import describe_file
from harness.study.space import Config

_WEIGHTS = (".safetensors", ".pt", ".pth", ".bin", ".ckpt")


def dependency_files(asked: Dependency, base: Path) -> tuple[Path, ...]:
    if isinstance(asked, PretrainedModel):
        return tuple(Pretrained.find(asked.name, base).files())
    if not isinstance(asked, File):
        raise InputError(f"depends_on gives {asked!r}, not a File, PretrainedModel or TrainedArm.")
    if not (path := base / Path(asked.name).expanduser()).is_file():
        raise InputError(f"it depends on {path}, which is not a file.")
    return (path,)


def named_weights(config: Config, base: Path, declared: Collection[str]) -> dict[str, str]:
    """The digests of the weights whose path stands in a plug-in's options, or in its text."""
    if not (plugin := plugin_of(config.settings.method, config.plugins)):
        return {}
    texts = {*_strings(plugin), *(v for v in config.options.values() if isinstance(v, str))}
    paths = (path for text in texts - {"", *declared} for path in _weights_at(text, base))
    stamps = {path: (path.stat().st_mtime_ns, path.stat().st_size) for path in paths}
    return {"/".join(path.parts[-2:]): _digest(path, stamp) for path, stamp in stamps.items()}


@cache
def _strings(plugin: Plugin) -> set[str]:
    sources = [module.source for module in plugin.modules] + (
        [] if plugin.is_class else [plugin.source]
    )
    constants = (
        n.value for s in sources for n in ast.walk(ast.parse(s)) if isinstance(n, ast.Constant)
    )
    return {value for value in constants if isinstance(value, str) and value.strip("./")}


def _weights_at(text: str, base: Path) -> Iterator[Path]:
    for path in {base / text, Path(text).absolute()}:
        if os.path.isfile(path / "config.json"):  # noqa: PTH113  Path's raises if it is too long.
            yield from (file for file in path.iterdir() if file.suffix in _WEIGHTS)
        elif path.suffix in _WEIGHTS and path.is_file():
            yield path


@cache
def _digest(path: Path, stamp: tuple[int, int]) -> str:
    return describe_file(path).digest
