"""Hyperparameter search and ablation studies for out-of-domain question answering."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from harness.analysis.comparison import compare
    from harness.analysis.results import load_results
    from harness.cli.run import run
    from harness.errors import InputError
    from harness.search.tuning import tune

__all__ = ["InputError", "compare", "load_results", "run", "tune"]

# Imported on first use, so that reading results never loads torch or Ray.
_HOMES = {
    "InputError": "harness.errors",
    "compare": "harness.analysis.comparison",
    "load_results": "harness.analysis.results",
    "run": "harness.cli.run",
    "tune": "harness.search.tuning",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'harness' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return __all__
