"""Arms of predictions: their files, as finished runs."""

import glob
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from harness.engine.cache import StageCache
from harness.errors import InputError
from harness.settings import Settings
from harness.stages.outside import OutsideStage
from harness.stages.run_spec import Splits, short_path
from harness.store import roles
from harness.store.entries import RunEntry
from harness.store.records import content_key
from harness.study.arms import OUTSIDE_SETTINGS, Arm

_SEED = "{seed}"


def outside_runs(
    arm: Arm, splits: Splits, base: Path, cache: StageCache, caveat: Callable[[str], None]
) -> list[RunEntry]:
    """A file is scored on the reported split, and stands for both stages."""
    settings, split = arm.corners[0].settings, splits.reported or ""
    languages, questions = splits.languages(settings.language)[split], splits.questions[split]
    scores = {
        seed: cache.prepare(OutsideStage(file, split, questions, splits.leaks, languages))
        for seed, file in _files(settings, base).items()
    }
    if len({record.digest for record in scores.values()}) == 1 < len(scores):
        raise InputError(
            "its files all hold the same answers, so they are not runs on different seeds. If no "
            "seed matters, name one file and set fixed: true."
        )
    if missing := max(record.metadata.missing for record in scores.values()):
        caveat(f"A file of {arm.info.name} lacks {missing:,} predictions, which score 0.")
    values = {name: getattr(settings, name) for name in sorted(OUTSIDE_SETTINGS)}
    labels = {"data": splits.label(settings), "predictions": short_path(settings.predictions)}
    config = content_key([values | labels, arm.info.name, questions.digest])[:12]
    return [
        RunEntry(
            run=f"{arm.info.name}/{seed}",
            arm=arm.info.name,
            family=arm.info.family,
            config=config,
            seed=seed,
            method="predictions",
            settings=values | labels | {"adapt.kind": "none"},
            status="done",
            reused=True,
            stages=roles.RunStages(
                splits.stages() | {roles.score(stage, split): record for stage in roles.EVALUATIONS}
            ),
            fixed=roles.EVALUATIONS if settings.fixed else (),
        )
        for seed, record in scores.items()
    ]


def lacking_folds(arms: Sequence[Arm], runs: list[RunEntry]) -> Iterator[str]:
    seeds = {arm.info.name: {run.seed for run in runs if run.arm == arm.info.name} for arm in arms}
    for info in (arm.info for arm in arms if "holdout" in arm.info.condition):
        others = (seeds[arm.info.name] for arm in arms if arm.info.stem == info.stem)
        for seed in sorted(set[int]().union(*others) - seeds[info.name]):
            yield f"{info.name} has no file for seed {seed}, so that seed counts in no fold."


def _files(settings: Settings, base: Path) -> dict[int, Path]:
    """By seed. A single file counts as seed 0."""
    pattern = str(settings.predictions)
    if ("{holdout}" in pattern) != bool(settings.holdout):
        raise InputError("predictions must have {holdout} in its name if, and only if, it is set.")
    pattern = str(base / Path(pattern.replace("{holdout}", settings.holdout or "")).expanduser())
    if _SEED not in pattern:
        if not Path(pattern).is_file():
            raise InputError(f"{pattern} is not a file. For one a seed, write {_SEED} in its name.")
        return {0: Path(pattern)}
    if settings.fixed:
        raise InputError(f"fixed predictions are one file, but their name has {_SEED}.")
    first, *rest = map(re.escape, parts := pattern.split(_SEED))
    numbered = re.compile(first + r"(\d{1,10})" + r"(?:\1)".join(rest))
    files: dict[int, Path] = {}
    for name in glob.glob("*".join(map(glob.escape, parts)), include_hidden=True):  # noqa: PTH207
        if (found := numbered.fullmatch(name)) and (
            other := files.setdefault(int(found[1]), Path(name))
        ) != Path(name):
            raise InputError(f"{other} and {name} are both for seed {int(found[1])}.")
    if not files:
        raise InputError(f"no file is named like {pattern}, with a number for {_SEED}.")
    return dict(sorted(files.items()))
