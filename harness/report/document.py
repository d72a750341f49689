"""What a report says and in what order, and its HTML and Markdown forms."""

import base64
from collections.abc import Mapping
from dataclasses import dataclass, replace
from textwrap import indent

from jinja2 import Environment, PackageLoader, StrictUndefined

from harness.analysis import diagnostics
from harness.analysis.findings import Findings
from harness.analysis.results import STAGES
from harness.report import charts, designs, insights, provenance, tables, verdict, wording
from harness.report.answerability import answerability
from harness.report.table import Table, markdown_text, to_markdown
from harness.report.vega import Figure

Block = Table | Figure


@dataclass(frozen=True)
class Document:
    name: str
    question: str | None
    answer: str
    details: list[str]
    caveats: list[str]
    sections: dict[str, list[Block]]
    listings: dict[str, str]
    """They close the last section."""

    @property
    def tables(self) -> list[Table]:
        return [b for blocks in self.sections.values() for b in blocks if isinstance(b, Table)]

    @property
    def figures(self) -> list[Figure]:
        return [b for blocks in self.sections.values() for b in blocks if isinstance(b, Figure)]


def compose(findings: Findings, quote_data: bool) -> Document:
    """A part with nothing to show is left out."""
    (other_stage,) = set(STAGES) - {findings.stage}
    has_other_stage = findings.adapts and any(
        findings.by_domain(arm, other_stage) for arm in findings.arms
    )
    types = diagnostics.question_types(findings)
    scores = [
        *([] if findings.is_outside else [tables.stages(findings), tables.robustness(findings)]),
        answerability(findings),
        tables.by_domain(findings, findings.stage, "em"),
        tables.by_domain(findings, other_stage, "f1") if has_other_stage else None,
    ]
    parts: dict[str, list[Block | None]] = {
        "Results": [
            charts.shots(findings),
            charts.forest(findings),
            tables.by_domain(findings, findings.stage, "f1"),
            tables.differences(findings),
            tables.noise(findings),
            charts.seeds(findings),
        ],
        "Settings": [
            designs.effects_table(findings),
            designs.fold_choices(findings),
            *charts.sweeps(findings.by_fold),
            *charts.heat_maps(findings.by_fold),
            designs.winners(findings.by_fold),
            *charts.searches(findings),
        ],
        "More scores": [*scores] if findings.arms else [],
        "Ensembles": [tables.ensembles(findings)],
        "Training": []
        if findings.is_outside
        else [insights.curves(findings), tables.cost(findings)],
        "Question types": (
            [insights.types_by_domain(types), insights.f1_by_type(findings, types)] if types else []
        ),
        "Probes": [*insights.discriminators(findings)],
        "Disagreements": [insights.disagreements(findings)] if quote_data else [],
        "Provenance": [provenance.data_table(findings.by_fold)],
    }
    sections = {
        title: [_noted(block, findings.manifest.note) for block in part if block]
        for title, part in parts.items()
        if any(part) or title == "Provenance"
    }
    return Document(
        findings.manifest.name,
        findings.manifest.question,
        *verdict.answer(findings),
        wording.caveats(findings),
        sections,
        provenance.listings(findings.by_fold),
    )


def _noted(block: Block, note: str | None) -> Block:
    if note and isinstance(block, Table):
        return replace(block, constants=block.constants | {"note": note.strip().removesuffix(".")})
    return block


def as_html(document: Document, drawings: Mapping[str, str]) -> str:
    """One file without scripts. `drawings` holds each figure's SVG, by name."""
    templates = Environment(
        loader=PackageLoader("harness.report", "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.tests["table"] = lambda block: isinstance(block, Table)
    images = {name: base64.b64encode(svg.encode()).decode() for name, svg in drawings.items()}
    return templates.get_template("page.html").render(document=document, images=images)


def as_markdown(document: Document) -> str:
    text = markdown_text
    parts = [f"# {text(document.name)}", text(document.question or "")]
    parts += [f"**{text(document.answer)}**", *map(text, document.details)]
    parts += [f"> {text(caveat)}" for caveat in document.caveats]
    for title, blocks in document.sections.items():
        parts.append(f"## {title}")
        for block in blocks:
            parts.append(f"### {text(block.title)}")
            if isinstance(block, Table):
                parts.append(to_markdown(block).rstrip())
            else:
                parts += [f"![{text(block.title)}](plots/{block.name}.svg)", text(block.caption)]
    for title, listing in document.listings.items():
        # No text can end an indented block early, as backticks can end a fenced one.
        parts += [f"### {title}", indent(listing, "    ").rstrip()]
    return "\n\n".join(filter(None, [*parts, "Written by robustqa-harness."])) + "\n"
