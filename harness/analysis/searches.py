"""What a search's trials show."""

import json
from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean
from typing import TypeGuard

import numpy as np
from numpy.typing import NDArray

from harness.analysis.results import Results
from harness.store.entries import TrialEntry

FEWEST_TRIALS = 8
"""Below this, importances are noise."""


def trials_by_arm(results: Results) -> dict[str, list[TrialEntry]]:
    searches = defaultdict(list)
    for trial in results.trial_entries:
        searches[trial.family].append(trial)
    return dict(searches)


def importance(trials: Sequence[TrialEntry]) -> dict[str, float]:
    """The share of the objective's variance that each setting explains alone, largest first.

    Pruned trials count, as they are the evidence against bad values. So that they compare fairly,
    every trial is scored on the seeds that all of them ran.
    """
    ended = [t for t in trials if t.state in ("complete", "pruned") and t.scores]
    if len(ended) < FEWEST_TRIALS:
        return {}
    shared = sorted(set.intersection(*(set(trial.scores) for trial in ended)))
    scores = np.array([fmean(t.scores[seed] for seed in shared or t.scores) for t in ended])
    if np.ptp(scores) < 1e-9:
        return {}
    shares = {}
    for name in sorted({name for trial in ended for name in trial.params}):
        groups = _groups([trial.params.get(name) for trial in ended])
        within = sum(scores[groups == g].var() * (groups == g).sum() for g in np.unique(groups))
        # Dividing by the degrees of freedom takes out what any grouping explains by chance (ε²).
        spare = len(scores) - len(np.unique(groups))
        shares[name] = max(0.0, 1 - within / spare / scores.var(ddof=1)) if spare else 0.0
    return dict(sorted(shares.items(), key=lambda item: -item[1]))


def _groups(values: list[object]) -> NDArray[np.str_]:
    """A group for each trial: its value, or for a range of numbers, its quarter of them."""
    numbers = [value for value in values if is_number(value)]
    if len(set(numbers)) > 4:
        edges = np.quantile(numbers, [0.25, 0.5, 0.75])
        values = [int(np.searchsorted(edges, v)) if is_number(v) else [v] for v in values]
    return np.array([json.dumps(value) for value in values])


def is_number(value: object) -> TypeGuard[float]:
    return isinstance(value, int | float) and not isinstance(value, bool)
