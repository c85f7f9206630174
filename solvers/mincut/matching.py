"""Minimum cuts on a table, as a weighted matching of conflicts that are never all listed.

A greedy pass matches nearly everything. Then each round finds a maximum flow on the pairs listed
so far, and lists some conflicts that cross its cut. When none does, the cut is the table's own.
"""

from functools import partial

import numpy as np

from ermopt.instances.arrays import Array
from ermopt.instances.compiled.kernels import in_parallel
from ermopt.instances.reporting.boxtree import CodedPoints
from ermopt.instances.reporting.order import Flow, Order, TableOrder
from ermopt.solvers.interface import Clock
from ermopt.solvers.mincut import sweep
from ermopt.solvers.mincut.crossings import LOG, Crossings
from ermopt.solvers.mincut.greedy import fill_greedily
from ermopt.solvers.mincut.parts import arranged, free_axes, parts_of
from ermopt.solvers.mincut.pseudoflow import (
    Pairs,
    Pseudoflow,
    maximize,
    return_excess,
    spread,
    with_pairs,
)

_DOMINANT = 2 / 3  # a part with this share of the points has all the cores to itself
_STEPS = 20  # of a kernel, for each point


def cut(order: Order, net: Array, clock: Clock, blocks: Array | None = None) -> tuple[Array, Flow]:
    """Return the least upward-closed set of greatest net weight, and a flow that proves it.

    With `blocks`, each block is a problem of its own.
    """
    assert isinstance(order, TableOrder)
    points, blocks = free_axes(order, blocks)
    positive = net > 0
    accepted = positive.copy()  # which is right for a point in no conflict
    parts = parts_of(blocks, positive)
    clock.built()

    def match(part: Array) -> Flow:
        own_points = points if len(part) == len(points) else points.take(part, 0)
        coded, places = arranged(own_points, blocks[part], positive[part])
        ids = part[places]
        accepted[ids], flow = _matched(coded, net[ids])
        return Flow(ids[flow.tails], ids[flow.heads], flow.amounts)

    flows = []
    if parts and len(parts[0]) > _DOMINANT * sum(map(len, parts)):
        flows.append(match(parts.pop(0)))
    return accepted, Flow.joined(*flows, *in_parallel(match, parts))


def _matched(coded: CodedPoints, net: Array) -> tuple[Array, Flow]:
    """Return the points that an unspent positive can reach, and a maximum flow."""
    if not len(net):
        return np.zeros(0, bool), Flow.joined()
    flow = Pseudoflow.empty(net)
    if coded.points.shape[1] <= sweep.MOST_AXES:
        source = sweep.sweep(coded, flow)
    else:
        source = _in_rounds(coded, net, flow)
    children, parents = flow.pairs()
    tails, heads = np.minimum(children, parents), np.maximum(children, parents)
    amounts = flow.amount[children]
    return source, Flow(tails, heads, amounts).select(amounts > 0)


def _in_rounds(coded: CodedPoints, net: Array, flow: Pseudoflow) -> Array:
    """Fill an empty flow, and return the points that an excess can then reach."""
    work = _STEPS * len(net)
    fill_greedily(coded, flow)
    pairs = with_pairs.sized(work)(Pairs.empty(len(net)), *flow.pairs())
    source, sink = _sides(flow, pairs)
    # The greedy pass leaves no conflict between two points that both have weight to spare.
    crossings = Crossings(coded, net, unchecked=flow.excess == 0)
    while True:
        tails, heads = crossings.find(source, sink)
        if not source[tails].any():
            return_excess.sized(work)(flow)
            return source
        pairs = with_pairs.sized(work)(pairs, tails, heads)
        mark = partial(spread.sized(work), flow, pairs)
        mark(False, tails.compress(sink[heads]), sink)
        if (source & sink).any():
            maximize.sized(work)(flow, pairs, sink)
            source, sink = _sides(flow, pairs)
        else:
            mark(True, heads.compress(source[tails]), source)


def _sides(flow: Pseudoflow, pairs: Pairs) -> list[Array]:
    """Mark the points that an excess can reach, and those that can reach a deficit."""
    size = len(flow.excess)

    def reached(forward: bool) -> Array:
        roots = np.flatnonzero(flow.excess > 0 if forward else flow.excess < 0)
        seen = np.zeros(size, bool)
        spread.sized(_STEPS * size)(flow, pairs, forward, roots.astype(np.int32), seen)
        return seen

    return in_parallel(reached, (True, False), size)
