"""Minimum cuts on a table, as a weighted matching of conflicts that are never listed.

A greedy pass, hardest point first, matches nearly everything. Phases of Dinic's algorithm do the
rest. They start from the positives and the negatives in turn, and whatever a phase cannot reach
is settled for good, so each works on less than the one before.
"""

import numpy as np

from ermopt.instances.arrays import Array
from ermopt.instances.compiled.kernels import CORES, in_parallel
from ermopt.instances.reporting.boxtree import Cloud, plant, scratch, search
from ermopt.instances.reporting.grid import Grid, curve_order
from ermopt.instances.reporting.order import Flow, Order, TableOrder
from ermopt.solvers.interface import Clock
from ermopt.solvers.mincut.augment import Arcs, label_levels, send

POSITIVE, NEGATIVE = 0, 1
_CHOICES = 8  # partners to look at, of which the hardest to match otherwise is taken


def cut(order: Order, net: Array, clock: Clock, blocks: Array | None = None) -> tuple[Array, Flow]:
    """Return the least upward-closed set of greatest net weight, and a flow that proves it.

    With `blocks`, each block is a problem of its own.
    """
    assert isinstance(order, TableOrder)
    points, fixed = order.within(blocks)
    cloud = Cloud(points, Grid.fit(points).codes(points))
    curve = curve_order(cloud.codes, fixed)
    gaining = (net > 0)[curve]
    sides = [curve.compress(gaining), curve.compress(~gaining)]
    fewer = int(len(sides[NEGATIVE]) < len(sides[POSITIVE]))
    for side in (fewer, 1 - fewer):
        before, others = (
            len(sides[side]),
            plant(cloud, sides[1 - side], side == POSITIVE, nearest=False),
        )
        sides[side] = sides[side].compress(search(others, cloud, sides[side], 1)[:, 0] >= 0)
        if 2 * len(sides[side]) > before:  # conflicts are everywhere, so few more would drop out
            break
    clock.built()
    accepted = net > 0

    def match(ids: Array) -> Flow:
        matching = _Matching(Cloud(points.take(ids, 0), cloud.codes.take(ids, 0)), net[ids])
        accepted[ids], flow = matching.solve()
        return Flow(ids[flow.tails], ids[flow.heads], flow.amounts)

    ids = np.concatenate(sides)
    if not fixed or len(ids) < 4096:
        return accepted, match(ids)
    # Points that differ in a fixed column never conflict, so each core can take some of them.
    keys = points[ids, 0]
    shares = np.searchsorted(
        np.unique(np.quantile(keys[::16], np.linspace(0, 1, 4 * CORES + 1), method="lower")), keys
    )
    parts = sorted((ids[shares == share] for share in np.unique(shares)), key=len, reverse=True)
    return accepted, Flow.joined(*in_parallel(match, parts))


class _Matching:
    """The state of a matching between points in curve order, the positives first."""

    def __init__(self, cloud: Cloud, net: Array) -> None:
        self.cloud, self.spare = cloud, np.abs(net)
        self.sides = [np.flatnonzero(net > 0), np.flatnonzero(net <= 0)]
        self.height = np.einsum("ij->i", cloud.codes, dtype=np.int32)
        self.flow = Flow.joined()
        self.work = len(net) * (200 + len(net))

    def solve(self) -> tuple[Array, Flow]:
        """Return the points that an unspent positive can reach, and the flow."""
        size, everyone, settled = len(self.spare), self.sides, []
        out_of_reach = np.zeros(size, bool)
        # Greedy serves the side with less to place; or if that is close, the one in smaller pieces.
        supply, demand = (self.spare[side].sum(dtype=float) for side in everyone)
        close = max(supply, demand) < 2 * min(supply, demand)
        near = int(len(everyone[NEGATIVE]) < len(everyone[POSITIVE]) if close else demand > supply)
        level = np.zeros(size, np.int32)
        while self._send(near, level):
            near = 1 - near
            level = self._levels(near)
            if near == POSITIVE:
                for side in self.sides:
                    out_of_reach[side] = level[side] < 0
            self.sides = [side.compress(level[side] >= 0) for side in self.sides]
            reached = level[self.flow.tails] >= 0
            settled.append(self.flow.select(~reached))
            self.flow = self.flow.select(reached)
        self.flow = Flow.joined(self.flow, *settled)
        self.sides = [side.compress(~out_of_reach[side]) for side in everyone]
        return self._levels(POSITIVE) >= 0, self.flow

    def _arcs(self, near: int, flow: Flow) -> Arcs:
        return Arcs(flow[near], flow[1 - near], flow.amounts)

    def _unspent(self, side: int) -> Array:
        points = self.sides[side]
        return points.compress(self.spare[points] > 0)

    def _levels(self, near: int) -> Array:
        tree = plant(self.cloud, self.sides[1 - near], above=near == POSITIVE)
        roots = self._unspent(near)[:: 1 - 2 * near].copy()  # those with the most partners first
        arcs = self._arcs(near, self.flow)
        return label_levels.sized(self.work)(tree, self.cloud, roots, arcs, scratch(tree, 64))

    def _send(self, near: int, level: Array) -> bool:
        """Run one phase; return False if no point on the far side has anything spare."""
        ends, points = self._unspent(1 - near), self.sides[near]
        if not len(ends) or not len(points):
            return False
        hardness = self.height * (1 - 2 * near)
        ends = ends[np.argsort(level[ends] * np.int64(2**32) + hardness[ends])]
        trees = plant(self.cloud, points, above=near == NEGATIVE, trees=level[points])
        while len(ends):
            used = len(self.flow.amounts)
            room = used + len(points) + len(ends) + 1
            flow = Flow(*(np.concatenate([part, np.empty(room, part.dtype)]) for part in self.flow))
            state = (
                level,
                hardness,
                self.spare,
                self._arcs(near, flow),
                used,
                scratch(trees, _CHOICES),
            )
            used, done = send.sized(self.work)(trees, self.cloud, ends, *state)
            self.flow, ends = flow.select(flow.amounts[:used] > 0), ends[done:]
        return True
