"""Listed classifiers as points (index, error), and the LP over their mixtures."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import inf
from typing import Any, NamedTuple

import numpy as np

from ermopt.formulations.classifier import Classifier, Constant
from ermopt.formulations.entropy import Entropy
from ermopt.formulations.groups import Groups
from ermopt.formulations.members import Threshold
from ermopt.formulations.problem import Check
from ermopt.formulations.program import Builder, Program, refuse_if_large
from ermopt.instances.arrays import Array
from ermopt.instances.columns import Column
from ermopt.instances.compiled import in_slices
from ermopt.instances.errors import TooLargeError
from ermopt.instances.sample import Sample

MAX_GROUP_CUTS = 500_000_000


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


@dataclass(frozen=True, eq=False)
class Pool:
    """The error, index and, if it is constrained, between-group term of each classifier."""

    errors: Array
    indices: Array
    member: Callable[[int], Classifier]
    between: Array | None = None
    checks: tuple[Check, ...] = ()

    @classmethod
    def of_shares(
        cls, p: Array, q: Array, entropy: Entropy, member: Callable[[int], Classifier]
    ) -> "Pool":
        """Make a pool from shares of false positives and false negatives."""
        return cls(p + q, entropy.of_shares(p, q), member)

    @classmethod
    def of_outcomes(
        cls,
        outcomes: Any,
        sample: Sample,
        entropy: Entropy,
        member: Callable[[int], Classifier],
        groups: Groups | None = None,
    ) -> "Pool":
        """Make a pool from each classifier's outcome for every row."""
        mistakes, approved = [], []
        for accepted in outcomes:
            mistakes.append(sample.mistakes(accepted))
            approved += [groups.approvals(accepted).sum(axis=1)] if groups else []
        p, q = np.transpose(mistakes) / sample.total
        between = (
            groups.between(np.transpose(approved), np.sum(approved, 1), entropy) if groups else None
        )
        return cls(p + q, entropy.of_shares(p, q), member, between)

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

    def program(
        self, limits: Limits, columns: Any = slice(None), whole: bool = False, **fields: Any
    ) -> Program:
        r"""State the LP over mixtures D of some of the classifiers.

        .. math:: \min R \cdot D \quad \text{with} \quad I \cdot D \le \gamma,\ \sum D = 1,\ D \ge 0

        With no limit on the index, it is the index that is minimised. Each limit's row is scaled
        by `row_scales`, since an index can be far below a solver's tolerance.
        """
        builder, costs = (
            Builder(),
            self.errors if limits.index < inf else self.indices / self.row_scales[0],
        )
        refuse_if_large(3 * len(costs[columns]), "use the hull solver")
        # A bound of 1 could take the price that belongs to the sum, so the box is looser.
        share = builder.variables("share", costs[columns], upper=1 if whole else 2, integer=whole)
        builder.rows(np.ones(1), (0, share, 1.0), equal=True)
        for values, limit, scale in zip(
            (self.indices, self.between), limits, self.row_scales, strict=True
        ):
            if values is not None and limit < inf:
                builder.rows(np.array([limit / scale]), (0, share, values[columns] / scale))
        return builder.program(integral=whole, **fields)

    @property
    def row_scales(self) -> Sequence[float]:
        """What the rows for the index and the between-group term are divided by."""
        return [
            1.0 if v is None else max(float(np.median(v[:: 1 + len(v) // 1000])), 1e-9)
            for v in (self.indices, self.between)
        ]


def threshold_pool(column: Column, sample: Sample, entropy: Entropy, groups: Groups | None) -> Pool:
    """List every cut between distinct scores, from accepting everyone to refusing everyone."""
    scores = column.numeric()
    order = np.argsort(scores)
    ascending, labels = np.empty_like(scores), np.empty_like(sample.y)

    def gather(part: slice) -> None:
        ascending[part], labels[part] = scores.take(order[part]), sample.y.take(order[part])

    in_slices(gather, len(order), 2**15)
    cuts = np.flatnonzero(np.concatenate([[True], ascending[1:] != ascending[:-1], [True]]))
    weights = None if sample.unweighted else sample.weights[order]

    def refused(rows: Array) -> Array:
        running = np.zeros(len(rows) + 1, np.int32 if weights is None else float)
        np.cumsum(rows if weights is None else rows * weights, out=running[1:], dtype=running.dtype)
        return running

    positives, negatives = refused(labels), None if weights is None else refused(~labels)
    all_negatives = len(order) - positives[-1] if negatives is None else negatives[-1]
    errors, indices = np.empty(len(cuts)), np.empty(len(cuts))

    def measure(part: slice) -> None:
        missed = positives.take(cuts[part])
        kept_out = cuts[part] - missed if negatives is None else negatives.take(cuts[part])
        p, q = (all_negatives - kept_out) / sample.total, missed / sample.total
        errors[part], indices[part] = p + q, entropy.of_shares(p, q)

    in_slices(measure, len(cuts), 2**12 if len(cuts) > 2**17 else 2**17)

    def member(k: int) -> Classifier:
        if k in (0, len(cuts) - 1):
            return Constant(bool(k == 0))
        below, above = ascending[cuts[k] - 1 : cuts[k] + 1]
        return Threshold(
            column.name,
            float(max(below / 2 + above / 2, np.nextafter(below, inf))),
            column.origin.codes,
        )

    if groups is None:
        return Pool(errors, indices, member)
    if len(groups.names) * len(order) > MAX_GROUP_CUTS:
        raise TooLargeError(
            f"{len(groups.names):,} groups times {len(order):,} rows is over the limit of "
            f"{MAX_GROUP_CUTS:,} for between_gamma; merge some groups."
        )
    in_order = groups.group[order]
    kept = (refused(in_order == g)[cuts] / sample.total for g in range(len(groups.names)))
    overall = 1 - refused(in_order >= 0)[cuts] / sample.total
    return Pool(
        errors, indices, member, groups.between((k[-1] - k for k in kept), overall, entropy)
    )
