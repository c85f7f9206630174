"""Every rule of a small class, with what each adds up to over the rows that it approves."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ermopt.formulations.classifiers.classifier import Classifier
from ermopt.formulations.classifiers.column import ColumnRule
from ermopt.formulations.fair.candidates import Candidates
from ermopt.formulations.fair.groups import Groups
from ermopt.formulations.fair.problem import FairERM
from ermopt.formulations.fair.thresholds import all_thresholds, threshold_at
from ermopt.formulations.hypotheses import Finite, Thresholds
from ermopt.formulations.kinds import Kind
from ermopt.formulations.programs.plain import selecting
from ermopt.formulations.restrictions import Restrictions
from ermopt.formulations.strategic.closure import Closure
from ermopt.formulations.strategic.finite_class import FiniteClass
from ermopt.formulations.strategic.scorecard_class import ScorecardClass
from ermopt.instances.arrays import Array
from ermopt.instances.errors import InputError, TooLargeError

MAX_SUMS = 100_000_000


class Listing(NamedTuple):
    """A column of sums for each rule, and the way to make the rule."""

    sums: Array
    member: Callable[[int], Classifier]

    def best_single(self, restrictions: Restrictions) -> tuple[float, int | None]:
        """Find the most accurate rule that keeps to every limit itself: its errors and place."""
        errors, used = restrictions.measured(self.sums)
        most = restrictions.rows.limits + 2 * restrictions.allowance()
        near = np.flatnonzero((most >= used.T).all(axis=1))
        for k in near[np.argsort(errors[near], kind="stable")].tolist():
            if restrictions.met_by(restrictions.problem.outcomes(self.member(k))):
                return float(errors[k]), k
        return np.inf, None


def list_class(problem: Any, amounts: Any) -> Listing:
    """List a problem's class. `amounts` is a sparse matrix with a column for each sample row."""
    strategic, hypotheses = getattr(problem, "strategic", problem), problem.hypotheses
    if strategic is None and isinstance(hypotheses, Thresholds):
        return _thresholds(problem, amounts)
    if strategic is None and isinstance(hypotheses, Finite):
        rules = [ColumnRule(name) for name in hypotheses.predictions.names]
        sums = [amounts @ (1.0 * problem.outcomes(rule)) for rule in rules]
        return Listing(np.transpose(sums), rules.__getitem__)
    if strategic is not None and strategic.kind is Kind.SCORECARD:
        return list_scorecards(ScorecardClass.of(strategic), strategic.eligible, amounts)
    if strategic is not None and strategic.kind is Kind.FINITE:
        finite = FiniteClass.of(strategic)
        by_type = amounts @ selecting(
            finite.types.of_row, strategic.eligible, len(finite.types.ids)
        )
        outcomes = finite.outcomes[finite.allowed].T
        return Listing(by_type @ (1.0 * outcomes), lambda k: finite.rule(finite.allowed[k]))
    if strategic is None or strategic is problem:
        raise TooLargeError("This class cannot be listed; use the auto solver.")
    closure = Closure.of(strategic)
    by_point = amounts @ selecting(closure.order.point, strategic.eligible, len(closure.order))
    return Listing(*closure.every_rule(by_point.toarray()))


def all_candidates(problem: FairERM) -> Candidates:
    """List a fair problem's class. The IC class can be listed only if it is tiny."""
    if problem.learned:
        raise InputError("A learner's classifiers cannot be listed; use the hull solver.")
    if problem.strategic is None and isinstance(problem.hypotheses, Thresholds):
        return all_thresholds(
            problem, None if problem.between_gamma is None else Groups.of(problem.sample)
        )
    fairness = Restrictions.of(replace(problem, constraints=()) if problem.constraints else problem)
    sums, member = list_class(problem, fairness.amounts[: -fairness.curved])
    errors, used = fairness.measured(np.pad(sums, ((0, fairness.curved), (0, 0))))
    return Candidates(errors / problem.sample.total, used[0], member, *used[1:])


def _refuse_if_many(sums: int, cure: str) -> None:
    if sums > MAX_SUMS:
        raise TooLargeError(
            f"Listing this class takes {sums:,} sums, over the limit of {MAX_SUMS:,}; {cure}."
        )


def _thresholds(problem: Any, amounts: Any) -> Listing:
    distinct, ranks = np.unique(problem.scores.numeric(), return_inverse=True)
    sums = sums_by_cut(amounts, ranks, len(distinct))
    return Listing(sums, lambda k: threshold_at(problem.scores, distinct, k))


def sums_by_cut(amounts: Any, ranks: Array, count: int) -> Array:
    """For k from 0 to `count`, add up the columns of `amounts` whose rank is k or more."""
    _refuse_if_many(count * amounts.shape[0], "round the scores, or merge some groups")
    by_rank = (amounts @ selecting(ranks, ranks >= 0, count + 1)).toarray()
    return np.asarray(np.cumsum(by_rank[:, ::-1], axis=1)[:, ::-1])


def list_scorecards(cards: ScorecardClass, eligible: Array, amounts: Any) -> Listing:
    """List every cut-off of every weight vector."""
    _refuse_if_many(cards.size * amounts.shape[0], "lower max_weight, or use the auto solver")
    by_type = amounts @ selecting(cards.types.of_row, eligible, len(cards.low))
    parts = zip(*cards.every_rule(by_type.toarray()), strict=True)
    places, cutoffs, sums = (np.concatenate(part, axis=-1) for part in parts)

    def member(k: int) -> Classifier:
        return cards.rule(cards.vectors(slice(places[k], places[k] + 1))[0], float(cutoffs[k]))

    return Listing(sums, member)
