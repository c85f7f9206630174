"""An incentive-compatible rule on a table."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ermopt.formulations.classifiers.advice import (
    SUGGESTIONS,
    Adviser,
    Change,
    Ladder,
    Reason,
    as_changes,
    nearest,
)
from ermopt.formulations.classifiers.classifier import Classifier
from ermopt.formulations.classifiers.trees import PendingTrees, Trees, chance
from ermopt.formulations.stored.schema import POINTS, REAL, optional, record, require, stored
from ermopt.instances.arrays import Array
from ermopt.instances.reporting.binding import Relation
from ermopt.instances.reporting.dominance import Dominance
from ermopt.instances.reporting.encoding import BLANK, Encoding
from ermopt.instances.reporting.unseen import by_unseen_columns, least_over
from ermopt.instances.tables.table import Table


@stored(
    "dominance_rule",
    columns=record(Encoding),
    accepted=POINTS,
    refused=POINTS,
    fill=optional(record(Trees)),
    cutoff=REAL,
)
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
        axes = len(self.encoding.axes)
        require(
            self.accepted.shape[1:] == self.refused.shape[1:] == (axes,),
            "its points do not match its columns",
        )
        if isinstance(self.fill, Trees):
            require(self.fill.axes.max() < axes, "its trees do not match its columns")
            require(not self.fill.descents(self.encoding.fixed), "its trees are not monotone")

    @property
    def holds_records(self) -> bool:
        return True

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

    def _predict(self, table: Table) -> Array:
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
        truth, accepted = self.encoding.values(person), bool(self._predict(person)[0])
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
        encoding, stored = self.encoding, self.for_storage()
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

    def ic_violations(self, relation: Relation) -> int:
        if not isinstance(relation, Encoding) or not relation.closure().same_moves(self.encoding):
            return 1
        if not np.isfinite([self.accepted.max(initial=0), self.refused.max(initial=0)]).all():
            return 1  # a NaN is in no order
        return self.fill.descents(self.encoding.fixed) if isinstance(self.fill, Trees) else 0

    def for_storage(self) -> "DominanceRule":
        if self.fill is None:
            return replace(self, accepted=self.floor.outermost(), refused=self.refused[:0])
        outermost = self.floor.outermost(), self.ceiling.outermost()
        return DominanceRule(self.encoding, *outermost, self.fill.fitted, self.cutoff)

    def unfilled(self) -> "DominanceRule":
        return replace(self, fill=None)

    def __repr__(self) -> str:
        return f"an incentive-compatible rule on {len(self.columns)} columns"
