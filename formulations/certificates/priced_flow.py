"""The certificate of a minimum cut under side constraints."""

from dataclasses import dataclass
from math import ceil, inf

import numpy as np

from ermopt.formulations.certificates.arithmetic import on_points
from ermopt.formulations.evidence import Certificate, Check, Finding
from ermopt.formulations.models.closure import Closure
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
        closure, prices = problem.once(Closure.of), self.prices
        restrictions, weights, size = Restrictions.of(problem), closure.weights, len(closure.order)
        limits = restrictions.limits
        flow, invalid = on_points(closure.order, self.flow)
        count = sum(len(limit.rows.limits) for limit in limits)
        fits = limits and prices.shape == (count,) and (prices >= 0).all() and self.unit > 0
        checks = (
            Check("flow.valid", "the flow runs along possible reports", invalid),
            Check("prices.valid", "each constraint has a price of 0 or more", float(not fits)),
        )
        if invalid or not fits:
            return Finding(0.0, checks)
        rows, worth = restrictions.rows, self.with_errors / weights.scale
        charges = np.bincount(closure.order.point, rows.matrix.T @ prices * problem.eligible, size)
        moved = flow.outflow(size) * self.unit
        refuse, accept = weights.positive * worth, weights.negative * worth + charges + moved
        least = np.minimum(refuse, accept)
        least[closure.required] = accept[closure.required]
        least[closure.barred] = refuse[closure.barred]
        value = least.sum() + weights.lost * worth - prices @ rows.limits
        # No sum here has more terms than this, so none is rounded by more.
        terms = len(problem.sample) + size + count + 8
        priced = (abs(rows.matrix).T @ prices).sum() + prices @ np.abs(rows.limits)
        value -= (
            terms * np.finfo(float).eps * (weights.total * worth + priced + np.abs(moved).sum())
        )
        value -= UNDERFLOW
        if not np.isfinite(value):
            return Finding(0.0, checks)
        if self.with_errors:
            if weights.exact and not problem.randomized:  # one rule errs by whole units
                slack = prices @ rows.allowance()
                value = ceil((value - slack) * weights.scale) / weights.scale
            return Finding(float(value) / problem.sample.total, checks)
        unmet = value > prices @ rows.allowance()
        return Finding(
            inf,
            (*checks, Check("prices.conflict", "nothing meets the constraints", float(not unmet))),
            {"conflict": restrictions.named(prices)},
        )
