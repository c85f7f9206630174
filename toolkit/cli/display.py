"""Printing results: laid out by rich on a terminal, and as plain text anywhere else."""

import shutil
import sys
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from ermopt.formulations.describe import Grid, Line, Record, as_text, printable

if TYPE_CHECKING:  # rich loads only for a terminal
    from rich.console import RenderableType
    from rich.table import Table

_GAP = 2
_INDENT = 4
_LABEL_STYLES = {"FAILED": "bold red", "caution": "bold yellow"}


def print_lines(lines: Sequence[Line]) -> None:
    """Print labels, with their texts and tables beside them."""
    if sys.stdout.isatty():
        _print(*_labelled(lines))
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


def _print(*parts: RenderableType) -> None:
    from rich.console import Console

    # Users' text is text: no brackets as styles, and no colons as emoji.
    Console(markup=False, emoji=False, highlight=False).print(*parts)


def _labelled(lines: Sequence[Line]) -> Iterator[RenderableType]:
    """Set each text or table beside its label; or a table that would not fit there, under it."""
    from rich.padding import Padding
    from rich.table import Table
    from rich.text import Text

    width = max((len(printable(label)) for label, _ in lines), default=0)
    room = shutil.get_terminal_size().columns - width - _GAP
    for label, content in lines:
        heading = Text(printable(label), _LABEL_STYLES.get(label, "bold"))
        if isinstance(content, Grid) and max(map(len, repr(content).split("\n"))) > room:
            yield heading
            yield Padding.indent(_table(content), _INDENT)
            continue
        row = Table.grid(padding=(0, _GAP))
        row.add_column(width=width)
        row.add_column(overflow="fold")
        row.add_row(heading, _table(content) if isinstance(content, Grid) else printable(content))
        yield row


def _table(grid: Grid) -> Table:
    from rich.table import Table

    table = Table(box=None, pad_edge=False, header_style="underline")
    for title, numeric in zip(grid.header, grid.numeric, strict=True):
        # Folded and not cut short, so that a narrow terminal loses no digit.
        table.add_column(title, justify="right" if numeric else "left", overflow="fold")
    for row in grid.rows:
        table.add_row(*row)
    return table
