"""The programs for amounts: a QP for the squared loss, and an LP for the others."""

from dataclasses import replace

import numpy as np

from ermopt.formulations.certificates.amount_flow import AmountFlow
from ermopt.formulations.classifiers.classifier import Classifier
from ermopt.formulations.models.placement import Placement
from ermopt.formulations.problems.losses import AmountLoss, QuantileLoss
from ermopt.formulations.problems.problem import Problem
from ermopt.formulations.programs.builder import MAX_NONZEROS, Builder
from ermopt.formulations.programs.plain import as_plain, selecting
from ermopt.formulations.programs.program import Program
from ermopt.instances.arrays import Array
from ermopt.instances.reporting.order import Flow

_MOST_UNITS = 2.0**56  # on one pair; an interior point's duals can be far more round a cycle


def amount_program(problem: Problem, standardised: bool = False) -> Program:
    r"""State the program. In each pair, the head is next above the tail.

    .. math:: \min \sum_i w_i (y_i - f_i)^2 \quad \text{with} \quad f_{tail} \le f_{head}

    For a quantile q, the objective is :math:`\sum_i w_i ((1 - q)(f_i - y_i) + s_i)`, with the
    shortfalls :math:`s_i \ge y_i - f_i` and :math:`s_i \ge 0`. If `standardised`, the variables
    are amounts less the best constant, over their mean distance from it.
    """
    placement = Placement.of(problem)
    loss = problem.loss
    builder = Builder()
    assert isinstance(loss, AmountLoss)
    order = placement.order
    members = placement.members
    size = len(placement.members)
    tails, heads = order.part(members).covers("use the auto solver", MAX_NONZEROS // 2)
    variable = np.searchsorted(members, order.point).clip(max=size - 1)
    own = variable[placement.rows]
    weights = loss.weights[placement.rows]

    centre = loss.best_constant if standardised else 0.0
    distance = float(np.average(np.abs(loss.targets - centre), weights=loss.weights))
    spread = (distance or 1.0) if standardised else 1.0
    y = (loss.targets[placement.rows] - centre) / spread
    least, greatest = ((end - centre) / spread for end in (loss.scale.least, loss.scale.greatest))
    by_point = np.bincount(own, weights, size)
    if isinstance(loss, QuantileLoss):
        worth, squares = spread, None
        builder.variables("amount", loss.over * by_point, least, greatest)
        short = builder.variables("shortfall", (loss.under + loss.over) * weights, 0, y - least)
        offset = -loss.over * float(weights @ y)
    else:
        worth = spread**2
        squares = by_point
        builder.variables("amount", -2 * np.bincount(own, weights * y, size), least, greatest)
        offset = float(weights @ y**2)
    pairs = np.arange(len(tails))
    in_order = builder.rows(np.zeros(len(pairs)), (pairs, tails, 1), (pairs, heads, -1))
    if isinstance(loss, QuantileLoss):
        rows = np.arange(len(y))
        builder.rows(-y, (rows, own, -1), (rows, short, -1))

    def decode(x: Array) -> Classifier:
        levels = np.zeros(len(order))
        levels[members] = centre + spread * x[:size]
        return placement.rule(levels)

    def certify(duals: Array) -> AmountFlow:
        units = -np.nan_to_num(duals[in_order]) * (worth / spread / loss.unit)
        amounts = np.rint(np.clip(units, 0, _MOST_UNITS)).astype(np.int64)
        flow = Flow(members[tails], members[heads], amounts)
        return AmountFlow(flow.select(amounts > 0).named(order), loss.unit)

    program = as_plain(
        builder,
        selecting(variable, problem.eligible, builder.width),
        decode,
        squares=squares,
        offset=offset + placement.lost / worth,
        total=problem.sample.total / worth,
        certify=certify,
    )
    return replace(program, outcomes=None, decode=decode) if standardised else program
