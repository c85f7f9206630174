"""The certificate of the best amounts."""

from dataclasses import dataclass

import numpy as np

from ermopt.formulations.certificates.arithmetic import on_points
from ermopt.formulations.evidence import Certificate, Check, Finding
from ermopt.formulations.models.placement import Placement
from ermopt.formulations.problems.losses import AmountLoss
from ermopt.formulations.problems.problem import Problem
from ermopt.formulations.stored.schema import REAL, record, stored
from ermopt.instances.reporting.order import Flow

# NumPy adds in pairs, so a sum of any length is rounded by less than this share of its terms.
_ROUNDING = 128 * np.finfo(float).eps
_MOST_UNITS = 2.0**60  # of all the slopes, so that no sum of them can overflow


@stored("amount_flow", flow=record(Flow), unit=REAL)
@dataclass(frozen=True, eq=False)
class AmountFlow(Certificate):
    r"""Multiples of `unit` on pairs (tail, head) in which the head can reach the tail.

    An IC rule has :math:`f_{tail} \le f_{head}`. So with f between the least and the greatest
    outcome, and any amounts that are not negative,

    .. math:: \text{loss} \ge \sum_p \min_f \big(\ell_p(f) + (\text{out}_p - \text{in}_p) f\big)

    Attributes
    ----------
    flow : Flow
        Tails and heads are rows of a table, or positions among a graph's nodes, joined by an edge.
    """

    flow: Flow
    unit: float

    def suits(self, problem: Problem) -> bool:
        return isinstance(problem.loss, AmountLoss)

    def check(self, problem: Problem) -> Finding:
        placement = problem.once(Placement.of)
        loss = problem.loss
        assert isinstance(loss, AmountLoss)
        flow, invalid = on_points(placement.order, self.flow)
        in_range = self.unit > 0 and loss.steepness / _MOST_UNITS <= self.unit < np.inf
        checks = (
            Check("flow.valid", "the flow runs along possible reports", float(invalid)),
            Check("flow.unit", "the flow's unit is in range", float(not in_range)),
        )
        if invalid or not in_range:
            return Finding(0.0, checks)
        outflow = flow.outflow(len(placement.order))
        amounts, total = loss.take(placement.rows).cheapest(placement.point, outflow, self.unit)
        # The outflows add up to exactly 0, so any constant may be taken from the amounts.
        moved = outflow * self.unit * (amounts - loss.best_constant)
        bound = placement.lost + total + moved.sum()
        bound -= _ROUNDING * (placement.lost + abs(total) + np.abs(moved).sum())
        return Finding(float(bound) / problem.sample.total if np.isfinite(bound) else 0.0, checks)
