"""Monotone gradient-boosted trees on binned columns.

scikit-learn's booster sizes a leaf by its rows, so it cannot fit a table of counts as the long
table. It also takes a second to import and several times as long to fit, and limits need a fit for
each price and fold.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice
from typing import NamedTuple

import numpy as np

from ermopt.formulations.classifiers.targets import Targets
from ermopt.formulations.classifiers.trees import LEAF, Trees
from ermopt.instances.arrays import Array
from ermopt.instances.compiled.kernels import Kernel, helper

_RIDGE = 1.0
_LEAST_IN_LEAF = 20  # people, so that no leaf describes one person
_USUAL_ROUNDS = 50  # to judge whether compiling is worth it
_MOST_BINS = 255  # a bin is held in a byte
_ROWS_IN_A_BIN = 8  # at least, on average; finer bins would only slow a small fit
_SIDES = np.array([[0], [1]])  # a right child follows the left one
_SLOPE, _CURVE, _PEOPLE = range(3)


class Stage(NamedTuple):
    """One tree's nodes as in `Trees`, and every row's prediction once it has been added."""

    axes: Array
    values: Array
    left: Array
    predictions: Array


@dataclass(frozen=True)
class Booster:
    """Grows trees that rise in all but the first `free` columns.

    Attributes
    ----------
    leaves : int
        The most in one tree.
    column_share : float
        The chance that a node may split on each column.
    """

    free: int
    leaves: int
    rate: float
    column_share: float

    def stages(self, ranks: Array, targets: Targets, people: Array) -> Iterator[Stage]:
        """Fit so many of each row's `people`, one more tree at a time."""
        lowest = ranks.min(axis=0)
        bins = np.ascontiguousarray(ranks - lowest, np.uint8)
        weights = people * targets.weights
        sizes = people.astype(float)
        rows = np.flatnonzero(people)
        others = np.flatnonzero(people == 0)
        histograms = np.empty((2 * self.leaves - 1, bins.shape[1], int(bins.max()) + 1, 3))
        grow = _grow.sized(_USUAL_ROUNDS * (bins.size + histograms.size))
        random = np.random.default_rng(0)
        start = targets.constant(weights)
        predictions = np.full(len(bins), start)
        steps = np.empty(len(bins))
        while True:
            usable = random.random(histograms.shape[:2]) < self.column_share
            slopes, curves = targets.derivatives(predictions, weights)
            axes, values, left = grow(
                bins, slopes, curves, sizes, rows, others, usable, self.free, histograms, steps
            )
            values = np.where(axes == LEAF, start + self.rate * values, lowest[axes] + values + 0.5)
            predictions = predictions + self.rate * steps
            yield Stage(axes, values, left, predictions)
            start = 0.0  # the first tree carries it

    def fit(
        self, ranks: Array, targets: Targets, people: Array, rounds: int
    ) -> tuple[Trees, Array]:
        """Return so many trees, and their prediction for every row."""
        nodes = []
        roots = [0]
        for stage in islice(self.stages(ranks, targets, people), rounds):
            children = np.where(stage.axes == LEAF, 0, roots[-1] + stage.left + _SIDES)
            nodes.append((stage.axes, stage.values, *children))
            roots.append(roots[-1] + len(stage.axes))
        axes, values, left, right = map(np.concatenate, zip(*nodes, strict=True))
        return Trees(np.array(roots[:-1]), axes, values, left, right), stage.predictions

    def fit_values(self, X: Array, targets: Targets, rounds: int) -> Trees:
        """Fit columns of real numbers, with one person a row."""
        bins = min(max(len(X) // _ROWS_IN_A_BIN, 2), _MOST_BINS)
        thresholds = [_thresholds(column, bins) for column in X.T]
        ranks = np.column_stack(list(map(np.searchsorted, thresholds, X.T, strict=True)))
        trees, _ = self.fit(ranks, targets, np.ones(len(X)), rounds)
        values = trees.values.copy()
        for axis, between in enumerate(thresholds):
            splits = trees.axes == axis
            values[splits] = between[values[splits].astype(int)]
        return replace(trees, values=values)


def _thresholds(column: Array, bins: int) -> Array:
    """Cut a column near its quantiles, midway between two neighbouring values."""
    distinct, counts = np.unique(column, return_counts=True)
    below = np.arange(len(distinct) - 1)
    if len(distinct) > bins:
        quantiles = np.arange(1, bins) * (len(column) / bins)
        centres = np.cumsum(counts) - counts / 2  # so that a common value is cut on both sides
        below = np.intersect1d(below, np.searchsorted(centres, quantiles) - 1)
    middles = distinct[below] / 2 + distinct[below + 1] / 2
    return np.where(middles < distinct[below + 1], middles, distinct[below])


@helper
def _best_value(slope: float, curve: float, low: float, high: float) -> float:
    return min(max(-slope / (curve + _RIDGE), low), high)


@helper
def _loss_at(value: float, slope: float, curve: float) -> float:
    return value * (slope + (curve + _RIDGE) * value / 2)


@helper
def _best_split(
    histogram: Array, usable: Array, free: int, low: float, high: float
) -> tuple[float, int, int, float, float]:
    """Return a node's gain, column, last bin on the left, and two values within its bounds."""
    slope = 0.0
    curve = 0.0
    people = 0.0
    for k in range(histogram.shape[1]):
        slope += histogram[0, k, _SLOPE]
        curve += histogram[0, k, _CURVE]
        people += histogram[0, k, _PEOPLE]
    unsplit = _loss_at(_best_value(slope, curve, low, high), slope, curve)
    best = 1e-9, LEAF, 0, 0.0, 0.0
    for axis in range(histogram.shape[0]):
        if not usable[axis]:
            continue
        left_slope = 0.0
        left_curve = 0.0
        left_people = 0.0
        for k in range(histogram.shape[1]):
            if histogram[axis, k, _PEOPLE] == 0:
                continue
            left_slope += histogram[axis, k, _SLOPE]
            left_curve += histogram[axis, k, _CURVE]
            left_people += histogram[axis, k, _PEOPLE]
            if people - left_people < _LEAST_IN_LEAF:
                break
            if left_people < _LEAST_IN_LEAF:
                continue
            right_slope = slope - left_slope
            right_curve = curve - left_curve
            left = _best_value(left_slope, left_curve, low, high)
            right = _best_value(right_slope, right_curve, low, high)
            gain = unsplit - _loss_at(left, left_slope, left_curve)
            gain -= _loss_at(right, right_slope, right_curve)
            if gain > best[0] and (axis < free or left < right):
                best = gain, axis, k, left, right
    return best


@helper
def _tally(
    histogram: Array, bins: Array, slopes: Array, curves: Array, people: Array, rows: Array
) -> None:
    histogram[:] = 0.0
    for row in rows:
        slope = slopes[row]
        curve = curves[row]
        count = people[row]
        for axis in range(bins.shape[1]):
            k = bins[row, axis]
            histogram[axis, k, _SLOPE] += slope
            histogram[axis, k, _CURVE] += curve
            histogram[axis, k, _PEOPLE] += count


@helper
def _partition(rows: Array, spare: Array, bins: Array, axis: int, last: int) -> int:
    """Put the rows that go left first, keeping their order, and count them."""
    lefts, rights = 0, 0
    for row in rows:
        rows[lefts], spare[rights] = row, row  # writing both saves a branch that is hard to predict
        goes_left = int(bins[row, axis] <= last)
        lefts += goes_left
        rights += 1 - goes_left
    for k in range(rights):
        rows[lefts + k] = spare[k]
    return lefts


@Kernel
def _grow(
    bins: Array,
    slopes: Array,
    curves: Array,
    people: Array,
    rows: Array,
    others: Array,
    usable: Array,
    free: int,
    histograms: Array,
    steps: Array,
) -> tuple[Array, Array, Array]:
    """Split the leaf that gains most, while there is room, and put each row's leaf in `steps`.

    Returns each node's axis, its value or its last bin on the left, and its left child.
    """
    room = len(histograms)
    axes = np.full(room, LEAF)
    left = np.zeros(room, np.int64)
    values = np.zeros(room)
    low = np.full(room, -np.inf)
    high = np.full(room, np.inf)
    starts = np.zeros(room, np.int64)
    ends = np.full(room, len(rows))
    gains, rows, spare = np.zeros(room), rows.copy(), np.empty_like(rows)
    _tally(histograms[0], bins, slopes, curves, people, rows)
    root = histograms[0, 0]
    values[0] = _best_value(root[:, _SLOPE].sum(), root[:, _CURVE].sum(), -np.inf, np.inf)
    splits = [_best_split(histograms[0], usable[0], free, -np.inf, np.inf)]
    while len(splits) < room:
        for node in range(len(splits)):
            gains[node] = splits[node][0] if axes[node] == LEAF else 0.0
        node = int(gains.argmax())
        first = len(splits)
        _, axis, last, lower, upper = splits[node]
        if axis == LEAF:
            break
        axes[node], values[node], left[node] = axis, last, first
        values[first], values[first + 1] = lower, upper
        middle = starts[node] + _partition(rows[starts[node] : ends[node]], spare, bins, axis, last)
        starts[first], ends[first] = starts[node], middle
        starts[first + 1], ends[first + 1] = middle, ends[node]
        low[first : first + 2], high[first : first + 2] = low[node], high[node]
        if axis >= free:  # no leaf on the left may pass one on the right
            high[first] = low[first + 1] = (lower + upper) / 2
        small = first if 2 * middle < starts[node] + ends[node] else first + 1
        large = 2 * first + 1 - small
        _tally(histograms[small], bins, slopes, curves, people, rows[starts[small] : ends[small]])
        np.subtract(histograms[node], histograms[small], histograms[large])
        for child in (first, first + 1):
            splits.append(
                _best_split(histograms[child], usable[child], free, low[child], high[child])
            )
    size = len(splits)
    for node in range(size):
        if axes[node] == LEAF:
            for row in rows[starts[node] : ends[node]]:
                steps[row] = values[node]
    for row in others:
        node = 0
        while axes[node] != LEAF:
            node = left[node] + int(bins[row, axes[node]] > values[node])
        steps[row] = values[node]
    return axes[:size], values[:size], left[:size]
