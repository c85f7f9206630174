"""What every incentive-compatible rule lies on or above, in the plane of its two kinds of error.

The points are split into blocks. In each, one flow proves that a rule gains positives no faster
than a steep line, and another that it loses them no slower than a shallow one. Laid end to end by
slope, these lines bound every rule's errors from below, for each value of p - q. Both the error
and the index rise with p + q, so a minimum along the envelope is a bound for any alpha.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from math import inf

import numpy as np

from ermopt.formulations.problems.candidates import Prices
from ermopt.formulations.problems.entropy import divergence, least_between
from ermopt.formulations.problems.fairness import Gammas, slack
from ermopt.formulations.problems.problem import Problem
from ermopt.instances.arrays import Array, totals
from ermopt.instances.weights import Weights


@dataclass(frozen=True, eq=False)
class Envelope:
    """Straight edges in the (p, q) plane.

    Attributes
    ----------
    starts, ends : ndarray
        Each edge's ends: a row of p and a row of q.
    play : float
        How far below the edges, in p and in q, rounding could leave a rule.
    """

    starts: Array
    ends: Array
    problem: Problem
    play: float = 0.0

    @classmethod
    def of(cls, steps: Array, problem: Problem, weights: Weights) -> Envelope:
        """Start from refusing everyone; each column of `steps` accepts (negatives, positives)."""
        walked = np.cumsum(np.column_stack([[0.0, 0.0], steps]), axis=1)
        corners = np.array([walked[0], weights.lost + walked[1, -1] - walked[1]]) / weights.total
        return cls(corners[:, :-1], corners[:, 1:], problem)

    def at(self, along: Array | float) -> tuple[Array, Array]:
        """Return p and q a fraction of the way along each edge."""
        p, q = (
            start + along * (end - start) for start, end in zip(self.starts, self.ends, strict=True)
        )
        return p, q

    def minima(self, prices: Prices) -> Array:
        """Minimise the Lagrangian along each edge."""

        def lagrangian(along: Array | float) -> Array:
            errors, indices = self.problem.error_and_index(*self.at(along))
            return np.asarray(prices.with_errors * errors + prices.on_index * indices)

        least: Array = np.minimum(lagrangian(0.0), lagrangian(1.0))
        if not self.problem.fair.entropy.alpha or not prices.on_index:
            return least  # it is concave
        low, high = self._convex_part
        return (
            np.minimum(least, least_between(lagrangian, low, high)) if (low < high).any() else least
        )

    @cached_property
    def _convex_part(self) -> tuple[Array, Array]:
        """Along an edge, the index's second derivative has the sign of a linear function."""
        entropy = self.problem.fair.entropy
        alpha, r, (up, down) = entropy.alpha, entropy.ratio, entropy.slopes
        dp, dq = self.ends - self.starts
        bends = []
        rise = r * (dp - dq)
        for p, q in (self.starts, self.ends):
            shift = r * (p - q)
            phi = divergence(shift, alpha)
            mean = 1 + shift
            spread = p * up + q * down - phi
            slope = mean * (dp * up + dq * down) - (alpha * phi + shift) * rise
            bends.append(
                alpha * rise * ((alpha + 1) * spread * rise - 2 * slope) - mean**alpha * rise**2
            )
        first, last = bends
        with np.errstate(all="ignore"):
            turn = np.clip(np.nan_to_num(first / (first - last)), 0, 1)
        return np.where(first > 0, 0.0, turn), np.where(last > 0, 1.0, turn)

    def _allowance(self, prices: Prices) -> float:
        entropy = self.problem.fair.entropy
        costs = sum(self.problem.objective.by_kind)
        poorest = max(1 - entropy.ratio * self.starts[1].max(), 1e-3) ** entropy.alpha
        per_play = costs * prices.with_errors + prices.on_index * sum(entropy.slopes) / poorest
        return float(self.play * per_play)

    def lowest(self, prices: Prices) -> float:
        """Bound the Lagrangian of every rule from below."""
        return float(self.minima(prices).min()) - self._allowance(prices)

    def could_meet(self, gamma: float) -> Array:
        """Mark the edges on which the index falls to gamma somewhere."""
        fairness = Prices.under_gamma(1.0, with_errors=False)
        return self.minima(fairness) - self._allowance(fairness) <= gamma + slack(gamma)

    def least_error(self, limits: Gammas) -> float:
        """Bound the error of every single rule that meets gamma, by cutting edges ever finer."""
        pieces = self
        marks = np.linspace(0, 1, 33)[:, None]
        for _ in range(7):
            possible = pieces.could_meet(limits.index)
            if not possible.any():
                return inf
            both = np.array([pieces.starts, pieces.ends])
            errors, indices = self.problem.error_and_index(both[:, 0], both[:, 1])
            meets = indices <= limits.index
            floors = np.where(possible, errors.min(axis=0), inf)
            # Only a piece that could beat the best corner that meets gamma can hold the minimum.
            open_ = np.flatnonzero(
                floors
                <= min(errors.min(initial=inf, where=meets), floors.max(where=possible, initial=0))
            )
            if len(open_) > 4096 or not len(open_):
                break
            finer = np.array(
                replace(pieces, starts=pieces.starts[:, open_], ends=pieces.ends[:, open_]).at(
                    marks
                )
            )
            pieces = replace(
                pieces, starts=finer[:, :-1].reshape(2, -1), ends=finer[:, 1:].reshape(2, -1)
            )
        return float(floors.min()) - sum(self.problem.objective.by_kind) * self.play


def block_sizes(weights: Weights, blocks: Array, count: int) -> Array:
    """Return each block's negatives and positives, as two rows."""
    return np.array(
        [totals(blocks, side, count) for side in (weights.negative, weights.positive)], float
    )


def priced(weights: Weights, slopes: Array, points: Array | slice = slice(None)) -> Array:
    """Return what accepting each point gains, at its own column of `slopes` (run, rise)."""
    return np.asarray(slopes[0] * weights.positive[points] - slopes[1] * weights.negative[points])


def corner_steps(sizes: Array, steep: Array, shallow: Array) -> Array:
    """Split each block into a step along its steep line, then one along its shallow line."""
    turn = shallow[0] * steep[1] - steep[0] * shallow[1]
    with np.errstate(all="ignore"):
        length = np.where(turn > 0, (shallow[0] * sizes[1] - shallow[1] * sizes[0]) / turn, 0)
    first = np.clip(length * steep, 0, sizes)
    return np.stack([first, sizes - first], axis=2).reshape(2, -1)
