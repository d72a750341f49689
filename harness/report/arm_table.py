"""A table with a row for each arm, which shows where they differ in adaptation, encoder or data."""

from collections.abc import Callable, Iterable

from harness.analysis.findings import Findings
from harness.report.table import MISSING, Cell, Table


def arm_table(
    findings: Findings,
    name: str,
    title: str,
    caption: Iterable[str],
    columns: list[str],
    cells: Callable[[str], list[Cell]],
    arms: Iterable[str] | None = None,
) -> Table:
    """A row for each arm that is shown."""
    rows = [(a, cells(a)) for a in findings.shown.arms(findings.runs if arms is None else arms)]
    return table_of_arms(findings, name, title, caption, columns, rows)


def table_of_arms(
    findings: Findings,
    name: str,
    title: str,
    caption: Iterable[str],
    columns: list[str],
    arm_rows: list[tuple[str, list[Cell]]],
    brief: str = "",
) -> Table:
    """Adaptation, encoder and data get a column if rows differ in them."""
    arms = findings.shown.arms(dict(arm_rows))
    order = {arm: place for place, arm in enumerate(arms)}
    arm_rows = sorted((row for row in arm_rows if row[0] in order), key=lambda row: order[row[0]])
    constants = shared_settings(findings, arms)
    varied = [label for label in _DESCRIBERS if label not in constants]
    varied = varied if any(findings.runs[arm] for arm in arms) else []
    chosen = {arm for arm in findings.chosen.values() if findings.grid_points(arm) > 1}
    rows = []
    for arm, cells in arm_rows:
        diverged = any(entry.status == "diverged" for entry in findings.runs[arm])
        marks = "†" * (arm in chosen) + "‡" * diverged
        described = (_DESCRIBERS[label](findings, arm) for label in varied)
        rows.append(
            [Cell(findings.shown(arm), marks=marks)]
            + [MISSING if value is None else Cell(str(value)) for value in described]
            + cells
        )
    marked = "".join(row[0].marks for row in rows)
    notes = [f"† The best of its grid on {findings.manifest.selection_split}."] * ("†" in marked)
    notes += ["‡ Includes diverged runs."] * ("‡" in marked)
    text = " ".join(filter(None, (*caption, *notes)))
    brief = " ".join((brief, *notes)) if brief else text
    return Table(name, title, text, ["arm", *varied, *columns], rows, constants, brief)


def shared_settings(
    findings: Findings, arms: Iterable[str], always: bool = False
) -> dict[str, str]:
    """Those of adaptation, encoder and data that these arms agree on, or `always` all three."""
    arms = [arm for arm in arms if findings.runs[arm]]
    seen = {
        label: sorted({str(describe(findings, arm)) for arm in arms})
        for label, describe in _DESCRIBERS.items()
    }
    shared = {label: ", ".join(v) for label, v in seen.items() if len(v) == 1 or (always and v)}
    if findings.manifest.synthetic and "synthetic" not in shared.get("data", "synthetic"):
        shared["data"] += " (synthetic)"
    return shared


def _adaptation(findings: Findings, arm: str) -> str | None:
    if not findings.runs[arm]:
        return None
    if findings.runs[arm][0].is_outside:
        return "unknown"
    steps = ["mixed in"] if findings.setting(arm, "train.mix_ood") else []
    if (kind := findings.setting(arm, "adapt.kind")) != "none":
        steps.append(
            f"{kind} by domain" if findings.setting(arm, "adapt.per_domain") else str(kind)
        )
    if steps and (shots := findings.setting(arm, "adapt.shots")):
        steps[-1] += f" on {shots} shots"
    repeats = findings.runs[arm][0].repeats
    return (" + ".join(steps) or "none") + f", mean of {repeats}" * (repeats > 1)


_DESCRIBERS: dict[str, Callable[[Findings, str], object]] = {
    "adaptation": _adaptation,
    "encoder": lambda findings, arm: (
        findings.setting(arm, "model") or (findings.setting(arm, "predictions") and "unknown")
    ),
    "data": lambda findings, arm: findings.setting(arm, "data"),
}
"""Each gives None for an arm without runs."""
