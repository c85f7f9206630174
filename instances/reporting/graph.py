"""A reporting structure given as an explicit graph."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ermopt.instances.arrays import Array, frozen, mask_of
from ermopt.instances.errors import InputError, TooLargeError
from ermopt.instances.tables.columns import Column
from ermopt.instances.tables.levels import Levels
from ermopt.instances.tables.table import Table

MAX_PREDICATE_SPACE = 10_000


@dataclass(frozen=True, eq=False, init=False)
class Graph:
    """Who can report what. Everyone can also report the truth.

    Parameters
    ----------
    edges : pairs, table, SciPy sparse matrix or NetworkX graph
        An edge (u, v) lets a person at u report v. Give a list or array of pairs, a table with
        columns ``from`` and ``to``, a sparse adjacency matrix, or a NetworkX graph, whose edges
        go both ways if it is undirected.
    targets : array, optional
        If given, `edges` holds each edge's u and this its v.
    nodes : sequence, optional
        More nodes; for a matrix, the names of its rows, by default 0, 1, ...

    Attributes
    ----------
    nodes : Levels
        The nodes in sorted order. `sources` and `targets` hold positions in it.

    References
    ----------
    Zhang and Conitzer, *Incentive-Aware PAC Learning*, Section 2.2.

    Examples
    --------
    >>> ermopt.Graph([("x1", "x2"), ("x2", "x3")])
    Graph(3 nodes, 2 edges)
    """

    nodes: Levels
    sources: Array
    targets: Array

    def __init__(self, edges: Any, targets: Any = None, *, nodes: Any = None) -> None:
        if hasattr(edges, "to_directed"):
            nodes = [*edges.nodes, *([] if nodes is None else nodes)]
            edges = list(edges.to_directed(as_view=True).edges())
        if hasattr(edges, "tocoo"):
            names = _row_names(edges.shape, nodes)
            levels = Levels.of(names)
            ends = [levels.find(names)[end] for end in edges.nonzero()]
        elif nodes is None and (numbered := _dense_numbers(edges, targets)):
            levels, ends = numbered
        else:
            columns = _ends(edges, targets)
            levels = Levels.of(*columns, _node_column(() if nodes is None else nodes))
            ends = [levels.find(column) for column in columns]
        self._assign(levels, *ends)

    @classmethod
    def from_costs(cls, costs: Any, budget: float, nodes: Any = None) -> Graph:
        """Let u report v if ``costs[u, v] <= budget``."""
        try:
            matrix = np.asarray(costs, dtype=float)
            budget = float(budget)
        except TypeError, ValueError:
            raise InputError(
                "The costs or the budget are not numbers; give a matrix and a number."
            ) from None
        if not (matrix >= 0).all() or not budget >= 0:
            raise InputError("A cost or the budget is negative or NaN; use numbers from 0 to inf.")
        names = _row_names(matrix.shape, nodes)
        sources, targets = np.nonzero((matrix <= budget) & (matrix < np.inf))
        levels = Levels.of(names)
        return cls.numbered(levels, levels.find(names)[sources], levels.find(names)[targets])

    @classmethod
    def from_predicate(cls, space: Iterable[Any], can_report: Callable[[Any, Any], bool]) -> Graph:
        """Let u report v if ``can_report(u, v)``, for u and v in a finite space."""
        points = list(space)
        if len(points) > MAX_PREDICATE_SPACE:
            raise TooLargeError(
                f"The space has {len(points):,} points, over the limit of "
                f"{MAX_PREDICATE_SPACE:,} for asking about every pair; list the edges instead."
            )
        allowed = [np.array([can_report(u, v) for v in points], bool) for u in points]
        return cls.from_costs(np.logical_not(allowed), 0, nodes=points)

    @classmethod
    def numbered(cls, nodes: Levels, sources: Array, targets: Array) -> Graph:
        """Make a graph from positions in `nodes`."""
        graph = object.__new__(cls)
        graph._assign(nodes, sources, targets)
        return graph

    def _assign(self, nodes: Levels, *ends: Array) -> None:
        moves = ends[0] != ends[1]
        object.__setattr__(self, "nodes", nodes)
        for name, end in zip(("sources", "targets"), ends, strict=True):
            object.__setattr__(self, name, frozen(end[moves].astype(np.int32, copy=False)))

    def __len__(self) -> int:
        return len(self.nodes)

    def __repr__(self) -> str:
        return f"Graph({len(self):,} nodes, {len(self.sources):,} edges)"

    @cached_property
    def steps(self) -> Any:
        """The relation as a sparse boolean matrix, with the truth on its diagonal."""
        from scipy import sparse

        truth = np.arange(len(self), dtype=np.int32)
        ends = np.concatenate([self.sources, truth]), np.concatenate([self.targets, truth])
        return sparse.csr_array((np.ones(len(ends[0]), bool), ends), shape=(len(self),) * 2)

    def shortcut(self) -> tuple[int, int, int] | None:
        """Find u, v, w with edges u -> v -> w but no edge u -> w; None if it is transitive."""
        start, rows = 0, 16
        while start < len(self):
            block = self.steps[start : start + rows]
            beyond = ((block @ self.steps) > block).tocoo()
            if beyond.nnz:
                u = start + int(beyond.row[0])
                w = int(beyond.col[0])
                via = self.steps[[u]].multiply(self.steps[:, [w]].T).nonzero()[1]
                return u, int(via[0]), w
            start = start + rows
            rows = min(2 * rows, 2048)
        return None

    def reaching(self, seeds: Array, forward: bool = False) -> Array:
        """Mark the nodes with a path to a seed, or with `forward`, from one."""
        from scipy import sparse
        from scipy.sparse.csgraph import breadth_first_order

        size = len(self)
        starts = np.flatnonzero(seeds)
        here, there = (self.sources, self.targets) if forward else (self.targets, self.sources)
        new = ~seeds[there]
        ends = np.append(here[new], np.full(len(starts), size)), np.append(there[new], starts)
        matrix = sparse.csr_array((np.ones(len(ends[0])), ends), shape=(size + 1, size + 1))
        return mask_of(breadth_first_order(matrix, size, return_predecessors=False), size + 1)[:-1]


def check_nodes(column: Column) -> None:
    """Refuse a column that does not name one node in every cell."""
    column.refuse(column.blank, "is not a node; fill it in or remove the row.")
    column.refuse_clash()


def _row_names(shape: tuple[int, ...], nodes: Any) -> Column:
    if len(shape) != 2 or shape[0] != shape[1]:
        raise InputError(f"The matrix has shape {shape}; give a row and a column to each node.")
    names = _node_column(np.arange(shape[0]) if nodes is None else nodes)
    if not len(names) == len(Levels.of(names)) == shape[0]:
        raise InputError(f"The matrix has {shape[0]} rows; give as many nodes, all different.")
    return names


def _dense_numbers(edges: Any, targets: Any) -> tuple[Levels, list[Array]] | None:
    """Number the ends of edges without sorting, if they are arrays of small whole numbers."""
    ends = (
        list(edges.T)
        if targets is None
        and getattr(edges, "shape", ())[1:] == (2,)
        and isinstance(edges, np.ndarray)
        else [edges, targets]
    )
    if not all(
        isinstance(end, np.ndarray) and end.dtype.kind == "i" and end.shape == (len(ends[0]),)
        for end in ends
    ):
        return None
    size = max(end.max(initial=0) for end in ends) + 1
    if min(end.min(initial=0) for end in ends) < 0 or size > 4 * len(ends[0]):
        return None
    used = mask_of(ends[0], size) | mask_of(ends[1], size)
    if not used.all():
        ends = [(np.cumsum(used, dtype=np.int32) - 1).take(end) for end in ends]
    return Levels(np.flatnonzero(used).astype(float)), ends


def _ends(edges: Any, targets: Any) -> list[Column]:
    if targets is not None:
        edges = {"from": edges, "to": targets}
    elif not isinstance(edges, Table | Mapping | np.ndarray) and not hasattr(edges, "columns"):
        pairs = list(edges) if isinstance(edges, Iterable) else [edges]
        if not all(hasattr(p, "__len__") and not isinstance(p, str) and len(p) == 2 for p in pairs):
            raise InputError("An edge is not a pair; give each as (from, to).")
        edges = {"from": [u for u, _ in pairs], "to": [v for _, v in pairs]}
    columns = Table.of(edges).select(["from", "to"])
    for column in columns:
        check_nodes(column)
    return columns


def _node_column(nodes: Any) -> Column:
    return Column.of(nodes if isinstance(nodes, np.ndarray) else list(nodes), "nodes")
