"""Side constraints. Each is written once, as rows on the sample's outcomes."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from functools import cached_property, partial
from itertools import permutations
from math import inf
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from ermopt.formulations.problems import intervals
from ermopt.formulations.problems.groups import Groups
from ermopt.formulations.programs.program import Program
from ermopt.formulations.settings import number
from ermopt.instances.arrays import Array, Sparse
from ermopt.instances.errors import InputError, TooLargeError, suggestion
from ermopt.instances.sample import Sample
from ermopt.instances.tables.columns import Column

MAX_GROUPS = 20  # for Parity, which has a row for each pair
MAX_ERROR_GROUPS = 100
ROUNDING = 1e-9
_SAME_RATE = 1e-12  # two rates this near differ only by rounding
# For each rate, the labels of the rows that it is taken over.
_RATES: dict[str, list[tuple[bool, ...]]] = {
    "approval": [(False, True)],
    "true_positive": [(True,)],
    "false_positive": [(False,)],
    "odds": [(True,), (False,)],
}


class Rows(NamedTuple):
    """``matrix @ outcomes <= limits``, with a sparse matrix that has a column for each person."""

    matrix: Sparse
    limits: Array

    @classmethod
    def stacked(cls, parts: Sequence[Rows]) -> Rows:
        """Put rows together."""
        from scipy import sparse

        matrix = sparse.csr_array(sparse.vstack([part.matrix for part in parts]))
        return cls(matrix, np.concatenate([part.limits for part in parts]))

    def added_to(self, program: Program, scales: Array) -> Program:
        """Add them to a plain program, each multiplied by its scale."""
        matrix = self.matrix.multiply(scales[:, None]).tocsr() @ program.outcomes
        return program.with_rows(matrix, self.limits * scales)

    def allowance(self, outcomes: Array | None = None) -> Array:
        """Return by how much rounding may pass each limit: for some outcomes, or at most."""
        outcomes = np.ones(self.matrix.shape[1]) if outcomes is None else 1.0 * outcomes
        return np.asarray(ROUNDING * (abs(self.matrix) @ outcomes + np.abs(self.limits)))

    def breach(self, outcomes: Array) -> float:
        """Return the most by which some outcomes break a row, beyond rounding."""
        excess = self.matrix @ (1.0 * outcomes) - self.limits
        return float((excess - self.allowance(outcomes)).max(initial=0))


@dataclass(frozen=True, eq=False)
class Limit:
    """One side of a constraint, on one sample.

    Attributes
    ----------
    key : str
        The constraint's field that holds `limit`.
    rows_at : callable
        Its `Rows` for any limit, in which they are linear.
    value : callable
        The quantity limited, from each person's outcome; None where that is undefined.
    loosest, tightest : float
        A limit that every rule meets, and the furthest that it can be taken the other way.
    interval : callable, optional
        Bounds the quantity on the population, at a confidence; None if it is about these rows.
    reaches_tightest : bool
        Whether some rule can be expected to meet `tightest`.
    """

    quantity: str
    key: str
    limit: float
    rows_at: Callable[[float], Rows]
    value: Callable[[Array], float | None]
    loosest: float
    tightest: float
    interval: Callable[[intervals.Approvals, float], intervals.Interval] | None = None
    reaches_tightest: bool = True

    @property
    def at_most(self) -> bool:
        """Whether it is an upper limit."""
        return self.key in ("at_most", "difference")

    @property
    def name(self) -> str:
        """The constraint in words."""
        return f"{self.quantity} at {'most' if self.at_most else 'least'} {self.limit:.10g}"

    @cached_property
    def rows(self) -> Rows:
        """Its rows."""
        return self.rows_at(self.limit)

    def measured(self, outcomes: Array) -> dict[str, Any]:
        """Return its name, value and slack."""
        value = self.value(1.0 * outcomes)
        sign = 1 if self.at_most else -1
        value = value and float(f"{value:.12g}")  # so that a limit just met shows no breach
        slack = None if value is None else sign * (self.limit - value) + 0.0
        return {"constraint": self.name, "value": value, "slack": slack}


class Constraint(ABC):
    """A condition that is linear in people's outcomes, once they have responded."""

    compares_groups: ClassVar[bool] = False

    @abstractmethod
    def limits(self, sample: Sample) -> list[Limit]:
        """State it on a sample."""

    def statement(self) -> dict[str, Any]:
        """Return everything that defines it. The keys are part of the fingerprint's format."""
        return {key: value for key, value in vars(self).items() if value is not None}

    def at(self, key: str, value: float) -> Self:
        """Return the same with one of its limits changed."""
        return type(self)(**vars(self) | {key: value})

    def for_share(self, share: float) -> Constraint:
        """Return the same for a share of the people."""
        return self

    def _check_limits(self, *names: str, least: float = 0.0, most: float = 1.0) -> None:
        given = {name: getattr(self, name) for name in names if getattr(self, name) is not None}
        if not given:
            raise InputError(f"{type(self).__name__} has no limit; give {' or '.join(names)}.")
        for name, value in given.items():
            if number(value, name, least) > most:
                raise InputError(f"{name} is {value!r}; give a share from 0 to 1.")
            object.__setattr__(self, name, float(value))
        if given.get("at_least", -inf) > given.get("at_most", inf):
            raise InputError("at_least is over at_most; swap them.")


def _rows(coefficients: Any, limits: Any) -> Rows:
    from scipy import sparse

    return Rows(sparse.csr_array(np.atleast_2d(coefficients)), np.atleast_1d(limits))


def _groups(sample: Sample, constraint: str, most: int) -> Groups:
    if sample.groups is None:
        raise InputError(
            f"{constraint} needs groups; give the sample some, or name group in [data]."
        )
    groups = Groups.of(sample)
    if len(groups.names) > most:
        raise TooLargeError(
            f"{len(groups.names):,} groups are over {constraint}'s limit of {most}; merge some."
        )
    return groups


def _on_a_sum(quantity: str, amounts: Array, at_least: Any, at_most: Any) -> list[Limit]:
    ends = {sign: float(f"{amounts[sign * amounts > 0].sum():.12g}") for sign in (-1, 1)}

    def side(sign: int, limit: float) -> Limit:
        other = at_least if sign > 0 else at_most
        return Limit(
            quantity,
            "at_most" if sign > 0 else "at_least",
            limit,
            lambda limit: _rows(sign * amounts, sign * limit),
            lambda outcomes: float(amounts @ outcomes),
            ends[sign],
            ends[-sign] if other is None else other,
        )

    return [
        side(sign, limit) for sign, limit in ((-1, at_least), (1, at_most)) if limit is not None
    ]


@dataclass(frozen=True, kw_only=True)
class ApprovalRate(Constraint):
    r"""Limit the share of people approved, :math:`\sum_i w_i z_i / \sum_i w_i`.

    Examples
    --------
    >>> savings = ermopt.examples.savings()
    >>> cap = ermopt.ApprovalRate(at_most=0.125)
    >>> ermopt.solve(ermopt.ICERM(savings.sample, savings.reporting, constraints=[cap])).objective
    0.375
    """

    at_least: float | None = None
    at_most: float | None = None

    def __post_init__(self) -> None:
        self._check_limits("at_least", "at_most")

    def statement(self) -> dict[str, Any]:
        return super().statement() | {"kind": "approval_rate"}

    def limits(self, sample: Sample) -> list[Limit]:
        shares = sample.weights / sample.total
        sides = _on_a_sum("approval rate", shares, self.at_least, self.at_most)
        return [replace(side, interval=intervals.approval_rate) for side in sides]


@dataclass(frozen=True, kw_only=True)
class BadRate(Constraint):
    r"""Limit the unfavourable share of those approved: :math:`\sum_i w_i (1 - y_i - b) z_i \le 0`.

    Examples
    --------
    >>> savings = ermopt.examples.savings()
    >>> none = ermopt.BadRate(at_most=0)
    >>> ermopt.solve(ermopt.ICERM(savings.sample, savings.reporting, constraints=[none])).objective
    0.375
    """

    at_most: float

    def __post_init__(self) -> None:
        self._check_limits("at_most")

    def statement(self) -> dict[str, Any]:
        return super().statement() | {"kind": "bad_rate"}

    def limits(self, sample: Sample) -> list[Limit]:
        shares = sample.weights / sample.total
        bad = ~sample.y

        def value(outcomes: Array) -> float | None:
            approved = shares @ outcomes
            return float((shares * bad) @ outcomes / approved) if approved else None

        def rows_at(limit: float) -> Rows:
            return _rows(shares * (bad - limit), 0.0)

        limit = Limit("bad rate", "at_most", self.at_most, rows_at, value, 1.0, 0.0)
        return [replace(limit, interval=intervals.bad_rate)]


@dataclass(frozen=True)
class Parity(Constraint):
    r"""Keep a rate close between every two groups g and h that have one.

    .. math:: r_g - r_h \le \text{difference}, \qquad r_h \ge \text{ratio} \cdot r_g

    Parameters
    ----------
    of : {"approval", "true_positive", "false_positive", "odds"}
        ``odds`` is both of the error rates.
    difference, ratio : float, optional

    Examples
    --------
    >>> sample = ermopt.Sample([1, 2, 3, 4], [0, 0, 1, 1], groups=["a", "b", "a", "b"])
    >>> parity = ermopt.Parity("approval", ratio=0.8)
    >>> ermopt.solve(ermopt.ICERM(sample, ["understate"], constraints=[parity])).objective
    0.0
    """

    compares_groups: ClassVar[bool] = True

    of: str = "approval"
    _: KW_ONLY
    difference: float | None = None
    ratio: float | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.of, str) or self.of not in _RATES:
            raise InputError(
                f"Parity of {self.of!r} is unknown; {suggestion(str(self.of), _RATES)}"
            )
        self._check_limits("difference", "ratio")

    def statement(self) -> dict[str, Any]:
        return super().statement() | {"kind": "parity"}

    def limits(self, sample: Sample) -> list[Limit]:
        rates, first, second = self._pairs(sample)

        def rows_at(ratio: float, difference: float) -> Rows:
            return Rows(ratio * rates[first] - rates[second], np.full(len(first), difference))

        def difference(outcomes: Array) -> float:
            found = rates @ outcomes
            return float((found[first] - found[second]).max(initial=0))

        def ratio(outcomes: Array) -> float | None:
            found = rates @ outcomes
            some = found[first] > 0
            return float((found[second][some] / found[first][some]).min()) if some.any() else None

        name = self.of.replace("_", " ")
        limits = []
        if self.difference is not None:
            rows = partial(rows_at, 1.0)
            limit = Limit(
                f"{name} difference", "difference", self.difference, rows, difference, 1.0, 0.0
            )
            interval = partial(intervals.rate_difference, rates=_RATES[self.of])
            limits.append(replace(limit, interval=interval))
        if self.ratio is not None:
            rows = partial(rows_at, difference=0.0)
            limit = Limit(f"{name} ratio", "ratio", self.ratio, rows, ratio, 0.0, 1.0)
            interval = partial(intervals.rate_ratio, rates=_RATES[self.of])
            limits.append(replace(limit, interval=interval))
        return limits

    def _pairs(self, sample: Sample) -> tuple[Any, Array, Array]:
        """Return a matrix from outcomes to rates, and the ordered pairs of rates to compare."""
        groups = _groups(sample, "Parity", MAX_GROUPS)
        rates: list[Array] = []
        pairs: list[tuple[int, ...]] = []
        for labels in _RATES[self.of]:
            weights = sample.weights * np.isin(sample.y, labels)
            start = len(rates)
            parts = (weights * (groups.group == g) for g in range(len(groups.names)))
            rates += [part / part.sum() for part in parts if part.any()]
            pairs += permutations(range(start, len(rates)), 2)
        first, second = (np.array([pair[k] for pair in pairs], int) for k in (0, 1))
        return _rows(np.reshape(rates, (-1, len(sample))), 0).matrix, first, second


@dataclass(frozen=True, kw_only=True)
class GroupError(Constraint):
    r"""Limit the error rate of every group g. Both kinds of error count alike, whatever they cost.

    .. math:: \sum_{i \in g} w_i \big(y_i + (1 - 2 y_i) z_i\big) \le
              \text{at\_most} \cdot \sum_{i \in g} w_i

    Examples
    --------
    >>> sample = ermopt.Sample([1, 2, 3, 4, 5], [1, 0, 0, 1, 1], groups=list("abbbb"))
    >>> ermopt.solve(ermopt.ICERM(sample, ["understate"])).objective  # all of group a is wrong
    0.2
    >>> half = ermopt.GroupError(at_most=0.5)
    >>> ermopt.solve(ermopt.ICERM(sample, ["understate"], constraints=[half])).objective
    0.4
    """

    compares_groups: ClassVar[bool] = True

    at_most: float

    def __post_init__(self) -> None:
        self._check_limits("at_most")

    def statement(self) -> dict[str, Any]:
        return super().statement() | {"kind": "group_error"}

    def limits(self, sample: Sample) -> list[Limit]:
        from scipy import sparse

        group = _groups(sample, "GroupError", MAX_ERROR_GROUPS).group
        shares = sample.weights / np.bincount(group, sample.weights)[group]
        if_refused = np.bincount(group, shares * sample.y)
        entries = np.where(sample.y, -shares, shares), (group, np.arange(len(sample)))
        by_approval = sparse.csr_array(entries, shape=(len(if_refused), len(sample)))
        by_approval.eliminate_zeros()

        def rows_at(limit: float) -> Rows:
            room = limit - if_refused
            return Rows(by_approval, np.where(np.abs(room) < _SAME_RATE, 0.0, room))

        def value(outcomes: Array) -> float:
            worst = float((if_refused + by_approval @ outcomes).max())
            return worst if worst > _SAME_RATE else 0.0

        limit = Limit("group error", "at_most", self.at_most, rows_at, value, 1.0, 0.0)
        return [replace(limit, interval=intervals.group_error, reaches_tightest=False)]


@dataclass(frozen=True, eq=False)
class Linear(Constraint):
    r"""Limit a weighted sum over the approved rows, :math:`\sum_i w_i a_i z_i`: a budget.

    Parameters
    ----------
    amounts : array or str
        One number a row, or the name of a column of X.
    at_least, at_most : float, optional

    Examples
    --------
    >>> sample = ermopt.Sample([1, 2, 3, 4], [0, 1, 1, 1])
    >>> budget = ermopt.Linear([5, 5, 5, 5], at_most=10)
    >>> ermopt.solve(ermopt.ICERM(sample, ["understate"], constraints=[budget])).objective
    0.25
    """

    amounts: Any
    _: KW_ONLY
    at_least: float | None = None
    at_most: float | None = None

    def __post_init__(self) -> None:
        self._check_limits("at_least", "at_most", least=-1e200, most=inf)

    @staticmethod
    def _numbers(given: Any) -> Array:
        column = given if isinstance(given, Column) else Column.of(given, "amounts")
        amounts = column.numeric("give each row an amount")
        column.refuse(np.isnan(amounts), "is not an amount; fill it in.")
        return amounts

    def statement(self) -> dict[str, Any]:
        amounts = self.amounts if isinstance(self.amounts, str) else self._numbers(self.amounts)
        return super().statement() | {"kind": "linear", "amounts": amounts}

    def for_share(self, share: float) -> Linear:
        least, most = (
            None if end is None else end * share for end in (self.at_least, self.at_most)
        )
        return replace(self, at_least=least, at_most=most)

    def limits(self, sample: Sample) -> list[Limit]:
        given = sample.X[self.amounts] if isinstance(self.amounts, str) else self.amounts
        if len(amounts := self._numbers(given)) != len(sample):
            raise InputError(
                f"X has {len(sample)} rows and amounts has {len(amounts)}; match them."
            )
        sample.refuse_misaligned(amounts=given)
        return _on_a_sum("total amount", sample.weights * amounts, self.at_least, self.at_most)
