"""A column as a regression sees it, with bounds that keep the score monotone."""

from dataclasses import dataclass, replace
from math import inf
from typing import NamedTuple

import numpy as np

from ermopt.formulations.classifiers.sql import SMALLEST
from ermopt.formulations.classifiers.terms import Term
from ermopt.formulations.problems.directions import evident_direction
from ermopt.instances.arrays import Array
from ermopt.instances.reporting.encoding import Encoding
from ermopt.instances.reporting.features import Feature
from ermopt.instances.sample import Sample
from ermopt.solvers.learning.binning import edges_of, outward, without_small_ranges
from ermopt.solvers.learning.people import handful

_MOST_LEVELS = 100
_RIDGE = 0.05
# The precision of a prior on each step between ranges, and on each level's or code's distance from
# the rest. It keeps a few lucky people from earning points that many would have to.
_STEP_PRIOR, _LEVEL_PRIOR = 1.0, 0.5


@dataclass(frozen=True, eq=False)
class Design:
    """Each row has one `amount` in one `slot`, and the slots' heights are ``basis @ weights``.

    The last slot is the blank's, and those of the special codes come just before it.

    Attributes
    ----------
    shape : Term
        The term to fill in.
    slot_of_bin : ndarray
        The slot of each of the term's bins.
    bounded : ndarray of bool
        The weights that may not be negative.
    rough, large : ndarray
        Quadratic penalties on the heights: for bends and spread, and a fixed one for size.
    many_blanks : bool
        Whether more than a handful of people are in the blank's slot.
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
    many_blanks: bool

    def term(self, weights: Array) -> Term:
        """Return the term that some weights give."""
        heights = self.basis @ weights
        shape = self.shape
        levels = heights[self.slot_of_bin]
        if shape.slope:
            worst = shape.low if shape.slope > 0 else shape.high
            shape = replace(shape, slope=float(f"{shape.slope * heights[0]:.6g}"))
            levels = np.append(0.0, shape.slope * worst + levels[1:])
        return self._safe(shape.with_levels(levels))

    def _safe(self, term: Term) -> Term:
        """Give what the sample had few or none of the least height of what it had."""
        levels = term.levels
        as_blank = self.slot_of_bin == len(self.basis) - 1
        ranges = len(term.heights)
        known = term.heights[:-1] if term.by_level else term.ordinary(term.corners[:-1])
        known = np.append(known, levels[ranges:][~as_blank[ranges:]])
        least = float(known.min(initial=term.blank if self.many_blanks or not len(known) else inf))
        if self.feature.move.blank or not self.many_blanks:
            levels[as_blank] = least
        if term.by_level:
            levels[ranges - 1] = least
        return term.with_levels(levels)


class _Column(NamedTuple):
    """A column with its special codes set apart.

    Attributes
    ----------
    feature, values
        Without the codes, whose holders have NaN.
    common : ndarray of bool
        The codes that more than a handful of people hold. The others count as blanks.
    least : int
        That handful.
    """

    feature: Feature
    values: Array
    codes: Array
    common: Array
    least: int

    @classmethod
    def of(cls, feature: Feature, values: Array, sample: Sample) -> _Column:
        least = handful(sample.people.sum())
        if not feature.move.special or feature.categorical:  # then codes are categories already
            return cls(feature, values, np.empty(0), np.empty(0, bool), least)
        codes = np.array(feature.move.special)
        holders = np.array([sample.people @ (values == code) for code in codes])
        plain = replace(feature, move=replace(feature.move, special=None))
        return cls(plain, feature.ordinary(values), codes, holders >= least, least)

    def slots_after(self, count: int) -> Array:
        """Return the slots of a blank and of each code, given that `count` come before them."""
        blank = count + int(self.common.sum())
        return np.append(blank, np.where(self.common, count + np.cumsum(self.common) - 1, blank))

    def with_codes(self, shape: Term) -> Term:
        """Give a term a height for each code."""
        if not len(self.codes):
            return shape
        return replace(shape, codes=self.codes, code_heights=np.zeros(len(self.codes)))


def steps(feature: Feature, values: Array, sample: Sample, bins: int) -> Design:
    """A height for each range, category or special code."""
    column = _Column.of(feature, values, sample)
    axes = Encoding((column.feature,)).axes
    present = ~np.isnan(column.values)
    known = values[present]
    low, high = outward(*map(float, (known.min(), known.max()) if len(known) else (0, 0)))
    if by_level := feature.levels is not None or feature.categorical:
        edges, which = np.unique(known, return_inverse=True)
        slot_of_range = _level_slots(np.bincount(which, sample.people[present]), column.least)
    else:
        edges = edges_of(column.values, sample.weights, bins) if axes[0].sign else np.empty(0)
        edges = without_small_ranges(edges, column.values, sample.people, column.least)
        if any(any(axis.by_sign) for axis in axes):
            edges = np.union1d(edges, [0.0, SMALLEST])
        slot_of_range = np.arange(len(edges) + 1)
    count = int(slot_of_range.max()) + 1
    slot_of_bin = np.append(slot_of_range, column.slots_after(count))
    shape = column.with_codes(Term(edges, np.zeros(len(edges) + 1), 0.0, by_level, 0.0, low, high))
    eye = np.eye(slot_of_bin.max() + 1)
    basis = eye[:, :-1]
    if feature.move.down or feature.move.up:
        # Each weight lifts a code, or an upward-closed set of ranges. A blank is in none.
        inside = np.append(min(low, edges.min(initial=0)) - abs(low) - 1, edges)
        points = Encoding((column.feature,)).place(inside[:, None])
        sets = np.unique([axis >= level for axis in points.T for level in np.unique(axis)], axis=0)
        basis = np.column_stack([eye[:, :count] @ sets.T, eye[:, count:-1]])
    deviations = eye - eye[:count].mean(axis=0)
    if by_level:
        rough = deviations[:count]
        prior = np.sqrt(_LEVEL_PRIOR) * deviations[:count]
    else:
        rises = np.diff(eye[:count], axis=0)
        rough = np.sqrt(count) * (rises - rises.sum(axis=0) / max(count - 1, 1))
        prior = np.sqrt(_STEP_PRIOR) * rises
    large = np.vstack(
        [
            prior,
            np.sqrt(_RIDGE / count) * deviations[:count],
            np.sqrt(_LEVEL_PRIOR) * deviations[count:],
        ]
    )
    slots = slot_of_bin[shape.bins(values)]
    return Design(
        feature,
        shape,
        slot_of_bin,
        slots,
        np.ones(len(values)),
        basis,
        np.full(basis.shape[1], feature.move.blank),
        rough.T @ rough,
        large.T @ large,
        bool(sample.people @ (slots == len(eye) - 1) >= column.least),
    )


def _level_slots(people: Array, least: int) -> Array:
    """Give each common level a slot, and then any other level one.

    The rare levels share the last, or the commonest level's if even together they are few.
    """
    rank = np.argsort(np.argsort(-people, kind="stable"))
    rare = (people < least) | (rank >= _MOST_LEVELS - 1)
    shared = np.count_nonzero(~rare) if people[rare].sum() >= least else 0
    return np.append(np.where(rare, shared, rank), 0)


def line(feature: Feature, values: Array, sample: Sample, sign: int = 0) -> Design | None:
    """A slope, and a height for a blank and each code; None if the column cannot have a slope.

    Without a `sign` for the slope, it has the one that the moves allow.
    """
    column = _Column.of(feature, values, sample)
    axes = Encoding((column.feature,)).axes
    apart = np.isnan(column.values)
    if feature.levels is not None or feature.categorical or apart.all():
        return None
    if not sign and not axes[0].sign:
        return None
    if not sign:
        two_sided = len(axes) > 1 and axes[1].sign
        sign = evident_direction(column.values, sample)[0] if two_sided else axes[0].sign
    known = values[~apart]
    low, high = outward(float(known.min()), float(known.max()))
    size = np.abs(known).max() or 1
    spread = float(np.sqrt(np.cov(known / size, aweights=sample.weights[~apart], ddof=0)) * size)
    if not spread or known.min() == known.max():
        return None
    shape = column.with_codes(Term(np.empty(0), np.zeros(1), 0.0, False, sign / spread, low, high))
    amounts = np.where(apart, 1.0, shape.slope * (values - (low if sign > 0 else high)))
    slot_of_bin = np.append(0, column.slots_after(1))
    slots = slot_of_bin[shape.bins(values)]
    count = slot_of_bin.max() + 1
    # A blank lies below the worst value by the last weight, and each code above it by its own.
    basis = np.eye(count)
    basis[1:, -1] = -1
    is_slope = np.arange(count) == 0
    return Design(
        feature,
        shape,
        slot_of_bin,
        slots,
        amounts,
        basis,
        np.full(count, feature.move.blank),
        np.diag(1.0 * is_slope),
        _RIDGE * np.diag(np.where(is_slope, 1.0, _RIDGE)),
        bool(sample.people @ (slots == count - 1) >= column.least),
    )
