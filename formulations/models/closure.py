"""Free IC ERM, and IA ERM on best reports, as a minimum-weight closure."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ermopt.formulations.classifiers.classifier import Classifier
from ermopt.formulations.classifiers.extension import Extension
from ermopt.formulations.classifiers.listed import ListedRule
from ermopt.formulations.models.enumeration import Best, Unions, refuse_to_enumerate
from ermopt.formulations.models.membership import is_free_rule
from ermopt.formulations.problems.listing import Listing
from ermopt.formulations.problems.objective import Objective
from ermopt.formulations.problems.problem import Problem
from ermopt.formulations.programs.plain import selecting
from ermopt.instances.arrays import Array, Sparse, mask_of
from ermopt.instances.errors import TooLargeError
from ermopt.instances.reporting.order import Order, order_of
from ermopt.instances.weights import Weights


@dataclass(frozen=True, eq=False)
class Closure:
    """Choose the upward-closed set of points of greatest net weight.

    Attributes
    ----------
    order : TableOrder or GraphOrder
        The points: a table's distinct rows, or a graph's nodes.
    weights : Weights
        What it costs to refuse and to accept each, in whole units.
    required, barred : ndarray of int
        The points that must be accepted, and refused.

    References
    ----------
    Zhang and Conitzer, *Incentive-Aware PAC Learning*, Section 4.2 and Appendix C.

    Examples
    --------
    >>> closure = ermopt.Closure.of(ermopt.examples.savings())
    >>> closure.weights.net
    array([-1,  1, -1, -1,  1,  1, -1,  1])
    """

    problem: Problem
    order: Order
    weights: Weights
    required: Array
    barred: Array

    @classmethod
    def of(cls, problem: Problem) -> Closure:
        """Order and weigh a problem's sample."""
        order = order_of(problem.relation, problem.sample.X, problem.compatible_only)
        # The index is a function of the shares of errors, so under gamma each error counts as 1.
        objective = (
            problem.objective if problem.fairness is None else Objective(problem.sample, 1.0, 1.0)
        )
        weights = Weights.of(
            problem.sample, order.point, len(order), objective.units, problem.relation
        )
        return cls(problem, order, weights, *(order.point[rows] for rows in problem.forced))

    @cached_property
    def net(self) -> Array:
        """What accepting each point gains; a forced point outweighs all others."""
        net = self.weights.net.copy()
        net[self.required], net[self.barred] = self.weights.total + 1, -self.weights.total - 1
        return net

    def rule(self, accepted: Array) -> Classifier:
        """Make a rule from an upward-closed set of points, keeping the least that gains as much."""
        if self.problem.responding.observed:
            types = self.problem.types()
            return ListedRule(types.relation, types.values[accepted[self.order.point[types.ids]]])
        return self.extension.rule(accepted, accepted & (self.net > 0))

    def exact_rule(self, accepted: Array) -> Classifier:
        """Make a rule that keeps every row's outcome, even where that gains nothing."""
        seeds = accepted & self._whole_extension.binding
        closed = self.order.above(seeds)
        return (
            self.rule(closed)
            if self.problem.responding.observed
            else self._whole_extension.rule(closed, seeds)
        )

    @cached_property
    def _whole_extension(self) -> Extension:
        binding = mask_of(self.order.point[self.problem.eligible], len(self.order))
        return Extension(self.order, self.weights, binding)

    @cached_property
    def extension(self) -> Extension:
        """What turns a set of points into a rule."""
        return Extension(self.order, self.weights, (self.weights.positive > 0) | (self.net != 0))

    def _upward_sets(self, seeds: Array, relevant: Array) -> tuple[Unions, Callable[[Any], Array]]:
        refuse_to_enumerate(np.count_nonzero(relevant))
        size = len(self.order)
        above = np.reshape([self.order.above(mask_of(s, size)) for s in seeds], (-1, size)) > 0
        unions = Unions(above, relevant)
        return unions, lambda union: np.asarray(above[unions.parts(union)].any(axis=0))

    @cached_property
    def best(self) -> Best:
        """Try every upward-closed set."""
        unions, points = self._upward_sets(np.flatnonzero(self.net > 0), self.net)
        accepted = points(unions.sums(self.net).argmax())
        return Best(self.weights.cost(accepted) / self.weights.scale, self.rule(accepted))

    def contains(self, classifier: Classifier) -> bool:
        """Whether a rule is one of these, if it is incentive compatible; which is checked apart."""
        return is_free_rule(self.problem.relation, classifier)

    def listing(self, eligible: Array, amounts: Sparse) -> Listing:
        """Add up, for each rule, the columns of `amounts` of the `eligible` rows approved."""
        if len(self.required) or len(self.barred):
            raise TooLargeError(
                "With forced rows this class cannot be listed; use the auto solver."
            )
        binding = self._whole_extension.binding
        unions, points = self._upward_sets(np.flatnonzero(binding), binding)
        by_point = (amounts @ selecting(self.order.point, eligible, len(self.order))).toarray()
        sums = np.array([unions.sums(row) for row in by_point], float)
        return Listing(sums, lambda k: self.exact_rule(points(k)))
