"""Settings as text: in an arm's name, and for people to read."""

from collections.abc import Callable, Mapping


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


def settings_text(values: Mapping[str, object], shown: Callable[[str], str] = str) -> str:
    return ", ".join(f"{shown(name)}={value_text(value)}" for name, value in values.items())


def value_text(value: object) -> str:
    return f"{value:.3g}" if isinstance(value, float) else _spelt(value)
