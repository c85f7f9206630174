"""Logistic or linear regression with bounds, by Newton's method on each row's few slots."""

from collections.abc import Sequence

import numpy as np

from ermopt.formulations.classifiers.targets import CURVATURE, Targets
from ermopt.formulations.classifiers.terms import Term
from ermopt.instances.arrays import Array
from ermopt.instances.compiled.kernels import Kernel, in_slices
from ermopt.solvers.learning.design import Design

_EVERY_ROW = slice(None)


class Regression:
    """A sum of terms, one for each design, and an intercept."""

    def __init__(self, designs: Sequence[Design]) -> None:
        from scipy.linalg import block_diag

        self.designs = designs
        rows = len(designs[0].slots)
        starts = np.cumsum([1, *(len(design.basis) for design in designs)])
        self._slots = np.column_stack(
            [
                np.zeros(rows, np.int32),
                *((d.slots + at).astype(np.int32) for d, at in zip(designs, starts, strict=False)),
            ]
        )
        self._amounts = np.column_stack([np.ones(rows), *(design.amounts for design in designs)])
        self._basis = block_diag([[1.0]], *(design.basis for design in designs))
        self._bounded = np.concatenate([[False], *(design.bounded for design in designs)])
        self._rough, self._large = (
            self._basis.T @ block_diag([[0.0]], *(getattr(d, name) for d in designs)) @ self._basis
            for name in ("rough", "large")
        )

    def fit(
        self, targets: Targets, people: Array, penalty: float, start: Array | None = None
    ) -> Array:
        """Minimise the loss of some `people`, plus `penalty` times the terms' roughness."""
        weights = people * targets.weights
        rows = np.flatnonzero(weights)
        quadratic = penalty * self._rough + self._large + 1e-4 * np.eye(len(self._bounded))
        theta = np.zeros(len(quadratic)) if start is None else start
        if start is None:
            theta[0] = targets.constant(weights)

        def at(theta: Array) -> tuple[float, Array, Array]:
            loss, slope, curve = self._derivatives(self._basis @ theta, targets, rows, weights)
            return (
                loss + theta @ quadratic @ theta / 2,
                self._basis.T @ slope + quadratic @ theta,
                curve,
            )

        loss, slope, curve = at(theta)
        for _ in range(30):
            hessian = self._basis.T @ curve @ self._basis + quadratic
            step = (
                _bounded_minimum(
                    hessian, hessian @ theta - slope, self._bounded, (theta > 0) | (slope < 0)
                )
                - theta
            )
            if -(slope @ step) < 0.02:  # far less than one row's worth of loss
                break
            if not targets.binary:  # the loss is quadratic, so one step is exact
                return np.asarray(theta + step)
            for _ in range(20):
                if (trial := at(theta + step))[0] <= loss:
                    theta, (loss, slope, curve) = theta + step, trial
                    break
                step = step / 2
            else:
                break
        return theta

    def predictions(self, theta: Array, rows: Array | slice = _EVERY_ROW) -> Array:
        """Return the sum of some rows' terms."""
        heights = (self._basis @ theta).take(self._slots[rows])
        return np.asarray(np.einsum("ij,ij->i", heights, self._amounts[rows]))

    def terms(self, theta: Array) -> list[Term]:
        """Split the weights by column."""
        parts = np.split(theta[1:], np.cumsum([design.basis.shape[1] for design in self.designs]))
        return [design.term(part) for design, part in zip(self.designs, parts, strict=False)]

    def _derivatives(
        self, heights: Array, targets: Targets, rows: Array, weights: Array
    ) -> tuple[float, Array, Array]:
        run = _accumulate.sized(20 * len(rows) * self._slots.shape[1] ** 2)
        given = self._slots, self._amounts, targets.values, targets.binary, weights
        parts = in_slices(lambda part: run(*given, rows[part], heights), len(rows), 16384)
        loss, slope, lower = (np.sum(each, axis=0) for each in zip(*parts, strict=True))
        return float(loss), slope, lower + np.tril(lower, -1).T


def _bounded_minimum(hessian: Array, target: Array, bounded: Array, free: Array) -> Array:
    """Minimise a quadratic with some variables at least 0, by exchanging the set held at 0."""
    from scipy.linalg import cho_factor, cho_solve

    free = free | ~bounded
    for turn in range(60):
        x = np.zeros(len(target))
        x[free] = cho_solve(
            cho_factor(hessian[np.ix_(free, free)], check_finite=False),
            target[free],
            check_finite=False,
        )
        # Late on it only fixes variables, so that it cannot cycle.
        wrong = bounded & np.where(free, x < 0, (hessian @ x - target < -1e-9) & (turn < 20))
        if not wrong.any():
            break
        free ^= wrong
    return np.where(bounded, np.maximum(x, 0), x)


@Kernel
def _accumulate(
    slots: Array,
    amounts: Array,
    y: Array,
    binary: bool,
    weights: Array,
    rows: Array,
    heights: Array,
) -> tuple[float, Array, Array]:
    loss = 0.0
    slope = np.zeros(len(heights))
    curve = np.zeros((len(heights), len(heights)))
    for row in rows:
        odds = 0.0
        for a in range(slots.shape[1]):
            odds += heights[slots[row, a]] * amounts[row, a]
        if binary:
            small = np.exp(-abs(odds))
            chance = (1.0 if odds > 0 else small) / (1 + small)
            loss += weights[row] * (np.log1p(small) + max(odds, 0.0) - y[row] * odds)
            residual = weights[row] * (chance - y[row])
            bend = weights[row] * chance * (1 - chance)
        else:
            bend = weights[row] * CURVATURE
            residual = bend * (odds - y[row])
            loss += residual * (odds - y[row]) / 2
        for a in range(slots.shape[1]):
            slope[slots[row, a]] += residual * amounts[row, a]
            scaled = bend * amounts[row, a]
            line = curve[slots[row, a]]
            for b in range(a + 1):
                line[slots[row, b]] += scaled * amounts[row, b]
    return loss, slope, curve
