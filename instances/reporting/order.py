"""Who can reach whom by any chain of reports: the order that incentive compatibility respects.

An implication (tail, head) says that the head can reach the tail, so accepting the tail means
accepting the head.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ermopt.instances.arrays import Array, positions
from ermopt.instances.errors import TooLargeError
from ermopt.instances.reporting.binding import Relation
from ermopt.instances.reporting.covers import covering_pairs
from ermopt.instances.reporting.dominance import Dominance
from ermopt.instances.reporting.encoding import Encoding
from ermopt.instances.reporting.graph import Graph
from ermopt.instances.reporting.network import Network
from ermopt.instances.tables.levels import Levels
from ermopt.instances.tables.rows import distinct_rows
from ermopt.instances.tables.table import Table

MAX_CONFLICTS = 50_000_000


class Flow(NamedTuple):
    """Amounts on implications between points."""

    tails: Array
    heads: Array
    amounts: Array

    def named(self, order: Order) -> Flow:
        """Name the points as a certificate does."""
        ids = order.ids
        return Flow(ids[self.tails], ids[self.heads], self.amounts)

    def select(self, keep: Array) -> Flow:
        """Keep the arcs where a mask holds."""
        kept = np.flatnonzero(keep)
        return Flow(self.tails[kept], self.heads[kept], self.amounts[kept])

    def outflow(self, size: int) -> Array:
        """Return what leaves each point, less what enters."""
        balance = np.zeros(size, self.amounts.dtype)
        np.add.at(balance, self.tails, self.amounts)
        np.subtract.at(balance, self.heads, self.amounts)
        return balance

    @classmethod
    def joined(cls, *flows: Flow) -> Flow:
        """Put flows together; with none, the empty flow."""
        empty = (np.empty(0, np.int32), np.empty(0, np.int32), np.empty(0, np.int64))
        return cls(*(np.concatenate(parts) for parts in zip(empty, *flows, strict=True)))


@dataclass(frozen=True, eq=False)
class TableOrder:
    """The distinct rows of a table, ordered by dominance. A certificate names them by row.

    Attributes
    ----------
    point : ndarray
        Each row's point.
    ids : ndarray
        Each point's first row.
    """

    encoding: Encoding
    points: Array
    point: Array
    ids: Array

    def __len__(self) -> int:
        return len(self.points)

    def locate(self, ids: Array) -> Array:
        """Undo `ids`."""
        return self.point.take(ids)

    def implications(
        self, net: Array, blocks: Array | None = None, most: int = MAX_CONFLICTS
    ) -> tuple[Array, Array]:
        """List who can reach a gaining point without being one; within each block, if given."""
        points, fixed = self.within(blocks)
        gains = np.flatnonzero(net > 0)
        losses = np.flatnonzero(net <= 0)
        cure = "use the matching solver, which never lists them"
        index = Dominance(points[losses], fixed, above=True)
        tails, heads = index.pairs(points[gains], cure, most)
        # The index lists them in another order once it is compiled, which would change a flow.
        tails, heads = np.divmod(np.sort(tails.astype(np.int64) * len(net) + heads), len(net))
        return gains[tails], losses[heads]

    def covers(self, cure: str, most: int) -> tuple[Array, Array]:
        """List implications from which all the others follow; refuse if there are over `most`."""
        return covering_pairs(self.points, cure, most)

    def part(self, members: Array) -> TableOrder:
        """Keep some points, for cutting."""
        return replace(self, points=self.points.take(members, 0))

    def within(self, blocks: Array | None) -> tuple[Array, int]:
        """Return coordinates that compare only within blocks, and how many pairs are fixed."""
        if blocks is None:
            return self.points, self.encoding.fixed
        return np.column_stack([blocks, -blocks, self.points]), self.encoding.fixed + 1

    def false_implications(self, tails: Array, heads: Array) -> int:
        """Count the coordinates in which a head falls short of its tail."""
        return int(np.count_nonzero(self.points.take(heads, 0) < self.points.take(tails, 0)))

    def above(self, seeds: Array) -> Array:
        """Mark the points that can reach a seed."""
        return Dominance(self.points.compress(seeds, 0), self.encoding.fixed).any(self.points)

    def below(self, seeds: Array) -> Array:
        """Mark the points that a seed can reach."""
        return Dominance(self.points.compress(seeds, 0), self.encoding.fixed, True).any(self.points)


@dataclass(frozen=True, eq=False)
class GraphOrder:
    """Every node of a graph, seen in the sample or not. A certificate names them by position."""

    network: Network
    point: Array

    def __len__(self) -> int:
        return len(self.network.graph)

    @property
    def ids(self) -> Array:
        """Each point's name in a certificate."""
        return np.arange(len(self))

    def locate(self, ids: Array) -> Array:
        """Undo `ids`."""
        return self.ids[ids]

    def implications(
        self, net: Array, blocks: Array | None = None, most: int = MAX_CONFLICTS
    ) -> tuple[Array, Array]:
        """List the edges, reversed; within each block if there are blocks."""
        tails = self.network.graph.targets
        heads = self.network.graph.sources
        if blocks is None:
            return tails, heads
        inside = np.flatnonzero(blocks[tails] == blocks[heads])
        return tails[inside], heads[inside]

    def covers(self, cure: str, most: int) -> tuple[Array, Array]:
        """List implications from which all the others follow; refuse if there are over `most`."""
        tails = self.network.graph.targets
        heads = self.network.graph.sources
        if len(tails) > most:
            raise TooLargeError(f"{len(tails):,} edges are over the limit of {most:,}; {cure}.")
        return tails, heads

    def part(self, members: Array) -> GraphOrder:
        """Keep some nodes and the edges between them, for cutting."""
        graph = self.network.graph
        position = np.full(len(self), -1, np.int32)
        position[members] = np.arange(len(members))
        sources, targets = position[graph.sources], position[graph.targets]
        inside = (sources >= 0) & (targets >= 0)
        kept = Graph.numbered(Levels(members), sources[inside], targets[inside])
        return replace(self, network=Network(kept, ""))

    def false_implications(self, tails: Array, heads: Array) -> int:
        """Count the pairs that are not reversed edges."""
        graph = self.network.graph
        size = np.int64(len(self))
        edges = graph.sources * size + graph.targets
        pairs = heads * size + tails
        edges.sort()
        pairs.sort()
        return int((positions(edges, pairs) < 0).sum())

    def above(self, seeds: Array) -> Array:
        """Mark the points that can reach a seed."""
        return self.network.graph.reaching(seeds)

    def below(self, seeds: Array) -> Array:
        """Mark the points that a seed can reach."""
        return self.network.graph.reaching(seeds, forward=True)


type Order = TableOrder | GraphOrder


def order_of(relation: Relation, table: Table, chains: bool = True) -> Order:
    """Order the rows of a table by `chains` of reports, or else by their one best report."""
    if isinstance(relation, Network):
        return GraphOrder(relation, relation.nodes(table).astype(np.int64))
    encoding = relation.closure() if chains else relation
    points = encoding.reach_columns(encoding.columns(table) + encoding.own_limits(table))
    first, point = distinct_rows(points)
    distinct = points if len(first) == len(points) else points.take(first, 0)
    return TableOrder(encoding, distinct, point, first)


def unusable_columns(relation: Relation) -> list[str]:
    """Say which columns an IC rule cannot use as they were given."""
    features = relation.features if isinstance(relation, Encoding) else ()
    notes = []
    for name, move in ((f.name, f.move) for f in features):
        if move.down and move.up:
            cause = "can be moved to its better side" if move.better else "can be moved both ways"
            usable = "its sign, and whether" if any(move.percent) else "whether"
            notes.append(f"{name!r} {cause}, so an IC rule can use only {usable} it is blank.")
        if any(move.per_person):
            notes.append(
                f"{name!r} has a limit for each person; an IC rule takes everyone to be "
                "able to move."
            )
    return notes
