"""Programs through CVXPY."""

from typing import Any

import numpy as np

from ermopt.formulations.program import Program
from ermopt.instances.errors import InputError
from ermopt.solvers.highs_adapter import EXACT_HIGHS
from ermopt.solvers.interface import Result

_DEFAULTS: dict[str, dict[str, Any]] = {
    "HIGHS": EXACT_HIGHS,
    "CLARABEL": {"tol_gap_abs": 1e-10, "tol_gap_rel": 1e-10, "tol_feas": 1e-10},
    "GUROBI": {"MIPGap": 0.0},
}
# A solver that is not listed is stopped by ending its process.
_TIME_LIMITS = {"HIGHS": "time_limit", "CLARABEL": "time_limit", "GUROBI": "TimeLimit"}


def cvxpy_solvers() -> dict[str, bool]:
    """Return the solvers that CVXPY finds, and whether each takes integer variables."""
    from cvxpy.reductions.solvers.defines import INSTALLED_MI_SOLVERS, installed_solvers

    return {name: name in INSTALLED_MI_SOLVERS for name in installed_solvers()}


def run_cvxpy(engine: str, program: Program, time_limit: float | None, /, **options: Any) -> Result:
    """Solve with one of CVXPY's solvers; `options` are that solver's own."""
    import cvxpy

    model, settings = program.to_cvxpy(), _DEFAULTS.get(engine, {}) | options
    if time_limit is not None and engine in _TIME_LIMITS:
        settings[_TIME_LIMITS[engine]] = time_limit
    try:
        model.solve(solver=engine, **settings)
    except cvxpy.SolverError as error:
        return Result(f"error: {error}")
    except (TypeError, ValueError) as error:
        if not options:
            raise
        raise InputError(f"{engine} refused an option ({error}); check {list(options)}.") from None
    x = model.variables()[0].value
    if program.integer.any():
        bound = getattr(model.solver_stats.extra_stats, "mip_dual_bound", None)
        return Result(model.status, x, bound=bound)
    duals = np.zeros(len(program.limits))
    kinds = [rows for rows in (~program.equal, program.equal) if rows.any()]
    for rows, constraint in zip(kinds, model.constraints[2:], strict=True):
        if constraint.dual_value is not None:
            duals[rows] = -constraint.dual_value
    return Result(model.status, x, duals)
