"""What a study chooses on, and the check that its arms can share that and a reported split."""

from collections.abc import Iterable

from harness.errors import InputError
from harness.stages.run_spec import RunSpec
from harness.store.roles import Evaluation
from harness.study.load import Study

Selection = tuple[Evaluation, str]


def reported_split(by_arm: dict[str, str | None]) -> str:
    reported = {split: arm for arm, split in by_arm.items()}
    if len(reported) > 1:
        told = ", but ".join(f"{arm} would report {split}" for split, arm in reported.items())
        raise InputError(f"the arms' data must end with the same labelled split: {told}.")
    return next(iter(reported)) or ""


def is_few_shot(specs: Iterable[RunSpec]) -> bool:
    return any(spec.settings.adapt.shots is not None for spec in specs)


def selection(study: Study, by_arm: dict[str, list[RunSpec]]) -> Selection:
    """The stage and the split that grid points and a search's winners are chosen on."""
    specs = [spec for specs in by_arm.values() for spec in specs]
    split = _split(study, specs)
    for arm in study.arms if split == "id_val" else ():
        if "train.domains" in arm.varied.keys() - arm.info.point.keys():
            raise InputError(
                f"{arm.info.name} searches train.domains, so no domains of id_val could judge all "
                "of its trials. Use a grid, or choose on ood_val."
            )
    return _stage(study, specs, split), split


def _split(study: Study, specs: list[RunSpec]) -> str:
    asked = study.design.search.objective.split
    usable = [s for s in ("ood_val", "id_val") if all(spec.inputs.labelled(s) for spec in specs)]
    if asked not in (*usable, None):
        raise InputError(f"search.objective needs the split {asked}, with answers, in every arm.")
    if asked == "ood_val" and is_few_shot(specs):
        raise InputError(
            "search.objective is on ood_val, but with adapt.shots an arm may use no other labels "
            "of a new domain. Choose on id_val."
        )
    wanted = ["id_val"] if is_few_shot(specs) or study.design.holdout else ["ood_val", "id_val"]
    usable = [split for split in usable if split in wanted]
    has_grid = len({arm.info.family for arm in study.arms}) < len(study.arms)
    if not usable and (has_grid or any(arm.info.searched for arm in study.arms)):
        raise InputError(
            f"a grid or a search needs the split {' or '.join(wanted)}, with answers, in every "
            "arm: nothing is chosen on the test split."
        )
    return asked or (usable or wanted)[0]


def _stage(study: Study, specs: list[RunSpec], split: str) -> Evaluation:
    objective = study.design.search.objective
    mixes = any(spec.settings.train.mix_ood for spec in specs)
    may_adapt = split == "ood_val" or (mixes and not objective.split)
    stage = objective.stage or ("adapted" if may_adapt else "zero_shot")
    if stage == "adapted":
        return stage
    if mixes:
        raise InputError(
            "search.objective is zero-shot, but with train.mix_ood no run is that. Set its stage "
            "to adapted, or give the arms that mix a study of their own."
        )
    for arm in study.arms:
        for name, varied in arm.space.ranges().items():
            if name.startswith("adapt.") and varied.kind != "grid":
                raise InputError(
                    f"{arm.info.name} searches {name}, which cannot change the objective, "
                    f"zero-shot F1 on {split}. Set search.objective.stage to adapted."
                )
    return stage
