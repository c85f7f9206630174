"""The trees that fill in what a sample leaves undecided.

They are fitted when first needed, since that can take longer than solving. A canonical order of the
points keeps them independent of the order of the sample's rows.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from ermopt.formulations.classifiers.boosting import Booster
from ermopt.formulations.classifiers.targets import Targets
from ermopt.formulations.classifiers.trees import LEAF, Trees
from ermopt.instances.arrays import Array
from ermopt.instances.weights import Weights

_MOST_PEOPLE = 60_000
_LEAST_PEOPLE = 40  # with fewer, there is too little to split on


@dataclass(frozen=True, eq=False)
class PendingTrees:
    """Trees that give the log-odds of a favourable label at some points."""

    points: Array
    weights: Weights
    fixed: int

    @cached_property
    def fitted(self) -> Trees:
        """Fit a monotone booster to the points."""
        weights = (
            np.concatenate([self.weights.negative, self.weights.positive]) / self.weights.scale
        )
        rows = np.flatnonzero(weights)
        labels, where = np.divmod(rows, len(self.points))
        canonical = np.lexsort([labels, *self.points[where].T])
        # Each point stands for at least one person, and people are taken at even steps of weight.
        ends = np.cumsum(weights[rows][canonical])
        people = min(max(round(ends[-1]), len(rows)), _MOST_PEOPLE)
        taken = canonical[np.searchsorted(ends, (np.arange(people) + 0.5) * (ends[-1] / people))]
        trees = _boost(self.points[where[taken]], labels[taken], self.fixed)
        if trees.descents(2 * self.fixed):
            raise RuntimeError("The trees are not monotone, so the rule could be gamed")
        return trees

    def __reduce__(self) -> tuple[Any, ...]:
        return _as_fitted(self.fitted)


@dataclass(frozen=True, eq=False)
class PendingRegression:
    """Trees that follow the outcomes at some points."""

    points: Array
    values: Array
    weights: Array
    fixed: int

    @cached_property
    def fitted(self) -> Trees:
        """Fit a monotone booster to the outcomes, by squared loss."""
        canonical = np.lexsort(self.points.T)
        taken = canonical[:: 1 + len(canonical) // _MOST_PEOPLE]
        values = self.values[taken]
        weights = self.weights[taken] / self.weights[taken].mean()
        targets = Targets.real(values, weights, np.ones(len(taken)))
        if len(taken) < _LEAST_PEOPLE or values.min() == values.max():
            return Trees.flat(targets.centre)
        booster = Booster(2 * self.fixed, leaves=12, rate=0.2, column_share=1.0)
        trees = booster.fit_values(self.points[taken], targets, rounds=60)
        return trees.rescaled(targets.unit, targets.centre)

    def __reduce__(self) -> tuple[Any, ...]:
        return _as_fitted(self.fitted)


def _as_fitted(trees: Trees) -> tuple[Any, ...]:
    """A saved rule trains nothing, and holds no more of the sample than it needs."""
    return Trees, (trees.roots, trees.axes, trees.values, trees.left, trees.right)


def _boost(X: Array, labels: Array, fixed: int) -> Trees:
    people = len(labels)
    if people < _LEAST_PEOPLE or labels.min() == labels.max():
        odds = (labels.sum() + 1e-9) / (people - labels.sum() + 1e-9)
        return Trees.flat(float(np.log(odds)))
    used = np.r_[0 : 2 * fixed : 2, 2 * fixed : X.shape[1]]  # a fixed column has two coordinates
    booster = Booster(
        free=fixed,
        leaves=int(np.clip(people // 1000, 4, 12)),
        rate=0.1 if people < 10_000 else 0.25,
        column_share=0.5 if len(used) > 3 else 1.0,
    )
    ones = np.ones(people)
    rounds = int(np.clip(np.sqrt(people), 30, 80))
    trees = booster.fit_values(X[:, used], Targets.labels(labels, ones, ones), rounds)
    return replace(trees, axes=np.where(trees.axes == LEAF, LEAF, used[trees.axes]))
