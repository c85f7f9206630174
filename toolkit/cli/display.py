"""Printing results: laid out by rich on a terminal, and as plain text anywhere else."""

import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING

from ermopt.formulations.describe import Grid, Line, Record, as_text, printable

if TYPE_CHECKING:  # rich loads only for a terminal
    from rich.table import Table

_LABEL_STYLES = {"FAILED": "bold red", "caution": "bold yellow"}


def print_lines(lines: Sequence[Line]) -> None:
    """Print labels, with their texts and tables beside them."""
    if sys.stdout.isatty():
        _print(_labelled(lines))
    else:
        print(as_text(lines), flush=True)


def print_grid(grid: Grid) -> None:
    """Print a table."""
    if sys.stdout.isatty():
        _print(_table(grid))
    else:
        print(grid, flush=True)


def print_records(records: Sequence[Record]) -> None:
    """Print records as a table."""
    print_grid(Grid(records))


def say_what_was_saved(solution: str | None, *others: str | None) -> None:
    """Tell someone at a terminal which files were written, or how to keep the rule."""
    if not sys.stderr.isatty():
        return
    if written := [path for path in (solution, *others) if path]:
        print(printable(f"Wrote {' and '.join(written)}."), file=sys.stderr)
    if not solution:
        print("To keep the rule, add --out FILE.json.", file=sys.stderr)


def _print(table: Table) -> None:
    from rich.console import Console

    # Users' text is text: no brackets as styles, and no colons as emoji.
    Console(markup=False, emoji=False, highlight=False).print(table)


def _labelled(lines: Sequence[Line]) -> Table:
    from rich.table import Table
    from rich.text import Text

    table = Table.grid(padding=(0, 2))
    table.add_column(no_wrap=True)
    table.add_column(overflow="fold")
    for label, content in lines:
        heading = Text(printable(label), _LABEL_STYLES.get(label, "bold"))
        table.add_row(heading, _table(content) if isinstance(content, Grid) else printable(content))
    return table


def _table(grid: Grid) -> Table:
    from rich.table import Table

    table = Table(box=None, pad_edge=False, header_style="underline")
    for title, numeric in zip(grid.header, grid.numeric, strict=True):
        # Folded and not cut short, so that a narrow terminal loses no digit.
        table.add_column(title, justify="right" if numeric else "left", overflow="fold")
    for row in grid.rows:
        table.add_row(*row)
    return table
