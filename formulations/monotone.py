"""Incentive-compatible rules that extend a decision on the sample to the whole space."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ermopt.formulations.advice import (
    SUGGESTIONS,
    Adviser,
    Change,
    Ladder,
    Reason,
    as_changes,
    nearest,
)
from ermopt.formulations.classifier import Classifier
from ermopt.formulations.fingerprint import fingerprint
from ermopt.formulations.order import GraphOrder, Order, TableOrder
from ermopt.formulations.stakes import Stakes
from ermopt.formulations.trees import PendingTrees, Trees, chance
from ermopt.formulations.unseen import by_unseen_columns, least_over
from ermopt.instances.arrays import Array
from ermopt.instances.dominance import Dominance
from ermopt.instances.encoding import BLANK, Encoding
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

    holds_records = True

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
        return self._accepts(self.encoding.columns(table))

    def _accepts(self, columns: list[Array]) -> Array:
        encoding = self.encoding
        accepted = self.decide(encoding.place_columns(columns))
        if any(f.unseen(v).any() for f, v in zip(encoding.features, columns, strict=True)):
            values = np.transpose(columns)
            for rows, seen in by_unseen_columns(encoding, values):
                accepted[rows] = self._with_every(values[rows], seen)
        return accepted

    def _with_every(self, values: Array, seen: dict[int, Array]) -> Array:
        """Decide with every seen value, first settling what needs only a few of them."""
        place, axes = self.encoding.place, self.encoding.axes
        accepted = np.zeros(len(values), bool)
        open_ = ~accepted
        if self.fill is not None:
            trees, points = self.fill.fitted, place(values)
            points[:, [axis.feature in seen for axis in axes]] = BLANK
            # The floor may overrule the ceiling, but not at the points of the ceiling itself.
            open_ = ~self.ceiling.any(points)
            alike = {k: trees.representatives(axes.index((k, 1)), v) for k, v in seen.items()}
            by_trees = least_over(
                lambda v: trees.scores(place(v)) > self.cutoff, values[open_], alike
            )
            accepted[open_] = by_trees > 0
        open_ &= ~accepted
        accepted[open_] = least_over(lambda v: self.decide(place(v)), values[open_], seen) > 0
        return accepted

    def decide(self, points: Array) -> Array:
        """Apply the rule to coordinates."""
        accepted = self.floor.any(points)
        if self.fill is not None:
            rest = np.flatnonzero(~accepted)
            undecided = rest[~self.ceiling.any(points.take(rest, 0))]
            if len(undecided):
                accepted[undecided] = self.fill.fitted.scores(points[undecided]) > self.cutoff
        return accepted

    def reason(self, person: Table) -> Reason:
        truth, accepted = self.encoding.values(person), bool(self.accepts(person)[0])
        point, unseen = self.encoding.place(truth), self.encoding.unseen(truth)[0]
        if unseen.any():
            names = " and ".join(np.compress(unseen, self.columns))
            verdict = "approved with every" if accepted else "refused with some"
            because = f"the sample had no such {names}, and it would be {verdict} that it had"
        elif (self.floor if accepted else self.ceiling).any(point)[0]:
            words = "at least as good as an approved" if accepted else "no better than a refused"
            because = f"in every column it is {words} case"
        elif self.fill is None:
            because = "it is not at least as good as any approved case"
        else:
            given, needed = chance(np.append(self.fill.fitted.scores(point), self.cutoff))
            because = (
                f"no past case settles it, and the monotone model gives {given:.1%}, "
                f"where over {needed:.1%} is approved"
            )
        return Reason(accepted, because, [] if accepted else self._improvements(truth[0]))

    def _improvements(self, truth: Array) -> list[Change]:
        """Find single columns that are enough; then start from the nearest approved cases."""
        encoding, stored = self.encoding, self.finished()
        cases = encoding.unplace(np.concatenate([stored.accepted, stored.refused]))
        ladders, disclosures = {}, {}
        for k, feature in enumerate(encoding.features):
            move, known = feature.move, np.unique(cases[~np.isnan(cases[:, k]), k])
            if len(known) and bool(move.down) != bool(move.up):
                ladders[k] = Ladder.of(1 if move.down else -1, known, whole=bool(feature.time))
            elif len(known) and move.blank and np.isnan(truth[k]):
                disclosures[k] = known
        adviser = Adviser(
            lambda values: stored._accepts(list(values.T)), truth, ladders, disclosures
        )
        found = adviser.in_one_column()
        if len(found) < SUGGESTIONS:
            raised = np.maximum(stored.accepted, encoding.place(truth[None]))
            targets = encoding.unplace(raised)
            stuck = [k for k in range(len(truth)) if k not in ladders | disclosures]
            targets[:, stuck] = truth[stuck]
            targets = targets[(encoding.place(targets) >= raised).all(axis=1)]
            found += adviser.in_several(nearest(truth, targets, cases, 2 * SUGGESTIONS), cases)
        best = nearest(truth, np.reshape(found, (-1, len(truth))), cases, SUGGESTIONS)
        return as_changes(encoding, truth, best)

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

    holds_records = True

    @property
    def columns(self) -> list[str]:
        return self.nodes.names

    def accepts(self, table: Table) -> Array:
        return np.append(self.accepted, False).take(self.nodes.nodes(table))

    def reason(self, person: Table) -> Reason:
        if self.nodes.nodes(person)[0] < 0:
            return Reason(False, "the graph does not have this node")
        if self.accepts(person)[0]:
            return Reason(True, "this node is on the approved list")
        return Reason(False, "neither this node nor any it can report is approved")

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
            network, idle = self.order.network, self.order.network.idle
            accepted, filled = (
                mask if idle is None else np.delete(mask, idle) for mask in (accepted, filled)
            )
            return NodeRule(network.published.bare(), accepted | filled, filled)
        floor, ceiling = (self.order.points.compress(mask, axis=0) for mask in (seeds, refused))
        cutoff = float(np.log(np.clip(price, 1e-300, 1e300)))
        return DominanceRule(self.order.encoding, floor, ceiling, self.trees, cutoff)
