"""A linear rule with real weights, for people whose moves cost them."""

from dataclasses import dataclass, replace
from functools import cached_property
from math import inf
from typing import override

import numpy as np

from ermopt.formulations.classifiers.advice import Adviser, Ladder, Reason, as_changes
from ermopt.formulations.classifiers.linear_response import LinearResponse
from ermopt.formulations.classifiers.score import KEYS, ScoreRule
from ermopt.formulations.classifiers.terms import Line, Term
from ermopt.formulations.stored.schema import stored
from ermopt.instances.arrays import Array
from ermopt.instances.reporting.binding import Relation
from ermopt.instances.reporting.features import Feature
from ermopt.instances.reporting.moves import Move
from ermopt.instances.tables.table import Table


@stored("linear_rule", **KEYS)
@dataclass(frozen=True, eq=False, repr=False)
class LinearRule(ScoreRule):
    r"""Approves a score over `cutoff`, and expects people to spend a `Budget` on getting there.

    .. math:: \text{score}(x) = \sum_{k \text{ moves}} w_k x_k + \sum_{\text{other } k} t_k(x_k)

    The other terms are those of any linear score from `fit`. The probability is for the score of a
    person's best report, which tells more than that of their cheapest.

    Examples
    --------
    >>> sample = ermopt.Sample({"x": [1, 2, 3, 4]}, [0, 0, 1, 1])
    >>> moves = ermopt.Moves({"x": "overstate"}, budget=ermopt.Budget(2))
    >>> rule = ermopt.fit(ermopt.IAERM(sample, moves)).classifier
    >>> rule.outcome(sample.X), rule.cost_of_approval(sample.X).round(2)
    (array([0, 0, 1, 1]), array([3.5, 2.5, 1.5, 0.5]))
    """

    @override
    def _expects_its_moves(self) -> bool:
        if self.model != "linear" or self.encoding.budget is None:
            return False
        pairs = zip(self.terms, self.encoding.features, strict=True)
        if any(type(term) is not Term and not feature.move.costly for term, feature in pairs):
            return False
        return self.response_to(self.encoding) is not None

    @override
    def _descents(self) -> int:
        """Count what breaks a column's direction. Nothing else need be monotone."""
        pairs = zip(self.terms, self.encoding.features, strict=True)
        return sum(term.clipped().descents(_as_directed(f)) for term, f in pairs if f.move.better)

    @override
    def ic_violations(self, relation: Relation) -> int:
        return 1

    @property
    def weights(self) -> dict[str, float]:
        """The slope of each column that has one, or that people can move."""
        pairs = zip(self.columns, self.terms, self.encoding.features, strict=True)
        return {name: t.slope + 0.0 for name, t, f in pairs if t.slope or f.move.costly}

    @cached_property
    def _response(self) -> LinearResponse:
        response = self.response_to(self.encoding)
        assert response is not None
        return response

    @override
    def best_reports(self, people: list[Array]) -> list[Array]:
        return self._response.best_reports(people)

    @override
    def _outcome(self, table: Table) -> Array:
        return self._response.approves(self.best_reports(self._response.people(table)))

    @override
    def respond(self, table: Table) -> tuple[Array, Table]:
        return self._response.respond(table)

    @override
    def _joint_shortfalls(self, table: Table) -> Array:
        # The row is at the sample's best, so it would take values beyond that.
        spans = [abs(t.slope) * (t.high - t.low) if type(t) is Line else 0.0 for t in self.terms]
        return np.tile(spans, (len(table), 1))

    @override
    def reason(self, person: Table) -> Reason:
        truth = self.encoding.values(person)[0]
        accepted = bool(self._predict(person)[0])
        score = float(self.score(person)[0])
        because = self._special_reason(truth, accepted) or (
            f"the score is {score:.6g}, and over {self.cutoff:.6g} is approved"
        )
        if accepted:
            return Reason(True, because)
        if set(self.encoding.with_budget(None).limit_columns) <= set(person.names):
            cost = self.cost_of_approval(person)[0]
            if cost < inf:
                because += f"; the cheapest report that is approved costs {cost:.6g}"
            else:
                because += "; no report open to this person is approved"
        ladders = self._ladders(truth, self.cutoff - score)
        adviser = Adviser(lambda values: self._response.approves(list(values.T)), truth, ladders)
        return Reason(False, because, as_changes(self.encoding, truth, adviser.in_one_column()))

    def _ladders(self, truth: Array, shortfall: float) -> dict[int, Ladder]:
        """Let each column that is not fixed rise until it is enough alone, or stops helping."""
        ladders = {}
        for k, (term, feature) in enumerate(zip(self.terms, self.encoding.features, strict=True)):
            holds_code = truth[k] in (feature.move.special or ())
            if not term.slope or not feature.move.alterable or holds_code:
                continue
            sign = int(np.sign(term.slope))
            known = np.array([term.low, term.high, np.nan_to_num(truth[k], nan=term.low)])
            enough = sign * np.max(sign * known) + 2 * shortfall / term.slope + sign
            if feature.move.order:
                enough = np.clip(enough, 0, len(feature.move.order) - 1)
            ladders[k] = Ladder.of(sign, known, enough, bool(feature.time))
        return ladders

    def __repr__(self) -> str:
        return (
            f"a linear score on {len(self.terms)} columns, approving over {self.cutoff:.6g} "
            "and expecting costly moves"
        )


def _as_directed(feature: Feature) -> Feature:
    """Return a feature whose only move is to its worse side."""
    move = feature.move
    down, up = (inf, 0.0) if move.better > 0 else (0.0, inf)
    return replace(feature, move=Move(down, up, order=move.order, special=move.special))
