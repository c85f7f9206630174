"""What a score is fitted to: labels by log loss, or real numbers by squared loss."""

from dataclasses import dataclass

import numpy as np

from ermopt.formulations.classifiers.trees import chance
from ermopt.instances.arrays import Array

# Real targets get the spread and the curvature of a fair coin's log loss, so that the same
# penalties and learning rates serve both losses.
CURVATURE = 0.25
_SPREAD = 2.0


@dataclass(frozen=True, eq=False)
class Targets:
    """One target a row.

    Attributes
    ----------
    values : ndarray
        0 or 1 if `binary`. Otherwise the real target is ``centre + unit * value``.
    weights : ndarray
        The weight of one of the row's people.
    """

    values: Array
    weights: Array
    binary: bool
    centre: float = 0.0
    unit: float = 1.0

    @classmethod
    def labels(cls, y: Array, weights: Array, counts: Array) -> Targets:
        """Predict the log odds of a label, from each row's total weight and its people."""
        return cls(y.astype(float), weights / counts, True)

    @classmethod
    def real(cls, values: Array, weights: Array, counts: Array) -> Targets:
        """Predict the mean of a number."""
        centre = float(np.average(values, weights=weights))
        size = float(np.abs(values - centre).max()) or 1.0
        spread = size * float(np.sqrt(np.average(((values - centre) / size) ** 2, weights=weights)))
        unit = (spread or 1.0) / _SPREAD
        return cls((values - centre) / unit, weights / counts, False, centre, unit)

    def constant(self, weights: Array) -> float:
        """Return the best prediction that ignores the features."""
        if not self.binary:
            return float(weights @ self.values / (weights.sum() or 1))
        return float(np.log((weights @ self.values + 0.5) / (weights @ (1 - self.values) + 0.5)))

    def losses(self, predictions: Array, rows: Array) -> Array:
        """Return the loss of the predictions for some rows."""
        if self.binary:
            return np.asarray(np.logaddexp(0, predictions * (1 - 2 * self.values[rows])))
        return np.asarray(CURVATURE / 2 * (predictions - self.values[rows]) ** 2)

    def total_loss(self, predictions: Array, rows: slice, weights: Array) -> tuple[float, Array]:
        """Return some rows' weighted loss and its derivatives, which share an exponential."""
        values = self.values[rows]
        if not self.binary:
            slopes = CURVATURE * weights * (predictions - values)
            return float(np.einsum("i,i", slopes, predictions - values)) / 2, slopes
        sizes = np.abs(predictions)
        sums = 1 + np.exp(-sizes)
        losses = np.log(sums) + (sizes + predictions) / 2 - values * predictions
        chances = 0.5 + np.copysign(1 / sums - 0.5, predictions)
        return float(np.einsum("i,i", weights, losses)), weights * (chances - values)

    def derivatives(self, predictions: Array, weights: Array) -> tuple[Array, Array]:
        """Return the first and second derivative of each row's weighted loss."""
        if not self.binary:
            curves = CURVATURE * weights
            return curves * (predictions - self.values), curves
        chances = chance(predictions)
        return weights * (chances - self.values), weights * chances * (1 - chances)
