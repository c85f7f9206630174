"""Listed classifiers as points (index, error)."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from math import inf
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ermopt.formulations.classifiers.classifier import Classifier
from ermopt.formulations.classifiers.mixture import Mixture
from ermopt.formulations.problems.fairness import Gammas, slack
from ermopt.formulations.problems.groups import Groups
from ermopt.formulations.problems.restrictions import Restrictions, limits_on_the_index
from ermopt.formulations.stored.schema import REAL, stored
from ermopt.instances.arrays import Array
from ermopt.instances.compiled.kernels import in_slices
from ermopt.instances.errors import InputError

if TYPE_CHECKING:
    from ermopt.formulations.problems.problem import Problem


@stored("multipliers", error=REAL, index=REAL, between=REAL)
class Multipliers(NamedTuple):
    """The weights of error, index and between-group term in a Lagrangian."""

    error: float = 1.0
    index: float = 0.0  # type: ignore[assignment]
    between: float = 0.0

    def of_limits(self, gammas: Gammas) -> float:
        """Return the constant of the Lagrangian."""
        return sum(m * limit for m, limit in zip(self[1:], gammas, strict=True) if m)


@dataclass(frozen=True, eq=False)
class Candidates:
    """The error, index and, if it is constrained, between-group term of each classifier.

    Attributes
    ----------
    ranks : callable, optional
        If they are nested cut-offs, gives for each row the last of them that approves it.
    """

    errors: Array
    indices: Array
    member: Callable[[int], Classifier]
    between: Array | None = None
    ranks: Callable[[], Array] | None = None

    @classmethod
    def of_shares(
        cls, p: Array, q: Array, problem: Problem, member: Callable[[int], Classifier]
    ) -> Candidates:
        """Make them from shares of false positives and false negatives."""
        return cls(*problem.error_and_index(p, q), member)

    @classmethod
    def of_outcomes(
        cls,
        outcomes: Iterable[Array],
        problem: Problem,
        member: Callable[[int], Classifier],
        groups: Groups | None = None,
    ) -> Candidates:
        """Make them from each classifier's outcome for every row."""
        sample, entropy = problem.sample, problem.fair.entropy
        errors, mistakes, by_group = [], [], []
        for approved in outcomes:
            errors.append(problem.errors(approved))
            mistakes.append(sample.mistakes(approved))
            if groups is not None:
                by_group.append(groups.approvals(approved).sum(axis=1))
        indices = entropy.of_shares(*np.transpose(mistakes) / sample.total)
        between = None
        if groups is not None:
            between = groups.between(np.transpose(by_group), np.sum(by_group, axis=1), entropy)
        return cls(np.array(errors) / sample.total, indices, member, between)

    def __len__(self) -> int:
        return len(self.errors)

    def lagrangian(self, multipliers: Multipliers, part: slice = slice(None)) -> Array:
        """Return each classifier's weighted sum."""
        values: Array = (
            multipliers.error * self.errors[part] + multipliers.index * self.indices[part]
        )
        return values if self.between is None else values + multipliers.between * self.between[part]

    def lowest(self, multipliers: Multipliers) -> float:
        """Return the least weighted sum."""
        return float(
            min(in_slices(lambda part: self.lagrangian(multipliers, part).min(), len(self), 2**15))
        )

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
    errors, used = on_the_index.measured(np.pad(sums, ((0, on_the_index.nonlinear), (0, 0))))
    between = used[1] if problem.limits_between_groups else None
    return Candidates(errors / problem.sample.total, used[0], member, between)
