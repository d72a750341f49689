"""One table model, and its Markdown, LaTeX and CSV forms. Names stay plain text in each."""

import csv
import io
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from statistics import fmean, stdev


@dataclass(frozen=True)
class Cell:
    text: str
    numbers: dict[str, float | None] = field(default_factory=dict)
    """What CSV holds in place of the text, by the suffix that each adds to the column's title."""
    bold: bool = False
    marks: str = ""
    """Footnote signs. CSV leaves them off, so that names can be joined on."""

    @property
    def shown(self) -> str:
        return one_line(f"{self.text} {self.marks}".strip())


MISSING = Cell("–")


@dataclass(frozen=True)
class Table:
    name: str
    """Its files' stem."""
    title: str
    caption: str
    columns: list[str]
    rows: list[list[Cell]]
    constants: dict[str, str] = field(default_factory=dict)
    """What all rows share, such as their encoder. CSV has no caption, so it gets columns."""

    @property
    def numeric(self) -> list[bool]:
        return [any(row[i].numbers for row in self.rows) for i in range(len(self.columns))]

    @property
    def full_caption(self) -> str:
        shared = (f"{name.capitalize()}: {value}" for name, value in self.constants.items())
        return " ".join((self.caption, *(s if s.endswith(("?", "!")) else f"{s}." for s in shared)))

    def records(self) -> tuple[list[str], list[list[str | float | None]]]:
        """The header and the rows, with every number unrounded and in a column of its own."""
        parts = [
            (i, suffix)
            for i in range(len(self.columns))
            for suffix in dict.fromkeys(s for row in self.rows for s in row[i].numbers) or [None]
        ]
        header = [f"{self.columns[i]} {suffix or ''}".strip() for i, suffix in parts]
        rows = [
            [
                _plain(row[i]) if suffix is None else row[i].numbers.get(suffix)
                for i, suffix in parts
            ]
            for row in self.rows
        ]
        return [*header, *self.constants], [[*row, *self.constants.values()] for row in rows]


def _plain(cell: Cell) -> str | None:
    return None if cell is MISSING else cell.text


def number(value: float | None, form: str = ".1f") -> Cell:
    return MISSING if value is None else Cell(formatted(value, form), {"": value})


def spread(values: Iterable[float], bold: bool = False, form: str = ".1f") -> Cell:
    """The mean ± the sample standard deviation, which one value does not have."""
    values = list(values)
    if not values:
        return MISSING
    mean, sd = fmean(values), stdev(values) if len(values) > 1 else None
    text = formatted(mean, form) + ("" if sd is None else f" ± {sd:.1f}")
    return Cell(text, {"": mean, "sd": sd}, bold)


def formatted(value: float, form: str = "+.1f") -> str:
    """With a true minus sign, and none on a zero."""
    return format(value, re.sub(r"^\+?", r"\g<0>z", form)).replace("-", "−")


def one_line(text: str) -> str:
    """Without line breaks or control characters, which a terminal or a format would act on."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]+", " ", text)


def markdown_text(text: str) -> str:
    # An underscore between two letters or digits is no markup, and is the commonest case.
    marks = r"[\\`*\[\]<>|&~$#]|(?<![^\W_])_|_(?![^\W_])|^[-+]"
    return re.sub(marks, r"\\\g<0>", one_line(text))


def to_markdown(table: Table) -> str:
    rows = [[markdown_text(title) for title in table.columns]] + [
        list(map(_markdown_cell, row)) for row in table.rows
    ]
    widths = [max(3, *map(len, column)) for column in zip(*rows, strict=True)]
    layout = list(zip(widths, table.numeric, strict=True))
    rows.insert(1, ["-" * (width - right) + ":" * right for width, right in layout])
    lines = [
        " | ".join(
            text.rjust(width) if right else text.ljust(width)
            for text, (width, right) in zip(row, layout, strict=True)
        )
        for row in rows
    ]
    return "".join(f"| {line} |\n" for line in lines) + f"\n{markdown_text(table.full_caption)}\n"


def _markdown_cell(cell: Cell) -> str:
    text = cell.shown if cell.numbers else markdown_text(cell.shown)
    return f"**{text}**" if cell.bold else text


LATEX_HEADER = r"% Written by robustqa-harness. Needs \usepackage{booktabs,graphicx}."
_LATEX = str.maketrans(
    {mark: "\\" + mark for mark in "&%$#_{}"}
    # A bracket or a star after a row's end would be read as an argument of that `\\`.
    | {mark: "{" + mark + "}" for mark in "[]*"}
    | {
        "\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}",
        "<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "–": r"\textendash{}",
        "±": r"$\pm$", "−": "$-$", "×": r"$\times$", "λ": r"$\lambda$", "Δ": r"$\Delta$",
        "†": r"\dag{}", "‡": r"\ddag{}",
    }
)  # fmt: skip


def to_latex(table: Table) -> str:
    def text(words: str) -> str:
        # Two hyphens would be set as a dash.
        return re.sub("-(?=-)", "-{}", one_line(words).translate(_LATEX))

    def line(cells: Iterable[Cell]) -> str:
        parts = (rf"\textbf{{{text(c.shown)}}}" if c.bold else text(c.shown) for c in cells)
        return "    " + " & ".join(parts) + r" \\"

    alignment = "".join("r" if right else "l" for right in table.numeric)
    lines = [
        LATEX_HEADER,
        r"\begin{table}",
        r"  \centering",
        rf"  \caption{{{text(table.title)}. {text(table.full_caption)}}}",
        rf"  \label{{tab:{table.name}}}",
        r"  \smallskip",
        r"  \resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        rf"  \begin{{tabular}}{{{alignment}}}",
        r"    \toprule",
        line(map(Cell, table.columns)),
        r"    \midrule",
        *map(line, table.rows),
        r"    \bottomrule",
        r"  \end{tabular}}",
        r"\end{table}",
    ]
    return "\n".join(lines) + "\n"


def to_csv(table: Table) -> str:
    def inert(value: str | float | None) -> str | float | None:
        """Spreadsheets run text that starts like a formula, unless an apostrophe leads it."""
        formula = isinstance(value, str) and re.match(r"\s*[=+\-@]", value)
        return f"'{value}" if formula else value

    header, rows = table.records()
    stream = io.StringIO()
    writer = csv.writer(stream)
    writer.writerow(map(inert, header))
    writer.writerows(map(inert, row) for row in rows)
    return stream.getvalue()
