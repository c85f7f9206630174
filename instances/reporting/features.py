"""A column bound to its move: how its cells become numbers, and how far those can go."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import inf, isnan

import numpy as np

from ermopt.instances.arrays import Array, positions
from ermopt.instances.errors import InputError, listing
from ermopt.instances.reporting.moves import Move
from ermopt.instances.tables.columns import Cell, Column, folded
from ermopt.instances.tables.decimals import add_as_decimals, add_percent
from ermopt.instances.tables.levels import Levels
from ermopt.instances.tables.times import TIMES, Time, add_days, from_days, in_days

# A fixed column of up to this many distinct whole numbers is taken to hold codes.
MOST_CODES = 20
_NOT_A_NUMBER = (
    "correct it, leave it blank, write a date as 2024-02-01, "
    "or give the column's levels as an order"
)


@dataclass(frozen=True, eq=False)
class Feature:
    """A column and its move.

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
    """

    name: str
    move: Move
    levels: tuple[Cell, ...] | None = None
    time: Time | None = None
    blank_codes: tuple[float, ...] = ()
    seen: Array | None = None
    categorical: bool = False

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
        feature = cls(column.name, move, blank_codes=column.origin.codes)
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
        if feature.time and any(move.percent):
            raise InputError(f"{column.where()} holds times; give its limits in days, not percent.")
        values = feature.values(column)  # so that a bad cell is refused now, not by a solver
        if move.blank:
            return feature
        return feature.having_seen(values if counted is None else values[counted])

    def having_seen(self, values: Array) -> Feature:
        """Return this fixed column, as a sample with these values shows it."""
        seen, categorical = np.unique(values) + 0.0, self.move.categorical
        if categorical is None:
            numbers = seen[~np.isnan(seen)]
            codes = len(numbers) <= MOST_CODES and not (numbers % 1).any()
            categorical = codes or self.levels is not None or bool(self.move.order)
        return replace(self, seen=seen, categorical=categorical)

    def covering(self, column: Column) -> Feature:
        """Return the same, with another column's values as good as seen."""
        feature = self
        if self.levels is not None:
            new = Levels.of(column.take(self.values(column) == len(self.levels)))
            feature = replace(self, levels=(*self.levels, *new))
        if self.seen is None:
            return feature
        return replace(feature, seen=np.union1d(self.seen, feature.values(column)))

    def values(self, column: Column) -> Array:
        """Read a column as numbers, level numbers or ranks, with NaN for blanks."""
        column = column.without(self.blank_codes)
        if self.move.order:
            ranks = {folded(str(level)): k for k, level in enumerate(self.move.order)}
            found, other = Levels.of(column), len(ranks) if self.categorical else np.nan
            by_level = [ranks.get(folded(str(level)), other) for level in found]
            values: Array = np.array([*by_level, np.nan])[found.find(column)]
            problem = f"is not in the order {listing(self.move.order)}; add it there or correct it."
            column.refuse(np.isnan(values) & ~column.blank, problem)
            return values
        if self.levels is not None:
            known, numbers = self._numbering
            column.refuse_lookalikes(*known.words)
            values = numbers.take(known.find(column))
            if self._dates and column.codes is not None:  # one date has several spellings
                spelt = [self._dates.get(in_days(word, "date"), np.inf) for word in column.words]
                new = values == len(self.levels)
                values[new] = np.fmin(values, np.append(spelt, np.inf)[column.codes])[new]
            return np.where(column.blank, np.nan, values)
        if self.time:
            return column.days(self.time)
        return column.numeric(_NOT_A_NUMBER, text=-1e200 if self.categorical else None)

    def can_hold(self, values: Array) -> Array:
        """Mark the `values` that some cell gives."""
        possible = (np.abs(values) <= 1e201) & ~np.isin(values, self.blank_codes)
        if levels := self.move.order or self.levels:
            possible = (values >= 0) & (values < len(levels)) & (values % 1 == 0)
        return np.asarray(possible | np.isnan(values))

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
        add, ends = add_days if self.time else add_as_decimals, []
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
            ends.append(end)
        low, high = ends
        if self.move.order and self.move.blank:
            return np.maximum(low, 0), np.minimum(high, len(self.move.order) - 1)
        return low, high

    @cached_property
    def _named_levels(self) -> Column:
        return Column.from_cells(self.name, [*(self.move.order or self.levels or ()), None])

    @cached_property
    def _dates(self) -> dict[float, int]:
        days = (in_days(str(level), "date") for level in self.levels or ())
        return {day: k for k, day in enumerate(days) if not isnan(day)}

    @cached_property
    def _numbering(self) -> tuple[Levels, Array]:
        """Return the levels sorted, and each one's number. New levels share the last."""
        known, count = Levels.of(self._named_levels), len(self._named_levels) - 1
        numbers = np.full(len(known) + 1, float(count))
        numbers[known.find(self._named_levels)[:-1]] = np.arange(count)
        return known, numbers
