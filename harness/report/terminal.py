"""The headline table and the verdicts, for a terminal or a pipe."""

from rich import box
from rich.cells import cell_len
from rich.console import Console
from rich.table import Table as Grid
from rich.text import Text

from harness.report.current import Summary
from harness.report.table import Cell, Table, one_line

_GUTTER = 2


def print_summary(summary: Summary, console: Console) -> None:
    for table in summary.tables:
        print_table(table, console)
    if summary.tables:
        console.print(Text(one_line(summary.setup), style="dim"))
    console.print(Text(one_line(summary.answer), style="bold"))
    for line in summary.lines:
        console.print(Text(one_line(line)))


def print_table(table: Table, console: Console) -> None:
    """Numbers are never cut or folded: columns that do not fit go on in another block."""
    # A pipe shows no bold, so a star takes its place.
    star = not console.is_terminal and any(cell.bold for row in table.rows for cell in row)
    roomy, tight = (_columns(table, star, sign) for sign in (" ± ", "±"))
    fitting = (c for c in (roomy, tight) if len(_blocks(c, table.numeric, console.width)) == 1)
    columns = next(fitting, roomy)
    console.print(Text(one_line(table.title), style="bold"))
    for block in _blocks(columns, table.numeric, console.width):
        grid = Grid(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0))
        for place in block:
            right = table.numeric[place]
            grid.add_column(
                columns[place][0],
                justify="right" if right else "left",
                no_wrap=right,
                overflow="fold",
            )
        for row in zip(*(columns[place][1:] for place in block), strict=True):
            grid.add_row(*row)
        console.print(grid)
    caption = table.caption.replace("Bold:", "Starred:") if star else table.caption
    console.print(Text(one_line(caption), style="dim"))
    console.print()


def _columns(table: Table, star: bool, plus_minus: str) -> list[list[Text]]:
    """Each column's title, then its cells."""

    def text(cell: Cell) -> Text:
        shown = cell.shown.replace(" ± ", plus_minus) if cell.numbers else cell.shown
        return Text("*" * (star and cell.bold) + shown, style="bold" if cell.bold else "")

    rows = [list(map(Cell, table.columns)), *table.rows]
    return [list(map(text, column)) for column in zip(*rows, strict=True)]


def _blocks(columns: list[list[Text]], numeric: list[bool], width: int) -> list[list[int]]:
    """Runs of columns that fit, each led by the first. Long words may fold to make room."""
    widths = [max(cell_len(text.plain) for text in column) for column in columns]
    least = [w if right else min(w, width // 3) for w, right in zip(widths, numeric, strict=True)]
    places = list(range(1, len(columns)))
    if sum(least) + _GUTTER * len(places) > width:
        # The last column sums up the others, so it belongs in the first block.
        places.insert(0, places.pop())
    blocks = [[0]]
    for place in places:
        used = sum(least[i] + _GUTTER for i in blocks[-1])
        if len(blocks[-1]) > 1 and used + least[place] > width:
            blocks.append([0])
        blocks[-1].append(place)
    return [sorted(block) for block in blocks]
