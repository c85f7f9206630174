"""Incentive-compatible rules that extend a decision on the sample to the whole space."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ermopt.formulations.classifier import Classifier
from ermopt.formulations.fingerprint import fingerprint
from ermopt.formulations.order import GraphOrder, Order, TableOrder
from ermopt.formulations.stakes import Stakes
from ermopt.formulations.trees import PendingTrees, Trees
from ermopt.instances.arrays import Array
from ermopt.instances.dominance import Dominance
from ermopt.instances.encoding import Encoding
from ermopt.instances.network import Network
from ermopt.instances.reporting import Relation
from ermopt.instances.table import Table


@dataclass(frozen=True, eq=False, repr=False)
class DominanceRule(Classifier):
    r"""An incentive-compatible rule on a table.

    .. math:: f(x) = [x \ge \text{some accepted point}] \lor
              ([x \le \text{no refused point}] \land [\text{fill}(x) > \text{cutoff}])

    Each term can only rise with x, so no report gains anything, whatever the points are.
    """

    encoding: Encoding
    accepted: Array
    refused: Array
    fill: Trees | PendingTrees | None
    cutoff: float = 0.0

    def __post_init__(self) -> None:
        if {self.accepted.shape[1:], self.refused.shape[1:]} != {(len(self.encoding.axes),)}:
            raise ValueError("the rule's points do not match its columns")

    @property
    def columns(self) -> list[str]:
        return self.encoding.names

    @cached_property
    def floor(self) -> Dominance:
        """The accepted points, indexed."""
        return Dominance(self.accepted, self.encoding.fixed)

    @cached_property
    def ceiling(self) -> Dominance:
        """The refused points, indexed."""
        return Dominance(self.refused, self.encoding.fixed, above=True)

    def accepts(self, table: Table) -> Array:
        return self.decide(self.encoding.points(table))

    def decide(self, points: Array) -> Array:
        """Apply the rule to coordinates."""
        accepted = self.floor.any(points)
        if self.fill is not None:
            rest = np.flatnonzero(~accepted)
            undecided = rest[~self.ceiling.any(points.take(rest, 0))]
            if len(undecided):
                accepted[undecided] = self.fill.fitted.scores(points[undecided]) > self.cutoff
        return accepted

    def loopholes(self, relation: Relation) -> int:
        closure = relation.closure() if isinstance(relation, Encoding) else None
        if fingerprint(closure) != fingerprint(self.encoding):
            return 1
        return self.fill.descents(self.encoding.fixed) if isinstance(self.fill, Trees) else 0

    def finished(self) -> "DominanceRule":
        if self.fill is None:
            return replace(self, accepted=self.floor.outermost(), refused=self.refused[:0])
        outermost = self.floor.outermost(), self.ceiling.outermost()
        return DominanceRule(self.encoding, *outermost, self.fill.fitted, self.cutoff)

    def unfilled(self) -> "DominanceRule":
        return replace(self, fill=None)

    def __repr__(self) -> str:
        return f"an incentive-compatible rule on {len(self.columns)} columns"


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

    @property
    def columns(self) -> list[str]:
        return self.nodes.names

    def accepts(self, table: Table) -> Array:
        return np.append(self.accepted, False).take(self.nodes.nodes(table))

    def unfilled(self) -> "NodeRule":
        return NodeRule(self.nodes, self.accepted & ~self.filled, np.zeros_like(self.filled))

    def __repr__(self) -> str:
        return f"accept {self.accepted.sum():,} of {len(self.accepted):,} nodes"


@dataclass(frozen=True, eq=False)
class Extension:
    """Makes whole-space rules from upward-closed sets of an order's points.

    Attributes
    ----------
    binding : ndarray of bool
        The points whose decision the rule must keep.
    """

    order: Order
    stakes: Stakes
    binding: Array

    @cached_property
    def trees(self) -> PendingTrees:
        """The fill for a table, shared by every rule made here."""
        assert isinstance(self.order, TableOrder)
        return PendingTrees(self.order.points, self.stakes, self.order.encoding.fixed)

    def rule(self, accepted: Array, seeds: Array, price: float = 1.0) -> Classifier:
        """Accept the points `accepted`, each of which can reach one of the `seeds`.

        Elsewhere, accept where a positive is more than `price` times as likely as a negative.
        """
        refused = self.binding & ~accepted
        if isinstance(self.order, GraphOrder):
            graph, filled = self.order.network.graph, np.zeros_like(accepted)
            likely = self.stakes.positive.sum() > price * self.stakes.negative.sum()
            if likely and not (accepted | refused).all():
                filled = ~graph.reaching(refused, forward=True) & ~accepted
            return NodeRule(self.order.network.bare(), accepted | filled, filled)
        floor, ceiling = (self.order.points.compress(mask, axis=0) for mask in (seeds, refused))
        cutoff = float(np.log(np.clip(price, 1e-300, 1e300)))
        return DominanceRule(self.order.encoding, floor, ceiling, self.trees, cutoff)
