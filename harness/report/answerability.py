"""The table of answerable and unanswerable questions."""

from statistics import fmean

from harness.analysis.findings import Findings
from harness.report import wording
from harness.report.arm_table import arm_table
from harness.report.table import Cell, Table, spread
from harness.store import roles
from harness.store.metadata import ScoreMetadata


def answerability(findings: Findings) -> Table | None:
    role = roles.score(findings.stage, findings.split)

    def by_seed(arm: str) -> list[list[ScoreMetadata]]:
        seeds = zip(*findings.folds(arm), strict=True)
        return [[run.stages[role].metadata for run in folds] for folds in seeds]

    def mean(folds: list[ScoreMetadata], part: str) -> list[float]:
        f1s = [score.f1 for scored in folds for score in getattr(scored, part).values()]
        return [fmean(f1s)] if f1s else []

    def cells(arm: str) -> list[Cell]:
        seeds = by_seed(arm)
        parts = [spread(f1 for folds in seeds for f1 in mean(folds, part)) for part in columns]
        thresholds = (scored.threshold for folds in seeds for scored in folds)
        return [*parts, spread(t for t in thresholds if t is not None)]

    columns = ["answerable", "unanswerable"]
    arms = [arm for arm in findings.arms if mean(by_seed(arm)[0], "unanswerable")]
    if not arms:
        return None
    return arm_table(
        findings,
        "answerability",
        f"Answerable and unanswerable questions: {wording.measure(findings)}",
        [
            "Mean ± standard deviation over seeds, in the domains that have unanswerable "
            "questions. A run gives no answer unless its best span beats that by the threshold.",
        ],
        [*columns, "threshold"],
        cells,
        arms,
    )
