"""Odd-cycle inequalities that a point of the strong relaxation breaks.

`certificates.tree` defines them. Each step between two negatives has a slack at the point, and a
cycle with an odd number of steps of the second kind is broken if its slacks add up to less than 1.
So the broken ones are short paths between two copies of the negatives.
"""

from dataclasses import astuple
from typing import Any, NamedTuple

import numpy as np

from ermopt.formulations.certificates.tree import Inequalities
from ermopt.formulations.classes.free.pair_programs import PairProgram
from ermopt.instances.arrays import Array, runs
from ermopt.solvers.branching.proofs import some_of
from ermopt.solvers.branching.relaxation import Relaxation
from ermopt.solvers.branching.split import fractional

_MOST_SLACK, _PER_STEP = 0.95, 1e-3  # the charge for a step keeps cycles short
_MOST_STEPS = 4_000_000


class _Steps(NamedTuple):
    """Steps as the two pair rows that each joins, with the slack of each."""

    first: Array
    second: Array
    either: Array
    slack: Array


class Cycles:
    """Adds cycles to a relaxation, and keeps `pairs` in step with it."""

    def __init__(self, pairs: PairProgram, relaxation: Relaxation) -> None:
        self.pairs = pairs
        self._relaxation = relaxation
        self._plain = pairs
        shared = pairs.program.matrix[pairs.rows]
        self._count = len(pairs.people)
        self._ways = shared[:, self._count :]
        self._head = shared[:, : self._count].indices
        self._tail = np.unique(pairs.inequalities.tails, return_inverse=True)[1]

    def renew(self, x: Array, duals: Array, add: bool = True) -> int:
        """Drop the cycles that are slack, and add those that x breaks; return how many are new."""
        from scipy import sparse

        program = self._relaxation.program
        start = self.pairs.rows.start
        kept = (duals < 0) | (program.limits - program.matrix @ x < 1e-3)
        kept[: self._plain.rows.stop] = True
        lengths, (first, second, either, _) = self._broken(x if add else 0 * x)
        owner = runs(lengths)[0]
        by_cycle = sparse.csr_array(
            (np.ones(len(owner)), (owner, np.arange(len(owner)))), (len(lengths), len(owner))
        )
        one, other = self._ways[first], self._ways[second]
        both = one.multiply(other)
        ways = both + sparse.diags_array(1.0 * either) @ (one + other - 2 * both)
        heads = sparse.csr_array(
            (-np.ones(len(owner)), (owner, self._head[first])), (len(lengths), self._count)
        )
        matrix = sparse.csr_array(sparse.hstack([heads, by_cycle @ ways]))
        self._relaxation.change_rows(kept, matrix, by_cycle @ either // 2)
        plain = self._plain.inequalities
        new = lengths, plain.tails[first], plain.heads[first], either
        old = astuple(some_of(self.pairs.inequalities, kept[start:]))
        program = self._relaxation.program
        self.pairs = self.pairs._replace(
            program=program,
            rows=slice(start, len(program.limits)),
            inequalities=Inequalities(*map(np.append, old, new, strict=True)),
        )
        return len(lengths)

    def _steps(self, x: Array) -> _Steps:
        """List the steps between fractional negatives that have little slack."""
        from scipy import sparse

        z, y = x[: self._count], x[self._count :]
        loads = self._ways @ y
        rows = np.flatnonzero((loads > 1e-6) & fractional(z)[self._head])
        rows = rows[np.argsort(self._tail[rows], kind="stable")]
        later = (
            np.searchsorted(self._tail[rows], self._tail[rows], "right") - np.arange(len(rows)) - 1
        )
        a, offset = runs(later * (np.cumsum(later) <= _MOST_STEPS))
        if not len(b := a + offset + 1):
            return _Steps(a, b, a > 0, 1.0 * a)
        used = self._ways[rows][:, np.flatnonzero(y > 1e-9)]
        both = (used @ sparse.diags_array(y[y > 1e-9]) @ used.T).tocsr()[a, b]
        first, second = rows[a], rows[b]
        ends = z[self._head[first]] + z[self._head[second]]
        slack = np.append(ends - 2 * both, ends + 1 - 2 * (loads[first] + loads[second] - both))
        steps = _Steps(
            np.tile(first, 2), np.tile(second, 2), np.arange(len(slack)) >= len(a), slack
        )
        return _Steps(*(each[slack < _MOST_SLACK] for each in steps))

    def _broken(self, x: Array) -> tuple[Array, _Steps]:
        """Return the lengths and the steps of some cycles that x breaks."""
        from scipy import sparse

        one_way = self._steps(x)
        other_way = one_way._replace(first=one_way.second, second=one_way.first)
        steps = _Steps(*map(np.append, one_way, other_way, strict=True))
        nodes, ends = np.unique(
            self._head[np.append(steps.first, steps.second)], return_inverse=True
        )
        size, (start, end) = len(nodes), ends.reshape(2, -1)
        # Of the steps of one kind between the same two negatives, only the tightest matters.
        keys = (start * 2 + steps.either) * size + end
        order = np.argsort(steps.slack, kind="stable")
        keys, firsts = np.unique(keys[order], return_index=True)
        best = order[firsts]
        start = start[best]
        end = end[best]
        cross = size * steps.either[best]
        lengths = np.tile(np.maximum(steps.slack[best], 0) + _PER_STEP, 2)
        edges = np.append(start, start + size), np.append(end + cross, end + size - cross)
        graph = sparse.csr_array(
            (lengths, tuple(each.astype(np.int32) for each in edges)), (2 * size, 2 * size)
        )
        paths = _odd_paths(graph, size)
        taken = [
            (path[:-1] % size * 2 + (path[:-1] // size != path[1:] // size)) * size
            + path[1:] % size
            for path in paths
        ]
        chosen = best[np.searchsorted(keys, np.concatenate([keys[:0], *taken]))]
        return np.array(list(map(len, taken)), np.int64), _Steps(*(each[chosen] for each in steps))


def _odd_paths(graph: Any, size: int) -> list[Array]:
    """Find a short path from each node to its copy, unless it lies on a path found already."""
    from scipy.sparse.csgraph import dijkstra

    paths = {}
    covered = np.zeros(size, bool)
    waiting = np.random.default_rng(0).permutation(size)
    while len(waiting := waiting[~covered[waiting]]):
        sources, waiting = np.split(waiting, [32])
        before = dijkstra(graph, indices=sources, return_predecessors=True, limit=_MOST_SLACK)[1]
        for source, earlier in zip(sources.tolist(), before, strict=True):
            path = [source + size]
            while path[-1] != source and path[-1] >= 0:
                path.append(int(earlier[path[-1]]))
            if path[-1] == source and not covered[source]:
                covered[np.array(path) % size] = True
                paths[frozenset(node % size for node in path)] = np.array(path[::-1])
    return list(paths.values())
