"""Pricing the upward-closed sets under linear limits: one minimum cut, in integers."""

from functools import cache, partial

import numpy as np

from ermopt.formulations.certificates.priced_flow import PricedFlow
from ermopt.formulations.evidence import Certificate
from ermopt.formulations.models.closure import Closure
from ermopt.formulations.problems.candidates import Prices
from ermopt.formulations.problems.restrictions import Restrictions
from ermopt.formulations.programs.plain import selecting
from ermopt.instances.arrays import Array, mask_of
from ermopt.solvers.interface import Clock
from ermopt.solvers.mincut.routes import related_cuts
from ermopt.solvers.mixtures.generation import Column
from ermopt.solvers.mixtures.pricing import Lagrangian, PoolPricer


class CutPricer(PoolPricer):
    """The rules of a minimum cut.

    Attributes
    ----------
    sets : dict
        The points that each column accepts, by the bytes of its outcomes.
    """

    def __init__(self, restrictions: Restrictions, clock: Clock) -> None:
        super().__init__(restrictions, clock)
        self.closure = Closure.of(self.problem)
        order = self.closure.order
        self.to_points = selecting(order.point, self.problem.eligible, len(order))
        self.sets: dict[bytes, Array] = {}
        self._cut = related_cuts(order)
        self._last: PricedFlow | None = None
        self._last_for = restrictions
        self.add([self.column_of(order.above(mask_of(self.closure.required, len(order))))])

    def column_of(self, accepted: Array) -> Column:
        """Return the column of a set of points."""
        outcomes = self.to_points @ accepted > 0
        self.sets[outcomes.tobytes()] = accepted
        return Column(outcomes, cache(partial(self.closure.exact_rule, accepted)))

    def _look_for_cheapest(self, lagrangian: Lagrangian) -> None:
        closure = self.closure
        order = self.closure.order
        weights = self.closure.weights
        costs = self.restrictions.rows.matrix.T @ lagrangian.duals @ self.to_points
        if lagrangian.with_errors:
            costs -= weights.net / weights.scale
        # A forced point outweighs all others, and the sum of them all must not overflow.
        room = min(2**50, 2**59 // (1 + len(closure.required) + len(closure.barred)))
        unit = float(np.abs(costs).sum() or 1) / room
        net = np.rint(-costs / unit).astype(np.int64)
        net[closure.required], net[closure.barred] = 2 * room, -2 * room
        accepted, flow = self._cut(net)
        self._last = PricedFlow(lagrangian.duals, flow.named(order), unit, lagrangian.with_errors)
        self._last_for = self.restrictions
        self.add([self.column_of(accepted)])

    def proof(self, prices: Prices) -> Certificate:
        lagrangian = self.lagrangian(prices)
        if not self._was_last(lagrangian):
            self._look_for_cheapest(lagrangian)
        assert self._last is not None
        return self._last

    def _was_last(self, lagrangian: Lagrangian) -> bool:
        if self._last is None or self._last_for is not lagrangian.restrictions:
            return False
        same_rows = np.array_equal(self._last.prices, lagrangian.duals)
        return same_rows and self._last.with_errors == lagrangian.with_errors
