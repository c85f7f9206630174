"""A column's distinct values, numbered."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ermopt.instances.arrays import Array, positions
from ermopt.instances.errors import listing
from ermopt.instances.tables.columns import Cell, Column, Origin, plain
from ermopt.instances.tables.spellings import DIGITS, Meaning, meaning

_EXACT = 2**53  # from here on, a float stands for several whole numbers


@dataclass(frozen=True, eq=False)
class Levels:
    """Distinct values, numbered from 0: the numbers in order, then the words in order."""

    numbers: Array
    words: tuple[str, ...] = ()

    @classmethod
    def of(cls, *columns: Column) -> Levels:
        """Collect the values, other than blanks, that occur in some columns."""
        numbers = np.unique(np.concatenate([column.numbers for column in columns]), equal_nan=True)
        words = {word for column in columns for word in column.words}
        return cls(numbers[~np.isnan(numbers)] + 0.0, tuple(sorted(words)))

    def __len__(self) -> int:
        return len(self.numbers) + len(self.words)

    def __iter__(self) -> Iterator[Cell]:
        return map(self.__getitem__, range(len(self)))

    def __getitem__(self, code: int) -> Cell:
        count = len(self.numbers)
        return plain(self.numbers[code]) if code < count else self.words[code - count]

    def find(self, column: Column) -> Array:
        """Return each cell's level, or -1 for a blank or a new value."""
        found = self.find_numbers(column.numbers)
        if column.codes is None:
            return found
        by_word = np.array([self._word_codes.get(word, -1) for word in column.words])
        return np.where(column.codes < 0, found, by_word[column.codes])

    def match(self, column: Column) -> Array:
        """Do as `find`, but know a level by its other spellings: 1 for True, or 21 for 021.

        A cell that could be either of two levels is an error.
        """
        found = self.find(column)
        if not (self.words or column.words):
            return found
        new = (found < 0) & ~column.blank
        if not new.any() or not (self._by_meaning or len(self.numbers)):
            return found
        cells = column.take(new)
        values = Levels.of(cells)
        which = values.find(cells)
        matched = np.full(len(values), -1)
        for k, value in enumerate(values):
            levels = self._spelled_otherwise(value)
            rounded = isinstance(value, float) and abs(value) >= _EXACT
            if len(levels) > 1 or (levels and rounded):
                named = listing(self[level] for level in levels)
                cells.refuse(which == k, f"may stand for {named}; give it as text, spelled so.")
            if levels:
                matched[k] = levels[0]
        found[new] = matched[which]
        return found

    def _spelled_otherwise(self, value: Cell) -> list[int]:
        """List the levels that mean the same as a value that is not one of them."""
        if not isinstance(value, str):
            return self._by_meaning.get(value, [])
        if (meant := meaning(value)) is None:
            return []
        # Text has lost no digit, so 0021 is not 021, though it may be the number 21.
        words = [] if DIGITS.fullmatch(value) else self._by_meaning.get(meant, [])
        if not isinstance(meant, float) or abs(meant) >= _EXACT:
            return words
        (number,) = positions(self.numbers, np.array([meant])).tolist()
        return words if number < 0 else [number, *words]

    @cached_property
    def _by_meaning(self) -> dict[Meaning | None, list[int]]:
        levels: dict[Meaning | None, list[int]] = {}
        for word, level in self._word_codes.items():
            if (meant := meaning(word)) is not None:
                levels.setdefault(meant, []).append(level)
        return levels

    def column(self, name: str, codes: Array) -> Column:
        """Turn level numbers back into a column; -1 is a blank."""
        every = Column(
            name,
            np.concatenate([self.numbers, np.full(len(self.words) + 1, np.nan)]),
            np.concatenate([np.full(len(self.numbers), -1), np.arange(len(self.words)), [-1]]),
            self.words,
        )
        return every.take(codes)

    def find_numbers(self, wanted: Array) -> Array:
        """Return the level of each number, or -1."""
        known = self.numbers
        if (
            len(known) < 64
            or known[-1] - known[0] > 4 * len(wanted)
            or (known != np.rint(known)).any()
        ):
            return positions(known, wanted)
        # Node numbers are dense, and a lookup is many times faster than bisection.
        lookup = np.zeros(int(known[-1] - known[0]) + 1, np.int32)
        lookup[(known - known[0]).astype(np.intp)] = np.arange(len(known))
        with np.errstate(invalid="ignore"):
            found: Array = lookup.take((wanted - known[0]).astype(np.intp), mode="clip")
        found[known.take(found) != wanted] = -1
        return found

    @cached_property
    def _word_codes(self) -> dict[str, int]:
        return {word: len(self.numbers) + k for k, word in enumerate(self.words)}


def replaced(column: Column, rows: Array, cells: Column) -> Column:
    """Return a copy of a column with other cells in some rows."""
    levels = Levels.of(column, cells)
    codes = levels.find(column)
    codes[rows] = levels.find(cells)
    changed = levels.column(column.name, codes)
    if column.origin.spelled is None:
        return changed
    spelled = column.origin.spelled.copy()  # so that a rule still finds its category NA
    spelled[rows] = -1
    return replace(changed, origin=Origin(blanks=column.origin.blanks, spelled=spelled))
