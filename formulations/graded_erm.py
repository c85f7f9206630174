"""The two ways to write down a problem whose outcomes are not yes or no."""

from collections.abc import Sequence
from numbers import Real
from typing import Any

import numpy as np

from ermopt.formulations.classes.graded.definition import AllAmounts, AllTiers, GradedRules
from ermopt.formulations.classifiers.graded import Name, Scale
from ermopt.formulations.problems.losses import Loss, QuantileLoss, SquaredLoss, TierCosts
from ermopt.formulations.problems.problem import Problem
from ermopt.formulations.problems.response import Incentives
from ermopt.formulations.problems.tier_share import TierShare
from ermopt.instances.arrays import Array, frozen
from ermopt.instances.errors import InputError, TooLargeError
from ermopt.instances.reporting.binding import GivenReporting, as_reporting
from ermopt.instances.sample import Sample, as_weights
from ermopt.instances.tables.columns import Column
from ermopt.instances.tables.table import Table, refuse_misaligned

MAX_STACKED_ROWS = 20_000_000
_LARGEST = 1e90  # so that a weighted sum of squares is finite


class _GradedERM(Problem):
    """What the two share. The sample's labels mark the rows that merit more than a constant."""

    def __init__(
        self,
        X: Table,
        loss: Loss,
        hypotheses: GradedRules,
        reporting: GivenReporting,
        incentives: str,
        constraints: Sequence[TierShare] = (),
    ) -> None:
        if incentives not in [each.value for each in Incentives]:
            raise InputError(f'incentives is {incentives!r}; use "compatible" or "aware".')
        super().__init__(
            Sample(X, loss.merit, loss.weights),
            reporting=as_reporting(reporting),
            hypotheses=hypotheses,
            incentives=Incentives(incentives),
            loss=loss,
            constraints=constraints,
        )
        if not self.eligible.any():
            raise InputError("Every row lacks a required value; fill some in.")


class TierERM(_GradedERM):
    r"""Least cost among the ways to give out ordered tiers that no misreport can beat.

    .. math:: \min_f \sum_i w_i \, C_{i, f(x_i)} \big/ \sum_i w_i
              \quad \text{with} \quad x \to x' \Rightarrow f(x) \ge f(x')

    Parameters
    ----------
    X : array, data frame or dict of columns
        One row a person. For a graph, one column of nodes.
    costs : array or data frame
        Rows by tiers, the lowest tier first. A profit is a negative cost.
    reporting : Moves or Graph
    weights : array, optional
    tiers : list of str or numbers, optional
        The tiers' names, which `predict` then gives in place of positions.
    incentives : {"compatible", "aware"}
        ``aware`` expects each person's one best report, and takes the cost of what that gets.
    constraints : list of TierShare

    Examples
    --------
    >>> costs = [[0, 1, 4], [1, 0, 1], [0, 2, 3], [4, 1, 0]]
    >>> problem = ermopt.TierERM([1, 2, 3, 4], costs, ["understate"], tiers=["C", "B", "A"])
    >>> solution = ermopt.solve(problem)
    >>> solution.objective, solution.classifier.predict([1, 4]).tolist()
    (0.25, ['C', 'A'])
    """

    def __init__(
        self,
        X: Any,
        costs: Any,
        reporting: GivenReporting,
        weights: Any = None,
        *,
        tiers: Sequence[Name] | None = None,
        incentives: str = "compatible",
        constraints: Sequence[TierShare] = (),
    ) -> None:
        table = Table.of(X)
        columns = Table.of(costs).columns
        if len(columns) < 2:
            raise InputError("costs has one column; give a column for each of two tiers or more.")
        if len(table) * (len(columns) - 1) > MAX_STACKED_ROWS:
            raise TooLargeError(
                f"{len(table):,} rows times {len(columns) - 1:,} tiers above the lowest are over "
                f"the limit of {MAX_STACKED_ROWS:,}; use fewer, or AmountERM."
            )
        by_row = _weights(table, weights, costs=columns[0])
        targets = np.column_stack([_numbers(column, by_row, "cost") for column in columns])
        scale = Scale(0.0, len(columns) - 1.0, True, _names(tiers, len(columns)))
        loss = TierCosts(frozen(targets), by_row, scale)
        super().__init__(table, loss, AllTiers(), reporting, incentives, constraints)
        if not np.diff(targets[self.eligible], axis=1).any():
            raise InputError("Every tier costs each row the same; give some row other costs.")
        for share in self.tier_shares:
            share.position(scale)


class AmountERM(_GradedERM):
    r"""Least loss among the amounts that no misreport can beat: isotonic regression on the order.

    .. math:: \min_f \sum_i w_i \, \ell(y_i - f(x_i)) \big/ \sum_i w_i
              \quad \text{with} \quad x \to x' \Rightarrow f(x) \ge f(x')

    Parameters
    ----------
    X : array, data frame or dict of columns
        One row a person. For a graph, one column of nodes.
    y : array
        The amount that each row should get. Everyone wants more.
    reporting : Moves or Graph
    weights : array, optional
    loss : {"squared", "absolute"} or float
        A number q between 0 and 1 is the quantile loss :math:`\max(q r, (q - 1) r)`.
    incentives : {"compatible", "aware"}
        ``aware`` expects each person's one best report, and takes the loss of what that gets.

    Examples
    --------
    >>> solution = ermopt.solve(ermopt.AmountERM([1, 2, 3, 4], [10, 40, 20, 50], ["understate"]))
    >>> solution.status, solution.objective, solution.classifier.predict([1, 2, 3, 4])
    ('optimal', 50.0, array([10., 30., 30., 50.]))
    """

    def __init__(
        self,
        X: Any,
        y: Any,
        reporting: GivenReporting,
        weights: Any = None,
        *,
        loss: str | float = "squared",
        incentives: str = "compatible",
    ) -> None:
        table = Table.of(X)
        column = y if isinstance(y, Column) else Column.of(y, "y")
        by_row = _weights(table, weights, y=column)
        amounts = _numbers(column, by_row, "amount")
        counted = amounts[by_row > 0]
        scale = Scale(float(counted.min()), float(counted.max()))
        given = frozen(scale.nearest(amounts)), by_row, scale
        super().__init__(table, _amount_loss(loss, *given), AllAmounts(), reporting, incentives)


def _amount_loss(loss: object, amounts: Array, weights: Array, scale: Scale) -> Loss:
    if isinstance(loss, Real) and 0 < (quantile := float(loss)) < 1:
        return QuantileLoss(amounts, weights, scale, quantile, 1 - quantile)
    if not isinstance(loss, str) or loss not in ("squared", "absolute"):
        raise InputError(
            f'loss is {loss!r}; use "squared", "absolute", or a quantile between 0 and 1.'
        )
    if loss == "absolute":
        return QuantileLoss(amounts, weights, scale, 1.0, 1.0)
    return SquaredLoss(amounts, weights, scale)


def _weights(table: Table, given: Any, **others: Column) -> Array:
    """Check the weights, and that they and the other columns go with the rows."""
    if not len(table):
        raise InputError("The sample has no rows; give it at least one.")
    weights = as_weights(given, len(table))
    refuse_misaligned({"X": table, "weights": given, **others})
    lengths = {name: len(column) for name, column in others.items()} | {"weights": len(weights)}
    for name, length in lengths.items():
        if length != len(table):
            raise InputError(f"X has {len(table)} rows and {name} has {length}; match them.")
    if weights.max() > _LARGEST:
        raise InputError(f"A weight is over {_LARGEST:g}; divide them all by one number.")
    return weights


def _numbers(column: Column, weights: Array, noun: str) -> Array:
    """Read costs or amounts. A row without weight is as if absent, so its own may be blank."""
    numbers = np.where(weights > 0, column.numeric(f"give each row its {noun}"), 0.0)
    column.refuse(np.isnan(numbers), f"is no {noun}; fill it in or remove the row.")
    column.refuse(np.abs(numbers) > _LARGEST, f"is over {_LARGEST:g} in size; use larger units.")
    return numbers


def _names(tiers: Sequence[Name] | None, count: int) -> tuple[Name, ...]:
    if tiers is None:
        return ()
    is_list = np.ndim(np.array(tiers, object)) == 1
    names = tuple(n.item() if isinstance(n, np.generic) else n for n in tiers) if is_list else ()
    are_numbers = all(type(n) in (int, float) and abs(n) <= 2**53 for n in names)  # type: ignore[arg-type]
    usable = are_numbers or all(type(n) is str for n in names)
    if not usable or not len(names) == len(set(names)) == count:
        raise InputError(
            f"costs has {count} tiers; give tiers as a list of as many different names or numbers."
        )
    return names
