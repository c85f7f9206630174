"""What each engine needs, to read a name, a number or a time as `predict` does."""

import math
import re
from collections.abc import Collection, Sequence
from decimal import Decimal
from fractions import Fraction
from functools import cached_property
from typing import ClassVar

from ermopt.formulations.classifiers.sql.layout import (
    BREAK,
    FALSE,
    TRUE,
    all_of,
    bracketed,
    case,
    indented,
)
from ermopt.instances.errors import InputError, suggestion
from ermopt.instances.tables.spellings import DIGITS, TRUTHS

LARGEST = 1e200  # `predict` takes no number beyond this
_EXACT_DIGITS = 15  # a double holds every whole number of this many digits
_EXACT_POWER = 22  # and every power of ten up to this one
_MOST_ARGUMENTS = 100  # SQLite's functions took 127 until 3.48
# SQLite rounds a decimal twice, first to 11 more bits. So it can miss one that is nearly halfway
# between two doubles, in units of their distance.
_SAFE_ERROR = Fraction(1, 2) - Fraction(1, 2**9)


class Dialect:
    """The SQL that SQLite, DuckDB and PostgreSQL share. Each named dialect changes some of it.

    Attributes
    ----------
    name : str
        The name that users give, which is also sqlglot's.
    coerces_literals : bool
        Whether a quoted literal takes the type of the column beside it, even a boolean's.
    types_bounds : bool
        Whether a bound that is cast to a double also keeps out text. In SQLite it does: text that
        spells a number is then that number, and other text is above every number.
    casts_booleans : bool
        Whether a boolean can be cast to a double.
    ignores_case : bool
        Whether names that differ only in letter case are one column.
    least_function : str, optional
        The function that gives the least of its arguments.
    """

    name: ClassVar[str] = ""
    coerces_literals: ClassVar[bool] = True
    types_bounds: ClassVar[bool] = True
    casts_booleans: ClassVar[bool] = False
    ignores_case: ClassVar[bool] = True
    least_function: ClassVar[str | None] = None

    @property
    def _sqlglot(self) -> str:
        return self.name or "postgres"

    # Names and text

    def column(self, name: str, spellings: Collection[str] = ()) -> str:
        """Write a column's name. It is compared with the `spellings`, if there are any."""
        if self.name or name.strip().lower() not in {text.lower() for text in spellings}:
            return self._quoted(name, self._sqlglot)
        # SQLite takes a quoted name for text if there is no such column, but never a bare one.
        if _can_be_bare(name):
            return name
        raise InputError(
            f"The column {name!r} has a category of the same name, so SQLite would take a missing "
            "column for that category; name a dialect."
        )

    def _quoted(self, name: str, style: str) -> str:
        from sqlglot import exp

        return exp.to_identifier(_writable(name), quoted=True).sql(style)

    def string(self, text: str) -> str:
        """Write a string."""
        from sqlglot import exp

        return exp.Literal.string(_writable(text)).sql(self._sqlglot)

    @cached_property
    def _type_names(self) -> dict[str, str]:
        from sqlglot import exp

        casts = {kind: exp.cast("x", kind).sql(self._sqlglot) for kind in ("double", "text")}
        return {kind: cast.removeprefix("CAST(x AS ")[:-1] for kind, cast in casts.items()}

    def as_text(self, column: str) -> str:
        """Read a column of any type as text."""
        return f"CAST({column} AS {self._type_names['text']})"

    def word(self, column: str) -> str:
        """Read a column as text without outer spaces, which equals only the same letters."""
        return f"TRIM({self.as_text(column)})"

    # Numbers

    def literal(self, value: float) -> str:
        """Write a number that every engine reads exactly, when it is compared with a double."""
        return _short_decimal(value) or self._long_literal(value)

    def _long_literal(self, value: float) -> str:
        """Write a whole number times powers of two, since SQLite can misread the decimal."""
        fraction, power = math.frexp(value)
        digits = int(fraction * 2**53)
        power = power - 53
        steps, rest = divmod(abs(power), 60)
        factors = [self.as_double(str(digits)), *[str(2**60)] * steps, str(2**rest)]
        return f"({(' * ' if power > 0 else ' / ').join(factors)})"

    def double(self, value: float) -> str:
        """Write a number that is a double in arithmetic too."""
        if short := _short_decimal(value):
            return self.as_double(short)
        return self._long_literal(value)

    def as_double(self, value: str) -> str:
        """Cast to a double."""
        return f"CAST({value} AS {self._type_names['double']})"

    def number(self, column: str) -> str:
        """Read a column for comparing it with a `literal`."""
        return self.as_double(column)

    def amount(self, column: str) -> str:
        """Read a column for arithmetic."""
        return self.number(column)

    def is_null(self, column: str) -> str:
        """Test that there is no `number`."""
        return f"{column} IS NULL"

    def spells_number(self, column: str) -> str:
        """Test that `number` has not made a number of other text."""
        return f"{self.number(column)} = {column}"

    def is_finite(self, column: str) -> str:
        """Test that a `number` is no NaN, which most engines put above every number."""
        return f"ABS({self.number(column)}) <= 1e200"

    def is_column(self, name: str) -> str:
        """Test that SQLite has not taken a missing column called "7" for the number 7."""
        if self.name or not re.fullmatch(rf"{DIGITS.pattern}([eE][+-]?[0-9]+)?", name.strip()):
            return TRUE
        column = self.column(name)
        number = name.strip()
        return f"({column} = {number} OR {self.number(column)} <> {number})"

    def code(self, value: float) -> str:
        """Write a number that names a category."""
        return self.literal(value)

    def flag(self, column: str) -> str:
        """Read a column that may be a boolean as a number, with NULL for anything else."""
        text = self.as_text(column)
        arms = [f"WHEN {column} = '{k}' THEN {k}" for k in (0, 1) if self.coerces_literals]
        arms += [f"WHEN LOWER({text}) = '{word}' THEN {k:.0f}" for word, k in TRUTHS.items()]
        return f"CASE {' '.join(arms)} {self._other_number(column)} END"

    def _other_number(self, column: str) -> str:
        if self.casts_booleans:
            valid = all_of([self.spells_number(column), self.is_finite(column)])
            return f"WHEN {valid} THEN {self.number(column)}"
        # PostgreSQL will not plan a query that casts a boolean to a double, but text it will.
        text = self.word(column)
        digits = f"LTRIM({text}, '0123456789.e+-') = ''"
        no_date = f"REPLACE({text}, 'e-', '') NOT LIKE '_%-%'"
        number = self.as_double(f"NULLIF({text}, '')")
        return f"WHEN {digits} AND {no_date} THEN {number}"

    def least(self, values: Sequence[str]) -> str:
        """Write the least of some values."""
        if len(values) == 1:
            return values[0]
        first, *others = values
        if self.least_function is None:  # the three engines share none
            tests = (f"{bracketed(first)} <= {bracketed(other)}" for other in others)
            return case([(all_of(tests, apart=True), first)], self.least(others))
        if len(values) > _MOST_ARGUMENTS:
            values = [*values[: _MOST_ARGUMENTS - 1], self.least(values[_MOST_ARGUMENTS - 1 :])]
        return f"{self.least_function}({indented(f',{BREAK}'.join(values))}{BREAK})"

    def chance(self, odds: str) -> str:
        """Turn log-odds into a probability. PostgreSQL's EXP raises an error far from 0."""
        return f"(1 + TANH({bracketed(odds)} / 2)) / 2"

    # Times

    def has_time_type(self, column: str) -> str:
        """Test whether to compare a column with times, and not with text. It is a constant."""
        return f"COALESCE('2000-01-01', {column}) = '2000-01-01 00:00:00'"

    def microseconds(self, column: str) -> str:
        """Count from 1970 to a time in ISO form, with no function that one of the engines lacks."""
        text = self.word(column)
        zone = f"LTRIM(SUBSTR({text}, 12), '0123456789:.')"
        clock = f"REPLACE(SUBSTR({text}, 12), {zone}, '')"

        def part(of: str, start: int, length: int = 2) -> str:
            return f"CAST('0' || SUBSTR({of}, {start}, {length}) AS INTEGER)"

        def quotient(whole: str, by: int) -> str:
            return f"({whole} - {whole} % {by}) / {by}"

        # Years start in March, so that a leap day comes last (Hinnant's days_from_civil).
        month = part(text, 6)
        year = f"({part(text, 1, 4)} - CASE WHEN {month} < 3 THEN 1 ELSE 0 END)"
        leap_days = f"{quotient(year, 4)} - {quotient(year, 100)} + {quotient(year, 400)}"
        since_march = quotient(f"(153 * (({month} + 9) % 12) + 2)", 5)
        days = f"365 * {year} + {leap_days}{BREAK}+ {since_march} + {part(text, 9)} - 719469"
        sign = f"CASE WHEN {zone} LIKE '-%' THEN -1 ELSE 1 END"
        minutes = [
            f"{self.double(1440)} * {bracketed(days)}",
            f"+ 60 * {part(clock, 1)} + {part(clock, 4)}",
            f"- {sign} * (60 * {part(zone, 2)} + {part(zone, 5)})",
        ]
        seconds = self.as_double(f"'0' || SUBSTR({clock}, 7)")
        return f"60000000 * {bracketed(BREAK.join(minutes))} + ROUND(1000000 * {seconds})"


class SQLite(Dialect):
    """SQLite, where any column can hold text, and none has a time type."""

    name = "sqlite"
    coerces_literals = False
    casts_booleans = True
    least_function = "MIN"

    def column(self, name: str, spellings: Collection[str] = ()) -> str:
        return self._quoted(name, "mysql")  # in backticks, a missing column is an error

    def double(self, value: float) -> str:
        if short := _short_decimal(value):
            return short if "." in short or "e" in short else f"{short}.0"
        return self._long_literal(value)

    def fraction(self, column: str) -> str:
        """Read the fraction of a second, of which SQLite's own functions keep three digits."""
        return self.as_double(f"'0' || SUBSTR(TRIM({column}), 20)")

    def microseconds(self, column: str) -> str:
        return f"1e6 * STRFTIME('%s', TRIM({column})) + ROUND(1e6 * {self.fraction(column)})"


class _ReadsDoubles(Dialect):
    """An engine that rounds every decimal correctly, and takes one with an exponent as a double."""

    types_bounds = False
    casts_booleans = True
    least_function = "LEAST"

    def literal(self, value: float) -> str:
        return _decimal(value) or self._long_literal(value)

    def _long_literal(self, value: float) -> str:
        text = _decimal(value) or repr(float(value))
        return text if "e" in text else f"{text}e0"

    def double(self, value: float) -> str:
        return self._long_literal(value)

    def number(self, column: str) -> str:
        return f"TRY_{self.as_double(column)}"

    def is_null(self, column: str) -> str:
        return f"{self.number(column)} IS NULL"

    def spells_number(self, column: str) -> str:
        return TRUE


class DuckDB(_ReadsDoubles):
    """DuckDB."""

    name = "duckdb"

    def microseconds(self, column: str) -> str:
        zoned = f"TYPEOF({column}) = 'TIMESTAMP WITH TIME ZONE'"
        count = "EPOCH_US(CAST({} AS {}))".format
        return case([(zoned, count(column, "TIMESTAMPTZ"))], count(column, "TIMESTAMP"))


class Postgres(_ReadsDoubles):
    """PostgreSQL, which compares each type of number as it is, and will not compare text so."""

    name = "postgres"
    casts_booleans = False
    ignores_case = False

    def _long_literal(self, value: float) -> str:
        return repr(float(value))

    def double(self, value: float) -> str:
        return self.as_double(self.literal(value))

    def number(self, column: str) -> str:
        return column

    def amount(self, column: str) -> str:
        return self.as_double(column)

    def is_finite(self, column: str) -> str:
        return f"{column} * 0 = 0"  # a bound of 1e200 would convert each value, which is slow

    def code(self, value: float) -> str:
        # In quotes it also suits a column of text, which one new code in letters makes it.
        return self.literal(value) if value % 1 else self.string(f"{value:.0f}")

    def microseconds(self, column: str) -> str:
        zoned = f"PG_TYPEOF({column}) = CAST('timestamptz' AS REGTYPE)"
        count = "1000000 * EXTRACT(EPOCH FROM CAST({} AS {}))".format
        return case([(zoned, count(column, "TIMESTAMPTZ"))], count(column, "TIMESTAMP"))


class MySQL(_ReadsDoubles):
    """MySQL and MariaDB, which read any text as a number, and tend to ignore case and accents."""

    name = "mysql"
    coerces_literals = False

    def word(self, column: str) -> str:
        return f"TRIM(CONVERT({column} USING utf8mb4) COLLATE utf8mb4_bin)"

    def number(self, column: str) -> str:
        return self.as_double(column)

    def spells_number(self, column: str) -> str:
        return f"{column} REGEXP '^ *[-+]?([0-9]+[.]?|[.][0-9])[0-9]*([eE][-+]?[0-9]+)? *$'"

    def is_finite(self, column: str) -> str:
        return TRUE

    def chance(self, odds: str) -> str:
        return f"1 / (1 + EXP(LEAST(700, -{bracketed(odds)})))"  # it has no TANH

    def has_time_type(self, column: str) -> str:
        return FALSE  # its times carry no zone, so their text says all

    def microseconds(self, column: str) -> str:
        text = f"REPLACE(REPLACE({self.word(column)}, 'Z', ''), '+00:00', '')"
        return f"TIMESTAMPDIFF(MICROSECOND, '1970-01-01', {text})"


class Spark(_ReadsDoubles):
    """Spark SQL, which replaces ``${name}`` anywhere in a query before it reads it."""

    name = "spark"
    coerces_literals = False

    def column(self, name: str, spellings: Collection[str] = ()) -> str:
        if "${" in name:
            raise InputError(f"Spark would read a variable in the name {name!r}; rename it.")
        return super().column(name)

    def string(self, text: str) -> str:
        return super().string(text).replace("${", r"\u0024{")

    def has_time_type(self, column: str) -> str:
        return f"TYPEOF({column}) = 'timestamp'"  # only that type is shown in the session's zone

    def microseconds(self, column: str) -> str:
        in_utc = f"CAST({self.word(column)} AS TIMESTAMP_NTZ) || 'Z'"
        return case(
            [(self.has_time_type(column), f"UNIX_MICROS(CAST({column} AS TIMESTAMP))")],
            f"UNIX_MICROS(CAST({in_utc} AS TIMESTAMP))",
        )


DIALECTS = {kind.name: kind for kind in (SQLite, DuckDB, Postgres, MySQL, Spark)}


def dialect_for(name: str | None, columns: Sequence[str]) -> Dialect:
    """Return a dialect, if it can tell these columns apart."""
    if name is not None and name not in tuple(DIALECTS):
        raise InputError(f"The dialect is {name!r}; {suggestion(str(name), DIALECTS)}")
    dialect = Dialect() if name is None else DIALECTS[name]()
    by_lower_case: dict[str, str] = {}
    for column in columns:
        other = by_lower_case.setdefault(column.lower(), column)
        if dialect.ignores_case and other != column:
            raise InputError(
                f"Only PostgreSQL tells the columns {other!r} and {column!r} apart; rename one, "
                "or name the dialect postgres."
            )
    return dialect


def _writable(text: str) -> str:
    if BREAK in text:
        raise InputError(f"SQL cannot hold the NUL character in {text!r}; remove it and fit again.")
    return text


def _can_be_bare(name: str) -> bool:
    """Whether all three engines read a name without quotes as that column."""
    import sqlite3
    from contextlib import closing

    import duckdb

    # DuckDB has PostgreSQL's keywords, but for those that name the user or the time.
    if not re.fullmatch("(?!current_|session_|system_|local|user$)[a-z_][a-z0-9_]*", name):
        return False
    with duckdb.connect() as duck, closing(sqlite3.connect(":memory:")) as lite:
        keywords = duck.sql("FROM duckdb_keywords()").fetchall()
        if any(word == name and kind != "unreserved" for word, kind in keywords):
            return False
        try:
            return lite.execute(f'SELECT {name} FROM (SELECT 7 AS "{name}")').fetchall() == [(7,)]
        except sqlite3.OperationalError:
            return False


def _decimal(value: float) -> str | None:
    """Write a number whose digits and power of ten are exact doubles; or None."""
    shortest = Decimal(repr(float(value) + 0.0)).normalize()
    _, digits, power = shortest.as_tuple()
    if len(digits) > _EXACT_DIGITS or abs(int(power)) > _EXACT_POWER:
        return None
    return f"{shortest:f}" if -7 < shortest.adjusted() < _EXACT_DIGITS else f"{shortest:e}"


def _short_decimal(value: float) -> str | None:
    """Write a number as a decimal that even an old SQLite reads exactly; or None."""
    text = _decimal(value)
    if text is None:
        return None
    error = abs(Fraction(text) - Fraction(value)) / Fraction(math.ulp(math.nextafter(value, 0)))
    return text if error < _SAFE_ERROR else None
