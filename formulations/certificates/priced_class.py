"""Certificates under side constraints or a limit on the index, for any class.

Each has prices on the rows of the problem's `Restrictions`. No rule or mixture that keeps to
those errs less than the least Lagrangian in the class. Unless `with_errors`, the Lagrangian leaves
out the errors, so a least value above 0 shows that nothing keeps to them.
"""

from abc import abstractmethod
from dataclasses import dataclass
from itertools import pairwise
from math import ceil, inf
from typing import NamedTuple

import numpy as np

from ermopt.formulations.classifiers.classifier import Classifier
from ermopt.formulations.evidence import Certificate, Check, Finding
from ermopt.formulations.problems.listing import Listing
from ermopt.formulations.problems.problem import Problem
from ermopt.formulations.problems.restrictions import UNDERFLOW, Restrictions
from ermopt.formulations.stored.schema import FLAG, REAL, REALS, many, record, stored
from ermopt.instances.arrays import EXACT, Array

ONLY_MIXTURES = "no single rule meets every limit"


@dataclass(frozen=True, eq=False)
class _Priced(Certificate):
    prices: Array
    with_errors: bool

    def check(self, problem: Problem) -> Finding:
        prices = self.prices
        restrictions = Restrictions.of(problem)
        fits = restrictions.limits and prices.shape == restrictions.rows.limits.shape
        signed = fits and ((prices >= 0) & (prices < 1e100)).all()
        valid = Check("prices.valid", "each constraint has a price of 0 or more", float(not signed))
        if not signed:
            return Finding(0.0, (valid,))
        least, checks, figures = self._least(problem, restrictions)
        if not self.with_errors and least > prices @ restrictions.allowance():
            least, figures = inf, {"conflict": restrictions.named(prices)}
        elif not self.with_errors or not abs(least) < inf:
            least = inf if "conflict" in figures else 0.0
        elif unit := problem.unit * problem.sample.total:  # one rule errs by whole units
            least = max(least, ceil((least - prices @ restrictions.allowance()) / unit) * unit)
        if not problem.hypotheses.exact and least == inf:
            least, figures = 0.0, {}  # some classifier that it did not produce may do
        return Finding(float(least) / problem.sample.total, (valid, *checks), figures)

    @abstractmethod
    def _least(self, problem: Problem, restrictions: Restrictions) -> Finding:
        """Bound the Lagrangian of the class's rules from below, rounding and all."""


@stored("priced_list", prices=REALS, with_errors=FLAG)
@dataclass(frozen=True, eq=False)
class PricedList(_Priced):
    """Says that the checker can list the class. For one rule, it then tries each."""

    def _listing(self, problem: Problem, restrictions: Restrictions) -> Listing:
        return problem.hypotheses.listing(problem, restrictions.amounts)

    def _least(self, problem: Problem, restrictions: Restrictions) -> Finding:
        listing = self._listing(problem, restrictions)
        least = float(restrictions.lagrangian(listing.sums, self.prices, self.with_errors).min())
        if problem.randomized or not self.with_errors:
            return Finding(least - restrictions.rounding(self.prices, self.with_errors))
        errors, place = restrictions.best_listed(listing)
        if place is None:
            return Finding(inf, (), {"conflict": ONLY_MIXTURES})
        return Finding(errors - restrictions.rounding(0 * self.prices, True))  # no price is in it


@dataclass(frozen=True, eq=False)
class PricedProducts(PricedList):
    """The same for the classifiers that a learner produced. It covers no others."""

    classifiers: tuple[Classifier, ...]

    def _listing(self, problem: Problem, restrictions: Restrictions) -> Listing:
        if problem.hypotheses.exact:
            raise TypeError("only a learner's class is what was produced")
        outcomes = [problem.outcomes(each) for each in self.classifiers]
        return Listing(restrictions.sums(outcomes), self.classifiers.__getitem__)


@stored("band", high=REAL, price=REAL, gaps=REALS, proof=record(Certificate))
class Band(NamedTuple):
    """The rules whose approval rate is from the last band's `high` to this one's.

    Attributes
    ----------
    price : float
        On the approval rate, for staying in the band; of either sign.
    gaps : ndarray
        Where the between-group term is touched by its tangent.
    proof : Certificate
        For the `relabelled` problem.
    """

    high: float
    price: float
    gaps: Array
    proof: Certificate


@stored("priced_bands", prices=REALS, with_errors=FLAG, bands=many(record(Band)))
@dataclass(frozen=True, eq=False)
class PricedBands(_Priced):
    """In each band the Lagrangian is at least a linear cost, whose least is a plain problem's.

    Without an index, one band is exact.
    """

    bands: tuple[Band, ...]

    @property
    def holds_records(self) -> bool:
        return any(band.proof.holds_records for band in self.bands)

    def _least(self, problem: Problem, restrictions: Restrictions) -> Finding:
        ends = [0.0, *(band.high for band in self.bands)]
        groups = restrictions.gaps(np.zeros(restrictions.amounts.shape[0])).shape
        wrong = ends[-1] != 1 or not (np.diff(ends) >= 1e-9).all() or not problem.hypotheses.exact
        wrong |= any(b.gaps.shape != groups or not (b.gaps > -1).all() for b in self.bands)
        least = inf
        for band, (low, high) in zip(self.bands, pairwise(ends), strict=True):
            if wrong:
                break
            slopes, constant = in_band(
                *restrictions.minorant(self.prices, self.with_errors, low, high, band.gaps),
                (low, high),
                band.price,
            )
            plain, unit, floor = relabelled(problem, restrictions.amounts.T @ slopes)
            found = band.proof.check(plain.for_checker()) if band.proof.suits(plain) else None
            if found is None or not found.holds or not abs(found.value) < inf:
                wrong = True
                break
            size = abs(constant) + (abs(restrictions.amounts).T @ np.abs(slopes)).sum()
            value = constant + floor + found.value * plain.sample.total * unit
            value -= (len(problem.sample) + 1e4) * np.finfo(float).eps * size
            least, wrong = min(least, value), not np.isfinite(value)
        name = "the bands cover every approval rate, and each has a valid proof"
        least -= restrictions.rounding(self.prices, self.with_errors)
        return Finding(least, (Check("bands.valid", name, float(wrong)),))


def in_band(
    slopes: Array, constant: float, ends: tuple[float, float], price: float
) -> tuple[Array, float]:
    """Add to a linear function a term that is not positive for approval rates within `ends`."""
    return slopes + price * (np.arange(len(slopes)) < 2), constant - price * ends[int(price > 0)]


def relabelled(problem: Problem, costs: Array) -> tuple[Problem, float, float]:
    """State the least cost of the rows approved as a problem of the same class, with no limits.

    Returns that problem, a unit and a floor: a rule costs at least ``floor + unit * errors``.
    """
    if not np.isfinite(costs).all():
        raise ArithmeticError("a row's cost is not finite")
    sample, counted = problem.sample, problem.sample.weights > 0
    unit = max(float(np.abs(costs).max()), UNDERFLOW) / min(EXACT / 4 / len(sample), 2**36)
    whole = np.floor(costs / unit)
    whole[counted & (whole == 0)] = -1  # a row without weight would drop out of the class
    return problem.with_gains(-whole), unit, float(np.minimum(whole, 0).sum()) * unit
