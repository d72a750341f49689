"""What a report says and in what order, and its HTML and Markdown forms."""

from collections.abc import Mapping
from dataclasses import dataclass
from textwrap import indent

from jinja2 import Environment, PackageLoader, StrictUndefined

from harness.analysis import diagnostics
from harness.analysis.claims import claims
from harness.analysis.findings import Findings
from harness.analysis.results import STAGES
from harness.errors import unknown
from harness.report import (
    charts,
    designs,
    insights,
    methods_text,
    provenance,
    sweeps,
    tables,
    verdict,
    wording,
)
from harness.report.answerability import answerability
from harness.report.claims import claims_table, unmet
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
    setup: str
    """What holds for every table."""
    methods: str
    """A paragraph for a paper."""
    is_unfinished: bool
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
    types, claimed = diagnostics.question_types(findings), list(claims(findings))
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
            claims_table(findings, claimed),
            tables.noise(findings),
            charts.seeds(findings),
        ],
        "Settings": [
            *sweeps.curves(findings.by_fold),
            *sweeps.heat_maps(findings.by_fold),
            designs.effects_table(findings),
            designs.fold_choices(findings),
            designs.winners(findings.by_fold),
            *charts.searches(findings.by_fold),
            designs.trials(findings.by_fold),
        ],
        "More scores": [*scores] if findings.arms else [],
        "Ensembles": [tables.ensembles(findings)],
        "Training": []
        if findings.is_outside
        else [insights.curves(findings), tables.cost(findings)],
        "Question types": (
            [insights.types_by_domain(findings, types), insights.f1_by_type(findings, types)]
            if types
            else []
        ),
        "Probes": [*insights.discriminators(findings)],
        "Disagreements": [insights.disagreements(findings)] if quote_data else [],
        "Provenance": [provenance.data_table(findings.by_fold)],
    }
    wanted, misses = findings.manifest.report.columns, list[str]()
    sections = {
        title: [_chosen(b, wanted, misses) for b in part if b and (isinstance(b, Figure) or b.rows)]
        for title, part in parts.items()
    }
    names = [b.name for part in sections.values() for b in part if isinstance(b, Table)]
    if findings.arms and not findings.results.unfinished:
        misses += [str(unknown("table", name, names)) for name in wanted if name not in names]
    headline, details = verdict.answer(findings)
    return Document(
        findings.manifest.name,
        findings.manifest.question,
        headline,
        [*details, *unmet(findings, claimed)],
        [*wording.caveats(findings), *(f"In report.columns: {miss}" for miss in misses)],
        methods_text.setup(findings),
        methods_text.paragraph(findings),
        bool(findings.results.unfinished),
        {title: part for title, part in sections.items() if part or title == "Provenance"},
        provenance.listings(findings.by_fold),
    )


def _chosen(block: Block, wanted: Mapping[str, list[str]], misses: list[str]) -> Block:
    """With the columns that the study asks for. Those that it lacks go into `misses`."""
    if not isinstance(block, Table) or block.name not in wanted:
        return block
    own, asked = block.columns[1:], [c for c in wanted[block.name] if c != block.columns[0]]
    misses += [str(unknown(f"column of {block.name}", c, own)) for c in asked if c not in own]
    return block.with_columns(column for column in asked if column in own)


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
    return templates.get_template("page.html").render(document=document, drawings=drawings)


def as_markdown(document: Document) -> str:
    text = markdown_text
    parts = [f"# {text(document.name)}", text(document.question or "")]
    parts += [f"**{text(document.answer)}**", *map(text, document.details)]
    parts += [f"> {text(caveat)}" for caveat in document.caveats]
    parts.append(text(document.setup))
    for title, blocks in document.sections.items():
        parts.append(f"## {title}")
        for block in blocks:
            parts.append(f"### {text(block.title)}")
            if isinstance(block, Table):
                parts.append(to_markdown(block).rstrip())
            else:
                parts += [f"![{text(block.title)}](plots/{block.name}.svg)", text(block.caption)]
    parts += ["### For a methods section", text(document.methods)] * bool(document.methods)
    for title, listing in document.listings.items():
        # No text can end an indented block early, as backticks can end a fenced one.
        parts += [f"### {title}", indent(listing, "    ").rstrip()]
    return "\n\n".join(filter(None, [*parts, "Written by robustqa-harness."])) + "\n"
