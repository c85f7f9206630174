"""A problem's error and all that it limits, as functions of a few sums over the approved rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ermopt.formulations.constraints import ROUNDING, Limit, Rows
from ermopt.formulations.fair.entropy import divergence
from ermopt.formulations.fair.groups import Groups
from ermopt.formulations.fair.problem import FairERM
from ermopt.formulations.problem import Problem
from ermopt.instances.arrays import Array

# Tangents are taken no nearer than this to a group with no benefit, where slopes are infinite.
_LEAST_GAP = -0.99
UNDERFLOW = 1e-200  # near 0, rounding is no longer in proportion


def is_restricted(problem: Any) -> bool:
    """Whether a problem limits more than a hull, or a list of indices, can keep to."""
    between = getattr(problem, "between_gamma", None) is not None
    return bool(problem.constraints) or (between and not problem.listed)


@dataclass(frozen=True, eq=False)
class Restrictions:
    """The side constraints' limits, followed by a fair problem's gamma and between_gamma.

    A rule's `sums` are the shares that it approves of unfavourable rows, of favourable rows and of
    each group; then what it uses of each linear row. Arrays of sums have a column for each rule.
    """

    problem: Any
    limits: Sequence[Limit]

    @classmethod
    def of(cls, problem: Problem) -> Restrictions:
        """State a problem's limits."""
        fair = isinstance(problem, FairERM)
        return cls(problem, problem.limits + (_on_the_index(problem) if fair else []))

    @cached_property
    def rows(self) -> Rows:
        """Every limit's rows. Those of the index are 0, as it is not linear."""
        return Rows.stacked([limit.rows for limit in self.limits])

    @cached_property
    def curved(self) -> int:
        """How many of the last rows are not linear."""
        fair = isinstance(self.problem, FairERM)
        return fair + (fair and self.problem.between_gamma is not None)

    @cached_property
    def groups(self) -> Groups | None:
        """The groups, if the between-group term is limited."""
        return Groups.of(self.problem.sample) if self.curved > 1 else None

    @cached_property
    def amounts(self) -> Any:
        """A sparse matrix of what each person adds to each of the sums."""
        from scipy import sparse

        sample, groups = self.problem.sample, self.groups
        shares, people = sample.weights / sample.total, np.arange(len(sample))
        parts = [sparse.csr_array((shares, (1 * sample.y, people)), (2, len(sample)))]
        if groups is not None:
            shape = len(groups.names), len(sample)
            parts.append(sparse.csr_array((shares, (groups.group, people)), shape))
        return sparse.csr_array(sparse.vstack([*parts, self.rows.matrix]))

    @cached_property
    def favourable(self) -> float:
        """The share of favourable rows: exactly 1 if all are, as the index jumps there."""
        sample = self.problem.sample
        return max(1 - float(sample.weights @ ~sample.y) / sample.total, 0.0)

    @cached_property
    def _least_share(self) -> float:
        sample = self.problem.sample
        return float(sample.weights[sample.weights > 0].min() / sample.total)

    def sums(self, outcomes: Sequence[Array]) -> Array:
        """Add up some rules' outcomes."""
        return np.transpose([self.amounts @ (1.0 * each) for each in outcomes])

    def measured(self, sums: Array) -> tuple[Array, Array]:
        """Return rules' weighted errors, and what they use of each row."""
        problem, used = self.problem, sums[len(sums) - len(self.rows.limits) :].copy()
        p, q = sums[0], self.favourable - sums[1]
        q = np.where(q > self._least_share / 2, q, 0)  # less than one row is rounding
        if self.curved:
            used[-self.curved] = problem.entropy.of_shares(p, q)
        if self.groups is not None:
            approved = sums[2 : 2 + len(self.groups.names)]
            used[-1] = self.groups.between(approved, sums[0] + sums[1], problem.entropy)
        return np.dot(problem.costs, [p, q]) * problem.sample.total, used

    def lagrangian(self, sums: Array, prices: Array, with_errors: bool) -> Array:
        """Return rules' errors, if `with_errors`, plus each row's excess at its price."""
        errors, used = self.measured(sums)
        return np.asarray(errors * with_errors + prices @ used - prices @ self.rows.limits)

    def allowance(self, outcomes: Array | None = None) -> Array:
        """Return by how much rounding may pass each limit: for some outcomes, or at most."""
        return self.rows.allowance(outcomes) + 1e-15 * self.is_curved

    @property
    def is_curved(self) -> Array:
        """Mark the rows that are not linear."""
        return np.arange(len(self.rows.limits))[::-1] < self.curved

    def met_by(self, outcomes: Array) -> bool:
        """Whether one rule's outcomes keep to every limit."""
        used = self.measured(self.sums([outcomes]))[1][:, 0]
        return bool((used - self.rows.limits <= self.allowance(outcomes)).all())

    def named(self, prices: Array) -> str:
        """Name the limits that have a price."""
        pairs = zip(self.limits, self.split(prices), strict=True)
        return " and ".join(limit.name for limit, own in pairs if own.any())

    def split(self, prices: Array) -> list[Array]:
        """Give each limit the prices of its rows."""
        return np.split(prices, np.cumsum([len(each.rows.limits) for each in self.limits])[:-1])

    def gaps(self, sums: Array) -> Array:
        """From one rule's sums, return by what share each group's mean benefit exceeds all's."""
        if self.groups is None:
            return np.empty(0)
        r, (bad, good) = self.problem.entropy.ratio, self.groups.sizes.T
        means = 1 + r * (sums[2 : 2 + len(good)] - good) / (bad + good)
        return np.asarray(np.clip(means / max((bad + good) @ means, 1e-9) - 1, _LEAST_GAP, 1e3))

    def minorant(
        self, prices: Array, with_errors: bool, low: float, high: float, gaps: Array
    ) -> tuple[Array, float]:
        r"""Return slopes on the sums, and a constant, that are nowhere above the Lagrangian.

        It holds for rules whose approval rate is from `low` to `high`. With :math:`\mu` the mean
        benefit over c, the index times :math:`\mu^\alpha` is linear but for a concave term, which
        lies above its chord. The between term times :math:`\mu` lies above its tangent at any
        `gaps`. Neither is negative, so :math:`\mu` may be taken at its greatest.
        """
        problem, favourable = self.problem, self.favourable
        slopes = np.append(np.zeros(self.amounts.shape[0] - len(prices)), prices)
        by_error = np.multiply(problem.costs, problem.sample.total * with_errors)
        constant = -float(prices @ self.rows.limits)
        if self.curved:
            r, alpha = problem.entropy.ratio, problem.entropy.alpha
            greatest = max(1 + r * (high - favourable), 1e-9)
            price = prices[-self.curved] / greatest**alpha
            first, last = divergence(r * (np.array([low, high]) - favourable), alpha)
            chord = (last - first) / (high - low)
            by_error += price * np.array(problem.entropy.slopes)
            slopes[:2] -= price * chord
            constant -= price * (first - chord * low)
        if self.groups is not None:
            price, sizes, logs = prices[-1] / greatest, self.groups.sizes, np.log1p(gaps)
            tangents = logs if alpha == 1 else np.expm1((alpha - 1) * logs) / (alpha - 1)
            shares = sizes.sum(axis=1)
            on_mean = shares @ (divergence(gaps, alpha) - tangents * (1 + gaps))
            slopes[2 : 2 + len(gaps)] += price * r * tangents
            slopes[:2] += price * r * on_mean
            at_none = tangents @ (shares - r * sizes[:, 1]) + on_mean * (1 - r * favourable)
            constant += price * at_none
        slopes[:2] += by_error * [1, -1]
        return slopes, float(constant + by_error[1] * favourable)

    def rounding(self, prices: Array, with_errors: bool) -> float:
        """Return more than rounding, and the rows' allowances, can take off a Lagrangian."""
        sample = self.problem.sample
        errors = max(self.problem.costs) * sample.total * with_errors
        curved = prices @ self.is_curved * sum(self.problem.entropy.slopes) if self.curved else 0
        size = errors + curved + prices @ self.allowance() / ROUNDING
        return float((len(sample) + len(prices) + 64) * np.finfo(float).eps * size + UNDERFLOW)


def _on_the_index(problem: Any) -> list[Limit]:
    from scipy import sparse

    def rows_at(limit: float) -> Rows:
        return Rows(sparse.csr_array((1, len(problem.sample))), np.array([limit]))

    loosest = min(problem.entropy.maximum, 1e3)
    return [
        Limit(name, "at_most", limit, rows_at, lambda _: None, loosest, 0.0)
        for name, limit in (("index", problem.gamma), ("between term", problem.between_gamma))
        if limit is not None
    ]
