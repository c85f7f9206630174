"""Programs through PuLP 3 or 4."""

import re
import shutil
from collections.abc import Callable
from pathlib import Path
from tempfile import gettempdir
from typing import Any
from uuid import uuid4

import numpy as np

from ermopt.formulations.programs.program import Program
from ermopt.formulations.programs.translations import to_pulp
from ermopt.instances.errors import InputError
from ermopt.solvers.backends.highs import highs_work, own_threads
from ermopt.solvers.interface import Result
from ermopt.solvers.tally import tally

# Where each solver states its lower bound. One that is not listed proves none.
_BOUNDS: dict[str, Callable[[Any], float]] = {
    "HiGHS": lambda model: model.getInfo().mip_dual_bound,
    "GUROBI": lambda model: model.ObjBound,
    "CPLEX_PY": lambda model: model.solution.MIP.get_best_objective(),
    "SCIP_PY": lambda model: model.getDualbound(),
}
_CBC_GAPS = {"gapRel", "gapAbs", "options", "maxNodes", "mip"}
_CBC_CLOSED = "optimal", "gaplimit"  # PuLP 4 has a word of its own for reaching the gap set
_CBC_WORK = {
    "iterations": r"Total iterations: +(\d+)|objective \S+ - (\d+) iterations",
    "nodes": r"Enumerated nodes: +(\d+)",
}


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
    settings: dict[str, Any] = {"msg": tally.verbose, "timeLimit": time_limit, "gapRel": 0.0}
    log = None
    if engine == "COIN_CMD":
        settings["path"] = cbc_path()
        if tally.active and "logPath" not in options:  # its counts are only in its log
            log = Path(gettempdir(), f"{uuid4().hex}.log")
            settings |= {"msg": False, "logPath": str(log)}
    elif engine == "GUROBI":  # PuLP takes a gapRel of 0 for none
        settings["MIPGap"] = options.get("gapRel", 0.0)
    elif engine != "HiGHS" and "gapRel" not in _parameters(pulp, engine):
        del settings["gapRel"]
    try:
        solver = pulp.getSolver(engine, **settings | options)
    except TypeError as error:
        raise InputError(f"{engine} refused an option ({error}); check {list(options)}.") from None
    # A solver's command line cannot take a path with a space.
    solver.tmpDir = "" if " " in gettempdir() else gettempdir()
    with own_threads(options):
        outcome = model.solve(solver)
    work = _cbc_work(log) if log else {}
    if engine == "HiGHS":
        work = highs_work(model.solverModel.getInfo())
    if isinstance(outcome, int):  # PuLP 3, whose status says "Optimal" even at a time limit
        claim = {1: "optimal", 2: "stopped", -1: "infeasible"}.get(model.sol_status, "not solved")
    else:
        claim = outcome.status.name.lower()
    values = np.array([variable.varValue for variable in variables], float)
    # PuLP leaves an unused variable unset.
    x = np.where(np.isnan(values), np.clip(0, program.lower, program.upper), values)
    if program.integer.any():
        bound = None
        if engine in _BOUNDS and not np.isnan(values).all():
            bound = _BOUNDS[engine](model.solverModel)
        elif engine == "COIN_CMD" and claim in _CBC_CLOSED and not options.keys() & _CBC_GAPS:
            claim, bound = "optimal", float(program.costs @ x)  # it keeps to our gap of 0
        return Result(claim, x, bound=bound, **work)
    return Result(claim, x, np.array([row.pi for row in model.constraints()], float), **work)


def _cbc_work(log: Path) -> dict[str, Any]:
    text = log.read_text(errors="replace")
    log.unlink()
    if tally.verbose:
        print(text)
    found = {name: list(re.finditer(pattern, text)) for name, pattern in _CBC_WORK.items()}
    return {name: int("".join(each[-1].groups(""))) for name, each in found.items() if each}


def _parameters(pulp: Any, engine: str) -> list[str]:
    from inspect import signature

    return list(signature(getattr(pulp, engine)).parameters)
