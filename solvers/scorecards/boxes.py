"""The search that halves boxes of weights, as `certificates.weight_boxes` explains."""

import numpy as np

from ermopt.formulations.certificates.weight_boxes import WeightBoxes
from ermopt.formulations.models.scorecard_class import ScorecardClass
from ermopt.instances.arrays import Array
from ermopt.instances.compiled.kernels import in_slices
from ermopt.solvers.scorecards.climbing import costs_of

MAX_BOXES = 2_000_000


class Boxes:
    """Splits the boxes of least bound, a batch at a time.

    Attributes
    ----------
    target : int
        The cost to beat; lowered to that of any better `weights` that it finds.
    """

    def __init__(self, cards: ScorecardClass, target: int) -> None:
        self._cards, self.target = cards, target
        self.weights: Array | None = None
        values = np.where(cards.most > 0, cards.high, cards.low)
        origin = np.median(values, axis=0)
        self._spread = np.abs(values - origin).mean(axis=0) + 1e-300
        self._high = (cards.high - origin).T
        self._low = (cards.low - origin).T
        sizes = np.maximum(np.abs(cards.high), np.abs(cards.low)).max(axis=0)
        self._size = sizes @ np.maximum(cards.most, -cards.least)
        self._ends = np.array([[cards.least], [cards.most]])
        self._ids, self._bounds = np.zeros(1, np.int64), self._bounds_of(self._ends)
        self._splits = [np.empty((3, 0), np.int64)]
        self.nodes = 1

    @property
    def bound(self) -> int:
        """The least bound of any box."""
        return int(self._bounds.min(initial=self.target))

    @property
    def finished(self) -> bool:
        """Whether there is nothing left that it can do."""
        return self.bound == self.target or self.nodes > MAX_BOXES

    def proof(self) -> WeightBoxes:
        """Return the certificate of `bound`."""
        return WeightBoxes(*np.concatenate(self._splits, axis=1))

    def advance(self) -> None:
        """Split one batch."""
        count = min(1 + 2**20 // len(self._cards.low), 8 + self.nodes // 4, len(self._ids))
        chosen = np.argpartition(self._bounds, count - 1)[:count]
        chosen = chosen[self._bounds[chosen] < self.target]
        lower = self._ends[:, chosen]
        rows = np.arange(len(chosen))
        columns = ((lower[1] - lower[0]) * self._spread).argmax(axis=1)
        cuts = lower[:, rows, columns].sum(axis=0) // 2
        upper = lower.copy()
        lower[1, rows, columns], upper[0, rows, columns] = cuts, cuts + 1
        halves = np.concatenate([lower, upper], axis=1)
        bounds = self._bounds_of(halves)
        self._try(halves[:, np.argsort(bounds, kind="stable")[:8]].sum(axis=0) // 2)
        self._splits.append(np.array([self._ids[chosen], columns, cuts]))
        ids = np.concatenate([self._ids, self._ids[chosen], self.nodes + rows])
        self._bounds[chosen], self.nodes = self.target, self.nodes + len(chosen)
        bounds = np.append(self._bounds, bounds)
        kept = bounds < self.target
        self._ids = ids[kept]
        self._bounds = bounds[kept]
        self._ends = np.concatenate([self._ends, halves], axis=1)[:, kept]

    def _try(self, weights: Array) -> Array:
        costs = costs_of(self._cards, weights)
        if costs.min(initial=self.target) < self.target:
            self.target = int(costs.min())
            self.weights = weights[costs.argmin()]
        return costs

    def _bounds_of(self, ends: Array) -> Array:
        step = 1 + 2**14 // len(self._cards.low)
        single = (ends[0] == ends[1]).all(axis=1)
        bounds = np.concatenate(
            in_slices(lambda part: self._relaxed(*ends[:, part]), ends.shape[1], step)
        )
        bounds[single] = self._try(ends[0, single])
        return bounds

    def _relaxed(self, low: Array, high: Array) -> Array:
        cards = self._cards
        nearest = np.clip(0, low, high)
        units = cards.types.weights
        size = self._size
        sides = np.where(units.net > 0, 1.0, -1.0)
        scores = np.zeros((len(low), len(units.net)))
        for k, (rising, falling) in enumerate(
            zip(self._high * sides, self._low * sides, strict=True)
        ):
            corners = (each[:, k, None] for each in (low, high, nearest))
            scores += np.maximum.reduce([w * np.where(w > 0, rising, falling) for w in corners])
        if cards.rooms is not None:
            both_sides = np.any(low * high < 0, axis=1, keepdims=True)
            most = cards.gains(np.where(high > 0, high, low))
            most += cards.gains(np.where(low < 0, low, high)) * both_sides
            scores = scores + np.where(sides > 0, most, -cards.gains(nearest))
            size = size + most.max()
        order = np.argsort(-sides * (scores + size * 1e-11 + 1e-300), axis=1)
        bounds = units.cost([]) - np.cumsum(units.net[order], axis=1).max(axis=1, initial=0)
        return np.where(np.count_nonzero(nearest, axis=1) > cards.max_columns, units.total, bounds)
