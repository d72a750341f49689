"""Each run of a grid or a search, with the values that it was given."""

from collections.abc import Iterator
from dataclasses import dataclass

from harness.analysis.means import Means
from harness.analysis.searches import trials_by_arm
from harness.store.entries import ArmInfo


@dataclass(frozen=True)
class Dot:
    arm: ArmInfo
    values: dict[str, object]
    seed: int
    f1: float
    is_reported: bool
    """If not, the score is the one that points are chosen by."""
    trial: int | None = None


def dots(means: Means) -> Iterator[Dot]:
    searches = trials_by_arm(means.results)
    for arm in (means.infos[name] for name in means.shown.arms(means.runs)):
        trials = searches.get(arm.name, [])
        for trial in trials:
            for seed, f1 in trial.scores.items():
                yield Dot(arm, arm.point | trial.params, seed, f1, False, trial.trial)
        values = arm.point | next((trial.params for trial in trials if trial.winner), {})
        if means.choosing_domains(arm.name):
            for seed, f1 in means.selection_scores(arm.name).items():
                yield Dot(arm, values, seed, f1, False)
        if (means.stage, means.split) != (means.selection_stage, means.manifest.selection_split):
            for seed, f1 in means.by_seed(arm.name).items():
                yield Dot(arm, values, seed, f1, True)


def followers(means: Means, arm: ArmInfo, key: str) -> list[str]:
    """The settings that move with one that the arm varies, as under `same_as`."""
    families = arm.family, arm.name
    runs = [run.settings for run in means.results.entries if run.family in families]
    if len({str(own.get(key)) for own in runs}) < 2:
        return []
    return [n for n in runs[0] if n != key and all(own.get(n) == own.get(key) for own in runs)]
