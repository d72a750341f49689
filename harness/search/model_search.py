"""A search that models noise. A trial is one run, and the winner is the best by the model."""

import zlib
from dataclasses import replace

import numpy as np
import optuna
from optuna.distributions import BaseDistribution
from optuna.samplers import BaseSampler, RandomSampler
from optuna.trial import FrozenTrial

from harness.search.seed_search import Candidate, SeedSearch
from harness.search.surrogate import Floats, Observed, Surrogate, surrogate_of
from harness.search.unit_cube import Axis, from_unit, is_choice, snapped, to_unit

_RANDOM_RUNS = 8
_ROTATION = 10
"""Runs take so many seeds in turn. A configuration that has had its turn's seed takes the next."""
_LAST_RUNS = 2
"""They go where the model expects the most, so that the winner has been run."""


class ModelSearch(SeedSearch):
    @property
    def usual_seeds(self) -> tuple[int, ...]:
        return self.seeds[:_ROTATION]

    @property
    def winner(self) -> Candidate | None:
        if not (complete := [c for c in self.candidates.values() if c.state == "complete"]):
            return None
        axes = self._axes()
        surrogate = self._surrogate(axes)
        quality = surrogate.quality(self._points(complete, axes))
        best = int(quality.round(9).argmax())
        return replace(
            complete[best], estimate=float(quality[best]), matters=surrogate.settings_matter
        )

    def ask(self) -> tuple[Candidate, tuple[int, ...]] | None:
        if (asked := super().ask()) and isinstance(sampler := self._study.sampler, _Suggestion):
            point = {repr(axis): place for axis, place in sampler.point.items()}
            self._open[asked[0].number].set_user_attr("point", point)
        return asked

    def tell(self, candidate: Candidate, seed: int, score: float, seconds: float) -> None:
        candidate.seconds, candidate.scores = seconds, {seed: score}
        self.close(candidate, "complete")

    def _first_seeds(self, number: int, same: list[Candidate]) -> tuple[int, ...]:
        turn, used = number % len(self.usual_seeds), {c.seed for c in same}
        return tuple(s for s in (*self.seeds[turn:], *self.seeds[:turn]) if s not in used)[:1]

    def _sampler(self) -> BaseSampler:
        random = np.random.default_rng(self._sampler_seed)
        scored = sum(c.state == "complete" for c in self.candidates.values())
        is_random = len(self.candidates) < _RANDOM_RUNS or scored < 3 or self._repeats
        if is_random or self._waiting or not (axes := self._axes()):
            return _Suggestion(np.empty(0), [], self._sampler_seed)
        surrogate = self._surrogate(axes)
        tried = self._points(list(self.candidates.values()), axes)
        points = np.vstack([tried, snapped(random.random((500, len(axes))), axes)])
        quality = surrogate.quality(points)
        for spread in (0.2, 0.07):  # Closer and closer around the best so far.
            near = _moved(
                points[np.argsort(-quality)[:10]].repeat(20, axis=0), spread, axes, random
            )
            points, quality = np.vstack([points, near]), np.append(quality, surrogate.quality(near))
        if len(self.candidates) >= (self._options.budget or 0) - _LAST_RUNS:
            return _Suggestion(points[quality.argmax()], axes, self._sampler_seed)
        # What has been run, the most promising of the rest, and some from anywhere.
        points = points[np.union1d(np.arange(len(tried) + 100), np.argsort(-quality)[:300:4])]
        running = [c for c in self.candidates.values() if c.state == "running"]
        gains = surrogate.gains(points, self._points(running, axes))
        return _Suggestion(points[gains.argmax()], axes, self._sampler_seed)

    def _surrogate(self, axes: list[Axis]) -> Surrogate:
        """A run that failed counts as a collapse, or the search would keep going back to it."""
        ended = [c for c in self.candidates.values() if c.state != "running"]
        values = [c.value for c in ended if c.value is not None]
        worst = min(values) - 3 * (np.ptp(values) or 1)
        return surrogate_of(
            Observed(
                self._points(ended, axes),
                is_choice(axes),
                np.array([c.seed for c in ended]),
                np.array([worst if c.value is None else c.value for c in ended]),
            )
        )

    def _axes(self) -> list[Axis]:
        """Every range that a trial has reached."""
        trials = self._study.get_trials(deepcopy=False)
        return sorted({axis for t in trials for axis in t.distributions.items()}, key=repr)

    def _points(self, candidates: list[Candidate], axes: list[Axis]) -> Floats:
        trials = self._study.get_trials(deepcopy=False)
        rows = [[_place(trials[c.number], axis) for axis in axes] for c in candidates]
        return np.array(rows, dtype=float).reshape(len(rows), len(axes))


def _place(trial: FrozenTrial, axis: Axis) -> float:
    """Where a condition ruled a setting out, its value is what it would have been."""
    name, distribution = axis
    if trial.distributions.get(name) == distribution:
        return to_unit(trial.params[name], distribution)
    unreached = np.random.default_rng([trial.number, zlib.crc32(name.encode())]).random((1, 1))
    return float(
        trial.user_attrs.get("point", {}).get(repr(axis), snapped(unreached, [axis])[0, 0])
    )


def _moved(points: Floats, spread: float, axes: list[Axis], random: np.random.Generator) -> Floats:
    others = snapped(random.random(points.shape), axes)
    choices = np.where(random.random(points.shape) < spread, others, points)
    numbers = snapped((points + random.normal(0, spread, points.shape)).clip(0, 1), axes)
    return np.where(is_choice(axes), choices, numbers)


class _Suggestion(RandomSampler):
    """Gives one point. A range that no trial has reached yet is drawn at random."""

    def __init__(self, point: Floats, axes: list[Axis], seed: int) -> None:
        super().__init__(seed)
        self.point = dict(zip(axes, point.tolist(), strict=True))

    def sample_independent(
        self, study: optuna.Study, trial: FrozenTrial, name: str, distribution: BaseDistribution
    ) -> object:
        if (name, distribution) in self.point:
            return from_unit(self.point[name, distribution], distribution)
        drawn = super().sample_independent(study, trial, name, distribution)
        return from_unit(to_unit(drawn, distribution), distribution)
