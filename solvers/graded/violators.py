"""The pairs of points whose means are against the order.

Whatever the level at which a block is cut, its conflicts are among these pairs. So if they are few,
listing them once is quicker than searching the table in every round.
"""

from dataclasses import dataclass

import numpy as np

from ermopt.instances.arrays import Array, mask_of
from ermopt.instances.errors import TooLargeError
from ermopt.instances.reporting.dominance import Dominance
from ermopt.instances.reporting.order import Flow, Order, TableOrder
from ermopt.solvers.mincut.pseudoflow import (
    Pairs,
    Pseudoflow,
    feasible_amounts,
    maximize,
    spread,
    with_pairs,
)
from ermopt.solvers.mincut.routes import worth_compiling

_MOST_POINTS = 100_000  # with more, the pairs are hardly ever few
_MOST_PAIRS_A_POINT = 25
_STEPS = 100  # of a kernel, for each point


@dataclass(eq=False)
class Violators:
    """Pairs in which the head can reach the tail, but has the lower mean."""

    size: int
    tails: Array
    heads: Array

    @classmethod
    def if_few(cls, order: Order, members: Array, means: Array) -> Violators | None:
        """List those among some of a table's points."""
        count = len(members)
        if not isinstance(order, TableOrder) or count > _MOST_POINTS or not worth_compiling(count):
            return None
        ranks = np.unique(means[members], return_inverse=True)[1]
        points = np.column_stack([order.points.take(members, 0), -ranks])
        higher = np.flatnonzero(ranks > 0)
        lower = np.flatnonzero(ranks < ranks.max())
        queries = points[lower]
        queries[:, -1] -= 1
        try:
            index = Dominance(points[higher], order.encoding.fixed)
            heads, tails = index.pairs(queries, "", _MOST_PAIRS_A_POINT * count)
        except TooLargeError:
            return None
        return cls(len(order), members[higher[tails]], members[lower[heads]])

    @property
    def involved(self) -> Array:
        """The points that are in some pair. Every other is best left at its own mean."""
        return np.flatnonzero(mask_of(np.append(self.tails, self.heads), self.size))

    def cut(self, members: Array, net: Array, blocks: Array) -> tuple[Array, Flow]:
        """Cut each block of some points. Pairs that are no longer within a block are dropped."""
        block_of = np.full(self.size, -1)
        block_of[members] = blocks
        own = block_of[self.tails]
        inside = np.flatnonzero((own >= 0) & (own == block_of[self.heads]))
        self.tails = self.tails[inside]
        self.heads = self.heads[inside]

        places = np.argsort(net <= 0, kind="stable")  # a pseudoflow has its positives first
        flow = Pseudoflow.empty(net[places])
        number = np.empty(self.size, np.int32)
        number[members[places]] = np.arange(len(members))
        tails, heads = number[self.tails], number[self.heads]
        conflicts = np.flatnonzero((tails < flow.positives) & (heads >= flow.positives))
        work = _STEPS * len(net)
        pairs = with_pairs.sized(work)(Pairs.empty(len(net)), tails[conflicts], heads[conflicts])
        maximize.sized(work)(flow, pairs, np.ones(len(net), bool))
        reached = np.zeros(len(net), bool)
        unspent = np.flatnonzero(flow.excess > 0).astype(np.int32)
        spread.sized(work)(flow, pairs, True, unspent, reached)

        children, parents = flow.pairs()
        ends = places[np.minimum(children, parents)], places[np.maximum(children, parents)]
        found = Flow(*ends, feasible_amounts.sized(work)(flow)[children])
        return mask_of(places[reached], len(net)), found.select(found.amounts > 0)
