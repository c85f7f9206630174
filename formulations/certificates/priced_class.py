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

from ermopt.formulations.certificates.arithmetic import EPSILON, MAX_PRICE
from ermopt.formulations.certificates.recognition import proved_by
from ermopt.formulations.classifiers.classifier import Classifier
from ermopt.formulations.evidence import Certificate, Check, Finding, Work
from ermopt.formulations.problems.listing import Listing
from ermopt.formulations.problems.problem import Problem
from ermopt.formulations.problems.restrictions import BY_LABEL, UNDERFLOW, Restrictions
from ermopt.formulations.stored.schema import FLAG, REAL, REALS, many, record, stored
from ermopt.instances.arrays import EXACT, Array

ONLY_MIXTURES = "no single rule meets every limit"
MAX_BANDS = 1000
_NARROWEST_BAND = 1e-9
_MOST_GAP = 1e3  # as `Restrictions.gaps` gives them; a far tangent would lose its digits
_OPERATIONS = 1e4  # more than those that round in a minorant, besides one for each row
_FINEST_COST = 2**36  # the most units that a row of a relabelled problem weighs


def valid_prices(restrictions: Restrictions, prices: Array, with_errors: bool) -> Check:
    """Check that each row of the limits has a price, and that errors count once or not at all."""
    valid = (
        len(restrictions.limits) > 0
        and prices.shape == restrictions.rows.limits.shape
        and ((prices >= 0) & (prices < MAX_PRICE)).all()
        and with_errors in (False, True)
    )
    return Check.that(valid, "prices.valid", "each constraint has a price of 0 or more")


@dataclass(frozen=True, eq=False)
class _Priced(Certificate):
    prices: Array
    with_errors: bool

    def check(self, problem: Problem) -> Finding:
        restrictions = Restrictions.of(problem)
        valid = valid_prices(restrictions, self.prices, self.with_errors)
        if not valid.holds:
            return Finding(0.0, (valid,))
        least, checks, figures = self._least(problem, restrictions)
        allowance = self.prices @ restrictions.allowance()
        unit = problem.unit * problem.sample.total
        if not self.with_errors and least > allowance:
            least = inf
            figures = {"conflict": restrictions.named(self.prices)}
        elif not self.with_errors or not np.isfinite(least):
            least = inf if "conflict" in figures else 0.0
        elif unit:  # one rule errs by whole units
            least = max(least, ceil((least - allowance) / unit) * unit)
        if least == inf and not problem.hypotheses.exact:
            return Finding(0.0, (valid, *checks))  # a classifier that it did not produce may do
        return Finding(float(least) / problem.sample.total, (valid, *checks), figures)

    @abstractmethod
    def _least(self, problem: Problem, restrictions: Restrictions) -> Finding:
        """Bound the Lagrangian of the class's rules from below, rounding and all."""


@stored("priced_list", prices=REALS, with_errors=FLAG)
@dataclass(frozen=True, eq=False)
class PricedList(_Priced):
    """Says that the checker can list the class. For one rule, it then tries each."""

    @property
    def repeats_search(self) -> bool:
        return True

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

    def suits(self, problem: Problem) -> bool:
        return not problem.hypotheses.exact

    def _listing(self, problem: Problem, restrictions: Restrictions) -> Listing:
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

    @property
    def repeats_search(self) -> bool:
        return any(band.proof.repeats_search for band in self.bands)

    def _least(self, problem: Problem, restrictions: Restrictions) -> Finding:
        name = "the bands cover every approval rate, and each has a valid proof"
        invalid = Finding(-inf, (Check.that(False, "bands.valid", name),))
        ends = [0.0, *(band.high for band in self.bands)]
        if not problem.hypotheses.exact or not self._is_well_formed(restrictions, ends):
            return invalid
        least = inf
        for band, rates in zip(self.bands, pairwise(ends), strict=True):
            value = self._least_in(band, rates, restrictions)
            if value is None:
                return invalid
            least = min(least, value)
        least -= restrictions.rounding(self.prices, self.with_errors)
        return Finding(least, (Check.that(True, "bands.valid", name),))

    def _is_well_formed(self, restrictions: Restrictions, ends: list[float]) -> bool:
        if ends[-1] != 1 or len(self.bands) > MAX_BANDS:
            return False
        groups = 0 if restrictions.groups is None else len(restrictions.groups.names)
        return bool((np.diff(ends) >= _NARROWEST_BAND).all()) and all(
            band.gaps.shape == (groups,)
            and ((band.gaps > -1) & (band.gaps <= _MOST_GAP)).all()
            and abs(band.price) < MAX_PRICE
            for band in self.bands
        )

    def _least_in(
        self, band: Band, rates: tuple[float, float], restrictions: Restrictions
    ) -> float | None:
        """Bound the Lagrangian of the rules in one band; None if its proof is not valid."""
        problem = restrictions.problem
        amounts = restrictions.amounts
        Work.current().spend(amounts.nnz)
        slopes, constant = restrictions.minorant(self.prices, self.with_errors, *rates, band.gaps)
        slopes, constant = in_band(slopes, constant, rates, band.price)
        plain, unit, floor = relabelled(problem, amounts.T @ slopes)
        found = proved_by(plain.for_checker(), band.proof)
        value = constant + floor + found.value * plain.sample.total * unit
        size = abs(constant) + (abs(amounts).T @ np.abs(slopes)).sum()
        value -= (len(problem.sample) + _OPERATIONS) * EPSILON * size
        return float(value) if found.holds and np.isfinite(value) else None


def in_band(
    slopes: Array, constant: float, ends: tuple[float, float], price: float
) -> tuple[Array, float]:
    """Add to a linear function a term that is not positive for approval rates within `ends`."""
    low, high = ends
    on_rate = np.zeros(len(slopes))
    on_rate[BY_LABEL] = price
    return slopes + on_rate, constant - price * (high if price > 0 else low)


def relabelled(problem: Problem, costs: Array) -> tuple[Problem, float, float]:
    """State the least cost of the rows approved as a problem of the same class, with no limits.

    Returns that problem, a unit and a floor: a rule costs at least ``floor + unit * errors``.
    A stored band's proof is about this very problem, so the steps here and in `minorant` are part
    of the format, down to how they round.
    """
    if not np.isfinite(costs).all():
        raise ArithmeticError("a row's cost is not finite")
    counted = problem.sample.weights > 0
    greatest = max(float(np.abs(costs).max()), UNDERFLOW)
    unit = greatest / min(EXACT / 4 / len(costs), _FINEST_COST)
    whole = np.floor(costs / unit)
    whole[counted & (whole == 0)] = -1  # a row without weight would drop out of the class
    return problem.with_gains(-whole), unit, float(np.minimum(whole, 0).sum()) * unit
