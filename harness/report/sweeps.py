"""Figures of F1 against the settings that grids and searches vary."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import combinations
from statistics import fmean

import numpy as np

from harness.analysis.findings import Findings
from harness.analysis.score_matrix import Floats
from harness.analysis.searches import is_number
from harness.analysis.smoothing import smooth
from harness.analysis.sweeps import Dot, dots, followers
from harness.report.vega import (
    Figure,
    amount,
    colours,
    facets,
    heat,
    mark,
    named,
    names,
    only,
)
from harness.report.wording import SPLIT_NAMES
from harness.store.entries import STAGE_NAMES
from harness.store.labels import point_label, settings_text, value_text

_BINS, _MOST_MAPS = 5, 6


class _Axis:
    """Logarithmic if its values span a factor of ten, with room for a zero."""

    def __init__(self, values: list[float]) -> None:
        self.values = sorted(set(values))
        least = min(abs(value) for value in self.values if value)
        self.is_log = self.values[0] >= 0 and self.values[-1] >= 10 * least
        self._shift = 0 if self.values[0] > 0 else least
        self._ends = self._stretched(np.array([self.values[0], self.values[-1]], float))

    def place(self, values: list[float]) -> Floats:
        """From 0 to 1."""
        return np.asarray(np.interp(self._stretched(np.array(values, float)), self._ends, [0, 1]))

    def value(self, places: Floats) -> Floats:
        stretched = np.interp(places, [0, 1], self._ends)
        return np.asarray(np.exp(stretched) - self._shift if self.is_log else stretched)

    def encoding(self, title: str) -> dict[str, object]:
        scale: dict[str, object] = {"nice": False, "padding": 12}
        if self.is_log:
            scale |= {"type": "symlog", "constant": self._shift} if self._shift else {"type": "log"}
        is_grid = len(self.values) <= 8 and all(float(f"{v:.3g}") == v for v in self.values)
        ticks = self.values if is_grid else []
        if self.is_log and not ticks:
            marks = (digit * 10.0**power for power in range(-12, 12) for digit in (1, 3))
            ticks = [m for m in marks if max(self.values[0], self._shift) <= m <= self.values[-1]]
            ticks = [0.0] * bool(self._shift) + ticks
        axis = {"format": ".4~g", "labelOverlap": "greedy"} | ({"values": ticks} if ticks else {})
        return amount("x", title, **scale) | {"axis": axis}

    def _stretched(self, values: Floats) -> Floats:
        return np.log(values + self._shift) if self.is_log else values


def _panel(findings: Findings, dot: Dot, with_condition: bool = True) -> str:
    split = findings.split if dot.is_reported else findings.manifest.selection_split
    condition = settings_text(dot.arm.condition, findings.shown) * with_condition
    use = "reported" if dot.is_reported else "chosen on"
    return f"{SPLIT_NAMES[split]} ({use}) {condition}".strip()


def _measure(findings: Findings) -> str:
    stages = {findings.selection_stage, findings.stage}
    return "F1" if findings.is_outside or len(stages) > 1 else f"{STAGE_NAMES[findings.stage]} F1"


def _number(dot: Dot, key: str) -> float | None:
    return value if is_number(value := dot.values.get(key)) else None


def curves(findings: Findings) -> Iterator[Figure]:
    """One for each number that is varied, with every arm that varies it."""
    every = sorted(dots(findings), key=lambda dot: dot.is_reported)
    keys = dict.fromkeys(key for dot in every for key in dot.values)
    varied = {key: [(x, d) for d in every if (x := _number(d, key)) is not None] for key in keys}
    varied = {key: own for key, own in varied.items() if len({x for x, _ in own}) > 1}
    palette: dict[str, None] = {}  # So that a line has one colour in all of the figures.
    for number, (key, own) in enumerate(varied.items(), 1):
        axis, name = _Axis([x for x, _ in own]), findings.shown(key)
        lines: defaultdict[tuple[str, str], list[tuple[float, Dot]]] = defaultdict(list)
        for x, dot in own:
            line = findings.shown.line(dot.arm, key, *dot.arm.condition)
            lines[_panel(findings, dot), line].append((x, dot))
        rows = [
            {"panel": panel, "line": line} | row
            for (panel, line), points in lines.items()
            for row in _line_rows(findings, line, points, axis)
        ]
        levels = _levels(findings, every, [dot for _, dot in own], key)
        rows += levels
        y, order = _measure(findings), list(dict.fromkeys(str(row["line"]) for row in rows))
        palette |= dict.fromkeys(order)
        colour = {"color": colours("line", [*palette], str(levels[0]["line"]) if levels else None)}
        colour["color"]["legend"]["values"] = order
        arms = {dot.arm.family: dot.arm for _, dot in own}.values()
        tied = dict.fromkeys(
            f" In {findings.shown(arm.stem)}, {findings.shown(other)} equals it."
            for arm in arms
            for other in followers(findings, arm, key)
        )
        along = colour | {"x": axis.encoding(name)}
        band = along | {"y": amount("low", y), "y2": {"field": "high"}}
        layers = [
            only("fit", mark("area", band, opacity=0.13)),
            only("level", named("rule", colour | {"y": amount("level", y)}, strokeDash=[5, 3])),
            only("fit", mark("line", along | {"y": amount("fit", y)})),
            only("f1", named("circle", along | {"y": amount("f1", y)}, size=30, opacity=0.6)),
        ]
        panel = {"width": 380, "height": 230, "layer": layers, "usermeta": {"height": 150}}
        yield Figure(
            f"grid-{number}",
            f"F1 against {name}",
            "A dot is a run, and a curve is a smooth fit with its 95% band."
            + "".join(tied)
            + " A dashed line is the mean of an arm that does not vary it." * bool(levels)
            + " A search's other settings vary from dot to dot."
            * any(len(dot.values) > len(dot.arm.point) + 1 for _, dot in own),
            facets(rows, "panel", 2, panel),
        )


def _line_rows(
    findings: Findings, line: str, points: list[tuple[float, Dot]], axis: _Axis
) -> Iterator[dict[str, object]]:
    for x, dot in points:
        trial = "" if dot.trial is None else f"trial {dot.trial}, "
        values = settings_text(dot.values, findings.shown)
        yield {
            "x": x,
            "f1": dot.f1,
            "tip": f"{line}, {trial}{values}, seed {dot.seed}: {dot.f1:.1f}",
        }
    places = axis.place([x for x, _ in points])
    if len(points) > 2 and np.ptp(places):
        at = np.linspace(places.min(), places.max(), 25)
        fit, half = smooth(places, [d.f1 for _, d in points], [d.seed for _, d in points], at)
        for x, mean, reach in np.column_stack([axis.value(at), fit, half]).tolist():
            yield {"x": x, "fit": mean, "low": mean - reach, "high": mean + reach}


def _levels(
    findings: Findings, every: list[Dot], drawn: list[Dot], key: str
) -> list[dict[str, object]]:
    """In each panel, the means of the reference and of a baseline, unless they vary the setting."""
    fixed = [arm for arm in findings.contenders if not findings.infos[arm].searched]
    plain = [arm for arm in fixed if findings.runs[arm][0].method == "baseline"]
    stems = {findings.infos[arm].stem for arm in (*plain[:1], *findings.references) if arm in fixed}
    scores = defaultdict(list)
    for panel, example in {_panel(findings, dot): dot for dot in drawn}.items():
        for dot in (d for d in every if d.arm.stem in stems and d.arm.name in fixed):
            is_here = dot.is_reported == example.is_reported and dot.arm.meets(example.arm)
            if is_here and key not in dot.values:
                scores[panel, findings.shown.line(dot.arm, *example.arm.condition)].append(dot.f1)
    return [
        {"panel": panel, "line": line, "level": fmean(own), "tip": f"{line}: {fmean(own):.1f}"}
        for (panel, line), own in scores.items()
    ]


def heat_maps(findings: Findings) -> Iterator[Figure]:
    """F1 over each two settings that an arm varies, such as λ_adv by λ_friend."""
    by_family: defaultdict[str, list[Dot]] = defaultdict(list)
    for dot in dots(findings):
        if dot.trial is not None or not dot.arm.searched:
            by_family[dot.arm.stem.partition("[")[0] + point_label(dot.arm.condition)].append(dot)
    number = 0
    for family, own in by_family.items():
        keys = dict.fromkeys(key for dot in own for key in dot.values)
        cells = {key: _cells(own, key) for key in keys}
        varied = [key for key in keys if len(set(cells[key][1])) > 1]
        for across, down in list(combinations(varied, 2))[:_MOST_MAPS]:
            (columns, xs), (lines, ys), scores = cells[across], cells[down], defaultdict(list)
            for dot, x, y in zip(own, xs, ys, strict=True):
                scores[_panel(findings, dot, with_condition=False), x, y].append(dot.f1)
            titles = findings.shown(across), findings.shown(down)
            rows: list[dict[str, object]] = [
                {"panel": panel, "x": x, "y": y, "value": fmean(f1s)}
                | {"tip": f"{titles[0]} {x}, {titles[1]} {y}: {fmean(f1s):.1f}, n = {len(f1s)}"}
                for (panel, x, y), f1s in scores.items()
            ]
            # Differences within the margin must not look dramatic.
            means = list(map(fmean, scores.values()))
            span = min(means), max(*means, min(means) + 2 * findings.manifest.margin)
            axes = names("x", columns, titles[0], labelAngle=0), names("y", lines, titles[1])
            number += 1
            yield Figure(
                f"heat-map-{number}",
                f"{findings.shown(family)}: {titles[0]} by {titles[1]}",
                f"Mean {_measure(findings)} over seeds{' and other settings' * (len(varied) > 2)}."
                + " A search's runs count for the nearest value." * own[0].arm.searched,
                facets(rows, "panel", 2, heat(*axes, span, ".1f", (64, 34))),
            )


def _cells(own: list[Dot], key: str) -> tuple[list[str], list[str]]:
    """The labels of a setting's cells, in order, and each dot's. A search's range is cut up."""
    labels = [value_text(dot.values.get(key, "unset")) for dot in own]
    numbers = {n: x for n, dot in enumerate(own) if (x := _number(dot, key)) is not None}
    if key not in own[0].arm.point and len(set(numbers.values())) > _BINS:
        axis = _Axis(list(numbers.values()))
        middles = axis.value((np.arange(_BINS) + 0.5) / _BINS)
        bins = np.minimum(axis.place(list(numbers.values())) * _BINS, _BINS - 1).astype(int)
        numbers = dict(zip(numbers, middles[bins].tolist(), strict=True))
        labels = [value_text(numbers.get(n, label)) for n, label in enumerate(labels)]
    order = sorted(range(len(own)), key=lambda n: numbers.get(n, np.inf))
    return list(dict.fromkeys(labels[n] for n in order)), labels
