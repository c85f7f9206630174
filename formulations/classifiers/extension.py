"""From a decision on the sample to an incentive-compatible rule on the whole space."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ermopt.formulations.classifiers.classifier import Classifier
from ermopt.formulations.classifiers.dominance import DominanceRule
from ermopt.formulations.classifiers.fill import PendingTrees
from ermopt.formulations.classifiers.nodes import NodeRule
from ermopt.instances.arrays import Array
from ermopt.instances.reporting.order import GraphOrder, Order, TableOrder
from ermopt.instances.weights import Weights


@dataclass(frozen=True, eq=False)
class Extension:
    """Makes whole-space rules from upward-closed sets of an order's points.

    Attributes
    ----------
    binding : ndarray of bool
        The points whose decision the rule must keep.
    """

    order: Order
    weights: Weights
    binding: Array

    @cached_property
    def trees(self) -> PendingTrees:
        """The fill for a table, shared by every rule made here."""
        assert isinstance(self.order, TableOrder)
        return PendingTrees(self.order.points, self.weights, self.order.encoding.fixed)

    def rule(self, accepted: Array, seeds: Array, price: float = 1.0) -> Classifier:
        """Accept the points `accepted`, each of which can reach one of the `seeds`.

        Elsewhere, accept where a positive is more than `price` times as likely as a negative.
        """
        refused = self.binding & ~accepted
        if isinstance(self.order, GraphOrder):
            graph = self.order.network.graph
            filled = np.zeros_like(accepted)
            likely = self.weights.positive.sum() > price * self.weights.negative.sum()
            if likely and not (accepted | refused).all():
                filled = ~graph.reaching(refused, forward=True) & ~accepted
            network = self.order.network
            idle = self.order.network.idle
            accepted, filled = (
                mask if idle is None else np.delete(mask, idle) for mask in (accepted, filled)
            )
            return NodeRule(network.published.bare(), accepted | filled, filled)
        floor, ceiling = (self.order.points.compress(mask, axis=0) for mask in (seeds, refused))
        cutoff = float(np.log(np.clip(price, 1e-300, 1e300)))
        return DominanceRule(self.order.encoding, floor, ceiling, self.trees, cutoff)
