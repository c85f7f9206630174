"""Pricing any class by its main question: a linear cost is a plain problem on other labels."""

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
from ermopt.formulations.problems.candidates import Prices
from ermopt.formulations.problems.problem import Problem
from ermopt.formulations.problems.restrictions import BY_LABEL, Restrictions
from ermopt.formulations.problems.solution import Answer
from ermopt.instances.arrays import Array
from ermopt.solvers.interface import Clock
from ermopt.solvers.mixtures.generation import Column
from ermopt.solvers.mixtures.pricing import ROUNDING, Lagrangian, PoolPricer

_DESCENT_STEPS, _VALLEYS = 4, 5
_MOST_BAND_SOLVES = 80
_MOST_TRIES = 3  # prices for one band, before it is halved
_NARROWEST = 1e-6  # band of approval rates; also the step for a slope by differences
_FRANK_WOLFE_STEPS = 30
# The share of the time left that one solve may take. It is ample until a solve is cut short; the
# proof is then lost, and more rules are worth more than better ones.
_SHARE_WHILE_EXACT = 0.6
_SHARE_ONCE_OPEN = 1 / 8

type PlainSolver = Callable[[Problem, Clock], Answer]


class _LinearPricer(PoolPricer):
    """Finds the cheapest rule for any linear cost, and follows tangents where the cost is not.

    Parameters
    ----------
    clock, proving : Clock
        The time for generating rules; and that with the time for a proof.
    """

    def __init__(self, restrictions: Restrictions, clock: Clock, proving: Clock) -> None:
        super().__init__(restrictions, clock)
        self._clock = proving
        weights = self.problem.sample.weights
        objective = self.problem.objective
        # The index has several valleys, so rules from strict to lax are tried.
        tilts = [1] if self.problem.fairness is None else [0.3, 1, 3]
        tilted = [objective.approving - tilt * objective.refusing for tilt in tilts]
        for costs in (weights, -weights, *tilted):
            self._keep(self._rule_for(costs))

    @abstractmethod
    def _rule_for(self, costs: Array) -> Classifier:
        """Return a rule of least cost on the rows that it approves."""

    def _keep(self, rule: Classifier) -> bool:
        """Add a rule, and return whether it is new."""
        count = len(self.columns)
        self.add([Column.of(self.problem, rule)])
        return len(self.columns) > count

    def _look_for_cheapest(self, lagrangian: Lagrangian) -> None:
        values = lagrangian.of(self.sums)
        goal = values.min() - ROUNDING * abs(values.min())
        if lagrangian.duals @ self.restrictions.is_nonlinear:
            rates = self.sums[BY_LABEL].sum(axis=0)
            valleys = np.minimum(rates * _VALLEYS, _VALLEYS - 1).astype(int)
            lowest_first = dict.fromkeys(valleys[np.argsort(values)].tolist())
            starts = [self.sums[:, valleys == k] for k in lowest_first]
            steps = _DESCENT_STEPS
        else:
            starts = [self.sums]
            steps = 1
        for near in starts:
            for _ in range(steps):
                slopes = _slopes(lagrangian, _lowest_point(lagrangian, near, self.sums))
                is_new = self._keep(self._rule_for(self.restrictions.amounts.T @ slopes))
                if lagrangian.of(self.sums).min() < goal or self._clock.left <= 0:
                    return
                if not is_new:
                    break
                near = np.hstack([near, self.sums[:, -1:]])


def _slopes(lagrangian: Lagrangian, at: Array) -> Array:
    """Return the Lagrangian's slope in each sum."""
    restrictions = lagrangian.restrictions
    rate = float(np.clip(at[0] + at[1], _NARROWEST, 1 - _NARROWEST))
    gaps = restrictions.gaps(at)
    below, above = (
        restrictions.minorant(
            lagrangian.duals, lagrangian.with_errors, rate - _NARROWEST, high, gaps
        )
        for high in (rate, rate + _NARROWEST)
    )
    # The minorants hold the mean benefit still, so what they differ by is the slope that it adds.
    drift = ((above[0] - below[0]) @ at + above[1] - below[1]) / _NARROWEST
    return in_band(*below, (0.0, 0.0), drift)[0]


def _lowest_point(lagrangian: Lagrangian, near: Array, known: Array) -> Array:
    """Descend from the cheapest rule `near`, within the hull of those known, as Frank and Wolfe do.

    The between-group term is convex, so the tangent that bounds best is not at a vertex.
    """
    at = near[:, lagrangian.of(near).argmin()]
    steps = np.linspace(0, 1, 65) ** 3
    for _ in range(
        _FRANK_WOLFE_STEPS if lagrangian.restrictions.groups and lagrangian.duals[-1] else 0
    ):
        toward = known[:, (_slopes(lagrangian, at) @ known).argmin()]
        trials = at[:, None] + np.outer(toward - at, steps)
        if not (best := lagrangian.of(trials).argmin()):
            break
        at = trials[:, best]
    return np.asarray(at)


class LearnerPricer(_LinearPricer):
    """Fits the learner to whether approving each row pays, weighted by how much."""

    def _rule_for(self, costs: Array) -> Classifier:
        if not costs.any():
            return Constant(False)
        return self.problem.hypotheses.best(self.problem.with_gains(-costs))

    def proof(self, prices: Prices) -> Certificate:
        rules = tuple(column.rule() for column in self.columns)
        return PricedProducts(self.in_weights(prices), prices.with_errors, rules)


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
        self, restrictions: Restrictions, clock: Clock, proving: Clock, solve: PlainSolver
    ) -> None:
        self._solve, self._share = solve, _SHARE_WHILE_EXACT
        super().__init__(restrictions, clock, proving)

    def _answer(self, plain: Problem) -> Answer:
        answer = self._solve(plain, self._clock.share(self._share))
        if answer.claim == "stopped":
            self._share = _SHARE_ONCE_OPEN
        return answer

    def _rule_for(self, costs: Array) -> Classifier:
        rule = self._answer(relabelled(self.problem, costs)[0]).classifier
        assert rule is not None
        return rule

    def proof(self, prices: Prices) -> Certificate:
        """Halve the band of least bound, until that is as high as the cheapest rule known."""
        restrictions = self.restrictions
        lagrangian = self.lagrangian(prices)
        bands = [_OpenBand(0.0, 1.0)]
        gaps = restrictions.gaps(_lowest_point(lagrangian, self.sums, self.sums))
        close = self.problem.tolerance * self.problem.sample.total / 4
        for _ in range(_MOST_BAND_SOLVES if lagrangian.duals @ restrictions.is_nonlinear else 1):
            least = lagrangian.of(self.sums).min()
            worst = min(bands, key=lambda each: each.bound)
            if worst.band is not None:
                if worst.bound >= least - close or self._clock.left <= 0:
                    break
                promised = _best_band_price(lagrangian, worst, gaps, self.sums)[1]
                if worst.tries > _MOST_TRIES or promised - worst.bound < (least - worst.bound) / 2:
                    if worst.high - worst.low < _NARROWEST:
                        break
                    middle = (worst.low + worst.high) / 2
                    bands.append(_OpenBand(middle, worst.high))
                    worst.high = middle
                    worst.bound = -np.inf
                    worst.tries = 0
                    self._try(lagrangian, bands[-1], gaps)
            self._try(lagrangian, worst, gaps)
        proved = sorted((each.band for each in bands if each.band), key=lambda band: band.high)
        return PricedBands(lagrangian.duals, lagrangian.with_errors, tuple(proved))

    def _try(self, lagrangian: Lagrangian, band: _OpenBand, gaps: Array) -> None:
        """Bound a band at the price that looks best, and keep the rule found."""
        restrictions = lagrangian.restrictions
        ends = (band.low, band.high)
        price = _best_band_price(lagrangian, band, gaps, self.sums)[0] if ends != (0, 1) else 0.0
        linear = restrictions.minorant(lagrangian.duals, lagrangian.with_errors, *ends, gaps)
        slopes, constant = in_band(*linear, ends, price)
        plain, unit, floor = relabelled(self.problem, restrictions.amounts.T @ slopes)
        answer = self._answer(plain)
        band.tries = band.tries + 1
        assert answer.classifier is not None and answer.certificate is not None
        errors = answer.certificate.check(plain.for_checker()).value * plain.sample.total
        if (bound := constant + floor + errors * unit) > band.bound:
            band.bound = bound
            band.band = Band(band.high, price, gaps, answer.certificate)
        self._keep(answer.classifier)


def _best_band_price(
    lagrangian: Lagrangian, band: _OpenBand, gaps: Array, known: Array
) -> tuple[float, float]:
    """Return the price that would bound a band best if the rules known were all, and that bound."""
    slopes, constant = lagrangian.restrictions.minorant(
        lagrangian.duals, lagrangian.with_errors, band.low, band.high, gaps
    )
    values = slopes @ known + constant
    rates = known[0] + known[1]
    with np.errstate(all="ignore"):
        crossings = -(values[:, None] - values) / (rates[:, None] - rates)
    useful = (rates[:, None] <= band.high) & (rates >= band.low) & (rates - rates[:, None] > 1e-9)
    trials = np.append(0.0, crossings[useful])
    ends = np.where(trials > 0, band.high, band.low)
    bounds = (values + trials[:, None] * (rates - ends[:, None])).min(axis=1)
    return float(trials[bounds.argmax()]), float(bounds.max())
