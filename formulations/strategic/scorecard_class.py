"""The class of scorecards: each one's error, and the best of them by enumeration."""

from dataclasses import dataclass
from functools import cached_property
from math import inf, prod
from typing import Any

import numpy as np

from ermopt.formulations.classifiers.classifier import Classifier
from ermopt.formulations.classifiers.scorecard import Scorecard
from ermopt.formulations.hypotheses import Scorecards
from ermopt.formulations.strategic.enumeration import Best
from ermopt.formulations.strategic.problems import StrategicERM
from ermopt.instances.arrays import EXACT, Array
from ermopt.instances.compiled.kernels import in_slices
from ermopt.instances.errors import InputError, TooLargeError
from ermopt.instances.reporting.encoding import Encoding
from ermopt.instances.types import Types

MAX_SCORES = 2e9


@dataclass(frozen=True, eq=False)
class ScorecardClass:
    """Every scorecard with weights from `least` to `most`.

    Attributes
    ----------
    low, high : ndarray
        By person and column, what counts under a negative weight and under a positive one.
    """

    types: Types
    encoding: Encoding
    least: Array
    most: Array
    low: Array
    high: Array

    @classmethod
    def of(cls, problem: StrategicERM) -> "ScorecardClass":
        """An unbounded move fixes its weight's sign; for an IC scorecard, any move does."""
        assert isinstance(problem.hypotheses, Scorecards)
        types, encoding = problem.types(), problem.relation
        max_weight, compatible_only = problem.hypotheses.max_weight, problem.compatible_only
        if not isinstance(encoding, Encoding):
            raise InputError("A scorecard needs columns to weigh; give moves instead of a graph.")
        if text := [f.name for f in encoding.features if f.levels is not None]:
            raise InputError(f"A scorecard cannot weigh the text in {text[0]!r}; give its order.")
        limits = np.array([(f.move.down, f.move.up) for f in encoding.features])
        ordered = np.array([[bool(f.move.order)] for f in encoding.features])
        reach = max_weight * (limits == 0 if compatible_only else (limits < inf) | ordered)
        reach *= np.array([[f.move.better <= 0, f.move.better >= 0] for f in encoding.features])
        ends: Array = np.array(encoding.limits(types.people.T))
        lowest, highest = _extremes(types.values)
        low, high = np.fmin(ends[:, 0].T, highest), np.fmax(ends[:, 1].T, lowest)
        low, high = np.where(reach[:, 0], low, 0), np.where(reach[:, 1], high, 0)
        return cls(types, encoding, -reach[:, 0], reach[:, 1], low, high)

    @property
    def size(self) -> int:
        """How many scores there are to compute in trying every weight vector."""
        return prod((self.most - self.least + 1).tolist()) * len(self.low)

    def fit(self, weights: Array) -> tuple[Array, Array]:
        """For each row of weights, return the least cost in units, and a cut-off that has it."""
        units, rising, falling = self.types.weights, np.maximum(weights, 0), np.minimum(weights, 0)
        # einsum, unlike BLAS, starts no threads of its own.
        parts = np.hstack([rising, falling]).astype(float)
        scores = np.einsum("wk,kp->wp", parts, self._by_column)
        order = np.argsort(scores, axis=1)
        scores = np.take_along_axis(scores, order, axis=1)
        refused = np.zeros((len(weights), scores.shape[1] + 1), np.int64)
        np.cumsum(units.net[order], axis=1, out=refused[:, 1:])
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
        return units.lost + units.negative.sum() + refused[rows, cut], (below + above) / 2 + beyond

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

    def rule(self, weights: Array, cutoff: float | None = None) -> Scorecard:
        """Return the scorecard with these weights; by default, with their best cut-off."""
        cutoff = float(self.fit(weights[None])[1][0]) if cutoff is None else cutoff
        return Scorecard(
            self.encoding, weights, cutoff, self._worst(weights), self._worst(-weights)
        )

    def cutoff_between(self, weights: Array, accepted: Array, refused: Array) -> float:
        """Return a cut-off midway between two sets of types that some weights separate."""
        scores = np.append(np.maximum(weights, 0), np.minimum(weights, 0)) @ self._by_column
        beyond = 2 * np.abs(scores).max() + 2
        return (
            float(scores[accepted].min(initial=beyond) + scores[refused].max(initial=-beyond)) / 2
        )

    def _worst(self, weights: Array) -> Array:
        return np.where(weights > 0, *_extremes(self.types.values))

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

        count = len(self.low)
        cost, _, weights = min(in_slices(search, self.size // count, 1 + 2**14 // count))
        return Best(cost / self.types.weights.scale, self.rule(np.array(weights)))


def _extremes(values: Array) -> tuple[Array, Array]:
    return np.nan_to_num(np.fmin.reduce(values)), np.nan_to_num(np.fmax.reduce(values))
