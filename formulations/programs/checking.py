"""From what a solver says of a program to a result, and checking a result again.

Nothing here solves. A point is held to the rows and gives the objective, and duals give the bound.
"""

from dataclasses import replace
from math import inf, isfinite
from typing import NamedTuple

import numpy as np

from ermopt.formulations.evidence import Check, relative_difference
from ermopt.formulations.programs.auxiliary import feasibility
from ermopt.formulations.programs.exact_bound import exact_bound
from ermopt.formulations.programs.program import Program, row_scales
from ermopt.formulations.programs.result import ProgramResult, ProgramStatus
from ermopt.instances.arrays import Array

TOLERANCE = 1e-6  # solvers' own, for rows whose coefficients are near 1
_PRINTING = 1e-7  # of a continuous variable's value, which CBC gives to only eight digits
_LEAST_FALL = 1e-9  # of the terms summed
_RAY_ROUNDING = 1e-12  # of the terms summed
_STATED_ROUNDING = 1e-10
_STATED = ("status", "objective", "checked_bound", "bound", "proof")


class Offer(NamedTuple):
    """What a solver hands back for a program. Nothing in it is believed until it is checked.

    Attributes
    ----------
    bound : float, optional
        The solver's own, which counts only for a MILP.
    infeasible : bool
        Whether it says that there is no point. Any `duals` are then meant to prove that.
    """

    x: Array | None = None
    duals: Array | None = None
    ray: Array | None = None
    bound: float | None = None
    infeasible: bool = False


def conclude_program(program: Program, offer: Offer) -> ProgramResult:
    """Check an offer, and say no more of it than the checks show."""
    nothing = ProgramResult(
        status="unknown",
        x=None,
        duals=offer.duals,
        ray=None,
        objective=None,
        bound=-inf,
        checked_bound=-inf,
        proof="checked",
        residuals=None,
        checks=(),
        fingerprint=program.fingerprint,
    )
    if offer.x is None and offer.infeasible:
        if offer.duals is not None and proves_infeasible(program, offer.duals):
            return replace(nothing, status="infeasible", bound=inf, checked_bound=inf)
        return replace(nothing, status="infeasible", duals=None, bound=inf, proof="solver")
    checked = _checked_bound(program, offer.duals)
    bounded = replace(nothing, bound=checked, checked_bound=checked)
    return bounded if offer.x is None else _with_point(program, offer, offer.x, bounded)


def _with_point(program: Program, offer: Offer, x: Array, found: ProgramResult) -> ProgramResult:
    objective = program.value(x)
    allowed = TOLERANCE * max(abs(objective), _typical_cost(program))
    checked = found.checked_bound
    excess = checked - objective if isfinite(objective) else inf
    checks = [
        Check(
            "point.feasible", "the point meets every row and bound", breach(program, x), TOLERANCE
        ),
        Check("bound.valid", "the bound is no more than the objective", max(excess, 0), allowed),
    ]
    residuals = program.residuals(x, None if program.integer.any() else offer.duals)
    found = replace(found, x=x, objective=objective, residuals=residuals, checks=tuple(checks))
    if not isfinite(objective) or not all(check.holds for check in checks):
        return replace(found, status="approximate")
    if checked == -inf and offer.ray is not None and is_ray(program, offer.ray):
        return replace(found, status="unbounded", objective=-inf, ray=offer.ray)
    bound = checked = min(checked, objective)
    word = _solvers_word(program, offer)
    is_credible = word <= objective + allowed  # or else the point itself refutes it
    adds_something = word >= min(checked + allowed, objective - allowed)
    if objective - checked > allowed and is_credible and adds_something:
        bound = min(word, objective)
    status: ProgramStatus = "optimal" if objective - bound <= allowed else "feasible"
    found = replace(found, status=status, bound=bound, checked_bound=checked)
    return replace(found, proof="solver") if bound > checked else found


def _checked_bound(program: Program, duals: Array | None) -> float:
    bound = -inf if duals is None else exact_bound(program, duals)
    return bound if bound > -inf else exact_bound(program, np.zeros(len(program.limits)))


def _solvers_word(program: Program, offer: Offer) -> float:
    """Return a MILP solver's own bound, or what an LP's duals would prove but for rounding."""
    if program.integer.any():
        return -inf if offer.bound is None else offer.bound
    has_infinite_bound = np.isinf(program.lower).any() or np.isinf(program.upper).any()
    if offer.duals is None or not has_infinite_bound:
        return -inf
    return program.dual_bound(offer.duals)


def _typical_cost(program: Program) -> float:
    """Return the median size of a cost, so that neither a penalty nor dust sets the tolerance."""
    sizes = np.abs(program.costs) + (0 if program.squares is None else program.squares)
    return float(np.quantile(sizes[sizes > 0], 0.5, method="lower")) if sizes.any() else 1.0


def breach(program: Program, x: Array) -> float:
    """Return the most by which x breaks a bound, integrality, or a row brought to a size of 1."""
    excess = program.matrix @ x - program.limits
    excess = np.where(program.equal, np.abs(excess), excess)
    misprint = np.where(program.integer, 0, _PRINTING * np.abs(x))
    parts = (
        (excess - abs(program.matrix) @ misprint) * row_scales(program.matrix),
        np.maximum(program.lower - x, x - program.upper) - misprint,
        np.abs(x - np.rint(x))[program.integer],
    )
    worst = np.concatenate(parts).max(initial=0)
    return inf if np.isnan(worst) else float(worst)


def proves_infeasible(program: Program, duals: Array) -> bool:
    """Whether duals prove a positive bound on an objective of 0, as in Farkas's lemma."""
    return exact_bound(feasibility(program), duals) > 0


def is_ray(program: Program, ray: Array) -> bool:
    """Whether the objective falls along a direction that no row, bound or square ends."""
    stopped = (ray > 0) & np.isfinite(program.upper) | (ray < 0) & np.isfinite(program.lower)
    if program.squares is not None:
        stopped |= (ray != 0) & (program.squares > 0)
    # With any other length, a product could overflow or vanish.
    if stopped.any() or np.abs(ray).max(initial=0) != 1 or np.abs(ray[ray != 0]).min() < 1e-100:
        return False
    growth = program.matrix @ ray
    growth = np.where(program.equal, np.abs(growth), growth)
    within_rows = (growth <= _RAY_ROUNDING * (abs(program.matrix) @ np.abs(ray))).all()
    falls = program.costs @ ray < -_LEAST_FALL * (np.abs(program.costs) @ np.abs(ray))
    return bool(within_rows and falls)


def check_result(
    program: Program, result: ProgramResult
) -> tuple[tuple[Check, ...], tuple[str, ...]]:
    """Recompute all that a result states. Return the checks, and what is left unchecked."""
    program.refuse_malformed()
    same = result.fingerprint == program.fingerprint
    checks = [Check.that(same, "problem.same", "the program is the one solved")]
    checks += [check for check in result.checks if check.is_seal]
    height, width = program.matrix.shape
    vectors = (result.x, width), (result.duals, height), (result.ray, width)
    has_stray_ray = result.ray is not None and result.status != "unbounded"
    if has_stray_ray or not all(_fits(vector, size) for vector, size in vectors):
        checks.append(Check.that(False, "answer.fits", "the point and duals fit the program"))
        return tuple(checks), ("everything else, since a check has failed",)

    word = result.bound if result.proof == "solver" else None
    offer = Offer(result.x, result.duals, result.ray, word, result.status == "infeasible")
    with np.errstate(all="ignore"):
        again = conclude_program(program, offer)
    checks += again.checks
    size = _typical_cost(program)
    for name in _STATED:
        difference = relative_difference(getattr(result, name), getattr(again, name), size)
        words = f"the {name.replace('_', ' ')} is as stated"
        checks.append(Check(f"stated.{name}", words, difference, _STATED_ROUNDING))
    pairs = zip(result.residuals or [None] * 3, again.residuals or [None] * 3, strict=True)
    worst = max(relative_difference(stated, found, max(size, 1.0)) for stated, found in pairs)
    checks.append(Check("stated.figures", "the residuals are as stated", worst, TOLERANCE))
    exists = "there is a point, or a proof that there is none"
    checks.append(Check.that(again.has_answer, "answer.exists", exists))

    unchecked = ["the solver's name, claim, reason and times"]
    if again.proof == "solver":
        above = "" if again.checked_bound == -inf else f" above {again.checked_bound:.10g}"
        what = "that it is infeasible" if again.status == "infeasible" else f"the bound{above}"
        unchecked.insert(0, f"{what}, which is the solver's word")
    return tuple(checks), tuple(unchecked)


def _fits(vector: Array | None, size: int) -> bool:
    return vector is None or (np.shape(vector) == (size,) and bool(np.isfinite(vector).all()))
