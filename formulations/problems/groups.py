"""How decisions fall on groups."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ermopt.formulations.problems.entropy import Entropy, divergence
from ermopt.instances.arrays import Array
from ermopt.instances.sample import Sample, as_labels
from ermopt.instances.tables.levels import Levels
from ermopt.instances.tables.table import refuse_misaligned


class Decomposition(NamedTuple):
    """An index, split as ``index = within + between``, and a record of rates for each group."""

    index: float  # type: ignore[assignment]
    within: float
    between: float
    groups: list[dict[str, Any]]


@dataclass(frozen=True, eq=False)
class Groups:
    """A sample's rows by group: each combination of its group columns that has weight.

    Attributes
    ----------
    group : ndarray
        Each row's group.
    sizes : ndarray
        Shares of the total weight, by group and label.
    """

    sample: Sample
    group: Array
    names: list[str]
    sizes: Array

    @classmethod
    def of(cls, sample: Sample) -> Groups:
        """Split a sample that has groups. A blank is a group of its own."""
        assert sample.groups is not None
        rows = np.flatnonzero(sample.weights)
        key = np.zeros(len(sample), np.int64)
        for column in sample.groups:
            column.refuse_lookalikes()
            column.refuse_clash()
            levels = Levels.of(column)
            combined = key[rows] * (len(levels) + 1) + levels.find(column)[rows] + 1
            key[rows] = Levels(np.unique(combined)).find_numbers(combined)
        first = np.zeros(key.max() + 1, np.intp)
        first[key[rows]] = rows
        cells = (sample.groups.row(row).values() for row in first.tolist())
        names = [", ".join("blank" if c is None else str(c) for c in row) for row in cells]
        sizes = np.bincount(2 * key + sample.y, sample.weights, 2 * len(names)).reshape(-1, 2)
        return cls(sample, key, names, sizes / sample.total)

    def approvals(self, accepted: Array) -> Array:
        """Return the accepted shares of the total weight, by group and label."""
        cells = 2 * self.group + self.sample.y
        weights = self.sample.weights * accepted
        return np.bincount(cells, weights, self.sizes.size).reshape(-1, 2) / self.sample.total

    def between(self, approved: Iterable[Any], overall: Any, entropy: Entropy) -> Array:
        """Return the between-group term, from the accepted shares by group and overall."""
        r = entropy.ratio
        term = np.zeros(1)
        mean = 1 + r * (overall - self.sizes[:, 1].sum())
        for got, (bad, good) in zip(approved, self.sizes, strict=True):
            with np.errstate(all="ignore"):
                gap = np.where(mean > 1e-12, (1 + r * (got - good) / (bad + good)) / mean - 1, 0)
            gap = np.where(np.abs(gap) < 1e-13, 0, gap)  # equal groups differ by rounding
            term = term + (bad + good) * divergence(np.maximum(gap, -1), entropy.alpha)
        return term

    def rates(self, approvals: Array) -> list[dict[str, Any]]:
        """Return each group's share, and its approval and error rates; None if undefined."""
        records = []
        for name, (bad, good), (wrongly, rightly) in zip(
            self.names, self.sizes.tolist(), approvals.tolist(), strict=True
        ):
            missed = max(good - rightly, 0.0)
            records.append(
                {
                    "group": name,
                    "share": bad + good,
                    "approved": (wrongly + rightly) / (bad + good),
                    "error": (wrongly + missed) / (bad + good),
                    "false_positive_rate": wrongly / bad if bad else None,
                    "false_negative_rate": missed / good if good else None,
                }
            )
        return records

    def decompose(self, accepted: Array, entropy: Entropy) -> Decomposition:
        """Split the index of some decisions."""
        approvals = self.approvals(accepted)
        shares = self.sizes.sum(axis=1)
        p = approvals[:, 0] / shares
        q = np.maximum(self.sizes[:, 1] - approvals[:, 1], 0) / shares
        means = 1 + entropy.ratio * (p - q)
        weights = shares * (means / (shares @ means or 1)) ** entropy.alpha
        within = float(weights @ entropy.of_shares(p, q))
        between = self.between(approvals.sum(axis=1), approvals.sum(), entropy).item()
        index = entropy.of_shares(shares @ p, shares @ q).item()
        return Decomposition(index, within, between, self.rates(approvals))


def decompose(
    y_true: Any,
    y_pred: Any,
    groups: Any,
    alpha: float = 2,
    a: float = 1,
    c: float = 1,
    weights: Any = None,
) -> Decomposition:
    r"""Split `generalized_entropy` into unfairness within groups and between them.

    .. math:: I = \sum_g \frac{n_g}{n} \Big(\frac{\mu_g}{\mu}\Big)^\alpha I_g + I(\mu_g)

    Parameters
    ----------
    groups : array or table
        One column, or several whose combinations are the groups.

    References
    ----------
    Jin and Lee, *A Fair Empirical Risk Minimization with Generalized Entropy*, Section 2.3.

    Examples
    --------
    >>> parts = ermopt.decompose([1, 0, 0, 1], [1, 1, 0, 0], ["a", "a", "b", "b"])
    >>> round(parts.within, 6), round(parts.between, 6)
    (0.125, 0.125)
    """
    refuse_misaligned({"y_true": y_true, "y_pred": y_pred})
    accepted = as_labels(y_pred, "y_pred")
    return Groups.of(Sample(accepted, y_true, weights, groups)).decompose(
        accepted, Entropy(alpha, a, c)
    )
