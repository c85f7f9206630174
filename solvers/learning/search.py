"""The search for a score and a cut-off that keep a problem's limits."""

import logging
from dataclasses import replace
from decimal import ROUND_CEILING, ROUND_FLOOR, Context
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ermopt.formulations.classifiers.score import ScoreRule
from ermopt.formulations.classifiers.targets import Targets
from ermopt.formulations.problems.problem import Problem
from ermopt.instances.arrays import Array
from ermopt.instances.errors import InputError
from ermopt.instances.sample import Sample
from ermopt.solvers.learning.costly import CostlyLearning
from ermopt.solvers.learning.cuts import NO_MARGIN, Cuts, Limits, OutOfFold, Reach
from ermopt.solvers.learning.models import Learning, Tuned
from ermopt.solvers.learning.people import dealt, merged, rounded
from ermopt.solvers.learning.prices import charges

_log = logging.getLogger(__name__)

# Prices are found on the sample with a points table, so other scores and rows need others.
_MARKUPS = (0.6, 0.85, 1.1, 1.5)
_TILTS = (4.0, 16.0)  # how many times an unfavourable row counts
_MANY_PEOPLE = 8000  # from here, three folds tell as much as five
_DIGITS = 3  # of a limit that is suggested


class NoCutoff(InputError):
    """No cut-off of a fitted score is allowed, though some other rule may be."""


class Candidate(NamedTuple):
    """A score, and the prediction above which approval pays."""

    cuts: Cuts
    break_even: float
    predicts_label: bool


class Found(NamedTuple):
    """A rule, the confidence with which it keeps the limits, and the models' held-out losses."""

    rule: ScoreRule
    confidence: float | None
    losses: dict[str, float]


class Search:
    """Fits scores to a problem's best reports. A `confidence` of None asks for no margin."""

    def __init__(self, problem: Problem, model: str, seed: int, confidence: float | None) -> None:
        self._problem = problem
        self._model = model
        self._seed = seed
        self._limits = Limits.of(problem)
        self._confidence = confidence if self._limits.general else None
        encoding = problem.encoding.closure() if problem.compatible_only else problem.encoding
        people = encoding.columns(problem.sample.X) + encoding.own_limits(problem.sample.X)
        # Under a budget the best reports depend on the rule, so they are found as it is fitted.
        self._reports = people if problem.costly else encoding.best_columns(people)
        rows, everyone = merged(problem.sample, [*self._reports, *self._traits()])
        eligible = problem.eligible[rows]
        if not eligible.any():
            raise InputError("Every row lacks a required value; fill some in.")
        self._every_row, self._everyone = rows, everyone
        self._rows = rows[eligible]
        self._sample = everyone.take(np.flatnonzero(eligible))
        self._eligible = eligible
        self._columns = [column[self._rows] for column in self._reports]
        learner = CostlyLearning if problem.costly else Learning
        self._learning = learner(encoding, self._columns, self._sample, seed)
        self._stakes = problem.objective.stakes[self._rows]
        self._gains = np.where(self._sample.y, self._stakes, -self._stakes)
        self._labels = self._learning.labels()
        self._tuned, self._losses = self._learning.best(self._labels, model)

    def _traits(self) -> list[Array]:
        """Return what, besides their reports, tells people apart."""
        traits = [self._problem.objective.stakes]
        if self._limits.group is not None:
            traits.append(self._limits.group)
        weights = self._problem.sample.weights
        for limit in self._limits.budgets.values():
            traits.append(rounded(limit.rows.matrix.toarray()[0] / np.where(weights, weights, 1)))
        return traits

    def run(self, may_lower: bool) -> Found:
        """Return the best rule at the confidence asked for, or if it `may_lower`, the greatest."""
        confidence = self._confidence
        if not self._keeps(confidence):
            if confidence is None or not may_lower:
                raise NoCutoff(self._refusal(confidence))
            confidence = self._greatest_below(confidence)
        options = []
        for candidate in self._candidates:
            if (kept := candidate.cuts.kept(confidence)).any():
                options.append((candidate, candidate.cuts.cheapest(kept)))
        best, tied = min(options, key=lambda pair: pair[0].cuts.unseen_costs[pair[1]].mean())
        rule = best.cuts.rule_at(tied, best.break_even)
        if not best.predicts_label:
            rule = self._learning.calibrated(rule)
        if rule.model == "additive":
            pairs = zip(rule.terms, rule.encoding.features, self._columns, strict=True)
            terms = (term.tallied(feature, values, self._sample) for term, feature, values in pairs)
            rule = replace(rule, terms=tuple(terms))
        return Found(rule, confidence, self._losses)

    def _keeps(self, confidence: float | None) -> bool:
        return any(each.cuts.kept(confidence).any() for each in self._candidates)

    def _keeps_usefully(self, confidence: float) -> bool:
        return any(
            (each.cuts.kept(confidence) & each.cuts.useful).any() for each in self._candidates
        )

    def _greatest_below(self, asked: float) -> float:
        """Approving nearly everybody keeps parity surely, so prefer a rule that is of some use."""
        if not self._keeps(NO_MARGIN):
            raise NoCutoff(self._refusal(NO_MARGIN))
        keeps = self._keeps_usefully if self._keeps_usefully(NO_MARGIN) else self._keeps
        low = round(100 * NO_MARGIN)
        high = round(100 * asked)
        while high - low > 1:
            middle = (low + high) // 2
            low, high = (middle, high) if keeps(middle / 100) else (low, middle)
        return low / 100

    # The scores

    @cached_property
    def _candidates(self) -> list[Candidate]:
        may_tilt = self._problem.costly and not self._problem.is_plain
        if not (self._may_reorder or may_tilt):
            return self._unpriced
        cuts = min((each.cuts for each in self._unpriced), key=lambda c: c.unseen_costs.min())
        if cuts.kept(self._confidence)[cuts.costs.argmin()]:
            return self._unpriced
        priced = self._priced() if self._may_reorder else []
        return self._unpriced + priced + (self._tilted() if may_tilt else [])

    @property
    def _may_reorder(self) -> bool:
        """Whether the limits could want people in another order than their gains put them."""
        constraints = self._problem.constraints
        if self._limits.budgets or any(each.compares_groups for each in constraints):
            return True
        return bool(constraints) and self._problem.objective.by_row

    @cached_property
    def _unpriced(self) -> list[Candidate]:
        """With a cost for each row, the chance of the label alone no longer says who gains most."""
        objective = self._problem.objective
        learning = self._learning
        found = [self._candidate(self._tuned, self._labels, objective.break_even)]
        if objective.by_row and self._stakes.any():
            for targets in (learning.real(self._gains), learning.labels(self._stakes)):
                found.append(self._candidate(learning.best(targets, self._model)[0], targets))
        if not (found := [each for each in found if len(each.cuts)]):
            raise NoCutoff("No cut-off of the fitted score obeys the forced rows; use solve.")
        return found

    def _priced(self) -> list[Candidate]:
        learning = self._learning
        confidence = self._confidence or NO_MARGIN
        charged = charges(self._problem, learning, self._rows, self._gains, confidence)
        tuned, _ = learning.best(learning.real(self._gains - charged), self._model)
        found = (
            self._candidate(tuned, learning.real(self._gains - markup * charged))
            for markup in _MARKUPS
        )
        return [each for each in found if len(each.cuts)]

    def _tilted(self) -> list[Candidate]:
        """Those who can spend most crowd the top of a score, so a limit may need a warier one."""
        found = []
        for tilt in _TILTS:
            targets = self._learning.labels(np.where(self._sample.y, 1, tilt))
            found.append(self._candidate(self._learning.best(targets, self._model)[0], targets))
        return found

    def _candidate(self, tuned: Tuned, targets: Targets, break_even: float = 0.0) -> Candidate:
        _log.info("fitting the %s model, and comparing its cut-offs", tuned.name)
        rule = tuned.fit(targets, self._sample.people).rule()
        cuts = Cuts(self._limits, rule, self._learning.reports_to(rule, self._reports))
        # Without a margin, limits are met on the sample, so that is where scores are compared.
        compares_freely = self._problem.objective.by_row and not self._may_reorder
        if len(cuts) and (self._confidence is not None or compares_freely):
            cuts.add(self._out_of_fold(tuned, targets))
        return Candidate(cuts, break_even, targets is self._labels)

    @cached_property
    def _folds(self) -> list[Array]:
        parts = 5 if self._sample.effective_size < _MANY_PEOPLE else 3
        return dealt(self._sample, parts, np.random.default_rng([self._seed, 1]))

    @cached_property
    def _unseen(self) -> OutOfFold:
        """The people of each fold in turn, and then those whom every rule refuses."""
        everyone = self._everyone
        eligible = np.flatnonzero(self._eligible)
        others = np.flatnonzero(~self._eligible)
        kinds = np.concatenate([*(eligible[fold > 0] for fold in self._folds), others])
        counts = [*(fold[fold > 0] for fold in self._folds), everyone.people[others]]
        each = everyone.weights[kinds] / everyone.people[kinds]
        sample = Sample(kinds, everyone.y[kinds], each, counts=np.concatenate(counts))
        return OutOfFold(sample, self._every_row[kinds], np.full(len(others), np.inf))

    def _out_of_fold(self, tuned: Tuned, targets: Targets) -> OutOfFold:
        sample = self._sample
        ahead = []
        for fold in self._folds:
            predictions = tuned.fit(targets, sample.people - fold).predictions[fold > 0]
            which = np.unique(-predictions, return_inverse=True)[1]
            mass = np.bincount(which, (fold * sample.weights / sample.people)[fold > 0])
            ahead.append(((np.cumsum(mass) - mass / 2) / mass.sum())[which])
        return self._unseen._replace(ahead=np.concatenate([*ahead, self._unseen.ahead]))

    # When no cut-off will do

    def _refusal(self, confidence: float | None) -> str:
        """Name the limits, and the nearest value of each that can be kept with the others."""
        reaches = self._unpriced[0].cuts.reaches(confidence)
        names = " and ".join(reaches[place].limit.name for place in sorted(reaches))
        cures = [
            f"{reach.limit.quantity} at {'most' if reach.limit.at_most else 'least'} {value:.10g}"
            for place, reach in sorted(reaches.items())
            if (value := self._nearest(place, confidence)) is not None
        ]
        cure = "ease more than one limit"
        if cures:
            cure = f"the nearest limit that can be kept is {', or '.join(cures)}"
        if confidence is None:
            return f"No fitted score has {names} on the sample; {cure}. Or use solve."
        how = "even without a margin"
        if confidence > NO_MARGIN:
            how = f"with a confidence of {confidence:g}"
        return (
            f"No fitted score keeps {names} on new rows, {how}; {cure}. "
            "With no confidence, or with solve, limits hold on the sample alone."
        )

    def _nearest(self, place: int, confidence: float | None) -> float | None:
        """Prices follow the limit, so a value that only a priced score reaches is tried first."""
        sure = _nearest_among(self._unpriced, place, confidence)
        hoped = _nearest_among(self._candidates, place, confidence)
        if hoped is None or hoped == sure:
            return sure
        eased = self._problem.with_limit(place, hoped)
        again = Search(eased, self._model, self._seed, self._confidence)
        return hoped if again._keeps(confidence) else sure


def _nearest_among(
    candidates: list[Candidate], place: int, confidence: float | None
) -> float | None:
    values: list[float] = []
    for candidate in candidates:
        reaches = candidate.cuts.reaches(confidence)
        own: Reach = reaches.pop(place)
        kept = candidate.cuts.worthwhile(confidence) & ~np.isnan(own.values)
        for other in reaches.values():
            kept &= other.kept
        values += own.values[kept].tolist()
    if not values:
        return None
    if own.limit.at_most:
        nearest = min(values)
        rounding = ROUND_CEILING
    else:
        nearest = max(values)
        rounding = ROUND_FLOOR
    return float(Context(_DIGITS, rounding).create_decimal(f"{nearest:.12g}"))
