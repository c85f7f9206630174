"""Pricing a class that is small enough to list."""

from dataclasses import replace
from math import inf

import numpy as np

from ermopt.formulations.certificates.lagrangian import Evidence, WholeClass
from ermopt.formulations.certificates.priced_class import PricedList
from ermopt.formulations.evidence import Certificate
from ermopt.formulations.problems.candidates import Candidates, Prices, all_candidates
from ermopt.formulations.problems.listing import Listing
from ermopt.formulations.problems.problem import Problem
from ermopt.formulations.problems.restrictions import Restrictions
from ermopt.instances.arrays import Array
from ermopt.solvers.mixtures.generation import Column, Mix
from ermopt.solvers.mixtures.pricing import ROUNDING, GammaPricer, LimitPricer

_MOST_AT_ONCE = 500  # cheaper rules that enter in one round


class ListPricer(GammaPricer, LimitPricer):
    """Every rule is known, and only those that help need be mixed.

    Parameters
    ----------
    most : float
        A list of up to this many rules is mixed whole. A longer one starts from a few.
    """

    def __init__(self, problem: Problem, most: float = inf) -> None:
        self._problem = problem
        self._listed: tuple[Restrictions, Listing] | None = None
        self._places: Array | None = None
        if problem.constraints:
            self.restrict(Restrictions.of(problem))
        else:  # the class may have a quicker way, and no change of gamma changes the result
            self.candidates = self.every = all_candidates(problem)
        if len(self.every) > most:
            self._enter(np.linspace(0, len(self.every) - 1, min(int(most), _MOST_AT_ONCE)))

    def restrict(self, restrictions: Restrictions) -> None:
        self.restrictions = restrictions
        if self._problem.constraints:
            self.every = Candidates.of_sums(restrictions, *self._listing(restrictions))
        self.candidates = self.every if self._places is None else self.every.part(self._places)

    def _listing(self, restrictions: Restrictions) -> Listing:
        """List the class, again if some rows have changed."""
        if self._listed is None or (self._listed[0].amounts != restrictions.amounts).nnz:
            listing = self._problem.hypotheses.listing(self._problem, restrictions.amounts)
            self._listed = restrictions, listing
        return self._listed[1]

    def _enter(self, places: Array) -> None:
        old = np.empty(0, int) if self._places is None else self._places
        self._places = np.append(old, np.setdiff1d(places.astype(int), old))
        self.candidates = self.every.part(self._places)

    def improve(self, prices: Prices) -> bool:
        if self._places is None:
            return False
        values = self.every.lagrangian(prices)
        known = values[self._places].min()
        cheaper = np.flatnonzero(values < known - ROUNDING * abs(known))
        if len(cheaper):
            self._enter(np.append(cheaper[:: 1 + len(cheaper) // _MOST_AT_ONCE], values.argmin()))
        return bool(len(cheaper))

    def widened(self, mix: Mix) -> Mix:
        members = mix.members if self._places is None else self._places[mix.members]
        self._places = None
        self.candidates = self.every
        return replace(mix, members=members)

    def evidence(self) -> Evidence:
        return WholeClass()

    def proof(self, prices: Prices) -> Certificate:
        return PricedList(self.in_weights(prices), prices.with_errors)

    def column(self, place: int) -> Column:
        return Column.of(self._problem, self.candidates.member(place))

    def best_single(self, restrictions: Restrictions) -> Column | None:
        listing = self._listing(restrictions)
        place = restrictions.best_listed(listing)[1]
        return None if place is None else Column.of(self._problem, listing.member(place))
