"""The exact rules for tiers and amounts: on a table, and on a graph."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, override

import numpy as np

from ermopt.formulations.classifiers.fill import PendingRegression
from ermopt.formulations.classifiers.graded import GradedRule, GradedTableRule, Scale
from ermopt.formulations.classifiers.trees import Trees
from ermopt.formulations.stored.schema import POINTS, REALS, optional, record, require, stored
from ermopt.instances.arrays import Array
from ermopt.instances.reporting.binding import Relation
from ermopt.instances.reporting.encoding import Encoding
from ermopt.instances.reporting.extremes import GreatestBelow
from ermopt.instances.reporting.network import Network
from ermopt.instances.reporting.unseen import by_unseen_columns, least_over
from ermopt.instances.tables.rows import RowSet
from ermopt.instances.tables.table import Table


@stored(
    "isotonic_rule",
    columns=record(Encoding),
    scale=record(Scale),
    points=POINTS,
    values=REALS,
    fill=optional(record(Trees)),
)
@dataclass(frozen=True, eq=False, repr=False)
class IsotonicRule(GradedTableRule):
    r"""Outcomes at some points, and monotone trees between them.

    .. math:: f(x) = \max\big(\max_{p \le x} v_p,\ \min(\min_{p \ge x} v_p,\ \text{fill}(x))\big)

    Each term can only rise with x, whatever the points and values are.
    """

    encoding: Encoding
    scale: Scale
    points: Array
    values: Array
    fill: Trees | PendingRegression | None

    def __post_init__(self) -> None:
        shape = len(self.values), len(self.encoding.axes)
        require(self.points.shape == shape, "its points do not match its columns and values")
        require(self.encoding.has_best_reports, "its moves leave people no best report")
        if isinstance(self.fill, Trees):
            require(self.fill.axes.max() < shape[1], "its trees do not match its columns")
        require(not self.descents(), "it is not monotone")

    @property
    @override
    def holds_records(self) -> bool:
        return True

    @override
    def descents(self) -> int:
        if not (np.isfinite(self.points).all() and np.isfinite(self.values).all()):
            return 1  # a NaN is in no order
        return self.fill.descents(2 * self.encoding.fixed) if isinstance(self.fill, Trees) else 0

    @override
    def _of_reports(self, columns: list[Array]) -> Array:
        encoding = self.encoding
        least = self.scale.least
        levels = self._at(encoding.place_columns(columns))
        if not encoding.fixed:
            return levels
        values = np.transpose(columns)
        for rows, seen in by_unseen_columns(encoding, values):
            above = least_over(lambda v: self._at(encoding.place(v)) - least, values[rows], seen)
            levels[rows] = self.scale.nearest(least + above)
        return levels

    def _at(self, points: Array) -> Array:
        """Apply the formula to coordinates. At one of its own points, the first term decides."""
        known = self._rows.find(points)
        levels = self._floor.of(points, known)
        if self.fill is not None and len(new := np.flatnonzero(known < 0)):
            ceiling = -self._ceiling.of(-points[new], known[new])
            filled = np.minimum(ceiling, self.fill.fitted.scores(points[new]))
            levels[new] = np.maximum(levels[new], filled)
        return self.scale.nearest(levels)

    @cached_property
    def _rows(self) -> RowSet:
        return RowSet(self.points)

    @cached_property
    def _floor(self) -> GreatestBelow:
        return GreatestBelow(self.points, self.values, self.encoding.fixed)

    @cached_property
    def _ceiling(self) -> GreatestBelow:
        return GreatestBelow(-self.points, -self.values, self.encoding.fixed)

    def __getstate__(self) -> dict[str, Any]:
        indexes = "_rows", "_floor", "_ceiling"
        return {name: value for name, value in vars(self).items() if name not in indexes}

    @override
    def for_storage(self) -> IsotonicRule:
        return replace(self, fill=None if self.fill is None else self.fill.fitted)

    @override
    def unfilled(self) -> IsotonicRule:
        return replace(self, fill=None)

    def __repr__(self) -> str:
        kind = "incentive-compatible" if self.expects is None else "monotone, expecting inflation,"
        return f"{self.scale.noun} that are {kind} on {len(self.columns)} columns"


@stored("node_levels", nodes=record(Network), scale=record(Scale), values=REALS, lowest=REALS)
@dataclass(frozen=True, eq=False, repr=False)
class NodeLevels(GradedRule):
    """An outcome for each node. One that the graph does not have gets the least.

    Attributes
    ----------
    nodes : Network
        The nodes, without their edges.
    lowest : ndarray
        The least that each node could get, given what the sample's nodes get.
    """

    nodes: Network
    scale: Scale
    values: Array
    lowest: Array

    def __post_init__(self) -> None:
        sizes = {len(self.values), len(self.lowest), len(self.nodes.graph)}
        require(len(sizes) == 1, "it has not one outcome a node")

    @property
    @override
    def holds_records(self) -> bool:
        return True

    @property
    @override
    def columns(self) -> list[str]:
        return self.nodes.names

    @override
    def levels(self, table: Table, truthful: bool = True) -> Array:
        values = np.append(self.values, self.scale.least)
        return self.scale.nearest(values.take(self.nodes.nodes(table)))

    @override
    def ic_violations(self, relation: Relation) -> int:
        if not isinstance(relation, Network):
            return 1
        graph = relation.graph
        levels = self.levels(relation.table(relation.everyone))
        return int(np.count_nonzero(~(levels[graph.sources] >= levels[graph.targets])))

    @override
    def unfilled(self) -> NodeLevels:
        return replace(self, values=self.lowest)

    def __repr__(self) -> str:
        return f"{self.scale.noun} for {len(self.values):,} nodes"
