"""Monotone boosted trees that give amounts."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from ermopt.formulations.classifiers.trees import Trees, trees_of
from ermopt.instances.arrays import Array

_MOST_POINTS = 60_000
_LEAST_POINTS = 40  # with fewer, there is too little to split on


def flat_trees(value: float) -> Trees:
    """Return one leaf."""
    zero = np.zeros(1, int)
    return Trees(zero, zero - 1, np.array([value], float), zero, zero)


def rescaled(trees: Trees, factor: float, shift: float) -> Trees:
    """Return the trees whose sum is so many times theirs, plus a shift. The factor is above 0."""
    leaves = trees.axes < 0
    in_first = np.arange(len(leaves)) < np.append(trees.roots, len(leaves))[1]
    values = trees.values.copy()
    values[leaves] = values[leaves] * factor + shift * in_first[leaves]
    return replace(trees, values=values)


def boosted_regression(X: Array, y: Array, weights: Array, free: int, **settings: Any) -> Trees:
    """Fit scikit-learn's booster by squared loss, rising in all but the first `free` columns."""
    from sklearn.ensemble import HistGradientBoostingRegressor
    from threadpoolctl import threadpool_limits

    mean = float(np.average(y, weights=weights))
    if len(y) < _LEAST_POINTS or y.min() == y.max():
        return flat_trees(mean)
    spread = float(np.abs(y - mean).max())  # the booster's gradients are single precision
    booster = HistGradientBoostingRegressor(
        monotonic_cst=(np.arange(X.shape[1]) >= free).astype(int),
        early_stopping=False,
        random_state=0,
    ).set_params(**settings)
    uneven = None if weights.min() == weights.max() else weights / weights.mean()
    with threadpool_limits(1, "openmp"):  # its threads would hang a process that was or is forked
        booster.fit(X, (y - mean) / spread, sample_weight=uneven)
    return rescaled(trees_of(booster), spread, mean)


@dataclass(frozen=True, eq=False)
class PendingRegression:
    """Trees that follow the outcomes at some points, fitted when first needed."""

    points: Array
    values: Array
    weights: Array
    fixed: int

    @cached_property
    def fitted(self) -> Trees:
        """Fit the booster. A canonical order keeps it independent of the order of the rows."""
        canonical = np.lexsort(self.points.T)
        taken = canonical[:: 1 + len(canonical) // _MOST_POINTS]
        return boosted_regression(
            self.points[taken],
            self.values[taken],
            self.weights[taken],
            2 * self.fixed,
            max_iter=60,
            learning_rate=0.2,
            max_leaf_nodes=12,
        )

    def __reduce__(self) -> tuple[Any, ...]:
        # A saved rule trains nothing.
        trees = self.fitted
        return Trees, (trees.roots, trees.axes, trees.values, trees.left, trees.right)
