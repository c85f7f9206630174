"""From a solver's answer to a solution, and checking a solution again. Nothing here solves.

Both rest on two findings. Running the rule gives the objective (`rules.evaluate`), and checking the
certificate gives the bound (`recognition.proved_by`). `conclude` says what follows from the two.
`verify` finds them again for a solution that it does not trust, and compares.
"""

from math import inf, isfinite
from typing import Any

import numpy as np

from ermopt.formulations.certificates.format1_fingerprint import fingerprints, misreadings
from ermopt.formulations.certificates.recognition import has_fixed_columns, proved_by, recognise
from ermopt.formulations.certificates.rules import evaluate, no_draw_decides
from ermopt.formulations.certificates.stated import as_stated, compare
from ermopt.formulations.certificates.verdict import Verification
from ermopt.formulations.classifiers.classifier import Classifier
from ermopt.formulations.classifiers.mixture import Mixture
from ermopt.formulations.classifiers.score import ScoreRule
from ermopt.formulations.evidence import Check, Finding, Work
from ermopt.formulations.problems.fairness import slack
from ermopt.formulations.problems.kinds import Kind
from ermopt.formulations.problems.notes import notes_for
from ermopt.formulations.problems.problem import Problem
from ermopt.formulations.problems.require import require_problem
from ermopt.formulations.problems.solution import (
    FORMAT_1_PREFIX,
    Answer,
    Solution,
    Status,
    rounded_up,
)
from ermopt.formulations.programs.checking import check_result
from ermopt.formulations.programs.program import Program
from ermopt.formulations.programs.result import ProgramResult
from ermopt.formulations.progress import shows_progress
from ermopt.formulations.settings import number
from ermopt.instances.errors import InputError, TooLargeError

MAX_WORK = 1e12
_ROUNDING = 1e-12  # a bound this near to the objective is reported as equal to it
_DRAWN_NOTE = "gamma limits the mean over the draw; the member drawn exceeds it."
# An altered file can name anything: a row or a column that the problem does not have.
_MISFITS = (ValueError, TypeError, LookupError, AttributeError, ArithmeticError)


@shows_progress("checking")
def verify(
    problem: Problem | Program, solution: Solution | ProgramResult, *, max_work: float = MAX_WORK
) -> Verification:
    """Recompute everything that a solution states, from the data and its certificate.

    A branch-and-bound solver's own bound cannot be recomputed. It is only held to be labelled as
    such, and to be no more than the error.

    Parameters
    ----------
    problem : Problem or Program
    solution : Solution or ProgramResult
    max_work : float
        The most steps to spend on a certificate that repeats a search or walks a tree.

    Returns
    -------
    Verification
        The checks, each with its residual; truthy if all hold.

    Examples
    --------
    >>> problem = ermopt.examples.savings()
    >>> checks = ermopt.verify(problem, ermopt.solve(problem))
    >>> bool(checks), checks.checks[0].id
    (True, 'problem.same')
    """
    if isinstance(problem, Program):
        if not isinstance(solution, ProgramResult):
            raise InputError("verify takes a program and then its result; give solve(program).")
        return Verification(*check_result(problem, solution), solution)
    if isinstance(solution, ProgramResult):
        raise InputError("This result is of a program; give verify that program first.")
    require_problem(problem, "verify", graded=True)
    if not isinstance(solution, Solution):
        raise InputError("verify takes a problem and then its solution; give those two.")
    work = Work(inf if max_work == inf else number(max_work, "max_work"))
    problem = problem.for_checker()
    checks = [_same_problem(problem, solution)]
    checks += [check for check in solution.checks if check.is_seal]
    unchecked = ["everything else, since a check has failed"]
    try:
        with np.errstate(all="ignore"), work.counting():
            unchecked = _check_answer(problem, solution, checks) or unchecked
    except TooLargeError as error:
        name = f"checking it stays within the limits: {error}"
        checks.append(Check.that(False, "answer.size", name))
    except _MISFITS:
        name = "the classifier and certificate fit the problem"
        checks.append(Check.that(False, "answer.fits", name))
    if not _all_hold(checks) and _in_format_1(solution):
        checks += _misreading(problem)
    return Verification(tuple(checks), tuple(unchecked), solution)


def _check_answer(problem: Problem, solution: Solution, checks: list[Check]) -> list[str] | None:
    """Add to `checks`, cheapest first. Return what is left unchecked; None if it stops early."""
    rule = solution.classifier
    certificate = solution.certificate

    # 1. The rule is one that the problem can have. If not, it is never run.
    if rule is not None:
        recognised = recognise(problem, rule, _in_format_1(solution))
        checks += recognised
        if not _all_hold(recognised):
            return None

    # 2. Running it gives the objective.
    found = None if rule is None else evaluate(problem, rule)

    # 3. The certificate gives the bound. A search is repeated only if all else holds so far.
    if certificate is not None and certificate.repeats_search:
        so_far = [] if found is None else list(found.checks)
        objective = None if found is None else found.value
        so_far.append(as_stated(problem, "objective", solution.objective, objective))
        if not _all_hold(checks + so_far):
            checks += so_far
            return None
    proved = proved_by(problem, certificate)

    # 4. What follows from the two is what the solution states.
    word = solution.bound if solution.proof == "solver" else None
    again = _solution(problem, Answer(rule, certificate, word), found, proved)
    comparisons, unchecked = compare(problem, solution, again)
    checks += again.checks
    if type(rule) is Mixture and problem.allows_mixtures:
        checks += _who_decides(problem, solution, rule, again)
    checks += comparisons
    checks.append(Check.that(again.status != "unknown", "answer.exists", "there is an answer"))
    unchecked += _unchecked_in_rule(problem, solution)
    return [*unchecked, "the solver's name, claim, reason and times"]


def conclude(problem: Problem, answer: Answer) -> Solution:
    """Check an answer, and say no more of it than the checks show."""
    found = None if answer.classifier is None else evaluate(problem, answer.classifier)
    return _solution(problem, answer, found, proved_by(problem, answer.certificate))


def _solution(problem: Problem, answer: Answer, found: Finding | None, proved: Finding) -> Solution:
    """Say what follows from the finding of a rule, if there is one, and of its certificate."""
    least = problem.least_objective
    checked_bound = proved.value if proved.holds and proved.value > least else least
    bound = checked_bound
    status: Status
    if found is None:
        checks = proved.checks
        status = "infeasible" if checked_bound == inf else "unknown"
    elif not found.holds:
        checks = found.checks + proved.checks
        status = "approximate"
    else:
        excess = checked_bound - found.value
        name = "the bound is no more than the error"
        valid = Check("bound.valid", name, excess, problem.tolerance)
        checks = (*found.checks, *proved.checks, valid)
        if valid.holds and excess >= -_rounding(problem):
            checked_bound = found.value
        bound = checked_bound
        if excess < -problem.tolerance:
            bound = max(bound, _solvers_word(problem, answer.bound, found.value))
        closed = abs(found.value - bound) <= problem.tolerance
        status = "optimal" if closed else "feasible"

    # A figure that was measured on the rule is never replaced by another's word for it.
    figures = {} if found is None else dict(found.figures)
    for key, value in proved.figures.items():
        figures.setdefault(key, value)
    notes = notes_for(problem, figures) + _note_on_the_draw(answer.classifier, figures)
    for key, value in answer.figures.items():
        figures.setdefault(key, value)
    return Solution(
        status=status,
        objective=None if found is None else found.value,
        bound=bound,
        checked_bound=checked_bound,
        proof="solver" if bound > checked_bound else "checked",
        classifier=answer.classifier,
        certificate=answer.certificate,
        checks=checks,
        source=problem,
        claim=answer.claim,
        figures=figures,
        notes=tuple(notes),
        trace=answer.trace,
        blanks=problem.sample.X.columns[0].origin.blanks,
    )


def _solvers_word(problem: Problem, claimed: float | None, objective: float) -> float:
    """Return the bound that may be taken on a solver's word; -inf if there is none."""
    if claimed is None or not isfinite(claimed) or not _needs_branching(problem):
        return -inf
    claimed = rounded_up(claimed, problem.unit)
    if claimed > objective + problem.tolerance:
        return -inf  # an error below it was really achieved, so the solver is wrong
    return objective if claimed > objective - _rounding(problem) else claimed


def _needs_branching(problem: Problem) -> bool:
    """Whether it is one rule under constraints, free IA ERM that is no cut, or scorecards."""
    if problem.constraints:
        return not problem.randomized
    return problem.kind in (Kind.FREE_IA, Kind.SCORECARD)


def _rounding(problem: Problem) -> float:
    return min(_ROUNDING, problem.tolerance)


def _note_on_the_draw(rule: Classifier | None, figures: dict[str, Any]) -> list[str]:
    if not isinstance(rule, Mixture) or not rule.by_draw or "members" not in figures:
        return []
    index = figures["members"][rule.drawn]["index"]
    return [_DRAWN_NOTE] if index > figures["gamma"] + slack(figures["gamma"]) else []


def _who_decides(
    problem: Problem, solution: Solution, mixture: Mixture, again: Solution
) -> list[Check]:
    """Check the parts of a mixture that choose which of its rules decides."""
    checks = []
    # Only format 1 let a draw decide; a learner's solution of that time is a converted pickle.
    may_draw = _in_format_1(solution) or not problem.hypotheses.exact
    if not may_draw and not problem.constraints:  # under constraints, that is checked already
        checks.append(no_draw_decides(mixture))
    if problem.fairness is not None:
        seeded = mixture.draw() is mixture.draw(problem.seed)
        checks.append(Check.that(seeded, "rule.drawn", "the problem's seed draws the member named"))
    if len(mixture.members) == 1 and mixture.single is not None:  # it is shown as that member
        excess = again.figures["best_single_found"] - again.objective
        name = "the rule that decides errs no more than the one member"
        checks.append(Check("rule.shown", name, excess, problem.tolerance))
    return checks


def _unchecked_in_rule(problem: Problem, solution: Solution) -> list[str]:
    rule = solution.classifier
    unchecked = []
    if rule is not None and _in_format_1(solution) and has_fixed_columns(problem):
        unchecked.append("which values of the fixed columns the rule takes as seen")
    if isinstance(rule, Mixture) and len(rule.members) > 1:
        if rule.by_draw:
            unchecked.append("whether the member drawn, which decides, meets the limits itself")
        if problem.fairness is None:  # then the seed is no part of the fingerprint
            unchecked.append("which member the seed draws")
    if isinstance(rule, ScoreRule) and rule.baseline is not None:
        unchecked.append("what the rule records of its sample: bin shares, counts and bad rates")
    return unchecked


def _same_problem(problem: Problem, solution: Solution) -> Check:
    if _in_format_1(solution):
        same = solution.fingerprint in fingerprints(problem)
    else:
        same = solution.fingerprint == problem.fingerprint
    return Check.that(same, "problem.same", "the data and settings are the ones solved")


def _in_format_1(solution: Solution) -> bool:
    return isinstance(solution.source, str) and solution.source.startswith(FORMAT_1_PREFIX)


def _misreading(problem: Problem) -> list[Check]:
    """Explain the failure of an old solution, if its data was then misread."""
    if not (causes := ", ".join(misreadings(problem))):
        return []
    name = f"the data was read as it is now; format 1 misread {causes}, so solve again"
    return [Check.that(False, "problem.misread", name)]


def _all_hold(checks: list[Check]) -> bool:
    return all(check.holds for check in checks)
