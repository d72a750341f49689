"""Which code a stage's result depends on.

`numerics.json` lists each file that can change a model, with its fingerprint as released and a
version that rises only when its numbers change. A released file counts by that version, so an
upgrade that only rearranges it leaves stored models valid. An edited one counts by its fingerprint.
"""

import json
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

from harness.fingerprint import fingerprint, imports
from harness.methods.plugins import Plugin
from harness.methods.registry import methods, plugin_of
from harness.stages.run_spec import RunSpec
from harness.store.records import content_key

PACKAGE = Path(__file__).parents[1]
DECLARED = Path(__file__).with_name("numerics.json")
_TRAINING = (
    "training/trainer.py",
    "training/sampler.py",
    "training/averaging.py",
    "methods/base.py",
)
_NOT_NUMERICS = (
    "__init__",
    "hardware",
    "pretrained",
    "registry",
    "plugins",
    "dependencies",
    "stock",
    "languages",
)


@dataclass(frozen=True)
class Code:
    sources: dict[str, str]
    """By file, a fingerprint or a version. Released files at their first version are left out."""

    @cached_property
    def digest(self) -> str:
        """Without the names, since renaming a plug-in changes nothing."""
        return content_key(sorted(self.sources.values()))


def changed_files(before: dict[str, str], after: dict[str, str]) -> set[str]:
    return {file for file, _ in before.items() ^ after.items()}


def numerical_files(*folders: str) -> list[str]:
    paths = (path for folder in folders for path in sorted((PACKAGE / folder).glob("*.py")))
    return [f"{path.parent.name}/{path.name}" for path in paths if path.stem not in _NOT_NUMERICS]


@cache
def file_fingerprint(file: str) -> str:
    return fingerprint((PACKAGE / file).read_text(encoding="utf-8"))


@cache
def model_code(*files: str) -> Code:
    """That of running a model, and of these further files of the package."""
    declared, sources = json.loads(DECLARED.read_bytes()), {}
    for file in (*numerical_files("model"), *files):
        version, released = declared.get(file, (1, None))
        if file_fingerprint(file) != released:
            sources[f"harness/{file}"] = file_fingerprint(file)
        elif version > 1:
            sources[f"harness/{file}"] = f"version {version} of {file}"
    return Code(sources)


def training_code(*files: str) -> Code:
    return model_code(*_TRAINING, *files)


def method_code(run: RunSpec) -> Code:
    code = _method_code(run.config.plugins, run.settings.method, run.settings.probes)
    return Code(code.sources | run.named_weights) if run.named_weights else code


@cache
def _method_code(plugins: tuple[Plugin, ...], name: str, probes: bool) -> Code:
    plugin = plugin_of(name, plugins)
    waiting = [cls.__module__ for cls in methods(plugins)[name].__mro__]
    waiting += plugin.built_ins if plugin else ()
    if probes:
        waiting.append("harness.methods.discriminators")
    files = {f"harness.{f[:-3].replace('/', '.')}": f for f in numerical_files("methods")}
    used = []
    while waiting:
        if file := files.pop(waiting.pop(), None):
            used.append(file)
            waiting += imports((PACKAGE / file).read_text(encoding="utf-8"), "harness.methods")
    return Code(training_code(*used).sources | dict(plugin.fingerprints if plugin else ()))


@cache
def data_code(*stage_files: str) -> Code:
    """That of reading and scoring data. This is cheap, so any edit counts."""
    files = *numerical_files("data"), "model/metrics.py", "model/languages.py", *stage_files
    return Code({"harness/data": content_key(list(map(file_fingerprint, files)))})


def package_fingerprint() -> str:
    """Of all its source, byte for byte."""
    return content_key([path.read_text("utf-8") for path in sorted(PACKAGE.rglob("*.py"))])
