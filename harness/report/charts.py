"""Figures of scores: differences, seeds, grids and searches."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import combinations
from math import inf
from statistics import fmean, stdev

from harness.analysis.findings import Findings
from harness.analysis.searches import FEWEST_TRIALS, importance, is_number, trials_by_arm
from harness.report import wording
from harness.report.table import formatted
from harness.report.vega import (
    BLUE,
    FAINT,
    GREEN,
    GREY,
    INK,
    RED,
    Figure,
    amount,
    colours,
    data,
    facets,
    heat,
    mark,
    names,
    only,
)
from harness.store.labels import point_label
from harness.store.ledger import STAGE_NAMES

_VERDICTS = {"better": BLUE, "worse": RED, "equivalent": GREEN, "undecided": GREY}
_WIDTH = 560


def forest(findings: Findings) -> Figure | None:
    if not findings.comparisons:
        return None
    margin = findings.manifest.margin
    rows = [
        {"arm": arm, "difference": c.difference, "low": c.low, "high": c.high}
        | {"verdict": c.verdict, "label": f"{formatted(c.difference)}  {c.verdict}"}
        for arm, c in findings.comparisons.items()
    ]
    title = f"{wording.measure(findings)}, minus {findings.reference}"
    scale = {"domain": list(_VERDICTS), "range": list(_VERDICTS.values())}
    row = {
        "y": names("arm", findings.comparisons),
        "color": {"field": "verdict", "scale": scale, "legend": None},
    }
    span = {"x": amount("low", title), "x2": {"field": "high"}}
    beside = {"x": {"value": _WIDTH + 14}, "text": {"field": "label"}}
    layers = [
        data([{"low": -margin, "high": margin}]) | mark("rect", span, color=FAINT, opacity=0.7),
        data([{"zero": 0}]) | mark("rule", {"x": amount("zero", title)}, color=INK),
        mark("rule", row | span, strokeWidth=2.5),
        mark("circle", row | {"x": amount("difference", title)}, size=90, opacity=1),
        mark("text", row | beside, align="left", fontSize=12),
    ]
    return Figure(
        "differences",
        f"Each arm against {findings.reference}",
        f"The paired difference and its 95% interval. The grey band is ±{margin:g} F1, within "
        "which arms count as equivalent. Verdicts are corrected for the number of comparisons, so "
        "an interval can miss zero and stay undecided.",
        data(rows) | {"width": _WIDTH, "height": {"step": 28}, "layer": layers},
    )


def seeds(findings: Findings) -> Figure | None:
    if not findings.arms:
        return None
    rows: list[dict[str, object]] = []
    for arm in findings.arms:
        scores = findings.by_seed(arm)
        diverged = {run.seed for run in findings.scored(arm) if run.status == "diverged"}
        rows += [
            {"arm": arm, "diverged" if s in diverged else "done": f1} for s, f1 in scores.items()
        ]
        rows.append({"arm": arm, "mean": fmean(scores.values())})

    def layer(field: str, kind: str, **style: object) -> dict[str, object]:
        x = amount(field, wording.measure(findings), padding=10)
        return only(
            field, mark(kind, {"x": x, "y": names("arm", findings.arms, grid=True)}, **style)
        )

    layers = [
        layer("done", "circle", size=70, color=BLUE, opacity=0.55),
        layer("diverged", "point", size=70, color=RED, shape="triangle-down"),
        layer("mean", "tick", size=18, thickness=2, color=INK),
    ]
    return Figure(
        "seeds",
        "Every seed",
        "A dot is one run, and the bar is the arm's mean."
        + " A red triangle is a diverged run." * any("diverged" in row for row in rows),
        data(rows) | {"width": _WIDTH, "height": {"step": 28}, "layer": layers},
    )


def shots(findings: Findings) -> Figure | None:
    """F1 against the count of shots. An arm that takes no shots is a level line."""
    infos = [findings.infos[arm] for arm in findings.contenders]
    counts = {info.condition["adapt.shots"] for info in infos if "adapt.shots" in info.condition}
    if len(counts) < 2:
        return None
    ticks = [
        "all" if n is None else str(n)
        for n in sorted(counts, key=lambda n: n if is_number(n) else inf)
    ]
    rows: list[dict[str, object]] = []
    for info in infos:
        scores, others = findings.by_seed(info.name).values(), dict(info.condition)
        mean, sd = fmean(scores), stdev(scores) if len(scores) > 1 else 0.0
        at = ticks
        if "adapt.shots" in others:
            at = ["all" if (count := others.pop("adapt.shots")) is None else str(count)]
        # Points that tie all stand, each as a line of its own.
        others |= {} if info.family in findings.chosen else info.point
        band = {"mean": mean, "low": mean - sd, "high": mean + sd}
        rows += [{"arm": info.stem + point_label(others), "x": x, **band} for x in at]
    y = wording.measure(findings)
    along = {
        "x": names("x", ticks, "questions a domain", labelAngle=0) | {"sort": None},
        "color": colours("arm", list(dict.fromkeys(str(row["arm"]) for row in rows))),
    }
    layers = [
        mark("area", along | {"y": amount("low", y), "y2": {"field": "high"}}, opacity=0.15),
        mark("line", along | {"y": amount("mean", y)}, point=True),
    ]
    rows.sort(key=lambda row: ticks.index(str(row["x"])))
    return Figure(
        "shots",
        "F1 against shots",
        "The mean over seeds, in a band of one standard deviation. Each seed draws its own shots, "
        "and counts are evenly spaced. An arm without a grid of shots is a level line.",
        data(rows) | {"width": _WIDTH, "height": 260, "layer": layers},
    )


def _grid_splits(findings: Findings) -> dict[str, str]:
    """The splits that a grid is drawn on, with their titles."""
    chosen_on = findings.manifest.selection_split
    return {chosen_on: f"{chosen_on} (chosen on)"} | {
        split: f"{split} (reported)" for split in {findings.split} - {chosen_on}
    }


def sweeps(findings: Findings) -> Iterator[Figure]:
    """F1 against each number that a grid varies."""
    lines: dict[str, list[tuple[float, str, str]]] = defaultdict(list)
    for arm in findings.infos.values():
        for key, value in arm.point.items():
            if is_number(value) and arm.name in findings.arms:
                rest = ", ".join(f"{k}={v}" for k, v in arm.point.items() if k != key)
                lines[key].append((value, f"{arm.family} {rest}".strip(), arm.name))
    for number, (key, points) in enumerate(lines.items(), 1):
        ticks = [f"{value:g}" for value in sorted({value for value, _, _ in points})]
        if len(ticks) < 2:
            continue
        rows: list[dict[str, object]] = []
        for split, title in _grid_splits(findings).items():
            for value, line, name in sorted(points):
                if scores := list(findings.by_seed(name, split=split).values()):
                    mean, sd = fmean(scores), stdev(scores) if len(scores) > 1 else 0.0
                    band = {"mean": mean, "low": mean - sd, "high": mean + sd}
                    rows.append({"split": title, "line": line, "x": f"{value:g}", **band})
            if findings.reference in findings.arms and (
                base := findings.by_seed(findings.reference, split=split)
            ):
                rows.append({"split": title, "reference": fmean(base.values())})
        y = f"{STAGE_NAMES[findings.stage]} F1"
        along = {
            "x": names("x", ticks, key, labelAngle=0) | {"sort": None},
            "color": colours("line", list(dict.fromkeys(line for _, line, _ in points))),
        }
        band_shape = {"y": amount("low", y), "y2": {"field": "high"}}
        layers = [
            only("mean", mark("area", along | band_shape, opacity=0.15)),
            only("mean", mark("line", along | {"y": amount("mean", y)}, point=True)),
            only("reference", mark("rule", {"y": amount("reference", y)}, strokeDash=[4, 3])),
        ]
        yield Figure(
            f"grid-{number}",
            f"F1 against {key}",
            "The mean over seeds, in a band of one standard deviation. Values are evenly spaced. "
            f"The dashed line is {findings.reference}.",
            facets(rows, "split", 2, {"width": 360, "height": 220, "layer": layers}),
        )


def heat_maps(findings: Findings) -> Iterator[Figure]:
    """F1 over each two settings of a grid, such as λ_adv by λ_friend."""
    points = {arm.name: arm.point for arm in findings.infos.values()}
    pairs = [
        (family, arms, keys)
        for family, arms in findings.families.items()
        if set(arms) & set(findings.arms)
        for keys in combinations(points[arms[0]], 2)
        if all(len({str(points[arm].get(key)) for arm in arms}) > 1 for key in keys)
    ]
    for number, (family, arms, (across, down)) in enumerate(pairs, 1):
        cells: dict[tuple[str, str, str], list[float]] = defaultdict(list)
        for split, title in _grid_splits(findings).items():
            for arm in arms:
                place = title, str(points[arm].get(across)), str(points[arm].get(down))
                cells[place] += findings.by_seed(arm, split=split).values()
        means = {place: fmean(scores) for place, scores in cells.items() if scores}
        rows = [{"split": s, "x": x, "y": y, "value": mean} for (s, x, y), mean in means.items()]
        x_axis = names("x", (x for _, x, _ in cells), across, labelAngle=0)
        y_axis = names("y", (y for _, _, y in cells), down)
        # Differences within the margin must not look dramatic.
        low = min(means.values())
        span = low, max(*means.values(), low + 2 * findings.manifest.margin)
        yield Figure(
            f"heat-map-{number}",
            f"{family}: {across} by {down}",
            f"Mean {STAGE_NAMES[findings.stage]} F1 over seeds"
            + " and over the grid's other settings" * (len(points[arms[0]]) > 2)
            + ".",
            facets(rows, "split", 2, heat(x_axis, y_axis, span, ".1f", (60, 34))),
        )


def searches(findings: Findings) -> Iterator[Figure]:
    manifest = findings.manifest
    y = f"{STAGE_NAMES[manifest.selection_stage]} F1 on {manifest.selection_split}"
    for number, (arm, trials) in enumerate(trials_by_arm(findings.results).items(), 1):
        rows: list[dict[str, object]] = []
        best = None
        for trial in trials:
            if trial.state == "complete" and trial.value is not None:
                best = trial.value if best is None else max(best, trial.value)
                rows.append({"trial": trial.trial, "complete": trial.value})
                rows[-1] |= {"winner": trial.value} if trial.winner else {}
            elif trial.scores:
                rows.append({"trial": trial.trial, "partial": fmean(trial.scores.values())})
            rows += [{"trial": trial.trial, "best": best}] * (best is not None)
        if not rows:
            continue
        x = amount("trial", "trial", padding=10) | {"axis": {"tickMinStep": 1, "format": "d"}}
        marks: list[tuple[str, str, dict[str, object]]] = [
            ("best", "line", {"interpolate": "step-after", "color": INK, "strokeWidth": 1.5}),
            ("partial", "point", {"color": GREY}),
            ("complete", "circle", {"color": BLUE, "size": 55, "opacity": 1}),
            ("winner", "point", {"color": RED, "size": 200}),
        ]
        layers = [
            only(field, mark(kind, {"x": x, "y": amount(field, y, padding=10)}, **style))
            for field, kind, style in marks
        ]
        parts = [data(rows) | {"width": 420, "height": 210, "layer": layers}]
        if shares := importance(trials):
            share = amount("share", "variance explained", domain=[0, 1]) | {
                "axis": {"format": "%", "values": [0, 0.5, 1]}
            }
            parts.append(
                data({"setting": name, "share": value} for name, value in shares.items())
                | mark("bar", {"x": share, "y": names("setting", shares)}, color=BLUE)
                | {"width": 220, "height": {"step": 26}}
            )
        yield Figure(
            f"search-{number}",
            f"The search for {arm}",
            (
                "A dot is a configuration's mean over the search's seeds; a hollow one lacks some "
                "seeds. "
                if any(len(trial.scores) > 1 for trial in trials)
                else "A dot is a run. "
            )
            + "The line is the highest so far, and the ring is the winner. "
            + (
                "Bars show how much of the variance each setting explains alone: a rough guide, as "
                "a sampler tries settings together."
                if shares
                else f"Importances need {FEWEST_TRIALS} finished trials that differ in score."
            ),
            {"hconcat": parts, "spacing": 40},
        )
