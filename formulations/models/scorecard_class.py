"""The class of scorecards: each one's error, and the best of them by enumeration."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import inf, prod
from typing import Any

import numpy as np

from ermopt.formulations.classifiers.classifier import Classifier
from ermopt.formulations.classifiers.scorecard import BudgetedScorecard, Scorecard
from ermopt.formulations.models.enumeration import Best
from ermopt.formulations.problems.listing import Listing, refuse_if_many
from ermopt.formulations.problems.problem import Problem
from ermopt.formulations.programs.plain import selecting
from ermopt.instances.arrays import EXACT, Array, Sparse
from ermopt.instances.compiled.kernels import in_parallel, in_slices
from ermopt.instances.errors import InputError, TooLargeError, suggestion
from ermopt.instances.reporting.budget import Budget
from ermopt.instances.reporting.encoding import Encoding
from ermopt.instances.tables.decimals import decimal_scale
from ermopt.instances.tables.rows import distinct_rows
from ermopt.instances.types import Types

MAX_SCORES = 2e9


@dataclass(frozen=True, eq=False)
class ScorecardClass:
    """Every scorecard with weights from `least` to `most`, up to `max_columns` of them not 0.

    Attributes
    ----------
    low, high : ndarray
        By person and column, what counts under a negative weight and under a positive one.
    rooms, room_of : ndarray, optional
        Under a 1- or 2-norm `budget`, `low` and `high` are the truth. These are then the distinct
        pairs of rows of how far values can fall and rise, and each person's pair.
    own_amounts : ndarray, optional
        If budgets are people's own, the one that goes with each pair.
    """

    types: Types
    encoding: Encoding
    least: Array
    most: Array
    low: Array
    high: Array
    max_columns: int
    rooms: Array | None = None
    room_of: Array | None = None
    own_amounts: Array | None = None

    @classmethod
    def of(cls, problem: Problem) -> ScorecardClass:
        """Return the model of a problem whose class is one of scorecards."""
        model = problem.once(problem.hypotheses.model)
        assert isinstance(model, ScorecardClass)
        return model

    @classmethod
    def within(
        cls,
        problem: Problem,
        max_weight: int,
        max_columns: int | None,
        bounds: Mapping[str, Sequence[int]],
        needs_fixed_levels: bool,
    ) -> ScorecardClass:
        """Merge a problem's equal rows, and find what each counts for."""
        types = problem.types()
        encoding = problem.relation
        if not isinstance(encoding, Encoding):
            raise InputError("A scorecard needs columns to weigh; give moves instead of a graph.")
        if text := [f.name for f in encoding.features if f.levels is not None]:
            raise InputError(f"A scorecard cannot weigh the text in {text[0]!r}; give its order.")
        budget = encoding.budget
        reach = max_weight * _allowed_signs(encoding, problem.compatible_only, budget is not None)
        least, most = _within_bounds(-reach[:, 0], reach[:, 1], bounds, encoding.names)
        if (forced := np.count_nonzero((least > 0) | (most < 0))) > (max_columns or forced):
            raise InputError(f"The bounds keep {forced} weights from 0; raise max_columns to that.")
        ends: Array = np.array(encoding.limits(types.people.T)).transpose(1, 2, 0)
        rooms = None
        room_of = None
        own = None
        if budget is not None:
            farthest = budget.reach(encoding.names)
            if budget.per_person:
                own = types.people[:, -1]
                farthest = farthest * own[:, None]
            room = np.minimum(np.nan_to_num(np.abs(ends - types.values)), farthest)
            room *= np.array([least < 0, most > 0])[:, None]
            for f, moves in zip(encoding.features, room.any(axis=(0, 1)), strict=True):
                if f.move.order and moves and needs_fixed_levels:
                    raise InputError(f"A budget cannot move the levels of {f.name!r}; fix them.")
            room *= [not feature.move.order for feature in encoding.features]
            ends = types.values + room * [[[-1]], [[1]]] * (budget.norm == inf)
            if budget.norm < inf:
                traits = list(room) if own is None else [*room, own]
                first, room_of = distinct_rows(np.column_stack(traits))
                rooms = room[:, first]
                own = None if own is None else own[first]
        lowest, highest = _extremes(types.values)
        low = np.where(least < 0, np.fmin(ends[0], highest), 0)
        high = np.where(most > 0, np.fmax(ends[1], lowest), 0)
        columns = max_columns or len(least)
        return cls(types, encoding, least, most, low, high, columns, rooms, room_of, own)

    @property
    def budget(self) -> Budget | None:
        """What people can spend."""
        return self.encoding.budget

    @property
    def size(self) -> int:
        """How many scores there are to compute in trying every weight vector."""
        return prod((self.most - self.least + 1).tolist()) * len(self.low)

    @property
    def smallest(self) -> Array:
        """The weights nearest to 0."""
        return np.asarray(np.clip(0, self.least, self.most))

    @property
    def extreme_cutoffs(self) -> tuple[float, float]:
        """Cut-offs at which the `smallest` weights approve everyone, and nobody."""
        beyond = 2 * float(np.abs(self.scores(self.smallest[None])).max()) + 1
        return -beyond, beyond

    @property
    def separable(self) -> bool:
        """Whether scores are sums over the columns, but for a gain that is the same for all."""
        return self.rooms is None or self.rooms.shape[1] == 1

    @cached_property
    def whole_terms(self) -> Array | None:
        """`low` and `high` in steps of their last decimal; None if that would misstate a score."""
        terms = np.array([self.low, self.high])
        sizes = np.maximum(self.most, -self.least)
        room = EXACT / 2**8 / max(np.abs(terms).max(axis=(0, 1)) @ (sizes + 1), 1) / len(sizes)
        if not self.separable or not (scale := decimal_scale(terms.ravel(), room)):
            return None
        return np.asarray(np.rint(terms * scale), np.int64)

    def vectors(self, part: slice) -> Array:
        """Return some of the weight vectors within the bounds, by their places in a list of all."""
        steps = np.unravel_index(np.arange(part.start, part.stop), self.most - self.least + 1)
        return np.asarray(np.column_stack(steps) + self.least)

    def scores(self, weights: Array) -> Array:
        """For each row of weights, return the best score open to each person."""
        # einsum, unlike BLAS, starts no threads of its own.
        scores: Array = np.einsum("wk,kp->wp", _by_sign(weights), self._by_column)
        return scores if self.rooms is None else scores + self.gains(weights)

    def gains(self, weights: Array) -> Array:
        """For each row of weights, return what each person's budget adds to their score."""
        assert self.budget is not None and self.rooms is not None
        room = np.where(weights[:, None] < 0, self.rooms[0], self.rooms[1])
        sizes = np.abs(weights[:, None])
        changes = self.budget.changes(self.encoding.names, sizes, room, self.own_amounts)
        return np.asarray((sizes * changes).sum(axis=2)[:, self.room_of])

    def ranked(self, weights: Array) -> tuple[Array, Array, Array]:
        """For each row of weights: people by rising score, those scores, and where they tie."""
        scores = self.scores(weights)
        order = np.argsort(scores, axis=1)
        scores = np.take_along_axis(scores, order, axis=1)
        noise = self.noise(weights)
        if np.ndim(noise):
            noise = np.take_along_axis(noise, order, 1)
            noise = noise[:, 1:] + noise[:, :-1]
        return order, scores, np.diff(scores, axis=1) <= noise

    def noise(self, weights: Array) -> Any:
        """Return how far rounding can have moved each of `scores`."""
        if self._rounding is None:
            return 0.0
        return np.einsum("wk,kp->wp", np.abs(_by_sign(weights)), self._rounding)

    def fit(self, weights: Array) -> tuple[Array, Array]:
        """For each row of weights, return the least cost in units, and a cut-off that has it."""
        units, (order, scores, tied) = self.types.weights, self.ranked(weights)
        refused = np.zeros((len(weights), scores.shape[1] + 1), np.int64)
        np.cumsum(units.net[order], axis=1, out=refused[:, 1:])
        refused[:, 1:-1][tied] = np.iinfo(np.int64).max
        cut = refused.argmin(axis=1)
        costs = units.lost + units.negative.sum() + refused[np.arange(len(weights)), cut]
        costs[np.count_nonzero(weights, axis=1) > self.max_columns] = units.total + 1
        return costs, _cutoffs(scores, cut)

    def listing(self, eligible: Array, amounts: Sparse) -> Listing:
        """Add up, for each cut-off of each weight vector, the `amounts` of the rows approved."""
        refuse_if_many(self.size * amounts.shape[0], "lower max_weight, or use the auto solver")
        by_type = amounts @ selecting(self.types.of_row, eligible, len(self.low))
        parts = zip(*self._every_rule(by_type.toarray()), strict=True)
        places, cutoffs, sums = (np.concatenate(part, axis=-1) for part in parts)

        def member(k: int) -> Classifier:
            return self.rule(self.vectors(slice(places[k], places[k] + 1))[0], float(cutoffs[k]))

        return Listing(sums, member)

    def _every_rule(self, amounts: Array) -> list[tuple[Array, Array, Array]]:
        """In parts, list each scorecard's place in `vectors`, its cut-off, and what it accepts.

        That is the sum of the columns of `amounts`, which has one for each person.
        """
        count = self.size // len(self.low)
        step = 1 + 2**18 // amounts.size

        def part(start: int) -> tuple[Array, Array, Array]:
            weights = self.vectors(slice(start, min(start + step, count)))
            places = np.flatnonzero(np.count_nonzero(weights, axis=1) <= self.max_columns)
            order, scores, tied = self.ranked(weights[places])
            sums = np.zeros((len(amounts), len(places), len(self.low) + 1))
            sums[:, :, -2::-1] = np.cumsum(amounts[:, order[:, ::-1]], axis=2)
            which, cut = np.nonzero(np.pad(~tied, ((0, 0), (1, 1)), constant_values=True))
            return start + places[which], _cutoffs(scores, cut, which), sums[:, which, cut]

        return in_parallel(part, range(0, count, step))

    @cached_property
    def _by_column(self) -> Array:
        return np.ascontiguousarray(np.hstack([self.high, self.low]).T)

    @cached_property
    def _rounding(self) -> Array | None:
        """How far rounding can move each term, if at all, so that 0.1 + 0.2 ties with 0.3."""
        sizes = np.abs(self._by_column)
        if self.rooms is not None:
            sizes = 8 * (sizes + np.append(*self.rooms.max(axis=1)[::-1])[:, None])
        elif not (sizes % 1).any() and (np.abs([*self.most, *self.least]) @ sizes).max() < EXACT:
            return None
        return np.asarray(sizes * np.finfo(float).eps * (len(self.most) + 2) / 2)

    def rule(self, weights: Array, cutoff: float | None = None) -> Scorecard:
        """Return the scorecard with these weights; by default, with their best cut-off."""
        cutoff = float(self.fit(weights[None])[1][0]) if cutoff is None else cutoff
        ends = self._worst(weights), self._worst(-weights)
        card = Scorecard(self.encoding.with_budget(None), weights, cutoff, *ends)
        return card.under(self.encoding)

    def cutoff_between(self, weights: Array, accepted: Array, refused: Array) -> float:
        """Return a cut-off midway between two sets of types that some weights separate."""
        scores = self.scores(weights[None])[0]
        beyond = 2 * np.abs(scores).max() + 2
        return (
            float(scores[accepted].min(initial=beyond) + scores[refused].max(initial=-beyond)) / 2
        )

    def _worst(self, weights: Array) -> Array:
        return np.where(weights > 0, *_extremes(self.types.values))

    def contains(self, classifier: Classifier) -> bool:
        """Whether a classifier is one of these scorecards."""
        kind = Scorecard if self.budget is None else BudgetedScorecard
        if not isinstance(classifier, Scorecard) or type(classifier) is not kind:
            return False
        if isinstance(classifier, BudgetedScorecard) and classifier.budget != self.budget:
            return False
        weights = classifier.weights
        inside = (self.least <= weights) & (weights <= self.most) & (weights % 1 == 0)
        return bool(
            inside.all()
            and np.count_nonzero(weights) <= self.max_columns
            and np.array_equal(classifier.worst, self._worst(weights))
        )

    @cached_property
    def best(self) -> Best:
        """Try every weight vector. Ties go to the least total weight."""
        if self.size > MAX_SCORES:
            raise TooLargeError(
                f"Trying every scorecard takes {self.size:,} scores, over the limit of "
                f"{MAX_SCORES:,.0f}; lower max_weight, or use a MILP solver."
            )

        def search(part: slice) -> tuple[int, int, list[int]]:
            weights = self.vectors(part)
            costs = self.fit(weights)[0]
            sizes = np.abs(weights).sum(axis=1)
            k = np.lexsort([sizes, costs])[0]
            return int(costs[k]), int(sizes[k]), weights[k].tolist()

        count = len(self.low)
        cost, _, weights = min(in_slices(search, self.size // count, 1 + 2**14 // count))
        return Best(cost / self.types.weights.scale, self.rule(np.array(weights)))


def _allowed_signs(encoding: Encoding, compatible: bool, budgeted: bool) -> Array:
    """Mark by column whether its weight may be negative, and positive.

    An unbounded move fixes its weight's sign; for an IC scorecard, any move does.
    """
    moves = [feature.move for feature in encoding.features]
    limits = np.array([(move.down, move.up) for move in moves])
    bounded = (limits < inf) | np.array([[bool(move.order) or budgeted] for move in moves])
    directed = np.array([[move.better <= 0, move.better >= 0] for move in moves])
    return np.asarray((limits == 0 if compatible else bounded) & directed)


def _within_bounds(
    least: Array, most: Array, bounds: Mapping[str, Sequence[int]], names: list[str]
) -> tuple[Array, Array]:
    for name, (low, high) in bounds.items():
        if name not in names:
            raise InputError(f"The bounds name {name!r}, no feature; {suggestion(name, names)}")
        k = names.index(name)
        if low > most[k] or high < least[k]:
            raise InputError(
                f"The move of {name!r} allows weights from {least[k]} to {most[k]}; "
                "give bounds that meet those."
            )
        least[k], most[k] = max(least[k], low), min(most[k], high)
    return least, most


def _by_sign(weights: Array) -> Array:
    return np.hstack([np.maximum(weights, 0), np.minimum(weights, 0)]).astype(float)


def _cutoffs(scores: Array, cuts: Array, rows: Array | None = None) -> Array:
    """Return cut-offs that refuse the first `cuts` of some rows of rising scores."""
    rows = np.arange(len(scores)) if rows is None else rows
    count = scores.shape[1]
    below, above = scores[rows, np.maximum(cuts - 1, 0)], scores[rows, np.minimum(cuts, count - 1)]
    beyond = (np.abs(below) + 1) * (cuts == count) - (np.abs(above) + 1) * (cuts == 0)
    return np.asarray((below + above) / 2 + beyond)


def _extremes(values: Array) -> tuple[Array, Array]:
    return np.nan_to_num(np.fmin.reduce(values)), np.nan_to_num(np.fmax.reduce(values))
