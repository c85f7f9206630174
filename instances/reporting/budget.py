"""A joint limit on the changes that a person makes to all columns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import inf
from numbers import Real
from typing import Any

import numpy as np

from ermopt.instances.arrays import Array
from ermopt.instances.errors import InputError, suggestion


@dataclass(frozen=True, init=False)
class Budget:
    r"""Limit a person's changes :math:`\delta` together, besides each column's own limit.

    .. math:: \big\| (\text{price}_k \, \delta_k)_k \big\|_\text{norm} \le \text{amount}

    Parameters
    ----------
    amount : float
    norm : {1, 2, inf}
    prices : dict, optional
        By column, what a change of 1 costs; 1 for a column that is left out.

    Examples
    --------
    >>> sample = ermopt.Sample({"a": [0, 2], "b": [0, 2]}, [0, 1])
    >>> cards = ermopt.Scorecards(1, budget=ermopt.Budget(3, norm=1, prices={"a": 2}))
    >>> moves = {"a": "overstate", "b": "overstate"}
    >>> ermopt.solve(ermopt.IAERM(sample, moves, cards)).classifier.outcome(sample.X)
    array([0, 1])
    """

    amount: float
    norm: float
    columns: tuple[str, ...]
    prices: tuple[float, ...]

    def __init__(
        self, amount: float, norm: float = 2, prices: Mapping[Any, float] | None = None
    ) -> None:
        if isinstance(norm, bool) or not isinstance(norm, Real) or norm not in (1, 2, inf):
            raise InputError(f"The budget's norm is {norm!r}; give 1, 2 or inf.")
        if not isinstance(prices := {} if prices is None else prices, Mapping):
            raise InputError(f"The budget's prices are {prices!r}; give one by column name.")
        priced = {str(name): _positive(v, f"price of {name!r}") for name, v in prices.items()}
        columns = tuple(sorted(priced))
        vars(self).update(
            amount=_positive(amount, "amount"),
            norm=float(norm),
            columns=columns,
            prices=tuple(priced[name] for name in columns),
        )

    def reach(self, names: Sequence[str]) -> Array:
        """Return how far the whole budget would move each column."""
        prices = dict(zip(self.columns, self.prices, strict=True))
        for name in prices.keys() - set(names):
            raise InputError(f"The budget prices {name!r}, no feature; {suggestion(name, names)}")
        return np.array([self.amount / prices.get(name, 1.0) for name in names])

    def changes(self, names: Sequence[str], gains: Array, room: Array) -> Array:
        """Return the sizes of the best changes, from each column's gain per unit and its room.

        Columns are on the last axis, and the other axes broadcast.
        """
        reach = self.reach(names)
        worth, most = np.broadcast_arrays(gains * reach, np.minimum(room / reach, 1) * (gains > 0))
        if self.norm == 1:  # fill the columns that pay most first
            order = np.argsort(-worth, kind="stable")
            ranked = np.take_along_axis(most, order, -1)
            shares = np.empty(most.shape)
            spent = np.cumsum(ranked, -1) - ranked
            np.put_along_axis(shares, order, np.clip(1 - spent, 0, ranked), -1)
        elif self.norm == 2:  # move in proportion to the gains, holding columns as they fill up
            full = most == 0
            for _ in names:
                left = np.maximum(1 - (most**2 * full).sum(-1, keepdims=True), 0)
                length = np.sqrt((worth**2 * ~full).sum(-1, keepdims=True))
                shares = np.where(full, most, worth * np.sqrt(left) / np.where(length, length, 1))
                if not (shares > most).any():
                    break
                full = full | (shares > most)
            shares = np.minimum(shares, most)
        else:
            shares = most
        return np.asarray(np.minimum(shares * reach, room))


def _positive(value: Any, name: str) -> float:
    if isinstance(value, bool) or not isinstance(value, Real) or not 1e-50 <= float(value) <= 1e50:
        raise InputError(
            f"The budget's {name} is {value!r}; give a number above 0, from 1e-50 to 1e50."
        )
    return float(value)
