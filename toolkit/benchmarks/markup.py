"""Tables in Markdown and LaTeX, in which users' text stays text."""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from ermopt.formulations.describe import printable, shown

type Records = Sequence[Mapping[str, Any]]
_MARKDOWN = re.compile(r"[\\`*_\[\]<>|&~$@^{}]|:(?=\S)|(?<=www)\.")
_LATEX = str.maketrans(
    {c: f"\\{c}" for c in "#$%&_{}"}
    # After the end of a row, [ and * would be read as its arguments.
    | {c: f"{{{c}}}" for c in "[]*"}
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "`": r"\textasciigrave{}",
    }
)


def as_markdown(records: Records) -> str:
    """Lay out records that have the same keys as a pipe table."""
    header, *rows = _cells(records, lambda text: _MARKDOWN.sub(r"\\\g<0>", text))
    rule = ["---:" if number else "---" for number in _numeric(records)]
    return "".join(f"| {' | '.join(row)} |\n" for row in (header, rule, *rows))


def as_latex(records: Records) -> str:
    """Lay out records that have the same keys as a ``tabular``, which needs no package."""
    cells = _cells(records, lambda text: re.sub("-(?=-)", "-{}", text.translate(_LATEX)))
    header, *rows = (" & ".join(row) + r" \\" for row in cells)
    layout = "".join("r" if number else "l" for number in _numeric(records))
    lines = rf"\begin{{tabular}}{{{layout}}}", r"\hline", header, r"\hline", *rows, r"\hline"
    return "\n".join([*lines, r"\end{tabular}", ""])


def _cells(records: Records, escape: Callable[[str], str]) -> list[list[str]]:
    header = [re.sub("_s$", ", s", name).replace("_", " ") for name in records[0]]
    rows = (["" if value is None else shown(value) for value in r.values()] for r in records)
    return [[escape(printable(cell)) for cell in row] for row in (header, *rows)]


def _numeric(records: Records) -> list[bool]:
    return [not any(isinstance(record[name], str) for record in records) for name in records[0]]
