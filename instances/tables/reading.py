"""Reading CSV, TSV, Parquet and Excel tables, all through DuckDB."""

import csv
import json
import re
import struct
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from glob import escape
from itertools import islice
from os.path import isfile
from pathlib import Path
from tempfile import TemporaryDirectory, gettempdir
from typing import Any

import duckdb
import numpy as np

from ermopt.instances.arrays import Array, frozen
from ermopt.instances.errors import InputError, out_of_room
from ermopt.instances.tables.columns import NUMBER, PERCENT, Column, Origin, folded
from ermopt.instances.tables.conversion import as_plain_text, refuse_other_format, sheet_as_csv
from ermopt.instances.tables.dates import with_dates
from ermopt.instances.tables.decimals import widened
from ermopt.instances.tables.dialect import (
    Dialect,
    Rows,
    header_row,
    is_number,
    looks_like_data,
    rival_delimiter,
)
from ermopt.instances.tables.notation import THOUSANDS, grouped_number
from ermopt.instances.tables.numbering import empty_rows
from ermopt.instances.tables.parquet import duration_ticks
from ermopt.instances.tables.table import Table, find_name

EDGES = ("from", "to")
_TITLE_ROWS = 30
_SPACES = " \t\r\n\u00a0\u202f"
_COMMA_NUMBER = r"[+-]?[0-9]*,[0-9]+([eE][+-]?[0-9]+)?"
_MICROSECONDS = 86_400 * 10**6  # in a day
_STARTS_VISIBLY = "ascii({}) BETWEEN 33 AND 126"
_GROUPED = r"[+-]?[1-9][0-9]{0,2}[.,][0-9]{3}"


def read_table(path: str | Path, columns: Sequence[str] | None = None, **dialect: Any) -> Table:
    """Read a CSV, TSV, Parquet or Excel file.

    Parameters
    ----------
    path : path
    columns : list of str, optional
        The columns wanted; by default all that have a name.
    **dialect
        ``decimal``, ``encoding``, ``blanks``, ``sheet``, ``delimiter``, ``thousands`` and
        ``date_format``, as in a problem file; and ``names``, the columns of a file that has no
        header.

    Examples
    --------
    >>> ermopt.read_table("loans.csv", ["income", "debt"])  # in docs/example
    Table(300 rows; 'income', 'debt')
    """
    with open_table(path, columns or (), Dialect(**dialect)) as source:
        return source.table(columns or [name for name in source.header if name])


class Source:
    """A file's cells, held in DuckDB as a table `cells` of columns c0, c1, ..."""

    def __init__(self, path: Path, dialect: Dialect, database: duckdb.DuckDBPyConnection) -> None:
        self.name = path.name
        self.dialect = dialect
        self.database = database
        self.header: list[str] = []
        self._delimiter = ""
        self._first_row = 2  # of the cells; Parquet's header counts too, as in a spreadsheet
        self._empty_rows: Array = np.empty(0, np.intp)  # the rowid that follows each
        # Parquet's columns that are not text, and those of them that need no classifying.
        self._typed: set[int] = set()
        self._numeric: set[int] = set()
        self._half_precision: set[int] = set()
        self._times: dict[int, str] = {}

    def table(
        self, names: Sequence[str], empty: bool = False, uncoded: Sequence[str] = ()
    ) -> Table:
        """Classify the cells of the named columns.

        `empty` allows a table without rows. In `uncoded` columns, no number stands for a blank.
        """
        indices = {name: find_name(name, self.header, self.name) for name in names}
        rows = self._row_numbers(self._fetch("rowid"))
        if not len(rows) and not empty:
            raise InputError(f"{self.name} has a header and no rows; add some.")
        comma = self._decimal_comma([k for k in indices.values() if k not in self._numeric])
        origin = Origin(self.name, rows, tuple(self.dialect.blanks))
        columns = (self._column(name, k, comma, origin) for name, k in indices.items())
        return Table(
            tuple(c if c.name in uncoded else c.without(self.dialect.codes) for c in columns)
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
        self._typed = {k for k, kind in enumerate(relation.types) if kind.id != "varchar"}
        halves = "SELECT name FROM parquet_schema($1) WHERE logical_type LIKE 'Float16%'"
        names = {name for (name,) in self.database.execute(halves, [escape(str(path))]).fetchall()}
        self._half_precision = {
            k
            for k, kind in enumerate(relation.types)
            if kind.id == "float" and self.header[k] in names
        }
        self._numeric = {k for k, kind in enumerate(relation.types) if kind.id in exact}
        for k, kind in enumerate(relation.types):
            if kind.id.startswith("timestamp"):
                self._times[k] = _in_utc(f"c{k}", kind.id)
            elif kind.id == "interval":
                self._times[k] = _as_duration(f"epoch_us(c{k})")
        entry = "SELECT value FROM parquet_kv_metadata($1) WHERE key = 'ARROW:schema'"
        for (schema,) in self.database.execute(entry, [escape(str(path))]).fetchall():
            for k, ticks in duration_ticks(schema).items():
                self._times[k] = _as_duration(f"(c{k}::HUGEINT * {_MICROSECONDS} // {ticks})")
        cells = ", ".join(f"#{k + 1} AS c{k}" for k in range(len(self.header)))
        relation.project(cells).create("cells")

    def load_text(self, path: Path, wanted: Sequence[str], delimiter: str | None) -> None:
        """Take every line as text, then find the header and drop the empty rows."""
        with path.open(encoding="utf-8-sig") as file:
            lines = list(islice(file, 2 * _TITLE_ROWS))
        if any(line.lower().startswith("@attribute") for line in lines):
            refuse_other_format(Path(self.name), ".arff")
        if stated := re.fullmatch(r"sep=(.)\n", "".join(lines[:1])):
            delimiter = delimiter or stated[1]
        options = "header = false, all_varchar = true, comment = '', null_padding = true"
        options += ", quote = '\"', escape = '\"', sample_size = -1"
        arguments = {"path": escape(str(path))} | ({"delimiter": delimiter} if delimiter else {})
        self._delimiter, skipped = self._one(
            f"SELECT Delimiter, SkipRows FROM sniff_csv($path, {options}"
            f"{', delim = $delimiter' if delimiter else ''})",
            arguments,
        )
        # No cell is NULL unless its row ends early, so short rows can be told from blanks.
        self.database.execute(
            f"CREATE TABLE cells AS FROM read_csv($path, {options}, delim = $delimiter, "
            "nullstr = chr(1), hive_partitioning = false, parallel = false)",
            arguments | {"delimiter": self._delimiter},
        )
        self._first_row = 1 + skipped - bool(stated)  # a spreadsheet hides a sep= line
        self._empty_rows = empty_rows(path, self._delimiter) - skipped
        old_names = self.database.table("cells").columns
        for k, old in enumerate(old_names):
            self.database.execute(f'ALTER TABLE cells RENAME "{old}" TO c{k}')
        top = self.database.execute(f"FROM cells ORDER BY rowid LIMIT {_TITLE_ROWS}").fetchall()
        if not top:
            raise InputError(f"{self.name} is empty; give it a header and some rows.")
        at, named = header_row(top, self.dialect.names or wanted)
        if not delimiter and not (named and len(old_names) == 1):
            filled = [line for line in lines if line.strip("\n")]
            self._refuse_rival(filled[at + skipped :], self._delimiter if old_names[1:] else None)
        at, self.header = self._header(top, at, named, wanted)
        if (
            len(old_names) == 1
            and wanted
            and self.header
            and re.search("[,;\t]", self.header[0])
            and folded(self.header[0]) != folded(wanted[0])
        ):
            raise InputError(
                f"{self.name} cannot be split into columns; check it for an unclosed quote, "
                "or set its delimiter."
            )
        everything = ", ".join(f"c{k}" for k in range(len(old_names)))
        # The first cell clears nearly every row, and is far quicker to test than all of them.
        is_empty = f"if({_STARTS_VISIBLY.format('c0')}, false, trim(concat({everything}), $1) = '')"
        self.database.execute(f"DELETE FROM cells WHERE rowid <= {at} OR {is_empty}", [_SPACES])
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
                raise InputError(f"{self.name}, row {self._row_numbers(row)} has {problem}.")

    def _refuse_rival(self, lines: list[str], used: str | None) -> None:
        if rival := rival_delimiter(lines, used):
            raise InputError(
                f"{self.name} seems to have {rival!r} between its columns; "
                f"set delimiter = {json.dumps(rival)} if so, or else {json.dumps(self._delimiter)}."
            )

    def _header(
        self, top: Rows, at: int, named: bool, wanted: Sequence[str]
    ) -> tuple[int, list[str]]:
        """Return the header's position, which is -1 if there is none, and the columns' names."""
        cells = [cell.strip(_SPACES) for cell in top[at] if cell is not None]
        if names := list(self.dialect.names):
            if len(names) > len(top[0]):
                raise InputError(
                    f"{self.name} has {len(top[0])} columns for {len(names)} names; "
                    "check the names in columns, and the delimiter."
                )
            return (at if list(map(folded, cells)) == list(map(folded, names)) else -1), names
        if named or not looks_like_data(top[at:]):
            return at, cells
        pandas_default = cells == ["0", "1"] and self._delimiter == ","
        edges = tuple(wanted) == EDGES and len(top[0]) == 2 and not at
        if edges and all(map(is_number, cells)) and not pandas_default:
            return -1, list(EDGES)
        raise InputError(
            f"{self.name} seems to have no header, as row {self._row_numbers(at)} looks like "
            "data; add one, or list its names with the key columns (in read_table, names). "
            "If that row is the header, ask for a column by its name there."
        )

    def _row_numbers(self, rowids: Array | int) -> Array:
        """Number rows as a spreadsheet does."""
        empty_above = np.searchsorted(self._empty_rows, rowids, side="right")
        return np.asarray(rowids + empty_above + self._first_row)

    def _ungrouped(self, cell: str) -> str:
        """Return SQL for a cell without the marks between its thousands, if it is such a number."""
        if (thousands := self.dialect.thousands) is None:
            return cell
        pattern = duckdb.ConstantExpression(grouped_number(thousands))
        marks = duckdb.ConstantExpression(THOUSANDS[thousands])
        return f"if(regexp_full_match({cell}, {pattern}), translate({cell}, {marks}, ''), {cell})"

    def _one(self, query: str, arguments: Any = None) -> tuple[Any, ...]:
        return self.database.execute(query, arguments).fetchall()[0]

    def _fetch(self, expression: str) -> Array:
        # DuckDB keeps the order of rows through everything here but a join.
        query = f"SELECT {expression} AS value FROM cells"
        return np.asarray(self.database.execute(query).fetchnumpy()["value"])

    def _decimal_comma(self, indices: list[int]) -> bool:
        if self.dialect.decimal_mark or self._delimiter != ";" or not indices:
            return self.dialect.decimal_mark == ","
        trimmed = (self._ungrouped(f"trim(c{k}, '% ')") for k in indices)
        cells = " UNION ALL ".join(f"SELECT {cell} AS cell FROM cells" for cell in trimmed)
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
                'is unclear; set decimal = "," or "." for it, and thousands if it has such a mark.'
            )
        return bool(comma)

    def _column(self, name: str, index: int, comma: bool, origin: Origin) -> Column:
        if index in self._numeric | self._half_precision:
            numbers = self._fetch(f"coalesce(c{index}::DOUBLE, 'nan')")
            if index in self._half_precision:
                numbers = widened(numbers.astype(np.float16))
            column = Column(name, frozen(numbers), origin=origin)
        else:
            column = _with_blanks(self._classified(name, index, comma, origin))
        if self.dialect.date_format and index not in self._times:
            return with_dates(column, self.dialect.date_format)
        return column

    def _classified(self, name: str, index: int, comma: bool, origin: Origin) -> Column:
        """Tell numbers from words, looking at each distinct cell once."""
        text = f"c{index}::VARCHAR"
        if index in self._times:
            text = f"regexp_replace({self._times[index]}::VARCHAR, ' 00:00:00$', '')"
        self._classify_distinct(text, comma, is_text=index not in self._typed)
        percent, fraction, other, shared, words = self._one(
            "SELECT min(cell) FILTER (sign), min(cell) FILTER (NOT sign AND abs(number) < 1), "
            "count_if(NOT sign AND abs(number) > 1), count(number) > count(DISTINCT number), "
            "list_sort(list(DISTINCT word) FILTER (word IS NOT NULL)) "
            "FROM (SELECT *, if(number <> 0, ends_with(cell, '%'), NULL) AS sign FROM typed)"
        )
        if shared:
            origin = replace(origin, clash=self._clash())
        if percent or index in self._times:
            origin = replace(origin, converted="percentages" if percent else "dates or durations")
        if percent and fraction and not other:
            raise InputError(
                f"{self.name}, column {name!r} has both {percent} and {fraction}, which may be a "
                "share or a percentage; write them all one way."
            )
        coded = "SELECT raw, number, -1 AS code FROM typed"
        if words:
            code = "if(word IS NULL, -1, dense_rank() OVER (ORDER BY word NULLS LAST) - 1)"
            coded = f"SELECT raw, number, {code} AS code FROM typed"
        cells = self.database.execute(
            "SELECT cells.rowid AS row, coalesce(number, 'nan') AS number, "
            f"coalesce(code, -1)::INTEGER AS code FROM cells LEFT JOIN ({coded}) ON raw = {text}"
        ).fetchnumpy()
        order = np.argsort(cells["row"], kind="stable")  # nearly sorted, which NumPy is quick at
        codes = np.asarray(cells["code"])[order] if words else None
        numbers = frozen(np.asarray(cells["number"])[order])
        return Column(name, numbers, codes, tuple(words or ()), origin)

    def _classify_distinct(self, text: str, comma: bool, is_text: bool) -> None:
        """Make the table `typed`: each distinct `raw` text, its `cell`, and its number or word."""
        # Trimming is slow, so it is left out where there is nothing to trim.
        is_trimmed = " AND ".join(map(_STARTS_VISIBLY.format, ("raw", "raw[-1]")))
        cell = f"if({is_trimmed}, raw, trim(raw, $spaces))"
        spelled = "cell"
        if is_text:
            cell = self._ungrouped(cell)
            spelled = "translate(cell, ',.', '.,')" if comma else "cell"
        digits = f"if(ends_with(cell, '%'), rtrim({spelled}, $sign), {spelled})"
        self.database.execute(
            "CREATE OR REPLACE TABLE typed AS SELECT *, CASE WHEN number IS NULL AND "
            "cell <> '' THEN nfc_normalize(cell) END AS word FROM (SELECT *, CASE WHEN "
            f"regexp_full_match({spelled}, $number) THEN {digits}::DOUBLE END "
            f"AS number FROM (SELECT raw, {cell} AS cell "
            f"FROM (SELECT DISTINCT {text} AS raw FROM cells)))",
            {"number": f"{NUMBER}({PERCENT})?", "spaces": _SPACES, "sign": f"%{_SPACES}"},
        )

    def _clash(self) -> tuple[str, ...]:
        """Find two cells of `typed` that spell one number, and may be different codes."""
        clashes = self.database.sql(
            "SELECT min(cell), max(cell) FROM (SELECT DISTINCT cell, number FROM typed) WHERE "
            "number IS NOT NULL GROUP BY number HAVING count(*) > 1 AND "
            "count(DISTINCT regexp_replace(rtrim(cell, '% '), '[.,]0$', '')) > 1 ORDER BY 1"
        )
        return next(iter(clashes.limit(1).fetchall()), ())


def _with_blanks(column: Column) -> Column:
    """Make blanks of the file's words for one, and note where each was: a rule may know better."""
    blanks = column.origin.blanks or ()
    cleared = column.without_words(blanks)
    if cleared is column:
        return column
    by_word = [blanks.index(word) if word in blanks else -1 for word in column.words]
    spelled = np.array([*by_word, -1], np.int16)[column.codes]
    return replace(cleared, origin=replace(column.origin, spelled=spelled))


@contextmanager
def open_table(path: str | Path, wanted: Sequence[str], dialect: Dialect) -> Iterator[Source]:
    """Load a file. Its header is the early row that names most of the `wanted` columns.

    If those are `EDGES`, the file may have comments, and two columns of numbers need no header.
    """
    path, suffix = Path(path), Path(path).suffix.lower()
    if not isfile(path):
        raise InputError(f"{path} is not a file; check the path.")
    refuse_other_format(path)
    with TemporaryDirectory() as folder:
        settings: Any = {"autoinstall_known_extensions": False, "temp_directory": folder}
        with duckdb.connect(config=settings) as database:
            database.execute("SET enable_progress_bar = false")
            source = Source(path, dialect, database)
            try:
                if suffix in (".parquet", ".pq"):
                    source.load_parquet(path.resolve())
                elif suffix in (".xlsx", ".xlsm"):
                    source.load_text(sheet_as_csv(path, dialect, folder), wanted, ",")
                else:
                    text = as_plain_text(path, dialect, folder, tuple(wanted) == EDGES)
                    tab = "\t" if suffix == ".tsv" else None
                    source.load_text(text, wanted, dialect.delimiter or tab)
            except (duckdb.Error, csv.Error, struct.error) as error:
                raise InputError(_explain(path, str(error))) from None
            except OSError as error:
                if not out_of_room(error):
                    raise
                raise InputError(
                    f"{path.name} cannot be copied to {gettempdir()} ({error.strerror}); "
                    "free some room there, or set TMPDIR to another folder."
                ) from None
            yield source


def _in_utc(column: str, kind: str) -> str:
    """Return SQL for a column of moments, in UTC and cut to microseconds."""
    if kind == "timestamptz_ns":  # which epoch_us does not take
        return f"make_timestamp(epoch_us(make_timestamp_ns(epoch_ns({column}))))"
    return f"make_timestamp(epoch_us({column}))"


def _as_duration(microseconds: str) -> str:
    """Return SQL that writes a duration as `times.spelled` does."""
    rest = f"(({microseconds} % {_MICROSECONDS} + {_MICROSECONDS}) % {_MICROSECONDS})"
    clock = f"(TIME '00:00' + to_microseconds({rest}::BIGINT))"
    return f"(({microseconds} - {rest}) // {_MICROSECONDS} || ' days ' || {clock})"


def _explain(path: Path, error: str) -> str:
    line = re.search(r"on Line: (\d+)", error)
    place = f"{path.name}, line {line[1]}" if line else path.name
    if "sniffing" in error or line:
        return f"{place} cannot be read as a table; check it for an unclosed quote."
    return f"{place} cannot be read ({error.splitlines()[0]}); save it again."
