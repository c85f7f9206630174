"""Coordinates in which "can report" becomes "is at least as large in every coordinate"."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from math import inf
from typing import Any, NamedTuple

import numpy as np

from ermopt.instances.arrays import Array
from ermopt.instances.reporting.dominance import Dominance
from ermopt.instances.reporting.features import Feature
from ermopt.instances.reporting.moves import Moves
from ermopt.instances.tables.table import Table

# A blank's coordinate: below all data, yet finite, so that it survives arithmetic and JSON.
BLANK = -1e300


class Axis(NamedTuple):
    """A coordinate: a feature's value times `sign`. With sign 0 it says only "not blank"."""

    feature: int
    sign: int


@dataclass(frozen=True, eq=False)
class Encoding:
    """Moves bound to a table's columns: x can report r if ``reach(x) >= place(r)``."""

    features: tuple[Feature, ...]

    def __post_init__(self) -> None:
        if not self.features:
            raise ValueError("a rule on a table has no columns")

    @classmethod
    def fit(cls, moves: Moves, table: Table, counted: Array | None = None) -> "Encoding":
        """Bind the moves. Only the rows that are `counted` say what a column holds."""
        return cls(tuple(Feature.fit(move, column, counted) for column, move in moves.bind(table)))

    def covering(self, reports: Table) -> "Encoding":
        """Return the same, with the values in more rows as good as seen."""
        pairs = zip(self.features, reports.select(self.names), strict=True)
        return Encoding(tuple(feature.covering(column) for feature, column in pairs))

    def same_moves(self, other: object) -> bool:
        """Whether another encoding reads the same columns, and lets them move in the same way."""
        return isinstance(other, Encoding) and [
            (f.name, f.move, f.time, f.blank_codes) for f in self.features
        ] == [(f.name, f.move, f.time, f.blank_codes) for f in other.features]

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
        return np.array(self.columns(X)).T

    def unseen(self, values: Array) -> Array:
        """Mark, by row and feature, the values of fixed columns that the sample did not have."""
        return np.array([f.unseen(v) for f, v in zip(self.features, values.T, strict=True)]).T

    def table(self, values: Array) -> Table:
        """Undo `values`."""
        return Table(tuple(f.column(v) for f, v in zip(self.features, values.T, strict=True)))

    def reports(self, values: Array, people: Table) -> Table:
        """Undo `values` for people's reports. Fixed cells, even unseen ones, stay their own."""
        rows = zip(self.features, values.T, people.select(self.names), strict=True)
        return Table(tuple(f.column(v) if f.move.blank else own for f, v, own in rows))

    def place(self, values: Array) -> Array:
        """Return the coordinates of reports."""
        return self.place_columns(values.T)

    def columns(self, X: Any) -> list[Array]:
        """Return the columns of `values`, without copying any that are numbers already."""
        pairs = zip(self.features, Table.of(X).select(self.names), strict=True)
        return [feature.values(column) for feature, column in pairs]

    def points(self, X: Any) -> Array:
        """Return the `place` of a table's rows."""
        return self.place_columns(self.columns(X))

    def place_columns(self, columns: Iterable[Array]) -> Array:
        """Return the `place` of reports that are given by column."""
        return self._coordinates([(column, column) for column in columns])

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
