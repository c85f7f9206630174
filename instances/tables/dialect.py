"""What a table file cannot say about itself, and when a guess at it is in doubt."""

import csv
import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

from ermopt.instances.errors import InputError, listing
from ermopt.instances.tables.columns import NUMBER, PERCENT, folded
from ermopt.instances.tables.notation import THOUSANDS

BLANKS = ("NA", "N/A", "n/a", "na", "NaN", "nan", "NULL", "null", "#N/A", "<NA>")
type Rows = Sequence[Sequence[str | None]]


@dataclass(frozen=True)
class Dialect:
    """The settings of a problem file's ``[data]`` table that say how to read a file.

    Attributes
    ----------
    decimal : {".", ","}, optional
        By default a point, or a comma in a file with semicolons whose numbers show one.
    encoding : str
        Any that Python knows.
    blanks : tuple of str
        The spellings of a blank, besides an empty cell.
    sheet : str, optional
        Which sheet of a workbook that has several.
    delimiter : str, optional
        One character; a space stands for any run of spaces and tabs. By default, DuckDB's guess.
    names : tuple of str
        The columns of a file that has no header.
    thousands : {",", ".", " ", "'"}, optional
        The mark between groups of digits. A comma or a point makes the other the decimal mark.
    date_format : str, optional
        How dates are written, in the codes of `datetime.strptime`, such as ``"%d/%m/%Y"``.
    """

    decimal: str | None = None
    encoding: str = "utf-8"
    blanks: tuple[str, ...] = BLANKS
    sheet: str | None = None
    delimiter: str | None = None
    names: tuple[str, ...] = ()
    thousands: str | None = None
    date_format: str | None = None

    def __post_init__(self) -> None:
        for key in ("blanks", "names"):
            given = getattr(self, key)
            items = [given] if isinstance(given, str | int | float) else given
            object.__setattr__(self, key, tuple(str(item).strip() for item in items))
        if self.delimiter in ("\\t", "tab"):  # as it is typed in a shell
            object.__setattr__(self, "delimiter", "\t")
        if self.decimal not in (None, ".", ","):
            raise InputError(f'decimal is {self.decimal!r}; use "." or ",".')
        if self.delimiter is not None and not re.fullmatch(r"[\t !#-~]", self.delimiter):
            raise InputError(f'delimiter is {self.delimiter!r}; give one character, such as ";".')
        if self.thousands not in (None, *THOUSANDS):
            raise InputError(f"thousands is {self.thousands!r}; use one of {listing(THOUSANDS)}.")
        if self.thousands and self.thousands == self.decimal:
            raise InputError(f"thousands and decimal are both {self.decimal!r}; change one.")
        if self.date_format is not None and not _is_date_format(self.date_format):
            raise InputError(
                f"date_format is {self.date_format!r}; give the year and the month at least, "
                'in strptime\'s codes, such as "%d/%m/%Y".'
            )

    @property
    def decimal_mark(self) -> str | None:
        """The decimal mark, if it is set or follows from `thousands`."""
        return self.decimal or {",": ".", ".": ","}.get(self.thousands or "")

    @property
    def codes(self) -> tuple[float, ...]:
        """The `blanks` that are numbers, such as -9 for "no record"."""
        pointed = (blank.replace(",", ".") for blank in self.blanks)
        return tuple(sorted({float(text) for text in pointed if re.fullmatch(NUMBER, text)}))


def _is_date_format(date_format: str) -> bool:
    """Whether a date that is written in a format comes back with its year and month."""
    if not isinstance(date_format, str) or not re.search("%[YyGFDcx]", date_format):
        return False
    moment = datetime(2024, 11, 23, tzinfo=UTC)
    try:
        read = datetime.strptime(moment.strftime(date_format), date_format)
    except ValueError, re.PatternError:
        return False
    return (read.year, read.month) == (moment.year, moment.month)


def header_row(top: Rows, wanted: Sequence[str]) -> tuple[int, bool]:
    """Pick the first row that names most wanted columns, or else the first full row.

    Returns its position, and whether it names any.
    """
    cells = [[folded(cell) for cell in row if cell and cell.strip()] for row in top]
    named = [len({folded(name) for name in wanted} & set(row)) for row in cells]
    if max(named):
        return named.index(max(named)), True
    widest = max(map(len, cells))  # a header may leave an index column unnamed
    full = min(widest, max(widest - 1, 2))
    return next(k for k, row in enumerate(cells) if len(row) >= full), False


def is_number(cell: str | None) -> bool:
    """Whether a cell spells a number, with either decimal mark."""
    return bool(re.fullmatch(f"0*{NUMBER}({PERCENT})?", (cell or "").strip().replace(",", ".")))


def _is_amount(cell: str | None) -> bool:
    return is_number(cell) or bool(re.match(r"\s*\d{1,4}[-/.]\d\d?[-/.]\d{1,4}\b", cell or ""))


def looks_like_data(rows: Rows) -> bool:
    """Whether the first row is like the others: numbers where they have them, or their words."""
    columns = [(first, rest) for first, *rest in zip(*rows, strict=True) if (first or "").strip()]
    numeric = [first for first, rest in columns if 2 * sum(map(_is_amount, rest)) > len(rest)]
    if numeric:  # a blank's spelling is no name either
        named = [first for first in numeric if not _is_amount(first)]
        return len(named) < len(numeric) and all(str(n).strip() in (*BLANKS, "?") for n in named)
    return any(first in rest for first, rest in columns)


def rival_delimiter(lines: Sequence[str], used: str | None) -> str | None:
    """Find another delimiter that splits these lines evenly too. `used` is None if none split."""
    for rival in {",": ";\t|", None: ";\t| "}.get(used, ""):
        spaced = rival == " "
        texts = (line.strip() if spaced else line for line in lines if line.strip())
        counts = {len(row) for row in csv.reader(texts, delimiter=rival, skipinitialspace=spaced)}
        if len(counts) == 1 and counts != {1}:
            return rival
    return None
