"""How a grid's point stands in an arm's name."""

from collections.abc import Mapping


def point_label(values: Mapping[str, object]) -> str:
    """Such as `[lambda_adv=0.1,head=mlp]`, or nothing."""
    label = ",".join(f"{name}={_spelt(value)}" for name, value in values.items())
    return f"[{label}]" if values else ""


def _spelt(value: object) -> str:
    """A value as a study file would give it."""
    if isinstance(value, bool | None):
        return {True: "true", False: "false", None: "null"}[value]
    if isinstance(value, list | dict):
        return "+".join(map(_spelt, value.values() if isinstance(value, dict) else value))
    return str(value)
