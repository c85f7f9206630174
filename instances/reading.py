"""Reading CSV, TSV, Parquet and Excel tables, all through DuckDB."""

import csv
import re
import shutil
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, replace
from glob import escape
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from zipfile import BadZipFile

import duckdb
import numpy as np

from ermopt.instances.arrays import Array, frozen
from ermopt.instances.columns import NUMBER, Column, Origin, folded
from ermopt.instances.errors import InputError
from ermopt.instances.table import Table, find_name

BLANKS = ("NA", "N/A", "n/a", "na", "NaN", "nan", "NULL", "null", "#N/A", "<NA>")
_TITLE_ROWS = 30
_SPACES = " \t\r\n\u00a0\u202f"
_COMMA_NUMBER = r"[+-]?[0-9]*,[0-9]+([eE][+-]?[0-9]+)?"
_GROUPED = r"[+-]?[1-9][0-9]{0,2}[.,][0-9]{3}"


@dataclass(frozen=True)
class Dialect:
    """What a file cannot say about itself.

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
    """

    decimal: str | None = None
    encoding: str = "utf-8"
    blanks: tuple[str, ...] = BLANKS
    sheet: str | None = None


def read_table(path: str | Path, columns: Sequence[str] | None = None, **dialect: Any) -> Table:
    """Read a CSV, TSV, Parquet or Excel file.

    Parameters
    ----------
    path : path
    columns : list of str, optional
        The columns wanted; by default all that have a name.
    **dialect
        ``decimal``, ``encoding``, ``blanks`` and ``sheet``, as in a problem file.
    """
    with open_table(path, columns or (), Dialect(**dialect)) as source:
        return source.table(columns or [name for name in source.header if name])


class Source:
    """A file's cells, held in DuckDB as a table `cells` of columns c0, c1, ..."""

    def __init__(self, path: Path, dialect: Dialect, database: duckdb.DuckDBPyConnection) -> None:
        self.name, self.dialect, self.database = path.name, dialect, database
        self.header: list[str] = []
        self._delimiter, self._first_row = "", 1
        self._numeric: set[int] = set()

    def table(self, names: Sequence[str], empty: bool = False, nodes: Sequence[str] = ()) -> Table:
        """Classify the cells of the named columns.

        `empty` allows a table without rows, and `nodes` are columns of names.
        """
        indices = {name: find_name(name, self.header, self.name) for name in names}
        rows = self._fetch("rowid + " + str(self._first_row))
        if not len(rows) and not empty:
            raise InputError(f"{self.name} has a header and no rows; add some.")
        comma = self._decimal_comma([k for k in indices.values() if k not in self._numeric])
        origin = Origin(self.name, rows, tuple(self.dialect.blanks))
        return Table(
            tuple(
                self._column(name, k, comma, origin, name in nodes) for name, k in indices.items()
            )
        )

    def rows(self) -> Iterator[tuple[str | None, ...]]:
        """Yield the rows as they were written."""
        cells = ", ".join(f"c{k}::VARCHAR" for k in range(len(self.header)))
        result = self.database.execute(f"SELECT {cells} FROM cells")
        while batch := result.fetchmany(20_000):
            yield from batch

    def load_parquet(self, path: Path) -> None:
        """Take typed columns as they are."""
        relation = self.database.read_parquet(escape(str(path)), hive_partitioning=False)
        self.header = relation.columns
        exact = ("double", "boolean", "tinyint", "smallint", "integer")
        self._numeric = {k for k, kind in enumerate(relation.types) if kind.id in exact}
        cells = ", ".join(f"#{k + 1} AS c{k}" for k in range(len(self.header)))
        relation.project(cells).create("cells")

    def load_text(self, path: Path, wanted: Sequence[str]) -> None:
        """Take every line as text, then find the header and drop the empty rows."""
        options = "header = false, all_varchar = true, comment = '', null_padding = true"
        options += ", quote = '\"', escape = '\"', sample_size = -1"
        arguments = {"path": escape(str(path))}
        self._delimiter, skipped = self._one(
            f"SELECT Delimiter, SkipRows FROM sniff_csv($path, {options})", arguments
        )
        # No cell is NULL unless its row ends early, so short rows can be told from blanks.
        self.database.execute(
            f"CREATE TABLE cells AS FROM read_csv($path, {options}, delim = $delimiter, "
            "nullstr = chr(1), hive_partitioning = false, parallel = false)",
            arguments | {"delimiter": self._delimiter},
        )
        self._first_row += skipped
        old_names = self.database.table("cells").columns
        for k, old in enumerate(old_names):
            self.database.execute(f'ALTER TABLE cells RENAME "{old}" TO c{k}')
        top = self.database.execute(f"FROM cells ORDER BY rowid LIMIT {_TITLE_ROWS}").fetchall()
        if not top:
            raise InputError(f"{self.name} is empty; give it a header and some rows.")
        at = _header_row(top, wanted)
        self.header = [cell.strip(_SPACES) for cell in top[at] if cell is not None]
        if (
            len(old_names) == 1
            and wanted
            and self.header
            and re.search("[,;\t]", self.header[0])
            and folded(self.header[0]) != folded(wanted[0])
        ):
            raise InputError(
                f"{self.name} cannot be split into columns; check it for an unclosed quote."
            )
        everything = ", ".join(f"c{k}" for k in range(len(old_names)))
        self.database.execute(
            f"DELETE FROM cells WHERE rowid <= {at} OR trim(concat({everything}), $1) = ''",
            [_SPACES],
        )
        width = max(k for k, name in enumerate(["-", *self.header]) if name)
        beyond = ", ".join(["''", *(f"c{k}" for k in range(width, len(old_names)))])
        for condition, problem in (
            (f"c{max(width - 1, 0)} IS NULL", "fewer cells than the header; complete or remove it"),
            (
                f"trim(concat({beyond})) <> ''",
                "a cell under no header; name its column, or quote it",
            ),
        ):
            (row,) = self._one(f"SELECT min(rowid) FROM cells WHERE {condition}")
            if row is not None:
                raise InputError(f"{self.name}, row {row + self._first_row} has {problem}.")

    def _one(self, query: str, arguments: Any = None) -> tuple[Any, ...]:
        return self.database.execute(query, arguments).fetchall()[0]

    def _fetch(self, expression: str, source: str = "cells") -> Array:
        # DuckDB keeps the order of rows through everything here but a join.
        query = f"SELECT {expression} AS value FROM {source}"
        return np.asarray(self.database.execute(query).fetchnumpy()["value"])

    def _decimal_comma(self, indices: list[int]) -> bool:
        if self.dialect.decimal or self._delimiter != ";" or not indices:
            return self.dialect.decimal == ","
        cells = " UNION ALL ".join(f"SELECT trim(c{k}) AS cell FROM cells" for k in indices)
        comma, point, doubtful = self._one(
            "SELECT count_if(NOT grouped AND regexp_full_match(cell, $2)), "
            "count_if(NOT grouped AND '.' IN cell AND regexp_full_match(cell, $3)), "
            "min(cell) FILTER (grouped) "
            f"FROM (SELECT cell, regexp_full_match(cell, $1) AS grouped FROM ({cells}))",
            [_GROUPED, _COMMA_NUMBER, NUMBER],
        )
        if (comma and point) or (doubtful and not comma and not point):
            raise InputError(
                f"{self.name} has numbers such as {doubtful or '1.5 and 1,5'} whose decimal mark "
                'is unclear; set decimal = "," or "." for it.'
            )
        return bool(comma)

    def _column(self, name: str, index: int, comma: bool, origin: Origin, nodes: bool) -> Column:
        if index in self._numeric:
            numbers = self._fetch(f"coalesce(c{index}::DOUBLE, 'nan')")
            return Column(name, frozen(numbers), origin=origin)
        spelled = "translate(cell, ',.', '.,')" if comma else "cell"
        self.database.execute(
            "CREATE OR REPLACE TABLE typed AS SELECT *, CASE WHEN number IS NULL AND "
            "NOT list_contains($blanks, cell) THEN nfc_normalize(cell) "
            "END AS word FROM (SELECT *, CASE WHEN "
            f"regexp_full_match({spelled}, $number) THEN {spelled}::DOUBLE END AS number FROM "
            f"(SELECT rowid AS line, trim(c{index}::VARCHAR, $spaces) AS cell FROM cells))",
            {"blanks": ["", *self.dialect.blanks], "number": NUMBER, "spaces": _SPACES},
        )
        if nodes:
            clashes = self.database.sql(
                "SELECT min(cell), max(cell) FROM typed WHERE number IS NOT NULL GROUP BY number "
                "HAVING count(DISTINCT regexp_replace(cell, '[.,]0$', '')) > 1"
            )
            origin = replace(origin, clash=next(iter(clashes.limit(1).fetchall()), ()))
        distinct = "SELECT DISTINCT word FROM typed WHERE word IS NOT NULL"
        words = tuple(word for (word,) in self.database.sql(f"{distinct} ORDER BY 1").fetchall())
        numbers, codes = self._fetch("coalesce(number, 'nan')", "typed"), None
        if words:
            numbered = (
                f"SELECT word, row_number() OVER (ORDER BY word) - 1 AS code FROM ({distinct})"
            )
            joined = f"typed LEFT JOIN ({numbered}) USING (word) ORDER BY line"
            codes = self._fetch("coalesce(code, -1)::INTEGER", joined)
        return Column(name, frozen(numbers), codes, words, origin)


@contextmanager
def open_table(path: str | Path, wanted: Sequence[str], dialect: Dialect) -> Iterator[Source]:
    """Load a file. Its header is the early row that names most of the `wanted` columns."""
    path = Path(path)
    if not path.is_file():
        raise InputError(f"{path} is not a file; check the path.")
    if dialect.decimal not in (None, ".", ","):
        raise InputError(f'decimal is {dialect.decimal!r}; use "." or ",".')
    with TemporaryDirectory() as folder:
        settings: Any = {"autoinstall_known_extensions": False, "temp_directory": folder}
        with duckdb.connect(config=settings) as database:
            database.execute("SET enable_progress_bar = false")
            source = Source(path, dialect, database)
            try:
                if path.suffix.lower() in (".parquet", ".pq"):
                    source.load_parquet(path.resolve())
                elif path.suffix.lower() in (".xlsx", ".xlsm"):
                    source.load_text(_sheet_as_csv(path, dialect.sheet, folder), wanted)
                else:
                    source.load_text(_as_plain_text(path, dialect.encoding, folder), wanted)
            except duckdb.Error as error:
                raise InputError(_explain(path, str(error))) from None
            yield source


def _header_row(top: list[tuple[str | None, ...]], wanted: Sequence[str]) -> int:
    """Pick the first row that names most wanted columns; failing that, the first full row."""
    cells = [[folded(cell) for cell in row if cell and cell.strip()] for row in top]
    named = [len({folded(name) for name in wanted} & set(row)) for row in cells]
    if max(named):
        return named.index(max(named))
    widest = max(map(len, cells))  # a header may leave an index column unnamed
    return next(k for k, row in enumerate(cells) if len(row) >= min(widest, max(widest - 1, 2)))


def _as_plain_text(path: Path, encoding: str, folder: str) -> Path:
    """Copy a file as UTF-8 with one kind of line end, which is all that DuckDB reads strictly."""
    target = Path(folder, "table.csv")
    try:
        with path.open(encoding=encoding) as text, target.open("w", encoding="utf-8") as copy:
            shutil.copyfileobj(text, copy)
    except UnicodeError:
        raise InputError(
            f"{path.name} is not {encoding} text; save it as CSV UTF-8, or set its encoding, "
            'such as "cp1252" or "utf-16".'
        ) from None
    except LookupError:
        raise InputError(
            f'The encoding {encoding!r} is unknown; try "utf-8" or "cp1252".'
        ) from None
    except OSError as error:
        raise InputError(f"{path} cannot be read ({error.strerror}); check the file.") from None
    return target


def _sheet_as_csv(path: Path, sheet: str | None, folder: str) -> Path:
    """Copy a sheet's values. An error or a formula never calculated stays text, and no blank."""
    try:
        from openpyxl import load_workbook
    except ImportError:
        raise InputError(
            f"{path.name} is a workbook; install ermopt's excel extra, or save it as CSV."
        ) from None
    target = Path(folder, "sheet.csv")
    with ExitStack() as stack:
        try:
            values, formulas = (
                stack.enter_context(closing(load_workbook(path, read_only=True, data_only=only)))
                for only in (True, False)
            )
        except (BadZipFile, KeyError, OSError, ValueError):
            raise InputError(f"{path.name} is not a workbook; save it again as .xlsx.") from None
        filled = (
            s.title
            for s in values.worksheets
            if any(c is not None for row in s.values for c in row)
        )
        names = [sheet] if sheet else list(filled)
        if len(names) != 1 or names[0] not in values.sheetnames:
            raise InputError(
                f"{path.name} has the sheets {values.sheetnames}; set sheet to one with a table."
            )
        sheets = values[names[0]], formulas[names[0]]
        for each in sheets:
            each.reset_dimensions()  # some writers store a size that would cut rows off
        rows = [
            [
                f if c.value is None and c.data_type == "n" else c.value
                for c, f in zip(*pair, strict=True)
            ]
            for pair in zip(sheets[0].rows, sheets[1].values, strict=True)
        ]
    width = max(map(len, rows), default=0)
    with target.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(row + [None] * (width - len(row)) for row in rows)
    return target


def _explain(path: Path, error: str) -> str:
    line = re.search(r"on Line: (\d+)", error)
    place = f"{path.name}, line {line[1]}" if line else path.name
    if "sniffing" in error or line:
        return f"{place} cannot be read as a table; check it for an unclosed quote."
    return f"{place} cannot be read ({error.splitlines()[0]}); save it again."
