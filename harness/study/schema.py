"""The study file's JSON Schema, for editors."""

from typing import Any

from harness.study.design import Design
from harness.study.space import INTERVALS, LISTS, known_settings

_RANGE = {
    "type": "object",
    "additionalProperties": False,
    "minProperties": 1,
    "properties": dict.fromkeys(LISTS, {"type": "array", "minItems": 1})  # noqa: RUF024
    | {
        kind: {"type": "array", "items": {"type": "number"}, "minItems": 2, "maxItems": 2}
        for kind in INTERVALS
    }
    | {"same_as": {"type": "string"}, "when": {"type": "object"}},
}


def study_schema() -> dict[str, Any]:
    """It knows the built-in methods' options, so editors mark those of a plug-in as unknown."""
    schema = Design.model_json_schema()
    definitions = schema["$defs"]
    definitions["range"] = _RANGE
    settings: dict[str, Any] = {}
    for name, setting in known_settings(()).items():
        if name in Design.model_fields:
            continue
        value = setting.adapter.json_schema()
        description = value.pop("description")
        definitions[name] = {"description": description, "anyOf": [value, _ref("range")]}
        settings[name] = _ref(name)
        section, _, key = name.rpartition(".")
        if section:
            settings.setdefault(section, _object({}))["properties"][key] = _ref(name)
    searching = {
        "tune": {"type": "boolean", "description": "Search the method's default ranges."},
        "start": {"type": "array", "description": "Settings for the search to try first."},
    }
    definitions["arm"] = _object(settings | searching) | {"type": ["object", "null"]}
    schema["properties"]["arms"]["additionalProperties"] = _ref("arm")
    definitions["Ablate"]["properties"]["changes"]["additionalProperties"] = _ref("arm")
    schema["properties"] |= settings
    draft = "https://json-schema.org/draft/2020-12/schema"
    return {"$schema": draft} | schema | {"title": "A robustqa-harness study"}


def _ref(name: str) -> dict[str, str]:
    return {"$ref": f"#/$defs/{name}"}


def _object(properties: dict[str, Any]) -> dict[str, Any]:
    return {"type": "object", "additionalProperties": False, "properties": properties}
