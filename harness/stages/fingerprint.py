"""Fingerprints of the code behind a stage: its module, and all of the package that it imports.

Comments, docstrings, descriptions of settings and layout do not count.
"""

import ast
import linecache
import sys
from functools import cache
from pathlib import Path

from harness.store.records import content_key

_ROOT = Path(__file__).parents[2]
# These choose or record what to compute. All that they decide about a result is in its key.
_PLUMBING = (
    "harness.data.sources",
    "harness.errors",
    "harness.study",
    "harness.stages.chain",
    "harness.stages.run_spec",
    "harness.store",
)


@cache
def fingerprint(*modules: str) -> str:
    digests: dict[str, str] = {}
    waiting = list(modules)
    while waiting:
        if (module := waiting.pop()) not in digests:
            digests[module], imports = _read(module)
            waiting += imports
    # Without the names, since a plug-in's name changes with its comments.
    return content_key(sorted(digests.values()))


@cache
def _read(module: str) -> tuple[str, list[str]]:
    if path := _package_file(module):
        source = path.read_text(encoding="utf-8")
    else:
        source = "".join(linecache.getlines(sys.modules[module].__file__ or ""))
    tree = ast.parse(source)
    imports = []
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom) and node.module:
            imports += [node.module, *(f"{node.module}.{alias.name}" for alias in node.names)]
        elif isinstance(node, ast.Import):
            imports += [alias.name for alias in node.names]
        elif isinstance(node, ast.Call) and getattr(node.func, "id", None) == "setting":
            del node.args[1:]  # Its description.
        elif isinstance(body := getattr(node, "body", None), list):
            body[:] = [s for s in body if not _says_nothing(s)]
    followed = [m for m in imports if not m.startswith(_PLUMBING) and _package_file(m)]
    return content_key(ast.unparse(tree)), followed


def _says_nothing(statement: ast.stmt) -> bool:
    is_text = isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)
    return is_text or isinstance(statement, ast.Pass)


def _package_file(module: str) -> Path | None:
    if not module.startswith("harness.") or not module.islower():
        return None
    path = _ROOT.joinpath(*module.split("."))
    return next((f for f in (path.with_suffix(".py"), path / "__init__.py") if f.is_file()), None)
