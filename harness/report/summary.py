"""What the terminal says of a study: the headline table and the verdicts."""

from dataclasses import replace

from harness.analysis.findings import Findings
from harness.report import tables, wording
from harness.report.current import Summary
from harness.report.document import Document
from harness.report.table import Cell, number
from harness.store.labels import settings_text


def summarise(findings: Findings, document: Document) -> Summary:
    by_name = {table.name: table for table in document.tables}
    shown = [by_name[name]] if (name := f"{findings.stage}_f1") in by_name and findings.arms else []
    if full := by_name.get("differences"):
        rows = [
            [
                Cell(row),
                number(found.difference, "+.1f"),
                Cell(wording.interval(found), {"": None}),
                Cell(": ".join(filter(None, (found.verdict, wording.remedy(found))))),
            ]
            for row, found in findings.shown_comparisons.items()
        ]
        columns = ["arm", "Δ F1", "95% interval", "verdict"]
        shown.append(replace(full, caption=tables.INTERVALS, columns=columns, rows=rows))
    own = findings.by_fold
    winners = {t.family: t.params for t in findings.results.trial_entries if t.winner}
    winners |= {f: own.infos[arm].point for f, arm in own.chosen.items() if own.families[f][1:]}
    best = [
        f"Best settings of {own.shown(arm)}: {settings_text(values, own.shown)}."
        for arm, values in winners.items()
    ]
    lines = [*document.details, *best, *document.caveats]
    return Summary(shown, document.setup, document.answer, lines)
