"""One arm's search, over Optuna's ask and tell. A trial is one configuration on every seed."""

import json
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from statistics import fmean
from typing import Literal

import optuna
from optuna.distributions import CategoricalChoiceType
from optuna.exceptions import ExperimentalWarning
from optuna.samplers import BaseSampler, GPSampler, QMCSampler, RandomSampler, TPESampler
from optuna.trial import FrozenTrial, TrialState

from harness.search.racing import can_still_win, expected_mean
from harness.study.design import Search
from harness.study.space import Pick, Range

State = Literal["running", "complete", "pruned", "incomplete"]
Identify = Callable[[Pick], str]
"""Makes a configuration by picking its values, and returns an id that equal ones share."""

# So many repeats in a row, drawn at random, mean that a small space has nothing new left.
_EXHAUSTED_AFTER = 40
# Failed runs spend none of a budget in hours, so a broken method would never use it up.
_FAILURES_IN_A_TIME_BUDGET = 10


@dataclass
class Candidate:
    number: int
    config: str
    params: dict[str, object]
    state: State = "running"
    scores: dict[int, float] = field(default_factory=dict)
    seconds: float = 0.0
    stopped_on: int | None = None
    """The seed on which it was stopped early."""
    seed: int | None = None
    """The first that it was given."""
    estimate: float | None = None
    """For a winner that a model named: its quality by that model."""
    matters: bool = True
    """With `estimate`: whether any setting was seen to matter beyond noise."""

    @property
    def value(self) -> float | None:
        return fmean(self.scores.values()) if self.state == "complete" else None

    @classmethod
    def recorded(cls, trial: FrozenTrial) -> "Candidate | None":
        """What a finished trial came to. None for a repeated suggestion."""
        if (saved := trial.user_attrs.get("result")) is None:
            return None
        scores = {int(seed): score for seed, score in saved["scores"].items()}
        return cls(**saved | {"scores": scores})


def picking(params: dict[str, object]) -> Pick:
    """Gives a configuration its recorded values again."""
    return lambda name, among: among.values[0] if among.kind == "grid" else params[name]


class SeedSearch:
    def __init__(
        self,
        study: optuna.Study,
        options: Search,
        identify: Identify,
        start: tuple[dict[str, object], ...] = (),
    ) -> None:
        self._study, self._options, self._identify = study, options, identify
        self.seeds = options.seed_list
        trials = study.get_trials(deepcopy=False)
        finished = [t for t in trials if t.state.is_finished()]
        self.candidates = {c.number: c for t in finished if (c := Candidate.recorded(t))}
        self._open: dict[int, optuna.Trial] = {}
        self._waiting, self._asked = len(trials) - len(finished), len(trials)
        self._repeats = self._asked - 1 - max(self.candidates, default=-1) - self._waiting
        for point in start:
            point = {name: _token(value) for name, value in point.items()}
            given = (t.params | t.system_attrs.get("fixed_params", {}) for t in trials)
            if not any(point.items() <= values.items() for values in given):
                study.enqueue_trial(point)
                self._waiting, self._asked = self._waiting + 1, self._asked + 1

    @property
    def usual_seeds(self) -> tuple[int, ...]:
        """Those that most of its runs have."""
        return self.seeds

    @property
    def running(self) -> int:
        return len(self._open)

    @property
    def committed(self) -> int:
        """The configurations that it has tried, or must try whatever its budget."""
        return len(self.candidates) + self._waiting

    @property
    def wants_more(self) -> bool:
        budget, hours = self._options.budget, self._options.hours
        if self._waiting:  # A start point is tried even if the budget is spent.
            return True
        if budget and len(self.candidates) >= budget:
            return False
        spent = sum(candidate.seconds for candidate in self.candidates.values()) / 3600
        failures = sum(candidate.state == "incomplete" for candidate in self.candidates.values())
        has_time = not hours or (spent < hours and failures < _FAILURES_IN_A_TIME_BUDGET)
        return has_time and not self.is_exhausted

    @property
    def is_exhausted(self) -> bool:
        return self._repeats >= _EXHAUSTED_AFTER

    @property
    def winner(self) -> Candidate | None:
        complete = [c for c in self.candidates.values() if c.state == "complete"]
        return max(complete, key=lambda c: (c.value, -c.number), default=None)

    def ask(self) -> tuple[Candidate, tuple[int, ...]] | None:
        """A new configuration and its first seeds, unless the budget or the space is used up."""
        while self.wants_more:
            self._study.sampler = self._sampler()
            trial = self._study.ask()
            self._asked += not self._waiting
            self._waiting = max(self._waiting - 1, 0)
            params: dict[str, object] = {}
            config = self._identify(_suggesting(trial, params))
            same = [c for c in self.candidates.values() if c.config == config]
            if not (seeds := self._first_seeds(trial.number, same)):
                self._repeats += 1
                trial.set_user_attr("repeat_of", same[0].number)
                # Optuna's samplers learn from a copy of the score. The model has it already.
                value = same[0].value if self._options.by_configs else None
                self._study.tell(trial, value, TrialState.FAIL if value is None else None)
                continue
            self._repeats = 0
            self._open[trial.number] = trial
            self.candidates[trial.number] = Candidate(trial.number, config, params, seed=seeds[0])
            return self.candidates[trial.number], seeds
        return None

    def tell(self, candidate: Candidate, seed: int, score: float, seconds: float) -> int | None:
        """Take one seed's score. Returns the next seed, if this one has earned it."""
        candidate.seconds += seconds
        if candidate.state != "running":
            return None
        candidate.scores[seed] = score
        scores = self._in_order(candidate)
        if len(scores) == len(self.seeds):
            self.close(candidate, "complete")
        elif self._options.racing:
            self._open[candidate.number].report(fmean(scores), step=len(scores))
            if can_still_win(scores, self._finished()):
                return self.seeds[len(scores)]
            self.close(candidate, "pruned")
        return None

    def close(self, candidate: Candidate, state: State) -> None:
        """End a trial. An incomplete one has no value: it is never averaged over fewer seeds."""
        if candidate.state != "running":
            return
        trial = self._open.pop(candidate.number)
        candidate.state = state
        candidate.scores = {s: candidate.scores[s] for s in self.seeds if s in candidate.scores}
        own = {
            name: v for name, v in vars(candidate).items() if name not in ("estimate", "matters")
        }
        trial.set_user_attr("result", json.loads(json.dumps(own)))
        if state == "complete":
            self._study.tell(trial, candidate.value)
        elif state == "pruned" and self._options.sampler == "gp" and candidate.scores:
            # The GP ignores pruned trials, and would keep coming back to where they were.
            self._study.tell(trial, expected_mean(self._in_order(candidate), self._finished()))
        else:
            self._study.tell(
                trial, state=TrialState.PRUNED if state == "pruned" else TrialState.FAIL
            )

    def abandon(self) -> None:
        """Leave no trial running. The next command takes each of them up again."""
        for trial in self._open.values():
            self._study.tell(trial, state=TrialState.FAIL)
        self._open = {}

    def _first_seeds(self, number: int, same: list[Candidate]) -> tuple[int, ...]:
        """A new trial's, given the earlier ones of its configuration. With none it is not run."""
        return () if same else self.seeds[:1] if self._options.racing else self.seeds

    def _in_order(self, candidate: Candidate) -> list[float]:
        return [candidate.scores[seed] for seed in self.seeds if seed in candidate.scores]

    def _finished(self) -> list[list[float]]:
        return [self._in_order(c) for c in self.candidates.values() if c.state == "complete"]

    @property
    def _sampler_seed(self) -> int:
        return (self._options.sampler_seed * 1_000_003 + self._asked - self._waiting) % 2**32

    def _sampler(self) -> BaseSampler:
        """A new one for each trial, so that a reopened search goes on as it would have."""
        kind, first, seed = self._options.sampler, self._options.sampler_seed, self._sampler_seed
        with warnings.catch_warnings(action="ignore", category=ExperimentalWarning):
            if kind == "random" or self._repeats > 0:
                return RandomSampler(seed)
            if kind == "gp":
                return GPSampler(seed=seed, warn_independent_sampling=False)
            if kind == "quasi-random":
                return QMCSampler(
                    scramble=True,
                    seed=first,
                    independent_sampler=RandomSampler(seed),
                    warn_independent_sampling=False,
                )
            return TPESampler(seed=seed, multivariate=True, group=True, constant_liar=True)


def _suggesting(trial: optuna.Trial, params: dict[str, object]) -> Pick:
    def pick(name: str, among: Range) -> object:
        low, high = among.values[0], among.values[-1]
        if among.kind == "grid":
            return low
        if among.kind == "choice":
            tokens = [_token(value) for value in among.values]
            # Sorted, since Optuna would refuse the same choices in another order.
            chosen = trial.suggest_categorical(name, sorted(tokens, key=repr))
            params[name] = among.values[tokens.index(chosen)]
        elif among.kind == "int":
            params[name] = trial.suggest_int(name, low, high)
        else:
            params[name] = trial.suggest_float(name, low, high, log=among.kind == "log_uniform")
        return params[name]

    return pick


def _token(value: object) -> CategoricalChoiceType:
    """Optuna stores only scalars as choices."""
    return (
        value if isinstance(value, str | int | float | None) else json.dumps(value, sort_keys=True)
    )
