"""Fingerprints of Python source. Comments, docstrings, layout and messages do not count."""

import ast
import hashlib
from collections.abc import Iterator
from functools import cache


@cache
def fingerprint(source: str) -> str:
    """The same under every version of Python, which `ast.dump` is not."""
    tree = without_prose(source)
    for node in ast.walk(tree):
        if isinstance(node, ast.Raise) and isinstance(node.exc, ast.Call):
            node.exc.args = []
    return hashlib.sha256(repr(_outline(tree)).encode()).hexdigest()[:16]


def without_prose(source: str) -> ast.Module:
    tree = ast.parse(source)
    for node in ast.walk(tree):
        if isinstance(node, ast.Call) and getattr(node.func, "id", None) == "setting":
            del node.args[1:]  # Its description.
        elif isinstance(body := getattr(node, "body", None), list):
            body[:] = [statement for statement in body if not _does_nothing(statement)]
    return tree


def imports(source: str, package: str = "") -> Iterator[str]:
    """The full name of everything that the source imports. Some may not be modules."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.Call) and ast.unparse(node.func).endswith("import_module"):
            yield from (str(a.value) for a in node.args[:1] if isinstance(a, ast.Constant))
        elif isinstance(node, ast.ImportFrom):
            parent = package.rsplit(".", node.level - 1)[0] if node.level else ""
            if module := ".".join(filter(None, (parent, node.module))):
                yield from (module, *(f"{module}.{alias.name}" for alias in node.names))


def _does_nothing(statement: ast.stmt) -> bool:
    is_text = isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)
    return is_text or isinstance(statement, ast.Pass)


def _outline(value: object) -> object:
    if isinstance(value, list):
        return list(map(_outline, value))
    if not isinstance(value, ast.AST):
        return value
    parts = {
        name: _outline(part) for name, part in ast.iter_fields(value) if part not in (None, [])
    }
    return type(value).__name__, parts
