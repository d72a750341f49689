"""Figures as Vega-Lite specifications, and their SVG and PDF files.

Names from a study go into data values, scale domains and titles only. In a field name or an
expression, Vega would interpret them.
"""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from importlib.metadata import version
from itertools import cycle
from pathlib import Path
from textwrap import wrap
from typing import Any

import vl_convert

from harness.report.table import one_line
from harness.report.wording import in_words
from harness.store.files import replacing, write_text
from harness.store.records import content_key

Spec = dict[str, Any]

INK, GREY, FAINT = "#1c2430", "#6b7480", "#e6e9ed"
BLUE, RED, GREEN = "#0072b2", "#d55e00", "#009e73"
PALETTE = (BLUE, "#e69f00", GREEN, "#cc79a7", RED, "#56b4e9", "#7b52ab", "#8c6d31", "#b5bd22")
"""It starts with Okabe and Ito's colours, which colour-blind readers can tell apart."""

SIGNATURE = "<!-- robustqa-harness "
_LABELS = {"labelFontSize": 12, "labelColor": INK, "titleFontSize": 12, "titleColor": GREY}
_LABELS |= {"titleFontWeight": "normal", "labelLimit": 360}
_COLUMN = 230
"""A plot's width in a PDF. With its labels, it fills one of two columns at about 8 points."""
_THEME = {
    "font": "Liberation Sans, Arial, sans-serif",
    "view": {"stroke": None},
    # A browser that lacks these fonts sets the labels wider.
    "padding": {"left": 14, "right": 14, "top": 4, "bottom": 4},
    "mark": {"aria": False},
    "axis": _LABELS | {"aria": False, "gridColor": FAINT, "domainColor": GREY, "tickColor": GREY},
    "axisQuantitative": {"tickCount": 6},
    "axisDiscrete": {"ticks": False, "domain": False, "labelPadding": 6},
    "legend": _LABELS | {"aria": False, "orient": "bottom", "title": None, "symbolOpacity": 1},
    "header": _LABELS | {"title": None, "labelFontWeight": "bold", "labelLimit": 380},
    "title": {"aria": False, "fontSize": 12, "color": INK},
}


@dataclass(frozen=True)
class Figure:
    name: str
    """Its files' stem."""
    title: str
    caption: str
    spec: Spec


def draw(figure: Figure, folder: Path) -> str:
    """Write the figure as SVG for a page and as PDF for a paper's column, and return the SVG.

    Starting the renderer takes most of a small report's time, so the SVG names the specification
    that it was drawn from, and is kept while that stays the same.
    """
    spec = _tidy(figure.spec | {"config": _THEME})
    stamp = f"{SIGNATURE}{content_key([spec, version('vl-convert-python')])} -->\n"
    path, pdf = folder / f"{figure.name}.svg", folder / f"{figure.name}.pdf"
    if path.exists() and pdf.exists() and (kept := path.read_bytes()).endswith(stamp.encode()):
        return kept.decode()
    svg, narrow = (
        vl_convert.vegalite_to_svg(form, allowed_base_urls=[])
        for form in (spec, _narrow(spec) | {"padding": 2})
    )
    with replacing(pdf) as draft:
        draft.write_bytes(vl_convert.svg_to_pdf(narrow))
    # A browser shows an element's title on hover.
    svg = re.sub(r'(<path aria-label="([^"]*)"[^>]*)/>', r"\1><title>\2</title></path>", svg)
    write_text(path, svg + stamp)
    return svg + stamp


def _narrow(spec: Any) -> Any:
    """With its panels one below another, and the values of its `usermeta` in force."""
    if isinstance(spec, list):
        return list(map(_narrow, spec))
    if not isinstance(spec, dict):
        return spec
    own = {
        "vconcat" if key == "hconcat" else key: value if key == "data" else _narrow(value)
        for key, value in spec.items()
    }
    if "columns" in own:
        own["columns"] = 1
    if isinstance(own.get("width"), int):
        own["width"] = min(own["width"], _COLUMN)
    if "field" in own and own.get("title"):
        own["title"] = wrap(in_words(own["title"]), 36)
    return own | own.pop("usermeta", {})


def _tidy(value: object) -> Any:
    """Without control characters, which XML forbids, or digits that no picture shows."""
    if isinstance(value, dict):
        return {key: _tidy(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_tidy(item) for item in value]
    if isinstance(value, float):
        return float(f"{value:.5g}")
    return one_line(value) if isinstance(value, str) else value


def data(rows: Iterable[dict[str, object]]) -> Spec:
    return {"data": {"values": list(rows)}}


def mark(kind: str, encoding: Spec, **style: object) -> Spec:
    return {"mark": {"type": kind, **style}, "encoding": encoding}


def named(kind: str, encoding: Spec, **style: object) -> Spec:
    """A mark that shows its row's `tip` on hover."""
    return mark(kind, encoding | {"description": {"field": "tip"}}, aria=True, **style)


def only(flag: str, layer: Spec) -> Spec:
    """The layer, on the rows that have a value for this field."""
    return layer | {"transform": [{"filter": {"field": flag, "valid": True}}]}


def amount(field: str, title: str | None = None, **scale: object) -> Spec:
    scale = {"zero": False} | scale
    return {"field": field, "type": "quantitative", "title": title, "scale": scale}


def names(field: str, order: Iterable[str], title: str | None = None, **axis: object) -> Spec:
    scale = {"domain": list(dict.fromkeys(order))}
    return {"field": field, "type": "nominal", "title": title, "scale": scale, "axis": axis}


def colours(field: str, order: Sequence[str], grey: str | None = None) -> Spec:
    """A colour for each name, and grey for one of them, such as the reference."""
    palette = cycle(PALETTE)
    scale = {"domain": order, "range": [GREY if name == grey else next(palette) for name in order]}
    columns = max(1, 120 // (max(map(len, order)) + 5))
    return {"field": field, "type": "nominal", "scale": scale, "legend": {"columns": columns}}


def facets(
    rows: list[dict[str, object]], field: str, columns: int, spec: Spec, **free: str
) -> Spec:
    """Small multiples, in the order of the rows."""
    order = {name: place for place, name in enumerate(dict.fromkeys(row[field] for row in rows))}
    return data(row | {"facet": order[row[field]]} for row in rows) | {
        "facet": {"field": field, "type": "nominal", "sort": {"field": "facet", "op": "min"}},
        "columns": columns,
        "spec": spec,
        "resolve": {"scale": free},
    }


def heat(x: Spec, y: Spec, span: tuple[float, float], form: str, size: tuple[int, int]) -> Spec:
    """Cells shaded and labelled by their `value`, and named by their `tip`."""
    shade = amount("value", domain=span, range=["#f3f7fb", "#0b4f86"], interpolate="rgb")
    dark = {"field": "value", "gt": span[0] + 0.55 * (span[1] - span[0])}
    label = {
        "text": {"field": "value", "format": form},
        "color": {"condition": {"test": dark, "value": "white"}, "value": INK},
    }
    return {
        "width": size[0] * len(x["scale"]["domain"]),
        "height": size[1] * len(y["scale"]["domain"]),
        "encoding": {"x": x, "y": y},
        "layer": [
            named("rect", {"color": shade | {"legend": None}}, stroke="white", strokeWidth=2),
            mark("text", label, fontSize=12),
        ],
    }
