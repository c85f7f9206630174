"""The certificate of a minimum cut under side constraints."""

from dataclasses import dataclass
from math import ceil, inf

import numpy as np

from ermopt.formulations.certificates.arithmetic import EPSILON, least_terms, on_points
from ermopt.formulations.certificates.priced_class import valid_prices
from ermopt.formulations.evidence import Certificate, Check, Finding
from ermopt.formulations.models.closure import Closure
from ermopt.formulations.problems.constraints import Rows
from ermopt.formulations.problems.kinds import CUTS
from ermopt.formulations.problems.problem import Problem
from ermopt.formulations.problems.restrictions import UNDERFLOW, Restrictions
from ermopt.formulations.stored.schema import FLAG, REAL, REALS, record, stored
from ermopt.instances.arrays import Array
from ermopt.instances.reporting.order import Flow


@stored("priced_flow", prices=REALS, flow=record(Flow), unit=REAL, with_errors=FLAG)
@dataclass(frozen=True, eq=False)
class PricedFlow(Certificate):
    r"""Prices :math:`\lambda \ge 0` on the rows :math:`Az \le b`, and a flow in amounts of `unit`.

    Any rule or mixture that meets the rows has, with P and N as in `FlowCertificate`,

    .. math:: \text{errors} \ge \sum_i \min(P_i, N_i + (A^T \lambda)_i + \text{out}_i - \text{in}_i)
              - \lambda^T b

    Unless `with_errors`, P and N are 0, so a sum above 0 shows that nothing meets the rows.
    """

    prices: Array
    flow: Flow
    unit: float
    with_errors: bool = True

    def suits(self, problem: Problem) -> bool:
        return problem.kind in CUTS

    def check(self, problem: Problem) -> Finding:
        closure = problem.once(Closure.of)
        restrictions = Restrictions.of(problem)
        flow, invalid = on_points(closure.order, self.flow)
        flows = Check("flow.valid", "the flow runs along possible reports", invalid)
        priced = valid_prices(restrictions, self.prices, self.with_errors)
        if not 0 < self.unit < inf:
            flows = flows._replace(residual=invalid + 1)
        checks = flows, priced
        if not (flows.holds and priced.holds):
            return Finding(0.0, checks)
        value = self._least_sum(problem, restrictions.rows, flow)
        if not np.isfinite(value):
            return Finding(0.0, checks)
        allowance = self.prices @ restrictions.rows.allowance()
        if not self.with_errors:
            name = "nothing meets the constraints"
            unmet = Check.that(value > allowance, "prices.conflict", name)
            return Finding(inf, (*checks, unmet), {"conflict": restrictions.named(self.prices)})
        weights = closure.weights
        if weights.exact and not problem.randomized:  # one rule errs by whole units
            value = ceil((value - allowance) * weights.scale) / weights.scale
        return Finding(value / problem.sample.total, checks)

    def _least_sum(self, problem: Problem, rows: Rows, flow: Flow) -> float:
        """Return the right side of the formula, less all that rounding can have added."""
        closure = problem.once(Closure.of)
        prices = self.prices
        weights = closure.weights
        points = len(closure.order)
        worth = 1 / weights.scale if self.with_errors else 0.0
        by_row = rows.matrix.T @ prices * problem.eligible
        charges = np.bincount(closure.order.point, by_row, points)
        moved = flow.outflow(points) * self.unit
        refuse = weights.positive * worth
        accept = weights.negative * worth + charges + moved
        value = least_terms(closure, refuse, accept).sum() + weights.lost * worth
        value -= prices @ rows.limits

        # No sum here has more terms than this, so none is rounded by more.
        terms = len(problem.sample) + points + len(prices) + 8
        priced = (abs(rows.matrix).T @ prices).sum() + prices @ np.abs(rows.limits)
        size = weights.total * worth + priced + np.abs(moved).sum()
        return float(value - terms * EPSILON * size - UNDERFLOW)
