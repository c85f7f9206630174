"""Minimum cuts on a table, as a weighted matching of conflicts that are never all listed.

A greedy pass matches nearly everything. Then each round finds a maximum flow on the pairs listed
so far, and lists some pairs that cross its cut. When none does, the cut is minimum for all pairs.
Only the points that have changed sides are searched again.
"""

from itertools import pairwise

import numpy as np

from ermopt.instances.arrays import Array
from ermopt.instances.compiled.kernels import in_parallel
from ermopt.instances.reporting.boxtree import CodedPoints, build, search
from ermopt.instances.reporting.grid import Grid, curve_order
from ermopt.instances.reporting.order import Flow, Order, TableOrder
from ermopt.instances.tables.rows import distinct_rows
from ermopt.solvers.interface import Clock
from ermopt.solvers.mincut.greedy import SWEPT_AXES, fill_greedily, pair_off
from ermopt.solvers.mincut.pseudoflow import (
    NONE,
    Pairs,
    Pseudoflow,
    maximize,
    reached,
    return_excess,
    with_pairs,
)

# A point's side: an excess can reach it, or it can reach a deficit, or neither.
_SOURCE, _MIDDLE, _SINK = 0, 1, 2
_PART = 16_384  # small blocks are matched together, in parts of about so many points
_LEAST_FOR_THREADS = 16_384
_FEWEST_PARTNERS, _MOST_PARTNERS = 2, 32  # listed for a point in a round
_SHARE=2
_CROWD = 8  # so many searches that end at one partner, on average, are a crowd
LOG=[]


def cut(order: Order, net: Array, clock: Clock, blocks: Array | None = None) -> tuple[Array, Flow]:
    """Return the least upward-closed set of greatest net weight, and a flow that proves it.

    With `blocks`, each block is a problem of its own.
    """
    assert isinstance(order, TableOrder)
    points, blocks = _free_axes(order, blocks)
    grid = Grid.fit(points)
    accepted = np.zeros(len(net), bool)
    parts = _parts(blocks)
    clock.built()

    def match(part: Array) -> Flow:
        coded, places = _arranged(points if len(parts) == 1 else points.take(part, 0), grid, blocks[part], net[part] > 0)
        ids = part[places]
        accepted[ids], flow = _Matching(coded, net[ids]).solve()
        return Flow(ids[flow.tails], ids[flow.heads], flow.amounts)

    # A part that outweighs the rest uses all the cores itself.
    alone = 1 if 3 * len(parts[0]) > 2 * len(net) else 0
    return accepted, Flow.joined(*map(match, parts[:alone]), *in_parallel(match, parts[alone:]))


def _free_axes(order: TableOrder, blocks: Array | None) -> tuple[Array, Array]:
    """Return the axes that are not fixed, and a number for each set of points that they compare."""
    fixed_axes = 2 * order.encoding.fixed
    keys = order.points[:, :fixed_axes:2]
    if blocks is not None:
        keys = np.column_stack([blocks, keys])
    numbers = distinct_rows(np.ascontiguousarray(keys))[1] if keys.size else np.zeros(len(order), np.int32)
    free = order.points[:, fixed_axes:]
    return np.ascontiguousarray(free) if free.size else np.zeros((len(order), 1)), numbers


def _parts(blocks: Array) -> list[Array]:
    """Share the points into parts of entire blocks, the largest part first."""
    if len(blocks) < 2 * _PART or not blocks.any():
        return [np.arange(len(blocks))]
    sizes = np.bincount(blocks)
    part_of = np.unique((sizes.cumsum() - sizes // 2) // _PART, return_inverse=True)[1]
    parts = _narrow(part_of)[blocks]
    members = np.split(np.argsort(parts, kind="stable"), np.bincount(parts).cumsum()[:-1])
    return sorted(members, key=len, reverse=True)


def _narrow(numbers: Array) -> Array:
    """Store numbers in the fewest bytes, since NumPy sorts one or two by radix."""
    return numbers.astype(np.min_scalar_type(numbers.max()))


def _arranged(points: Array, grid: Grid, blocks: Array, positive: Array) -> tuple[CodedPoints, Array]:
    """Sort points by sign, block and curve. Also return where each one was."""
    codes = grid.codes(points)
    curve = np.argsort(points[:, -1]) if points.shape[1] <= SWEPT_AXES else curve_order(codes, 0)
    blocks = _narrow(blocks - blocks.min())
    block_count = int(blocks.max()) + 1
    if block_count > 1:
        curve = curve[np.argsort(blocks[curve], kind="stable")]
    positive = positive[curve]
    places = np.concatenate([curve.compress(positive), curve.compress(~positive)])
    arrays = points.take(places, 0), codes.take(places, 0), blocks[places].astype(np.int32)
    return CodedPoints(*arrays, block_count), places


class _Matching:
    """The state of a matching between arranged points.

    Attributes
    ----------
    unchecked : ndarray of bool
        Every pair that crosses a cut, from a lesser side to a greater, has an end marked here.
    """

    def __init__(self, coded: CodedPoints, net: Array) -> None:
        self.coded = coded
        self.net = net
        self.flow = Pseudoflow.empty(net)
        fill_greedily(coded, self.flow)
        self.pairs = Pairs.empty(len(net))
        self.work = 20 * len(net)
        self._list([_forest_pairs(self.flow)])
        self.sides = self._sides()
        self.unchecked = self.flow.excess == 0

    def solve(self) -> tuple[Array, Flow]:
        """Return the points that an unspent positive can reach, and the flow."""
        positives = self.flow.positives
        while self._list_crossing_pairs():
            maximize.sized(self.work)(self.flow, self.pairs)
            before, self.sides = self.sides, self._sides()
            self.unchecked[:positives] |= self.sides[:positives] < before[:positives]
            self.unchecked[positives:] |= self.sides[positives:] > before[positives:]
        return_excess.sized(self.work)(self.flow)
        children = np.flatnonzero((self.flow.parent != NONE) & (self.flow.amount > 0))
        parents = self.flow.parent[children]
        tails, heads = np.minimum(children, parents), np.maximum(children, parents)
        return self.sides == _SOURCE, Flow(tails, heads, self.flow.amount[children])

    def _sides(self) -> Array:
        def mark(forward: bool) -> Array:
            return reached.sized(self.work)(self.flow, self.pairs, forward)

        each = in_parallel if len(self.net) >= _LEAST_FOR_THREADS else map
        source, sink = each(mark, (True, False))
        return _MIDDLE - source.view(np.int8) + sink.view(np.int8)

    def _list(self, found: list[tuple[Array, Array]]) -> None:
        ones, others = (np.concatenate(ends, dtype=np.int32) for ends in zip(*found, strict=True))
        self.pairs = with_pairs.sized(self.work)(self.pairs, ones, others)

    def _list_crossing_pairs(self) -> bool:
        """List some pairs that cross the least and the greatest cut, unless the least has none.

        The greatest is not needed for the proof, but with even weights it halves the rounds.
        """
        positives = self.flow.positives
        seekers = np.flatnonzero(self.unchecked)
        most = min(max(len(self.net) // (_SHARE * len(seekers) + 1), _FEWEST_PARTNERS), _MOST_PARTNERS)
        positive, sides = seekers < positives, self.sides[seekers]

        def partners(above: bool, side: int) -> tuple[Array, Array]:
            rows = seekers.compress((positive == above) & (sides == side))
            if not len(rows):
                return rows, rows
            if above:
                others = positives + np.flatnonzero(self.sides[positives:] > side)
            else:
                others = np.flatnonzero(self.sides[:positives] < side)
            return self._partners(rows, others, above, most)

        searches = [(True, _SOURCE), (False, _SINK), (True, _MIDDLE), (False, _MIDDLE)]
        each = in_parallel if len(self.net) >= _LEAST_FOR_THREADS and len(seekers)*8<len(self.net) and 0 else map
        found = list(each(lambda s: partners(*s), searches))
        LOG.append((len(seekers),[len(f[0]) for f in found]))
        if not any((self.sides[ends] == _SOURCE).any() for pair in found for ends in pair):
            return False
        self.unchecked[:] = False
        for rows, _ in found:
            self.unchecked[rows] = True
        self._list(found)
        return True

    def _partners(self, rows: Array, others: Array, above: bool, most: int) -> tuple[Array, Array]:
        """Pair each of `rows` with up to `most` of the `others` that are near it."""
        tree = build(self.coded, others, above)
        found = search(tree, self.coded, rows, most)
        places = np.flatnonzero(found >= 0)
        ones, partners = rows[places // most], found.take(places)
        crowd = rows.compress(found[:, -1] >= 0)
        if len(crowd) > _CROWD * max(most, np.count_nonzero(np.bincount(found[:, 0] + 1))):
            # The same few points are nearest to all, and a round would use up only those.
            shared = Pseudoflow.empty(np.where(self.net == 0, -1, self.net))
            pair_off(self.coded, shared, crowd, tree, 1)
            children, parents = _forest_pairs(shared)
            return np.append(ones, children), np.append(partners, parents)
        return ones, partners


def _forest_pairs(flow: Pseudoflow) -> tuple[Array, Array]:
    children = np.flatnonzero(flow.parent != NONE)
    return children, flow.parent[children]
