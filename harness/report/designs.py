"""Tables of a study's design: its effects, and its searches' trials and winners."""

from collections import Counter
from statistics import fmean

from harness.analysis.effects import effects
from harness.analysis.findings import Findings
from harness.analysis.searches import is_number, trials_by_arm
from harness.report import wording
from harness.report.arm_table import arm_table, shared_settings
from harness.report.table import MISSING, Cell, Table, number, spread
from harness.report.tables import CONCLUSION, EVIDENCE, INTERVALS, MORE_SEEDS, judgement_cells
from harness.store.entries import STAGE_NAMES
from harness.store.labels import point_label, settings_text, value_text

_KINDS = {
    "main effect": "A main effect is averaged over the other factors.",
    "interaction": "An interaction is how much one factor changes the other's effect.",
    "alone": "Alone: the changed arm minus the base.",
}


def effects_table(findings: Findings) -> Table | None:
    if not (found := effects(findings)):
        return None
    rows = [
        [
            Cell(findings.shown(e.design)),
            Cell(e.term),
            Cell(e.kind),
            number(e.seeds, ".0f"),
            *evidence,
            *conclusion,
        ]
        for e in found
        for evidence, conclusion in [judgement_cells(e.judgement)]
    ]
    kinds = (_KINDS[kind] for kind in dict.fromkeys(effect.kind for effect in found))
    return Table(
        "effects",
        f"Effects on {wording.measure(findings)}",
        " ".join((*kinds, INTERVALS, MORE_SEEDS)),
        ["base", "change", "kind", "n", *EVIDENCE, *CONCLUSION],
        rows,
        shared_settings(findings, findings.arms, always=True),
        INTERVALS,
        ("p", "more seeds"),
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
        list(map(findings.shown, folds)),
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
        settings = settings_text(winner.params, findings.shown)
        fresh = spread(findings.selection_scores(arm).values())
        return [*counts, Cell(settings), number(winner.score), fresh]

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


def trials(findings: Findings) -> Table | None:
    searches = trials_by_arm(findings.results)
    own = [(arm, t) for arm in findings.shown.arms(findings.runs) for t in searches.get(arm, ())]
    if not own:
        return None
    names = list(dict.fromkeys(name for _, trial in own for name in trial.params))

    def setting(value: object) -> Cell:
        return Cell(value_text(value), {"": value} if is_number(value) else {})

    rows = [
        [
            Cell(findings.shown(arm)),
            number(trial.trial, ".0f"),
            *(setting(trial.params[n]) if n in trial.params else MISSING for n in names),
            Cell(", ".join(map(str, trial.scores))) if trial.scores else MISSING,
            number(fmean(trial.scores.values()) if trial.scores else None),
            Cell("winner" if trial.winner else trial.state),
        ]
        for arm, trial in own
    ]
    measure = f"{STAGE_NAMES[findings.selection_stage]} F1 on {findings.manifest.selection_split}"
    caption = f"F1 is the mean {measure} over the trial's seeds."
    columns = ["arm", "trial", *map(findings.shown, names), "seeds", "F1", "state"]
    return Table("trials", "Every trial", caption, columns, rows, brief=caption)
