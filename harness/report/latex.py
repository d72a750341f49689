"""Tables and text for a paper."""

import html
import re
from collections.abc import Iterable

from harness.report.table import Cell, Table, one_line
from harness.report.wording import in_words
from harness.store.records import content_key

LATEX_HEADER = r"% Written by robustqa-harness. Needs \usepackage{booktabs,graphicx}."
_ONE_COLUMN = 62
"""About the most characters of a row that stay legible in one of two columns."""
_LONGEST_CELL = 45
_GREEK = (
    "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau "
    "upsilon phi chi psi omega Gamma Delta Theta Lambda Xi Pi Sigma Phi Psi Omega"
)
_ESCAPES = str.maketrans(
    {mark: "\\" + mark for mark in "&%$#_{}"}
    # A bracket or a star after a row's end would be read as an argument of that `\\`.
    | {mark: "{" + mark + "}" for mark in "[]*"}
    | {
        "\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}",
        "<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "–": r"\textendash{}",
        "±": r"$\pm$", "−": "$-$", "×": r"$\times$", "†": r"\dag{}", "‡": r"\ddag{}",
    }
    | {"≥": r"$\geq$", "≤": r"$\leq$", "≈": r"$\approx$", "≠": r"$\neq$", "→": r"$\to$"}
    | {chr(ord("₀") + digit): f"$_{digit}$" for digit in range(10)}
    | {html.unescape(f"&{name};"): f"$\\{name}$" for name in _GREEK.split()}
)  # fmt: skip


def latex_text(words: str) -> str:
    # Two hyphens would be set as a dash.
    return re.sub("-(?=-)", "-{}", one_line(words).translate(_ESCAPES))


def to_latex(table: Table, study: str, caveats: Iterable[str] = ()) -> str:
    def line(cells: Iterable[Cell]) -> str:
        texts = ((latex_text(cell.shown), cell.bold) for cell in cells)
        return "    " + " & ".join(rf"\textbf{{{t}}}" if bold else t for t, bold in texts) + r" \\"

    if table.details:
        table = table.with_columns(c for c in table.columns[1:] if c not in table.details)
    header = [Cell(title) for title in table.columns]
    widths = [max(len(c.shown) for c in own) for own in zip(header, *table.rows, strict=True)]
    kind = "table" if sum(widths) + 2 * len(widths) <= _ONE_COLUMN else "table*"
    title = in_words(table.title) + "." * (not table.title.endswith("?"))
    caption = " ".join((title, in_words(table.brief), *caveats)).strip()
    alignment = "".join(
        "r" if right else "l" if width <= _LONGEST_CELL else r"p{.3\linewidth}"
        for right, width in zip(table.numeric, widths, strict=True)
    )
    lines = [
        LATEX_HEADER,
        rf"\begin{{{kind}}}",
        r"  \centering\small\setlength{\tabcolsep}{4pt}",
        r"  \resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        rf"  \begin{{tabular}}{{{alignment}}}",
        r"    \toprule",
        line(header),
        r"    \midrule",
        *map(line, table.rows),
        r"    \bottomrule",
        r"  \end{tabular}}",
        rf"  \caption{{{latex_text(caption)}}}",
        rf"  \label{{tab:{_label(study)}:{table.name}}}",
        rf"\end{{{kind}}}",
    ]
    return "\n".join(lines) + "\n"


def _label(study: str) -> str:
    plain = re.sub(r"[^A-Za-z0-9_.-]+", "-", study)
    return plain if plain == study else f"{plain}-{content_key(study)[:4]}"
