"""A joint limit on the changes that a person makes to all columns."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from math import inf
from numbers import Integral, Real
from typing import Any

import numpy as np

from ermopt.instances.arrays import Array
from ermopt.instances.errors import InputError, suggestion
from ermopt.instances.tables.columns import plain


@dataclass(frozen=True, init=False, repr=False)
class Budget:
    r"""Limit the cost of a person's changes :math:`\delta`, besides each column's own limit.

    .. math:: \big\| (\text{price}_k \, \delta_k)_k \big\|_\text{norm} \le \text{amount}

    Leaving a value blank costs nothing, and ordered levels do not move.

    Parameters
    ----------
    amount : float or dict
        One for everybody, or each person's own: ``{"column": name}``.
    norm : {1, 2, inf}
    prices : dict, optional
        By column, what a change of 1 costs; 1 for a column that is left out.

    Attributes
    ----------
    per_person : str or None
        The column of amounts. If there is one, `amount` is 1, the unit that it is in.

    Examples
    --------
    >>> sample = ermopt.Sample({"a": [0, 2], "b": [0, 2]}, [0, 1])
    >>> budget = ermopt.Budget(3, norm=1, prices={"a": 2})
    >>> moves = ermopt.Moves({"a": "overstate", "b": "overstate"}, budget=budget)
    >>> rule = ermopt.solve(ermopt.IAERM(sample, moves, ermopt.Scorecards(1))).classifier
    >>> rule.predict(sample.X), rule.outcome(sample.X)
    (array([0, 0]), array([0, 1]))
    """

    amount: float
    norm: float
    columns: tuple[str, ...]
    prices: tuple[float, ...]
    per_person: str | None

    def __init__(
        self,
        amount: float | Mapping[str, Any],
        norm: float = 2,
        prices: Mapping[Any, float] | None = None,
    ) -> None:
        if isinstance(norm, bool) or not isinstance(norm, Real) or norm not in (1, 2, inf):
            raise InputError(f"The budget's norm is {norm!r}; give 1, 2 or inf.")
        if not isinstance(prices := {} if prices is None else prices, Mapping):
            raise InputError(f"The budget's prices are {prices!r}; give one by column name.")
        priced = {str(name): _positive(v, f"price of {name!r}") for name, v in prices.items()}
        columns = tuple(sorted(priced))
        per_person = _column_of_amounts(amount)
        vars(self).update(
            amount=1.0 if per_person else _positive(amount, "amount"),
            norm=float(norm),
            columns=columns,
            prices=tuple(priced[name] for name in columns),
            per_person=per_person,
        )

    @property
    def _given_amount(self) -> float | dict[str, str]:
        return {"column": self.per_person} if self.per_person else self.amount

    @property
    def _priced(self) -> dict[str, float]:
        return dict(zip(self.columns, self.prices, strict=True))

    def __repr__(self) -> str:
        prices = f", prices={self._priced}" if self.prices else ""
        return f"Budget({self._given_amount!r}, norm={self.norm:g}{prices})"

    def in_words(self) -> str:
        """Say what a person can spend."""
        amount = f"each person's {self.per_person}" if self.per_person else plain(self.amount)
        norm = "max" if self.norm == inf else f"{self.norm:g}"
        words = f"changes cost at most {amount} in the {norm}-norm"
        prices = [f"{plain(price)} for {name}" for name, price in self._priced.items()]
        return f"{words}, at a price of {', '.join(prices)}" if prices else words

    def statement(self) -> tuple[object, ...]:
        """Return what a fingerprint covers."""
        return self._given_amount, self.norm, self.columns, self.prices

    def refuse_unknown(self, names: Sequence[str]) -> None:
        """Refuse a price of any column but these."""
        for name in self.columns:
            if name not in names:
                cure = suggestion(name, names)
                raise InputError(f"The budget prices {name!r}, no feature; {cure}")

    def on(self, names: Sequence[str]) -> Budget:
        """Return the same with the prices of only some columns."""
        prices = {name: price for name, price in self._priced.items() if name in names}
        return Budget(self._given_amount, self.norm, prices)

    def prices_of(self, names: Sequence[str]) -> Array:
        """Return what a change of 1 costs in each column."""
        priced = self._priced
        return np.array([priced.get(name, 1.0) for name in names])

    def reach(self, names: Sequence[str]) -> Array:
        """Return how far `amount` would move each column."""
        return self.amount / self.prices_of(names)

    # Below, columns are on the last axis, and changes and room are sizes without a sign.

    def cost(self, names: Sequence[str], changes: Array) -> Array:
        """Return what changes cost."""
        with np.errstate(over="ignore"):
            return np.asarray(np.linalg.norm(changes * self.prices_of(names), self.norm, axis=-1))

    def changes(
        self, names: Sequence[str], gains: Array, room: Array, own: Array | None = None
    ) -> Array:
        """Return the changes that gain most, from each column's gain per unit and its room.

        `own` has each person's entry in the column of amounts. The other axes broadcast.
        """
        reach = self.reach(names)
        worth = gains * reach
        if own is not None:
            reach = reach * own[..., None]
        with np.errstate(divide="ignore", invalid="ignore"):  # an own amount may be 0
            worth, most = np.broadcast_arrays(worth, np.fmin(room / reach, 1) * (gains > 0))
        if self.norm == 1:  # fill the columns that pay most first
            order = np.argsort(-worth, kind="stable")
            ranked = np.take_along_axis(most, order, -1)
            shares = np.empty(most.shape)
            spent = np.cumsum(ranked, -1) - ranked
            np.put_along_axis(shares, order, np.clip(1 - spent, 0, ranked), -1)
        elif self.norm == 2:  # move in proportion to the gains, holding columns as they fill up
            full = most == 0
            shares = most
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

    def changes_by_person(
        self, names: Sequence[str], gains: Array, room: Array, own: Array | None
    ) -> Array:
        """Return `changes` for one row of gains. All whom no limit stops move the same way."""
        unstopped = self.changes(names, gains, np.full(len(names), inf))
        changes = np.outer(unstopped, np.ones(len(room)) if own is None else own).T
        if len(stopped := np.flatnonzero((changes > room).any(axis=1))):
            theirs = None if own is None else own[stopped]
            changes[stopped] = self.changes(names, gains, room[stopped], theirs)
        return changes

    def cheapest_changes(
        self, names: Sequence[str], gains: Array, room: Array, needs: Array
    ) -> Array:
        """Return each person's cheapest changes that gain what they need; or all their room.

        Every column must gain something.
        """
        prices = self.prices_of(names)
        worth = gains / prices  # for each unit of cost
        unit = worth.max(initial=0) or 1.0
        worth = worth / unit
        needs = needs[:, None] / unit
        most = room * prices
        if self.norm == 1:  # fill the columns that pay most first
            spent = np.empty(most.shape)
            for k in np.argsort(-worth, kind="stable"):
                spent[:, k] = np.clip(needs[:, 0] / worth[k], 0, most[:, k])
                needs = np.where(spent[:, [k]] < most[:, [k]], 0, needs - worth[k] * spent[:, [k]])
        else:  # go along a ray, holding columns as they fill up
            ray = worth if self.norm == 2 else np.ones(len(worth))
            full = most == 0
            spent = most
            for _ in names:
                left = np.maximum(needs - np.where(full, most, 0) @ worth[:, None], 0)
                rate = ~full @ (worth * ray)[:, None]
                spent = np.where(full, most, ray * left / np.where(rate, rate, 1))
                if not (spent > most).any():
                    break
                full = full | (spent > most)
        return np.where(spent < most, spent / prices, room)


def _column_of_amounts(amount: object) -> str | None:
    if not isinstance(amount, Mapping | str):
        return None
    name = amount["column"] if isinstance(amount, Mapping) and list(amount) == ["column"] else None
    if not isinstance(name, str | Integral) or name == "":
        raise InputError(
            f'The budget\'s amount is {amount!r}; give a number, or {{"column": name}}.'
        )
    return str(name)


def _positive(value: Any, name: str) -> float:
    is_number = isinstance(value, Real) and not isinstance(value, bool)
    with suppress(OverflowError):  # from an integer that no float holds
        if is_number and 1e-50 <= float(value) <= 1e50:
            return float(value)
    raise InputError(
        f"The budget's {name} is {value!r:.80}; give a number above 0, from 1e-50 to 1e50."
    )
