"""Tables and figures on why arms differ."""

from collections.abc import Iterator
from statistics import fmean

import polars as pl

from harness.analysis import diagnostics
from harness.analysis.diagnostics import SURE, QuestionTypes
from harness.analysis.disagreements import disagreements as differing
from harness.analysis.findings import Findings
from harness.report import wording
from harness.report.arm_table import arm_table, shared_settings
from harness.report.table import Cell, Table, number, spread
from harness.report.tables import SPREAD
from harness.report.vega import PALETTE, Figure, amount, colours, facets, heat, mark, names, only
from harness.store import roles
from harness.store.entries import STAGE_NAMES

MOST_ARMS = len(PALETTE) + 1
"""More lines than colours cannot be read."""
MOST_TYPES = 12
_NAMED_BY_ARM = {"description": {"field": "arm"}}
_HELD_OUT = "a draw of id_val's questions"
_CURVES = {
    "qa": "QA loss",
    "domain": "domain discriminator's loss",
    "type": "question-type discriminator's loss",
    "val_f1": "F1 on id_val",
}


def _drawn(findings: Findings, arms: list[str]) -> tuple[list[str], str]:
    """Those of the arms that a figure has room for, and a note if some are left out."""
    if len(arms := findings.shown.arms(arms)) <= MOST_ARMS:
        return arms, ""
    ranked = sorted(
        arms, key=lambda a: (a not in findings.references, a not in findings.contenders)
    )
    kept = [arm for arm in arms if arm in ranked[:MOST_ARMS]]
    return kept, f" Only {len(kept)} of {len(arms)} arms are drawn, chosen grid points first."


def curves(findings: Findings) -> Figure | None:
    arms, note = _drawn(findings, findings.arms)
    means = diagnostics.mean_curves(findings, arms)
    rows: list[dict[str, object]] = []
    for metric, title in _CURVES.items():
        points = means.filter(metric=metric).with_columns(metric=pl.lit(title))
        chances = {
            run.stages[roles.TRAIN].metadata.chance.get(metric)
            for arm in points["arm"].unique()
            for run in findings.scored(arm)
            if roles.TRAIN in run.stages
        }
        rows += [row | {"arm": findings.shown(row["arm"])} for row in points.to_dicts()]
        rows += [
            {"metric": title, "chance": chance}
            for chance in sorted(c for c in chances if c is not None)
        ]
    if not rows:
        return None
    along = {
        "x": amount("step", "step", zero=True),
        "color": colours(
            "arm", list(map(findings.shown, arms)), findings.shown(findings.reference)
        ),
    }
    band = along | {"y": amount("low"), "y2": {"field": "high"}}
    level = {"y": amount("chance")}
    corner = level | {"x": {"value": {"expr": "width + 4"}}}
    # There may be only one evaluation, which would make no line.
    evaluations = {"transform": [{"filter": {"field": "metric", "equal": _CURVES["val_f1"]}}]}
    layers = [
        only("mean", mark("area", band, opacity=0.12)),
        only(
            "mean",
            mark("line", along | {"y": amount("mean")} | _NAMED_BY_ARM, aria=True, strokeWidth=1.5),
        ),
        mark("circle", along | {"y": amount("mean")}, opacity=1) | evaluations,
        only("chance", mark("rule", level, strokeDash=[4, 3])),
        only("chance", mark("text", corner, text="chance", align="left")),
    ]
    panel = {"width": 360, "height": 190, "layer": layers}
    return Figure(
        "curves",
        "Training curves",
        "The mean over seeds, in a band from the lowest to the highest. A discriminator at the "
        f"dashed line does no better than an even guess.{note}",
        facets(rows, "metric", 2, panel, x="independent", y="independent"),
    )


def _origin(types: QuestionTypes) -> str:
    if types.accuracy is None:
        return "Types are the data files' own."
    return (
        f"Types are model-labelled, by a classifier that is right on {types.accuracy:.1f}% of its "
        "own test questions."
    )


def _commonest(counts: pl.DataFrame) -> tuple[list[str], str]:
    """The types that there is room for, given rows of `type` and `len`, and a note on the rest."""
    totals = (
        counts.group_by("type").agg(pl.sum("len")).sort("len", "type", descending=[True, False])
    )
    note = f" Only the {MOST_TYPES} commonest types are shown." * (len(totals) > MOST_TYPES)
    return sorted(totals["type"].head(MOST_TYPES)), note


def _slant(labels: list[str], room: int) -> int:
    return 0 if max(map(len, labels)) <= room else -45


def types_by_domain(findings: Findings, types: QuestionTypes) -> Figure:
    shown, note = _commonest(types.frame.group_by("type").len())
    shares = (
        types.frame.group_by("domain", "type", maintain_order=True)
        .len()
        .select("domain", "type", value=100 * pl.col("len") / pl.sum("len").over("domain"))
        .filter(pl.col("type").is_in(shown))
        .with_columns(pl.col("domain").replace(findings.manifest.report.names))
        .with_columns(tip=pl.format("{}, {}", "domain", "type"))
    )
    x = names("type", shown, orient="top", labelAngle=_slant(shown, 9))
    cells = heat(x, names("domain", shares["domain"]), (0, max(shares["value"])), ".0f", (62, 24))
    return Figure(
        "question-types",
        "Question types by domain",
        f"Per cent of each domain's questions, over all splits. {_origin(types)}{note}",
        {"data": {"values": shares.to_dicts()}} | cells,
    )


def f1_by_type(findings: Findings, types: QuestionTypes) -> Table | None:
    reported = types.frame.filter(split=findings.split).group_by("type").len()
    if reported.is_empty():
        return None
    shown, note = _commonest(reported)

    def cells(arm: str) -> list[Cell]:
        scores = diagnostics.f1_by_type(findings, types, arm)
        return [spread(scores.get(name, [])) for name in shown]

    return arm_table(
        findings,
        "types",
        f"F1 by question type, {STAGE_NAMES[findings.stage]}, on {findings.split}",
        [
            "Mean ± standard deviation over seeds, with domains pooled.",
            _origin(types) + note,
        ],
        shown,
        cells,
        [arm for arm in findings.arms if arm not in findings.obstacles],
    )


def discriminators(findings: Findings) -> Iterator[Table | Figure]:
    """What fresh probes read from `h`, and what each run's own `D_qt` guesses."""
    probes = {
        arm: [run.stages[roles.PROBE].metadata.probes for run in runs]
        for arm in findings.arms
        if (runs := diagnostics.probed(findings, arm))
    }
    guesses = {
        arm: counts for arm in probes if (counts := diagnostics.guesses(findings, arm)) is not None
    }

    def probe_cells(arm: str) -> list[Cell]:
        cells = [number(len(probes[arm]), ".0f")]
        for target in ("domain", "type"):
            fitted = [run[target] for run in probes[arm] if target in run]
            majority = fmean(probe.majority for probe in fitted) if fitted else None
            cells += [spread(probe.accuracy for probe in fitted), number(majority)]
        return cells

    def guess_cells(arm: str) -> list[Cell]:
        rates = diagnostics.guess_rates(guesses[arm]).drop("seed")
        return [number(len(rates), ".0f"), *map(spread, rates.get_columns())]

    if probes:
        yield arm_table(
            findings,
            "probes",
            "What fresh probes read from the frozen encoder",
            [
                "Accuracy in per cent before adaptation, beside that of always guessing the "
                "commonest class. A fresh probe may read what the run's own discriminator cannot.",
                SPREAD,
                "Other arms are probed if they set probes: true."
                * (probes.keys() < {*findings.arms}),
            ],
            ["n", "domain", "commonest domain", "question type", "commonest type"],
            probe_cells,
            probes,
        )
    guesses = {arm: guesses[arm] for arm in findings.shown.arms(guesses)}
    if any(counts["sure"].any() for counts in guesses.values()):
        yield _swaps(findings, guesses)
    if guesses:
        yield arm_table(
            findings,
            "guesses",
            "How often the question-type discriminator is sure and wrong",
            [
                f"Per cent of {_HELD_OUT}. Sure: a probability of {SURE:g} or more.",
                SPREAD,
            ],
            ["n", "right", "sure", "sure and wrong"],
            guess_cells,
            guesses,
        )


def _swaps(findings: Findings, guesses: dict[str, pl.DataFrame]) -> Figure:
    unsure = [arm for arm, counts in guesses.items() if not counts["sure"].any()]
    arms, note = _drawn(findings, [arm for arm in guesses if arm not in unsure])
    note += f" Never sure, so not drawn: {wording.listing(map(findings.shown, unsure))}." * bool(
        unsure
    )
    shown, cut = _commonest(pl.concat(guesses[arm] for arm in arms))
    rows = [
        {"arm": findings.shown(arm), "type": true, "guess": guess, "value": share}
        | {"tip": f"{true} taken for {guess}"}
        for arm in arms
        for true, guess, share in diagnostics.swap_matrix(guesses[arm]).rows()
        if true in shown and guess in shown
    ]
    x = names("guess", shown, "sure guess", labelAngle=_slant(shown, 4))
    width = 252 // len(shown) if len(shown) <= 6 else 36
    matrix = heat(x, names("type", shown, "true type"), (0, 100), ".0f", (width, 28))
    return Figure(
        "swaps",
        "The swap matrix",
        f"Per cent of each type, in {_HELD_OUT}, on which the run's own question-type "
        f"discriminator gave this guess a probability of {SURE:g} or more, over all seeds. Off the "
        f"diagonal it is sure and wrong; what a row lacks of 100 was unsure.{note}{cut}",
        facets(rows, "arm", 3 if len(shown) <= 6 else 2, matrix, x="independent"),
    )


def disagreements(findings: Findings) -> Table | None:
    """The only part of a report that quotes the data."""
    every = list(findings.shown_comparisons.values())
    if not (rivals := [c for c in every if c.a in findings.contenders] or every):
        return None
    best = max(rivals, key=lambda found: round(found.difference, 9))
    if (found := differing(findings, best.a, best.b)) is None or found.is_empty():
        return None
    a, b = findings.shown(best.a), findings.shown(best.b)
    rows = [
        [
            Cell(findings.shown(row["domain"])),
            Cell(row["question"]),
            Cell(" / ".join(dict.fromkeys(row["answers"]))),
            *(Cell(row[s] or "no answer", marks=f"({row[f'{s}_runs']})") for s in "ab"),
            number(row["difference"], "+.0f"),
        ]
        for row in found.iter_rows(named=True)
    ]
    caption = "Each arm's commonest answer, and how many runs gave it. Δ F1 is the mean over runs."
    return Table(
        "disagreements",
        f"Where {a} and {b} most disagree",
        caption,
        ["domain", "question", "gold", a, b, "Δ F1"],
        rows,
        shared_settings(findings, (best.a, best.b), always=True),
        caption,
    )
