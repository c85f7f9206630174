"""A score's cut-offs: what each costs, and how near it comes to each limit."""

from dataclasses import dataclass, replace
from functools import cached_property
from math import inf
from typing import NamedTuple

import numpy as np

from ermopt.formulations.classifiers.score import ScoreRule
from ermopt.formulations.problems.constraints import ROUNDING, Limit
from ermopt.formulations.problems.fairness import slack
from ermopt.formulations.problems.intervals import (
    Approvals,
    PopulationLimit,
    groups_for,
    population_limits,
)
from ermopt.formulations.problems.problem import Problem
from ermopt.instances.arrays import Array
from ermopt.instances.sample import Sample
from ermopt.solvers.learning.people import handful

NO_MARGIN = 0.5  # the confidence at which a limit is just met
# Under limits, only so many cut-offs are tried: fewer if there are many pairs of groups.
_MOST_CUTS = 5000
_LEAST_CUTS = 200
_MOST_CELLS = 1_000_000


@dataclass(frozen=True, eq=False)
class Limits:
    """A problem's limits: those about people in general, and the budgets, by their places."""

    problem: Problem
    general: list[PopulationLimit]
    budgets: dict[int, Limit]
    group: Array | None

    @classmethod
    def of(cls, problem: Problem) -> Limits:
        """Sort a problem's limits."""
        budgets = {k: each for k, each in enumerate(problem.limits) if each.interval is None}
        return cls(problem, population_limits(problem), budgets, groups_for(problem))

    @property
    def most_cuts(self) -> float:
        """How many cut-offs to try."""
        if self.problem.is_plain:
            return inf
        groups = 1 if self.group is None else int(self.group.max()) + 1
        return float(np.clip(_MOST_CELLS // groups**2, _LEAST_CUTS, _MOST_CUTS))


class OutOfFold(NamedTuple):
    """Everybody, each scored by a fit that did not see them.

    Attributes
    ----------
    rows : ndarray
        The problem's row for each of `sample`'s.
    ahead : ndarray
        The share of the person's fold that scores higher, with ties counted as half; infinite
        for those whom every rule refuses.
    """

    sample: Sample
    rows: Array
    ahead: Array


class Reach(NamedTuple):
    """For one limit, the value that each cut-off can promise, and whether that keeps it."""

    limit: PopulationLimit | Limit
    values: Array
    kept: Array


class Cuts:
    """The cut-offs between a score's distinct values on the sample, that obey the forced rows.

    Attributes
    ----------
    costs : ndarray
        On the sample, less a constant.
    unseen_costs : ndarray
        The same out of fold, once that has been added.
    useful : ndarray of bool
        Those that cost less than approving nobody.
    """

    def __init__(self, limits: Limits, rule: ScoreRule, reports: list[Array]) -> None:
        self._limits, self.rule = limits, rule
        problem = limits.problem
        eligible = problem.eligible
        scores = np.where(eligible, rule.scores(reports), -inf)
        distinct, which = np.unique(scores[eligible], return_inverse=True)
        forgone = np.append(0, np.cumsum(np.bincount(which, problem.objective.gains[eligible])))
        lows = np.append(-inf, distinct)
        highs = np.append(distinct, inf)
        required, barred = problem.forced
        obedient = highs <= scores[required].min(initial=inf)
        obedient &= lows >= scores[barred].max(initial=-inf)
        tried = np.flatnonzero(obedient)
        if len(tried) > limits.most_cuts:
            spaced = np.linspace(0, len(tried) - 1, int(limits.most_cuts)).round().astype(np.intp)
            tried = np.union1d(tried[spaced], tried[forgone[tried].argmin()])
        self._lows = lows[tried]
        self._highs = highs[tried]
        self.costs = forgone[tried]
        self.useful = self.costs < forgone[-1]
        self._scores = scores
        self._unseen: Approvals | None = None
        self.unseen_costs = self.costs

    def __len__(self) -> int:
        return len(self.costs)

    @cached_property
    def _passed(self) -> Array:
        """How many of the cut-offs approve each row."""
        return np.searchsorted(self._lows, self._scores)

    def _sums(self, amounts: Array, passed: Array) -> Array:
        """Add up the amounts of those whom each cut-off approves."""
        return np.cumsum(np.bincount(passed, amounts, len(self) + 1)[::-1])[-2::-1]

    def add(self, unseen: OutOfFold) -> None:
        """Measure each cut-off out of fold too, where it approves the same share of people."""
        problem = self._limits.problem
        group = self._limits.group
        rows = unseen.rows
        weights = problem.sample.weights
        shares = self._sums(weights, self._passed) / (weights @ problem.eligible)
        passed = np.searchsorted(-shares, -unseen.ahead)
        group = None if group is None else group[rows]
        self._unseen = Approvals.by_cutoff(unseen.sample, passed, len(self), group)
        gains = problem.objective.gains[rows] / weights[rows] * unseen.sample.weights
        self.unseen_costs = -self._sums(gains, passed)

    @cached_property
    def _seen(self) -> Approvals:
        sample = self._limits.problem.sample
        return Approvals.by_cutoff(sample, self._passed, len(self), self._limits.group)

    def reaches(self, confidence: float | None) -> dict[int, Reach]:
        """Measure each limit, by its place: with a margin, or else on the sample alone."""
        found = dict(self._budgets)
        for limit in self._limits.general:
            sign = 1 if limit.at_most else -1
            if confidence is None:
                values = limit.interval(self._seen, NO_MARGIN).value
            else:
                assert self._unseen is not None
                # The rule itself must keep the margin too, since ties can make it differ.
                both = [sign * limit.worst(each, confidence) for each in (self._seen, self._unseen)]
                values = sign * np.maximum(*both)
            broken = sign * (values - limit.limit) > slack(limit.limit) / 2
            found[limit.place] = Reach(limit, values, ~broken)
        return found

    @cached_property
    def _budgets(self) -> dict[int, Reach]:
        found = {}
        for place, limit in self._limits.budgets.items():
            (row,), (most,) = limit.rows.matrix.toarray(), limit.rows.limits
            totals = self._sums(row, self._passed)
            kept = totals - ROUNDING / 2 * self._sums(np.abs(row), self._passed) <= most
            found[place] = Reach(limit, totals if limit.at_most else -totals, kept)
        return found

    def worthwhile(self, confidence: float | None) -> Array:
        """Mark the cut-offs that do not keep a margin merely by approving next to nobody."""
        if confidence is None:
            return np.ones(len(self), bool)
        people = self._limits.problem.sample.people
        approved = self._sums(people, self._passed)
        return np.asarray(approved >= min(handful(people.sum()), approved[self.costs.argmin()]))

    def kept(self, confidence: float | None) -> Array:
        """Mark the cut-offs that keep every limit."""
        kept = self.worthwhile(confidence)
        for reach in self.reaches(confidence).values():
            kept &= reach.kept
        return kept

    def cheapest(self, kept: Array) -> Array:
        """Return those of some cut-offs that cost least on the sample."""
        costs = np.where(kept, self.costs, inf)
        rounding = 1e-12 * np.abs(self._limits.problem.objective.gains).sum()
        return np.flatnonzero(costs <= costs.min() + rounding)

    def rule_at(self, tied: Array, break_even: float) -> ScoreRule:
        """Of some cuts, take the one nearest to where the prediction is `break_even`."""
        ideal = (break_even - self.rule.offset) / self.rule.scale
        best = tied[np.abs(np.clip(ideal, self._lows[tied], self._highs[tied]) - ideal).argmin()]
        low = float(self._lows[best])
        high = float(self._highs[best])
        if self.rule.model != "linear":  # scores are whole, so that none equals the cut-off
            cutoff = np.clip(np.floor(ideal), low, high - 1) + 0.5
        else:
            room = min((high - low) / 4, 1.0)
            cutoff = min(np.clip(ideal, low + room, high - room), np.nextafter(high, -inf))
        return replace(self.rule, cutoff=float(cutoff))
