"""A column as logistic regression sees it, with bounds that keep the score monotone."""

from dataclasses import dataclass, replace
from math import inf

import numpy as np

from ermopt.formulations.classifiers.sql import SMALLEST
from ermopt.formulations.classifiers.terms import Term
from ermopt.formulations.problems.directions import evident_direction
from ermopt.instances.arrays import Array
from ermopt.instances.reporting.encoding import Encoding
from ermopt.instances.reporting.features import Feature
from ermopt.instances.sample import Sample
from ermopt.solvers.learning.binning import edges_of, outward

_MOST_LEVELS = 100
_RIDGE = 0.05


@dataclass(frozen=True, eq=False)
class Design:
    """Each row has one `amount` in one `slot`, and the slots' heights are ``basis @ weights``.

    Attributes
    ----------
    shape : Term
        The term to fill in.
    slot_of_bin : ndarray
        For a step function, the slot of each of its bins and then of a blank.
    bounded : ndarray of bool
        The weights that may not be negative.
    rough, large : ndarray
        Quadratic penalties on the heights: for bends and spread, and a light one for size.
    """

    feature: Feature
    shape: Term
    slot_of_bin: Array
    slots: Array
    amounts: Array
    basis: Array
    bounded: Array
    rough: Array
    large: Array

    def term(self, weights: Array) -> Term:
        """Return the term that some weights give."""
        heights, shape = self.basis @ weights, self.shape
        if shape.slope:
            worst = shape.low if shape.slope > 0 else shape.high
            slope = float(f"{shape.slope * heights[0]:.6g}")
            term = replace(shape, slope=slope, blank=slope * worst + heights[1])
        else:
            heights = heights[self.slot_of_bin]
            term = replace(shape, heights=heights[:-1], blank=float(heights[-1]))
        return self._safe(term)

    def _safe(self, term: Term) -> Term:
        """Give what the sample did not have the least height of what it had."""
        had_blank = (self.slots == len(self.basis) - 1).any()
        known = term.heights[:-1] if term.by_level else term(term.corners[:-1])
        least = float(known.min(initial=term.blank if had_blank or not len(known) else inf))
        blank = term.blank if had_blank and not self.feature.move.blank else least
        return replace(
            term,
            blank=blank,
            heights=np.append(term.heights[:-1], least) if term.by_level else term.heights,
        )


def steps(feature: Feature, values: Array, weights: Array, bins: int) -> Design:
    """A height for each range or category."""
    axes, known = Encoding((feature,)).axes, values[~np.isnan(values)]
    low, high = outward(*map(float, (known.min(), known.max()) if len(known) else (0, 0)))
    if by_level := feature.levels is not None or feature.categorical:
        edges, which = np.unique(known, return_inverse=True)
        rank = np.argsort(
            np.argsort(-np.bincount(which, weights[~np.isnan(values)]), kind="stable")
        )
        count = max(min(len(edges), _MOST_LEVELS), 1)  # the rarest share the last slot
        slot_of_bin = np.append(np.minimum(rank, count - 1), [0, count])
    else:
        edges = edges_of(values, weights, bins) if axes[0].sign else np.empty(0)
        edges = np.union1d(edges, [0.0, SMALLEST] * any(any(axis.by_sign) for axis in axes))
        count = len(edges) + 1
        slot_of_bin = np.arange(count + 1)
    shape, eye = (
        Term(edges, np.zeros(len(edges) + 1), 0.0, by_level, 0.0, low, high),
        np.eye(count + 1),
    )
    if feature.move.down or feature.move.up:
        # Each weight lifts an upward-closed set of ranges. A blank is in none.
        inside = np.append(min(low, edges.min(initial=0)) - abs(low) - 1, edges)
        points = Encoding((feature,)).place(inside[:, None])
        sets = [axis >= level for axis in points.T for level in np.unique(axis)]
        basis = np.vstack([np.unique(sets, axis=0).T, np.zeros(len(np.unique(sets, axis=0)))])
    else:
        basis = eye[:, :-1]
    if by_level:
        rough = eye[:-1] - eye[:-1].mean(axis=0)
    else:
        rises = np.diff(eye[:-1], axis=0)
        rough = np.sqrt(count) * (rises - rises.sum(axis=0) / max(count - 1, 1))
    large = np.vstack(
        [eye[:-1] - eye[:-1].mean(axis=0), np.sqrt(count) * (eye[-1] - eye[:-1].mean(axis=0))]
    ) / np.sqrt(count)
    bounded = np.full(basis.shape[1], feature.move.blank)
    slots = slot_of_bin[shape.bins(values)]
    return Design(
        feature,
        shape,
        slot_of_bin,
        slots,
        np.ones(len(values)),
        basis,
        bounded,
        rough.T @ rough,
        _RIDGE * large.T @ large,
    )


def line(feature: Feature, values: Array, sample: Sample) -> Design | None:
    """A slope, and a height for a blank; None if the column cannot have a slope."""
    axes, blank = Encoding((feature,)).axes, np.isnan(values)
    if feature.levels is not None or feature.categorical or not axes[0].sign or blank.all():
        return None
    known, sign = (
        values[~blank],
        axes[0].sign
        if len(axes) == 1 or not axes[1].sign
        else evident_direction(values, sample)[0],
    )
    low, high = outward(float(known.min()), float(known.max()))
    spread = float(np.std(known / (size := np.abs(known).max() or 1)) * size)
    if not spread:
        return None
    shape = Term(np.empty(0), np.zeros(1), 0.0, False, sign / spread, low, high)
    amounts = np.where(blank, 1.0, shape.slope * (values - (low if sign > 0 else high)))
    bounded, penalty = np.full(2, feature.move.blank), np.diag([1.0, _RIDGE])
    return Design(
        feature,
        shape,
        np.arange(2),
        blank.astype(np.intp),
        amounts,
        np.diag([1.0, -1]),
        bounded,
        np.diag([1.0, 0]),
        _RIDGE * penalty,
    )
