"""Solving a program that a user has changed, and checking the rule that comes of it."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from math import inf
from typing import Any, Literal

from ermopt.formulations.certificates.verification import conclude
from ermopt.formulations.classifiers.classifier import Classifier
from ermopt.formulations.classifiers.mixture import Mixture
from ermopt.formulations.describe import Described
from ermopt.formulations.problems.problem import Problem
from ermopt.formulations.problems.require import require_problem
from ermopt.formulations.problems.solution import Answer, Solution, Status
from ermopt.formulations.programs.program import Program, Residuals, row_scales
from ermopt.formulations.settings import number
from ermopt.instances.arrays import Array
from ermopt.instances.errors import InputError
from ermopt.solvers.interface import QP_CURE, Backend, Clock, Result
from ermopt.solvers.registry import find
from ermopt.solvers.solve import grace, solve_or_stop
from ermopt.solvers.worker import in_worker

_TOLERANCE = 1e-6


@dataclass(frozen=True, eq=False, repr=False)
class ProgramResult(Described):
    """A solved program, in its own units. Its figures are recomputed outside the solver.

    Attributes
    ----------
    status : {"optimal", "feasible", "approximate", "infeasible", "unknown"}
    x : ndarray or None
    duals : ndarray or None
        For an LP, d(objective)/d(limit) by row, on every back end. So a <= row's is not positive.
    objective : float or None
    bound : float
        For an LP, what the duals prove. For a MILP, the bound that the solver states.
    proof : {"checked", "solver"}
        Whether `bound`, or the status ``infeasible``, is the solver's word.
    residuals : Residuals or None
        ``primal``, and for an LP ``dual`` and ``complementarity``.
    """

    status: Status
    x: Array | None
    duals: Array | None
    objective: float | None
    bound: float
    proof: Literal["checked", "solver"]
    residuals: Residuals | None
    solver: str
    claim: str

    def summary(self) -> dict[str, Any]:
        """Return the fields, without the vectors."""
        fields = {name: value for name, value in vars(self).items() if name not in ("x", "duals")}
        return fields | {"residuals": self.residuals and self.residuals._asdict()}

    def lines(self) -> list[tuple[str, str]]:
        word = self.proof == "solver"
        unproved = word and self.status in ("optimal", "infeasible")
        rows = [("status", f"{self.status} on the solver's word" if unproved else self.status)]
        if self.objective is not None and self.residuals is not None:
            known = [(k, v) for k, v in self.residuals._asdict().items() if v is not None]
            source = "the solver's word" if word else "checked"
            rows += [
                ("objective", f"{self.objective:.10g}"),
                ("bound", f"{self.bound:.10g} ({source})"),
                ("residuals", ", ".join(f"{name} {value:.2g}" for name, value in known)),
            ]
        return [*rows, ("solver", f"{self.solver}, {self.claim}")]


def solve_program(
    program: Program, solver: str = "auto", time_limit: float | None = None, **options: Any
) -> ProgramResult:
    """Solve a program on any back end, and recompute its objective, bound and residuals.

    Parameters
    ----------
    program : Program
        Give ``program.relaxed()`` to solve only the relaxation.
    solver : str
        A back end from ``ermopt solvers``; ``auto`` is HiGHS.
    time_limit : float, optional
        Seconds.
    **options
        The back end's own options.

    Returns
    -------
    ProgramResult

    Examples
    --------
    >>> program = ermopt.examples.savings().program()
    >>> result = ermopt.solve_program(program.with_rows(program.outcomes.sum(axis=0), 1))
    >>> result.status, result.objective, result.proof
    ('optimal', 3.0, 'checked')
    """
    if not isinstance(program, Program):
        raise InputError("solve_program takes a program; give it problem.program().")
    clock = Clock(None if time_limit in (None, inf) else number(time_limit, "time_limit"))
    chosen = find("highs" if solver == "auto" else str(solver))
    whole = program.integer.any()
    if chosen.backend is None or chosen.backend.integer < whole:
        kind = "a MILP" if whole else "an LP"
        raise InputError(f"{chosen.name} cannot solve this program; use {kind} solver, as highs.")
    if program.squares is not None and (whole or not chosen.backend.quadratic):
        raise InputError(f"{chosen.name} cannot solve this program; {QP_CURE}.")
    if not chosen.installed():
        raise InputError(f"{chosen.name} is not installed; install it, or use highs.")
    # The worker needs only the numbers; and an added row can make an LP's optimum fractional.
    scales = row_scales(program.matrix)
    numbers = replace(
        program,
        matrix=type(program.matrix)(program.matrix.multiply(scales[:, None])),
        limits=program.limits * scales,
        integral=bool(program.integral and whole),
        outcomes=None,
        decode=None,
        rounded=None,
        certify=None,
    )
    task = partial(_run, replace(chosen.backend, options=options), numbers, clock)
    try:
        (result,) = in_worker(task, clock.left + grace(clock.limit))
    except TimeoutError:
        result = Result("time limit")
    if result.duals is not None:
        result = replace(result, duals=result.duals * scales)
    found = _recomputed(program, result, chosen.name)
    broken = found.x is not None and numbers.violation(found.x) > _TOLERANCE * abs(found.x).max(
        initial=1
    )
    return replace(found, status="approximate") if broken else found


def _run(backend: Backend, program: Program, clock: Clock) -> Iterator[Result]:
    clock.resume()
    whole = program.integer.any()
    yield backend.solve(program, clock.left) if whole else backend.solve_linear(program, clock)


def _recomputed(program: Program, result: Result, solver: str) -> ProgramResult:
    x = result.x
    claim = result.claim
    if claim == "infeasible" and x is None:
        return ProgramResult("infeasible", None, None, None, inf, "solver", None, solver, claim)
    duals = None if program.integer.any() else result.duals
    bound = program.dual_bound(0 * program.limits if duals is None else duals)
    if x is None:
        return ProgramResult("unknown", None, None, None, bound, "checked", None, solver, claim)
    objective = program.value(x)
    residuals = program.residuals(x, duals)
    # In step with the costs, which may all be tiny.
    allowed = _TOLERANCE * max(abs(objective), float(abs(program.costs).max(initial=0)))
    proof: Literal["checked", "solver"] = "checked"
    stated = result.bound if program.integer.any() else None
    if stated is not None and bound < stated <= objective + allowed:
        bound, proof = stated, "solver"
    status: Status = "optimal" if abs(objective - bound) <= allowed else "feasible"
    return ProgramResult(status, x, duals, objective, bound, proof, residuals, solver, claim)


def check_rule(problem: Problem, rule: Classifier, time_limit: float | None = 10.0) -> Solution:
    """Check that a problem allows a rule, and return a solution that can be saved and verified.

    The bound is the problem's own, without any rows that were added to its program. So the gap is
    the most that those rows can have cost.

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
    certificate = solve_or_stop(problem, time_limit=time_limit).certificate
    solution = conclude(problem.for_checker(), Answer(rule, certificate, claim="none"))
    return replace(solution, source=problem, solver="given")
