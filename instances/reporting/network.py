"""A graph bound to a table."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ermopt.instances.arrays import Array, mask_of
from ermopt.instances.errors import InputError
from ermopt.instances.reporting.graph import Graph, check_nodes
from ermopt.instances.tables.levels import Levels
from ermopt.instances.tables.table import Table


@dataclass(frozen=True, eq=False)
class Network:
    """A graph bound to the column that names each person's node. It mirrors `Encoding`.

    Attributes
    ----------
    idle : ndarray, optional
        The nodes that only rows without weight have. No published rule names them.
    """

    graph: Graph
    column: str
    idle: Array | None = None

    @classmethod
    def fit(cls, graph: Graph, table: Table, counted: Array | None = None) -> Network:
        """Bind a graph. A node that only the sample has joins it, with no edges."""
        if len(table.columns) != 1:
            raise InputError(f"X has {len(table.columns)} columns; a graph needs one, of nodes.")
        column = table.columns[0]
        check_nodes(column)
        if (new := graph.nodes.find(column) < 0).any():
            column.take(new).refuse_lookalikes(*graph.nodes.words)
            old = graph.nodes.column("", np.arange(len(graph)))
            nodes = Levels.of(old, column)
            moved = nodes.find(old)
            graph = Graph.numbered(nodes, moved[graph.sources], moved[graph.targets])
            if counted is not None:
                used = mask_of(np.append(moved, nodes.find(column)[counted]), len(nodes))
                return cls(graph, column.name, None if used.all() else np.flatnonzero(~used))
        return cls(graph, column.name)

    @property
    def names(self) -> list[str]:
        """The name of the one column used."""
        return [self.column]

    @cached_property
    def transitive(self) -> bool:
        """Whether two moves reach no further than one."""
        return self.graph.shortcut() is None

    @property
    def budget(self) -> None:
        """A graph has none: its edges are what people can afford."""
        return None

    @property
    def has_best_reports(self) -> bool:
        """Whether IA ERM is a minimum cut."""
        return self.transitive

    @property
    def everyone(self) -> Array:
        """The `values` of all the nodes."""
        return np.arange(len(self.graph), dtype=float)[:, None]

    @cached_property
    def published(self) -> Network:
        """The same without the idle nodes."""
        if self.idle is None:
            return self
        kept = ~mask_of(self.idle, len(self.graph))
        nodes = self.table(self.everyone[kept]).columns[0]
        position = np.cumsum(kept) - 1
        ends = position[self.graph.sources], position[self.graph.targets]
        return Network(Graph.numbered(Levels.of(nodes), *ends), self.column)

    def same_moves(self, other: object) -> bool:
        """Whether another network has the same edges between the same nodes, idle ones aside."""
        if not isinstance(other, Network):
            return False
        theirs = other.graph
        return any(
            ours.nodes.words == theirs.nodes.words
            and np.array_equal(ours.nodes.numbers, theirs.nodes.numbers)
            and np.array_equal(ours.sources, theirs.sources)
            and np.array_equal(ours.targets, theirs.targets)
            for ours in (self.graph, self.published.graph)
        )

    def bare(self) -> Network:
        """Return the same nodes without edges."""
        none = self.graph.sources[:0]
        return Network(Graph.numbered(self.graph.nodes, none, none), self.column)

    def nodes(self, X: Any) -> Array:
        """Return each row's position among the nodes; -1 if the graph does not have it."""
        table = Table.of(X)
        column = table.columns[0] if len(table.columns) == 1 else table[self.column]
        return self.graph.nodes.match(column)

    def values(self, X: Any) -> Array:
        """Return `nodes` as a matrix of one column."""
        return self.nodes(X).astype(float)[:, None]

    people = values

    def table(self, values: Array) -> Table:
        """Undo `values`."""
        return Table((self.graph.nodes.column(self.column, values[:, 0].astype(np.intp)),))

    def reaches(self, people: Array, reports: Array) -> Array:
        """Return whether each person can make one of `reports`."""
        return self.witness(people, reports) >= 0

    def witness(self, people: Array, reports: Array) -> Array:
        """For each person, return one of `reports` that they can make, or -1."""
        found = np.full(len(self.graph) + 1, -1)
        index = self._index(reports)
        open_ = np.flatnonzero(index[self.graph.targets] >= 0)
        found[self.graph.sources[open_]] = index[self.graph.targets[open_]]
        return np.where(index >= 0, index, found)[people[:, 0].astype(np.intp)]

    def pairs(self, people: Array, reports: Array, cure: str) -> tuple[Array, Array]:
        """List each person with each of `reports` that they can make."""
        who, nodes = self.graph.steps[people[:, 0].astype(np.intp)].nonzero()
        what = self._index(reports)[nodes]
        return who[what >= 0], what[what >= 0]

    def _index(self, reports: Array) -> Array:
        index = np.full(len(self.graph) + 1, -1)
        index[reports[:, 0].astype(np.intp)] = np.arange(len(reports))
        index[-1] = -1  # where unknown nodes land
        return index
