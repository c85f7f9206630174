"""The exact rule on a table: the points that it accepts and refuses, and trees for the rest."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from ermopt.formulations.classifiers.advice import (
    SUGGESTIONS,
    Change,
    Reason,
    as_changes,
    nearest,
)
from ermopt.formulations.classifiers.fill import PendingTrees
from ermopt.formulations.classifiers.monotone import MonotoneRule
from ermopt.formulations.classifiers.sql.dialects import Dialect
from ermopt.formulations.classifiers.sql.dominance import DominanceWriter
from ermopt.formulations.classifiers.trees import Trees
from ermopt.formulations.stored.schema import POINTS, REAL, optional, record, require, stored
from ermopt.instances.arrays import Array
from ermopt.instances.compiled.kernels import Kernel
from ermopt.instances.reporting.binding import Relation
from ermopt.instances.reporting.dominance import Dominance
from ermopt.instances.reporting.encoding import BLANK, Axis, Encoding
from ermopt.instances.reporting.unseen import by_unseen_columns, least_over
from ermopt.instances.tables.rows import distinct_rows
from ermopt.instances.tables.table import Table

# Format 1 held single precision with its binary noise, so a migrated point is this far out.
_SINGLE_PRECISION = 1e-6


def _from_file(encoding: Encoding, *fields: Any) -> DominanceRule:
    """Make a stored rule, whose points must be what `for_storage` and the SQL take them for."""
    rule = DominanceRule(encoding, *fields)
    for points in (rule.accepted, rule.refused):
        require(len(distinct_rows(points)[0]) == len(points), "it lists a point twice")
        placed = encoding.place(encoding.unplace(points))
        require(np.allclose(placed, points, _SINGLE_PRECISION, 0), "a point is no report")
    return rule


@stored(
    "dominance_rule",
    _from_file,
    columns=record(Encoding),
    accepted=POINTS,
    refused=POINTS,
    fill=optional(record(Trees)),
    cutoff=REAL,
)
@dataclass(frozen=True, eq=False, repr=False)
class DominanceRule(MonotoneRule):
    r"""A monotone rule on a table.

    .. math:: f(x) = [x \ge \text{some accepted point}] \lor
              ([x \le \text{no refused point}] \land [\text{fill}(x) > \text{cutoff}])

    Each term can only rise with x, whatever the points are.
    """

    encoding: Encoding
    accepted: Array
    refused: Array
    fill: Trees | PendingTrees | None
    cutoff: float = 0.0

    def __post_init__(self) -> None:
        axes = len(self.encoding.axes)
        require(
            self.accepted.shape[1:] == self.refused.shape[1:] == (axes,),
            "its points do not match its columns",
        )
        require(self.encoding.has_best_reports, "its moves leave people no best report")
        if isinstance(self.fill, Trees):
            require(self.fill.axes.max() < axes, "its trees do not match its columns")
            require(not self.fill.descents(2 * self.encoding.fixed), "its trees are not monotone")

    @property
    def holds_records(self) -> bool:
        return True

    @cached_property
    def floor(self) -> Dominance:
        """The accepted points, indexed."""
        return Dominance(self.accepted, self.encoding.fixed)

    @cached_property
    def ceiling(self) -> Dominance:
        """The refused points, indexed."""
        return Dominance(self.refused, self.encoding.fixed, above=True)

    def approves(self, columns: list[Array]) -> Array:
        encoding = self.encoding
        # In parts, so that a large table's coordinates are never all held at once.
        rows = len(columns[0])
        step = max(2**22 // len(encoding.axes), rows // 12)
        parts = ([column[k : k + step] for column in columns] for k in range(0, rows or 1, step))
        accepted = np.concatenate([self.decide(encoding.place_columns(part)) for part in parts])
        if any(f.unseen(v).any() for f, v in zip(encoding.features, columns, strict=True)):
            values = np.transpose(columns)
            for which, seen in by_unseen_columns(encoding, values):
                accepted[which] = self._with_every(values[which], seen)
        return accepted

    def _with_every(self, values: Array, seen: dict[int, Array]) -> Array:
        """Decide with every seen value, first settling what needs only a few of them."""
        place = self.encoding.place
        axes = self.encoding.axes
        accepted = np.zeros(len(values), bool)
        open_ = ~accepted
        if self.fill is not None:
            trees = self.fill.fitted
            points = place(values)
            points[:, [axis.feature in seen for axis in axes]] = BLANK
            # The floor may overrule the ceiling, but not at the points of the ceiling itself.
            open_ = ~self.ceiling.any(points)
            alike = {k: trees.representatives(axes.index(Axis(k, 1)), v) for k, v in seen.items()}
            by_trees = least_over(
                lambda v: trees.scores(place(v)) > self.cutoff, values[open_], alike
            )
            accepted[open_] = by_trees > 0
        open_ &= ~accepted
        accepted[open_] = least_over(lambda v: self.decide(place(v)), values[open_], seen) > 0
        return accepted

    def decide(self, points: Array) -> Array:
        """Apply the rule to coordinates."""
        accepted = self.floor.any(points)
        if self.fill is not None:
            rest = np.flatnonzero(~accepted)
            undecided = rest[~self.ceiling.any(points.take(rest, 0))]
            if len(undecided):
                accepted[undecided] = self.fill.fitted.scores(points[undecided]) > self.cutoff
        return accepted

    def reason(self, person: Table) -> Reason:
        truth = self.encoding.values(person)
        accepted = bool(self._predict(person)[0])
        point = self.encoding.place(truth)
        if special := self._special_reason(truth[0], accepted):
            because = special
        elif (self.floor if accepted else self.ceiling).any(point)[0]:
            words = "at least as good as an approved" if accepted else "no better than a refused"
            because = f"in every column it is {words} case"
        elif self.fill is None:
            because = "it is not at least as good as any approved case"
        else:
            score = self.fill.fitted.scores(point)[0]
            because = (
                f"no past case settles it, and the monotone model scores it {score:.2f}, "
                f"where over {self.cutoff:.2f} is approved"
            )
        return Reason(accepted, because, [] if accepted else self._improvements(truth[0]))

    def _improvements(self, truth: Array) -> list[Change]:
        """Find single columns that are enough; then start from the nearest approved cases."""
        encoding = self.encoding
        stored = self.for_storage()
        cases = encoding.unplace(np.concatenate([stored.accepted, stored.refused]))
        adviser = stored._adviser(
            truth, [np.unique(values[~np.isnan(values)]) for values in cases.T]
        )
        found = adviser.in_one_column()
        if len(found) < SUGGESTIONS:
            raised = np.maximum(stored.accepted, encoding.place(truth[None]))
            targets = encoding.unplace(raised)
            stuck = [
                k for k in range(len(truth)) if k not in {*adviser.ladders, *adviser.disclosures}
            ]
            targets[:, stuck] = truth[stuck]
            targets = targets[(encoding.place(targets) >= raised).all(axis=1)]
            found += adviser.in_several(nearest(truth, targets, cases, 2 * SUGGESTIONS), cases)
        best = nearest(truth, np.reshape(found, (-1, len(truth))), cases, SUGGESTIONS)
        return as_changes(encoding, truth, best)

    def _shortfalls(self, table: Table) -> Array:
        values = self.encoding.values(table)
        if self.fill is None:
            return self._with_required_first(np.zeros(values.shape), values)
        trees = self.fill.fitted
        points = self.encoding.place(values)
        costs = np.zeros(values.shape)
        cases = np.concatenate([self.accepted, self.refused])
        now = trees.scores(points)
        for k in range(len(self.columns)):
            own = [place for place, axis in enumerate(self.encoding.axes) if axis.feature == k]
            options = np.unique(cases[:, own], axis=0)
            for option in options[-1:] if len(own) == 1 else options[:: 1 + len(options) // 32]:
                changed = points.copy()
                changed[:, own] = option
                costs[:, k] = np.maximum(costs[:, k], trees.scores(changed) - now)
        return self._with_required_first(costs, values)

    def _joint_shortfalls(self, table: Table) -> Array:
        """Compare each row with the approved case that it falls short of in fewest columns."""
        points = self.encoding.points(table)
        cases = self.floor.outermost()
        costs = np.zeros((len(table), len(self.columns)))
        if not len(cases):
            # Only the trees can approve, and they may do so for better values in any column.
            return costs + (self.fill is not None and self.fill.fitted.highest > self.cutoff)
        closest = np.zeros(len(points), np.int64)
        _find_closest.sized(points.size * len(cases))(points, cases, closest)
        for k, axis in enumerate(self.encoding.axes):
            cases_above = len(cases) - np.searchsorted(np.sort(cases[:, k]), points[:, k], "right")
            short = points[:, k] < cases[closest, k]
            costs[:, axis.feature] = np.maximum(costs[:, axis.feature], short * cases_above)
        return costs

    def _sql(self, dialect: Dialect) -> str:
        rule = self.for_storage()
        fill = None if rule.fill is None else rule.fill.fitted
        cases = rule.accepted, rule.refused
        return DominanceWriter(dialect, rule.encoding, *cases, fill, rule.cutoff).condition()

    def ic_violations(self, relation: Relation) -> int:
        if super().ic_violations(relation):
            return 1
        if not np.isfinite([self.accepted.max(initial=0), self.refused.max(initial=0)]).all():
            return 1  # a NaN is in no order
        return self.fill.descents(2 * self.encoding.fixed) if isinstance(self.fill, Trees) else 0

    def for_storage(self) -> DominanceRule:
        if self.fill is None:
            return replace(self, accepted=self.floor.outermost(), refused=self.refused[:0])
        outermost = self.floor.outermost(), self.ceiling.outermost()
        return DominanceRule(self.encoding, *outermost, self.fill.fitted, self.cutoff)

    def unfilled(self) -> DominanceRule:
        return replace(self, fill=None)

    def __repr__(self) -> str:
        kind = (
            "an incentive-compatible rule"
            if self.expects is None
            else "a monotone rule, expecting inflation,"
        )
        return f"{kind} on {len(self.columns)} columns"


@Kernel
def _find_closest(points: Array, cases: Array, closest: Array) -> None:
    """For each point, find the case that is above it on the fewest axes, but on at least one."""
    for row in range(len(points)):
        fewest = points.shape[1] + 1
        for case in range(len(cases)):
            above = 0
            for axis in range(points.shape[1]):
                above += cases[case, axis] > points[row, axis]
            if 0 < above < fewest:
                fewest = above
                closest[row] = case
