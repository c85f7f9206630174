"""Programs through PuLP 3 or 4."""

import shutil
from typing import Any

import numpy as np

from ermopt.formulations.program import Program
from ermopt.formulations.translations import to_pulp
from ermopt.instances.errors import InputError
from ermopt.solvers.interface import Result


def pulp_solvers() -> list[str]:
    """Return the solvers that PuLP finds."""
    import pulp

    return [str(name) for name in pulp.listSolvers(onlyAvailable=True)]


def cbc_path() -> str | None:
    """Find CBC: the one that PuLP 3 bundles, or else one that COIN_CMD finds."""
    import pulp

    bundled = getattr(getattr(pulp, "PULP_CBC_CMD", None), "pulp_cbc_path", None)
    return (bundled and shutil.which(bundled)) or pulp.COIN_CMD(msg=False).available() or None


def run_pulp(engine: str, program: Program, time_limit: float | None, /, **options: Any) -> Result:
    """Solve with one of PuLP's solvers; `options` go to its constructor."""
    import pulp

    model, variables = to_pulp(program)
    settings: dict[str, Any] = {"msg": False, "timeLimit": time_limit, "gapRel": 0.0}
    if engine == "COIN_CMD":
        settings["path"] = cbc_path()
    elif engine != "HiGHS" and "gapRel" not in _parameters(pulp, engine):
        del settings["gapRel"]
    try:
        solver = pulp.getSolver(engine, **settings | options)
    except TypeError as error:
        raise InputError(f"{engine} refused an option ({error}); check {list(options)}.") from None
    solver.tmpDir = ""  # the worker's own folder; CBC cannot take a path with a space
    outcome = model.solve(solver)
    if isinstance(outcome, int):  # PuLP 3, whose status says "Optimal" even at a time limit
        claim = {1: "optimal", 2: "stopped", -1: "infeasible"}.get(model.sol_status, "not solved")
        highs = model.solverModel if engine == "HiGHS" else None
        bound = None if highs is None else highs.getInfo().mip_dual_bound
    else:
        claim, bound = outcome.status.name.lower(), outcome.best_bound
    values = np.array([variable.varValue for variable in variables], float)
    x = np.where(np.isnan(values), program.lower, values)  # PuLP leaves an unused variable unset
    if program.integer.any():
        return Result(claim, x, bound=bound)
    return Result(claim, x, np.array([row.pi for row in model.constraints()], float))


def _parameters(pulp: Any, engine: str) -> list[str]:
    from inspect import signature

    return list(signature(getattr(pulp, engine)).parameters)
