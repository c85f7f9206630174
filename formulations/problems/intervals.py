"""What a sample's outcomes say about the population: a confidence interval for each limit.

Every `confidence` here is one-sided: the population's figure is under `high` with that chance,
and over `low` with that chance. So 0.975 gives the usual 95% interval. A figure that is undefined
is NaN, and its interval is all that it could be.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import permutations
from math import inf, nan
from statistics import NormalDist
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ermopt.formulations.problems.entropy import Entropy, divergence
from ermopt.formulations.problems.groups import Groups
from ermopt.instances.arrays import Array
from ermopt.instances.sample import Sample

if TYPE_CHECKING:
    from ermopt.formulations.problems.problem import Problem

type Labels = Sequence[tuple[bool, ...]]  # for each rate, the labels that it is taken over

_CELLS = (-2, -1)  # the axes of group and label
_ERRORS = np.array([[0.0, -1.0], [1.0, 0.0]])  # outcome less label, by outcome and label


class Interval(NamedTuple):
    """A figure on the sample, and the confidence limits for it: one of each for each rule."""

    value: Array
    low: Array
    high: Array


@dataclass(frozen=True, eq=False)
class Cells:
    """Some people's share of the total weight, and the sum of their squared shares.

    The last two axes are the group and the label. Any before them are for several rules.
    """

    shares: Array
    squares: Array

    def total(self, axis: int | tuple[int, ...] = _CELLS) -> Cells:
        """Add up along some axes."""
        return Cells(self.shares.sum(axis), self.squares.sum(axis))

    def labelled(self, labels: tuple[bool, ...]) -> Cells:
        """Return each group's people who have one of some labels."""
        kept = np.array(labels, np.intp)
        return Cells(self.shares[..., kept], self.squares[..., kept]).total(-1)

    @property
    def size(self) -> Array:
        """The effective number of people."""
        return np.asarray(np.nan_to_num(_divided(self.shares**2, self.squares)))


@dataclass(frozen=True, eq=False)
class Approvals:
    """Who is approved, out of everyone. It is all that the limits on rates depend on."""

    everyone: Cells
    approved: Cells

    @classmethod
    def of(cls, sample: Sample, outcomes: Array, group: Array | None = None) -> Approvals:
        """Tally one rule's outcomes, or chances of approval, by each row's `group` if given."""
        by_row = _Rows.of(sample, group)
        return cls(by_row.summed(1.0), by_row.summed(outcomes))

    @classmethod
    def by_cutoff(
        cls, sample: Sample, passed: Array, cutoffs: int, group: Array | None = None
    ) -> Approvals:
        """Tally several ascending cut-offs, of which each row's score has `passed` so many."""
        by_row = _Rows.of(sample, group)
        size = 2 * by_row.groups

        def above(amounts: Array) -> Array:
            sums = np.bincount(passed * size + by_row.cell, amounts, (cutoffs + 1) * size)
            return np.cumsum(sums.reshape(cutoffs + 1, -1, 2)[::-1], axis=0)[-2::-1]

        return cls(by_row.summed(1.0), Cells(above(by_row.shares), above(by_row.squares)))

    @property
    def by_outcome(self) -> Cells:
        """The refused and the approved, on a new axis before the group and the label."""
        everyone = self.everyone
        approved = self.approved
        refused_shares = np.maximum(everyone.shares - approved.shares, 0)
        refused_squares = np.maximum(everyone.squares - approved.squares, 0)
        return Cells(
            np.stack([refused_shares, approved.shares], axis=-3),
            np.stack([refused_squares, approved.squares], axis=-3),
        )


class _Rows(NamedTuple):
    cell: Array
    groups: int
    shares: Array
    squares: Array

    @classmethod
    def of(cls, sample: Sample, group: Array | None) -> _Rows:
        shares = sample.weights / sample.total
        if group is None:
            return cls(sample.y.astype(np.intp), 1, shares, sample.squared_shares)
        return cls(2 * group + sample.y, int(group.max()) + 1, shares, sample.squared_shares)

    def summed(self, outcomes: Array | float) -> Cells:
        shares = np.bincount(self.cell, self.shares * outcomes, 2 * self.groups)
        squares = np.bincount(self.cell, self.squares * outcomes, 2 * self.groups)
        return Cells(shares.reshape(-1, 2), squares.reshape(-1, 2))


def z_score(confidence: float) -> float:
    """Return how many standard errors give a one-sided confidence."""
    return NormalDist().inv_cdf(confidence)


def wilson(rate: Array | float, size: Array | float, confidence: float) -> Interval:
    """Return Wilson's limits for a rate among `size` people. They have width even at 0 and 1."""
    value = np.clip(rate, 0, 1)
    pull = _divided(np.asarray(z_score(confidence) ** 2), np.asarray(size))
    middle = value + pull / 2
    half = np.sqrt(pull * value * (1 - value) + pull**2 / 4)
    low = np.nan_to_num(np.clip((middle - half) / (1 + pull), 0, value), nan=0.0)
    high = np.nan_to_num(np.clip((middle + half) / (1 + pull), value, 1), nan=1.0)
    return Interval(value, low, high)


def _rate(part: Array, whole: Cells, confidence: float) -> Interval:
    return wilson(_divided(part, whole.shares), whole.size, confidence)


def _divided(top: Array, bottom: Array) -> Array:
    with np.errstate(all="ignore"):
        return np.where(bottom > 0, top / bottom, nan)


def approval_rate(found: Approvals, confidence: float) -> Interval:
    """Bound the share of people approved."""
    return _rate(found.approved.total().shares, found.everyone.total(), confidence)


def bad_rate(found: Approvals, confidence: float) -> Interval:
    """Bound the unfavourable share of those approved."""
    return _rate(found.approved.shares[..., 0].sum(-1), found.approved.total(), confidence)


def _shared(confidence: float, parts: int) -> float:
    """Return the confidence that each of several parts needs, for all to hold together."""
    if confidence <= 0.5:  # no margin was asked for, so there is no risk to share
        return confidence
    return 1 - (1 - confidence) / max(parts, 1)


def group_error(found: Approvals, confidence: float) -> Interval:
    """Bound the greatest error rate of any group. The groups share the risk."""
    groups = found.everyone.total(-1)
    present = groups.shares > 0
    approved = found.approved.shares
    wrong = approved[..., 0] + found.everyone.shares[..., 1] - approved[..., 1]
    rates = wrong[..., present] / groups.shares[present]
    each = wilson(rates, groups.size[present], _shared(confidence, int(present.sum())))
    return Interval(*(part.max(axis=-1) for part in each))


def _paired_rates(found: Approvals, confidence: float, rates: Labels) -> tuple[Interval, Interval]:
    """Return the two rates of each ordered pair of groups. The pairs share the risk."""
    sizes: list[float] = []
    values: list[Array] = []
    pairs: list[tuple[int, ...]] = []
    for labels in rates:
        everyone = found.everyone.labelled(labels)
        present = everyone.shares > 0
        start = len(sizes)
        sizes += everyone.size[present].tolist()
        pairs += permutations(range(start, len(sizes)), 2)
        values.append(
            found.approved.labelled(labels).shares[..., present] / everyone.shares[present]
        )
    shared = _shared(confidence, len(pairs) // 2)
    each = wilson(np.concatenate(values, axis=-1), np.array(sizes), shared)
    first, second = np.array(pairs, np.intp).reshape(-1, 2).T
    return (
        Interval(*(part[..., first] for part in each)),
        Interval(*(part[..., second] for part in each)),
    )


def rate_difference(found: Approvals, confidence: float, rates: Labels) -> Interval:
    """Bound the greatest difference between two groups' rates, from Wilson's limits for each."""
    first, second = _paired_rates(found, confidence, rates)
    value = first.value - second.value
    low = value - np.hypot(first.value - first.low, second.high - second.value)
    high = value + np.hypot(first.high - first.value, second.value - second.low)
    return Interval(*(each.max(axis=-1, initial=0) for each in (value, low, high)))


def rate_ratio(found: Approvals, confidence: float, rates: Labels) -> Interval:
    """Bound the least ratio of two groups' rates, from Wilson's limits for each."""
    bottom, top = _paired_rates(found, confidence, rates)
    value = np.fmin.reduce(_divided(top.value, bottom.value), axis=-1, initial=nan)
    low = _least_ratio(top, bottom)
    with np.errstate(divide="ignore", over="ignore"):
        high = 1 / _least_ratio(bottom, top)
    return Interval(value, low.min(axis=-1, initial=1), high.min(axis=-1, initial=1))


def _least_ratio(top: Interval, bottom: Interval) -> Array:
    """Return the r at which the lower limit of ``top - r * bottom`` is 0: a quadratic's root."""
    product = top.value * bottom.value
    constant = top.low * (2 * top.value - top.low)
    leading = bottom.high * (2 * bottom.value - bottom.high)
    root = np.sqrt(np.maximum(product**2 - constant * leading, 0))
    unbounded = (top.value > 0) & (bottom.high == 0)
    return np.where(unbounded, inf, np.nan_to_num(_divided(constant, product + root)))


def _with_pseudo_errors(found: Approvals, z: float) -> Cells:
    """Add z^2 / 2 errors of each kind, as Wilson's limits do, so that no spread is 0."""
    cells = found.by_outcome
    person = found.everyone.squares.sum()
    group_shares = found.everyone.shares.sum(axis=-1)
    added = z**2 / 2 * np.abs(_ERRORS)[:, None, :] * group_shares[:, None]
    total = 1 + z**2 * person
    return Cells(
        (cells.shares + added * person) / total, (cells.squares + added * person**2) / total**2
    )


def _standard_error(cells: Cells, influence: Array) -> Array:
    """The delta method, given how much one person in each cell moves a figure."""
    axes = (-3, -2, -1)
    influence = np.where(cells.shares > 0, influence, 0)
    centred = influence - (cells.shares * influence).sum(axes, keepdims=True)
    return np.asarray(np.sqrt((cells.squares * centred**2).sum(axes)))


def _index_of(cells: Cells, entropy: Entropy) -> Array:
    false_positives = cells.shares[..., 1, :, 0].sum(-1)
    false_negatives = cells.shares[..., 0, :, 1].sum(-1)
    return entropy.of_shares(false_positives, false_negatives).reshape(false_positives.shape)


def _benefits(cells: Cells, entropy: Entropy) -> Array:
    """Return each cell's benefit, over the mean benefit."""
    benefits = 1 + entropy.ratio * _ERRORS[:, None, :]
    mean = (cells.shares * benefits).sum((-3, -2, -1), keepdims=True)
    return np.nan_to_num(_divided(benefits, mean), nan=1.0)


def index(found: Approvals, confidence: float, entropy: Entropy) -> Interval:
    r"""Bound the generalized entropy index I, by the delta method.

    A person whose benefit is b times the mean moves it by :math:`\varphi(b - 1) - \alpha I b`.
    """
    z = z_score(confidence)
    value = _index_of(found.by_outcome, entropy)
    cells = _with_pseudo_errors(found, z)
    centre = _index_of(cells, entropy)
    benefits = _benefits(cells, entropy)
    influence = divergence(benefits - 1, entropy.alpha)
    influence -= entropy.alpha * centre[..., None, None, None] * benefits
    margin = z * _standard_error(cells, influence)
    low = np.clip(centre - margin, 0, value)
    return Interval(value, low, np.maximum(centre + margin, value))


def _between_groups(cells: Cells, entropy: Entropy) -> tuple[Array, Array]:
    """Return the between-group term, and how much one person in each cell moves it."""
    within = (-3, -1)
    alpha = entropy.alpha
    benefits = _benefits(cells, entropy)
    shares = cells.shares.sum(within, keepdims=True)
    totals = (cells.shares * benefits).sum(within, keepdims=True)
    means = np.nan_to_num(_divided(totals, shares), nan=1.0)
    terms = divergence(means - 1, alpha)
    value = (shares * terms).sum(axis=-2, keepdims=True)
    slopes = np.nan_to_num(_divided(alpha * terms + means - 1, means))
    influence = terms + slopes * (benefits - means) - alpha * value * benefits
    return np.maximum(value[..., 0, 0, 0], 0), influence


def between_groups(found: Approvals, confidence: float, entropy: Entropy) -> Interval:
    """Bound the index's between-group term.

    It is a squared distance from equality, where its slope is 0. So the delta method is applied to
    its root. Noise in any direction adds to a distance, so the lower limit allows for them all.
    """
    from scipy.special import chdtri

    z = z_score(confidence)
    value, _ = _between_groups(found.by_outcome, entropy)
    cells = _with_pseudo_errors(found, z)
    centre, influence = _between_groups(cells, entropy)
    along = _divided(_standard_error(cells, influence), 2 * np.sqrt(centre))
    typical = _standard_error(cells, _benefits(cells, entropy)) / np.sqrt(2)
    error = np.fmax(np.where(centre > 1e-20, along, 0), typical)
    directions = max(found.everyone.shares.shape[0] - 1, 1)
    radius = np.sqrt(chdtri(directions, min(2 * (1 - confidence), 1)))
    low = np.maximum(np.sqrt(value) - radius * error, 0) ** 2
    return Interval(value, low, (np.sqrt(value) + z * error) ** 2)


@dataclass(frozen=True, eq=False)
class PopulationLimit:
    """A limit that is about people in general, and not only the sample's rows.

    Attributes
    ----------
    place : int
        Its number in `Problem.with_limit`.
    interval : callable
        Bounds its quantity, from `Approvals` by `groups_for` the problem, and a confidence.
    """

    place: int
    quantity: str
    limit: float
    at_most: bool
    interval: Callable[[Approvals, float], Interval]

    @property
    def name(self) -> str:
        """The limit in words."""
        return f"{self.quantity} at {'most' if self.at_most else 'least'} {self.limit:.10g}"

    def worst(self, found: Approvals, confidence: float) -> Array:
        """Return the confidence limit on the side where it could be broken."""
        interval = self.interval(found, confidence)
        return interval.high if self.at_most else interval.low


def population_limits(problem: Problem) -> list[PopulationLimit]:
    """List a problem's limits, gamma included. `Linear` is left out: it is about its own rows."""
    limits = [
        PopulationLimit(place, each.quantity, each.limit, each.at_most, each.interval)
        for place, each in enumerate(problem.limits)
        if each.interval is not None
    ]
    if (fairness := problem.fairness) is None:
        return limits
    place = len(problem.limits)
    interval = partial(index, entropy=fairness.entropy)
    limits.append(PopulationLimit(place, "index", fairness.gamma, True, interval))
    if (most := fairness.between_gamma) is not None:
        interval = partial(between_groups, entropy=fairness.entropy)
        limits.append(PopulationLimit(place + 1, "between-group index", most, True, interval))
    return limits


def groups_for(problem: Problem) -> Array | None:
    """Return each row's group, if any of a problem's limits compares groups."""
    if problem.limits_between_groups or any(each.compares_groups for each in problem.constraints):
        return Groups.of(problem.sample).group
    return None
