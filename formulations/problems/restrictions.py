"""A problem's error and all that it limits, as functions of a few sums over the approved rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from ermopt.formulations.problems.constraints import ROUNDING, Limit, Rows
from ermopt.formulations.problems.entropy import divergence
from ermopt.formulations.problems.groups import Groups
from ermopt.formulations.problems.listing import Listing
from ermopt.instances.arrays import Array, Sparse

# Tangents are taken no nearer than this to a group with no benefit, where slopes are infinite.
_LEAST_GAP = -0.99
UNDERFLOW = 1e-200  # near 0, rounding is no longer in proportion


BY_LABEL = slice(0, 2)  # among a rule's sums, its shares of unfavourable and favourable rows

if TYPE_CHECKING:
    from ermopt.formulations.problems.problem import Problem


@dataclass(frozen=True, eq=False)
class Restrictions:
    """The side constraints' limits, followed by a fair problem's gamma and between_gamma.

    A rule's `sums` are, in turn: the shares that it approves of unfavourable rows, of favourable
    rows and of each group; what it gains, if costs are by row; and what it uses of each limit's
    rows. Arrays of sums have a column for each rule.
    """

    problem: Problem
    limits: Sequence[Limit]

    @classmethod
    def of(cls, problem: Problem) -> Restrictions:
        """State a problem's limits."""
        return cls(problem, problem.limits + limits_on_the_index(problem))

    @cached_property
    def rows(self) -> Rows:
        """Every limit's rows. Those of the index are 0, as it is not linear."""
        return Rows.stacked([limit.rows for limit in self.limits])

    @cached_property
    def nonlinear(self) -> int:
        """How many of the last rows are not linear."""
        if self.problem.fairness is None:
            return 0
        return 2 if self.problem.limits_between_groups else 1

    @cached_property
    def groups(self) -> Groups | None:
        """The groups, if the between-group term is limited."""
        return Groups.of(self.problem.sample) if self.problem.limits_between_groups else None

    @property
    def by_group(self) -> slice:
        """Where the groups' shares are among the sums."""
        count = 0 if self.groups is None else len(self.groups.names)
        return slice(BY_LABEL.stop, BY_LABEL.stop + count)

    @property
    def start(self) -> int:
        """Where the limits' rows start among the sums."""
        return int(self.by_group.stop) + int(self.problem.objective.by_row)

    @cached_property
    def amounts(self) -> Sparse:
        """A sparse matrix of what each person adds to each of the sums."""
        from scipy import sparse

        sample = self.problem.sample
        groups = self.groups
        shares = sample.weights / sample.total
        people = np.arange(len(sample))
        parts = [sparse.csr_array((shares, (sample.y.astype(int), people)), (2, len(sample)))]
        if groups is not None:
            shape = len(groups.names), len(sample)
            parts.append(sparse.csr_array((shares, (groups.group, people)), shape))
        if self.problem.objective.by_row:
            parts.append(sparse.csr_array(self.problem.objective.gains[None]))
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
        problem = self.problem
        used = sums[self.start :].copy()
        p = sums[0]
        q = self.favourable - sums[1]
        q = np.where(q > self._least_share / 2, q, 0)  # less than one row is rounding
        if self.nonlinear:
            used[-self.nonlinear] = problem.fair.entropy.of_shares(p, q)
        if self.groups is not None:
            approved = sums[self.by_group]
            used[-1] = self.groups.between(approved, sums[0] + sums[1], problem.fair.entropy)
        if problem.objective.by_row:
            return np.maximum(problem.objective.refusing.sum() - sums[self.start - 1], 0), used
        return np.dot(problem.objective.by_kind, [p, q]) * problem.sample.total, used

    def lagrangian(self, sums: Array, prices: Array, with_errors: bool) -> Array:
        """Return rules' errors, if `with_errors`, plus each row's excess at its price."""
        errors, used = self.measured(sums)
        return np.asarray(errors * with_errors + prices @ used - prices @ self.rows.limits)

    def allowance(self, outcomes: Array | None = None) -> Array:
        """Return by how much rounding may pass each limit: for some outcomes, or at most."""
        return self.rows.allowance(outcomes) + 1e-15 * self.is_nonlinear

    @property
    def is_nonlinear(self) -> Array:
        """Mark the rows that are not linear."""
        return np.arange(len(self.rows.limits))[::-1] < self.nonlinear

    def met_by(self, outcomes: Array) -> bool:
        """Whether one rule's outcomes keep to every limit."""
        used = self.measured(self.sums([outcomes]))[1][:, 0]
        return bool((used - self.rows.limits <= self.allowance(outcomes)).all())

    def best_listed(self, listing: Listing) -> tuple[float, int | None]:
        """Find the most accurate rule of a list that meets every limit: its errors and place."""
        errors, used = self.measured(listing.sums)
        most = self.rows.limits + 2 * self.allowance()
        near = np.flatnonzero((most >= used.T).all(axis=1))
        for place in near[np.argsort(errors[near], kind="stable")].tolist():
            if self.met_by(self.problem.outcomes(listing.member(place))):
                return float(errors[place]), place
        return np.inf, None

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
        r, (bad, good) = self.problem.fair.entropy.ratio, self.groups.sizes.T
        means = 1 + r * (sums[self.by_group] - good) / (bad + good)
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
        problem = self.problem
        favourable = self.favourable
        slopes = np.append(np.zeros(self.amounts.shape[0] - len(prices)), prices)
        by_error = np.zeros(2)
        constant = -float(prices @ self.rows.limits)
        if with_errors and problem.objective.by_row:
            slopes[self.start - 1] = -1
            constant += problem.objective.refusing.sum()
        elif with_errors:
            by_error += np.multiply(problem.objective.by_kind, problem.sample.total)
        if self.nonlinear:
            r = problem.fair.entropy.ratio
            alpha = problem.fair.entropy.alpha
            greatest = max(1 + r * (high - favourable), 1e-9)
            price = prices[-self.nonlinear] / greatest**alpha
            first, last = divergence(r * (np.array([low, high]) - favourable), alpha)
            chord = (last - first) / (high - low)
            by_error += price * np.array(problem.fair.entropy.slopes)
            slopes[BY_LABEL] -= price * chord
            constant -= price * (first - chord * low)
        if self.groups is not None:
            price = prices[-1] / greatest
            sizes = self.groups.sizes
            logs = np.log1p(gaps)
            tangents = logs if alpha == 1 else np.expm1((alpha - 1) * logs) / (alpha - 1)
            shares = sizes.sum(axis=1)
            on_mean = shares @ (divergence(gaps, alpha) - tangents * (1 + gaps))
            slopes[self.by_group] += price * r * tangents
            slopes[BY_LABEL] += price * r * on_mean
            at_none = tangents @ (shares - r * sizes[:, 1]) + on_mean * (1 - r * favourable)
            constant += price * at_none
        slopes[BY_LABEL] += by_error * [1, -1]
        return slopes, float(constant + by_error[1] * favourable)

    def rounding(self, prices: Array, with_errors: bool) -> float:
        """Return more than rounding, and the rows' allowances, can take off a Lagrangian."""
        sample = self.problem.sample
        errors = self.problem.objective.extremes[1] * sample.total if with_errors else 0.0
        nonlinear = (
            prices @ self.is_nonlinear * sum(self.problem.fair.entropy.slopes)
            if self.nonlinear
            else 0
        )
        size = errors + nonlinear + prices @ self.allowance() / ROUNDING
        return float((len(sample) + len(prices) + 64) * np.finfo(float).eps * size + UNDERFLOW)


def limits_on_the_index(problem: Problem) -> list[Limit]:
    """State any gamma and between_gamma as limits, with rows of 0."""
    if problem.fairness is None:
        return []

    def rows_at(limit: float) -> Rows:
        from scipy import sparse

        return Rows(sparse.csr_array((1, len(problem.sample))), np.array([limit]))

    loosest = min(problem.fair.entropy.maximum, 1e3)
    return [
        Limit(name, "at_most", limit, rows_at, lambda _: None, loosest, 0.0)
        for name, limit in (
            ("index", problem.fair.gamma),
            ("between term", problem.fair.between_gamma),
        )
        if limit is not None
    ]
