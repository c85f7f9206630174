"""The best mixture under side constraints, by column generation over minimum cuts."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from decimal import ROUND_CEILING, ROUND_FLOOR, Context
from math import inf

import numpy as np

from ermopt.formulations.certificates.priced_flow import PricedFlow
from ermopt.formulations.constraints import Limit, Rows
from ermopt.formulations.programs.builder import Builder
from ermopt.formulations.programs.plain import selecting
from ermopt.formulations.programs.program import row_scales
from ermopt.formulations.strategic.closure import Closure
from ermopt.instances.arrays import Array, mask_of
from ermopt.instances.errors import InputError
from ermopt.solvers.backends.highs import run_highs
from ermopt.solvers.interface import Backend, Clock
from ermopt.solvers.mincut.routes import fastest_cut

_MASTER = Backend(
    run_highs, options={"primal_feasibility_tolerance": 1e-9, "dual_feasibility_tolerance": 1e-9}
)
_NO_BREACH = 1e-9  # in people


@dataclass(frozen=True, eq=False)
class Mix:
    """Shares of the sets found so far, and the prices that bound every other mixture.

    Attributes
    ----------
    value : float
        Its errors; or while a feasible one is sought, by how much it breaks the rows.
    """

    shares: Array
    value: float
    proof: PricedFlow
    converged: bool


class ColumnGeneration:
    """Holds the upward-closed sets found so far, which serve any limits on the same problem.

    Attributes
    ----------
    sets : list of ndarray of bool
        By point.
    to_points : scipy.sparse.csr_array
        Turns rows on people into rows on points.
    """

    def __init__(self, closure: Closure, clock: Clock) -> None:
        self.closure, self._clock, order = closure, clock, closure.order
        self.to_points = selecting(order.point, closure.problem.eligible, len(order))
        self.costs = -closure.weights.net / closure.weights.scale
        self.sets = [order.above(mask_of(closure.required, len(order)))]

    def on_points(self, limits: Sequence[Limit]) -> tuple[Rows, Array]:
        """Return the limits' rows on points, and what each was multiplied by."""
        rows = Rows.stacked([limit.rows for limit in limits])
        scales = row_scales(rows.matrix)
        matrix = rows.matrix.multiply(scales[:, None]).tocsr() @ self.to_points
        beyond = abs(matrix) @ np.ones(matrix.shape[1]) + 1  # any limit past this acts the same
        return Rows(matrix, np.clip(rows.limits * scales, -beyond, beyond)), scales

    def conflict(self, limits: Sequence[Limit]) -> PricedFlow | None:
        """Return a proof that no mixture meets some limits, or None once one does."""
        mix = self._generate(limits, with_errors=False)
        return mix.proof if mix.value > _NO_BREACH else None

    def best(self, limits: Sequence[Limit]) -> Mix:
        """Return the best mixture, for limits that have no `conflict`."""
        return self._generate(limits, with_errors=True)

    def nearest_limit(self, limits: Sequence[Limit], k: int) -> float | None:
        """Ease one limit until some mixture meets them all; None if no easing of it is enough."""

        def met(limit: float) -> bool:
            return not self.conflict(
                [*limits[:k], replace(limits[k], limit=limit), *limits[k + 1 :]]
            )

        tight, loose = limits[k].limit, limits[k].loosest
        if not met(loose):
            return None
        for _ in range(30):
            middle = (tight + loose) / 2
            tight, loose = (tight, middle) if met(middle) else (middle, loose)
        outward = ROUND_CEILING if limits[k].at_most else ROUND_FLOOR  # so it holds as printed
        return float(Context(4, outward).create_decimal(repr(loose)))

    def _generate(self, limits: Sequence[Limit], with_errors: bool) -> Mix:
        (rows, scales), costs = self.on_points(limits), self.costs * with_errors
        used = [rows.matrix @ (1.0 * each) for each in self.sets]
        spent = [float(costs @ each) for each in self.sets]
        best_bound, proof = -inf, None
        while True:
            shares, value, prices = _master(spent, used, rows.limits, with_errors)
            priced = costs + rows.matrix.T @ prices
            accepted, found = self._cheapest(priced, prices * scales, with_errors)
            if (bound := priced @ accepted - prices @ rows.limits) > best_bound:
                best_bound, proof = bound, found
            closed = value - best_bound <= 1e-12 * np.abs(priced).sum()
            known = any(np.array_equal(accepted, each) for each in self.sets)
            met = not with_errors and value <= _NO_BREACH
            if closed or known or met or (with_errors and self._clock.left <= 0):
                assert proof is not None
                return Mix(shares, value, proof, bool(closed or known))
            self.sets.append(accepted)
            used.append(rows.matrix @ (1.0 * accepted))
            spent.append(float(costs @ accepted))

    def _cheapest(self, costs: Array, prices: Array, with_errors: bool) -> tuple[Array, PricedFlow]:
        """Find the upward-closed set of least cost, by one cut in whole numbers."""
        closure, order = self.closure, self.closure.order
        # A forced point outweighs all others, and the sum of them all must not overflow.
        room = min(2**50, 2**59 // (1 + len(closure.required) + len(closure.barred)))
        unit = float(np.abs(costs).sum() or 1) / room
        net = np.rint(-costs / unit).astype(np.int64)
        net[closure.required], net[closure.barred] = 2 * room, -2 * room
        accepted, flow = fastest_cut(order)(order, net, Clock(), None)
        return accepted, PricedFlow(prices, flow.named(order), unit, with_errors)


def _master(
    costs: list[float], used: list[Array], limits: Array, with_errors: bool
) -> tuple[Array, float, Array]:
    """Mix the sets found; return their shares, the optimum and the rows' prices."""
    builder, rows = Builder(), np.arange(len(limits))
    shares = builder.variables("share", np.array(costs), upper=2)
    breach = builder.variables("breach", np.ones(len(rows)), upper=0 if with_errors else inf)
    builder.rows(limits, (rows[:, None], shares, np.transpose(used)), (rows, breach, -1))
    builder.rows(np.ones(1), (0, shares, 1), equal=True)
    result = _MASTER.solve(program := builder.program())
    if result.x is None or result.duals is None:
        raise InputError(
            f"HiGHS could not mix the rules ({result.claim}); look for extreme amounts or weights."
        )
    return result.x[shares], float(program.costs @ result.x), np.maximum(-result.duals[:-1], 0)
