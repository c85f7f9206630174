"""The LP for free IC ERM, in which every whole point is a rule."""

import numpy as np

from ermopt.formulations.certificates.flow import FlowCertificate
from ermopt.formulations.classifiers.classifier import Classifier
from ermopt.formulations.classifiers.mixture import Mixture
from ermopt.formulations.models.closure import Closure
from ermopt.formulations.problems.problem import Problem
from ermopt.formulations.programs.builder import MAX_NONZEROS, Builder
from ermopt.formulations.programs.plain import SMALLER_FORM, as_plain, selecting
from ermopt.formulations.programs.program import Program
from ermopt.instances.arrays import Array, mask_of

_SAME_LEVEL = 1e-6


def ic_lp(problem: Problem) -> Program:
    r"""State the LP, whose vertices are whole. In each pair, the head is next above the tail.

    .. math:: \min \sum_i \text{positive}_i (1 - f_i) + \text{negative}_i f_i
              \quad \text{with} \quad f_{tail} \le f_{head},\ 0 \le f \le 1
    """
    closure = Closure.of(problem)
    builder = Builder()
    order = closure.order
    weights = closure.weights
    size = len(closure.order)
    tails, heads = order.covers(SMALLER_FORM, MAX_NONZEROS // 2)
    bounds = mask_of(closure.required, size), ~mask_of(closure.barred, size)
    accept = builder.variables("accept", -weights.net / weights.scale, *bounds)
    rows = np.arange(len(tails))
    builder.rows(np.zeros(len(rows)), (rows, accept[tails], 1), (rows, accept[heads], -1))

    eligible = problem.eligible
    binding = mask_of(order.point[eligible], size)

    def decode(x: Array) -> Classifier:
        cuts, shares = level_sets(x[binding])
        members = tuple(closure.exact_rule(x > cut) for cut in cuts)
        return members[0] if len(members) == 1 else Mixture.of(members, shares, 0, None)

    return as_plain(
        builder,
        selecting(accept[order.point], eligible, size),
        decode,
        offset=weights.cost([]) / weights.scale,
        total=problem.sample.total,
        integral=True,
        rounded=lambda x: 1.0 * order.above(mask_of(best_level_set(x, closure.net), size)),
        certify=lambda duals: FlowCertificate.from_duals(closure, tails, heads, duals),
    )


def level_sets(x: Array) -> tuple[Array, Array]:
    """Return cuts, and the shares in which the sets ``x > cut`` average to x."""
    levels = np.unique(np.clip(np.append(x, [0, 1]), 0, 1))
    steps = np.diff(levels)
    real = steps > _SAME_LEVEL
    return (levels[:-1] + steps / 2)[real], steps[real] / steps[real].sum()


def best_level_set(x: Array, net: Array) -> Array:
    """Round a point, which may be interior: each of its level sets is feasible too."""
    descending = np.argsort(-x, kind="stable")
    gains = np.append(0, np.cumsum(net[descending].astype(float)))
    gains[1:-1][np.diff(x[descending]) > -_SAME_LEVEL] = -np.inf
    return descending[: np.argmax(gains)]
