"""Whether each method did what it claims, as a table and in words."""

from harness.analysis.claims import ADAPTS, HIDES, SHOWS, STABLE, Claim
from harness.analysis.findings import Findings
from harness.report import wording
from harness.report.arm_table import table_of_arms
from harness.report.table import Cell, Table, spread

_FAILURES = {
    HIDES: "The adversary did not hide the domain from a fresh probe in {}.",
    SHOWS: "The friend did not make question type more readable in {}.",
    STABLE: "A discriminator collapsed in {}.",
    ADAPTS: "The inner loop did not help in {}.",
}


def claims_table(findings: Findings, found: list[Claim]) -> Table | None:
    rows = [
        (
            c.arm,
            [spread(findings.by_seed(c.arm).values()), *map(Cell, (c.what, c.holds, c.evidence))],
        )
        for c in found
    ]
    caption = (
        "No gain means little where a method did not act. A fresh probe learns from the frozen "
        "encoder, so it may read what the run's own discriminator cannot."
    )
    title, columns = "Did each method do what it claims?", ["F1", "claim", "holds", "evidence"]
    return table_of_arms(findings, "claims", title, [caption], columns, rows) if rows else None


def unmet(findings: Findings, found: list[Claim]) -> list[str]:
    """Of each grid, only the chosen point counts."""
    arms = set(findings.shown.arms(findings.contenders))
    failed = [claim for claim in found if claim.holds == "no" and claim.arm in arms]
    return [
        text.format(wording.listing(names))
        for what, text in _FAILURES.items()
        if (names := [findings.shown(claim.arm) for claim in failed if claim.what == what])
    ]
