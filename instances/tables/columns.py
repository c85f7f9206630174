"""Columns, in which every cell is a number, a word or a blank."""

import math
import re
import unicodedata
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from datetime import date, timedelta
from functools import cached_property
from itertools import compress, pairwise
from numbers import Integral, Real
from typing import Any

import numpy as np

from ermopt.instances.arrays import Array, frozen
from ermopt.instances.errors import InputError, listing
from ermopt.instances.tables.decimals import widened
from ermopt.instances.tables.notation import DATE_FORMAT, setting_for
from ermopt.instances.tables.spellings import DIGITS, TRUTHS
from ermopt.instances.tables.times import Time, in_days, spelled

type Cell = int | float | str | None

# Text that spells a number is that number. Leading zeros and 16 or more digits mark an
# identifier, which stays text unless the column has to be numeric.
NUMBER = r"[+-]?((0|[1-9][0-9]{0,14})(\.[0-9]*)?|\.[0-9]+)([eE][+-]?[0-9]+)?"
PERCENT = r"[ \xa0]?%"
_IDENTIFIER = 10**15
_LARGEST = 1e200
_TOO_LONG = (
    "has more digits than a float holds, so it would merge with its neighbours; "
    "subtract a constant from the column, or count in a larger unit."
)


@dataclass(frozen=True, eq=False)
class Origin:
    """What is known of a column besides its cells.

    Attributes
    ----------
    file, rows, blanks
        The file it came from, each cell's row number there, and how the file spells blanks.
    spelled : ndarray, optional
        For each cell that one of those made a blank, its index in `blanks`; elsewhere -1.
    codes : tuple of float
        The numbers among those spellings, if they apply to this column.
    clash : tuple of str
        Two spellings, such as 1.1 and 1.10, that became one number.
    order : tuple
        The levels of an ordered categorical, lowest first.
    converted : str
        What had to be converted to give the cells, such as "percentages"; for messages.
    by_position : bool
        Whether it came from an array, and so has no name of its own.
    series : pandas or Polars series, optional
        The user's own form of it, for models that expect its type.
    """

    file: str = ""
    rows: Array | None = None
    blanks: tuple[str, ...] | None = None
    spelled: Array | None = None
    codes: tuple[float, ...] = ()
    clash: tuple[str, ...] = ()
    order: tuple[Cell, ...] = ()
    converted: str = ""
    by_position: bool = False
    series: Any = None

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"series": None}  # or every worker would import pandas


@dataclass(frozen=True, eq=False)
class Column:
    """One column of a table.

    Attributes
    ----------
    numbers : ndarray
        Each cell's number, or NaN for a word or a blank.
    codes : ndarray or None
        Each cell's index into `words`, or -1. None if there are no words.
    """

    name: str
    numbers: Array
    codes: Array | None = None
    words: tuple[str, ...] = ()
    origin: Origin = field(default_factory=Origin, compare=False)

    @classmethod
    def of(cls, values: Any, name: str) -> Column:
        """Copy a list, an array, or a pandas, Polars or Arrow series."""
        if isinstance(values, Column):
            return replace(values, name=name, origin=replace(values.origin, by_position=False))
        values = _without_views(values)
        array = _as_array(values)
        if array.ndim == 2 and array.shape[1] == 1:
            array = array[:, 0]
        if array.ndim != 1:
            raise InputError(f"{name!r} has shape {array.shape}; give one value a row.")
        kind = array.dtype.kind
        if kind == "f" and array.itemsize < 8:
            column = cls(name, frozen(widened(array)))
        elif kind in "bf" or (kind in "iu" and _short(array)):
            column = cls(name, frozen(array.astype(np.float64)))
        else:
            times = array.astype(f"{kind}8[us]") if kind in "Mm" else array
            column = cls.from_cells(name, times.tolist())
        series = values[:] if hasattr(values, "to_frame") else None
        order = _order(values)
        causes = {
            "single precision": kind == "f" and array.itemsize < 8,
            "dates or durations": kind in "Mm",
            "masked values": np.ma.is_masked(values),
            "ordered categories": order,
            column.origin.converted: True,
        }
        converted = next(cause for cause, holds in causes.items() if holds)
        origin = replace(column.origin, order=order, converted=converted, series=series)
        return replace(column, origin=origin)

    @classmethod
    def from_cells(cls, name: str, cells: list[Any]) -> Column:
        """Classify Python values, looking at each distinct one once."""
        seen: dict[Any, int] = {}
        try:
            which = np.array([seen.setdefault(cell, len(seen)) for cell in cells], dtype=np.intp)
        except TypeError:
            raise InputError(f"Column {name!r} must hold numbers, text or blanks.") from None
        distinct = [_cell(value) for value in seen]
        numbers = np.array([v if isinstance(v, float) else math.nan for v in distinct])
        words = {w: k for k, w in enumerate(sorted({v for v in distinct if isinstance(v, str)}))}
        codes = np.array([words[v] if isinstance(v, str) else -1 for v in distinct], np.int32)
        texts = (
            (v, str(cell).strip())
            for v, cell in zip(distinct, seen, strict=True)
            if isinstance(cell, str)
        )
        spellings = sorted(
            {(v, text.rstrip("% ").removesuffix(".0")) for v, text in texts if isinstance(v, float)}
        )
        percent = any(isinstance(cell, str) and cell.endswith("%") for cell in seen)
        clash = next(((a[1], b[1]) for a, b in pairwise(spellings) if a[0] == b[0]), ())
        return cls(
            name,
            frozen(numbers[which]),
            codes[which] if words else None,
            tuple(words),
            Origin(clash=clash, converted="percentages" if percent else ""),
        )

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, row: int) -> Cell:
        if self.codes is not None and self.codes[row] >= 0:
            return self.words[int(self.codes[row])]
        return plain(self.numbers[row])

    def to_list(self) -> list[Cell]:
        """Return every cell, looking at each distinct number once."""
        numbers, which = np.unique(self.numbers, return_inverse=True)
        cells = np.array([*map(plain, numbers.tolist()), *self.words], object)
        which = (
            which
            if self.codes is None
            else np.where(self.codes < 0, which, len(numbers) + self.codes)
        )
        return list(cells[which])

    def take(self, rows: Array) -> Column:
        """Select rows."""
        numbered = None if self.origin.rows is None else self.origin.rows[rows]
        if (series := self.origin.series) is not None:
            series = getattr(series, "iloc", series)[np.arange(len(self))[rows]]
        spelled = None if self.origin.spelled is None else self.origin.spelled[rows]
        origin = replace(self.origin, rows=numbered, spelled=spelled, series=series)
        taken = replace(self, numbers=self.numbers[rows], origin=origin)
        if self.codes is None:
            return taken
        used, codes = np.unique(np.append(-1, self.codes[rows]), return_inverse=True)
        words = tuple(self.words[code] for code in used[1:])
        return replace(taken, codes=codes[1:].astype(np.int32) - 1 if words else None, words=words)

    def cells(self) -> Array:
        """Return the cells as one array, of objects if there are words, with NaN for blanks."""
        if self.codes is None:
            return self.numbers
        return np.where(
            self.codes < 0, self.numbers.astype(object), np.array(self.words, object)[self.codes]
        )

    @property
    def blank(self) -> Array:
        """Whether each cell is empty."""
        missing: Array = np.isnan(self.numbers)
        return missing if self.codes is None else missing & (self.codes < 0)

    def where(self, row: int | None = None) -> str:
        """Name this column, or one of its cells, for a message."""
        place = f"column {self.name!r}"
        if row is not None:
            place += f", row {row if self.origin.rows is None else self.origin.rows[row]}"
        return f"{self.origin.file}, {place}" if self.origin.file else place.replace("c", "C", 1)

    def refuse(self, bad: Array, problem: str) -> None:
        """Raise an error about the first cell where `bad` holds, if there is one."""
        if bad.any():
            row = int(np.argmax(bad))
            shown = "a blank" if self[row] is None else repr(self[row])
            raise InputError(f"{self.where(row)}: {shown} {problem}")

    def refuse_lookalikes(self, *others: str) -> None:
        """Refuse a file's words that differ only in case or spacing, as it may be a slip or not."""
        if not self.origin.file:
            return
        spellings = {folded(word): word for word in others}
        known = set(others)
        for word in self.words:
            if spellings.setdefault(folded(word), word) != word and word not in known:
                problem = (
                    f"is also spelled {spellings[folded(word)]!r}; "
                    "make them the same, or plainly different."
                )
                self.refuse(np.asarray(self.codes) == self.words.index(word), problem)

    def refuse_clash(self) -> None:
        """Refuse a column of names or codes in which two became one number."""
        if self.origin.clash:
            raise InputError(
                f"{self.where()}: {listing(self.origin.clash)} spell one number; "
                "write them alike if they are one, or else put a letter before each."
            )

    def without(self, codes: tuple[float, ...]) -> Column:
        """Make blanks of the numbers that are codes for one."""
        if not codes:
            return self
        numbers = np.where(np.isin(self.numbers, codes), np.nan, self.numbers)
        return replace(self, numbers=frozen(numbers), origin=replace(self.origin, codes=codes))

    def without_words(self, blanks: Collection[str]) -> Column:
        """Make blanks of the words that spell one."""
        if self.codes is None or not any(blank in self.words for blank in blanks):
            return self
        kept = np.array([word not in blanks for word in self.words])
        renumbered = np.append(np.where(kept, np.cumsum(kept) - 1, -1), -1).astype(np.int32)
        words = tuple(compress(self.words, kept))
        return replace(self, codes=renumbered[self.codes] if words else None, words=words)

    def with_words(self, wanted: Collection[Cell]) -> Column:
        """Give back the `wanted` words, such as NA, that a file's reader took for blanks."""
        spelled = self.origin.spelled
        blanks = self.origin.blanks or ()
        if spelled is None or not (restored := [word for word in blanks if word in wanted]):
            return self
        words = sorted({*self.words, *restored})
        code = {word: k for k, word in enumerate(words)}
        codes = np.array([code.get(word, -1) for word in blanks] + [-1])[spelled]
        if self.codes is not None:
            others = np.array([code[word] for word in self.words] + [-1])[self.codes]
            codes = np.maximum(codes, others)
        # Taking every row drops the words that no cell has.
        return replace(self, codes=codes, words=tuple(words)).take(np.arange(len(self)))

    def numeric(
        self, cure: str = "correct it, or leave the cell blank", text: float | None = None
    ) -> Array:
        """Return finite numbers, with NaN for blanks. Text is refused, or else becomes `text`.

        True and false are 1 and 0, unless they stray among amounts.
        """
        if self._plainly_numeric:
            return self.numbers
        numbers = self.numbers
        if self.codes is not None:
            amounts = text is None and (np.abs(numbers - 0.5) != 0.5)[~np.isnan(numbers)].any()
            truths = {} if amounts else TRUTHS
            by_word = [
                float(word) if DIGITS.fullmatch(word) else truths.get(word.casefold(), math.nan)
                for word in self.words
            ]
            numbers = np.where(self.codes < 0, numbers, np.take(by_word, self.codes))
            unread = np.isnan(numbers) & (self.codes >= 0)
            if text is not None:
                numbers[unread] = text
            else:
                self._refuse_as_number(unread, cure)
                rounded = [*map(_is_rounded, self.words, by_word, strict=True), False]
                self.refuse(np.take(rounded, self.codes), _TOO_LONG)
        self.refuse(np.abs(numbers) > _LARGEST, "is infinite or above 1e200; cap it or blank it.")
        return numbers

    def days(self, kind: Time) -> Array:
        """Return dates or durations in days, with NaN for blanks. A duration may be a number."""
        days = self.numbers if kind == "duration" else np.full(len(self), np.nan)
        if self.codes is not None:
            by_word = [in_days(word, kind) for word in self.words]
            days = np.where(self.codes < 0, days, np.take(by_word, self.codes))
        self.refuse_as_time(~np.isfinite(days) & ~self.blank, kind)
        return days

    def refuse_as_time(self, bad: Array, kind: Time) -> None:
        """Refuse cells that should be dates or durations, and say how to have them read."""
        cure = "write it as " + ("2024-02-01" if kind == "date" else "3 days 04:00:00")
        if kind == "date" and self.origin.file:
            cure += f", or set {DATE_FORMAT}"
        self.refuse(bad, f"is not a {kind}; {cure}.")

    def _refuse_as_number(self, bad: Array, cure: str) -> None:
        if not bad.any():
            return
        setting = setting_for(str(self[int(np.argmax(bad))]))
        if setting and self.origin.file:
            cure = f"correct it, or set {setting}"
        self.refuse(bad, f"is not a number; {cure}.")

    @cached_property
    def _plainly_numeric(self) -> bool:
        low, high = (f.reduce(self.numbers, initial=0) for f in (np.fmin, np.fmax))
        return self.codes is None and bool(max(-low, high) <= _LARGEST)

    def binary(self, what: str) -> Array:
        """Return a column of zeros and ones as booleans."""
        ones: Array = self.numbers == 1
        if self.codes is not None:
            folded = np.array([word.casefold() for word in self.words] + [""])
            ones |= (folded == "true")[self.codes]
            zeros = (self.numbers == 0) | (folded == "false")[self.codes]
        else:
            zeros = self.numbers == 0
        self.refuse(~(ones | zeros), f"is not 0 or 1; {what}.")
        return ones


def folded(text: str) -> str:
    """Reduce text to what a reader would take it to say."""
    return " ".join(unicodedata.normalize("NFKC", text).split()).casefold()


def plain(number: float) -> Cell:
    """Show a number as Python would type it: 3 for 3.0, None for NaN."""
    if math.isnan(number):
        return None
    return int(number) if abs(number) < _IDENTIFIER and number == int(number) else float(number)


def _short(whole: Array) -> bool:
    return bool(whole.min(initial=0) > -_IDENTIFIER and whole.max(initial=0) < _IDENTIFIER)


def _is_rounded(word: str, number: float) -> bool:
    whole, _, decimals = word.partition(".")
    return 2**53 <= abs(number) <= _LARGEST and not decimals.strip("0") and int(whole) != number


def _without_views(values: Any) -> Any:
    """Copy a pandas series of Arrow's views, which pandas can neither convert nor index."""
    arrow_type = str(getattr(getattr(values, "dtype", None), "pyarrow_dtype", ""))
    if arrow_type not in ("string_view", "binary_view"):
        return values
    cells = getattr(values, "array", values).__arrow_array__().cast("large_string")
    if not hasattr(values, "iloc"):
        return cells
    return cells.to_pandas().set_axis(values.index).rename(values.name)


def _listed(values: Any) -> list[Any]:
    cells: list[Any] = values.to_pylist() if hasattr(values, "to_pylist") else values.to_list()
    return cells


def _as_array(values: Any) -> Array:
    if isinstance(values, list | tuple):
        # NumPy would turn a mix of text and NaN into text, and a list of tuples into a matrix.
        simple = all(type(value) in (int, bool) for value in values)
        if simple and (whole := np.array(values)).dtype.kind in "bi":
            return whole
        return np.fromiter(values, object, len(values))
    if isinstance(values, np.ma.MaskedArray):
        gaps = np.ma.getmaskarray(values)
        kind = values.dtype.kind
        array: Array = values.data.astype(values.dtype if kind in "fMm" else object)
        array[gaps] = None
        return array
    declared = str(getattr(values, "dtype", getattr(values, "type", ""))).lower()
    # On the way to NumPy, Arrow fills the nulls of the first two; and NumPy has no 128 bits.
    if declared.startswith("dictionary") or "tz=" in declared or declared.endswith("int128"):
        return _as_array(_listed(values))
    array = np.asarray(values)
    categories = getattr(getattr(values, "dtype", None), "categories", None)
    if array.dtype.kind == "f" and "int" in str(getattr(categories, "dtype", declared)).lower():
        # Nullable integers arrive as floats, which would merge long identifiers.
        if np.nanmax(np.abs(array), initial=0) >= _IDENTIFIER:
            return _as_array(_listed(values))
        return array.astype(np.float64)
    return array


def _order(values: Any) -> tuple[Cell, ...]:
    """Return the levels of a pandas or Arrow ordered categorical, or of a Polars enum."""
    kind = getattr(values, "dtype", getattr(values, "type", None))
    if type(kind).__name__ != "Enum" and not getattr(kind, "ordered", False):
        return ()
    if (levels := getattr(kind, "categories", None)) is None:
        levels = getattr(values, "combine_chunks", lambda: values)().dictionary
    column = Column.of(levels, "order")
    rising = column.codes is None and (np.diff(column.numbers) > 0).all()
    return () if rising else tuple(column[k] for k in range(len(column)))


def _cell(value: Any) -> float | str | None:
    if isinstance(value, np.datetime64 | np.timedelta64):
        value = value.astype(f"{value.dtype.kind}8[us]").item()
    if isinstance(value, Integral) and abs(int(value)) >= _IDENTIFIER:
        return str(value)
    if isinstance(value, Real | np.bool_):
        return float(str(value) if isinstance(value, np.float32 | np.float16) else value)
    if value is None or type(value).__name__ in ("NAType", "NaTType", "MaskedConstant"):
        return None
    if isinstance(value, date | timedelta):
        return spelled(value)
    if isinstance(value, tuple):  # the same node, whether its parts are Python's or NumPy's
        parts = [_cell(part) for part in value]
        return str(tuple(plain(part) if isinstance(part, float) else part for part in parts))
    text = (value.decode() if isinstance(value, bytes) else str(value)).strip()
    if number := re.fullmatch(f"({NUMBER})({PERCENT})?", text):
        return float(number[1])
    return unicodedata.normalize("NFC", text) or None
