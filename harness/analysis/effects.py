"""Main effects and interactions, from ablations and from grids over several settings."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import combinations, product
from math import prod
from typing import Literal

from harness.analysis.comparison import Judgement, if_supported, judge
from harness.analysis.corrections import Corrections
from harness.analysis.estimate import estimate
from harness.analysis.findings import Findings
from harness.analysis.score_matrix import ScoreMatrix, Unpaired, contrast
from harness.store.entries import ArmInfo

Kind = Literal["main effect", "interaction", "alone"]
Term = tuple[str, Kind, dict[str, float]]
"""An effect's name, its kind, and the weight that it gives each arm."""


@dataclass(frozen=True)
class Effect:
    design: str
    term: str
    kind: Kind
    seeds: int
    judgement: Judgement


@dataclass(frozen=True)
class _Contrast:
    label: tuple[str, str, Kind]
    differences: ScoreMatrix
    first_arm: ScoreMatrix
    corrections: Corrections


def effects(findings: Findings) -> list[Effect]:
    """Every effect whose arms all have scores, corrected as one table."""
    rows, margin = list(_contrasts(findings)), findings.manifest.margin
    estimates = [(estimate(row.differences), row.corrections) for row in rows]
    return [
        Effect(
            *row.label, found.seeds, if_supported(judged, row.differences, row.first_arm, margin)
        )
        for row, (found, _), judged in zip(rows, estimates, judge(estimates, margin), strict=True)
    ]


def _contrasts(findings: Findings) -> Iterator[_Contrast]:
    designs: dict[str, list[ArmInfo]] = defaultdict(list)
    for arm in findings.infos.values():
        designs[arm.base or arm.family].append(arm)
    for design, arms in designs.items():
        for term, kind, weights in list(_factorial(arms)) or _one_at_a_time(arms):
            if set(weights) <= set(findings.arms):
                with suppress(Unpaired):
                    findings.check_same_questions(weights)
                    if not findings.cancel_out(weights):
                        terms = [(weight, findings.matrix(arm)) for arm, weight in weights.items()]
                        label, corrections = (design, term, kind), findings.corrections(weights)
                        yield _Contrast(label, contrast(terms), terms[0][1], corrections)


def _factorial(arms: list[ArmInfo]) -> Iterator[Term]:
    """Each level against its factor's first, averaged over all the other factors."""
    changes = list(dict.fromkeys(change for arm in arms for change in arm.changes))
    places: dict[str, dict[str, object]] = {
        arm.name: {change: change in arm.changes for change in changes}
        | {key: str(value) for key, value in arm.point.items()}
        for arm in arms
    }
    if len({frozenset(place) for place in places.values()}) > 1:
        return
    levels: dict[str, list[object]] = {change: [False, True] for change in changes}
    for key in arms[0].point:
        if len(seen := list(dict.fromkeys(place[key] for place in places.values()))) > 1:
            levels[key] = seen
    cells = {frozenset(place.items()) for place in places.values()}
    if len(levels) < 2 or not prod(map(len, levels.values())) == len(cells) == len(arms):
        return

    kinds: tuple[Kind, ...] = ("main effect", "interaction")
    for order, kind in enumerate(kinds, 1):
        for factors in combinations(levels, order):
            cells_averaged = len(arms) / prod(len(levels[factor]) for factor in factors)
            for targets in product(*(levels[factor][1:] for factor in factors)):
                steps = [(f, levels[f][0], end) for f, end in zip(factors, targets, strict=True)]
                signs = {
                    arm: prod((place[f] == end) - (place[f] == start) for f, start, end in steps)
                    for arm, place in places.items()
                }
                name = " × ".join(
                    f if f in changes else f"{f} {start} to {end}" for f, start, end in steps
                )
                yield name, kind, {arm: s / cells_averaged for arm, s in signs.items() if s}


def _one_at_a_time(arms: list[ArmInfo]) -> Iterator[Term]:
    """Each changed arm against the base, wherever their grid points agree."""
    for base, arm in product([arm for arm in arms if not arm.changes], arms):
        coarser, finer = sorted((base, arm), key=lambda info: len(info.point))
        if arm.changes and coarser.point.items() <= finer.point.items():
            # Combined studies may each have a change of this name, and then have renamed it.
            name = " and ".join(arm.changes) if arm.stem.startswith(base.stem) else arm.family
            term = name + finer.name.removeprefix(finer.family)
            yield term, "alone", {arm.name: 1.0, base.name: -1.0}
