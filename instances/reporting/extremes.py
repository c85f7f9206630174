"""The greatest value that each point can reach, and the least that can reach it."""

import numpy as np

from ermopt.instances.arrays import Array
from ermopt.instances.reporting.dominance import Dominance
from ermopt.instances.reporting.graph import Graph


class GreatestBelow:
    """Points with values. Negate both, and the queries, to find the least value above.

    A value's rank is one more coordinate, so one index can say if any point below a query passes
    a given rank.
    """

    def __init__(self, points: Array, values: Array, fixed: int) -> None:
        self._levels, self._ranks = np.unique(values, return_inverse=True)
        self._index = Dominance(np.column_stack([points, -self._ranks]), fixed)

    def of(self, queries: Array, known: Array) -> Array:
        """Return the greatest value at or below each query; -inf if there is none.

        `known` holds a point that is equal to each query, or -1. Its value is most often the
        answer, so the first probe is just above it.
        """
        low = np.append(self._ranks, -1)[known]
        high = np.full(len(queries), len(self._levels) - 1)
        probe = np.where(known >= 0, low + 1, (low + high + 1) // 2)
        while len(open_ := np.flatnonzero(low < high)):
            passed = self._index.any(np.column_stack([queries.take(open_, 0), -probe[open_]]))
            low[open_[passed]] = probe[open_[passed]]
            high[open_[~passed]] = probe[open_[~passed]] - 1
            probe = (low + high + 1) // 2
        return np.append(self._levels, -np.inf).take(low)


def least_on_paths(graph: Graph, seeds: Array, values: Array, forward: bool) -> Array:
    """For each node, return the least value of a seed that it can reach; inf if there is none.

    With `forward`, that of a seed that can reach it.
    """
    from scipy import sparse
    from scipy.sparse.csgraph import dijkstra

    # One more node leads to every seed, and a step in rank is longer than any path.
    size = len(graph)
    levels, ranks = np.unique(values, return_inverse=True)
    ends = (graph.sources, graph.targets) if forward else (graph.targets, graph.sources)
    here = np.append(ends[0], np.full(len(seeds), size))
    there = np.append(ends[1], seeds)
    edges = sparse.csr_array((np.ones(len(here), bool), (here, there)), (size + 1, size + 1))
    lengths = edges.astype(float)
    rank_of = np.zeros(size)
    rank_of[seeds] = ranks
    from_start = slice(lengths.indptr[size], None)
    lengths.data[from_start] = (rank_of[lengths.indices[from_start]] + 1) * size
    distances = np.minimum(dijkstra(lengths, indices=size)[:size], (len(levels) + 1) * size)
    return np.asarray(np.append(levels, np.inf)[distances.astype(np.int64) // size - 1])
