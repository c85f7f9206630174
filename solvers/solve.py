"""`solve`: run a solver within its limits, and check what it returns."""

from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from math import inf
from time import monotonic
from typing import Any, overload

from ermopt.formulations.certificates.verification import conclude
from ermopt.formulations.classifiers.classifier import Classifier
from ermopt.formulations.evidence import Certificate
from ermopt.formulations.problems.problem import Problem
from ermopt.formulations.problems.require import require_problem
from ermopt.formulations.problems.solution import Answer, Seconds, Solution
from ermopt.formulations.programs.program import Program
from ermopt.formulations.programs.result import ProgramResult
from ermopt.formulations.progress import shows_progress
from ermopt.formulations.settings import number
from ermopt.instances.errors import InputError, SolverCrashed
from ermopt.solvers.fallback import fallback, quick_proof
from ermopt.solvers.interface import Clock, Solver
from ermopt.solvers.interruption import interruption
from ermopt.solvers.programs import solve_program
from ermopt.solvers.registry import choose
from ermopt.solvers.worker import grace, in_worker

INTERRUPTED = "interrupted"


@overload
def solve(
    problem: Problem, solver: str = ..., time_limit: float | None = ..., **options: Any
) -> Solution: ...
@overload
def solve(
    problem: Program, solver: str = ..., time_limit: float | None = ..., **options: Any
) -> ProgramResult: ...
@shows_progress("solving")
def solve(
    problem: Problem | Program,
    solver: str = "auto",
    time_limit: float | None = None,
    *,
    extension: str = "filled",
    **options: Any,
) -> Solution | ProgramResult:
    """Solve a problem, and check the answer outside the solver.

    Parameters
    ----------
    problem : ICERM, IAERM, FairERM, TierERM or AmountERM
        Or a `Program`, for which it returns the `ProgramResult` of `solve_program`.
    solver : str
        A name from ``ermopt solvers``. ``auto`` picks the fastest exact one.
    time_limit : float, optional
        Seconds, after which the best rule so far is returned with a valid bound.
    extension : {"filled", "paper"}
        How an IC rule decides rows that the sample leaves open: by a monotone model, or by
        refusing them all, as Zhang and Conitzer do.
    **options
        The solver's own options.

    Returns
    -------
    Solution
        Ctrl-C ends a search as a time limit does, and `reason` is then ``"interrupted"``.

    Examples
    --------
    >>> ermopt.solve(ermopt.examples.savings(), "highs").objective
    0.25
    """
    if isinstance(problem, Program):
        if extension != "filled":
            raise InputError("A program gives a point and no rule; leave out extension.")
        return solve_program(problem, solver, time_limit, **options)
    require_problem(problem, "solve", graded=True)
    problem.refuse_idle_limits()
    if why := problem.hypotheses.why_unsolvable(problem):
        raise InputError(why)
    if extension not in ("filled", "paper"):
        raise InputError(f'extension is {extension!r}; use "filled" or "paper".')
    clock = Clock(None if time_limit in (None, inf) else number(time_limit, "time_limit"))
    chosen, options = choose(str(solver), problem, options)
    is_search = not (problem.is_cut and problem.is_plain)
    with interruption.on_ctrl_c() if is_search else nullcontext():
        solution, reason = _last_answer(chosen, problem, clock, options)
    cut_short = reason in ("time limit", INTERRUPTED)
    if solution is None or (solution.status == "unknown" and cut_short):
        answer = fallback(problem)
        answer = replace(
            answer,
            certificate=solution.certificate if solution else answer.certificate,
            claim="none",
        )
        solution = replace(
            conclude(problem.for_checker(), answer), seconds=Seconds(0.0, monotonic() - clock.start)
        )
    if solution.status in ("optimal", "infeasible") and reason == "time limit":
        reason = "finished"
    rule = solution.classifier
    if rule is not None and extension == "paper":
        rule = rule.unfilled()
    return replace(solution, classifier=rule, source=problem, solver=chosen.name, reason=reason)


def _last_answer(
    solver: Solver, problem: Problem, clock: Clock, options: dict[str, Any]
) -> tuple[Solution | None, str]:
    """Run a solver until it ends or is ended; return its last answer, and why it stopped."""
    task = partial(checked_answers, solver, problem, clock, options)
    solution, reason = None, "finished"
    try:
        isolated = clock.limited or solver.isolated(problem)
        for solution in in_worker(task, clock.left + grace(clock.limit)) if isolated else task():
            reason = solution.reason
    except TimeoutError:
        reason = "time limit"
    except SolverCrashed as error:
        solution = solution or conclude(problem.for_checker(), Answer(None, claim="none"))
        return solution, f"crashed: {error}"
    return solution, INTERRUPTED if interruption.requested else reason


def solve_or_stop(problem: Problem, *arguments: Any, **options: Any) -> Solution:
    """Solve as one step of a longer task, all of which Ctrl-C should stop."""
    return _uninterrupted(solve(problem, *arguments, **options))


def proof_for(problem: Problem, time_limit: float | None) -> Certificate | None:
    """Return the best certificate to be had in some seconds, for a rule from elsewhere."""
    if problem.hypotheses.why_unsolvable(problem):
        return quick_proof(problem)
    return solve_or_stop(problem, time_limit=time_limit).certificate


def _uninterrupted(solution: Solution) -> Solution:
    if solution.reason == INTERRUPTED:
        raise KeyboardInterrupt
    return solution


def solved_rule(solution: Solution, cure: str) -> Classifier:
    """Return the rule of a run that was not cut off, for code that goes on to rely on it."""
    _uninterrupted(solution)
    if solution.crashed:
        raise SolverCrashed(solution.reason.removeprefix("crashed: "))
    if solution.classifier is None:
        raise InputError(f"No classifier was found (the status is {solution.status}); {cure}.")
    return solution.classifier


def checked_answers(
    solver: Solver, problem: Problem, clock: Clock, options: dict[str, Any]
) -> Iterator[Solution]:
    """Run a solver here, and check each of its answers."""
    clock.resume()
    if (proof := problem.hypotheses.contradiction(problem)) is not None:
        answers = iter([Answer(None, proof, claim="infeasible")])
    else:
        answers = solver.run(problem, clock, **options)
    checking = 0.0
    given = problem.for_checker()
    for answer in answers:
        # A solver may stop a little early, to leave time for the check.
        solved = monotonic()
        in_time = clock.left > 0 and not (clock.limited and answer.claim == "stopped")
        solution = conclude(given, answer)
        solving = max(solved - clock.built_at - checking, 0.0)
        checking += monotonic() - solved
        yield replace(
            solution,
            source="",
            reason="finished" if in_time else "time limit",
            seconds=Seconds(clock.built_at - clock.start, solving, checking),
        )
