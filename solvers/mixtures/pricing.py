"""The two families of pricer: those for gamma alone, and those for any limits."""

from abc import abstractmethod
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from ermopt.formulations.certificates.lagrangian import Evidence
from ermopt.formulations.classifiers.classifier import Classifier
from ermopt.formulations.evidence import Certificate
from ermopt.formulations.problems.candidates import Candidates, Prices
from ermopt.formulations.problems.restrictions import Restrictions
from ermopt.instances.arrays import Array
from ermopt.solvers.interface import Clock
from ermopt.solvers.mixtures.generation import Column, Mix, Pricer

_MOST_COLUMNS = 2000
ROUNDING = 1e-12  # a rule that is cheaper by a smaller share than this is no cheaper


class GammaPricer(Pricer):
    """A pricer under gamma alone, where the best rules for all prices lie on one hull."""

    @abstractmethod
    def evidence(self) -> Evidence:
        """Return what lets a checker bound the class at any prices."""

    def complete(self) -> None:
        """Find the best rules for every price."""

    def widened(self, mix: Mix) -> Mix:
        """Make every rule that it knows a candidate, and return a mix in those terms."""
        return mix

    def seek(self, gamma: float) -> None:
        """Look for single rules that meet gamma."""
        self.complete()


class LimitPricer(Pricer):
    """A pricer under any limits. The rules that it has found serve again when those change."""

    restrictions: Restrictions

    @abstractmethod
    def restrict(self, restrictions: Restrictions) -> None:
        """Measure the rules found against these limits from now on."""

    @abstractmethod
    def proof(self, prices: Prices) -> Certificate:
        """Bound what every rule of the class costs at some prices."""

    @abstractmethod
    def column(self, place: int) -> Column:
        """Return one of the `candidates`."""

    @abstractmethod
    def best_single(self, restrictions: Restrictions) -> Column | None:
        """Return the most accurate rule known that keeps to every limit itself."""

    def best_prices(self, last: Prices) -> Prices:
        """Return the prices tried that bound best. Unless it was cut short, those are the last."""
        return last

    def in_weights(self, prices: Prices) -> Array:
        """Return prices in the units of the sample's weights, as certificates hold them."""
        return np.asarray(prices.duals * self.restrictions.problem.sample.total)


class Lagrangian(NamedTuple):
    """Errors, if they count, plus each row's excess at its price, in the units of the weights."""

    restrictions: Restrictions
    duals: Array
    with_errors: bool

    def of(self, sums: Array) -> Array:
        """Return its value for some rules."""
        return self.restrictions.lagrangian(sums, self.duals, self.with_errors)


class PoolPricer(LimitPricer):
    """For a class that is too large to list: keeps the outcomes of the rules found so far."""

    def __init__(self, restrictions: Restrictions, clock: Clock) -> None:
        self.problem = restrictions.problem
        self._deadline = clock
        self.columns: list[Column] = []
        self._seen: set[bytes] = set()
        self.restrict(restrictions)

    @abstractmethod
    def _look_for_cheapest(self, lagrangian: Lagrangian) -> None:
        """`add` rules of least Lagrangian."""

    def restrict(self, restrictions: Restrictions) -> None:
        self.restrictions, self.cut_short = restrictions, False
        self._best: tuple[float, Prices] | None = None
        self.sums = np.empty((restrictions.amounts.shape[0], 0))
        self._measure(self.columns)

    def add(self, columns: Iterable[Column]) -> None:
        """Keep those that are new."""
        count = len(self.columns)
        for column in columns:
            if (key := np.packbits(column.outcomes).tobytes()) not in self._seen:
                self._seen.add(key)
                self.columns.append(column)
        self._measure(self.columns[count:])

    def _measure(self, new: Sequence[Column]) -> None:
        if new:
            outcomes = [column.outcomes for column in new]
            self.sums = np.hstack([self.sums, self.restrictions.sums(outcomes)])
            self.candidates = Candidates.of_sums(self.restrictions, self.sums, self._rule)

    def _rule(self, place: int) -> Classifier:
        return self.columns[place].rule()

    def column(self, place: int) -> Column:
        return self.columns[place]

    def lagrangian(self, prices: Prices) -> Lagrangian:
        """Return what rules cost at some prices."""
        return Lagrangian(self.restrictions, self.in_weights(prices), prices.with_errors)

    def improve(self, prices: Prices) -> bool:
        if not (prices.with_errors or prices.duals.any()):
            return False
        lagrangian = self.lagrangian(prices)
        before = lagrangian.of(self.sums).min()
        self._look_for_cheapest(lagrangian)
        least = lagrangian.of(self.sums).min()
        if self._best is None or least > self._best[0]:
            self._best = least, prices
        size = abs(before) + lagrangian.duals @ np.abs(self.restrictions.rows.limits)
        if least >= before - ROUNDING * size:
            return False
        self.cut_short = self._deadline.left <= 0 or len(self.columns) > _MOST_COLUMNS
        return not self.cut_short

    def best_prices(self, last: Prices) -> Prices:
        # Where the index is followed by tangents, only the last prices have been searched well.
        if not self.cut_short or self._best is None or self.restrictions.nonlinear:
            return last
        return self._best[1]

    def best_single(self, restrictions: Restrictions) -> Column | None:
        meeting = (each for each in self.columns if restrictions.met_by(each.outcomes))
        return min(meeting, key=lambda each: self.problem.errors(each.outcomes), default=None)
