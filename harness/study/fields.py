"""Settings by dotted name, checked one value at a time."""

import dataclasses
from dataclasses import dataclass
from functools import cache, cached_property
from operator import attrgetter
from typing import Annotated, Any, get_type_hints

from pydantic import ConfigDict, Field, TypeAdapter, ValidationError

from harness.errors import InputError


@dataclass(frozen=True)
class Setting:
    name: str
    annotation: Any
    field: dataclasses.Field[Any]

    @cached_property
    def adapter(self) -> TypeAdapter[Any]:
        annotated = Annotated[self.annotation, Field(**self.field.metadata)]  # type: ignore[name-defined]
        return TypeAdapter(annotated, config=ConfigDict(allow_inf_nan=False))

    @property
    def default(self) -> Any:
        if self.field.default_factory is not dataclasses.MISSING:
            return self.field.default_factory()
        if self.field.default is dataclasses.MISSING:
            raise InputError(f"{self.name} has no default, so it must be set.")
        return self.field.default

    def check(self, value: Any) -> Any:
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
def settings_of(cls: Any, prefix: str = "") -> dict[str, Setting]:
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
def _sections(cls: Any) -> dict[str, Any]:
    return {n: hint for n, hint in get_type_hints(cls).items() if dataclasses.is_dataclass(hint)}


def build(cls: Any, values: dict[str, Any], prefix: str = "") -> Any:
    """The dataclass, from whichever of its dotted settings `values` holds."""
    given = {
        field.name: values[prefix + field.name]
        for field in dataclasses.fields(cls)
        if prefix + field.name in values
    }
    sections = {n: build(inner, values, f"{prefix}{n}.") for n, inner in _sections(cls).items()}
    return cls(**given, **sections)


def flat_values(instance: Any) -> dict[str, Any]:
    """The inverse of `build`."""
    return {name: attrgetter(name)(instance) for name in settings_of(instance.__class__)}
