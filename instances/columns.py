"""Columns, in which every cell is a number, a word or a blank."""

import math
import re
import unicodedata
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise
from numbers import Integral, Real
from typing import Any, TypeAlias

import numpy as np

from ermopt.instances.arrays import Array, frozen
from ermopt.instances.errors import InputError

Cell: TypeAlias = int | float | str | None

# Text that spells a number is that number. Leading zeros and 16 or more digits mark an
# identifier, which stays text unless the column has to be numeric.
NUMBER = r"[+-]?((0|[1-9][0-9]{0,14})(\.[0-9]*)?|\.[0-9]+)([eE][+-]?[0-9]+)?"
_IDENTIFIER = 10**15
_LARGEST = 1e200


@dataclass(frozen=True, eq=False)
class Origin:
    """The file a column came from, each cell's row number there, and how it spells blanks."""

    file: str = ""
    rows: Array | None = None
    blanks: tuple[str, ...] | None = None
    clash: tuple[str, ...] = ()  # two spellings, such as 1.1 and 1.10, that became one number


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
    def of(cls, values: Any, name: str) -> "Column":
        """Copy a list, an array, or a pandas or Polars series."""
        if isinstance(values, Column):
            return replace(values, name=name)
        array = _as_array(values)
        if array.ndim == 2 and array.shape[1] == 1:
            array = array[:, 0]
        if array.ndim != 1:
            raise InputError(f"{name!r} has shape {array.shape}; give one value a row.")
        kind = array.dtype.kind
        if kind in "bf" or (kind in "iu" and np.abs(array).max(initial=0) < _IDENTIFIER):
            return cls(name, frozen(array.astype(np.float64)))
        return cls.from_cells(name, (array.astype(str) if kind in "Mm" else array).tolist())

    @classmethod
    def from_cells(cls, name: str, cells: list[Any]) -> "Column":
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
        spelled = sorted(
            {(v, text.removesuffix(".0")) for v, text in texts if isinstance(v, float)}
        )
        clash = next(((a[1], b[1]) for a, b in pairwise(spelled) if a[0] == b[0]), ())
        return cls(
            name,
            frozen(numbers[which]),
            codes[which] if words else None,
            tuple(words),
            Origin(clash=clash),
        )

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, row: int) -> Cell:
        if self.codes is not None and self.codes[row] >= 0:
            return self.words[int(self.codes[row])]
        return plain(self.numbers[row])

    def take(self, rows: Array) -> "Column":
        """Select rows."""
        numbered = None if self.origin.rows is None else self.origin.rows[rows]
        taken = replace(
            self, numbers=self.numbers[rows], origin=replace(self.origin, rows=numbered)
        )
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
        spellings, known = {folded(word): word for word in others}, set(others)
        for word in self.words:
            if spellings.setdefault(folded(word), word) != word and word not in known:
                problem = (
                    f"is also spelled {spellings[folded(word)]!r}; "
                    "make them the same, or plainly different."
                )
                self.refuse(np.asarray(self.codes) == self.words.index(word), problem)

    def numeric(self, cure: str = "correct it, or leave the cell blank") -> Array:
        """Return finite numbers, with NaN for blanks; refuse anything else."""
        if self._plainly_numeric:
            return self.numbers
        numbers = self.numbers
        if self.codes is not None:
            digits = [re.fullmatch(r"[+-]?[0-9]+(\.[0-9]*)?", word) for word in self.words]
            spelled = np.array([float(found[0]) if found else math.nan for found in digits])
            numbers = np.where(self.codes < 0, numbers, spelled[self.codes])
            self.refuse(np.isnan(numbers) & (self.codes >= 0), f"is not a number; {cure}.")
        self.refuse(np.abs(numbers) > _LARGEST, "is infinite or above 1e200; cap it or blank it.")
        return numbers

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


def _as_array(values: Any) -> Array:
    if isinstance(values, list | tuple):
        # NumPy would turn a mix of text and NaN into text, and a list of tuples into a matrix.
        simple = all(type(value) in (int, bool) for value in values)
        return np.array(values) if simple else np.fromiter(values, object, len(values))
    array = np.asarray(values)
    if array.dtype.kind == "f" and "Int" in str(getattr(values, "dtype", "")):
        # Nullable integers arrive as floats, which would merge long identifiers.
        long = np.nanmax(np.abs(array), initial=0) >= _IDENTIFIER
        return _as_array(values.to_list()) if long else array
    return array


def _cell(value: Any) -> float | str | None:
    if isinstance(value, Integral) and abs(int(value)) >= _IDENTIFIER:
        return str(value)
    if isinstance(value, Real | np.bool_):
        return float(value)
    if value is None or type(value).__name__ in ("NAType", "NaTType"):
        return None
    if isinstance(value, tuple):  # the same node, whether its parts are Python's or NumPy's
        parts = [_cell(part) for part in value]
        return str(tuple(plain(part) if isinstance(part, float) else part for part in parts))
    text = (value.decode() if isinstance(value, bytes) else str(value)).strip()
    return float(text) if re.fullmatch(NUMBER, text) else unicodedata.normalize("NFC", text) or None
