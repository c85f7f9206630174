"""`fit`: a rule to deploy, and how far it is from the exact optimum."""

import logging
from dataclasses import replace
from math import inf
from time import monotonic

from ermopt.formulations.certificates.verification import conclude
from ermopt.formulations.classes.free.definition import AllRules
from ermopt.formulations.classes.graded.definition import GradedRules
from ermopt.formulations.classifiers.baseline import Baseline
from ermopt.formulations.classifiers.score import MODELS
from ermopt.formulations.evidence import Certificate
from ermopt.formulations.problems.directions import refuse_undirected
from ermopt.formulations.problems.problem import Problem
from ermopt.formulations.problems.require import require_problem
from ermopt.formulations.problems.solution import Answer, Seconds, Solution
from ermopt.formulations.progress import shows_progress
from ermopt.formulations.settings import number
from ermopt.instances.errors import InputError, TooLargeError, suggestion
from ermopt.instances.reporting.encoding import Encoding
from ermopt.solvers.fallback import quick_proof
from ermopt.solvers.learning.cuts import NO_MARGIN
from ermopt.solvers.learning.graded import graded_solution
from ermopt.solvers.learning.search import Found, NoCutoff, Search
from ermopt.solvers.solve import solve_or_stop

_log = logging.getLogger(__name__)

__all__ = ["DEFAULT_CONFIDENCE", "MAX_COLUMNS", "NoCutoff", "fit", "fit_rule"]

MAX_COLUMNS = 500
_MOST_CONFIDENCE = 0.999999


class _Default(float):
    """A number that the user did not name, and that may therefore be lowered."""


DEFAULT_CONFIDENCE: float = _Default(0.95)


@shows_progress("fitting")
def fit(
    problem: Problem,
    model: str = "auto",
    *,
    confidence: float | None = DEFAULT_CONFIDENCE,
    seed: int = 0,
    solver: str = "auto",
    time_limit: float | None = None,
) -> Solution:
    """Fit a monotone score, and cut it where it costs least while its limits hold on new rows.

    The exact optimum fits noise, and is made of people's records. This rule obeys the same moves,
    holds no record, and does better on new rows. Its bound is the exact problem's, so its gap is
    the most that any allowed rule could gain on the sample.

    Under a `Budget` the score is linear, and is fitted to the best reports that people would make
    to it. No exact optimum is known then, so the bound counts only equal rows with opposite labels.

    Parameters
    ----------
    problem : Problem
        On a table, over all IC rules or all monotone ones; or of tiers or amounts.
    model : {"auto", "linear", "additive", "trees"}
        ``auto`` chooses by cross-validated log loss. ``additive`` is a points table.
    confidence : float or None
        With which each limit, gamma included, holds on the population that the rows came from:
        from 0.5, which just meets it out of fold, to under 1. If the default cannot be kept, the
        greatest that can is used, and the solution says so first; one that you name is never
        lowered. None holds the limits on the sample alone, as a `Linear` one always is.
    seed : int
        Draws the folds.
    solver, time_limit
        As in `solve`, for the bound.

    Returns
    -------
    Solution
        Its classifier is a `ScoreRule`; under a budget, a `LinearRule`. For tiers or amounts it
        has one as its ``score``. Under limits, ``figures["confidence"]`` is the one kept.

    Raises
    ------
    InputError
        If the limits cannot be kept. It gives the nearest that can.

    Examples
    --------
    >>> solution = ermopt.fit(ermopt.examples.loans())
    >>> solution.verified, solution.classifier.predict({"income": [60], "debt": [20]})
    (True, array([1]))
    """
    _check(problem, model, confidence)
    start = monotonic()
    if problem.costly:
        _refuse_solver(solver, time_limit)
        return _fitted(problem, model, confidence, seed, quick_proof(problem), start)
    # Under constraints the bound is the best mixture's, so no search for one rule is needed.
    is_mixed = problem.needs_columns and problem.loss is None
    bounded = replace(problem, randomized=True) if is_mixed else problem
    _log.info("finding the exact bound")
    exact = solve_or_stop(bounded, solver, time_limit)
    if exact.classifier is None or exact.crashed:
        return replace(exact, source=problem)
    if problem.loss is not None:
        return graded_solution(problem, exact, model, seed, confidence)
    solution = _fitted(problem, model, confidence, seed, exact.certificate, start)
    return replace(solution, reason=exact.reason)


def _refuse_solver(solver: str, time_limit: float | None) -> None:
    if solver != "auto":
        raise InputError("Under a budget, fit runs no solver for its bound; leave out solver.")
    if time_limit not in (None, inf):
        number(time_limit, "time_limit")


def _fitted(
    problem: Problem,
    model: str,
    confidence: float | None,
    seed: int,
    certificate: Certificate | None,
    start: float,
) -> Solution:
    """Fit a yes-or-no rule, and check it beside a certificate."""
    found = fit_rule(problem, model, confidence=confidence, seed=seed)
    fitted = monotonic()
    figures: dict[str, object] = {"model": found.rule.model}
    if found.losses:
        figures["held_out_log_loss"] = found.losses
    if found.confidence is not None:
        figures["confidence"] = float(found.confidence)
        if found.confidence != confidence:
            figures["confidence_sought"] = float(DEFAULT_CONFIDENCE)
        if budgets := [limit.name for limit in problem.limits if limit.interval is None]:
            figures["on_sample_only"] = budgets
    answer = Answer(found.rule, certificate, claim="feasible", figures=figures)
    _log.info("checking the rule")
    solution = conclude(problem.for_checker(), answer)
    seconds = Seconds(0.0, fitted - start, monotonic() - fitted)
    return replace(solution, source=problem, solver="fit", seconds=seconds)


def fit_rule(
    problem: Problem,
    model: str = "auto",
    *,
    confidence: float | None = DEFAULT_CONFIDENCE,
    seed: int = 0,
) -> Found:
    """Return `fit`'s rule, without the exact bound or the checks."""
    _check(problem, model, confidence)
    problem.refuse_idle_limits()
    found = Search(problem, model, seed, confidence).run(isinstance(confidence, _Default))
    rule = found.rule
    sample = problem.sample
    baseline = Baseline.of(sample, rule.encoding, rule.score(sample.X))
    return found._replace(rule=replace(rule, baseline=baseline))


def _check(problem: Problem, model: str, confidence: float | None) -> None:
    require_problem(problem, "fit", graded=True)
    if problem.response is None or not isinstance(problem.relation, Encoding):
        raise InputError(
            "fit needs a problem with moves on a table's columns; for others, use solve."
        )
    if not isinstance(problem.hypotheses, AllRules | GradedRules) or problem.response.observed:
        raise InputError(
            "fit chooses among all the rules that the moves allow; leave out the class, or "
            "use solve."
        )
    if len(problem.relation.features) > MAX_COLUMNS:
        raise TooLargeError(f"fit takes up to {MAX_COLUMNS} columns; use fewer.")
    if not problem.costly:
        refuse_undirected(problem.sample, problem.response)
    elif model in ("additive", "trees"):
        raise InputError(
            f"Under a budget, best reports are known only for a linear score; leave out {model!r}."
        )
    if model not in ("auto", *MODELS):
        raise InputError(f"model is {model!r}; {suggestion(str(model), ('auto', *MODELS))}")
    if (
        confidence is not None
        and not NO_MARGIN <= number(confidence, "confidence") <= _MOST_CONFIDENCE
    ):
        raise InputError(
            f"confidence is {confidence!r}; give a chance from 0.5 to {_MOST_CONFIDENCE}, "
            "such as 0.95."
        )
