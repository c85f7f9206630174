"""How people respond, within a budget, to a score that is linear in the columns that move."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from math import inf
from typing import NamedTuple

import numpy as np

from ermopt.instances.arrays import Array, mask_of
from ermopt.instances.compiled.kernels import in_slices
from ermopt.instances.errors import TooLargeError
from ermopt.instances.reporting.budget import Budget
from ermopt.instances.reporting.encoding import Encoding
from ermopt.instances.tables.table import Table
from ermopt.instances.tables.times import add_days

_MOST_BEHIND = 12
_ROWS_AT_ONCE = 8192
# Rounding can leave a report just over its budget, or just short of approval. It is then moved by
# each of these shares of its size in turn, until it is not.
_NUDGES = [0.0, *(16.0**power for power in range(-13, 1))]


class Ramp(NamedTuple):
    """What a column adds to a score. Where it rises, that is `slope` times the value.

    Attributes
    ----------
    height : callable
        Of any values, blanks included. It may be flat at first, above the line.
    top : float
        The value at which it stops rising.
    """

    height: Callable[[Array], Array]
    slope: float
    top: float


class _Start(NamedTuple):
    """People before they spend anything. The matrices are by person and moving column.

    Attributes
    ----------
    free : list of ndarray
        By column, the best report that costs nothing: the truth, or a blank.
    ends, room : ndarray
        The furthest value that helps, and its distance from the truth.
    lag : ndarray
        How much of a move's gain would only make up for the free report.
    """

    free: list[Array]
    truth: Array
    ends: Array
    room: Array
    lag: Array

    def take(self, rows: Array) -> _Start:
        matrices = (each[rows] for each in (self.truth, self.ends, self.room, self.lag))
        return _Start([column[rows] for column in self.free], *matrices)

    def staying(self, columns: Array) -> _Start:
        """Return the same people, who leave some columns at their free report."""
        room = np.where(columns, 0, self.room)
        return self._replace(room=room, lag=np.where(columns, 0, self.lag))


@dataclass(frozen=True, eq=False)
class LinearResponse:
    r"""Each person's best report, and their cheapest one that is approved.

    .. math:: \max_\delta w \cdot (x + \delta) \quad \text{with} \quad c(\delta) \le \text{amount},
              \qquad \min_\delta c(\delta) \quad \text{with} \quad w \cdot (x + \delta) > t

    Attributes
    ----------
    moves : Encoding
        With the budget, on the rule's columns.
    reader : Encoding
        How the rule reads those columns, and which it requires.
    scores : callable
        Of reports, given by column.
    approves_tie : bool
        Whether a score that equals `cutoff` is approved.
    """

    moves: Encoding
    reader: Encoding
    ramps: Sequence[Ramp]
    scores: Callable[[list[Array]], Array]
    cutoff: float
    approves_tie: bool

    def people(self, table: Table) -> list[Array]:
        """Read true features by column, and after them people's own limits and amounts."""
        return self.reader.columns(table) + self.moves.own_limits(table)

    def approves(self, reports: list[Array]) -> Array:
        """Apply the rule to reports, given by column."""
        passes = np.greater_equal if self.approves_tie else np.greater
        return np.asarray(passes(self.scores(reports), self.cutoff) & ~self.reader.lacking(reports))

    def best_reports(self, people: list[Array]) -> list[Array]:
        """Return, by column, the report that scores most within each person's budget."""

        def part(rows: slice) -> list[Array]:
            return self._best_reports([column[rows] for column in people])

        parts = in_slices(part, len(people[0]), _ROWS_AT_ONCE)
        return [np.concatenate(column) for column in zip(*parts, strict=True)]

    def costs(self, table: Table) -> Array:
        """Return what each person's cheapest approved report costs; inf if there is none."""
        people = self.reader.columns(table) + self.moves.with_budget(None).own_limits(table)

        def part(rows: slice) -> Array:
            return self._cheapest([column[rows] for column in people])[0]

        return np.concatenate(in_slices(part, len(table), _ROWS_AT_ONCE))

    def lies(self, table: Table) -> tuple[Array, Array]:
        """Return the rows that get in only by lying, and the values of their cheapest lies."""
        people = self.people(table)
        best = self.best_reports(people)
        liars = np.flatnonzero(self.approves(best) & ~self.approves(people[: len(self.ramps)]))
        people = [column[liars] for column in people]
        costs, cheapest = self._cheapest(people)
        # For someone who needs their whole budget, rounding can make the best report the cheaper.
        affordable = costs <= self.moves.amounts(people)
        return liars, np.where(affordable[:, None], cheapest, np.column_stack(best)[liars])

    def respond(self, table: Table) -> tuple[Array, Table]:
        """Return `lies` in the user's terms."""
        liars, lies = self.lies(table)
        people = table.take(liars).select(self.reader.names)
        columns = zip(self.reader.features, self.moves.features, lies.T, people, strict=True)
        reports = (
            read.column(values) if moved.move.alterable else truth
            for read, moved, values, truth in columns
        )
        return liars, Table(tuple(reports))

    # The columns that move

    @cached_property
    def _moving(self) -> list[int]:
        pairs = enumerate(zip(self.ramps, self.moves.features, strict=True))
        return [k for k, (ramp, feature) in pairs if feature.move.can_buy(ramp.slope)]

    @cached_property
    def _slopes(self) -> Array:
        return np.array([self.ramps[k].slope for k in self._moving], float)

    @cached_property
    def _names(self) -> list[str]:
        return [self.moves.names[k] for k in self._moving]

    @property
    def _budget(self) -> Budget:
        assert self.moves.budget is not None
        return self.moves.budget

    def _start(self, people: list[Array]) -> _Start:
        free = [self._free_report(k, people[k]) for k in range(len(self.ramps))]
        limits = self.moves.limits(people)
        truth, ends, lag = np.empty((3, len(self._moving), len(people[0])))
        for place, k in enumerate(self._moving):
            height, slope, top = self.ramps[k]
            low, high = limits[k]
            truth[place] = people[k]
            ends[place] = np.minimum(high, top) if slope > 0 else np.maximum(low, top)
            lag[place] = height(free[k]) - slope * people[k]
        room = np.fmax((ends - truth).T * np.sign(self._slopes), 0)
        return _Start(free, truth.T, ends.T, room, np.where(room > 0, lag.T, 0))

    def _free_report(self, k: int, truth: Array) -> Array:
        if not self.moves.features[k].move.alterable or self.reader.features[k].move.required:
            return truth
        height = self.ramps[k].height
        return np.where(height(np.array([np.nan])) > height(truth), np.nan, truth)

    def _ways_to_stay(self, start: _Start) -> Iterator[tuple[Array, Array]]:
        """A value that lags may be best left alone. Yield rows, and each set of such columns."""
        behind = start.lag > 0
        lagging = np.flatnonzero(behind.any(axis=1))
        if not len(lagging):
            return
        for pattern in np.unique(behind[lagging], axis=0):
            rows = lagging[(behind[lagging] == pattern).all(axis=1)]
            columns = np.flatnonzero(pattern)
            if len(columns) > _MOST_BEHIND:
                raise TooLargeError(
                    f"A row is worse than the whole sample in over {_MOST_BEHIND} columns, too "
                    "many to find its best report; check the table."
                )
            for count in range(1, len(columns) + 1):
                for left in combinations(columns, count):
                    yield rows, mask_of(np.array(left), len(pattern))

    def _moved(self, start: _Start, changes: Array) -> Array:
        """Return the values after some changes, as a table could hold them."""
        values = start.truth + np.sign(self._slopes) * changes
        for place, k in enumerate(self._moving):
            feature = self.moves.features[k]
            truth = start.truth[:, place]
            end = start.ends[:, place]
            column = add_days(values[:, place], 0) if feature.time else values[:, place]
            column = np.minimum(column, end) if self._slopes[place] > 0 else np.maximum(column, end)
            column = np.where(changes[:, place] < start.room[:, place], column, end)
            if codes := (*feature.blank_codes, *(feature.move.special or ())):
                column = np.where(np.isin(column, codes), np.nextafter(column, truth), column)
            values[:, place] = np.where(changes[:, place] > 0, column, truth)
        return np.asarray(values)

    def _cost(self, start: _Start, values: Array) -> Array:
        return self._budget.cost(self._names, np.fmax(np.abs(values - start.truth), 0))

    def _reports(self, start: _Start, values: Array) -> list[Array]:
        reports = list(start.free)
        for place, k in enumerate(self._moving):
            stays = values[:, place] == start.truth[:, place]
            reports[k] = np.where(stays, start.free[k], values[:, place])
        return reports

    # The best report

    def _best_reports(self, people: list[Array]) -> list[Array]:
        start = self._start(people)
        amounts = self.moves.amounts(people)
        reports = self._spending(start, amounts)
        for rows, columns in self._ways_to_stay(start):
            other = self._spending(start.take(rows).staying(columns), amounts[rows])
            better = self.scores(other) > self.scores([column[rows] for column in reports])
            for k in self._moving:
                reports[k][rows[better]] = other[k][better]
        return reports

    def _spending(self, start: _Start, amounts: Array) -> list[Array]:
        own = amounts if self._budget.per_person else None
        changes = self._budget.changes_by_person(self._names, np.abs(self._slopes), start.room, own)
        values = self._moved(start, changes)
        over = np.flatnonzero(self._cost(start, values) > amounts)
        for nudge in _NUDGES[1:]:
            if not len(over):
                break
            some = start.take(over)
            less = changes[over] - nudge * (np.abs(some.truth) + changes[over])
            values[over] = self._moved(some, np.fmax(less, 0))
            over = over[self._cost(some, values[over]) > amounts[over]]
        return self._reports(start, values)

    # The cheapest approved report

    def _cheapest(self, people: list[Array]) -> tuple[Array, Array]:
        """Return each person's least cost, and that report as a row of a matrix."""
        start = self._start(people)
        costs, reports = self._reaching(start)
        for rows, columns in self._ways_to_stay(start):
            other_costs, others = self._reaching(start.take(rows).staying(columns))
            cheaper = other_costs < costs[rows]
            costs[rows[cheaper]] = other_costs[cheaper]
            reports[rows[cheaper]] = others[cheaper]
        return costs, reports

    def _reaching(self, start: _Start) -> tuple[Array, Array]:
        gains = np.abs(self._slopes)
        reports = np.column_stack(start.free)
        costs = np.where(self.approves(start.free), 0.0, inf)
        scores = self.scores(start.free)
        needs = self.cutoff - scores + start.lag.sum(axis=1)
        sizes = abs(self.cutoff) + np.abs(scores) + np.fmax(np.abs(start.truth), 0) @ gains
        sizes[sizes == 0] = 1
        short = np.flatnonzero((costs > 0) & ~self.reader.lacking(start.free))
        for nudge in _NUDGES:
            if not len(short):
                break
            some = start.take(short)
            wanted = needs[short] + nudge * sizes[short]
            changes = self._budget.cheapest_changes(self._names, gains, some.room, wanted)
            values = self._moved(some, changes)
            tried = self._reports(some, values)
            approved = self.approves(tried)
            costs[short[approved]] = self._cost(some, values)[approved]
            reports[short[approved]] = np.column_stack(tried)[approved]
            short = short[~approved & (changes < some.room).any(axis=1)]
        return costs, reports
