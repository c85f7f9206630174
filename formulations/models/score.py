"""An incentive-compatible score: the chance of a favourable label, which no report can raise."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ermopt.formulations.classifiers.classifier import Classifier
from ermopt.formulations.classifiers.trees import chance
from ermopt.formulations.models.closure import Closure
from ermopt.formulations.settings import number
from ermopt.instances.arrays import Array
from ermopt.instances.errors import InputError
from ermopt.instances.reporting.dominance import Dominance
from ermopt.instances.reporting.order import GraphOrder
from ermopt.instances.reporting.unseen import by_unseen_columns, least_over


@dataclass(frozen=True, eq=False, repr=False)
class ICScore:
    """The isotonic regression of the labels. Each cut-off of it is the best IC rule at some costs.

    Attributes
    ----------
    blocks : ndarray
        Each point's block; block 0 is accepted first.
    rates : ndarray
        Each block's share of favourable labels, in falling order.
    """

    closure: Closure
    blocks: Array
    rates: Array

    @property
    def on_sample(self) -> Array:
        """The score of each row of the sample."""
        return self.rates.take(self.blocks[self.closure.order.point])

    def predict(self, X: Any) -> Array:
        """Score any rows. Between the scores that the sample forces, a monotone model decides."""
        order = self.closure.order
        if isinstance(order, GraphOrder):
            return np.append(self.rates[self.blocks], 0.0).take(order.network.nodes(X))
        values = order.encoding.values(X)
        scores = self._of_values(values)
        for rows, seen in by_unseen_columns(order.encoding, values):
            scores[rows] = least_over(self._of_values, values[rows], seen)
        return scores * ~order.encoding.lacking(values.T)

    def _of_values(self, values: Array) -> Array:
        order = self.closure.order
        assert not isinstance(order, GraphOrder)
        points = order.encoding.place(values)
        rates = np.concatenate([[1.0], self.rates, [0.0]])
        low, high = rates[self._nearest(points, False) + 1], rates[self._nearest(points, True) + 1]
        open_ = np.flatnonzero(low < high)
        if len(open_):
            odds = self.closure.extension.trees.fitted.scores(points[open_])
            low[open_] = np.clip(chance(odds), low[open_], high[open_])
        return np.asarray(low)

    def rule(
        self, cutoff: float | None = None, *, approval_rate: float | None = None
    ) -> Classifier:
        """Accept scores of at least `cutoff`; or as many as possible, up to an `approval_rate`."""
        if (cutoff is None) == (approval_rate is None):
            raise InputError("The rule needs either a cutoff or an approval_rate; give one.")
        if cutoff is None:
            accepted, cutoff = self._best_first(number(approval_rate, "approval_rate"))
        else:
            accepted = self.rates[self.blocks] >= number(cutoff, "cutoff")
        extension = self.closure.extension
        price = cutoff / (1 - cutoff) if cutoff < 1 else np.inf
        return extension.rule(accepted, accepted & extension.binding, price)

    def _best_first(self, rate: float) -> tuple[Array, float]:
        """Accept whole blocks, then part of the next; return those, and a cut-off for others."""
        order = self.closure.order
        weights = self.closure.weights
        sizes = weights.positive + weights.negative
        most = rate * weights.total * (1 + 1e-12)
        # Within a block, whoever can reach a point comes before it.
        if isinstance(order, GraphOrder):
            from scipy.sparse.csgraph import connected_components

            odds = None
            ties = [-connected_components(order.network.graph.steps, connection="strong")[1]]
        else:
            odds = self.closure.extension.trees.fitted.scores(order.points)
            ties = [*-order.points.T, -odds]
        rank = np.argsort(np.lexsort([*ties, self.blocks]))
        high = int(np.searchsorted(np.cumsum(sizes[np.argsort(rank)]), most, "right"))
        low, count = 0, high
        while low < high:  # a cycle is accepted whole, so the first guess may be too many
            fits = sizes @ order.above(rank < count) <= most
            low, high = (count, high) if fits else (low, count - 1)
            count = (low + high + 1) // 2
        accepted = order.above(rank < low)
        if not accepted.any():
            return accepted, 1.0
        if odds is None:
            return accepted, float(self.rates[self.blocks[accepted].max()])
        cut = np.quantile(odds, max(1 - rate, 0), weights=sizes, method="inverted_cdf")
        return accepted, float(chance(cut))

    def inversions(self) -> int:
        """Count the points that can reach a point of a higher score."""
        order = self.closure.order
        if isinstance(order, GraphOrder):
            graph = order.network.graph
            return int(np.count_nonzero(self.blocks[graph.sources] > self.blocks[graph.targets]))
        marked = Dominance(np.column_stack([order.points, self.blocks]), order.encoding.fixed)
        return int(marked.any(np.column_stack([order.points, self.blocks - 1])).sum())

    def _nearest(self, points: Array, above: bool) -> Array:
        """Find the first block with a point below each query, or the last with one above."""
        order = self.closure.order
        count = len(self.rates)
        assert not isinstance(order, GraphOrder)
        marked = np.column_stack([order.points, self.blocks])[self.closure.extension.binding]
        index = Dominance(marked, order.encoding.fixed, above)
        low = np.full(len(points), -1)
        high = np.full(len(points), count)
        while len(rows := np.flatnonzero(high - low > 1)):
            middle = (low[rows] + high[rows]) // 2
            later = index.any(np.column_stack([points[rows], middle])) == above
            low[rows[later]], high[rows[~later]] = middle[later], middle[~later]
        return low if above else high

    def __repr__(self) -> str:
        return f"ICScore({len(self.rates):,} levels)"
