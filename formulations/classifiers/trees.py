"""Monotone boosted trees, which fill in what a sample leaves undecided."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ermopt.formulations.stored.schema import INTEGERS, REALS, WHOLES, require, stored
from ermopt.instances.arrays import Array
from ermopt.instances.compiled.kernels import Kernel, in_slices
from ermopt.instances.compiled.lanes import lowest_bit
from ermopt.instances.reporting.encoding import BLANK
from ermopt.instances.weights import Weights

_MOST_PEOPLE = 60_000
_MOST_LEAVES = 32
_USUAL_DEPTH = 8  # steps down a tree, to judge whether compiling is worth it
_LEAF = -1


class Walk(NamedTuple):
    """Points' scores, and by axis what they lack of the trees' `highest`.

    Each split on a point's path costs it the fall in the greatest leaf that is still in reach.
    """

    scores: Array
    losses: Array


@stored("trees", roots=WHOLES, axes=INTEGERS, values=REALS, left=WHOLES, right=WHOLES)
@dataclass(frozen=True, eq=False)
class Trees:
    """A sum of trees on coordinates, giving log-odds. A node's children come after it.

    Attributes
    ----------
    axes : ndarray
        The coordinate that each node tests, or -1 at a leaf.
    values : ndarray
        A leaf's value, or the threshold up to which a point goes left.
    """

    roots: Array
    axes: Array
    values: Array
    left: Array
    right: Array

    @property
    def fitted(self) -> Trees:
        """These trees."""
        return self

    def scores(self, points: Array) -> Array:
        """Add up each point's leaves, as Lucchese et al.'s QuickScorer does."""
        scores, (splits, masks, leaves) = np.zeros(len(points)), self._leaf_masks
        add_up = _add_up.sized(len(points) * len(self.roots) * (2 + len(splits)))

        def score(part: slice) -> None:
            ranges = np.zeros((len(scores[part]), len(splits) + 1), np.int64)
            for k, (axis, thresholds, start) in enumerate(splits):
                ranges[:, k] = start + np.searchsorted(thresholds, points[part, axis])
            add_up(masks, leaves, ranges, scores[part])

        in_slices(score, len(points), 2048)
        return scores

    @cached_property
    def _leaf_masks(self) -> tuple[list[tuple[int, Array, int]], Array, Array]:
        """For each range between an axis's thresholds, keep a bit for each leaf still in reach."""
        splits = {}
        start = 1
        for axis in np.unique(self.axes[self.axes != _LEAF]).tolist():
            splits[axis] = axis, np.unique(self.values[self.axes == axis]), start
            start += len(splits[axis][1]) + 1
        masks = np.full((start, len(self.roots)), 2**_MOST_LEAVES - 1, np.uint32)
        leaves = np.zeros((len(self.roots), _MOST_LEAVES))
        counts = self._leaf_counts()
        for tree, root in enumerate(self.roots.tolist()):
            waiting = [(root, 0)]
            while waiting:
                node, first = waiting.pop()
                if self.axes[node] == _LEAF:
                    leaves[tree, first] = self.values[node]
                    continue
                (_, thresholds, start), on_left = splits[self.axes[node]], counts[self.left[node]]
                past = start + thresholds.searchsorted(self.values[node]) + 1
                masks[past : start + len(thresholds) + 1, tree] &= ~np.uint32(
                    (2**on_left - 1) << first
                )
                waiting += [(self.left[node], first), (self.right[node], first + on_left)]
        return list(splits.values()), masks, leaves

    def _leaf_counts(self) -> list[int]:
        counts = [1] * len(self.axes)
        left = self.left.tolist()
        right = self.right.tolist()
        for node in np.flatnonzero(self.axes != _LEAF)[::-1].tolist():
            counts[node] = min(counts[left[node]] + counts[right[node]], 2 * _MOST_LEAVES)
        return counts

    def representatives(self, axis: int, values: Array) -> Array:
        """Keep one of the values in each range that the splits on an axis cut out."""
        ranges = np.searchsorted(np.sort(self.values[self.axes == axis]), np.fmax(values, BLANK))
        return values[np.unique(ranges, return_index=True)[1]]

    @cached_property
    def leaf_range(self) -> tuple[Array, Array]:
        """The least and the greatest leaf under each node."""
        left = self.left.tolist()
        right = self.right.tolist()
        low = self.values.tolist()
        high = self.values.tolist()
        for node in np.flatnonzero(self.axes != _LEAF)[::-1].tolist():
            low[node] = min(low[left[node]], low[right[node]])
            high[node] = max(high[left[node]], high[right[node]])
        return np.array(low, float), np.array(high, float)

    @property
    def highest(self) -> float:
        """The sum of each tree's greatest leaf, which no score exceeds."""
        return float(self.leaf_range[1][self.roots].sum())

    def walk(self, points: Array) -> Walk:
        """Follow each point down each tree. At a split on a NaN, it takes the least leaf below."""
        found, (low, high) = Walk(np.zeros(len(points)), np.zeros(points.shape)), self.leaf_range
        descend = _descend.sized(len(points) * len(self.roots) * _USUAL_DEPTH)
        nodes = self.roots, self.axes, self.values, self.left, self.right, low, high

        def follow(part: slice) -> None:
            descend(*nodes, points[part], found.scores[part], found.losses[part])

        in_slices(follow, len(points), 2048)
        return found

    def descents(self, free: int) -> int:
        """Count the splits, past the first `free` axes, with a left leaf above a right one."""
        low, high = self.leaf_range
        splits = np.flatnonzero(self.axes >= free)
        return int(np.count_nonzero(~(high[self.left[splits]] <= low[self.right[splits]])))

    def __post_init__(self) -> None:
        # The compiled sum checks no index, and these arrays may come from a file.
        nodes = np.arange(len(self.axes))
        inner = self.axes != _LEAF
        require(
            {len(self.values), len(self.left), len(self.right)} == {len(nodes)} != {0},
            "its arrays differ in length",
        )
        require(
            np.isin(self.roots, nodes).all() and self.axes.min() >= _LEAF,
            "a root or an axis is unknown",
        )
        for child in (self.left, self.right):
            require(
                ((nodes < child) & (child < len(nodes)))[inner].all(), "a child is out of place"
            )
        require(
            0 < len(self.roots) <= 1000
            and len(nodes) <= 64_000
            and max(self._leaf_counts()) <= _MOST_LEAVES,
            "it is too large",
        )
        # Any sum of such leaves is finite, and so rises with each of them.
        require(
            (np.abs(self.values) <= np.where(inner, 1e301, 1e100)).all(), "a value is not finite"
        )


@dataclass(frozen=True, eq=False)
class PendingTrees:
    """Trees that are fitted when first needed, since that takes far longer than solving."""

    points: Array
    weights: Weights
    fixed: int

    @cached_property
    def fitted(self) -> Trees:
        """Fit scikit-learn's monotone booster to the points."""
        weights = (
            np.concatenate([self.weights.negative, self.weights.positive]) / self.weights.scale
        )
        rows = np.flatnonzero(weights)
        labels, where = np.divmod(rows, len(self.points))
        # A canonical order keeps the fit independent of the order of the sample's rows.
        canonical = np.lexsort([labels, *self.points[where].T])
        # Each point stands for at least one person. The booster is far slower with weights, so
        # people are taken at even steps of weight instead.
        ends = np.cumsum(weights[rows][canonical])
        people = min(max(round(ends[-1]), len(rows)), _MOST_PEOPLE)
        taken = canonical[np.searchsorted(ends, (np.arange(people) + 0.5) * (ends[-1] / people))]
        trees = _boost(self.points[where[taken]], labels[taken], self.fixed)
        if trees.descents(2 * self.fixed):
            raise RuntimeError("scikit-learn's trees are not monotone, so the rule could be gamed")
        return trees

    def __reduce__(self) -> tuple[Any, ...]:
        # A saved rule trains nothing, and holds no more of the sample than it needs.
        trees = self.fitted
        return Trees, (trees.roots, trees.axes, trees.values, trees.left, trees.right)


def chance(odds: Array) -> Array:
    """Turn log-odds into probabilities, without overflow."""
    return np.asarray((1 + np.tanh(odds / 2)) / 2)


def _boost(X: Array, labels: Array, fixed: int) -> Trees:
    people = len(labels)
    if people < 40 or labels.min() == labels.max():  # too little to split on
        zero = np.zeros(1, int)
        odds = (labels.sum() + 1e-9) / (people - labels.sum() + 1e-9)
        return Trees(zero, zero + _LEAF, np.log([odds]), zero, zero)
    used = np.r_[0 : 2 * fixed : 2, 2 * fixed : X.shape[1]]
    trees = boosted(
        X[:, used],
        labels,
        np.ones(people),
        fixed,
        max_iter=int(np.clip(np.sqrt(people), 30, 80)),
        learning_rate=0.1 if people < 10_000 else 0.25,
        max_leaf_nodes=int(np.clip(people // 1000, 4, 12)),
        max_features=0.5,
    )
    return replace(trees, axes=np.where(trees.axes == _LEAF, _LEAF, used[trees.axes]))


def boosted(
    X: Array,
    y: Array,
    weights: Array,
    free: int,
    held: dict[str, Array] | None = None,
    **settings: Any,
) -> Trees:
    """Fit scikit-learn's booster, rising in all but the first `free` columns.

    With `held` rows, given as its ``X_val`` and so on, it stops when it no longer gains on those.
    """
    from sklearn.ensemble import HistGradientBoostingClassifier
    from threadpoolctl import threadpool_limits

    booster = HistGradientBoostingClassifier(
        l2_regularization=1.0,
        monotonic_cst=(np.arange(X.shape[1]) >= free).astype(int),
        early_stopping=held is not None,
        random_state=0,
    ).set_params(**settings)
    with threadpool_limits(1, "openmp"):  # its threads would hang a process that was or is forked
        booster.fit(X, y, sample_weight=None if (weights == 1).all() else weights, **held or {})
    return trees_of(booster, max(int(np.argmax(booster.validation_score_)), 1) if held else None)


def trees_of(booster: Any, count: int | None = None) -> Trees:
    """Copy a fitted booster's trees, or the first few."""
    # scikit-learn has no public view of these trees; a test holds ours to its predictions.
    trees = [predictor.nodes for (predictor,) in booster._predictors[:count]]
    sizes = [len(tree) for tree in trees]
    nodes = np.concatenate(trees)
    roots = np.cumsum([0, *sizes[:-1]])
    leaf = nodes["is_leaf"] == 1
    shift = np.repeat(roots, sizes)
    values = np.where(leaf, nodes["value"], nodes["num_threshold"])
    values[: sizes[0]] += leaf[: sizes[0]] * booster._baseline_prediction.item()
    axes = np.where(leaf, _LEAF, nodes["feature_idx"].astype(int))
    return Trees(roots, axes, values, nodes["left"] + shift, nodes["right"] + shift)


@Kernel
def _add_up(masks: Array, leaves: Array, ranges: Array, scores: Array) -> None:
    """A point ends at the first leaf that none of its ranges rules out."""
    reached = np.empty(masks.shape[1], np.uint32)
    for row in range(len(ranges)):
        for tree in range(len(reached)):
            reached[tree] = masks[0, tree]
        for k in range(ranges.shape[1]):
            mask = masks[ranges[row, k]]
            for tree in range(len(reached)):
                reached[tree] &= mask[tree]
        total = 0.0
        for tree in range(len(reached)):
            total += float(leaves[tree, lowest_bit(np.int64(reached[tree]))])
        scores[row] = total


@Kernel
def _descend(
    roots: Array,
    axes: Array,
    values: Array,
    left: Array,
    right: Array,
    low: Array,
    high: Array,
    points: Array,
    scores: Array,
    losses: Array,
) -> None:
    for row in range(len(points)):
        for node in roots:
            while axes[node] != _LEAF:
                axis = axes[node]
                if np.isnan(points[row, axis]):
                    losses[row, axis] += high[node] - low[node]
                    break
                below = left[node] if points[row, axis] <= values[node] else right[node]
                losses[row, axis] += high[node] - high[below]
                node = below
            scores[row] += low[node]
