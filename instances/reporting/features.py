"""A column bound to its move: how its cells become numbers, and how far those can go."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import inf, isnan, nan

import numpy as np

from ermopt.instances.arrays import Array, positions
from ermopt.instances.errors import InputError, listing
from ermopt.instances.reporting.moves import Move
from ermopt.instances.tables.columns import Cell, Column, folded, plain
from ermopt.instances.tables.decimals import add_as_decimals, add_percent
from ermopt.instances.tables.levels import Levels
from ermopt.instances.tables.notation import looks_like_date
from ermopt.instances.tables.times import TIMES, Time, add_days, from_days, in_days

# A fixed or withheld column of up to this many distinct whole numbers is taken to hold codes.
MOST_CODES = 20
_NO_CODE = -1e200  # what text is read as, among a fixed column's number codes
_NOT_A_NUMBER = (
    "correct it, leave it blank, write a date as 2024-02-01, "
    "or give the column's levels as an order"
)


@dataclass(frozen=True, eq=False)
class Feature:
    """A column and its move. Every rule reads new rows through `values`.

    Attributes
    ----------
    levels : tuple, optional
        The values of a column of unordered text. Each is read as its position here.
    time : {"date", "duration"}, optional
        What the column holds, if it is read in days.
    blank_codes : tuple of float
        The numbers that stand for a blank.
    seen : ndarray, optional
        For a fixed column, the sample's distinct `values` in order, with any NaN last.
    categorical : bool
        Whether those say nothing of the values between them.
    blank_words : tuple of str, optional
        The words that stood for a blank in the sample's file. None if that was not recorded.
    categories : tuple of float, optional
        For a withheld column of number codes or ordered levels, the sample's distinct `values`.
    """

    name: str
    move: Move
    levels: tuple[Cell, ...] | None = None
    time: Time | None = None
    blank_codes: tuple[float, ...] = ()
    seen: Array | None = None
    categorical: bool = False
    blank_words: tuple[str, ...] | None = None
    categories: tuple[float, ...] | None = None

    def __post_init__(self) -> None:
        # Either would break the order that makes a rule incentive compatible.
        if self.levels is not None and (self.move.down or self.move.up or self.move.order):
            raise ValueError(f"the column {self.name!r} is ordered, yet has unordered levels")
        if (seen := self.seen) is not None and (
            self.move.blank or not len(seen) or not np.array_equal(seen, np.unique(seen), True)
        ):
            raise ValueError(f"the column {self.name!r} cannot have this list of seen values")

    @classmethod
    def fit(cls, move: Move, column: Column, counted: Array | None = None) -> Feature:
        """Learn what a column holds, keeping values only from the rows that are `counted`."""
        move = move.directed()
        shifts = bool(move.down or move.up)
        if shifts and column.origin.order and not move.order:
            move = move.ordered(column.origin.order, f"The move for {column.name!r}")
        feature = cls(
            column.name,
            move,
            blank_codes=column.origin.codes,
            blank_words=column.origin.blanks or (),
        )
        if not shifts and move.categorical is not False:
            column.refuse_clash()
        if column.words and not move.order:
            if shifts or move.categorical is False:
                kinds = (kind for kind in TIMES if not isnan(in_days(column.words[0], kind)))
                feature = replace(feature, time=next(kinds, None))
            else:
                column.refuse_lookalikes()
                kept = column if counted is None else column.take(counted)
                feature = replace(feature, levels=tuple(Levels.of(kept)))
        if move.special and (feature.time or feature.levels is not None):
            raise InputError(
                f"{column.where()} holds text or times, and special codes are for amounts; "
                "correct its cells, or remove special."
            )
        if both := set(move.special or ()) & set(feature.blank_codes):
            raise InputError(
                f"{column.where()} has {plain(min(both))} as a special code and as a blank; "
                "remove it from one of the two."
            )
        if feature.time and any(move.percent):
            raise InputError(f"{column.where()} holds times; give its limits in days, not percent.")
        values = feature.values(column)  # so that a bad cell is refused now, not by a solver
        if counted is not None:
            values = values[counted]
        if not move.blank:
            return feature.having_seen(values)
        if shifts or feature.levels is not None or feature.time:
            return feature
        distinct = np.unique(values[~np.isnan(values)]) + 0.0
        if not feature._are_categories(distinct):
            return feature
        return replace(feature, categories=tuple(distinct.tolist()))

    def having_seen(self, values: Array) -> Feature:
        """Return this fixed column, as a sample with these values shows it."""
        seen = np.unique(values) + 0.0
        return replace(self, seen=seen, categorical=self._are_categories(seen[~np.isnan(seen)]))

    def _are_categories(self, distinct: Array) -> bool:
        if self.move.categorical is not None:
            return self.move.categorical
        codes = len(distinct) <= MOST_CODES and not (distinct % 1).any()
        return codes or self.levels is not None or bool(self.move.order)

    def covering(self, column: Column) -> Feature:
        """Return the same, with another column's values as good as seen."""
        feature = self
        if self.levels is not None:
            column = self.with_own_blanks(column)
            new = Levels.of(column.take(self.values(column) == len(self.levels)))
            feature = replace(self, levels=(*self.levels, *new))
        if self.categories is not None:
            values = replace(self, categories=None).values(column)  # so that text is an error
            categories = np.union1d(self.categories, values[~np.isnan(values)])
            return replace(self, categories=tuple(categories.tolist()))
        if self.seen is None:
            return feature
        return replace(feature, seen=np.union1d(self.seen, feature.values(column)))

    def with_own_blanks(self, column: Column) -> Column:
        """Tell blanks from values as the sample did, whatever the column's source took them for."""
        column = column.without(self.blank_codes).without_words(self.blank_words or ())
        return column.with_words(self._own_words) if column.origin.spelled is not None else column

    def values(self, column: Column) -> Array:
        """Read a column as numbers, level numbers or ranks, with NaN for blanks.

        Text that is new to a withheld column's `categories` is decided as if it were withheld.
        """
        column = self.with_own_blanks(column)
        if self.move.order:
            return self._ranks(column)
        if self.levels is not None:
            return self._level_numbers(column)
        if self.time:
            return column.days(self.time)
        if self.categories is not None:
            return column.numeric(text=nan)
        return column.numeric(_NOT_A_NUMBER, text=_NO_CODE if self.categorical else None)

    def ordinary(self, values: Array) -> Array:
        """Return `values` with NaN in place of each special code."""
        if not self.move.special:
            return values
        return np.where(np.isin(values, self.move.special), nan, values)

    def _ranks(self, column: Column) -> Array:
        order = self.move.order
        ranks = {folded(str(level)): k for k, level in enumerate(order)}
        found = Levels.of(column)
        by_level = [ranks.get(folded(str(level)), nan) for level in found]
        values: Array = np.array([*by_level, nan])[found.find(column)]
        new = np.isnan(values) & ~column.blank
        if new.any():
            known, numbers = self._numbering
            values[new] = numbers.take(known.match(column.take(new)))
        if self.categorical:
            return values
        unknown = values == len(order)
        if self.categories is None:
            column.refuse(
                unknown, f"is not in the order {listing(order)}; add it there or correct it."
            )
        return np.where(unknown, nan, values)

    def _level_numbers(self, column: Column) -> Array:
        known, numbers = self._numbering
        found = known.match(column)
        blank = column.blank
        new = (found < 0) & ~blank
        if new.any() and (column.origin.file or self._holds_dates):
            cells = column.take(new)
            cells.refuse_lookalikes(*known.words)
            if self._holds_dates:
                cells.refuse_as_time(_unread_dates(cells), "date")
        return np.where(blank, nan, numbers.take(found))

    def is_new(self, column: Column) -> Array:
        """Mark the cells that are `unseen`, and a withheld column's new categories."""
        if self.seen is not None:
            return self.unseen(self.values(column))
        if self.levels is not None:
            return np.asarray(self.values(column) == len(self.levels))
        if self.categories is not None:
            known = np.isin(self.values(column), self.categories)
            return np.asarray(~known & ~self.with_own_blanks(column).blank)
        return np.zeros(len(column), bool)

    def can_hold(self, values: Array) -> Array:
        """Mark the `values` that some cell gives."""
        possible = (np.abs(values) <= 1e201) & ~np.isin(values, self.blank_codes)
        if levels := self.move.order or self.levels:
            possible = (values >= 0) & (values < len(levels)) & (values % 1 == 0)
        return np.asarray(possible | np.isnan(values))

    @property
    def can_be_unseen(self) -> bool:
        """Whether a new row may have a value that `unseen` marks."""
        return self.seen is not None and (self.categorical or not np.isnan(self.seen[-1]))

    def unseen(self, values: Array) -> Array:
        """Mark the blanks and categories of a fixed column that the sample did not have."""
        if self.seen is None:
            return np.zeros(len(values), bool)
        blank = np.isnan(values)
        new = (positions(self.seen, values) < 0) if self.categorical else False
        return np.where(blank, not np.isnan(self.seen[-1]), new)

    def column(self, values: Array) -> Column:
        """Undo `values`."""
        if self.time:
            days, which = np.unique(values, return_inverse=True)
            cells = [None if isnan(day) else from_days(day, self.time) for day in days.tolist()]
            return Column.from_cells(self.name, cells).take(which)
        if not self.move.order and self.levels is None:
            return Column(self.name, values)
        named = self._named_levels
        return named.take(
            np.where((values >= 0) & (values < len(named)), values, -1).astype(np.intp)
        )

    def limits(
        self, values: Array, own: Sequence[Array | None] = (None, None)
    ) -> tuple[Array, Array]:
        """Return the least and the greatest value that each person can report."""
        add = add_days if self.time else add_as_decimals
        ends = []
        special = self.move.special
        sides = (-1, 1), (self.move.down, self.move.up), self.move.percent, own
        for sign, limit, percent, amounts in zip(*sides, strict=True):
            if not limit:
                end = values
            elif percent and limit < inf:
                end = add_percent(values, sign * percent)
            else:
                whole = amounts is not None and self.move.order
                end = add(
                    values,
                    sign * (limit if amounts is None else np.floor(amounts) if whole else amounts),
                )
            for code in self.blank_codes[::-sign] if limit else ():  # that would be read as a blank
                end = np.where(
                    end == code, np.where(values % 1, np.nextafter(code, values), code - sign), end
                )
            if special:
                end = np.where(np.isin(end, special), np.nextafter(end, values), end)
                end = np.where(np.isin(values, special), values, end)
            ends.append(end)
        low, high = ends
        if self.move.order and self.move.blank:
            return np.maximum(low, 0), np.minimum(high, len(self.move.order) - 1)
        return low, high

    @cached_property
    def _named_levels(self) -> Column:
        return Column.from_cells(self.name, [*(self.move.order or self.levels or ()), None])

    @cached_property
    def _own_words(self) -> set[Cell]:
        """The levels that are no blank, even where a file's reader takes them for one."""
        if self.blank_words is None:  # then a level of an order may have been a blank too
            return set(self.levels or ())
        return set(self.move.order or self.levels or ()) - set(self.blank_words)

    @cached_property
    def _holds_dates(self) -> bool:
        days = (in_days(str(level), "date") for level in self.levels or ())
        return bool(self.levels) and not any(map(isnan, days))

    @cached_property
    def _numbering(self) -> tuple[Levels, Array]:
        """Return the levels sorted, and each one's number. New levels share the last."""
        known = Levels.of(self._named_levels)
        count = len(self._named_levels) - 1
        numbers = np.full(len(known) + 1, float(count))
        numbers[known.find(self._named_levels)[:-1]] = np.arange(count)
        return known, numbers


def _unread_dates(column: Column) -> Array:
    """Mark the numbers, and the dates in a format that is not read: neither is a new category."""
    if column.codes is None:
        return ~column.blank
    by_word = [looks_like_date(word) and isnan(in_days(word, "date")) for word in column.words]
    return np.where(column.codes < 0, ~column.blank, np.take(by_word, column.codes))
