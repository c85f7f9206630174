"""Checking a rule that came from elsewhere, such as from a program that a user has changed."""

from dataclasses import replace

from ermopt.formulations.certificates.verification import conclude
from ermopt.formulations.classifiers.classifier import Classifier
from ermopt.formulations.classifiers.mixture import Mixture
from ermopt.formulations.problems.problem import Problem
from ermopt.formulations.problems.require import require_problem
from ermopt.formulations.problems.solution import Answer, Solution
from ermopt.instances.errors import InputError
from ermopt.solvers.solve import proof_for


def check_rule(problem: Problem, rule: Classifier, time_limit: float | None = 10.0) -> Solution:
    """Check that a problem allows a rule, and return a solution that can be saved and verified.

    The objective and the bound are the problem's own, whatever was changed in its program. So the
    gap is the most that those changes can have cost.

    Parameters
    ----------
    problem : Problem
    rule : Classifier
        Such as ``program.decode(x)``.
    time_limit : float, optional
        Seconds to spend on the bound.

    Examples
    --------
    >>> problem = ermopt.examples.savings()
    >>> program = problem.program(integer=True)
    >>> x = ermopt.solve_program(program.with_rows(program.outcomes.sum(axis=0), 1)).x
    >>> solution = ermopt.check_rule(problem, program.decode(x))
    >>> solution.verified, solution.objective, solution.bound
    (True, 0.375, 0.25)
    """
    require_problem(problem, "check_rule", graded=True)
    if not isinstance(rule, Classifier):
        raise InputError("check_rule takes a problem and then a rule, such as program.decode(x).")
    if isinstance(rule, Mixture) and not problem.allows_mixtures:
        raise InputError(
            "This problem asks for one rule, and that is a mixture; solve "
            "problem.program(integer=True), or give one member by draw(seed)."
        )
    certificate = proof_for(problem, time_limit)
    solution = conclude(problem.for_checker(), Answer(rule, certificate, claim="none"))
    return replace(solution, source=problem, solver="given")
