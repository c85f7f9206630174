"""For column generation: at given prices, which rules of a class are cheapest, and the proof."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from ermopt.formulations.certificates.priced_class import PricedList
from ermopt.formulations.certificates.priced_flow import PricedFlow
from ermopt.formulations.classifiers.classifier import Classifier
from ermopt.formulations.evidence import Certificate
from ermopt.formulations.models.closure import Closure
from ermopt.formulations.problems.listing import Listing
from ermopt.formulations.problems.problem import Problem
from ermopt.formulations.problems.restrictions import Restrictions
from ermopt.formulations.programs.plain import selecting
from ermopt.instances.arrays import Array, mask_of
from ermopt.solvers.interface import Clock
from ermopt.solvers.mincut.routes import fastest_cut


class Column(NamedTuple):
    """A rule's outcome for each row, and the way to make the rule."""

    outcomes: Array
    rule: Callable[[], Classifier]

    @classmethod
    def of(cls, problem: Problem, rule: Classifier) -> Column:
        """Run a rule on a problem's sample."""
        return cls(problem.outcomes(rule), lambda: rule)


class Prices(NamedTuple):
    """Prices on the rows of some restrictions; and whether errors count, or only breaches."""

    restrictions: Restrictions
    rows: Array
    with_errors: bool

    def of(self, sums: Array) -> Array:
        """Return some rules' Lagrangian."""
        return self.restrictions.lagrangian(sums, self.rows, self.with_errors)


class Pricer(ABC):
    """A class of rules, as far as column generation needs to know it.

    Attributes
    ----------
    found : sequence of Column
        The rules that it has come upon while proving.
    """

    found: Sequence[Column] = ()

    @abstractmethod
    def first(self) -> list[Column]:
        """Return rules to start from, the first of which approves as few as it can."""

    @abstractmethod
    def cheapest(self, prices: Prices, known: Array) -> list[Column]:
        """Look for rules of least Lagrangian. `known` has the sums of those found so far."""

    @abstractmethod
    def proof(self, prices: Prices, known: Array) -> Certificate:
        """Bound the Lagrangian of the whole class."""


class CutPricer(Pricer):
    """The upward-closed sets, under linear rows: one minimum cut in whole numbers."""

    def __init__(self, problem: Problem) -> None:
        self.closure = Closure.of(problem)
        order = self.closure.order
        self.to_points = selecting(order.point, problem.eligible, len(order))
        self.sets: dict[bytes, Array] = {}
        self._last: tuple[Prices, PricedFlow] | None = None

    def column(self, accepted: Array) -> Column:
        """Return the column of a set of points, and keep the set by the column's outcomes."""
        outcomes = self.to_points @ accepted > 0
        self.sets[outcomes.tobytes()] = accepted
        return Column(outcomes, cache(partial(self.closure.exact_rule, accepted)))

    def first(self) -> list[Column]:
        order = self.closure.order
        return [self.column(order.above(mask_of(self.closure.required, len(order))))]

    def cheapest(self, prices: Prices, known: Array) -> list[Column]:
        closure, order, weights = self.closure, self.closure.order, self.closure.weights
        costs = prices.restrictions.rows.matrix.T @ prices.rows @ self.to_points
        costs -= weights.net / weights.scale * prices.with_errors
        # A forced point outweighs all others, and the sum of them all must not overflow.
        room = min(2**50, 2**59 // (1 + len(closure.required) + len(closure.barred)))
        unit = float(np.abs(costs).sum() or 1) / room
        net = np.rint(-costs / unit).astype(np.int64)
        net[closure.required], net[closure.barred] = 2 * room, -2 * room
        accepted, flow = fastest_cut(order)(order, net, Clock(), None)
        self._last = prices, PricedFlow(prices.rows, flow.named(order), unit, prices.with_errors)
        return [self.column(accepted)]

    def proof(self, prices: Prices, known: Array) -> Certificate:
        if self._last is None or self._last[0] is not prices:
            self.cheapest(prices, known)
        assert self._last is not None
        return self._last[1]


class ListPricer(Pricer):
    """A class that is small enough to list."""

    def __init__(self, restrictions: Restrictions) -> None:
        self._problem = restrictions.problem
        self._listed_for: Restrictions | None = None
        self._columns: dict[int, Column] = {}
        self.listing(restrictions)

    def listing(self, restrictions: Restrictions) -> Listing:
        """List the class, again if some rows have changed."""
        old = self._listed_for
        if old is not restrictions and (old is None or (old.amounts != restrictions.amounts).nnz):
            self._listing = self._problem.hypotheses.listing(self._problem, restrictions.amounts)
        self._listed_for = restrictions
        return self._listing

    def column(self, place: int) -> Column:
        """Return the column of one rule in the list."""
        if place not in self._columns:
            self._columns[place] = Column.of(self._problem, self._listing.member(place))
        return self._columns[place]

    def first(self) -> list[Column]:
        return [self.column(int(self._listing.sums[:2].sum(axis=0).argmin()))]

    def cheapest(self, prices: Prices, known: Array) -> list[Column]:
        return [self.column(int(prices.of(self.listing(prices.restrictions).sums).argmin()))]

    def proof(self, prices: Prices, known: Array) -> Certificate:
        return PricedList(prices.rows, prices.with_errors)


def outcomes_of(columns: Sequence[Column]) -> list[Array]:
    """Return each column's outcomes."""
    return [column.outcomes for column in columns]
