"""Tiers and amounts on one sample: its rows as points of the order."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ermopt.formulations.classifiers.fill import PendingRegression
from ermopt.formulations.classifiers.graded import GradedRule
from ermopt.formulations.classifiers.isotonic import IsotonicRule, NodeLevels
from ermopt.formulations.classifiers.trees import Trees
from ermopt.formulations.problems.problem import Problem
from ermopt.instances.arrays import Array
from ermopt.instances.reporting.extremes import least_on_paths
from ermopt.instances.reporting.order import GraphOrder, Order, order_of


@dataclass(frozen=True, eq=False)
class Placement:
    """The rows whose outcome is to be chosen, each at its point: its own, or its best report's.

    Attributes
    ----------
    rows : ndarray
        The rows that have weight, and lack no required value.
    point : ndarray
        The point of each of those.
    """

    problem: Problem
    order: Order
    rows: Array
    point: Array

    @classmethod
    def of(cls, problem: Problem) -> Placement:
        """Order a problem's sample."""
        order = order_of(problem.relation, problem.sample.X, problem.compatible_only)
        rows = np.flatnonzero(problem.eligible)
        return cls(problem, order, rows, order.point[rows])

    @cached_property
    def weights(self) -> Array:
        """Each point's weight."""
        return np.bincount(self.point, self.problem.sample.weights[self.rows], len(self.order))

    @cached_property
    def members(self) -> Array:
        """The points that matter. A graph's all do, as a path may lead through any."""
        if isinstance(self.order, GraphOrder):
            return np.arange(len(self.order))
        return np.flatnonzero(self.weights)

    @cached_property
    def lost(self) -> float:
        """The loss of the other rows, which get the least outcome."""
        loss = self.problem.graded
        return loss.take(~self.problem.eligible).total(loss.scale.least)

    def rule(self, levels: Array) -> GradedRule:
        """Make a rule from each point's outcome. Only the points that have weight are read."""
        order = self.order
        loss = self.problem.graded
        used = np.flatnonzero(self.weights)
        values = loss.scale.nearest(levels[used])
        if isinstance(order, GraphOrder):
            return self._on_nodes(order, used, values, loss.best_constant)
        points = order.points.take(used, 0)
        fill = PendingRegression(points, values, self.weights[used], order.encoding.fixed)
        return IsotonicRule(order.encoding, loss.scale, points, values, fill)

    def constant_rule(self, level: float) -> GradedRule:
        """Make the rule that gives everyone one outcome, unless they lack a required value."""
        order = self.order
        scale = self.problem.graded.scale
        if isinstance(order, GraphOrder):
            return self.rule(np.full(len(order), level))
        point = order.points[self.point[:1]]
        return IsotonicRule(order.encoding, scale, point[:0], np.empty(0), Trees.flat(level))

    def _on_nodes(self, order: GraphOrder, used: Array, values: Array, fill: float) -> NodeLevels:
        """Give a node without weight the outcome nearest to `fill` that no lie can beat."""
        network = order.network
        scale = self.problem.graded.scale
        lowest = -least_on_paths(network.graph, used, -values, forward=False)
        highest = least_on_paths(network.graph, used, values, forward=True)
        filled = np.maximum(lowest, np.minimum(highest, fill))
        idle = np.empty(0, np.intp) if network.idle is None else network.idle
        published = (scale.nearest(np.delete(each, idle)) for each in (filled, lowest))
        return NodeLevels(network.published.bare(), scale, *published)
