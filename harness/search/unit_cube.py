"""Optuna's ranges as the surrogate sees them: numbers from 0 to 1, and choices by their index."""

import math

import numpy as np
from numpy.typing import NDArray
from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)

from harness.search.surrogate import Floats

Axis = tuple[str, BaseDistribution]


def is_choice(axes: list[Axis]) -> NDArray[np.bool_]:
    return np.array([isinstance(among, CategoricalDistribution) for _, among in axes], dtype=bool)


def to_unit(value: object, among: BaseDistribution) -> float:
    number = among.to_internal_repr(value)
    if not isinstance(among, FloatDistribution | IntDistribution):
        return number
    scale = math.log if among.log else float
    return (scale(number) - scale(among.low)) / (scale(among.high) - scale(among.low))


def from_unit(place: float, among: BaseDistribution) -> object:
    if not isinstance(among, FloatDistribution | IntDistribution):
        return among.to_external_repr(place)
    low, high = among.low, among.high
    number = low * (high / low) ** place if among.log else low + (high - low) * place
    if isinstance(among, IntDistribution):
        return round(number)
    # Rounded, so that a repeat of a point gives the very same configuration.
    return min(max(float(f"{number:.10g}"), low), high)


def snapped(draws: Floats, axes: list[Axis]) -> Floats:
    """[points, axes] of numbers from 0 to 1, each moved to a place that its range has."""
    points = draws.copy()
    for column, (_, among) in zip(points.T, axes, strict=True):
        if isinstance(among, CategoricalDistribution):
            column[:] = np.minimum(column * len(among.choices) // 1, len(among.choices) - 1)
        elif isinstance(among, IntDistribution):
            steps = among.high - among.low
            column[:] = np.minimum(column * (steps + 1) // 1, steps) / steps
    return points
