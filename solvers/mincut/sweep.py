"""The minimum cut on one or two axes, where a greedy pass finds a maximum flow.

From right to left, each positive point takes the lowest negative points that it conflicts with.
Those that it leaves are higher, so they serve every later point that the taken ones would have.
"""

import numpy as np

from ermopt.instances.arrays import Array
from ermopt.instances.compiled.kernels import Kernel
from ermopt.instances.reporting.boxtree import (
    CodedPoints,
    Forest,
    Scratch,
    build,
    collect,
    remove,
    scratch,
)
from ermopt.solvers.mincut.greedy import pair_off
from ermopt.solvers.mincut.pseudoflow import Pseudoflow, visit, visit_along_flow

MOST_AXES = 2
_AT_A_TIME = 64


def sweep(coded: CodedPoints, flow: Pseudoflow) -> Array:
    """Fill an empty flow, and return the points that an excess can then reach.

    The positives come first and then the negatives, each by block and in order of the last axis.
    """
    leftward = np.argsort(-coded.points[: flow.positives, 0])
    pair_off(coded, flow, leftward, build(coded, np.flatnonzero(flow.excess < 0), above=True), 1)
    negatives = build(coded, np.arange(flow.positives, len(flow.excess)), above=True)
    reach = _reached.sized(200 * len(flow.excess))
    return reach(coded, flow, negatives, scratch(negatives, _AT_A_TIME))


@Kernel
def _reached(coded: CodedPoints, flow: Pseudoflow, negatives: Forest, space: Scratch) -> Array:
    seen = np.zeros(len(flow.excess), np.bool_)
    stack = np.empty(len(seen), np.int32)
    depth = 0
    for root in range(flow.positives):
        if flow.excess[root] > 0:
            depth = visit(seen, stack, depth, root)
    while depth:
        count = collect(negatives, coded, stack[depth - 1], space)
        if count < len(space.slots):  # it has no more partners
            depth -= 1
        for slot in space.slots[:count]:
            remove(negatives, slot)
            seen[~negatives.links[slot]] = True
            depth = visit_along_flow(flow, seen, stack, depth, ~negatives.links[slot])
    return seen
