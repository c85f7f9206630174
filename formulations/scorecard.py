"""Scorecards: linear rules with small whole weights."""

from dataclasses import dataclass, replace
from functools import cached_property
from math import inf, prod
from typing import Any

import numpy as np

from ermopt.formulations.advice import Adviser, Ladder, Reason, as_changes
from ermopt.formulations.classifier import Classifier
from ermopt.formulations.describe import printable, shown
from ermopt.formulations.exhaustive import Best
from ermopt.formulations.fingerprint import fingerprint
from ermopt.formulations.people import People
from ermopt.formulations.prices import EqualRows
from ermopt.formulations.program import Builder, Program, refuse_if_large
from ermopt.instances.arrays import EXACT, Array
from ermopt.instances.compiled import in_slices
from ermopt.instances.decimals import decimal_scale
from ermopt.instances.encoding import Encoding
from ermopt.instances.errors import InputError, TooLargeError
from ermopt.instances.reporting import Relation
from ermopt.instances.table import Table

MAX_SCORES = 2e9
# With a larger big M, a solver's tolerances would swallow the margin of one step.
_BIG_M = 1e6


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

    def accepts(self, table: Table) -> Array:
        return self.scores(self._values(table)) >= self.cutoff

    def admits(self, table: Table) -> Array:
        return self.scores(self.best_reports(self._values(table))) >= self.cutoff

    def respond(self, table: Table) -> tuple[Array, Table]:
        liars = np.flatnonzero(self.admits(table) > self.accepts(table))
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

    def finished(self) -> "Scorecard":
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

    def loopholes(self, relation: Relation) -> int:
        if fingerprint(relation) != fingerprint(self.relation):
            return 1
        pairs = zip(self.weights, self.relation.features, strict=True)
        return sum(bool(f.move.up if w > 0 else f.move.down) for w, f in pairs if w)

    def __repr__(self) -> str:
        terms = [f"{w:+d} {name}" for w, name in zip(self.weights, self.columns, strict=True) if w]
        return printable(f"accept if {' '.join(terms).lstrip('+') or 0} >= {self.cutoff:.12g}")


@dataclass(frozen=True, eq=False)
class Cards:
    """Every scorecard with weights from `least` to `most`.

    Attributes
    ----------
    low, high : ndarray
        By person and column, what counts under a negative weight and under a positive one.
    """

    people: People
    encoding: Encoding
    least: Array
    most: Array
    low: Array
    high: Array

    @classmethod
    def of(cls, people: People, max_weight: int, compatible_only: bool) -> "Cards":
        """An unbounded move fixes its weight's sign; for an IC scorecard, any move does."""
        encoding = people.relation
        if not isinstance(encoding, Encoding):
            raise InputError("A scorecard needs columns to weigh; give moves instead of a graph.")
        if text := [f.name for f in encoding.features if f.levels is not None]:
            raise InputError(f"A scorecard cannot weigh the text in {text[0]!r}; give its order.")
        limits = np.array([(f.move.down, f.move.up) for f in encoding.features])
        ordered = np.array([[bool(f.move.order)] for f in encoding.features])
        reach = max_weight * (limits == 0 if compatible_only else (limits < inf) | ordered)
        ends = np.array(
            [f.limits(v) for f, v in zip(encoding.features, people.values.T, strict=True)]
        )
        lowest, highest = _extremes(people.values)
        low, high = np.fmin(ends[:, 0].T, highest), np.fmax(ends[:, 1].T, lowest)
        low, high = np.where(reach[:, 0], low, 0), np.where(reach[:, 1], high, 0)
        return cls(people, encoding, -reach[:, 0], reach[:, 1], low, high)

    @property
    def size(self) -> int:
        """How many scores there are to compute in trying every weight vector."""
        return prod((self.most - self.least + 1).tolist()) * len(self.low)

    def fit(self, weights: Array) -> tuple[Array, Array]:
        """For each row of weights, return the least cost in units, and a cut-off that has it."""
        stakes, rising, falling = self.people.stakes, np.maximum(weights, 0), np.minimum(weights, 0)
        # einsum, unlike BLAS, starts no threads of its own.
        parts = np.hstack([rising, falling]).astype(float)
        scores = np.einsum("wk,kp->wp", parts, self._by_column)
        order = np.argsort(scores, axis=1)
        scores = np.take_along_axis(scores, order, axis=1)
        refused = np.zeros((len(weights), scores.shape[1] + 1), np.int64)
        np.cumsum(stakes.net[order], axis=1, out=refused[:, 1:])
        noise: Any = 0.0
        if self._rounding is not None:
            noise = np.take_along_axis(
                np.einsum("wk,kp->wp", np.abs(parts), self._rounding), order, 1
            )
            noise = noise[:, 1:] + noise[:, :-1]
        refused[:, 1:-1][np.diff(scores, axis=1) <= noise] = np.iinfo(np.int64).max
        rows, cut = np.arange(len(weights)), refused.argmin(axis=1)
        below, above = (
            scores[rows, np.maximum(cut - 1, 0)],
            scores[rows, np.minimum(cut, scores.shape[1] - 1)],
        )
        beyond = (np.abs(below) + 1) * (cut == scores.shape[1]) - (np.abs(above) + 1) * (cut == 0)
        return stakes.negative.sum() + refused[rows, cut], (below + above) / 2 + beyond

    @cached_property
    def _by_column(self) -> Array:
        return np.ascontiguousarray(np.hstack([self.high, self.low]).T)

    @cached_property
    def _rounding(self) -> Array | None:
        """How far rounding can move each term, if at all, so that 0.1 + 0.2 ties with 0.3."""
        sizes = np.abs(self._by_column)
        if not (sizes % 1).any() and (np.append(self.most, -self.least) @ sizes).max() < EXACT:
            return None
        return np.asarray(sizes * np.finfo(float).eps * (len(self.most) + 2) / 2)

    def rule(self, weights: Array) -> Scorecard:
        """Return the best scorecard with these weights."""
        cutoff = float(self.fit(weights[None])[1][0])
        return Scorecard(self.encoding, weights, cutoff, self._worst(weights))

    def _worst(self, weights: Array) -> Array:
        return np.where(weights > 0, *_extremes(self.people.values))

    def contains(self, classifier: Classifier) -> bool:
        """Whether a classifier is one of these scorecards."""
        if not isinstance(classifier, Scorecard):
            return False
        weights = classifier.weights
        inside = (self.least <= weights) & (weights <= self.most) & (weights % 1 == 0)
        return bool(inside.all()) and np.array_equal(classifier.worst, self._worst(weights))

    @cached_property
    def best(self) -> Best:
        """Try every weight vector. Ties go to the least total weight."""
        if self.size > MAX_SCORES:
            raise TooLargeError(
                f"Trying every scorecard takes {self.size:,} scores, over the limit of "
                f"{MAX_SCORES:,.0f}; lower max_weight, or use a MILP solver."
            )

        def search(part: slice) -> tuple[int, int, list[int]]:
            steps = np.unravel_index(np.arange(part.start, part.stop), self.most - self.least + 1)
            weights = np.column_stack(steps) + self.least
            costs, sizes = self.fit(weights)[0], np.abs(weights).sum(axis=1)
            k = np.lexsort([sizes, costs])[0]
            return int(costs[k]), int(sizes[k]), weights[k].tolist()

        people = len(self.low)
        cost, _, weights = min(in_slices(search, self.size // people, 1 + 2**14 // people))
        return Best(cost / self.people.stakes.scale, self.rule(np.array(weights)))

    def program(self) -> Program:
        r"""State the MILP, with :math:`w = w^+ - w^-`, one of them zero, and binary misses.

        .. math:: w^+ \cdot \text{high}_i - w^- \cdot \text{low}_i \ge t - M \text{miss}_i, \quad
                  w^+ \cdot \text{high}_j - w^- \cdot \text{low}_j \le t - 1 + M \text{miss}_j

        Values are counted in steps of their last decimal. If that makes M too large, they are
        rounded to a coarser step in each person's favour, and the program is a relaxation.
        """
        stakes, builder, columns = self.people.stakes, Builder(), len(self.least)
        who = np.flatnonzero(stakes.net)
        refuse_if_large(len(who) * (2 * columns + 2), "use fewer rows or columns")
        limits, side = np.append(self.most, -self.least), np.sign(stakes.net[who])
        terms = self._steps(np.hstack([self.high, -self.low])[who], limits, side)
        top = float(
            (np.abs(terms) * limits).reshape(-1, 2, columns).max(axis=1).sum(axis=1).max(initial=0)
        )
        weights = builder.variables("weight", np.zeros(2 * columns), 0, limits, integer=True)
        rising = builder.variables("rising", np.zeros(columns), integer=True)
        cutoff = builder.variables("cutoff", np.zeros(1), -top, top + 1)
        miss = builder.variables("miss", np.abs(stakes.net[who]) / stakes.scale, integer=True)
        rows = np.arange(2 * columns)
        switches = (rows, np.tile(rising, 2), np.append(-self.most, -self.least))
        builder.rows(np.append(0.0 * self.most, -self.least), (rows, weights, 1), switches)
        rows = np.arange(len(who))
        score = rows[:, None], weights, -side[:, None] * terms
        builder.rows(-1.0 * (side < 0), score, (rows, cutoff, side), (rows, miss, -2 * top - 1))
        return builder.program(
            offset=np.minimum(stakes.positive, stakes.negative).sum() / stakes.scale,
            total=self.people.total,
            integral=True,
            decode=lambda x: self.rule(self.weights(x)),
            certify=lambda duals: EqualRows(),
        )

    def weights(self, x: Array) -> Array:
        """Read the weights from a point of the program."""
        rising, falling = x[: 2 * len(self.most)].reshape(2, -1)
        return np.asarray(np.rint(rising - falling), int)

    def _steps(self, terms: Array, limits: Array, side: Array) -> Array:
        """Count terms in whole steps from each column's middle, which only shifts the cut-off."""
        if not len(terms):
            return terms
        scale = decimal_scale(terms.ravel(), EXACT / max(np.abs(terms).max(), 1))
        if scale:
            terms = np.rint(terms * scale)
        middle = (terms.max(axis=0) + terms.min(axis=0)) / 2
        terms = np.subtract(terms, middle.round() if scale else middle)
        step = 2 * (np.abs(terms).max(axis=0) @ limits) / _BIG_M
        exact = not step or (scale and step <= 1)
        return np.asarray(terms if exact else side[:, None] * np.ceil(side[:, None] * terms / step))


def _extremes(values: Array) -> tuple[Array, Array]:
    return np.nan_to_num(np.fmin.reduce(values)), np.nan_to_num(np.fmax.reduce(values))
