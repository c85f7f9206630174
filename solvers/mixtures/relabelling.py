"""Pricing a class that cannot be listed: a linear cost is a plain problem on other labels."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ermopt.formulations.certificates.priced_class import (
    Band,
    PricedBands,
    PricedProducts,
    in_band,
    relabelled,
)
from ermopt.formulations.classifiers.classifier import Classifier
from ermopt.formulations.classifiers.constant import Constant
from ermopt.formulations.evidence import Certificate
from ermopt.formulations.problems.problem import Problem
from ermopt.formulations.problems.solution import Answer
from ermopt.instances.arrays import Array
from ermopt.solvers.interface import Clock
from ermopt.solvers.mixtures.pricing import Column, Pricer, Prices

_DESCENT_STEPS, _VALLEYS = 4, 5
_MOST_BAND_SOLVES = 80
# The share of the time left that one solve may take. It is ample until a solve is cut short; the
# proof is then lost, and more rules are worth more than better ones.
_SHARE_WHILE_EXACT, _SHARE_ONCE_OPEN = 0.6, 1 / 8


class _LinearPricer(Pricer):
    """Finds the cheapest rule for any linear cost, and follows tangents where the cost is not."""

    def __init__(self, problem: Problem, clock: Clock) -> None:
        self._problem, self._clock = problem, clock
        self.found: list[Column] = []

    @abstractmethod
    def _rule_for(self, costs: Array) -> Classifier:
        """Return a rule of least cost on the rows that it approves."""

    def _column(self, rule: Classifier) -> Column:
        self.found.append(Column.of(self._problem, rule))
        return self.found[-1]

    def first(self) -> list[Column]:
        weights, objective = self._problem.sample.weights, self._problem.objective
        # The index has several valleys, so rules from strict to lax are tried.
        tilts = [1] if self._problem.fairness is None else [0.3, 1, 3]
        tilted = [objective.approving - tilt * objective.refusing for tilt in tilts]
        return [self._column(self._rule_for(costs)) for costs in (weights, -weights, *tilted)]

    def cheapest(self, prices: Prices, known: Array) -> list[Column]:
        restrictions, columns, least = prices.restrictions, [], prices.of(known).min()
        nonlinear, rates = prices.rows @ restrictions.is_nonlinear, known[0] + known[1]
        valleys = np.minimum(rates * _VALLEYS, _VALLEYS - 1).astype(int) * bool(nonlinear)
        lowest_first = dict.fromkeys(valleys[np.argsort(prices.of(known))].tolist())
        for near in [known[:, valleys == valley] for valley in lowest_first]:
            for _ in range(_DESCENT_STEPS if nonlinear else 1):
                slopes = _slopes(prices, _lowest_point(prices, near, known))
                columns.append(self._column(self._rule_for(restrictions.amounts.T @ slopes)))
                sums = restrictions.sums([columns[-1].outcomes])
                if prices.of(sums)[0] < least - 1e-12 * abs(least) or self._clock.left <= 0:
                    return columns
                if (known == sums).all(axis=0).any():
                    break
                near, known = np.hstack([near, sums]), np.hstack([known, sums])
        return columns


def _slopes(prices: Prices, at: Array) -> Array:
    """Return the Lagrangian's slope in each sum."""
    restrictions, rate = prices.restrictions, float(np.clip(at[0] + at[1], 1e-6, 1 - 1e-6))
    gaps = restrictions.gaps(at)
    below, above = (
        restrictions.minorant(prices.rows, prices.with_errors, rate - 1e-6, high, gaps)
        for high in (rate, rate + 1e-6)
    )
    # The minorants hold the mean benefit still, so what they differ by is the slope that it adds.
    drift = ((above[0] - below[0]) @ at + above[1] - below[1]) / 1e-6
    return in_band(*below, (0.0, 0.0), drift)[0]


def _lowest_point(prices: Prices, near: Array, known: Array) -> Array:
    """Descend from the cheapest rule `near`, within the hull of those known, as Frank and Wolfe do.

    The between-group term is convex, so the tangent that bounds best is not at a vertex.
    """
    at, steps = near[:, prices.of(near).argmin()], np.linspace(0, 1, 65) ** 3
    for _ in range(30 if prices.restrictions.groups and prices.rows[-1] else 0):
        toward = known[:, (_slopes(prices, at) @ known).argmin()]
        trials = at[:, None] + np.outer(toward - at, steps)
        if not (best := prices.of(trials).argmin()):
            break
        at = trials[:, best]
    return np.asarray(at)


class LearnerPricer(_LinearPricer):
    """Fits the learner to whether approving each row pays, weighted by how much."""

    def _rule_for(self, costs: Array) -> Classifier:
        if not costs.any():
            return Constant(False)
        return self._problem.hypotheses.best(self._problem.with_gains(-costs))

    def proof(self, prices: Prices, known: Array) -> Certificate:
        rules = tuple(column.rule() for column in self.found)
        return PricedProducts(prices.rows, prices.with_errors, rules)


@dataclass
class _OpenBand:
    low: float
    high: float
    bound: float = -np.inf
    band: Band | None = None
    tries: int = 0


class PlainPricer(_LinearPricer):
    """Solves the relabelled problem exactly, by the route that `auto` takes for it."""

    def __init__(
        self, problem: Problem, clock: Clock, solve: Callable[[Problem, Clock], Answer]
    ) -> None:
        super().__init__(problem, clock)
        self._solve = solve
        self._share = _SHARE_WHILE_EXACT

    def _answer(self, plain: Problem) -> Answer:
        answer = self._solve(plain, self._clock.share(self._share))
        if answer.claim == "stopped":
            self._share = _SHARE_ONCE_OPEN
        return answer

    def _rule_for(self, costs: Array) -> Classifier:
        rule = self._answer(relabelled(self._problem, costs)[0]).classifier
        assert rule is not None
        return rule

    def proof(self, prices: Prices, known: Array) -> Certificate:
        """Halve the band of least bound, until that is as high as the cheapest rule known."""
        restrictions, bands = prices.restrictions, [_OpenBand(0.0, 1.0)]
        gaps = restrictions.gaps(_lowest_point(prices, known, known))
        close = self._problem.tolerance * self._problem.sample.total / 4
        for _ in range(_MOST_BAND_SOLVES if prices.rows @ restrictions.is_nonlinear else 1):
            least, worst = prices.of(known).min(), min(bands, key=lambda each: each.bound)
            if worst.band is not None:
                if worst.bound >= least - close or self._clock.left <= 0:
                    break
                promised = _best_band_price(prices, worst, gaps, known)[1]
                if worst.tries > 3 or promised - worst.bound < (least - worst.bound) / 2:
                    if worst.high - worst.low < 1e-6:
                        break
                    middle = (worst.low + worst.high) / 2
                    bands.append(_OpenBand(middle, worst.high))
                    worst.high, worst.bound, worst.tries = middle, -np.inf, 0
                    known = self._try(prices, bands[-1], gaps, known)
            known = self._try(prices, worst, gaps, known)
        proved = sorted((each.band for each in bands if each.band), key=lambda band: band.high)
        return PricedBands(prices.rows, prices.with_errors, tuple(proved))

    def _try(self, prices: Prices, band: _OpenBand, gaps: Array, known: Array) -> Array:
        """Bound a band at the price that looks best; return `known` with the rule found."""
        restrictions, ends = prices.restrictions, (band.low, band.high)
        price = _best_band_price(prices, band, gaps, known)[0] if ends != (0, 1) else 0.0
        linear = restrictions.minorant(prices.rows, prices.with_errors, *ends, gaps)
        slopes, constant = in_band(*linear, ends, price)
        plain, unit, floor = relabelled(self._problem, restrictions.amounts.T @ slopes)
        answer, band.tries = self._answer(plain), band.tries + 1
        assert answer.classifier is not None and answer.certificate is not None
        errors = answer.certificate.check(plain.for_checker()).value * plain.sample.total
        if (bound := constant + floor + errors * unit) > band.bound:
            band.bound, band.band = bound, Band(band.high, price, gaps, answer.certificate)
        return np.hstack([known, restrictions.sums([self._column(answer.classifier).outcomes])])


def _best_band_price(
    prices: Prices, band: _OpenBand, gaps: Array, known: Array
) -> tuple[float, float]:
    """Return the price that would bound a band best if the rules known were all, and that bound."""
    slopes, constant = prices.restrictions.minorant(
        prices.rows, prices.with_errors, band.low, band.high, gaps
    )
    values, rates = slopes @ known + constant, known[0] + known[1]
    with np.errstate(all="ignore"):
        crossings = -(values[:, None] - values) / (rates[:, None] - rates)
    useful = (rates[:, None] <= band.high) & (rates >= band.low) & (rates - rates[:, None] > 1e-9)
    trials = np.append(0.0, crossings[useful])
    ends = np.where(trials > 0, band.high, band.low)
    bounds = (values + trials[:, None] * (rates - ends[:, None])).min(axis=1)
    return float(trials[bounds.argmax()]), float(bounds.max())
