"""Results in words, for a terminal or a notebook."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from html import escape
from typing import Any

# These classes keep a notebook from reading dollar signs as mathematics.
_TABLE = '<table class="tex2jax_ignore mathjax_ignore">'


class Described(ABC):
    """Shows itself as labelled lines, in a terminal and in a notebook."""

    @abstractmethod
    def lines(self) -> list[tuple[str, str]]:
        """Return (label, text) pairs."""

    def __repr__(self) -> str:
        return as_text(self.lines())

    def _repr_html_(self) -> str:
        return as_html(self.lines())


def figure_lines(figures: Mapping[str, Any]) -> list[tuple[str, str]]:
    """Describe figures; a list of records takes a line for each of the first few."""
    rows = []
    for key, value in figures.items():
        if value == []:
            continue
        records = (
            value if isinstance(value, list) and value and isinstance(value[0], dict) else [value]
        )
        rows += [(key.replace("_", " ") * (k == 0), shown(r)) for k, r in enumerate(records[:12])]
        if len(records) > 12:
            rows.append(("", f"and {len(records) - 12:,} more"))
    return rows


def shown(value: Any) -> str:
    """Format one figure."""
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, int | float):
        return f"{value:,.10g}"
    if isinstance(value, Mapping):
        parts = (
            (str(k), f"{v:.4g}" if isinstance(v, float) and abs(v) < 1e3 else shown(v))
            for k, v in value.items()
        )
        return ", ".join(f"{key.replace('_', ' ')} {text}" for key, text in parts)
    if isinstance(value, list | tuple):
        return ", ".join(map(shown, value))
    return "none" if value is None else str(value)


def printable(text: str) -> str:
    """Spell out control characters, so that users' text cannot drive a terminal."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def as_text(rows: Sequence[tuple[str, str]]) -> str:
    """Lay out (label, text) pairs in two columns."""
    width = max((len(label) for label, _ in rows), default=0)
    return "\n".join(printable(f"{label:<{width}}  {text}") for label, text in rows)


def as_html(rows: Sequence[tuple[str, str]]) -> str:
    """Lay out (label, text) pairs as a table."""
    cells = "".join(
        f'<tr><th>{escape(label)}</th><td style="text-align:left">{escape(text)}</td></tr>'
        for label, text in rows
    )
    return f"{_TABLE}{cells}</table>"


def _cells(records: Sequence[Mapping[str, Any]]) -> list[list[str]]:
    def cell(value: Any) -> str:
        return "" if value is None else f"{value:.7g}" if isinstance(value, float) else shown(value)

    header = [name.replace("_", " ") for name in records[0]] if records else []
    return [header, *([printable(cell(value)) for value in record.values()] for record in records)]


def as_grid(records: Sequence[Mapping[str, Any]]) -> str:
    """Lay out records that have the same keys, one to a line."""
    rows = _cells(records)
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths, strict=True)).rstrip() for row in rows)


def as_html_grid(records: Sequence[Mapping[str, Any]]) -> str:
    """Lay out records that have the same keys as a table."""
    header, *rows = ([escape(cell) for cell in row] for row in _cells(records))
    body = "".join(f"<tr><td>{'</td><td>'.join(row)}</td></tr>" for row in rows)
    return f"{_TABLE}<tr><th>{'</th><th>'.join(header)}</th></tr>{body}</table>"
