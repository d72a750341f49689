"""Tables of a study's design: its effects, and its searches' winners."""

from collections import Counter

from harness.analysis.effects import effects
from harness.analysis.findings import Findings
from harness.analysis.searches import trials_by_arm
from harness.report import wording
from harness.report.arm_table import arm_table, shared_settings
from harness.report.table import MISSING, Cell, Table, number, spread
from harness.report.tables import CONCLUSION, EVIDENCE, INTERVALS, MORE_SEEDS, judgement_cells
from harness.store.labels import point_label
from harness.store.ledger import STAGE_NAMES

_KINDS = {
    "main effect": "A main effect is averaged over the other factors.",
    "interaction": "An interaction is how much one factor changes the other's effect.",
    "alone": "Alone: the changed arm minus the base.",
}


def effects_table(findings: Findings) -> Table | None:
    if not (found := effects(findings)):
        return None
    rows = [
        [Cell(e.design), Cell(e.term), Cell(e.kind), number(e.seeds, ".0f"), *evidence, *conclusion]
        for e in found
        for evidence, conclusion in [judgement_cells(e.judgement)]
    ]
    kinds = (_KINDS[kind] for kind in dict.fromkeys(effect.kind for effect in found))
    return Table(
        "effects",
        f"Effects on {wording.measure(findings)}",
        " ".join((*kinds, INTERVALS, MORE_SEEDS, wording.selection_rule(findings))),
        ["base", "change", "kind", "n", *EVIDENCE, *CONCLUSION],
        rows,
        shared_settings(findings, findings.arms, always=True),
    )


def fold_choices(findings: Findings) -> Table | None:
    by_fold = findings.by_fold
    arms = [
        arm
        for arm in findings.arms
        if findings.grid_points(arm) > 1 and not findings.infos[arm].point
    ]
    if by_fold is findings or not arms:
        return None
    folds = [str(by_fold.infos[name].condition["holdout"]) for name in findings.members[arms[0]]]
    return arm_table(
        findings,
        "choices",
        "The grid point that each fold chose",
        [f"A fold chooses on the {findings.manifest.selection_split} of its training domains."],
        folds,
        lambda arm: [
            Cell(point_label(by_fold.infos[n].point)[1:-1]) for n in findings.members[arm]
        ],
        arms,
    )


def winners(findings: Findings) -> Table | None:
    searches = trials_by_arm(findings.results)
    if not (arms := [arm for arm in findings.runs if arm in searches]):
        return None
    split = findings.manifest.selection_split

    def cells(arm: str) -> list[Cell]:
        states = Counter(trial.state for trial in searches[arm])
        counts = [number(states[state], ".0f") for state in ("complete", "pruned", "incomplete")]
        winner = next((trial for trial in searches[arm] if trial.winner), None)
        if winner is None:
            return [*counts, MISSING, MISSING, MISSING]
        settings = ", ".join(
            f"{name}={value:.3g}" if isinstance(value, float) else f"{name}={value}"
            for name, value in winner.params.items()
        )
        fresh = spread(findings.selection_scores(arm).values())
        found = winner.value if winner.estimate is None else winner.estimate
        return [*counts, Cell(settings), number(found), fresh]

    return arm_table(
        findings,
        "searches",
        "Searches and their winners",
        [
            f"Both scores are {STAGE_NAMES[findings.selection_stage]} F1 on {split}. The search "
            "picked its winner for a high score, so only the fresh seeds enter other tables.",
            "Where a trial is one run, the score in the search is its model's estimate."
            * any(t.estimate is not None for t in findings.results.trial_entries),
        ],
        ["complete", "pruned", "incomplete", "winner", "in the search", "on fresh seeds"],
        cells,
        arms,
    )
