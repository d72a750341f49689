"""Figures of scores: differences, seeds, shots, and the course of a search."""

from collections.abc import Iterator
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
    mark,
    named,
    names,
    only,
)
from harness.store.entries import STAGE_NAMES
from harness.store.labels import point_label, settings_text

_VERDICTS = {"better": BLUE, "worse": RED, "equivalent": GREEN, "undecided": GREY}
_WIDTH = 560


def forest(findings: Findings) -> Figure | None:
    margin = findings.manifest.margin
    found, reference = findings.shown_comparisons, findings.shown(findings.reference)
    rows = [
        {"arm": arm, "difference": c.difference, "low": c.low, "high": c.high}
        | {"verdict": c.verdict, "label": f"{formatted(c.difference)}  {c.verdict}"}
        | {"tip": f"{arm}: {formatted(c.difference)} {wording.interval(c)}, {c.verdict}"}
        for arm, c in found.items()
    ]
    if not rows:
        return None
    title = f"{wording.measure(findings)}, minus {reference}"
    scale = {"domain": list(_VERDICTS), "range": list(_VERDICTS.values())}
    row = {
        "y": names("arm", found),
        "color": {"field": "verdict", "scale": scale, "legend": None},
    }
    span = {"x": amount("low", title), "x2": {"field": "high"}}
    beside = {"x": {"value": {"expr": "width + 10"}}, "text": {"field": "label"}}
    layers = [
        data([{"low": -margin, "high": margin}]) | mark("rect", span, color=FAINT, opacity=0.7),
        data([{"zero": 0}]) | mark("rule", {"x": amount("zero", title)}, color=INK),
        mark("rule", row | span, strokeWidth=2.5),
        named("circle", row | {"x": amount("difference", title)}, size=90, opacity=1),
        mark("text", row | beside, align="left", fontSize=12),
    ]
    return Figure(
        "differences",
        f"Each arm against {reference}",
        "The difference and its 95% interval. Within the grey band, arms are equivalent. "
        "Verdicts are corrected together, so an interval can miss zero and stay undecided.",
        data(rows)
        | {"width": _WIDTH, "height": {"step": 28}, "layer": layers}
        | {"usermeta": {"width": 150, "height": {"step": 20}}},
    )


def seeds(findings: Findings) -> Figure | None:
    if not (arms := {arm: findings.shown(arm) for arm in findings.shown.arms(findings.arms)}):
        return None
    rows: list[dict[str, object]] = []
    for arm, name in arms.items():
        scores = findings.by_seed(arm)
        diverged = {run.seed for run in findings.scored(arm) if run.status == "diverged"}
        rows += [
            {"arm": name, "diverged" if s in diverged else "done": f1}
            | {"tip": f"{name}, seed {s}: {f1:.1f}"}
            for s, f1 in scores.items()
        ]
        mean = fmean(scores.values())
        rows.append({"arm": name, "mean": mean, "tip": f"{name}, mean: {mean:.1f}"})

    def layer(field: str, kind: str, **style: object) -> dict[str, object]:
        x = amount(field, wording.measure(findings), padding=10)
        y = names("arm", arms.values(), grid=True)
        return only(field, named(kind, {"x": x, "y": y}, **style))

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
    infos = [findings.infos[arm] for arm in findings.shown.arms(findings.contenders)]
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
        name = findings.shown(info.stem + point_label(others))
        rows += [{"arm": name, "x": x, "tip": f"{name}, {x}: {mean:.1f}", **band} for x in at]
    y = wording.measure(findings)
    along = {
        "x": names("x", ticks, "questions a domain", labelAngle=0) | {"sort": None},
        "color": colours("arm", list(dict.fromkeys(str(row["arm"]) for row in rows))),
    }
    layers = [
        mark("area", along | {"y": amount("low", y), "y2": {"field": "high"}}, opacity=0.15),
        mark("line", along | {"y": amount("mean", y)}),
        named("circle", along | {"y": amount("mean", y)}, opacity=1),
    ]
    rows.sort(key=lambda row: ticks.index(str(row["x"])))
    return Figure(
        "shots",
        "F1 against shots",
        "The mean over seeds, in a band of one standard deviation. Each seed draws its own shots, "
        "and counts are evenly spaced. An arm without a grid of shots is a level line.",
        data(rows) | {"width": _WIDTH, "height": 260, "layer": layers},
    )


def searches(findings: Findings) -> Iterator[Figure]:
    manifest = findings.manifest
    y = f"{STAGE_NAMES[manifest.selection_stage]} F1 on {manifest.selection_split}"
    by_arm = trials_by_arm(findings.results)
    shown = [arm for arm in findings.shown.arms(findings.runs) if arm in by_arm]
    for number, (arm, trials) in enumerate(((arm, by_arm[arm]) for arm in shown), 1):
        rows: list[dict[str, object]] = []
        best = None
        for trial in trials:
            tip = f"trial {trial.trial}: {settings_text(trial.params, findings.shown)}"
            if trial.state == "complete" and trial.value is not None:
                best = trial.value if best is None else max(best, trial.value)
                rows.append({"trial": trial.trial, "complete": trial.value, "tip": tip})
                rows[-1] |= {"winner": trial.value} if trial.winner else {}
            elif trial.scores:
                mean = fmean(trial.scores.values())
                rows.append({"trial": trial.trial, "partial": mean, "tip": tip})
            rows += [{"trial": trial.trial, "best": best}] * (best is not None)
        if not rows:
            continue
        x = amount("trial", "trial", padding=10) | {"axis": {"tickMinStep": 1, "format": "d"}}
        marks: list[tuple[str, str, dict[str, object]]] = [
            ("partial", "point", {"color": GREY}),
            ("complete", "circle", {"color": BLUE, "size": 55, "opacity": 1}),
            ("winner", "point", {"color": RED, "size": 200}),
        ]
        line = mark("line", {"x": x, "y": amount("best", y)}, interpolate="step-after", color=INK)
        layers = [only("best", line)] + [
            only(field, named(kind, {"x": x, "y": amount(field, y, padding=10)}, **style))
            for field, kind, style in marks
        ]
        parts = [data(rows) | {"width": 420, "height": 210, "layer": layers}]
        if shares := {findings.shown(name): s for name, s in importance(trials).items()}:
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
            f"The search for {findings.shown(arm)}",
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
