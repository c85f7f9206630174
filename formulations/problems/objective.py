"""The objective: what refusing and what approving each row costs."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from ermopt.formulations.settings import number
from ermopt.instances.arrays import Array, frozen
from ermopt.instances.errors import InputError
from ermopt.instances.sample import Sample
from ermopt.instances.tables.columns import Column
from ermopt.instances.weights import Units

_TINY = 1e-200

type Cost = float | str | ArrayLike | Column


@dataclass(frozen=True, eq=False)
class Objective:
    r"""The cost of some outcomes z, as a share of the total weight.

    .. math:: \sum_i \big(\text{approving}_i z_i + \text{refusing}_i (1 - z_i)\big) / \sum_i w_i

    Attributes
    ----------
    false_positive, false_negative : float or ndarray
        The cost of each kind of error: one for everybody, or one for each row.
    """

    sample: Sample
    false_positive: float | Array
    false_negative: float | Array

    @classmethod
    def of(cls, sample: Sample, false_positive: Cost, false_negative: Cost) -> Objective:
        """Check the costs as a user gives them."""
        objective = cls(
            sample,
            _checked(false_positive, "false_positive", sample, ~sample.y),
            _checked(false_negative, "false_negative", sample, sample.y),
        )
        if objective.by_row and not objective.gains.any():
            raise InputError("No error costs anything; give some row a cost above 0.")
        return objective

    @property
    def by_row(self) -> bool:
        """Whether errors of one kind differ in cost from row to row."""
        return not all(isinstance(cost, float) for cost in self.costs)

    @property
    def costs(self) -> tuple[float | Array, float | Array]:
        """The cost of a false positive, and of a false negative."""
        return self.false_positive, self.false_negative

    @property
    def by_kind(self) -> tuple[float, float]:
        """The same for code that needs one number for each."""
        false_positive, false_negative = self.costs
        if isinstance(false_positive, float) and isinstance(false_negative, float):
            return false_positive, false_negative
        raise InputError("This needs one cost for each kind of error, and not one for each row.")

    @property
    def counts_errors(self) -> bool:
        """Whether every error costs 1."""
        return not self.by_row and self.costs == (1, 1)

    @cached_property
    def stakes(self) -> Array:
        """What an error on each row costs, for each unit of its weight."""
        return np.where(self.sample.y, self.false_negative, self.false_positive)

    @cached_property
    def refusing(self) -> Array:
        """What refusing each row costs."""
        return np.asarray(self.sample.weights * self.stakes * self.sample.y)

    @cached_property
    def approving(self) -> Array:
        """What approving each row costs."""
        return np.asarray(self.sample.weights * self.stakes * ~self.sample.y)

    @cached_property
    def gains(self) -> Array:
        """What approving each row gains over refusing it."""
        return np.asarray(self.refusing - self.approving)

    @cached_property
    def extremes(self) -> tuple[float, float]:
        """The least and the greatest cost of an error that costs anything."""
        costs = self.stakes[self.gains != 0] if self.by_row else np.array(self.by_kind)
        return float(costs.min()), float(costs.max())

    @property
    def break_even(self) -> float:
        """The log odds of a favourable label above which approval pays, at the mean costs."""
        if not self.by_row:
            return float(np.log(np.divide(*self.by_kind)))
        weights = self.sample.weights
        y = self.sample.y
        false_positive = self.approving.sum() / max(weights @ ~y, _TINY)
        false_negative = self.refusing.sum() / max(weights @ y, _TINY)
        return float(np.log(max(false_positive, _TINY)) - np.log(max(false_negative, _TINY)))

    @cached_property
    def units(self) -> Units:
        """Each row's cost of an error, in whole units."""
        if self.by_row:
            return Units.of(self.sample, self.stakes, np.arange(len(self.sample)))
        return Units.of(self.sample, np.array(self.by_kind), self.sample.y)

    def of_outcomes(self, approved: Array) -> float:
        """Return the cost of one outcome a row, before it is divided by the total weight."""
        if self.by_row:
            return float(np.where(approved, self.approving, self.refusing).sum())
        return float(np.dot(self.by_kind, self.sample.mistakes(approved)))


def _checked(given: Cost, name: str, sample: Sample, at_stake: Array) -> float | Array:
    """Read one kind of cost. It may be blank in the rows that cannot have that kind of error."""
    if isinstance(given, str):
        column = sample.X[given]
    elif isinstance(given, Column):
        column = given
    elif np.ndim(given) == 0:
        return number(given, name, strict=True)
    else:
        column = Column.of(given, name)
    if len(column) != len(sample):
        raise InputError(f"X has {len(sample)} rows and {name} has {len(column)}; match them.")
    sample.refuse_misaligned(**{name: given})
    costs = np.where(at_stake & (sample.weights > 0), column.numeric("give each row a cost"), 0.0)
    column.refuse(~(costs >= 0), "is not a cost; give each row a cost of 0 or more.")
    return frozen(costs)
