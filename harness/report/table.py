"""One table model, and its Markdown and CSV forms. Names stay plain text in each."""

import csv
import io
import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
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
    brief: str = ""
    """What a paper's caption needs beside the title."""
    details: tuple[str, ...] = ()
    """The columns that a paper's table leaves out, unless the study asks for them."""

    @property
    def numeric(self) -> list[bool]:
        return [any(row[i].numbers for row in self.rows) for i in range(len(self.columns))]

    def with_columns(self, titles: Iterable[str]) -> "Table":
        """Its first column, and then these."""
        places = [0, *(self.columns.index(title, 1) for title in titles)]
        rows = [[row[place] for place in places] for row in self.rows]
        return replace(self, columns=[self.columns[p] for p in places], rows=rows, details=())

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


def to_markdown(table: Table, setup: str = "") -> str:
    """`setup` is what a report says once, and a table that stands alone has to repeat."""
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
    caption = markdown_text(f"{table.caption} {setup}".strip())
    return "".join(f"| {line} |\n" for line in lines) + f"\n{caption}\n"


def _markdown_cell(cell: Cell) -> str:
    text = cell.shown if cell.numbers else markdown_text(cell.shown)
    return f"**{text}**" if cell.bold else text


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
