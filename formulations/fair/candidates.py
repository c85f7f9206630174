"""Listed classifiers as points (index, error)."""

from collections.abc import Callable
from dataclasses import dataclass
from math import inf
from typing import Any, NamedTuple, Protocol

import numpy as np

from ermopt.formulations.classifiers.classifier import Classifier
from ermopt.formulations.fair.entropy import Entropy
from ermopt.formulations.fair.groups import Groups
from ermopt.formulations.stored.schema import REAL, stored
from ermopt.instances.arrays import Array
from ermopt.instances.compiled.kernels import in_slices
from ermopt.instances.sample import Sample


@stored("multipliers", error=REAL, index=REAL, between=REAL)
class Multipliers(NamedTuple):
    """The weights of error, index and between-group term in a Lagrangian."""

    error: float = 1.0
    index: float = 0.0  # type: ignore[assignment]
    between: float = 0.0


class Limits(NamedTuple):
    """The most that the index and the between-group term may be."""

    index: float  # type: ignore[assignment]
    between: float = inf

    def priced(self, multipliers: Multipliers) -> float:
        """Return the constant of the Lagrangian."""
        return sum(m * limit for m, limit in zip(multipliers[1:], self, strict=True) if m)


def slack(limit: float) -> float:
    """Return by how much rounding may take a figure past its limit."""
    return 1e-9 * limit + 1e-15


class Criteria(Protocol):
    """How a fair problem judges a classifier."""

    @property
    def sample(self) -> Sample: ...
    @property
    def entropy(self) -> Entropy: ...
    @property
    def costs(self) -> tuple[float, float]: ...
    def measured(self, p: Any, q: Any) -> tuple[Array, Array]: ...


@dataclass(frozen=True, eq=False)
class Candidates:
    """The error, index and, if it is constrained, between-group term of each classifier."""

    errors: Array
    indices: Array
    member: Callable[[int], Classifier]
    between: Array | None = None

    @classmethod
    def of_shares(
        cls, p: Array, q: Array, problem: Criteria, member: Callable[[int], Classifier]
    ) -> Candidates:
        """Make them from shares of false positives and false negatives."""
        return cls(*problem.measured(p, q), member)

    @classmethod
    def of_outcomes(
        cls,
        outcomes: Any,
        problem: Criteria,
        member: Callable[[int], Classifier],
        groups: Groups | None = None,
    ) -> Candidates:
        """Make them from each classifier's outcome for every row."""
        sample, entropy, mistakes, approved = problem.sample, problem.entropy, [], []
        for accepted in outcomes:
            mistakes.append(sample.mistakes(accepted))
            approved += [groups.approvals(accepted).sum(axis=1)] if groups else []
        p, q = np.transpose(mistakes) / sample.total
        between = (
            groups.between(np.transpose(approved), np.sum(approved, 1), entropy) if groups else None
        )
        return cls(*problem.measured(p, q), member, between)

    def __len__(self) -> int:
        return len(self.errors)

    def lagrangian(self, multipliers: Multipliers, part: Any = slice(None)) -> Array:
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

    def meeting(self, limits: Limits) -> Array:
        """Mark the classifiers that keep to the limits on their own."""
        meets = self.indices <= limits.index + slack(limits.index)
        return (
            meets
            if self.between is None
            else meets & (self.between <= limits.between + slack(limits.between))
        )

    def least_error(self, limits: Limits) -> float:
        """Return the least error of a single classifier that keeps to the limits."""
        return float(self.errors.min(initial=inf, where=self.meeting(limits)))

    def best_single(self, limits: Limits) -> int | None:
        """Find the most accurate classifier that keeps to the limits on its own."""
        meeting = np.flatnonzero(self.meeting(limits))
        return int(meeting[self.errors[meeting].argmin()]) if len(meeting) else None
