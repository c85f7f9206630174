"""The smaller LP for free IC ERM: it has the same optimum, but admits points that are not IC."""

from contextlib import suppress

import numpy as np

from ermopt.formulations.certificates.flow import FlowCertificate
from ermopt.formulations.classes.free.ic_lp import best_level_set
from ermopt.formulations.classifiers.classifier import Classifier
from ermopt.formulations.models.closure import Closure
from ermopt.formulations.problems.problem import Problem
from ermopt.formulations.programs.builder import MAX_NONZEROS, Builder, refuse_if_large
from ermopt.formulations.programs.program import Program
from ermopt.instances.arrays import Array, mask_of
from ermopt.instances.errors import TooLargeError
from ermopt.instances.reporting.order import TableOrder


def conflict_lp(problem: Problem, shortened: bool = False) -> Program:
    r"""State the LP on conflicts alone: the tail gains, and a head that can reach it does not.

    .. math:: \min \sum_i \text{positive}_i (1 - f_i) + \text{negative}_i f_i
              \quad \text{with} \quad f_{tail} \le f_{head},\ 0 \le f \le 1

    If `shortened`, and if it takes fewer rows, conflicts follow from chains of neighbours instead.
    """
    closure = Closure.of(problem)
    weights = closure.weights
    net = closure.net
    size = len(closure.order)
    tails, heads = closure.order.implications(net, most=MAX_NONZEROS // 2)
    refuse_if_large(2 * len(tails), "use the ortools-maxflow solver")
    # A point in no conflict gets what it wants, and needs no variable. One is always kept.
    free = mask_of(np.concatenate([tails, heads, [0]]), size)
    if shortened and isinstance(closure.order, TableOrder) and len(tails) > 4 * free.sum():
        with suppress(TooLargeError):
            points = np.flatnonzero(free)
            tails, heads = points.take(closure.order.part(points).covers("", len(tails)))
    settled = ~free & (net > 0)
    position = np.cumsum(free) - 1

    builder = Builder()
    rows = np.arange(len(tails))
    bounds = mask_of(closure.required, size)[free], ~mask_of(closure.barred, size)[free]
    builder.variables("accept", -weights.net[free] / weights.scale, *bounds)
    builder.rows(np.zeros(len(rows)), (rows, position[tails], 1), (rows, position[heads], -1))

    def decode(x: Array) -> Classifier:
        chosen = mask_of(np.flatnonzero(free)[best_level_set(x, net[free])], size)
        return closure.rule(closure.order.above(settled | (chosen & (net > 0))))

    return builder.program(
        offset=weights.cost(settled) / weights.scale,
        total=problem.sample.total,
        integral=True,
        decode=decode,
        certify=lambda duals: FlowCertificate.from_duals(closure, tails, heads, duals),
    )
