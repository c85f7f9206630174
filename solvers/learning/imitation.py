"""Extend monotone trees toward given outcomes, one box at a time.

scikit-learn's monotone booster stalls short of a jagged boundary, even one that is monotone.
A box is a tree too, and all of its sides can be searched together.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ermopt.formulations.classifiers.score import ScoreRule, tree_order
from ermopt.formulations.classifiers.trees import Trees, chance
from ermopt.instances.arrays import Array

_STAGES = np.geomspace(1, 400, 30).astype(int)  # the numbers of boxes at which a score is offered
_MOST_SIDES = 8
_LEAST_ROWS = 20  # so that no box describes one person


def ranks_of(rule: ScoreRule, columns: list[Array]) -> Array:
    """Return the whole numbers that a rule's trees split on, a row for each of their axes."""
    return np.array([rule.terms[k](columns[k]) for k in tree_order(rule.encoding)], int)


def imitations(
    rule: ScoreRule, columns: list[Array], outcomes: Array, weights: Array, seed: int
) -> Iterator[tuple[int, ScoreRule]]:
    """Yield scores ever nearer to the `outcomes`, each with the count of boxes added to `rule`."""
    assert rule.trees is not None
    trees, rng = rule.trees, np.random.default_rng(seed)
    ranks = ranks_of(rule, columns)
    cells, which, counts = np.unique(ranks, axis=1, return_inverse=True, return_counts=True)
    cells, which, weights = np.ascontiguousarray(cells), which.ravel(), weights / weights.mean()
    mass, approved = np.bincount(which, weights), np.bincount(which, weights * outcomes)
    odds = rule.offset + rule.scale * trees.scores(cells.T.astype(float))
    for boxes in range(1, _STAGES[-1] + 1):
        chances = chance(odds)
        slopes, curves = approved - mass * chances, mass * chances * (1 - chances)
        shift = slopes.sum() / (curves.sum() + 1)  # an intercept, which the cut-off absorbs
        odds += np.clip(shift, -1, 1)
        slopes -= shift * curves
        # Lifting an upper box keeps the score monotone, and so does lowering a lower one.
        sign = 1 if boxes % 2 else -1
        live = np.flatnonzero(np.abs(slopes) + curves > 1e-3)
        axes, corner = _box(sign * cells[:, live], sign * slopes[live], curves[live], rng)
        inside = (sign * cells[axes] >= corner[:, None]).all(axis=0)
        step = min(1.5 * sign * slopes[inside].sum() / (curves[inside].sum() + 1), 3.0)
        if len(axes) and step > 0 and counts[inside].sum() >= _LEAST_ROWS:
            odds[inside] += sign * step
            trees = _with_box(trees, axes, corner, sign, round(step / rule.scale))
        if boxes in _STAGES:
            yield len(trees.roots) - len(rule.trees.roots), replace(rule, trees=trees)


def _box(
    cells: Array, slopes: Array, curves: Array, rng: np.random.Generator
) -> tuple[Array, Array]:
    """Return the axes and least corner of an upper box whose lifting gains much."""
    best = 0.0, np.empty(0, int), np.empty(0, int)
    if not (wanting := np.maximum(slopes, 0)).any():
        return best[1:]
    least = cells.min(axis=1)
    for start in rng.choice(len(slopes), 4, p=wanting / wanting.sum()):
        axes = rng.permutation(len(cells))[:_MOST_SIDES]
        points = cells[axes] - least[axes, None]
        corner = points[:, start].copy()
        misses = (points < corner[:, None]).sum(axis=0)
        for k in [*range(len(axes))] * 2:  # move one side at a time to where it is best
            misses -= points[k] < corner[k]
            rows = np.flatnonzero(misses == 0)
            slope, curve = (
                np.bincount(points[k, rows], each[rows])[::-1].cumsum()[::-1]
                for each in (slopes, curves)
            )
            gains = slope / np.sqrt(curve + 1)
            corner[k] = gains.argmax()
            misses += points[k] < corner[k]
        if gains.max() > best[0]:
            best = gains.max(), axes[corner > 0], (corner + least[axes])[corner > 0]
    return best[1:]


def _with_box(trees: Trees, axes: Array, corner: Array, sign: int, height: int) -> Trees:
    """Add a chain of splits. Each sends what is outside the box to a leaf of 0."""
    splits = len(trees.axes) + 2 * np.arange(len(axes))
    left, right = (splits + 1, splits + 2)[::sign]

    def extended(old: Array, at_splits: Array, at_leaves: int, last: int) -> Array:
        pairs = np.column_stack([at_splits, np.full(len(axes), at_leaves)])
        return np.concatenate([old, pairs.ravel(), [last]])

    return Trees(
        np.append(trees.roots, splits[0]),
        extended(trees.axes, axes, -1, -1),
        extended(trees.values, sign * (corner - 0.5), 0, sign * height),
        extended(trees.left, left, 0, 0),
        extended(trees.right, right, 0, 0),
    )
