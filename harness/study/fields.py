"""Settings by dotted name, checked one value at a time."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache, cached_property
from operator import attrgetter
from typing import Annotated, TypeVar, get_type_hints

from pydantic import ConfigDict, Field, TypeAdapter, ValidationError

from harness.errors import InputError

T = TypeVar("T")


@dataclass(frozen=True)
class Setting:
    name: str
    annotation: object
    field: dataclasses.Field[object]

    @cached_property
    def adapter(self) -> TypeAdapter[object]:
        annotated = Annotated[self.annotation, Field(**self.field.metadata)]  # type: ignore[name-defined]
        return TypeAdapter(annotated, config=ConfigDict(allow_inf_nan=False))

    @property
    def default(self) -> object:
        # Not `is MISSING`, which a class that was pickled has only a copy of.
        if callable(self.field.default_factory):
            return self.field.default_factory()
        if isinstance(self.field.default, type(dataclasses.MISSING)):
            raise InputError(f"{self.name} has no default, so it must be set.")
        return self.field.default

    def check(self, value: object) -> object:
        """The value in its proper type."""
        try:
            checked = self.adapter.validate_python(value)
        except ValidationError as error:
            rule = error.errors()[0]["msg"].replace("Input should", "must").replace("tuple", "list")
            hint = " To try several, write {grid: [...]}." if isinstance(value, list) else ""
            raise InputError(f"{self.name} {rule}, but is {value!r:.80}.{hint}") from None
        if isinstance(value, bool) and not isinstance(checked, bool):
            raise InputError(f"{self.name} must be a number, but is {str(value).lower()}.")
        return checked


@cache
def settings_of(cls: type, prefix: str = "") -> dict[str, Setting]:
    """A dataclass's fields, and those of the dataclasses inside it."""
    found: dict[str, Setting] = {}
    hints = get_type_hints(cls)
    for field in dataclasses.fields(cls):
        name, hint = prefix + field.name, hints[field.name]
        if field.name in _sections(cls):
            found |= settings_of(hint, f"{name}.")
        else:
            found[name] = Setting(name, hint, field)
    return found


@cache
def _sections(cls: type) -> dict[str, type]:
    return {
        n: hint
        for n, hint in get_type_hints(cls).items()
        if isinstance(hint, type) and dataclasses.is_dataclass(hint)
    }


def build(cls: type[T], values: Mapping[str, object], prefix: str = "") -> T:
    """The dataclass, from whichever of its dotted settings `values` holds."""
    kind: type = cls
    names = (field.name for field in dataclasses.fields(kind))
    given = {name: values[prefix + name] for name in names if prefix + name in values}
    for name, section in _sections(kind).items():
        given[name] = build(section, values, f"{prefix}{name}.")
    return cls(**given)


def flat_values(instance: object) -> dict[str, object]:
    """The inverse of `build`."""
    kind: type = type(instance)
    return {name: attrgetter(name)(instance) for name in settings_of(kind)}
