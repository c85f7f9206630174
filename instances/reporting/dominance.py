"""Which points lie below which, in every coordinate at once."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from ermopt.instances.arrays import Array
from ermopt.instances.errors import TooLargeError
from ermopt.instances.reporting import boxtree
from ermopt.instances.reporting.boxtree import CodedPoints, Forest, build, search
from ermopt.instances.reporting.grid import Grid, curve_order
from ermopt.instances.tables.rows import RowSet

# Up to this many comparisons, NumPy is done before numba would have loaded.
SMALL_COMPARISONS = 3e8
MAX_PAIRS = 50_000_000


class Dominance:
    """Points, ready to be compared with queries.

    Parameters
    ----------
    points : ndarray
        One row a point.
    fixed : int
        How many leading pairs of opposite axes stand for fixed columns. It affects speed only.
    above : bool
        A point matches a query if it is at or above it, rather than at or below it.
    """

    def __init__(self, points: Array, fixed: int = 0, above: bool = False) -> None:
        self.points = np.ascontiguousarray(points)
        self.fixed = fixed
        self.above = above

    def find(self, queries: Array) -> Array:
        """Return one matching point for each query, or -1: the same one on every run."""
        return self._find(queries, len(queries) * self.points.size <= SMALL_COMPARISONS)

    def _find(self, queries: Array, small: bool) -> Array:
        if not small:
            found = self._equal(queries)
            if len(rest := np.flatnonzero(found < 0)):
                coded = self._coded(queries if len(rest) == len(queries) else queries.take(rest, 0))
                found[rest] = search(self._tree, coded, np.arange(len(rest)), 1)[:, 0]
            return found
        found = np.full(len(queries), -1)
        for start, matches in self._blocks(queries):
            found[start : start + len(matches)] = np.where(matches.any(1), matches.argmax(1), -1)
        return found

    def any(self, queries: Array) -> Array:
        """Return whether each query has a matching point."""
        return self._find(queries, self._is_small(queries)) >= 0

    def pairs(self, queries: Array, cure: str, most: int = MAX_PAIRS) -> tuple[Array, Array]:
        """List every (query, point) match; refuse with `cure` if there are over `most`."""

        def refuse(count: float) -> None:
            if count > most:
                raise TooLargeError(
                    f"This needs about {count:,.0f} pairs of rows, "
                    f"over the limit of {most:,}; {cure}."
                )

        if len(queries) > 512 and len(queries) * len(self.points) > most:
            few = np.random.default_rng(0).choice(len(queries), 256, replace=False)
            refuse(sum(len(rows) for rows, _ in self.matches(queries[few])) * len(queries) / 256)
        parts = [(np.empty(0, np.intp), np.empty(0, np.intp))]
        count = 0
        for part in self.matches(queries):
            parts.append(part)
            refuse(count := count + len(part[0]))
        rows, points = zip(*parts, strict=True)
        return np.concatenate(rows), np.concatenate(points)

    def matches(self, queries: Array) -> Iterator[tuple[Array, Array]]:
        """Yield (query, point) matches in batches, each query's all in one batch."""
        if self._is_small(queries):
            for start, matches in self._blocks(queries):
                rows, points = np.divmod(np.flatnonzero(matches), len(self.points))
                yield rows + start, points
            return
        coded = self._coded(queries)
        waiting = np.arange(len(queries))
        room = 16
        while len(waiting):  # a query that fills its room is asked again with more
            overfull = []
            for rows in np.array_split(waiting, 1 + len(waiting) * room // 2**23):
                found = search(self._tree, coded, rows, room)
                full = found[:, -1] >= 0
                overfull.append(rows[full])
                found = found[~full]
                yield np.repeat(rows[~full], (found >= 0).sum(1)), found[found >= 0]
            waiting = np.concatenate(overfull)
            room = min(8 * room, len(self.points) + 1)

    def outermost(self) -> Array:
        """Of distinct points, return those that no other point makes redundant."""
        if self._is_small(self.points):
            counts = [matches.sum(1) for _, matches in self._blocks(self.points)]
            return self.points[np.concatenate(counts) == 1] if counts else self.points
        found = search(self._tree, self._coded(self.points), np.arange(len(self.points)), 2)
        return self.points.compress(found[:, 1] < 0, axis=0)

    def _equal(self, queries: Array) -> Array:
        """Find the queries that are points, which a tree is slow at, if there seem to be many."""
        if 16 * len(queries) >= len(self.points):
            rows = self._rows
            if (rows.find(queries[:: 1 + len(queries) // 64]) >= 0).mean() > 0.1:
                return rows.find(queries)
        return np.full(len(queries), -1)

    def _is_small(self, queries: Array) -> bool:
        limit = 20_000 if boxtree.compiled() else SMALL_COMPARISONS
        return len(queries) * self.points.size <= limit

    def _blocks(self, queries: Array) -> Iterator[tuple[int, Array]]:
        if not len(self.points):
            return
        compare = np.greater_equal if self.above else np.less_equal
        axes = np.ascontiguousarray(self.points.T)
        step = 1 + 2**18 // len(self.points)
        for start in range(0, len(queries), step):
            block = queries[start : start + step]
            matches = np.ones((len(block), len(self.points)), bool)
            for k, axis in enumerate(axes):
                matches &= compare(axis, block[:, k, None])
            yield start, matches

    def _coded(self, points: Array) -> CodedPoints:
        points = np.ascontiguousarray(points)
        return CodedPoints(points, self._grid.codes(points), np.zeros(len(points), np.int32), 1)

    @cached_property
    def _rows(self) -> RowSet:
        return RowSet(self.points)

    @cached_property
    def _grid(self) -> Grid:
        return Grid.fit(self.points)

    @cached_property
    def _tree(self) -> Forest:
        coded = self._coded(self.points)
        return build(coded, curve_order(coded.codes, self.fixed), self.above, nearest=False)
