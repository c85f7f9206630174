"""A linear rule with small whole weights."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ermopt.formulations.classifiers.advice import Adviser, Ladder, Reason, as_changes
from ermopt.formulations.classifiers.classifier import Classifier
from ermopt.formulations.describe import printable, shown
from ermopt.formulations.stored.schema import INTEGERS, REAL, REALS, record, require, stored
from ermopt.instances.arrays import Array
from ermopt.instances.reporting.binding import Relation
from ermopt.instances.reporting.encoding import Encoding
from ermopt.instances.tables.table import Table


@stored("scorecard", columns=record(Encoding), weights=INTEGERS, cutoff=REAL, worst=REALS)
@dataclass(frozen=True, eq=False, repr=False)
class Scorecard(Classifier):
    r"""Accepts if :math:`\sum_k w_k x_k \ge` `cutoff`.

    A blank scores as `worst`, the column's worst value in the sample, and so does anything worse,
    or a code that the sample did not have.
    """

    relation: Encoding
    weights: Array
    cutoff: float
    worst: Array

    def __post_init__(self) -> None:
        require(
            self.weights.shape == self.worst.shape == (len(self.columns),),
            "it has not one weight a column",
        )
        require(
            np.abs(self.weights).max() <= 1e9 and np.abs(self.worst).max() <= 1e200,
            "a number is too large",
        )

    @property
    def columns(self) -> list[str]:
        return self.relation.names

    def scores(self, values: Array) -> Array:
        """Score a matrix of values."""
        terms = zip(self.weights, values.T, self.worst, strict=True)
        return sum((np.fmax(w * v, w * worst) for w, v, worst in terms if w), np.zeros(len(values)))

    def best_reports(self, values: Array) -> Array:
        """Move each value as far as helps."""
        reports = values.copy()
        for k in np.flatnonzero(self.weights):
            reports[:, k] = self.relation.features[k].limits(values[:, k])[int(self.weights[k] > 0)]
        return reports

    def _predict(self, table: Table) -> Array:
        return self.scores(self._values(table)) >= self.cutoff

    def _outcome(self, table: Table) -> Array:
        return self.scores(self.best_reports(self._values(table))) >= self.cutoff

    def respond(self, table: Table) -> tuple[Array, Table]:
        liars = np.flatnonzero(self._outcome(table) > self._predict(table))
        people = table.take(liars)
        return liars, self.relation.reports(self.best_reports(self._values(people)), people)

    def reason(self, person: Table) -> Reason:
        truth, ladders = self.relation.values(person)[0], {}
        score = float(self.scores(self._values(person))[0])
        for k in np.flatnonzero(self.weights * (score < self.cutoff)).tolist():
            feature, weight = self.relation.features[k], int(self.weights[k])
            known = np.array([self.worst[k], np.nan_to_num(truth[k], nan=self.worst[k])])
            enough = (np.max(weight * known) + 2 * (self.cutoff - score)) / weight + np.sign(weight)
            if feature.move.order or feature.categorical:
                levels: Any = (
                    feature.seen if feature.categorical else np.arange(len(feature.move.order))
                )
                enough = np.clip(enough, np.nanmin(levels), np.nanmax(levels))
            ladders[k] = Ladder.of(int(np.sign(weight)), known, enough, bool(feature.time))
        adviser = Adviser(lambda v: self.scores(self._seen(v)) >= self.cutoff, truth, ladders)
        changes = as_changes(self.relation, truth, adviser.in_one_column())
        because = f"the score is {shown(score)}, and the rule is: {self}"
        return Reason(score >= self.cutoff, because, changes)

    def for_storage(self) -> "Scorecard":
        # Of a column of amounts, it needs to know only whether a blank was seen.
        features = (
            f if f.seen is None or f.categorical else replace(f, seen=0 * f.seen[-1:])
            for f in self.relation.features
        )
        return replace(self, relation=Encoding(tuple(features)))

    def _values(self, table: Table) -> Array:
        return self._seen(self.relation.values(table))

    def _seen(self, values: Array) -> Array:
        return (
            np.where(self.relation.unseen(values), np.nan, values)
            if self.relation.fixed
            else values
        )

    def ic_violations(self, relation: Relation) -> int:
        if not self.relation.same_moves(relation):
            return 1
        pairs = zip(self.weights, self.relation.features, strict=True)
        return sum(bool(f.move.up if w > 0 else f.move.down) for w, f in pairs if w)

    def __repr__(self) -> str:
        terms = [f"{w:+d} {name}" for w, name in zip(self.weights, self.columns, strict=True) if w]
        return printable(f"accept if {' '.join(terms).lstrip('+') or 0} >= {self.cutoff:.12g}")
