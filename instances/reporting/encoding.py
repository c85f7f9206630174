"""Coordinates in which "can report" becomes "is at least as large in every coordinate"."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import inf
from typing import Any, NamedTuple

import numpy as np

from ermopt.instances.arrays import Array
from ermopt.instances.compiled.kernels import in_slices
from ermopt.instances.errors import TooLargeError
from ermopt.instances.reporting.budget import Budget
from ermopt.instances.reporting.dominance import MAX_PAIRS, Dominance
from ermopt.instances.reporting.features import Feature
from ermopt.instances.reporting.moves import Move, Moves, limit_columns
from ermopt.instances.tables.table import Table

# A blank's coordinate: below all data, yet finite, so that it survives arithmetic and JSON.
BLANK = -1e300
_ROUNDING = 1e-9  # of a budget, so that 0.1 pays for the step from 0.7 to 0.8
_CELLS_AT_ONCE = 4_000_000


class Axis(NamedTuple):
    """A coordinate: a feature's value times `sign`.

    With sign 0, it is `by_sign`'s entry for a negative, a zero or a positive value. With a
    `code`, it says whether the value is that special code, which on every other axis is a blank.
    """

    feature: int
    sign: int
    by_sign: tuple[int, ...] = (0, 0, 0)
    code: float | None = None


@dataclass(frozen=True, eq=False)
class Encoding:
    """Moves bound to a table's columns: x can report r if ``reach(x) >= place(r)``.

    Under a `budget`, x must also be able to afford r.
    """

    features: tuple[Feature, ...]
    budget: Budget | None = None

    def __post_init__(self) -> None:
        if not self.features:
            raise ValueError("a rule on a table has no columns")
        if self.budget is not None:
            self.budget.refuse_unknown(self.names)

    @classmethod
    def fit(cls, moves: Moves, table: Table, counted: Array | None = None) -> Encoding:
        """Bind the moves. Only the rows that are `counted` say what a column holds."""
        features = (Feature.fit(move, column, counted) for column, move in moves.bind(table))
        encoding = cls(tuple(features), moves.budget)
        encoding.own_limits(table)  # so that a bad cell is refused now
        return encoding

    def covering(self, reports: Table) -> Encoding:
        """Return the same, with the values in more rows as good as seen."""
        pairs = zip(self.features, reports.select(self.names), strict=True)
        return Encoding(tuple(feature.covering(column) for feature, column in pairs), self.budget)

    def with_budget(self, budget: Budget | None) -> Encoding:
        """Return the same moves within another budget, or none."""
        return self if budget is self.budget else Encoding(self.features, budget)

    def on(self, names: Sequence[str]) -> Encoding:
        """Return the moves of only some columns."""
        features = tuple(self.features[self.names.index(name)] for name in names)
        return Encoding(features, self.budget and self.budget.on(names))

    def same_moves(self, other: object) -> bool:
        """Whether another encoding reads the same columns, and lets them move in the same way."""
        if not isinstance(other, Encoding):
            return False
        ours, theirs = (
            # An array's column x2 is a frame's 2.
            [
                (re.sub(r"^x(?=\d+$)", "", f.name), f.move, f.time, f.blank_codes)
                for f in each.features
            ]
            for each in (self, other)
        )
        return ours == theirs and self._spending == other._spending

    @property
    def _spending(self) -> tuple[object, ...] | None:
        if (budget := self.budget) is None:
            return None
        return budget.amount, budget.per_person, budget.norm, *budget.prices_of(self.names)

    def closure(self) -> Encoding:
        """Return the encoding of chains of moves, which no budget stops: `reach` is `place`."""
        return Encoding(tuple(replace(f, move=f.move.closure()) for f in self.features))

    @property
    def names(self) -> list[str]:
        """The names of the columns used."""
        return [feature.name for feature in self.features]

    @property
    def transitive(self) -> bool:
        """Whether two moves reach no further than one, on the whole space."""
        return self.budget is None and all(feature.move.transitive for feature in self.features)

    @property
    def has_best_reports(self) -> bool:
        """Whether each person has one best report, so that IA ERM is a minimum cut on those."""
        return self.budget is None and all(f.move.has_best_report for f in self.features)

    @property
    def limit_columns(self) -> list[str]:
        """The columns that hold people's own limits, and then any that holds their budgets."""
        return limit_columns((feature.move for feature in self.features), self.budget)

    def published(self) -> Encoding:
        """Return the order in which a rule that is `better` in some columns extends a list."""
        return Encoding(tuple(replace(f, move=f.move.published()) for f in self.features))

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
            valued = [Axis(k, sign) for sign, limit in limited if limit < inf]
            axes += valued + [Axis(k, 0, row) for row in _sign_axes(feature.move)] or [Axis(k, 0)]
            axes += [Axis(k, 0, code=code) for code in _codes_apart(feature.move)]
        return tuple(axes)

    def values(self, X: Any) -> Array:
        """Read a table as a matrix with one column a feature and NaN for blanks."""
        return np.array(self.columns(X)).T

    def people(self, X: Any) -> Array:
        """Read true features: `values`, and after them the `limit_columns`."""
        table = Table.of(X)
        return np.array(self.columns(table) + self.own_limits(table)).T

    def own_limits(self, table: Table) -> list[Array]:
        """Read the `limit_columns`."""
        for column in (columns := [table[name] for name in self.limit_columns]):
            column.refuse(~(column.numeric() >= 0), "is not a limit; give a number of 0 or more.")
        return [column.numeric() for column in columns]

    def limits(self, people: Iterable[Array]) -> list[tuple[Array, Array]]:
        """From the columns of `people`, return each feature's least and greatest report."""
        columns = list(people)
        own = iter(columns[len(self.features) :])
        return [
            f.limits(values, [next(own) if name else None for name in f.move.per_person])
            for f, values in zip(self.features, columns, strict=False)
        ]

    def amounts(self, people: Sequence[Array]) -> Array:
        """From the columns of `people`, return each person's budget."""
        assert self.budget is not None
        if self.budget.per_person:
            return people[-1]
        return np.full(len(people[0]), self.budget.amount)

    def costs(self, truths: Array, reports: Array) -> Array:
        """Return what each row of reports costs. A blank is free, and so is a worse value."""
        assert self.budget is not None
        changes = np.nan_to_num(reports - truths)
        changes[changes * [feature.move.better for feature in self.features] < 0] = 0
        levels = np.array([bool(feature.move.order) for feature in self.features])
        return np.where(changes[:, levels].any(axis=1), inf, self.budget.cost(self.names, changes))

    def best_reports(self, people: Array) -> Array:
        """Move each value as far as helps, where `has_best_reports`."""
        return np.column_stack(self.best_columns(list(people.T)))

    def best_columns(self, people: list[Array]) -> list[Array]:
        """Return the `best_reports` of people who are given by column, copying only what moves."""
        reports = people[: len(self.features)]
        moved = [k for k, feature in enumerate(self.features) if feature.move.inflates]

        def ends(rows: slice) -> list[Array]:
            limits = self.limits(column[rows] for column in people)
            return [limits[k][1 if self.features[k].move.down == inf else 0] for k in moved]

        parts = in_slices(ends, len(reports[0])) if moved else []
        for place, k in enumerate(moved):
            reports[k] = np.concatenate([part[place] for part in parts])
        return reports

    def lacking(self, columns: Iterable[Array]) -> Array:
        """Mark the rows, given by column, that have a blank where a value is required."""
        pairs = list(zip(self.features, columns, strict=False))
        blanks = [np.isnan(values) for feature, values in pairs if feature.move.required]
        return np.any(blanks, axis=0) if blanks else np.zeros(len(pairs[0][1]), bool)

    @property
    def requires(self) -> bool:
        """Whether any column is required."""
        return any(feature.move.required for feature in self.features)

    def unseen(self, values: Array) -> Array:
        """Mark, by row and feature, the values of fixed columns that the sample did not have."""
        return np.array([f.unseen(v) for f, v in zip(self.features, values.T, strict=False)]).T

    def unseen_rows(self, X: Any) -> Array:
        """Mark the rows that are `unseen`, or have a new category in a withheld column."""
        pairs = zip(self.features, Table.of(X).select(self.names), strict=True)
        return np.asarray(np.any([feature.is_new(column) for feature, column in pairs], axis=0))

    def with_own_blanks(self, table: Table) -> Table:
        """Return a table whose blanks, in the columns used, are those that the rule reads."""
        features = {feature.name: feature for feature in self.features}
        return Table(
            tuple(features[c.name].with_own_blanks(c) if c.name in features else c for c in table)
        )

    def table(self, values: Array) -> Table:
        """Undo `values`."""
        return Table(tuple(f.column(v) for f, v in zip(self.features, values.T, strict=False)))

    def reports(self, values: Array, people: Table) -> Table:
        """Undo `values` for people's reports. Fixed cells, even unseen ones, stay their own."""
        rows = zip(self.features, values.T, people.select(self.names), strict=True)
        return Table(tuple(f.column(v) if f.move.alterable else own for f, v, own in rows))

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
        columns = list(columns)
        return self._coordinates([(column, column) for column in columns], columns)

    def unplace(self, points: Array) -> Array:
        """Undo `place`. A column of which only the sign or presence is known gets -1, 0 or 1."""
        values = np.empty((len(points), len(self.features)))
        for feature in range(len(self.features)):
            every = [k for k, axis in enumerate(self.axes) if axis.feature == feature]
            own = [k for k in every if self.axes[k].code is None]
            if not (sign := self.axes[own[0]].sign):
                signs = np.array([self.axes[k].by_sign for k in own]).T[[1, 2, 0]]
                found = np.array([0, 1, -1])[
                    (points[:, None, own] == signs).all(axis=2).argmax(axis=1)
                ]
            value = sign * points[:, own[0]] + 0.0 if sign else found
            values[:, feature] = np.where(points[:, own[0]] == BLANK, np.nan, value)
            for k in every[len(own) :]:
                values[points[:, k] != BLANK, feature] = self.axes[k].code
        return values

    def reach(self, people: Array) -> Array:
        """Return the largest coordinates that each person can report."""
        return self.reach_columns(list(people.T))

    def reach_columns(self, columns: list[Array]) -> Array:
        """Return the `reach` of people who are given by column."""
        return (
            self.place_columns(columns)
            if self.transitive
            else self._coordinates(self.limits(columns), columns)
        )

    def reaches(self, people: Array, reports: Array) -> Array:
        """Return whether each person can make one of `reports`."""
        if self.budget is not None:
            return self.witness(people, reports) >= 0
        return Dominance(self.place(reports), self.fixed).any(self.reach(people))

    def witness(self, people: Array, reports: Array) -> Array:
        """For each person, return one of `reports` that they can make, or -1.

        Under a budget it is their cheapest.
        """
        if self.budget is not None:
            found, costs = self.cheapest(people, reports)
            return np.where(_affordable(costs, self.amounts(list(people.T))), found, -1)
        return Dominance(self.place(reports), self.fixed).find(self.reach(people))

    def pairs(self, people: Array, reports: Array, cure: str) -> tuple[Array, Array]:
        """List each person with each of `reports` that they can make."""
        if self.budget is None:
            return Dominance(self.place(reports), self.fixed).pairs(self.reach(people), cure)
        amounts = self.amounts(list(people.T))
        parts = [(np.empty(0, np.intp), np.empty(0, np.intp))]
        count = 0
        for who, what, costs in self._priced_pairs(people, reports):
            kept = _affordable(costs, amounts[who])
            parts.append((who[kept], what[kept]))
            count += int(kept.sum())
            if count > MAX_PAIRS:
                raise TooLargeError(f"This needs over {MAX_PAIRS:,} pairs of rows; {cure}.")
        who, what = (np.concatenate(side) for side in zip(*parts, strict=True))
        return who, what

    def cheapest(self, people: Array, reports: Array) -> tuple[Array, Array]:
        """Return each person's cheapest of `reports` and its cost, whatever their budget.

        They are -1 and inf if the moves allow none.
        """
        found = np.full(len(people), -1)
        least = np.full(len(people), inf)
        for who, what, costs in self._priced_pairs(people, reports):
            np.minimum.at(least, who, costs)
            best = (costs == least[who]) & (costs < inf)
            found[who[best]] = what[best]
        return found, least

    def _priced_pairs(self, people: Array, reports: Array) -> Iterator[tuple[Array, Array, Array]]:
        """In parts, yield the pairs that each column's own limit allows, and what they cost."""
        index = Dominance(self.place(reports), self.fixed)
        reach = self.reach(people)
        step = max(_CELLS_AT_ONCE // max(reports.size, 1), 1)
        for start in range(0, len(people), step):
            for who, what in index.matches(reach[start : start + step]):
                truths = people[start + who, : len(self.features)]
                yield start + who, what, self.costs(truths, reports[what])

    def _coordinates(self, limits: list[tuple[Array, Array]], values: list[Array]) -> Array:
        points = np.empty((len(limits[0][0]), len(self.axes)))

        def fill(part: slice) -> None:
            block = np.empty(points[part].shape[::-1])
            for k, (axis, out) in enumerate(zip(self.axes, block, strict=True)):
                feature, sign, by_sign, code = axis
                low, high = limits[feature]
                value = values[feature][part]
                if code is not None:
                    out[:] = np.where(value == code, 0, BLANK)
                    continue
                if sign == 0:
                    out[:] = np.where(
                        np.isnan(value), BLANK, np.take(by_sign, 1 + (value > 0) - (value < 0))
                    )
                elif sign > 0:
                    np.fmax(high[part], BLANK, out=out)
                elif k < 2 * self.fixed:  # here a blank equals only a blank
                    np.negative(block[k - 1], out=out)
                else:
                    np.fmax(-low[part], BLANK, out=out)
                if codes := _codes_apart(self.features[feature].move):
                    out[np.isin(value, codes)] = BLANK
            points[part] = block.T

        for start in range(0, len(points), 4096):  # a block is transposed within the cache
            fill(slice(start, start + 4096))
        return points


def _affordable(costs: Array, amounts: Array) -> Array:
    return np.asarray(costs <= amounts * (1 + _ROUNDING))


def _codes_apart(move: Move) -> tuple[float, ...]:
    """Return the codes that need an axis each. If nobody can move, all values are apart already."""
    return move.special if move.special and (move.down or move.up) else ()


def _sign_axes(move: Move) -> list[tuple[int, ...]]:
    """For chains of percent moves, say which of negative, zero and positive can reach each sign.

    Zero never moves by a percent, and a value reaches zero at 100% and crosses it only past that.
    """
    if not any(move.percent) or not move.transitive:
        return []
    reach = np.eye(3, dtype=bool)
    for (start, end), limit, percent in zip(
        ((2, 0), (0, 2)), (move.down, move.up), move.percent, strict=True
    ):
        if limit:
            reach[start, 1] |= not percent or percent >= 100
            reach[start, end] |= not percent or percent > 100
            reach[1, end] |= not percent
    columns = (tuple(map(int, column)) for column in (reach @ reach).T if not column.all())
    return list(dict.fromkeys(columns))
