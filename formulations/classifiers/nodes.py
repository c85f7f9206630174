"""An incentive-compatible rule on a graph."""

from dataclasses import dataclass

import numpy as np

from ermopt.formulations.classifiers.advice import Reason
from ermopt.formulations.classifiers.classifier import Classifier
from ermopt.formulations.classifiers.sql.dialects import Dialect
from ermopt.formulations.classifiers.sql.readers import reader_of
from ermopt.formulations.stored.schema import FLAGS, record, require, stored
from ermopt.instances.arrays import Array
from ermopt.instances.reporting.binding import Relation
from ermopt.instances.reporting.features import Feature
from ermopt.instances.reporting.moves import Move
from ermopt.instances.reporting.network import Network
from ermopt.instances.tables.table import Table


@stored("node_rule", nodes=record(Network), accepted=FLAGS, filled=FLAGS)
@dataclass(frozen=True, eq=False, repr=False)
class NodeRule(Classifier):
    """An incentive-compatible rule on a graph. It refuses a node that the graph does not have.

    Attributes
    ----------
    nodes : Network
        The nodes, without their edges.
    filled : ndarray of bool
        The accepted nodes that the sample left undecided.
    """

    nodes: Network
    accepted: Array
    filled: Array

    def __post_init__(self) -> None:
        require(
            len(self.accepted) == len(self.filled) == len(self.nodes.graph),
            "it has not one decision a node",
        )

    @property
    def holds_records(self) -> bool:
        return True

    @property
    def columns(self) -> list[str]:
        return self.nodes.names

    def _predict(self, table: Table) -> Array:
        return np.append(self.accepted, False).take(self.nodes.nodes(table))

    def _sql(self, dialect: Dialect) -> str:
        column = Feature(self.nodes.column, Move(), levels=tuple(self.nodes.graph.nodes))
        accepted = np.flatnonzero(self.accepted)
        return reader_of(dialect, column).where(lambda nodes: np.isin(nodes, accepted))

    def reason(self, person: Table) -> Reason:
        if self.nodes.nodes(person)[0] < 0:
            return Reason(False, "the graph does not have this node")
        if self._predict(person)[0]:
            return Reason(True, "this node is on the approved list")
        return Reason(False, "neither this node nor any it can report is approved")

    def ic_violations(self, relation: Relation) -> int:
        violations = super().ic_violations(relation)
        if self.filled.any():
            violations += self.unfilled().ic_violations(relation)
        return violations

    def unfilled(self) -> NodeRule:
        return NodeRule(self.nodes, self.accepted & ~self.filled, np.zeros_like(self.filled))

    def __repr__(self) -> str:
        return f"accept {self.accepted.sum():,} of {len(self.accepted):,} nodes"
