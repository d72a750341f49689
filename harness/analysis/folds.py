"""Under `holdout`, an arm's folds as one arm, whose domains are those that they held out."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from math import prod

from harness.store.entries import ArmInfo
from harness.store.labels import point_label


@dataclass(frozen=True)
class Pooled:
    info: ArmInfo
    members: list[str]
    """One arm a fold."""
    chosen_among: int = 1
    """The ways in which its folds could have chosen their grid points."""


def pool(arms: Iterable[ArmInfo], best: Mapping[str, list[str]]) -> Iterator[Pooled]:
    """Each fold brings its best grid point. Where points tie, each of them is an arm."""
    groups: dict[str, dict[str, list[ArmInfo]]] = defaultdict(lambda: defaultdict(list))
    for arm in arms:
        groups[_without_fold(arm.family, arm)][arm.family].append(arm)
    for name, families in groups.items():
        first, *_ = points = next(iter(families.values()))
        condition = {key: value for key, value in first.condition.items() if key != "holdout"}
        base = first.base and _without_fold(first.base, first)
        info = first.model_copy(
            update={"name": name, "family": name, "point": {}, "condition": condition, "base": base}
        )
        chosen = [best.get(family, [own[0].name]) for family, own in families.items()]
        if all(len(names) == 1 for names in chosen):
            yield Pooled(info, [names[0] for names in chosen], prod(map(len, families.values())))
            continue
        for point, *others in zip(points, *list(families.values())[1:], strict=True):
            own = {"name": _without_fold(point.name, point), "point": point.point}
            yield Pooled(info.model_copy(update=own), [arm.name for arm in (point, *others)])


def _without_fold(name: str, arm: ArmInfo) -> str:
    if "holdout" not in arm.condition:
        return name
    label = point_label({"holdout": arm.condition["holdout"]})
    return name.replace(label, "", 1).replace(f"{label[:-1]},", "[", 1)
