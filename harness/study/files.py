"""Study files as plain data: finding them, parsing them, and `--set`."""

import json
from collections.abc import Iterable
from pathlib import Path

from ruamel.yaml import YAML
from ruamel.yaml.constructor import DuplicateKeyError, SafeConstructor
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.nodes import MappingNode, Node, SequenceNode

from harness.data.sources import is_suite
from harness.errors import InputError, unknown

MAX_BYTES = 200_000
MAX_VALUES = 100_000
_PATH_KEYS = {"data", "model", "trec", "plugins"}


class _Constructor(SafeConstructor):
    """Leaves dates as text, since no setting is one."""


_Constructor.add_constructor("tag:yaml.org,2002:timestamp", SafeConstructor.construct_yaml_str)


def shipped_studies() -> dict[str, Path]:
    package = Path(__file__).parents[1]
    # A wheel holds the two folders inside the package, and a checkout beside it.
    root = package if (package / "ablations").is_dir() else package.parent
    folders = (root / "ablations", root / "search_spaces")
    return {path.stem: path for folder in folders for path in sorted(folder.glob("*.yaml"))}


def find_study(name: str | Path) -> Path:
    if Path(name).is_file():
        return Path(name)
    shipped = shipped_studies()
    if str(name) in shipped:
        return shipped[str(name)]
    if Path(name).suffix or len(Path(name).parts) > 1:
        raise InputError(f"there is no study file {name}.")
    raise unknown("study", str(name), [*shipped, *map(str, Path().glob("*.y*ml"))])


def read_study(path: Path) -> dict[str, object]:
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path} is over the limit of {MAX_BYTES:,} bytes for a study.")
    study = parse_yaml(path.read_bytes(), str(path))
    if not isinstance(study, dict):
        raise InputError(f"{path} must be a mapping of settings, such as `data: robustqa`.")
    return study


def parse_yaml(text: str | bytes, origin: str) -> object:
    """YAML 1.2, in which `3e-5` is a number and `no` is text. Every key comes back as text."""
    yaml = YAML(typ="safe", pure=True)
    yaml.Constructor = _Constructor
    try:
        root = yaml.compose(text)
        if root is not None and _expanded_size(root, {}) > MAX_VALUES:
            raise InputError(f"{origin} expands to over the limit of {MAX_VALUES:,} values.")
        return _plain(yaml.constructor.construct_document(root)) if root is not None else None
    except MarkedYAMLError as error:
        problem = error.problem
        if isinstance(error, DuplicateKeyError):
            problem = "the key" + problem.partition("key")[2].partition(" with value")[0]
            problem += " is given twice"
        elif "'\\t'" in problem:
            problem = "YAML is indented with spaces, not tabs"
        raise InputError(f"{origin}, line {error.problem_mark.line + 1}: {problem}.") from None
    except RecursionError:
        raise InputError(f"{origin} is nested too deeply, or an alias holds itself.") from None
    except YAMLError as error:
        raise InputError(f"{origin} is not UTF-8 YAML: {str(error).splitlines()[0]}.") from None


def _expanded_size(node: Node, sizes: dict[int, int]) -> int:
    if id(node) not in sizes:
        children = []
        if isinstance(node, MappingNode):
            children = [child for pair in node.value for child in pair]
        elif isinstance(node, SequenceNode):
            children = node.value
        sizes[id(node)] = 1 + sum(_expanded_size(child, sizes) for child in children)
    return sizes[id(node)]


def _plain(value: object) -> object:
    """A copy in which aliases share nothing, so that an override changes one place only."""
    if isinstance(value, dict):
        return {_as_written(key): _plain(item) for key, item in value.items()}
    return [_plain(item) for item in value] if isinstance(value, list) else value


def _as_written(key: object) -> str:
    return json.dumps(key) if isinstance(key, bool | None) else str(key)


def apply_overrides(study: dict[str, object], overrides: Iterable[str]) -> None:
    """Apply each `dotted.key=yaml`. Paths in them are relative to the working directory."""
    if isinstance(overrides, str | dict):
        raise InputError('overrides must be a list of texts, such as ["seeds=5"].')
    for override in overrides:
        key, equals, text = override.partition("=")
        if not (equals and (key := key.strip())):
            raise InputError(f"--set takes key=value, not {override!r}.")
        value = _anchored(parse_yaml(text, f"--set {key}"), key.split("."))
        node = study
        while "." in key and key not in node:
            # Arm names may hold dots, so an existing key goes first.
            existing = [name for name in node if key.startswith(f"{name}.")]
            head = max(existing, key=len, default=key.partition(".")[0])
            defines = key in (f"{head}.method", f"{head}.predictions")
            if node is study.get("arms") and not (existing or defines):
                raise InputError(
                    f"--set: there is no arm {head!r} among {', '.join(node) or 'the arms'}. To "
                    f"add it, set arms.{head}.method first."
                )
            if not isinstance(inner := node.get(head), dict):
                node[head] = inner = {}
            node, key = inner, key[len(head) + 1 :]
        node[key] = value


def _anchored(value: object, keys: list[str]) -> object:
    if isinstance(value, dict):
        return {key: _anchored(item, [*keys, *key.split(".")]) for key, item in value.items()}
    if isinstance(value, list):
        return [_anchored(item, keys) for item in value]
    if isinstance(value, str) and keys[-1] == "predictions":  # A pattern, which names no file.
        return str(Path(value).expanduser().absolute())
    if not isinstance(value, str) or _PATH_KEYS.isdisjoint(keys):
        return value
    if "data" in keys and is_suite(value, Path()):
        return value
    return str(Path(value).resolve()) if Path(value).exists() else value
