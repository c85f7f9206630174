"""Rules as points: their errors, and what they use of the limits; and prices on those."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from math import inf
from typing import TYPE_CHECKING

import numpy as np

from ermopt.formulations.classifiers.classifier import Classifier
from ermopt.formulations.classifiers.mixture import Mixture
from ermopt.formulations.problems.fairness import Gammas, slack
from ermopt.formulations.problems.groups import Groups
from ermopt.formulations.problems.restrictions import Restrictions, limits_on_the_index
from ermopt.instances.arrays import Array
from ermopt.instances.compiled.kernels import in_slices
from ermopt.instances.errors import InputError

if TYPE_CHECKING:
    from ermopt.formulations.problems.problem import Problem


@dataclass(frozen=True, eq=False)
class Prices:
    """What each row of a problem's limits is charged, in shares of the total weight.

    Under gamma alone, the first row is the index and any second one its between-group term.

    Attributes
    ----------
    with_errors : bool
        Whether errors count too. If not, a least charge above 0 shows that no rule meets them.
    """

    duals: Array
    with_errors: bool = True

    @classmethod
    def under_gamma(
        cls, index: float = 0.0, between: float = 0.0, with_errors: bool = True
    ) -> Prices:
        """Price the index, and its between-group term."""
        return cls(np.array([index, between]), with_errors)

    @property
    def on_index(self) -> float:
        """Under gamma alone, lambda."""
        return float(self.duals[0])

    def of_limits(self, limits: Iterable[float]) -> float:
        """Return the constant of the Lagrangian."""
        pairs = zip(self.duals.tolist(), limits, strict=True)
        return float(sum(price * limit for price, limit in pairs if price))


@dataclass(frozen=True, eq=False)
class Candidates:
    """Some rules, measured: each one's error, and what it uses of each row of the limits.

    Attributes
    ----------
    used : list of ndarray
        By row. Under gamma alone, the rules' `indices` and any `between` terms.
    member : callable
        Makes the rule at a place.
    ranks : callable, optional
        If they are nested cut-offs, gives for each row of the sample the last that approves it.
    """

    errors: Array
    used: Sequence[Array]
    member: Callable[[int], Classifier]
    ranks: Callable[[], Array] | None = None

    @property
    def indices(self) -> Array:
        """Under gamma alone, each rule's index."""
        return self.used[0]

    @property
    def between(self) -> Array | None:
        """Under gamma alone, each rule's between-group term, if that was measured."""
        return self.used[1] if len(self.used) > 1 else None

    @classmethod
    def of_sums(
        cls, restrictions: Restrictions, sums: Array, member: Callable[[int], Classifier]
    ) -> Candidates:
        """Make them from what each adds up to over the rows that it approves."""
        errors, used = restrictions.measured(sums)
        return cls(errors / restrictions.problem.sample.total, list(used), member)

    @classmethod
    def of_shares(
        cls, p: Array, q: Array, problem: Problem, member: Callable[[int], Classifier]
    ) -> Candidates:
        """Make them from shares of false positives and false negatives."""
        errors, indices = problem.error_and_index(p, q)
        return cls(errors, [indices], member)

    @classmethod
    def of_outcomes(
        cls,
        outcomes: Iterable[Array],
        problem: Problem,
        member: Callable[[int], Classifier],
        groups: Groups | None = None,
    ) -> Candidates:
        """Make them from each classifier's outcome for every row."""
        sample = problem.sample
        entropy = problem.fair.entropy
        errors = []
        mistakes = []
        by_group = []
        for approved in outcomes:
            errors.append(problem.errors(approved))
            mistakes.append(sample.mistakes(approved))
            if groups is not None:
                by_group.append(groups.approvals(approved).sum(axis=1))
        used = [entropy.of_shares(*np.transpose(mistakes) / sample.total)]
        if groups is not None:
            used.append(groups.between(np.transpose(by_group), np.sum(by_group, axis=1), entropy))
        return cls(np.array(errors) / sample.total, used, member)

    def __len__(self) -> int:
        return len(self.errors)

    def part(self, places: Array) -> Candidates:
        """Keep some of them."""
        used = [row[places] for row in self.used]
        return Candidates(self.errors[places], used, lambda k: self.member(int(places[k])))

    def lagrangian(self, prices: Prices, part: slice = slice(None)) -> Array:
        """Return each rule's error, if that counts, plus what it is charged."""
        values: Array = self.errors[part] * prices.with_errors
        for price, row in zip(prices.duals, self.used, strict=False):
            if price:
                values += price * row[part]
        return values

    def lowest(self, prices: Prices) -> float:
        """Return the least of those."""
        by_part = in_slices(lambda part: self.lagrangian(prices, part).min(), len(self), 2**15)
        return float(min(by_part))

    def meeting(self, limits: Gammas) -> Array:
        """Mark the classifiers that keep to the limits on their own."""
        meets = self.indices <= limits.index + slack(limits.index)
        return (
            meets
            if self.between is None
            else meets & (self.between <= limits.between + slack(limits.between))
        )

    def least_error(self, limits: Gammas) -> float:
        """Return the least error of a single classifier that keeps to the limits."""
        return float(self.errors.min(initial=inf, where=self.meeting(limits)))

    def best_single(self, limits: Gammas) -> int | None:
        """Find the most accurate classifier that keeps to the limits on its own."""
        meeting = np.flatnonzero(self.meeting(limits))
        return int(meeting[self.errors[meeting].argmin()]) if len(meeting) else None

    def mixture(self, problem: Problem, members: Array, weights: Array) -> Classifier:
        """Return a mixture of some of them; if the problem is not randomized, its one member."""
        rules = {k: self.member(k) for k in members.tolist()}
        if not problem.randomized and len(rules) == 1:
            return rules[members[0]]
        best = self.best_single(problem.fair.gammas)
        single = None if best is None else rules.get(best) or self.member(best)
        return Mixture.of(tuple(rules.values()), weights, problem.seed, single)


def all_candidates(problem: Problem) -> Candidates:
    """List a fair problem's class. The IC class can be listed only if it is tiny."""
    if not problem.hypotheses.exact:
        raise InputError("A learner's classifiers cannot be listed; use the hull solver.")
    if (quick := problem.hypotheses.candidates(problem)) is not None:
        return quick
    on_the_index = Restrictions(problem, limits_on_the_index(problem))
    sums, member = problem.hypotheses.listing(problem, on_the_index.amounts[: on_the_index.start])
    sums = np.pad(sums, ((0, on_the_index.nonlinear), (0, 0)))
    return Candidates.of_sums(on_the_index, sums, member)
