"""Solvers by name, and the choice that ``auto`` makes."""

from collections.abc import Callable, Mapping
from functools import cache, partial
from importlib.metadata import entry_points
from typing import Any

from ermopt.formulations.problems.formulation import Formulation, formulation_for
from ermopt.formulations.problems.kinds import CUTS, FAIR, GRADED, STRATEGIC, Kind
from ermopt.formulations.problems.problem import Problem
from ermopt.instances.errors import InputError, listing, suggestion
from ermopt.solvers.backends.cvxpy import QUADRATIC_ENGINES, cvxpy_solvers, run_cvxpy
from ermopt.solvers.backends.highs import PROVING_HIGHS, run_highs
from ermopt.solvers.backends.ortools import run_ortools
from ermopt.solvers.backends.pulp import Variables, cbc_path, pulp_solvers, run_pulp
from ermopt.solvers.by_backend import by_backend
from ermopt.solvers.interface import Backend, Result, Solver, check_options
from ermopt.solvers.routes import ALGORITHMS, route_for

_solvers: dict[str, Solver] = {}
# These do with a proof what a MILP solver does without.
_PROVING = "tree", "weights", "columns", "stack"


def register(solver: Solver) -> Solver:
    """Make an algorithm available by its name, in place of any that had it.

    Examples
    --------
    >>> run = lambda problem, clock: iter([ermopt.Answer(ermopt.solve(problem).classifier)])
    >>> _ = ermopt.register(ermopt.Solver("no-proof", run))
    >>> ermopt.solve(ermopt.examples.savings(), "no-proof").status
    'feasible'
    """
    _solvers[solver.name] = solver
    return solver


def register_backend(name: str, function: Callable[..., Result], integer: bool = False) -> Solver:
    """Make a solver of programs available for every problem that has one.

    Parameters
    ----------
    name : str
    function : callable
        ``function(program, time_limit, **options)`` returns a `Result`. With `integer`, it is also
        given relaxations, and should return their duals.
    integer : bool
        Whether it takes integer variables.

    Examples
    --------
    >>> refuse = lambda program, time_limit: ermopt.Result("optimal", program.lower)
    >>> _ = ermopt.register_backend("zeros", refuse)
    >>> ermopt.solve(ermopt.examples.savings(), "zeros").status  # its word is not taken
    'feasible'
    """
    return register(_program_solver(name, Backend(function, integer)))


def available_solvers() -> list[Solver]:
    """Return every solver known here, with those that CVXPY and PuLP find.

    Examples
    --------
    >>> "highs" in [solver.name for solver in ermopt.available_solvers()]
    True
    """
    _load_plugins()
    found = {s.name: s for library in ("cvxpy", "pulp") for s in _discovered(library)}
    return list(
        (_solvers | {name: s for name, s in found.items() if name not in _solvers}).values()
    )


def find(name: str) -> Solver:
    """Look a solver up by name."""
    if name not in _solvers:
        _load_plugins()
    solver = _solvers.get(name) or next(
        (s for s in _discovered(name.split("-")[0]) if s.name == name), None
    )
    if solver is None:
        raise InputError(
            f"No solver called {name!r} is installed; {suggestion(name, ['auto', *_solvers])}"
        )
    return solver


def choose(
    name: str, problem: Problem, options: Mapping[str, Any]
) -> tuple[Solver, dict[str, Any]]:
    """Find a solver that can take a problem, and return it with the options to run it with."""
    options = dict(options)
    stated = options.pop("formulation", None)
    solver = find(_automatic(problem, stated, options) if name == "auto" else name)
    if solver.name in _PROVING:
        options.pop("prove", None)
    if stated not in (None, "auto"):
        # By value, since a worker has not seen what was registered here.
        options["formulation"] = formulation = formulation_for(problem, stated)
        if not can_solve(solver, problem, formulation):
            kind = "a MILP" if formulation.integer else "an LP"
            if problem.kind is Kind.SQUARED_AMOUNTS:
                kind = "a QP"
            raise InputError(
                f"The formulation {stated!r} needs {kind} solver, such as highs; use one."
            )
    elif not solver.takes(problem):
        able = listing((other.name for other in _solvers.values() if other.takes(problem)), 5)
        solves = solver.solves
        if problem.constraints:
            solves += ", without these constraints"
        elif problem.fairness is not None and problem.objective.by_row:
            solves += ", and takes a cost for each row under gamma only on a list"
        raise InputError(f"{name} cannot take this problem, as it solves {solves}; use {able}.")
    if not solver.installed():
        raise InputError(f"{name} is not installed; install ermopt's cbc extra, or use highs.")
    check_options(solver.name, solver.run, options)
    return solver, options


def can_solve(solver: Solver, problem: Problem, formulation: Formulation | None) -> bool:
    """Whether a solver takes a problem, by a given formulation or in its own way."""
    if formulation is None:
        return solver.takes(problem)
    if solver.backend is None or solver.backend.integer < formulation.integer:
        return False
    return solver.backend.quadratic or problem.kind is not Kind.SQUARED_AMOUNTS


def _automatic(problem: Problem, formulation: str | None, options: dict[str, Any]) -> str:
    """Choose for ``auto``, which always proves. A formulation or a MILP's options mean HiGHS."""
    name = "highs" if formulation else route_for(problem).solver
    prove = options.pop("prove", True)
    if name == "highs" or (options and name in _PROVING):
        options["prove"] = prove
        return "highs"
    return name


def _program_solver(name: str, backend: Backend, **fields: Any) -> Solver:
    kinds = frozenset(Kind) - _QUADRATIC if backend.integer else _LINEAR
    fields.setdefault("kinds", kinds | _QUADRATIC if backend.quadratic else kinds)
    return Solver(name, partial(by_backend, backend), backend=backend, **fields)


@cache
def _discovered(library: str) -> list[Solver]:
    if library == "cvxpy":
        run = run_cvxpy
        engines = {
            engine: Variables.BOTH if integer else Variables.CONTINUOUS
            for engine, integer in cvxpy_solvers().items()
        }
    elif library == "pulp":
        run = run_pulp
        engines = {e: takes for e, takes in pulp_solvers().items() if e != "COIN_CMD"}
    else:
        return []
    solvers = []
    for engine, takes in engines.items():
        integer = takes is not Variables.CONTINUOUS
        # Whether these give duals is unknown, so HiGHS supplies a MILP solver's.
        relaxer = _HIGHS if integer else None
        quadratic = library == "cvxpy" and engine in QUADRATIC_ENGINES
        continuous = takes is not Variables.INTEGER
        backend = Backend(
            partial(run, engine), integer, relaxer, quadratic=quadratic, continuous=continuous
        )
        solver = _program_solver(f"{library}-{engine.lower()}", backend)
        if takes is Variables.INTEGER:
            solver = _program_solver(solver.name, backend, kinds=_ALL_INTEGER)
        solvers.append(solver)
    return solvers


@cache
def _load_plugins() -> None:
    for plugin in entry_points(group="ermopt.solvers"):
        plugin.load()


_HIGHS = Backend(run_highs, True, concurrent=True, proving=PROVING_HIGHS, quadratic=True)
_GLOP = Backend(partial(run_ortools, "GLOP"))
_QUADRATIC = frozenset({Kind.SQUARED_AMOUNTS})
_LINEAR = CUTS | FAIR - {Kind.LISTED_RULE} | GRADED - _QUADRATIC
_ALL_INTEGER = STRATEGIC | {Kind.LISTED_RULE, Kind.TIERS}
for _solver in (
    *ALGORITHMS.values(),
    _program_solver("highs", _HIGHS),
    _program_solver(
        "cvxpy-highs",
        Backend(partial(run_cvxpy, "HIGHS"), True, proving=PROVING_HIGHS, quadratic=True),
    ),
    _program_solver("cvxpy-clarabel", Backend(partial(run_cvxpy, "CLARABEL"), quadratic=True)),
    _program_solver("pulp-highs", Backend(partial(run_pulp, "HiGHS"), True, proving=PROVING_HIGHS)),
    _program_solver(
        "pulp-cbc",
        Backend(partial(run_pulp, "COIN_CMD"), True, concurrent=True),
        installed=lambda: cbc_path() is not None,
    ),
    _program_solver("ortools-glop", _GLOP),
    _program_solver("ortools-pdlp", Backend(partial(run_ortools, "PDLP"), quadratic=True)),
    _program_solver("ortools-scip", Backend(partial(run_ortools, "GSCIP"), True, _GLOP)),
    _program_solver(
        "ortools-cpsat",
        Backend(partial(run_ortools, "CP_SAT"), True, _GLOP, continuous=False),
        kinds=_ALL_INTEGER,
    ),
):
    register(_solver)
