"""Programs through OR-Tools' MathOpt."""

from dataclasses import replace
from datetime import timedelta
from typing import Any

import numpy as np

from ermopt.formulations.programs.program import Program
from ermopt.instances.compiled.kernels import CORES
from ermopt.instances.errors import InputError
from ermopt.solvers.interface import Result
from ermopt.solvers.tally import tally


def run_ortools(
    engine: str, program: Program, time_limit: float | None, /, **options: Any
) -> Result:
    """Solve with one of MathOpt's solvers; `options` are fields of its ``SolveParameters``."""
    from ortools.math_opt.python import mathopt

    if engine == "CP_SAT":
        if not program.integral:
            raise InputError("CP-SAT would round this program's continuous variables; use SCIP.")
        program = replace(program, integer=np.ones_like(program.integer))
    whole = engine in ("CP_SAT", "GSCIP")
    exact = {"relative_gap_tolerance": 0.0, "absolute_gap_tolerance": 1e-9} if whole else {}
    limit = None if time_limit is None else timedelta(seconds=time_limit)
    settings = exact | {"enable_output": tally.verbose} | options
    try:
        parameters = mathopt.SolveParameters(time_limit=limit, **settings)
    except TypeError as error:
        raise InputError(f"OR-Tools refused an option ({error}); check {list(options)}.") from None
    parameters.cp_sat.catch_sigint_signal = False
    parameters.cp_sat.mip_wanted_precision = 1e-10  # it rounds fractional costs to integers
    if engine == "CP_SAT":
        workers = options.get("threads") or parameters.cp_sat.num_workers or CORES
        parameters.cp_sat.num_workers = workers
        if workers < 8 and not parameters.cp_sat.subsolvers:
            # Left alone, so few would leave out the searches that prove bounds.
            parameters.cp_sat.subsolvers.extend(["max_lp", "core", "default_lp"][:workers])
            parameters.cp_sat.num_full_subsolvers, parameters.cp_sat.linearization_level = (
                min(workers, 3),
                2,
            )
    criteria = parameters.pdlp.termination_criteria.simple_optimality_criteria
    criteria.eps_optimal_absolute = criteria.eps_optimal_relative = 1e-10
    model = program.to_ortools()
    result = mathopt.solve(model, mathopt.SolverType[engine], params=parameters)
    claim, x, duals = result.termination.reason.name.lower(), None, None
    if result.has_primal_feasible_solution():
        x = np.array(result.variable_values(list(model.variables())))
    if not whole and result.has_dual_feasible_solution():
        duals = np.array(result.dual_values(list(model.linear_constraints())))
    # Stopped before it has a solution, CP-SAT reports a false bound of 0.
    bound = result.termination.objective_bounds.dual_bound if whole and x is not None else None
    done = result.solve_stats
    iterations = done.simplex_iterations + done.barrier_iterations + done.first_order_iterations
    if engine == "CP_SAT":  # MathOpt passes on none of its counts, and leaves them at 0
        return Result(claim, x, duals, bound)
    nodes = done.node_count if program.integer.any() else None
    return Result(claim, x, duals, bound, iterations, nodes)
