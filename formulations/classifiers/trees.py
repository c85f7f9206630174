"""A sum of decision trees."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ermopt.formulations.stored.schema import INTEGERS, REALS, WHOLES, require, stored
from ermopt.instances.arrays import Array
from ermopt.instances.compiled.kernels import Kernel, in_slices
from ermopt.instances.compiled.lanes import lowest_bit
from ermopt.instances.reporting.encoding import BLANK

_MOST_LEAVES = 32
_USUAL_DEPTH = 8  # steps down a tree, to judge whether compiling is worth it
LEAF = -1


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

    @classmethod
    def flat(cls, value: float) -> Trees:
        """Return one leaf."""
        zero = np.zeros(1, int)
        return cls(zero, zero + LEAF, np.array([value], float), zero, zero)

    def rescaled(self, factor: float, shift: float) -> Trees:
        """Return the trees whose sum is a positive `factor` times this one, plus a `shift`."""
        leaves = self.axes == LEAF
        in_first = np.arange(len(leaves)) < np.append(self.roots, len(leaves))[1]
        values = self.values.copy()
        values[leaves] = values[leaves] * factor + shift * in_first[leaves]
        return replace(self, values=values)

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
        for axis in np.unique(self.axes[self.axes != LEAF]).tolist():
            splits[axis] = axis, np.unique(self.values[self.axes == axis]), start
            start += len(splits[axis][1]) + 1
        masks = np.full((start, len(self.roots)), 2**_MOST_LEAVES - 1, np.uint32)
        leaves = np.zeros((len(self.roots), _MOST_LEAVES))
        counts = self._leaf_counts()
        for tree, root in enumerate(self.roots.tolist()):
            waiting = [(root, 0)]
            while waiting:
                node, first = waiting.pop()
                if self.axes[node] == LEAF:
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
        for node in np.flatnonzero(self.axes != LEAF)[::-1].tolist():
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
        for node in np.flatnonzero(self.axes != LEAF)[::-1].tolist():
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
        inner = self.axes != LEAF
        require(
            {len(self.values), len(self.left), len(self.right)} == {len(nodes)} != {0},
            "its arrays differ in length",
        )
        require(
            np.isin(self.roots, nodes).all() and self.axes.min() >= LEAF,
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


def chance(odds: Array) -> Array:
    """Turn log-odds into probabilities, without overflow."""
    return np.asarray((1 + np.tanh(odds / 2)) / 2)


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
            while axes[node] != LEAF:
                axis = axes[node]
                if np.isnan(points[row, axis]):
                    losses[row, axis] += high[node] - low[node]
                    break
                below = left[node] if points[row, axis] <= values[node] else right[node]
                losses[row, axis] += high[node] - high[below]
                node = below
            scores[row] += low[node]
