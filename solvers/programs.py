"""Solving a program of the user's own, on any back end."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from math import inf
from time import monotonic
from typing import Any

import numpy as np

from ermopt.formulations.programs.auxiliary import feasibility, least_breach, steepest_ray
from ermopt.formulations.programs.checking import (
    TOLERANCE,
    Offer,
    breach,
    conclude_program,
    is_ray,
    proves_infeasible,
)
from ermopt.formulations.programs.program import Program, row_scales
from ermopt.formulations.programs.result import ProgramResult, ProgramSeconds
from ermopt.formulations.progress import shows_progress
from ermopt.formulations.settings import number
from ermopt.instances.arrays import Array
from ermopt.instances.errors import InputError, SolverCrashed
from ermopt.solvers.backends.highs import run_highs
from ermopt.solvers.interface import QP_CURE, Backend, Clock, Result, Solver
from ermopt.solvers.registry import find
from ermopt.solvers.worker import grace, in_worker

SETTLED = ("optimal", "infeasible", "unbounded")
_RELAXATION_SHARE = 0.5  # of a MILP's time, at most
_RAY_DUST = 1e-12
# Libraries confuse infeasible with unbounded, and few give a proof of either. So HiGHS looks.
_EXAMINER = Backend(run_highs, integer=True)


@shows_progress("solving")
def solve_program(
    program: Program, solver: str = "auto", time_limit: float | None = None, **options: Any
) -> ProgramResult:
    """Solve a program on any back end, and recompute its objective, bound and residuals.

    `solve` does the same when it is given a program.

    Parameters
    ----------
    program : Program
        Give ``program.relaxed()`` to solve only the relaxation.
    solver : str
        A back end from ``ermopt solvers``; ``auto`` is HiGHS.
    time_limit : float, optional
        Seconds, after which the best point so far is returned with a valid bound.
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
    program.refuse_malformed()
    clock = Clock(None if time_limit in (None, inf) else number(time_limit, "time_limit"))
    chosen = choose_for_program(str(solver), program, options)
    task = partial(_offers, _backend(chosen, options), program.bare(), clock)
    offer = Offer()
    claim = "none"
    try:
        # The check is made here, so that no time limit can lose a point that was found.
        for found in in_worker(task, clock.left + grace(clock.limit)):
            offer, claim = found
        reason = "finished" if clock.left > 0 else "time limit"
    except TimeoutError:
        reason = "time limit"
    except SolverCrashed as error:
        reason = f"crashed: {error}"
    solving = monotonic() - clock.start
    return _checked(program, offer, solving, solver=chosen.name, claim=claim, reason=reason)


def checked_results(
    solver: Solver, program: Program, clock: Clock, options: Mapping[str, Any]
) -> Iterator[ProgramResult]:
    """Run a back end here, and check each of its offers."""
    checking = 0.0
    for offer, claim in _offers(_backend(solver, options), program, clock):
        solving = monotonic() - clock.start - checking
        reason = "finished" if clock.left > 0 else "time limit"
        result = _checked(program, offer, solving, solver=solver.name, claim=claim, reason=reason)
        checking += result.seconds.check
        yield replace(result, seconds=ProgramSeconds(solving, checking))


def _checked(program: Program, offer: Offer, solving: float, **words: Any) -> ProgramResult:
    start = monotonic()
    result = replace(conclude_program(program, offer), **words)
    if result.status in SETTLED and result.reason == "time limit":
        result = replace(result, reason="finished")
    return replace(result, seconds=ProgramSeconds(solving, monotonic() - start))


def solver_for_programs(name: str) -> Solver:
    """Look a solver up by name, with HiGHS for ``auto``."""
    return find("highs" if name == "auto" else name)


def why_not(solver: Solver, program: Program) -> str | None:
    """Say what to use instead, if a solver cannot take a program."""
    whole = bool(program.integer.any())
    if program.squares is not None:
        is_able = solver.backend is not None and solver.backend.quadratic and not whole
        return None if is_able else QP_CURE
    if solver.backend is None or solver.backend.integer < whole:
        return f"use {'a MILP' if whole else 'an LP'} solver, as highs"
    may_round = program.integer.all() or (whole and program.integral)
    if not solver.backend.continuous and not may_round:
        return "it would round the continuous variables, so use highs or ortools-scip"
    return None


def choose_for_program(name: str, program: Program, options: Mapping[str, Any]) -> Solver:
    """Find a back end that can take a program with these options."""
    solver = solver_for_programs(name)
    if cure := why_not(solver, program):
        raise InputError(f"{solver.name} cannot solve this program; {cure}.")
    if "formulation" in options:
        raise InputError("A program is one formulation already; leave out formulation.")
    if not solver.installed():
        raise InputError(f"{solver.name} is not installed; install it, or use highs.")
    _backend(solver, options)  # which checks them
    return solver


def _backend(solver: Solver, options: Mapping[str, Any]) -> Backend:
    assert solver.backend is not None
    return replace(solver.backend, options=options)


def _offers(backend: Backend, program: Program, clock: Clock) -> Iterator[tuple[Offer, str]]:
    """Yield ever better offers, each with the solver's claim."""
    clock.resume()
    whole = bool(program.integer.any())
    scales = row_scales(program.matrix)
    scaled = replace(
        program,
        matrix=type(program.matrix)(program.matrix.multiply(scales[:, None])),
        limits=program.limits * scales,
        integral=program.integral and whole,  # `relaxed` leaves it set
    )

    def duals_of(result: Result) -> Array | None:
        if result.duals is None or result.duals.shape != scales.shape:
            return None
        duals = result.duals * scales
        return duals if (np.abs(duals) < 1e200).all() else None

    duals = None
    if whole:  # a MILP's checked bound is its relaxation's
        duals = duals_of(backend.relax(scaled, clock.share(_RELAXATION_SHARE).left))
        yield Offer(duals=duals), "none"
    result = backend.solve(scaled, clock.left)
    x = None if result.x is None else _tidied(program, result.x)
    offer = Offer(x, duals if whole else duals_of(result), bound=result.bound)
    yield offer, result.claim
    if not whole and x is not None and backend.relaxer:
        offer = offer._replace(duals=duals_of(backend.relax(scaled, clock.left)))
        yield offer, result.claim

    has_point = x is not None and breach(program, x) <= TOLERANCE
    # HiGHS can call an unbounded QP optimal, so its claim is not enough.
    has_bound = offer.duals is not None and program.dual_bound(offer.duals) > -inf
    if (has_point and has_bound) or clock.left <= 0:
        return
    if not has_point:
        proof = duals_of(_EXAMINER.solve(least_breach(scaled), clock.left))
        if proof is not None and proves_infeasible(program, proof):
            yield Offer(duals=proof, infeasible=True), result.claim
            return
    # Without a ray, "infeasible or unbounded" can mean only the first.
    says_infeasible = "infeasible" in result.claim
    if (ray := _ray(scaled, clock)) is not None:
        found = _EXAMINER.solve(feasibility(scaled), clock.left)
        if found.x is not None:
            yield Offer(_tidied(program, found.x), ray=ray), result.claim
            return
        says_infeasible = found.claim == "infeasible"
    if says_infeasible and not has_point and clock.left > 0:
        yield Offer(infeasible=True), result.claim


def _tidied(program: Program, x: Array) -> Array:
    """Move a point onto its bounds and onto integers, unless that breaks a row."""
    tidy: Array = np.clip(np.where(program.integer, np.rint(x), x), program.lower, program.upper)
    return tidy + 0.0 if breach(program, tidy) <= TOLERANCE else x


def _ray(program: Program, clock: Clock) -> Array | None:
    """Find a direction in which the objective falls without end, if there is one."""
    directions = steepest_ray(program)
    if (directions.lower == directions.upper).all():
        return None
    found = _EXAMINER.solve(directions, clock.left).x
    if found is None or not (longest := np.abs(found).max()):
        return None
    ray = np.where(np.abs(found) > _RAY_DUST * longest, found / longest, 0.0)
    return ray if is_ray(program, ray) else None
