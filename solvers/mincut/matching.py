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
from ermopt.solvers.mincut.crossings import Crossings
from ermopt.solvers.mincut.greedy import fill_greedily
from ermopt.solvers.mincut.parts import arranged, free_axes, parts_of
from ermopt.solvers.mincut.pseudoflow import (
    Pairs,
    Pseudoflow,
    feasible_amounts,
    maximize,
    regrow,
    spread,
    with_pairs,
)
from ermopt.solvers.mincut.warm_start import WarmStart

_DOMINANT = 2 / 3  # a part with this share of the points has all the cores to itself
_STEPS = 20  # of a kernel, for each point


def cut(
    order: Order,
    net: Array,
    clock: Clock,
    blocks: Array | None = None,
    start: WarmStart | None = None,
) -> tuple[Array, Flow]:
    """Return the least upward-closed set of greatest net weight, and a flow that proves it.

    With `blocks`, each block is a problem of its own. A `start` is read, and then renewed.
    """
    assert isinstance(order, TableOrder)
    points, blocks = free_axes(order, blocks)
    positive = net > 0
    accepted = positive.copy()  # which is right for a point in no conflict
    parts = parts_of(blocks, positive)
    earlier = Flow.joined() if start is None else start.pairs_for(net, blocks)
    clock.built()

    def match(part: Array) -> Flow:
        own_points = points if len(part) == len(points) else points.take(part, 0)
        coded, places = arranged(own_points, blocks[part], positive[part])
        ids = part[places]
        if not len(ids):
            return Flow.joined()
        accepted[ids], pairs = _matched(coded, net[ids], _among(earlier, ids, len(net)))
        if start is None:
            pairs = pairs.select(pairs.amounts > 0)
        return Flow(ids[pairs.tails], ids[pairs.heads], pairs.amounts)

    found = []
    if parts and len(parts[0]) > _DOMINANT * sum(map(len, parts)):
        found.append(match(parts.pop(0)))
    pairs = Flow.joined(*found, *in_parallel(match, parts))
    if start is None:
        return accepted, pairs
    start.keep(net, pairs)
    return accepted, pairs.select(pairs.amounts > 0)


def _among(pairs: Flow, ids: Array, size: int) -> Flow:
    """Keep the pairs between some of `size` points, and name them by their places in `ids`."""
    if not len(pairs.tails):
        return pairs
    place = np.full(size, -1, np.int32)
    place[ids] = np.arange(len(ids))
    kept = pairs.select(place[pairs.tails] >= 0)
    return Flow(place[kept.tails], place[kept.heads], kept.amounts)


def _matched(coded: CodedPoints, net: Array, known: Flow) -> tuple[Array, Flow]:
    """Return the points that an unspent positive can reach, and a maximum flow.

    The flow has the pairs that were newly listed too, with an amount of 0.
    """
    flow = Pseudoflow.empty(net)
    if coded.points.shape[1] <= sweep.MOST_AXES:
        source = sweep.sweep(coded, flow)
        listed = Flow.joined()
    else:
        source, listed = _in_rounds(coded, net, flow, known)
    children, parents = flow.pairs()
    amounts = feasible_amounts.sized(_STEPS * len(net))(flow)[children]
    carrying = Flow(np.minimum(children, parents), np.maximum(children, parents), amounts)
    return source, Flow.joined(carrying, listed)


def _in_rounds(coded: CodedPoints, net: Array, flow: Pseudoflow, known: Flow) -> tuple[Array, Flow]:
    """Fill an empty flow. Return the points that an excess can then reach, and the new pairs."""
    work = _STEPS * len(net)
    if len(known.tails):
        carrying = known.select(known.amounts > 0)
        regrow.sized(work)(flow, carrying.tails, carrying.heads)
        pairs = with_pairs.sized(work)(Pairs.empty(len(net)), known.tails, known.heads)
        maximize.sized(work)(flow, pairs, np.ones(len(net), bool))
        unchecked = net > 0
    else:
        fill_greedily(coded, flow)
        pairs = with_pairs.sized(work)(Pairs.empty(len(net)), *flow.pairs())
        unchecked = flow.excess == 0  # no conflict is left between two with weight to spare
    source, sink = _sides(flow, pairs)
    crossings = Crossings(coded, net, unchecked)
    listed: list[Flow] = []
    while True:
        tails, heads = crossings.find(source, sink)
        if not source[tails].any():
            return source, Flow.joined(*listed)
        listed.append(Flow(tails, heads, np.broadcast_to(0, len(tails))))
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
