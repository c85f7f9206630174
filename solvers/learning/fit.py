"""`fit`: a rule to deploy, and how far it is from the exact optimum."""

from dataclasses import replace
from math import inf
from time import monotonic

import numpy as np

from ermopt.formulations.certificates.verification import conclude
from ermopt.formulations.classes.free.definition import AllRules
from ermopt.formulations.classifiers.score import MODELS, ScoreRule
from ermopt.formulations.problems.constraints import ROUNDING
from ermopt.formulations.problems.directions import refuse_undirected
from ermopt.formulations.problems.fairness import slack
from ermopt.formulations.problems.listing import sums_by_cut
from ermopt.formulations.problems.problem import Problem
from ermopt.formulations.problems.require import require_problem
from ermopt.formulations.problems.response import counted_rows
from ermopt.formulations.problems.restrictions import Restrictions
from ermopt.formulations.problems.solution import Answer, Seconds, Solution
from ermopt.formulations.programs.plain import selecting
from ermopt.instances.arrays import Array
from ermopt.instances.errors import InputError, TooLargeError, suggestion
from ermopt.instances.reporting.encoding import Encoding
from ermopt.instances.sample import Sample
from ermopt.solvers.learning.models import Learning
from ermopt.solvers.learning.priced import NoCutoff, PricedFit, reordering_prices
from ermopt.solvers.solve import solve_or_stop

__all__ = ["MAX_COLUMNS", "NoCutoff", "fit"]

MAX_COLUMNS = 500


def fit(
    problem: Problem,
    model: str = "auto",
    *,
    seed: int = 0,
    solver: str = "auto",
    time_limit: float | None = None,
) -> Solution:
    """Fit a monotone score, and cut it where the problem's objective is least.

    The exact optimum fits noise, and is made of people's records. This rule obeys the same moves,
    holds no record, and does better on new rows. Its bound is the exact problem's, so its gap is
    the most that any allowed rule could gain on the sample.

    Parameters
    ----------
    problem : ICERM, IAERM or FairERM
        On a table, over all IC rules or all monotone ones.
    model : {"auto", "linear", "additive", "trees"}
        ``auto`` chooses by cross-validated log loss. ``additive`` is a points table.
    seed : int
        Draws the folds, and under constraints the starts of a search.
    solver, time_limit
        As in `solve`, for the bound.

    Returns
    -------
    Solution
        Its classifier is a `ScoreRule`.

    Examples
    --------
    >>> solution = ermopt.fit(ermopt.examples.loans())
    >>> solution.verified, solution.classifier.predict({"income": [60], "debt": [20]})
    (True, array([1]))
    """
    require_problem(problem, "fit")
    strategic = _without_index(problem)
    if model not in ("auto", *MODELS):
        raise InputError(f"model is {model!r}; {suggestion(str(model), ('auto', *MODELS))}")
    # Under constraints the bound is the best mixture's, so no search for one rule is needed.
    bounded = replace(problem, randomized=True) if problem.needs_columns else problem
    start, exact = monotonic(), solve_or_stop(bounded, solver, time_limit)
    if exact.classifier is None or exact.crashed:
        return replace(exact, source=problem)
    relation, sample = strategic.relation, problem.sample
    assert isinstance(relation, Encoding)
    encoding = relation.closure() if strategic.compatible_only else relation
    reports = encoding.best_reports(encoding.people(sample.X)).T
    open_ = ~encoding.lacking(reports)
    if not len(rows := np.flatnonzero(open_ & (sample.weights > 0))):
        raise InputError("Every row lacks a required value; fill some in.")
    columns, every = [column[rows] for column in reports], list(reports)

    def learned(y: Array, weights: Array) -> tuple[ScoreRule, dict[str, float]]:
        return Learning(encoding, columns, Sample(rows, y, weights), seed).best(model)

    rule, losses = learned(sample.y[rows], sample.weights[rows])
    prices = reordering_prices(strategic, exact.certificate)

    def cut(score: ScoreRule) -> ScoreRule:
        cutoff = _best_cutoff(problem, strategic, score, score.scores(every), open_)
        return replace(score, cutoff=cutoff)

    if prices is None:
        rule = cut(rule)
    else:
        priced = PricedFit(strategic, prices, every, rows, cut)
        bound = (exact.objective or 0.0) * sample.total
        rule = priced.best(rule, bound, learned, seed, solver, time_limit)
    fitted, figures = monotonic(), {"model": rule.model, "held_out_log_loss": losses}
    solution = conclude(
        problem.for_checker(), Answer(rule, exact.certificate, claim="feasible", figures=figures)
    )
    seconds = Seconds(0.0, fitted - start, monotonic() - fitted)
    return replace(solution, source=problem, solver="fit", reason=exact.reason, seconds=seconds)


def _without_index(problem: Problem) -> Problem:
    """Refuse a problem that `fit` cannot take; else return it without any limit on the index."""
    if problem.response is None or not isinstance(problem.relation, Encoding):
        raise InputError(
            "fit needs a problem with moves on a table's columns; for others, use solve."
        )
    if not isinstance(problem.hypotheses, AllRules) or problem.response.observed:
        raise InputError(
            "fit chooses among all the rules that the moves allow; leave out the class, or "
            "use solve."
        )
    if len(problem.relation.features) > MAX_COLUMNS:
        raise TooLargeError(f"fit takes up to {MAX_COLUMNS} columns; use fewer.")
    refuse_undirected(problem.sample, problem.response)
    return problem if problem.fairness is None else problem.restated(fairness=None)


def _best_cutoff(
    problem: Problem, strategic: Problem, rule: ScoreRule, scores: Array, open_: Array
) -> float:
    """Try every cut between the distinct scores of the rows that are `open_` to approval."""
    sample, (required, barred) = problem.sample, strategic.forced
    rows = (
        open_ if counted_rows(strategic.sample) is None else open_ & counted_rows(strategic.sample)
    )
    distinct, which = np.unique(scores[rows], return_inverse=True)
    by_label = np.bincount(
        2 * which + sample.y[rows], sample.weights[rows], 2 * len(distinct)
    ).reshape(-1, 2)
    below = np.cumsum(np.vstack([[0, 0], by_label]), axis=0)
    p, q = (
        (below[-1, 0] - below[:, 0]) / sample.total,
        (below[:, 1] + sample.weights @ (sample.y & ~open_)) / sample.total,
    )
    lows, highs = np.append(-inf, distinct), np.append(distinct, inf)
    allowed = (highs <= scores[required].min(initial=inf)) & (
        lows >= scores[barred[open_[barred]]].max(initial=-inf)
    )
    if not allowed.any():
        raise NoCutoff("No cut-off of the fitted score obeys the forced rows; use solve.")
    for limit in strategic.limits:
        by_score = limit.rows.matrix[:, np.flatnonzero(rows)] @ selecting(
            which, rows[rows], len(distinct)
        )
        for row, most in zip(by_score.toarray(), limit.rows.limits, strict=True):
            eased = row - ROUNDING / 2 * np.abs(row)
            allowed &= np.append(np.cumsum(eased[::-1])[::-1], 0) <= most
        if not allowed.any():
            raise NoCutoff(
                f"No cut-off of the fitted score has {limit.name}; ease it, or use solve."
            )
    if problem.fairness is not None:
        indices = problem.fair.entropy.of_shares(p, q)
        least = indices[allowed].min()
        if not (
            allowed := allowed & (indices <= problem.fair.gamma + slack(problem.fair.gamma) / 2)
        ).any():
            raise NoCutoff(
                f"No cut-off of the fitted score meets gamma; raise gamma to {least:.10g} or more, "
                "or use solve."
            )
        if (most := problem.fair.between_gamma) is not None:
            fairness = Restrictions.of(problem)
            sums = sums_by_cut(fairness.amounts[:, np.flatnonzero(rows)], which, len(distinct))
            allowed &= fairness.measured(sums)[1][-1] <= most + slack(most) / 2
            if not allowed.any():
                raise NoCutoff("No cut-off of the fitted score meets between_gamma; use solve.")
    objective = problem.objective
    forgone = np.append(0, np.cumsum(np.bincount(which, objective.gains[rows], len(distinct))))
    costs = np.where(allowed, forgone - forgone.min(), inf)
    # Of the cuts that are as good, take the one nearest to where the probabilities would put it.
    ideal = (objective.break_even - rule.offset) / rule.scale
    tied = np.flatnonzero(costs <= costs.min() + 1e-12 * np.abs(objective.gains).sum())
    best = tied[np.abs(np.clip(ideal, lows[tied], highs[tied]) - ideal).argmin()]
    low, high = float(lows[best]), float(highs[best])
    if rule.model != "linear":  # scores are whole, so that none equals the cut-off
        return float(np.clip(np.floor(ideal), low, high - 1) + 0.5)
    room = min((high - low) / 4, 1.0)
    return float(min(np.clip(ideal, low + room, high - room), np.nextafter(high, -inf)))
