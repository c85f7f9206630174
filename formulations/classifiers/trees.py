"""Monotone boosted trees, which fill in what a sample leaves undecided."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ermopt.formulations.stored.schema import INTEGERS, REALS, WHOLES, require, stored
from ermopt.instances.arrays import Array
from ermopt.instances.compiled.kernels import Kernel, in_slices
from ermopt.instances.reporting.encoding import BLANK
from ermopt.instances.weights import Weights

_MOST_POINTS = 200_000
_LEAF = -1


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
    def fitted(self) -> "Trees":
        """These trees."""
        return self

    def scores(self, points: Array) -> Array:
        """Add up each point's leaves."""
        scores, points = np.zeros(len(points)), np.ascontiguousarray(points)
        walk = _walk.sized(len(points) * len(self.roots) * 4)
        nodes = self.roots, self.axes, self.values, np.column_stack([self.left, self.right])
        in_slices(lambda part: walk(*nodes, points[part], scores[part]), len(points), 256)
        return scores

    def representatives(self, axis: int, values: Array) -> Array:
        """Keep one of the values in each range that the splits on an axis cut out."""
        ranges = np.searchsorted(np.sort(self.values[self.axes == axis]), np.fmax(values, BLANK))
        return values[np.unique(ranges, return_index=True)[1]]

    def descents(self, fixed: int) -> int:
        """Count the splits, on axes that can move, with a left leaf above a right one."""
        axes, left, right = self.axes.tolist(), self.left.tolist(), self.right.tolist()
        low, high, count = self.values.tolist(), self.values.tolist(), 0
        for node in reversed(range(len(axes))):
            if axes[node] != _LEAF:
                lower, upper = left[node], right[node]
                count += axes[node] >= 2 * fixed and not high[lower] <= low[upper]
                low[node], high[node] = min(low[lower], low[upper]), max(high[lower], high[upper])
        return count

    def __post_init__(self) -> None:
        # The compiled walk checks no index, and these arrays may come from a file.
        nodes, inner = np.arange(len(self.axes)), self.axes != _LEAF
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
        X = self.points[where]
        # A canonical order keeps the fit independent of the order of the sample's rows.
        canonical = np.lexsort([labels, *X.T])
        if len(rows) > _MOST_POINTS:
            canonical = np.random.default_rng(0).choice(canonical, _MOST_POINTS, replace=False)
        # Each point stands for at least one person, and for more if its weight says so.
        weights = weights[rows] / min(weights[rows].mean(), 1)
        trees = _boost(X[canonical], labels[canonical], weights[canonical], self.fixed)
        if trees.descents(self.fixed):
            raise RuntimeError("scikit-learn's trees are not monotone, so the rule could be gamed")
        return trees

    def __reduce__(self) -> tuple[Any, ...]:
        # A saved rule trains nothing, and holds no more of the sample than it needs.
        trees = self.fitted
        return Trees, (trees.roots, trees.axes, trees.values, trees.left, trees.right)


def chance(odds: Array) -> Array:
    """Turn log-odds into probabilities, without overflow."""
    return np.asarray((1 + np.tanh(odds / 2)) / 2)


def _boost(X: Array, labels: Array, weights: Array, fixed: int) -> Trees:
    people = weights.sum()
    if people < 40 or labels.min() == labels.max():  # too little to split on
        zero = np.zeros(1, int)
        odds = (weights @ labels + 1e-9) / (weights @ (1 - labels) + 1e-9)
        return Trees(zero, zero + _LEAF, np.log([odds]), zero, zero)
    from sklearn.ensemble import HistGradientBoostingClassifier
    from threadpoolctl import threadpool_limits

    used = np.r_[0 : 2 * fixed : 2, 2 * fixed : X.shape[1]]
    booster = HistGradientBoostingClassifier(
        max_iter=int(np.clip(np.sqrt(people), 30, 150)),
        max_leaf_nodes=int(np.clip(people // 1000, 4, 12)),
        min_samples_leaf=max(int(20 * len(labels) / people), 1),
        max_features=0.5,
        l2_regularization=1.0,
        monotonic_cst=(used >= 2 * fixed).astype(int),
        early_stopping=False,
        random_state=0,
    )
    with threadpool_limits(1, "openmp"):  # its threads would hang a process that was or is forked
        booster.fit(X[:, used], labels, sample_weight=None if (weights == 1).all() else weights)
    # scikit-learn has no public view of these trees; a test holds ours to its predictions.
    trees = [predictor.nodes for (predictor,) in booster._predictors]
    sizes = [len(tree) for tree in trees]
    nodes, roots = np.concatenate(trees), np.cumsum([0, *sizes[:-1]])
    leaf, shift = nodes["is_leaf"] == 1, np.repeat(roots, sizes)
    values = np.where(leaf, nodes["value"], nodes["num_threshold"])
    values[: sizes[0]] += leaf[: sizes[0]] * booster._baseline_prediction.item()
    axes = np.where(leaf, _LEAF, used[nodes["feature_idx"]])
    return Trees(roots, axes, values, nodes["left"] + shift, nodes["right"] + shift)


@Kernel
def _walk(
    roots: Array, axes: Array, values: Array, children: Array, points: Array, scores: Array
) -> None:
    last = points.shape[1] - 1
    for root in roots:
        for row in range(len(points)):
            node = root
            while axes[node] != _LEAF:
                node = children[node, int(points[row, min(axes[node], last)] > values[node])]
            scores[row] += values[node]
