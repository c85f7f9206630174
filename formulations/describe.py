"""Results in words and tables, as plain text or as HTML."""

import re
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from html import escape
from typing import Any

# These classes keep a notebook from reading dollar signs as mathematics.
_TABLE = '<table class="tex2jax_ignore mathjax_ignore">'
_PERCENTAGE = re.compile(r"-?[0-9.]+%")
_FIGURE_DIGITS = 4
_MOST_RECORDS = 12  # of a list among the figures

type Record = Mapping[str, Any]
type Line = tuple[str, str | Grid]


@dataclass(frozen=True, repr=False)
class Grid:
    """Records as a table, with a column for each key. Floats keep `digits` significant digits."""

    records: Sequence[Record]
    digits: int = 7

    @property
    def keys(self) -> list[str]:
        """Every key that any record has."""
        return list(dict.fromkeys(key for record in self.records for key in record))

    @property
    def header(self) -> list[str]:
        """The title of each column."""
        return [printable(key.replace("_", " ")) for key in self.keys]

    @property
    def rows(self) -> list[list[str]]:
        """The text of each cell."""
        keys = self.keys
        return [[self._cell(record.get(key)) for key in keys] for record in self.records]

    @property
    def numeric(self) -> list[bool]:
        """Whether each column holds only numbers, and is therefore aligned on the right."""
        columns = ([record.get(key) for record in self.records] for key in self.keys)
        return [all(cell is None or _is_number(cell) for cell in column) for column in columns]

    def _cell(self, value: Any) -> str:
        return "" if value is None else printable(_rounded(value, self.digits))

    def __repr__(self) -> str:
        rows = [self.header, *self.rows]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        aligners = [str.rjust if numeric else str.ljust for numeric in self.numeric]
        lines = []
        for row in rows:
            cells = zip(aligners, row, widths, strict=True)
            lines.append("  ".join(align(cell, width) for align, cell, width in cells).rstrip())
        return "\n".join(lines)

    def html(self) -> str:
        """Return it as an HTML table."""
        sides = ["right" if numeric else "left" for numeric in self.numeric]

        def row(tag: str, cells: list[str]) -> str:
            written = (
                f'<{tag} style="text-align:{side}">{escape(cell)}</{tag}>'
                for side, cell in zip(sides, cells, strict=True)
            )
            return f"<tr>{''.join(written)}</tr>"

        body = "".join(row("td", cells) for cells in self.rows)
        return f"{_TABLE}{row('th', self.header)}{body}</table>"

    _repr_html_ = html


class Described(ABC):
    """Shows itself as labelled lines, in a terminal and in a notebook."""

    @abstractmethod
    def lines(self) -> Sequence[Line]:
        """Return pairs of a label and its text or table."""

    def __repr__(self) -> str:
        return as_text(self.lines())

    def _repr_html_(self) -> str:
        return as_html(self.lines())


def figure_lines(figures: Record) -> list[Line]:
    """Describe figures. A list of records becomes a table of its first few."""
    lines: list[Line] = []
    for key, value in figures.items():
        label = key.replace("_", " ")
        if isinstance(value, list) and all(isinstance(each, dict) for each in value):
            lines += table_lines(label, value)
        else:
            lines.append((label, shown(value)))
    return lines


def table_lines(label: str, records: Sequence[Record], most: int = _MOST_RECORDS) -> list[Line]:
    """Describe the first `most` records, and count the rest. No records take no line."""
    lines: list[Line] = [(label, Grid(records[:most], _FIGURE_DIGITS))] if records else []
    if len(records) > most:
        lines.append(("", f"and {len(records) - most:,} more"))
    return lines


def shown(value: Any) -> str:
    """Format one figure."""
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, int | float):
        return f"{value:,.10g}"
    if isinstance(value, Mapping):
        return ", ".join(
            f"{str(key).replace('_', ' ')} {_rounded(each, _FIGURE_DIGITS)}"
            for key, each in value.items()
        )
    if isinstance(value, list | tuple):
        return ", ".join(map(shown, value))
    return "none" if value is None else str(value)


def _rounded(value: Any, digits: int) -> str:
    """Keep some significant digits, but write a large number out."""
    if isinstance(value, float) and abs(value) < 10 ** (digits - 1):
        return f"{value:.{digits}g}"
    return shown(value)


def _is_number(value: object) -> bool:
    if isinstance(value, str):
        return bool(_PERCENTAGE.fullmatch(value))
    return isinstance(value, int | float) and not isinstance(value, bool)


def printable(text: str) -> str:
    """Spell out control characters, so that users' text cannot drive a terminal."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def as_text(lines: Sequence[Line]) -> str:
    """Lay out labels, with their texts and tables beside them."""
    width = max((len(printable(label)) for label, _ in lines), default=0)
    written = []
    for label, content in lines:
        first, *rest = str(content).split("\n") if isinstance(content, Grid) else [content]
        written.append(f"{printable(label):<{width}}  {printable(first)}".rstrip())
        written += [f"{'':<{width}}  {row}" for row in rest]
    return "\n".join(written)


def as_html(lines: Sequence[Line]) -> str:
    """Lay out labels, with their texts and tables, as an HTML table."""
    rows = []
    for label, content in lines:
        cell = content.html() if isinstance(content, Grid) else escape(content)
        heading = f'<th style="vertical-align:top">{escape(label)}</th>'
        rows.append(f'<tr>{heading}<td style="text-align:left">{cell}</td></tr>')
    return f"{_TABLE}{''.join(rows)}</table>"


def as_grid(records: Sequence[Record]) -> str:
    """Lay out records one to a line."""
    return str(Grid(records))


def as_html_grid(records: Sequence[Record]) -> str:
    """Lay out records as an HTML table."""
    return Grid(records).html()
