"""What each cut-off of a score would come to on a problem's rows."""

from math import inf
from numbers import Integral
from typing import TYPE_CHECKING

import numpy as np

from ermopt.formulations.classifiers.score import ScoreRule
from ermopt.formulations.problems import intervals
from ermopt.formulations.problems.constraints import ROUNDING
from ermopt.formulations.problems.intervals import Approvals
from ermopt.instances.arrays import Array
from ermopt.instances.errors import InputError

if TYPE_CHECKING:  # a problem answers `ScoreRule.cutoffs` by this
    from ermopt.formulations.problems.problem import Problem

MOST_CUTOFFS = 100_000
_NO_MARGIN = 0.5  # the confidence at which an interval is just the figure


def cutoff_columns(problem: Problem, rule: ScoreRule, most: int) -> dict[str, Array]:
    """Return the columns of `ScoreRule.cutoffs`, from one pass over the rows for each."""
    if not isinstance(most, Integral) or not 3 <= most <= MOST_CUTOFFS:
        raise InputError(f"The number of cut-offs is {most!r}; ask for 3 to {MOST_CUTOFFS:,}.")
    sample = problem.sample
    objective = problem.objective
    scores = _scores_once_people_respond(problem, rule)
    cutoffs = _candidates(rule, scores, sample.weights, most)
    passed = np.searchsorted(cutoffs, scores)  # how many cut-offs each score is over

    def approved(amounts: Array) -> Array:
        sums = np.bincount(passed, amounts, len(cutoffs) + 1)
        return np.cumsum(sums[::-1])[-2::-1]

    found = Approvals.by_cutoff(sample, passed, len(cutoffs), intervals.groups_for(problem))
    forgone = np.cumsum(np.bincount(passed, objective.refusing, len(cutoffs) + 1))[:-1]
    columns = {
        "cutoff": cutoffs,
        "approval_rate": intervals.approval_rate(found, _NO_MARGIN).value,
        "bad_rate": intervals.bad_rate(found, _NO_MARGIN).value,
        "cost": (approved(objective.approving) + forgone) / sample.total,
    }
    required, barred = problem.forced
    if problem.is_plain and not len(required) and not len(barred):
        return columns
    meets = cutoffs < scores[required].min(initial=inf)
    meets &= cutoffs >= scores[barred].max(initial=-inf)
    limits = [
        (each, each.interval(found, _NO_MARGIN).value)
        for each in intervals.population_limits(problem)
    ]
    budgets = [
        (each, approved(each.rows.matrix.toarray()[0] * (1 if each.at_most else -1)))
        for each in problem.limits
        if each.interval is None
    ]
    for limit, values in (*limits, *budgets):
        excess = values - limit.limit if limit.at_most else limit.limit - values
        meets &= ~(excess > ROUNDING * abs(limit.limit))  # an undefined rate breaks nothing
        columns[limit.name] = values
    return columns | {"meets_limits": np.where(meets, "yes", "no")}


def _scores_once_people_respond(problem: Problem, rule: ScoreRule) -> Array:
    """Score each person's best report. Whoever is refused at any cut-off gets minus infinity."""
    encoding = rule.encoding
    X = problem.sample.X
    if problem.response is not None and problem.response.actual.same_moves(rule.expects):
        columns = rule.best_reports(encoding.columns(X) + encoding.own_limits(X))
    elif problem.response is None or not rule.ic_violations(problem.relation):
        columns = encoding.columns(X)
    else:
        raise InputError(
            "The rule was fitted under other moves than this problem's; give a problem with its "
            "moves, or evaluate each rule from with_cutoff."
        )
    return np.where(encoding.lacking(columns), -inf, rule.scores(columns))


def _candidates(rule: ScoreRule, scores: Array, weights: Array, most: int) -> Array:
    """Choose a cut-off in each gap between scores; if those are too many, evenly by weight."""
    rows = (weights > 0) & (scores > -inf)
    distinct, which = np.unique(scores[rows], return_inverse=True)
    if not len(distinct):
        return np.array([rule.cutoff])
    if (distinct % 1).any():
        halfway = distinct[:-1] / 2 + distinct[1:] / 2
        above = np.append(np.where(halfway < distinct[1:], halfway, distinct[:-1]), distinct[-1])
    else:
        above = distinct + 0.5
    cutoffs = np.append(distinct[0] - 0.5, above)
    own = np.searchsorted(distinct, rule.cutoff, "right")
    cutoffs[own] = rule.cutoff
    if len(cutoffs) <= most:
        return cutoffs
    refused = np.append(0, np.cumsum(np.bincount(which, weights[rows])))
    even = np.searchsorted(refused, np.linspace(0, refused[-1], most - 1))
    return cutoffs[np.union1d(even, [own])]
