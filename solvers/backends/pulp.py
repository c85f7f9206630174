"""Programs through PuLP."""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from enum import Enum, auto
from inspect import signature
from pathlib import Path
from tempfile import gettempdir
from threading import Lock
from typing import Any
from uuid import uuid4

import numpy as np

from ermopt.formulations.programs.program import Program
from ermopt.formulations.programs.translations import to_pulp
from ermopt.instances.errors import InputError
from ermopt.solvers.backends.highs import highs_work, own_threads
from ermopt.solvers.backends.shared import EXACT_CLARABEL, all_integer, blaming_options
from ermopt.solvers.interface import Result
from ermopt.solvers.tally import tally


class Variables(Enum):
    """The variables that an engine takes."""

    CONTINUOUS = auto()
    INTEGER = auto()
    BOTH = auto()


_MILP_ENGINES = (
    *("COIN_CMD", "COINMP_DLL", "CyLP", "GLPK_CMD", "PYGLPK", "HiGHS", "HiGHS_CMD"),
    *("SCIP_CMD", "FSCIP_CMD", "SCIP_PY", "CPLEX_CMD", "CPLEX_PY", "GUROBI", "GUROBI_CMD"),
    *("MOSEK", "XPRESS", "XPRESS_PY", "COPT", "COPT_DLL", "COPT_CMD", "MIPCL_CMD"),
    *("SAS94", "SASCAS", "CUOPT"),
)
# PuLP does not say. An engine that is not listed is not offered, since it might round.
ENGINES = dict.fromkeys(_MILP_ENGINES, Variables.BOTH) | {
    "GLOP": Variables.CONTINUOUS,
    "CLARABEL": Variables.CONTINUOUS,
    "CPSAT": Variables.INTEGER,
    "CHOCO_CMD": Variables.INTEGER,
}
_DEFAULTS: dict[str, dict[str, Any]] = {
    "CLARABEL": EXACT_CLARABEL,
    "CPSAT": {"catch_sigint_signal": False, "mip_wanted_precision": 1e-10},
}
# Where each solver states its lower bound. One that is not listed proves none.
_BOUNDS: dict[str, Callable[[Any, Any], float | None]] = {
    "HiGHS": lambda model, stats: model.getInfo().mip_dual_bound,
    "GUROBI": lambda model, stats: model.ObjBound,
    "CPLEX_PY": lambda model, stats: model.solution.MIP.get_best_objective(),
    "SCIP_PY": lambda model, stats: model.getDualbound(),
    "CPSAT": lambda model, stats: stats.best_bound,
}
_CBC_GAPS = {"gapRel", "gapAbs", "options", "maxNodes", "mip"}
_CBC_CLOSED = "optimal", "gaplimit"
_CBC_WORK = {
    "iterations": r"Total iterations: +(\d+)|objective \S+ - (\d+) iterations",
    "nodes": r"Enumerated nodes: +(\d+)",
}
_MOST_DOUBLINGS = 30  # to make rows integer; with more, their sums could overflow 64 bits


def pulp_solvers() -> dict[str, Variables]:
    """Return the engines that PuLP finds, and the variables that each takes."""
    import pulp

    found = pulp.listSolvers(onlyAvailable=True)
    return {name: ENGINES[name] for name in found if name in ENGINES}


def cbc_path() -> str | None:
    """Find the CBC that PuLP would run."""
    import pulp

    return pulp.COIN_CMD(msg=False).available() or None


def run_pulp(engine: str, program: Program, time_limit: float | None, /, **options: Any) -> Result:
    """Solve with one of PuLP's solvers; `options` go to its constructor."""
    import pulp

    if ENGINES[engine] is Variables.INTEGER:
        if np.isinf(program.lower).any() or np.isinf(program.upper).any():
            raise InputError(
                f"Through PuLP, {engine} needs two finite bounds on each variable; give them, or "
                "use ortools-cpsat or highs."
            )
        program = _with_integer_rows(all_integer(program, engine), engine)
    model, variables = to_pulp(program)
    settings = {"msg": tally.verbose, "timeLimit": time_limit} | _DEFAULTS.get(engine, {})
    constructor = getattr(pulp, engine, None) or getattr(pulp, engine.upper())  # CyLP is CYLP
    if "gapRel" in signature(constructor).parameters:
        settings["gapRel"] = 0.0
    if engine == "GUROBI":  # PuLP takes a gapRel of 0 for none
        settings["MIPGap"] = options.get("gapRel", 0.0)
    log = None
    if engine == "COIN_CMD" and tally.active and "logPath" not in options:
        log = Path(gettempdir(), f"{uuid4().hex}.log")  # its counts are only in its log
        settings |= {"msg": False, "logPath": str(log)}
    with blaming_options(engine, options, pulp.PulpSolverError):
        solver = constructor(**settings | options)
        with own_threads(options), _temporary_files.of(solver):
            stats = model.solve(solver)
    work = _cbc_work(log) if log else {}
    if engine == "HiGHS":
        work = highs_work(model.solverModel.getInfo())
    claim = stats.status.name.lower()
    values = np.array([variable.varValue for variable in variables], float)
    # PuLP leaves an unused variable unset.
    x = np.where(np.isnan(values), np.clip(0, program.lower, program.upper), values)
    if program.integer.any():
        bound = None
        if engine in _BOUNDS and not np.isnan(values).all():
            bound = _BOUNDS[engine](model.solverModel, stats)
        elif engine == "COIN_CMD" and claim in _CBC_CLOSED and not options.keys() & _CBC_GAPS:
            claim, bound = "optimal", float(program.costs @ x)  # it keeps to our gap of 0
        return Result(claim, x, bound=bound, **work)
    return Result(claim, x, np.array([row.pi for row in model.constraints()], float), **work)


def _with_integer_rows(program: Program, engine: str) -> Program:
    """Restate the rows of an integer program in integers, by doubling, which is exact."""
    numbers = np.append(program.matrix.data, program.limits[program.equal])
    for doublings in range(_MOST_DOUBLINGS + 1):
        factor = 2.0**doublings
        if not (numbers * factor % 1).any():
            limits = np.floor(program.limits * factor)
            return replace(program, matrix=program.matrix * factor, limits=limits)
    raise InputError(
        f"Through PuLP, {engine} takes only rows of integers, and this program has others; "
        "use ortools-cpsat or highs."
    )


class _TemporaryFiles:
    """Keeps a command-line solver's files in the temporary folder, which goes with the worker.

    PuLP splits a command at spaces. So if that folder's path has one, the solver is run from
    inside it. The working folder is the whole process's, so the last thread to leave restores it.
    """

    def __init__(self) -> None:
        self._lock = Lock()
        self._inside = 0
        self._home = ""

    @contextmanager
    def of(self, solver: Any) -> Iterator[None]:
        import pulp

        has_files = isinstance(solver, pulp.LpSolver_CMD) and not solver.keepFiles
        solver.tmpDir = gettempdir()
        if not has_files or " " not in solver.tmpDir:
            yield
            return
        with self._lock:
            if not self._inside:
                self._home = os.getcwd()
                os.chdir(solver.tmpDir)
            self._inside += 1
        try:
            solver.tmpDir = ""
            if os.path.dirname(solver.path):
                solver.path = os.path.join(self._home, solver.path)
            if log := solver.optionsDict.get("logPath"):
                solver.optionsDict["logPath"] = os.path.join(self._home, log)
            yield
        finally:
            with self._lock:
                self._inside -= 1
                if not self._inside:
                    os.chdir(self._home)


_temporary_files = _TemporaryFiles()


def _cbc_work(log: Path) -> dict[str, Any]:
    text = log.read_text(errors="replace")
    log.unlink()
    if tally.verbose:
        print(text)
    found = {name: list(re.finditer(pattern, text)) for name, pattern in _CBC_WORK.items()}
    return {name: int("".join(each[-1].groups(""))) for name, each in found.items() if each}
