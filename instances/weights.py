"""What it costs to refuse or accept each point, in whole units."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ermopt.instances.arrays import EXACT, Array, totals
from ermopt.instances.reporting.binding import Relation
from ermopt.instances.reporting.encoding import Encoding
from ermopt.instances.sample import Sample
from ermopt.instances.tables.decimals import decimal_scale


class Units(NamedTuple):
    """Each row's cost of an error as an integer, the units to a weight, and if that is exact."""

    of_row: Array
    scale: float
    exact: bool

    @classmethod
    def of(cls, sample: Sample, costs: Array, which: Array) -> Units:
        """Weigh the rows, each at the cost that `which` picks for it."""
        if sample.unweighted and (costs == 1).all():
            return cls(np.ones(len(sample), np.int64), 1.0, True)
        weights = sample.weights
        # From the largest term and not the sum, which would depend on the order of the rows.
        room = EXACT / (weights.max() * costs.max() * len(sample))
        by_weight = decimal_scale(weights, room)
        by_cost = by_weight and decimal_scale(costs, room / by_weight)
        if by_weight and by_cost:
            units = np.rint(weights * by_weight) * np.rint(costs * by_cost).take(which)
            return cls(units.astype(np.int64), by_weight * by_cost, True)
        worth = weights * costs.take(which)
        scale = 2.0 ** (51 - np.frexp(np.sort(worth).sum())[1])
        return cls(np.floor(worth * scale).astype(np.int64), float(scale), False)


@dataclass(frozen=True, eq=False)
class Weights:
    """Weights summed by point, as integers.

    Attributes
    ----------
    positive, negative : ndarray
        The cost of refusing each point, and of accepting it.
    scale : float
        Units to one unit of weight.
    exact : bool
        If not, each row's cost was rounded down, so a bound in units is still a bound.
    lost, spared : int
        The units of the positives and negatives that every rule refuses. No point has them.
    """

    positive: Array
    negative: Array
    scale: float
    exact: bool
    lost: int = 0
    spared: int = 0

    @classmethod
    def of(
        cls, sample: Sample, point: Array, size: int, costs: Units, relation: Relation
    ) -> Weights:
        """Sum each row's `costs` by `point`."""
        units, scale, exact = costs
        refused = [0, 0]
        if isinstance(relation, Encoding) and relation.requires:
            lacking = relation.lacking(relation.columns(sample.X))
            refused = [int(units[lacking & rows].sum()) for rows in (sample.y, ~sample.y)]
            units = units * ~lacking
        both = totals(2 * point + sample.y, units, 2 * size).reshape(size, 2)
        return cls(both[:, 1].copy(), both[:, 0].copy(), scale, exact, *refused)

    @cached_property
    def net(self) -> Array:
        """What accepting each point gains."""
        net: Array = self.positive - self.negative
        return net

    @cached_property
    def total(self) -> int:
        """All the units."""
        return int(self.positive.sum() + self.negative.sum()) + self.lost + self.spared

    @cached_property
    def fine(self) -> int:
        """Into how many parts a unit can be cut, for fractional duals, while sums stay exact."""
        return 1 << min(max(52 - self.total.bit_length(), 0), 30)

    def whole_duals(self, duals: Array) -> Array:
        """Round the duals of <= rows to whole parts of a unit."""
        parts: Array = np.clip(-np.nan_to_num(duals) * self.scale, 0, self.total) * self.fine
        return np.rint(parts).astype(np.int64)

    def cost(self, accepted: Any) -> int:
        """Return the units lost by accepting exactly these points."""
        return int(self.positive.sum() - self.net[accepted].sum()) + self.lost
