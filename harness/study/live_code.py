"""Copies and fingerprints of classes that have no file, such as those of a notebook."""

import dataclasses
import dis
import inspect
import io
import re
import sys
from collections.abc import Iterator, Mapping
from types import CodeType, FunctionType, ModuleType

import cloudpickle
import numpy as np
import torch
import xxhash

from harness.store.records import content_key

_BOOKKEEPING = (
    "__doc__", "__module__", "__dict__", "__weakref__", "__firstlineno__", "__annotations__",
    "__dataclass_fields__", "__dataclass_params__", "__slotnames__", "_abc_impl",
)  # fmt: skip


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def reducer_override(self, value: object) -> object:
        """Without a class's tracking id, by which loading it here would rewrite the user's own."""
        reduced = super().reducer_override(value)
        if not (isinstance(value, type) and isinstance(reduced, tuple)):
            return reduced
        build, arguments, *rest = reduced
        is_id = re.compile("[0-9a-f]{32}").fullmatch
        return (
            build,
            tuple(None if isinstance(a, str) and is_id(a) else a for a in arguments),
            *rest,
        )


def snapshot(cls: type) -> bytes:
    """The class with the values that it names, as they are now."""
    _Pickler(stream := io.BytesIO()).dump(cls)
    return stream.getvalue()


def describe(cls: type) -> tuple[str, set[str]]:
    """A digest of its bytecode and of the values that it names, and the modules that it uses."""
    outline = _Outline()
    return content_key(outline.of(cls)), outline.modules


class _Outline:
    def __init__(self) -> None:
        self.modules: set[str] = set()
        self._inside: set[int] = set()

    def of(self, value: object) -> object:
        if isinstance(value, str | bytes | int | float | complex | None):
            return repr(value)
        if id(value) in self._inside:
            return "itself"
        self._inside.add(id(value))
        outline = self._parts(value)
        self._inside.remove(id(value))
        return outline

    def _parts(self, value: object) -> object:
        if isinstance(value, ModuleType):
            self.modules.update(name for name in sys.modules if _is_within(name, value.__name__))
            return value.__name__
        if isinstance(value, torch.Tensor | np.ndarray):
            array = (
                value.detach().cpu().double().numpy() if isinstance(value, torch.Tensor) else value
            )
            return array.shape, xxhash.xxh3_64_hexdigest(array.tobytes())
        if isinstance(value, set | frozenset):
            return sorted(map(repr, map(self.of, value)))
        if isinstance(value, list | tuple):
            return list(map(self.of, value))
        if isinstance(value, Mapping):
            return list(map(self.of, value.items()))
        if isinstance(value, classmethod | staticmethod):
            return self.of(value.__func__)
        if isinstance(value, property):
            return self.of(value.fget)
        if isinstance(value, CodeType):
            return [(step.opname, self.of(step.argval)) for step in dis.get_instructions(value)]
        if isinstance(value, type | FunctionType) or inspect.isbuiltin(value):
            return self._definition(value)
        reduced = value.__reduce_ex__(4) if not hasattr(value, "__dict__") else ()
        return self.of((type(value), getattr(value, "__dict__", None), reduced[1:3]))

    def _definition(self, value: object) -> object:
        module, name = getattr(value, "__module__", ""), getattr(value, "__qualname__", "")
        is_live = module == "__main__" or module not in sys.modules or "<locals>" in name
        if is_live and isinstance(value, FunctionType):
            return self._function(value)
        if is_live and isinstance(value, type):
            own = {n: part for n, part in sorted(vars(value).items()) if n not in _BOOKKEEPING}
            if dataclasses.is_dataclass(value):  # Its generated methods follow from its fields.
                own = {n: part for n, part in own.items() if n[:2] != "__" or n == "__post_init__"}
            return self.of((value.__bases__, own))
        self.modules.add(module or "builtins")
        return module, name

    def _function(self, function: FunctionType) -> object:
        steps = list(_instructions(function.__code__))
        self.modules.update(step.argval for step in steps if step.opname == "IMPORT_NAME")
        names = sorted({s.argval for s in steps if s.opname in ("LOAD_GLOBAL", "LOAD_NAME")})
        named = [function.__globals__.get(name) for name in names]
        cells = [cell.cell_contents for cell in function.__closure__ or ()]
        return self.of(
            (function.__code__, function.__defaults__, function.__kwdefaults__, named, cells)
        )


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    for step in dis.get_instructions(code):
        yield step
        if isinstance(step.argval, CodeType):
            yield from _instructions(step.argval)


def _is_within(name: str, package: str) -> bool:
    return name == package or name.startswith(f"{package}.")
