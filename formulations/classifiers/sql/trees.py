"""A sum of trees as nested CASEs."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from ermopt.formulations.classifiers.sql.dialects import Dialect
from ermopt.formulations.classifiers.sql.layout import total
from ermopt.formulations.classifiers.sql.readers import Literal, OfValues, Reader
from ermopt.formulations.classifiers.trees import Trees
from ermopt.instances.arrays import Array

_LEFT, _RIGHT, _UNSEEN = range(3)


class Coordinate(NamedTuple):
    """What trees read on one axis.

    Attributes
    ----------
    of : callable
        From the column's values to the coordinate; NaN takes the least leaf under the split.
    edges : callable
        From a threshold to the values at which the coordinate may cross it.
    """

    reader: Reader
    of: OfValues
    edges: Callable[[float], Array]


def literal_for(dialect: Dialect, addends: Array) -> tuple[Literal, bool]:
    """Return how to write numbers that are added up, and whether that is as whole numbers."""
    whole = not (addends % 1).any() and np.abs(addends).sum() < 2**31
    return (dialect.literal if whole else dialect.double), bool(whole)


def sum_of_trees(dialect: Dialect, trees: Trees, coordinates: Sequence[Coordinate]) -> str:
    """Write `Trees.scores`."""
    literal, whole = literal_for(dialect, trees.values[trees.axes < 0])
    least: list[float] = trees.leaf_range[0].tolist()

    def written(node: int) -> str:
        if trees.axes[node] < 0:
            return literal(least[node])
        coordinate = coordinates[int(trees.axes[node])]
        threshold = float(trees.values[node])
        children = trees.left[node], trees.right[node]
        # If a child is itself the least leaf, an unseen value needs no arm of its own.
        leaves = (
            k for k, c in enumerate(children) if trees.axes[c] < 0 and least[c] == least[node]
        )
        unseen = next(leaves, _UNSEEN)

        def arm_of(values: Array) -> Array:
            points = coordinate.of(values)
            return np.where(np.isnan(points), unseen, np.where(points > threshold, _RIGHT, _LEFT))

        def arm(number: int) -> str:
            return literal(least[node]) if number == _UNSEEN else written(children[number])

        return coordinate.reader.choose(arm_of, coordinate.edges(threshold), arm)

    return total(map(written, trees.roots), whole)
