"""A linear rule with small whole weights."""

from dataclasses import dataclass, field, replace
from functools import partial
from math import copysign, inf
from typing import Any

import numpy as np

from ermopt.formulations.classifiers.advice import Adviser, Ladder, Reason, as_changes
from ermopt.formulations.classifiers.classifier import Classifier
from ermopt.formulations.classifiers.linear_response import LinearResponse, Ramp
from ermopt.formulations.classifiers.sql.dialects import Dialect
from ermopt.formulations.classifiers.sql.scores import ScorecardWriter
from ermopt.formulations.describe import printable, shown
from ermopt.formulations.stored.schema import (
    INTEGERS,
    REAL,
    REALS,
    optional,
    record,
    require,
    stored,
)
from ermopt.instances.arrays import Array
from ermopt.instances.reporting.binding import Relation
from ermopt.instances.reporting.budget import Budget
from ermopt.instances.reporting.encoding import Encoding
from ermopt.instances.tables.table import Table

_KEYS = {
    "columns": record(Encoding),
    "weights": INTEGERS,
    "cutoff": REAL,
    "worst": REALS,
    "best": optional(REALS),
}


@stored("scorecard", **_KEYS)
@dataclass(frozen=True, eq=False, repr=False)
class Scorecard(Classifier):
    r"""Accepts if :math:`\sum_k w_k x_k \ge` `cutoff`.

    A blank scores as `worst`, the column's worst value in the sample, and so does anything worse,
    or a code that the sample did not have. `best` only ranks a refusal's reasons.
    """

    relation: Encoding
    weights: Array
    cutoff: float
    worst: Array
    best: Array | None = None

    def __post_init__(self) -> None:
        require(self.relation.budget is None, "its columns have a budget of their own")
        require(
            self.weights.shape == self.worst.shape == (len(self.columns),),
            "it has not one weight a column",
        )
        require(
            np.abs(self.weights).max() <= 1e9 and np.abs(self.worst).max() <= 1e200,
            "a number is too large",
        )

        require(
            self.best is None or self.best.shape == self.worst.shape,
            "it has not one best value a column",
        )
        require(
            all(
                w * f.move.better >= 0
                for w, f in zip(self.weights, self.relation.features, strict=True)
            ),
            "a weight has the wrong sign",
        )

    @property
    def expects(self) -> Encoding:
        return self.relation

    @property
    def columns(self) -> list[str]:
        return self.relation.names

    def scores(self, values: Array) -> Array:
        """Score a matrix of values."""
        terms = zip(self.weights, values.T, self.worst, strict=True)
        return sum((_points(w, worst, v) for w, v, worst in terms if w), np.zeros(len(values)))

    def best_reports(self, table: Table) -> Array:
        """Move each person's values as far as helps."""
        people = self.relation.people(table)
        reports = people[:, : len(self.columns)].copy()
        limits = self.relation.limits(people.T)
        for k in np.flatnonzero(self.weights):
            reports[:, k] = limits[k][int(self.weights[k] > 0)]
        return reports

    def under(self, moves: Encoding) -> Scorecard:
        """Return the same scorecard, expecting other moves on its columns."""
        fields = moves.with_budget(None), self.weights, self.cutoff, self.worst, self.best
        if moves.budget is None:
            return Scorecard(*fields)
        return BudgetedScorecard(*fields, moves.budget)

    def response_to(self, moves: Encoding) -> LinearResponse | None:
        pairs = zip(self.relation.features, moves.features, strict=True)
        if any(read.categorical and moved.move.costly for read, moved in pairs):
            return None  # it scores only the codes that the sample had
        return self._response(moves)

    def _response(self, moves: Encoding) -> LinearResponse:
        ramps = [
            Ramp(partial(_points, weight, worst), weight, copysign(inf, weight))
            for weight, worst in zip(self.weights.tolist(), self.worst.tolist(), strict=True)
        ]

        def scores(columns: list[Array]) -> Array:
            return self.scores(self._seen(np.transpose(columns)))

        return LinearResponse(moves, self.relation, ramps, scores, self.cutoff, approves_tie=True)

    def _approves(self, values: Array) -> Array:
        return (self.scores(self._seen(values)) >= self.cutoff) & ~self.relation.lacking(values.T)

    def _predict(self, table: Table) -> Array:
        return self._approves(self.relation.values(table))

    def _outcome(self, table: Table) -> Array:
        return self._approves(self.best_reports(table))

    def respond(self, table: Table) -> tuple[Array, Table]:
        people = table.take(liars := np.flatnonzero(self._outcome(table) > self._predict(table)))
        return liars, self.relation.reports(self.best_reports(people), people)

    def _shortfalls(self, table: Table) -> Array:
        values = self._values(table)
        terms = np.fmax(self.weights * values, self.weights * self.worst)
        costs = (terms.max(axis=0) if self.best is None else self.weights * self.best) - terms
        return np.where(
            np.isnan(values) & [f.move.required for f in self.relation.features], inf, costs
        )

    def _joint_shortfalls(self, table: Table) -> Array:
        # The row is at the sample's best, so it would take values beyond that.
        return np.tile(np.abs(self.weights).astype(float), (len(table), 1))

    def outputs(self, X: Any) -> Table:
        return Table.of({"score": self.scores(self._values(Table.of(X)))})

    def _sql(self, dialect: Dialect) -> str:
        return self._writer(dialect).condition(self.cutoff)

    def _score_sql(self, dialect: Dialect) -> str:
        return self._writer(dialect).score()

    def _writer(self, dialect: Dialect) -> ScorecardWriter:
        best = self.worst if self.best is None else self.best
        return ScorecardWriter(dialect, self.relation.features, self.weights, self.worst, best)

    def reason(self, person: Table) -> Reason:
        truth = self.relation.values(person)[0]
        ladders = {}
        score = float(self.scores(self._values(person))[0])
        for k in np.flatnonzero(self.weights * (score < self.cutoff)).tolist():
            feature = self.relation.features[k]
            weight = int(self.weights[k])
            if not feature.move.alterable:
                continue
            known = np.array([self.worst[k], np.nan_to_num(truth[k], nan=self.worst[k])])
            enough = (np.max(weight * known) + 2 * (self.cutoff - score)) / weight + np.sign(weight)
            if feature.move.order:
                enough = np.clip(enough, 0, len(feature.move.order) - 1)
            ladders[k] = Ladder.of(int(np.sign(weight)), known, enough, bool(feature.time))
        adviser = Adviser(self._approves, truth, ladders)
        changes = as_changes(self.relation, truth, adviser.in_one_column())
        because = f"the score is {shown(score)}, and the rule is: {self}"
        lacking = self.relation.lacking(truth[:, None])[0]
        return Reason(
            bool(self._predict(person)[0]),
            "a required value is blank" if lacking else because,
            changes,
        )

    def for_storage(self) -> Scorecard:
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
        if not isinstance(relation, Encoding):
            return 1
        if not self.relation.same_moves(relation.with_budget(None)):
            return 1
        pairs = zip(self.weights, self.relation.features, strict=True)
        return sum(bool(f.move.up if w > 0 else f.move.down) for w, f in pairs if w)

    def __repr__(self) -> str:
        terms = [f"{w:+d} {name}" for w, name in zip(self.weights, self.columns, strict=True) if w]
        return printable(f"accept if {' '.join(terms).lstrip('+') or 0} >= {self.cutoff:.12g}")


@stored("budgeted_scorecard", **_KEYS, budget=record(Budget))
@dataclass(frozen=True, eq=False, repr=False)
class BudgetedScorecard(Scorecard):
    """A scorecard to which people respond within a joint `budget`."""

    budget: Budget = field(default=Budget(1))  # a default only as the field before it has one

    @property
    def expects(self) -> Encoding:
        return self.relation.with_budget(self.budget)

    def __post_init__(self) -> None:
        super().__post_init__()
        self.budget.refuse_unknown(self.columns)

    def best_reports(self, table: Table) -> Array:
        """Spend each person's budget where it adds most."""
        response = self._response(self.expects)
        return np.column_stack(response.best_reports(response.people(table)))

    def respond(self, table: Table) -> tuple[Array, Table]:
        return self._response(self.expects).respond(table)


def _points(weight: float, worst: float, values: Array) -> Array:
    return np.asarray(np.fmax(weight * values, weight * worst))
