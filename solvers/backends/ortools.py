"""Programs through OR-Tools' MathOpt."""

from datetime import timedelta
from typing import Any

import numpy as np

from ermopt.formulations.programs.program import Program
from ermopt.instances.compiled.kernels import CORES
from ermopt.instances.errors import InputError, suggestion
from ermopt.solvers.backends.shared import all_integer, blaming_options
from ermopt.solvers.interface import Result
from ermopt.solvers.tally import tally

_ENUMS = dict.fromkeys(("presolve", "cuts", "heuristics", "scaling"), "Emphasis") | {
    "lp_algorithm": "LPAlgorithm"
}


def run_ortools(
    engine: str, program: Program, time_limit: float | None, /, **options: Any
) -> Result:
    """Solve with one of MathOpt's solvers; `options` are fields of its ``SolveParameters``."""
    from ortools.math_opt.python import mathopt

    if engine == "CP_SAT":
        program = all_integer(program, "CP-SAT")
    whole = engine in ("CP_SAT", "GSCIP")
    model = program.to_ortools()
    with blaming_options(engine, options, RuntimeError):
        parameters = _parameters(engine, whole, time_limit, options)
        try:
            result = mathopt.solve(model, mathopt.SolverType[engine], params=parameters)
        except (AttributeError, RuntimeError) as error:
            # MathOpt rejects SCIP's answer to an unbounded program, and then fails to say so.
            if "[INTERNAL]" not in (cause := str(error.__context__)):
                raise
            return Result(f"error: {cause}")
    claim = result.termination.reason.name.lower()
    x = None
    duals = None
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


def _parameters(engine: str, whole: bool, time_limit: float | None, options: dict[str, Any]) -> Any:
    from ortools.math_opt.python import mathopt

    exact = {"relative_gap_tolerance": 0.0, "absolute_gap_tolerance": 1e-9} if whole else {}
    limit = None if time_limit is None else timedelta(seconds=time_limit)
    settings = exact | {"enable_output": tally.verbose} | options
    for name in options.keys() & _ENUMS.keys():
        if isinstance(word := options[name], str):  # a command line can give only the word
            choices = getattr(mathopt, _ENUMS[name]).__members__
            if word.upper() not in choices:
                cure = suggestion(word, map(str.lower, choices))
                raise InputError(f"{engine} has no {name} called {word!r}; {cure}")
            settings[name] = choices[word.upper()]
    parameters = mathopt.SolveParameters(time_limit=limit, **settings)
    parameters.cp_sat.catch_sigint_signal = False
    parameters.cp_sat.mip_wanted_precision = 1e-10  # it rounds fractional costs to integers
    if engine == "CP_SAT":
        workers = options.get("threads") or parameters.cp_sat.num_workers or CORES
        parameters.cp_sat.num_workers = workers
        if workers < 8 and not parameters.cp_sat.subsolvers:
            # Left alone, so few would leave out the searches that prove bounds.
            parameters.cp_sat.subsolvers.extend(["max_lp", "core", "default_lp"][:workers])
            parameters.cp_sat.num_full_subsolvers = min(workers, 3)
            parameters.cp_sat.linearization_level = 2
    criteria = parameters.pdlp.termination_criteria.simple_optimality_criteria
    criteria.eps_optimal_absolute = criteria.eps_optimal_relative = 1e-10
    return parameters
