"""Comparing a column's amounts or times with the edges of a rule's ranges."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from datetime import datetime, timedelta
from fractions import Fraction

from ermopt.formulations.classifiers.sql.dialects import LARGEST, Dialect, SQLite
from ermopt.formulations.classifiers.sql.layout import (
    FALSE,
    TRUE,
    all_of,
    any_of,
    bracketed,
    case,
    none_of,
    one_of,
)

_EPOCH = datetime(1970, 1, 1)
_MICROSECOND = timedelta(microseconds=1)
_MICROSECONDS_A_DAY = 86_400_000_000


class Scale(ABC):
    """One way in which a database may hold a column's values.

    Attributes
    ----------
    value : str
        The column as it is compared.
    missing : str
        The condition that there is none.
    valid : str
        The condition that it holds what it should. `below` and `at_least` rely on it.
    """

    value: str
    missing: str
    valid: str

    @abstractmethod
    def below(self, edge: float) -> str:
        """Test that a valid value is below an edge."""

    @abstractmethod
    def at_least(self, edge: float) -> str:
        """Test that a valid value is at or above an edge."""

    @property
    @abstractmethod
    def amount(self) -> str:
        """A valid value as a double; a time is in days."""

    @property
    def blank(self) -> str:
        """The condition that the value is missing, or is not what it should be."""
        return self.missing if self.valid == TRUE else f"{self.missing} OR NOT ({self.valid})"

    def within(self, low: float, high: float) -> str:
        """Test for a valid value from `low` up to, but not at, `high`. Either may be infinite."""
        tests = [self.at_least(low)] if low > -math.inf else []
        if high < math.inf:
            tests.append(self.below(high))
        return all_of([*(tests or [f"{self.value} IS NOT NULL"]), self.valid])

    def among(self, values: Sequence[float]) -> str:
        """Test for any of some values."""
        return any_of(self.within(value, math.nextafter(value, math.inf)) for value in values)


class Numbers(Scale):
    """A column of numbers, some of which may be codes for a blank."""

    def __init__(self, dialect: Dialect, name: str, blank_codes: Sequence[float]) -> None:
        self._dialect = dialect
        self._column = dialect.column(name)
        self.value = dialect.number(self._column)
        self.missing = dialect.is_null(self._column)
        codes = [dialect.literal(code) for code in blank_codes]
        self._real = all_of([none_of(self.value, codes), dialect.is_column(name)])
        self._spelled = all_of([dialect.spells_number(self._column), self._real])
        self.valid = all_of([self._spelled, dialect.is_finite(self._column)])

    @property
    def amount(self) -> str:
        return self._dialect.amount(self._column)

    def below(self, edge: float) -> str:
        operator, bound = _upper(edge)
        return f"{self.value} {operator} {self._dialect.literal(bound)}"

    def at_least(self, edge: float) -> str:
        operator, bound = _lower(edge)
        return f"{self.value} {operator} {self._dialect.literal(bound)}"

    def within(self, low: float, high: float) -> str:
        if high == math.nextafter(low, math.inf):
            return all_of([f"{self.value} = {self._dialect.literal(low)}", self._spelled])
        if not self._dialect.types_bounds:
            return super().within(low, high)
        # Two comparisons keep out text and NaN as well. A tree makes them at every split.
        ends = [
            _lower(low) if low > -math.inf else (">=", -LARGEST),
            _upper(high) if high < math.inf else ("<=", LARGEST),
        ]
        if low == -math.inf:
            ends.reverse()  # the one that says something comes first
        tests = [f"{self._column} {operator} {self._typed(bound)}" for operator, bound in ends]
        return all_of([*tests, self._real])

    def _typed(self, bound: float) -> str:
        text = f"{bound:.0e}" if abs(bound) == LARGEST else self._dialect.literal(bound)
        return self._dialect.as_double(text.replace("e+", "e"))

    def among(self, values: Sequence[float]) -> str:
        codes = [self._dialect.code(value) for value in values]
        return all_of([one_of(self.value, codes), self._spelled])


class Flags(Numbers):
    """A column of 0 and 1, which a database may hold as booleans."""

    def __init__(self, dialect: Dialect, name: str, blank_codes: Sequence[float]) -> None:
        self._dialect = dialect
        self._column = dialect.column(name, ("0", "1", "false", "true"))
        self.value = dialect.flag(self._column)
        self._blank_codes = blank_codes
        self.missing = f"{self.value} IS NULL"
        codes = [dialect.literal(code) for code in blank_codes]
        self.valid = self._spelled = none_of(self.value, codes)

    def plainly(self) -> dict[int, str]:
        """Return short tests for 0 and for 1, as a database usually holds them."""
        coerces = self._dialect.coerces_literals
        flags = (flag for flag in (0, 1) if coerces and flag not in self._blank_codes)
        return {flag: f"{self._column} = '{flag}'" for flag in flags}

    @property
    def amount(self) -> str:
        return self.value

    def within(self, low: float, high: float) -> str:
        return Scale.within(self, low, high)


class _Times(Scale):
    def __init__(self, dialect: Dialect, column: str) -> None:
        self._dialect, self._column = dialect, column
        self.missing = f"{column} IS NULL"

    @property
    def amount(self) -> str:
        microseconds = bracketed(self._dialect.microseconds(self._column))
        return f"({microseconds} / {self._dialect.double(_MICROSECONDS_A_DAY)})"


class TypedTimes(_Times):
    """A column of dates or timestamps. A literal takes its type, so the zone does not matter."""

    def __init__(self, dialect: Dialect, column: str) -> None:
        super().__init__(dialect, column)
        self.value, self.valid = column, TRUE

    def below(self, edge: float) -> str:
        return any_of(self._tests(edge, "<", "<="))

    def at_least(self, edge: float) -> str:
        return all_of(self._tests(edge, ">=", ">"))

    def _tests(self, edge: float, to_edge: str, to_earlier: str) -> list[str]:
        """A column of days or seconds rounds the literal, so compare with an earlier time too."""
        moment = _first_moment(edge)
        at_edge = f"{self.value} {to_edge} '{moment}+00:00'"
        if moment.time() == datetime.min.time():
            return [at_edge]
        earlier = moment - _MICROSECOND
        if moment.microsecond % 1000 == 1:  # the edge is just past a value of the column
            return [f"{self.value} {to_earlier} '{earlier}+00:00'"]
        return [at_edge, f"{self.value} {to_earlier} '{earlier.replace(microsecond=0)}+00:00'"]


class TextTimes(_Times):
    """Times as ISO text in UTC, which sorts as they do."""

    def __init__(self, dialect: Dialect, column: str) -> None:
        super().__init__(dialect, column)
        self.value = text = dialect.word(column)
        in_utc = f"REPLACE({text}, '+00:00', '')"
        self.valid = all_of(
            [
                f"{text} LIKE '____-__-__%'",
                f"SUBSTR({text}, 1, 4) BETWEEN '0001' AND '9999'",
                f"REPLACE({in_utc}, '+', '-') NOT LIKE '%:%-%'",
            ]
        )

    def below(self, edge: float) -> str:
        return self._compared("<", edge)

    def at_least(self, edge: float) -> str:
        return self._compared(">=", edge)

    def _compared(self, operator: str, edge: float) -> str:
        moment = _shortest(_first_moment(edge))
        if " " not in moment:
            return f"{self.value} {operator} '{moment}'"
        return f"REPLACE(REPLACE({self.value}, 'T', ' '), 'Z', '') {operator} '{moment}'"


class SQLiteTimes(_Times):
    """Times as ISO text with any offset, which SQLite's own functions read."""

    def __init__(self, dialect: SQLite, column: str) -> None:
        super().__init__(dialect, column)
        self._fraction = dialect.fraction(column)
        self.value = f"DATETIME(TRIM({column}))"
        self.missing = f"{self.value} IS NULL"
        self.valid = f"TRIM({column}) LIKE '____-__-__%'"  # it also reads numbers, and 'now'

    def below(self, edge: float) -> str:
        return self._compared("<", edge)

    def at_least(self, edge: float) -> str:
        return self._compared(">=", edge)

    def _compared(self, operator: str, edge: float) -> str:
        moment = _first_moment(edge)
        second = f"'{moment.replace(microsecond=0)}'"
        if not moment.microsecond:
            return f"{self.value} {operator} {second}"
        microseconds = f"ROUND(1e6 * {self._fraction})"
        return f"({self.value}, {microseconds}) {operator} ({second}, {moment.microsecond})"


class Scales:
    """The scales that a column may be on, and the test on its type that picks one."""

    def __init__(self, usual: Scale, other: Scale | None = None, is_other: str = FALSE) -> None:
        self.usual = usual
        self._other = other
        self._is_other = is_other

    @classmethod
    def of_times(cls, dialect: Dialect, name: str) -> Scales:
        """Return those of a column of times."""
        column = dialect.column(name)
        if isinstance(dialect, SQLite):
            return cls(SQLiteTimes(dialect, column))
        typed = dialect.has_time_type(column)
        return cls(TextTimes(dialect, column), TypedTimes(dialect, column), typed)

    def each(self, write: Callable[[Scale], str]) -> str:
        """Write a value, or a condition, for whichever scale applies."""
        usual = write(self.usual)
        if self._other is None or self._is_other == FALSE or usual == FALSE:
            return usual
        return case([(self._is_other, write(self._other))], usual)


def _upper(edge: float) -> tuple[str, float]:
    """Say "below this edge" with whichever number is shorter: it, or the double before it."""
    before = math.nextafter(edge, -math.inf)
    return ("<=", before) if len(repr(before)) < len(repr(edge)) else ("<", edge)


def _lower(edge: float) -> tuple[str, float]:
    operator, bound = _upper(edge)
    return ">" if operator == "<=" else ">=", bound


def _first_moment(days: float) -> datetime:
    """Return the first microsecond that `predict` reads as at least this many days from 1970."""
    first, last = ((end - _EPOCH) // _MICROSECOND for end in (datetime.min, datetime.max))
    count = min(max(math.ceil(Fraction(days) * _MICROSECONDS_A_DAY), first), last)
    while count > first and (count - 1) / _MICROSECONDS_A_DAY >= days and count < last:
        count -= 1
    return _EPOCH + count * _MICROSECOND


def _shortest(moment: datetime) -> str:
    """Spell a time so that every other spelling of it starts with this one."""
    if moment.microsecond:
        return str(moment).rstrip("0")
    return str(moment).removesuffix(":00").removesuffix(" 00:00")
