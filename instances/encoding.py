"""Coordinates in which "can report" becomes "is at least as large in every coordinate"."""

from dataclasses import dataclass, replace
from functools import cached_property
from math import inf
from typing import Any, NamedTuple

import numpy as np

from ermopt.instances.arrays import Array
from ermopt.instances.columns import Column, folded
from ermopt.instances.dominance import Dominance
from ermopt.instances.errors import listing
from ermopt.instances.levels import Levels
from ermopt.instances.moves import Move, Moves
from ermopt.instances.table import Table

# A blank's coordinate: below all data, yet finite, so that it survives arithmetic and JSON.
BLANK = -1e300


@dataclass(frozen=True, eq=False)
class Feature:
    """A column, its move, and its levels if it holds unordered text."""

    name: str
    move: Move
    levels: Levels | None = None

    def values(self, column: Column) -> Array:
        """Read a column as numbers, level numbers or ranks, with NaN for blanks."""
        if self.move.order:
            ranks = {folded(str(level)): k for k, level in enumerate(self.move.order)}
            seen = Levels.of(column)
            by_level = [ranks.get(folded(str(seen[k])), np.nan) for k in range(len(seen))]
            values: Array = np.array([*by_level, np.nan])[seen.find(column)]
            problem = f"is not in the order {listing(self.move.order)}; add it there or correct it."
            column.refuse(np.isnan(values) & ~column.blank, problem)
            return values
        if self.levels is not None:
            column.refuse_lookalikes(*self.levels.words)
            found = self.levels.find(column)
            # New levels share one number, which no row of the sample has.
            return np.where(column.blank, np.nan, np.where(found < 0, len(self.levels), found))
        return column.numeric("correct it, leave it blank, or give the column's levels as an order")

    def column(self, values: Array) -> Column:
        """Undo `values`."""
        if not self.move.order and self.levels is None:
            return Column(self.name, values)
        codes = np.where(np.isnan(values), -1, values).astype(np.intp)
        if self.levels is not None:
            return self.levels.column(self.name, codes)
        return Column.from_cells(self.name, [*self.move.order, None]).take(codes)

    def limits(self, values: Array) -> tuple[Array, Array]:
        """Return the least and the greatest value that each person can report."""
        low, high = _shift(values, -self.move.down), _shift(values, self.move.up)
        if self.move.order:
            return np.maximum(low, 0), np.minimum(high, len(self.move.order) - 1)
        return low, high


class Axis(NamedTuple):
    """A coordinate: a feature's value times `sign`. With sign 0 it says only "not blank"."""

    feature: int
    sign: int


@dataclass(frozen=True, eq=False)
class Encoding:
    """Moves bound to a table's columns: x can report r if ``reach(x) >= place(r)``."""

    features: tuple[Feature, ...]

    @classmethod
    def fit(cls, moves: Moves, table: Table) -> "Encoding":
        """Bind the moves, and learn the levels of unordered text columns."""
        features = []
        for column, move in moves.bind(table):
            nominal = bool(column.words) and not (move.order or move.down or move.up)
            features.append(Feature(column.name, move, Levels.of(column) if nominal else None))
            if nominal:
                column.refuse_lookalikes()
            features[-1].values(column)  # so that a bad cell is refused now, not by a solver
        return cls(tuple(features))

    def closure(self) -> "Encoding":
        """Return the encoding of chains of moves, for which `reach` equals `place`."""
        return Encoding(tuple(replace(f, move=f.move.closure()) for f in self.features))

    @property
    def names(self) -> list[str]:
        """The names of the columns used."""
        return [feature.name for feature in self.features]

    @property
    def transitive(self) -> bool:
        """Whether two moves reach no further than one, on the whole space."""
        return all(feature.move.transitive for feature in self.features)

    @cached_property
    def fixed(self) -> int:
        """The number of fixed columns. Each has two opposite axes, and these come first."""
        return sum(not feature.move.blank for feature in self.features)

    @cached_property
    def axes(self) -> tuple[Axis, ...]:
        """What each coordinate stands for."""
        axes: list[Axis] = []
        for k, feature in sorted(enumerate(self.features), key=lambda item: item[1].move.blank):
            limited = ((1, feature.move.up), (-1, feature.move.down))
            axes += [Axis(k, sign) for sign, limit in limited if limit < inf] or [Axis(k, 0)]
        return tuple(axes)

    def values(self, X: Any) -> Array:
        """Read a table as a matrix with one column a feature and NaN for blanks."""
        columns = Table.of(X).select(self.names)
        return np.array([f.values(c) for f, c in zip(self.features, columns, strict=True)]).T

    def table(self, values: Array) -> Table:
        """Undo `values`."""
        return Table(tuple(f.column(v) for f, v in zip(self.features, values.T, strict=True)))

    def place(self, values: Array) -> Array:
        """Return the coordinates of reports."""
        return self._coordinates([(column, column) for column in values.T])

    def points(self, X: Any) -> Array:
        """Return the `place` of a table's rows."""
        pairs = zip(self.features, Table.of(X).select(self.names), strict=True)
        return self._coordinates([(values := f.values(column), values) for f, column in pairs])

    def unplace(self, points: Array) -> Array:
        """Undo `place`. A column of which only presence is known gets 0."""
        values = np.empty((len(points), len(self.features)))
        for k, (feature, sign) in reversed(list(enumerate(self.axes))):
            values[:, feature] = np.where(points[:, k] == BLANK, np.nan, sign * points[:, k] + 0.0)
        return values

    def reach(self, values: Array) -> Array:
        """Return the largest coordinates that each person can report."""
        return self._coordinates(
            [f.limits(v) for f, v in zip(self.features, values.T, strict=True)]
        )

    def reaches(self, people: Array, reports: Array) -> Array:
        """Return whether each person can make one of `reports`."""
        return Dominance(self.place(reports), self.fixed).any(self.reach(people))

    def witness(self, people: Array, reports: Array) -> Array:
        """For each person, return one of `reports` that they can make, or -1."""
        return Dominance(self.place(reports), self.fixed).find(self.reach(people))

    def pairs(self, people: Array, reports: Array, cure: str) -> tuple[Array, Array]:
        """List each person with each of `reports` that they can make."""
        return Dominance(self.place(reports), self.fixed).pairs(self.reach(people), cure)

    def _coordinates(self, limits: list[tuple[Array, Array]]) -> Array:
        points = np.empty((len(limits[0][0]), len(self.axes)))

        def fill(part: slice) -> None:
            block = np.empty(points[part].shape[::-1])
            for k, ((feature, sign), out) in enumerate(zip(self.axes, block, strict=True)):
                low, high = limits[feature]
                if sign == 0:
                    out[:] = np.where(np.isnan(low[part]), BLANK, 0.0)
                elif sign > 0:
                    np.fmax(high[part], BLANK, out=out)
                elif k < 2 * self.fixed:  # here a blank equals only a blank
                    np.negative(block[k - 1], out=out)
                else:
                    np.fmax(-low[part], BLANK, out=out)
            points[part] = block.T

        for start in range(0, len(points), 4096):  # a block is transposed within the cache
            fill(slice(start, start + 4096))
        return points


def _shift(values: Array, by: float) -> Array:
    """Add as decimals do, so that 0.7 moved up by 0.1 reaches 0.8."""
    moved: Array = values + by
    if by == 0 or abs(by) == inf:
        return moved
    rounded = np.round(moved, 9)
    noise = 4 * np.finfo(float).eps * np.maximum(np.abs(values), abs(by))
    snapped = np.where(np.abs(rounded - moved) <= noise, rounded, moved)
    return (np.maximum if by > 0 else np.minimum)(snapped, values)
