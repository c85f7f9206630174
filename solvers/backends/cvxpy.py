"""Programs through CVXPY."""

from collections.abc import Callable
from copy import deepcopy
from typing import Any

import numpy as np

from ermopt.formulations.programs.program import Program
from ermopt.instances.errors import InputError, suggestion
from ermopt.solvers.backends.highs import EXACT_HIGHS, highs_work, own_threads
from ermopt.solvers.backends.shared import EXACT_CLARABEL, blaming_options
from ermopt.solvers.interface import Result
from ermopt.solvers.tally import tally

_DEFAULTS: dict[str, dict[str, Any]] = {
    "HIGHS": EXACT_HIGHS,
    "CLARABEL": EXACT_CLARABEL,
    "GUROBI": {"MIPGap": 0.0},
    "SCIPY": {"scipy_options": {"method": "highs", "mip_rel_gap": 0.0}},
    "CPLEX": {"cplex_params": {"mip.tolerances.mipgap": 0.0, "mip.tolerances.absmipgap": 0.0}},
}
# A solver that is not listed is stopped by ending its process.
_TIME_LIMITS = {"HIGHS": "time_limit", "CLARABEL": "time_limit", "GUROBI": "TimeLimit"}
# CVXPY reads only these options for these solvers, and drops any other without a word.
_OPTIONS = {
    "SCIPY": ("scipy_options",),
    "GLOP": ("parameters_proto", "time_limit_sec"),
    "PDLP": ("parameters_proto", "time_limit_sec"),
}
# Those that take a quadratic objective, as it is or as a cone.
QUADRATIC_ENGINES = frozenset(
    {"CLARABEL", "HIGHS", "OSQP", "SCS", "PIQP", "PROXQP", "GUROBI", "CPLEX", "MOSEK", "XPRESS"}
)
_SHARED_OPTIONS = "verbose", "use_quad_obj"
# Where each MILP solver states its lower bound. One that is not listed proves none.
_BOUNDS: dict[str, Callable[[Any], float]] = {
    "HIGHS": lambda raw: raw["info"].mip_dual_bound,
    "SCIPY": lambda raw: raw["mip_dual_bound"],
    "GUROBI": lambda raw: raw["model"].ObjBound,
    "CPLEX": lambda raw: raw["model"].solution.MIP.get_best_objective(),
    "SCIP": lambda raw: raw["model"].getDualbound(),
}


def cvxpy_solvers() -> dict[str, bool]:
    """Return the solvers that CVXPY finds, and whether each takes integer variables."""
    from cvxpy.reductions.solvers.defines import INSTALLED_MI_SOLVERS, installed_solvers

    return {name: name in INSTALLED_MI_SOLVERS for name in installed_solvers()}


def run_cvxpy(engine: str, program: Program, time_limit: float | None, /, **options: Any) -> Result:
    """Solve with one of CVXPY's solvers; `options` are that solver's own."""
    import cvxpy

    if engine in _OPTIONS:
        known = *_OPTIONS[engine], *_SHARED_OPTIONS
        for name in options.keys() - known:
            raise InputError(f"{engine} has no option {name!r}; {suggestion(name, known)}")
    model = program.to_cvxpy()
    settings = deepcopy(_DEFAULTS.get(engine, {}))
    for name, value in options.items():
        settings[name] = settings.get(name, {}) | value if isinstance(value, dict) else value
    if time_limit is not None and engine in _TIME_LIMITS:
        settings[_TIME_LIMITS[engine]] = time_limit
    try:
        with (
            blaming_options(engine, options),
            own_threads(settings | settings.get("highs_options", {})),
        ):
            # CVXPY's solve() drops the library's own model, which holds CPLEX's bound.
            data, chain, inverse = model.get_problem_data(engine, solver_opts=settings)
            verbose = settings.pop("verbose", tally.verbose)
            raw = chain.solve_via_data(model, data, False, verbose, settings)
        model.unpack_results(raw, chain, inverse)
    except cvxpy.SolverError as error:
        if isinstance(error.__context__, ValueError) and options:  # as OSQP's refusal arrives
            with blaming_options(engine, options):
                raise error.__context__ from None
        return Result(f"error: {error}")
    x = model.variables()[0].value
    work = {"iterations": model.solver_stats.num_iters}
    if engine == "HIGHS":
        work = highs_work(raw["info"])
    if program.integer.any():
        bound = None if x is None or engine not in _BOUNDS else _BOUNDS[engine](raw)
        return Result(model.status, x, bound=bound, **work)
    duals = np.zeros(len(program.limits))
    kinds = [rows for rows in (~program.equal, program.equal) if rows.any()]
    for rows, constraint in zip(kinds[::-1], model.constraints[::-1], strict=False):
        if constraint.dual_value is not None:
            duals[rows] = -constraint.dual_value
    return Result(model.status, x, duals, **work)
