"""Objectives whose outcomes are tiers or amounts. Here a tier is its position, from 0."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self, override

import numpy as np

from ermopt.formulations.classifiers.graded import Scale
from ermopt.formulations.problems.kinds import Kind
from ermopt.instances.arrays import Array, totals

_EPSILON = float(np.finfo(float).eps)
_FLOW_BITS = 50  # all the slopes together are at most this many bits of units
_TINY = 1e-290


@dataclass(frozen=True, eq=False)
class Loss(ABC):
    r"""What each outcome costs each row. The objective is :math:`\sum w_i \ell_i(f_i) / \sum w_i`.

    Attributes
    ----------
    targets : ndarray
        Each row's amount, or its cost for each tier.
    scale : Scale
        The outcomes that there are.
    """

    targets: Array
    weights: Array
    scale: Scale

    @property
    @abstractmethod
    def kind(self) -> Kind:
        """The kind of problem that it makes."""

    @abstractmethod
    def of_rows(self, levels: Array | float) -> Array:
        """Return each row's loss, for each unit of its weight."""

    @property
    @abstractmethod
    def ideal(self) -> Array:
        """Each row's own best outcome."""

    @property
    @abstractmethod
    def best_constant(self) -> float:
        """The one outcome that would be best for everybody."""

    @abstractmethod
    def statement(self) -> list[object]:
        """Return what a fingerprint covers."""

    def total(self, levels: Array | float) -> float:
        """Return the loss of some outcomes, before it is divided by the total weight."""
        return float((self.weights * self.of_rows(levels)).sum())

    def take(self, rows: Array) -> Self:
        """Select rows, and keep the scale."""
        return replace(self, targets=self.targets[rows], weights=self.weights[rows])

    @property
    def merit(self) -> Array:
        """Mark the rows whose own best outcome is over the mean of those."""
        return np.asarray(self.ideal > np.average(self.ideal, weights=self.weights))

    @cached_property
    def floor(self) -> float:
        """The total loss if every row had its own best outcome."""
        return self.total(self.ideal)

    @cached_property
    def at_stake(self) -> float:
        """By how much the best constant's total loss is over the `floor`."""
        return self.total(self.best_constant) - self.floor

    @cached_property
    def size(self) -> float:
        """The most that a total loss can be in size, to which rounding is in proportion."""
        return self.total(self.scale.least)


@dataclass(frozen=True, eq=False)
class TierCosts(Loss):
    """Any cost for each row and tier."""

    @property
    @override
    def kind(self) -> Kind:
        return Kind.TIERS

    @override
    def of_rows(self, levels: Array | float) -> Array:
        rows = np.arange(len(self.targets))
        return np.asarray(self.targets[rows, np.asarray(levels).astype(np.intp)])

    @property
    @override
    def ideal(self) -> Array:
        return np.asarray(self.targets.argmin(axis=1), float)

    @cached_property
    @override
    def best_constant(self) -> float:
        return float((self.weights @ self.targets).argmin())

    @cached_property
    @override
    def size(self) -> float:
        return float(self.weights @ np.abs(self.targets).sum(axis=1))

    @override
    def statement(self) -> list[object]:
        return ["tiers", self.targets, list(self.scale.names)]


@dataclass(frozen=True, eq=False)
class AmountLoss(Loss):
    """A convex loss on amounts. Flows and slopes are counted in whole multiples of `unit`."""

    @property
    @override
    def ideal(self) -> Array:
        return self.targets

    @property
    @abstractmethod
    def steepness(self) -> float:
        """The sum of the sizes of the rows' slopes, at the best constant."""

    @cached_property
    def unit(self) -> float:
        """A power of two."""
        return float(2.0 ** (np.frexp(max(self.steepness, _TINY))[1] - _FLOW_BITS))

    @abstractmethod
    def cheapest(self, point: Array, outflow: Array, unit: float) -> tuple[Array, float]:
        r"""Minimise :math:`\ell_p(f) + g_p f` at each point p, with g the outflow times the unit.

        Returns the amounts, and their total loss, which is rounded so as to keep the sum a bound.
        """


@dataclass(frozen=True, eq=False)
class SquaredLoss(AmountLoss):
    r""":math:`(y - f)^2`."""

    @property
    @override
    def kind(self) -> Kind:
        return Kind.SQUARED_AMOUNTS

    @override
    def of_rows(self, levels: Array | float) -> Array:
        return np.asarray((self.targets - levels) ** 2)

    @cached_property
    @override
    def best_constant(self) -> float:
        least = self.scale.least
        mean = least + np.average(self.targets - least, weights=self.weights)
        return float(min(mean, self.scale.greatest))

    @property
    @override
    def steepness(self) -> float:
        return 2 * float(self.weights @ np.abs(self.targets - self.best_constant))

    def by_point(self, point: Array, size: int) -> tuple[Array, Array]:
        """Return each point's weight, and how far its mean is over the best constant."""
        weights = np.bincount(point, self.weights, size)
        sums = np.bincount(point, self.weights * (self.targets - self.best_constant), size)
        return weights, np.divide(sums, weights, out=np.zeros(size), where=weights > 0)

    @override
    def cheapest(self, point: Array, outflow: Array, unit: float) -> tuple[Array, float]:
        scale = self.scale
        weights, means = self.by_point(point, len(outflow))
        without_weight = np.where(outflow > 0, np.inf, -np.inf)
        steps = np.divide(outflow * unit, 2 * weights, out=without_weight, where=weights > 0)
        amounts = scale.nearest(self.best_constant + (means - steps))
        # Each amount is within this of the true minimum, where the sum is flat.
        error = _EPSILON * (
            (np.bincount(point).max() + 4) * (scale.greatest - scale.least)
            + max(-scale.least, scale.greatest)
        )
        return amounts, self.total(amounts[point]) - float(weights.sum() * error**2)

    @override
    def statement(self) -> list[object]:
        return ["squared", self.targets]


@dataclass(frozen=True, eq=False)
class QuantileLoss(AmountLoss):
    r""":math:`\text{under} \cdot (y - f)_+ + \text{over} \cdot (f - y)_+`.

    Both are 1 for the absolute loss. For a quantile they are it and 1 less it.
    """

    under: float
    over: float

    @property
    @override
    def kind(self) -> Kind:
        return Kind.QUANTILE_AMOUNTS

    @property
    def quantile(self) -> float:
        """The share of the weight that is best given enough."""
        return self.under / (self.under + self.over)

    @override
    def of_rows(self, levels: Array | float) -> Array:
        short = self.targets - levels
        return np.asarray(np.maximum(self.under * short, -self.over * short))

    @cached_property
    @override
    def best_constant(self) -> float:
        return float(
            np.quantile(self.targets, self.quantile, weights=self.weights, method="inverted_cdf")
        )

    @property
    @override
    def steepness(self) -> float:
        return (self.under + self.over) * float(self.weights.sum())

    def slopes(self, unit: float) -> tuple[Array, Array]:
        """Return each row's slope under and over its amount, rounded down to whole units."""
        under, over = (np.floor(self.weights * s / unit) for s in (self.under, self.over))
        return under.astype(np.int64), over.astype(np.int64)

    @override
    def cheapest(self, point: Array, outflow: Array, unit: float) -> tuple[Array, float]:
        under, over = self.slopes(unit)
        at_first = outflow - totals(point, under, len(outflow))
        # A point's slope rises at each of its rows' amounts. Its least is where that passes 0.
        rows = np.lexsort([self.targets, point])
        rises = totals(point, under + over, len(outflow))
        before = np.cumsum(rises) - rises
        after_row = (at_first - before)[point[rows]] + np.cumsum((under + over)[rows])
        rising = rows[after_row >= 0]
        amounts = np.where(at_first >= 0, self.scale.least, self.scale.greatest)
        np.minimum.at(amounts, point[rising], self.targets[rising])
        short = self.targets - amounts[point]
        return amounts, float(np.maximum(under * short, -over * short).sum()) * unit

    @override
    def statement(self) -> list[object]:
        return ["quantile", self.targets, self.under, self.over]
