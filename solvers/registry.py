"""Solvers by name, and the choice that ``auto`` makes."""

from collections.abc import Callable, Mapping, Set
from functools import cache, partial
from importlib.metadata import entry_points
from typing import Any

from ermopt.formulations.fair.groups import Groups
from ermopt.formulations.kinds import CUTS, FAIR, STRATEGIC, Kind
from ermopt.formulations.listing import MAX_SUMS
from ermopt.formulations.problem import Formulation, Problem, formulation_for
from ermopt.formulations.restrictions import is_restricted
from ermopt.formulations.strategic.scorecard_class import ScorecardClass
from ermopt.instances.errors import InputError, listing, suggestion
from ermopt.instances.reporting.network import Network
from ermopt.solvers.backends.cvxpy import cvxpy_solvers, run_cvxpy
from ermopt.solvers.backends.highs import PROVING_HIGHS, run_highs
from ermopt.solvers.backends.ortools import run_ortools
from ermopt.solvers.backends.pulp import Variables, cbc_path, pulp_solvers, run_pulp
from ermopt.solvers.constrained.routes import by_columns
from ermopt.solvers.fair import routes as fair
from ermopt.solvers.interface import Backend, Result, Solver, check_options
from ermopt.solvers.mincut import matching, maxflow
from ermopt.solvers.mincut.routes import by_cut, worth_compiling
from ermopt.solvers.routes import by_backend, by_enumeration, plain_answer
from ermopt.solvers.scorecards.routes import by_weights
from ermopt.solvers.tree.free_ia import by_tree

_solvers: dict[str, Solver] = {}
_PROVING = "tree", "weights", "columns"  # these do with a proof what a MILP solver does without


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
            raise InputError(
                f"The formulation {stated!r} needs {kind} solver, such as highs; use one."
            )
    elif not solver.takes(problem):
        able = listing((other.name for other in _solvers.values() if other.takes(problem)), 5)
        solves = solver.solves + ", without these constraints" * bool(problem.constraints)
        raise InputError(f"{name} cannot take this problem, as it solves {solves}; use {able}.")
    if not solver.installed():
        raise InputError(f"{name} is not installed; install ermopt's cbc extra, or use highs.")
    check_options(solver.name, solver.run, options)
    return solver, options


def can_solve(solver: Solver, problem: Problem, formulation: Formulation | None) -> bool:
    """Whether a solver takes a problem, by a given formulation or in its own way."""
    if formulation is None:
        return solver.takes(problem)
    return solver.backend is not None and solver.backend.integer >= formulation.integer


def _automatic(problem: Problem, formulation: str | None, options: dict[str, Any]) -> str:
    """Choose for ``auto``, which always proves. A formulation or a MILP's options mean HiGHS."""
    name, prove = "highs" if formulation else _fastest(problem), options.pop("prove", True)
    if name == "highs" or (options and name in _PROVING):
        options["prove"] = prove
        return "highs"
    return name


def _fastest(problem: Any) -> str:
    if is_restricted(problem) or _too_many_to_list(problem):
        return "columns"
    if problem.kind is Kind.TABLE_CUT and worth_compiling(len(problem.sample)):
        return "matching"
    return next(name for name, kinds in _AUTO.items() if problem.kind in kinds)


def _too_many_to_list(problem: Any) -> bool:
    if problem.kind in STRATEGIC or getattr(problem.strategic, "kind", None) is not Kind.SCORECARD:
        return False
    sums = 2 if problem.between_gamma is None else 2 + len(Groups.of(problem.sample).names)
    return ScorecardClass.of(problem.strategic).size * sums > MAX_SUMS


def _long_library_call(problem: Problem) -> bool:
    """Whether OR-Tools' max-flow could keep Ctrl-C waiting."""
    problem = getattr(problem, "strategic", None) or problem
    relation = getattr(problem, "relation", None)
    return isinstance(relation, Network) and len(relation.graph.sources) > 200_000


def _program_solver(name: str, backend: Backend, **fields: Any) -> Solver:
    fields.setdefault("kinds", frozenset(Kind) if backend.integer else _LINEAR)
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
        backend = Backend(partial(run, engine), integer, _HIGHS if integer else None)
        solver = _program_solver(f"{library}-{engine.lower()}", backend)
        if takes is Variables.INTEGER:
            solver = _program_solver(solver.name, backend, kinds=_ALL_INTEGER)
        solvers.append(solver)
    return solvers


@cache
def _load_plugins() -> None:
    for plugin in entry_points(group="ermopt.solvers"):
        plugin.load()


def _never(problem: Problem) -> bool:
    return False


_HIGHS = Backend(run_highs, True, concurrent=True, proving=PROVING_HIGHS)
_GLOP = Backend(partial(run_ortools, "GLOP"))
_LINEAR = CUTS | FAIR - {Kind.LISTED_RULE}
_ALL_INTEGER = STRATEGIC | {Kind.LISTED_RULE}
_HULLS = FAIR - {Kind.TWO_LIMIT_MIXTURE, Kind.TWO_LIMIT_RULE}
_GAMES = {Kind.LISTED_MIXTURE, Kind.IC_MIXTURE, Kind.LEARNER_MIXTURE}
_AUTO: dict[str, Set[Kind]] = {
    "ortools-maxflow": CUTS,
    "hull": _HULLS,
    "tree": {Kind.FREE_IA},
    "weights": {Kind.SCORECARD},
    "enumerate": {Kind.FINITE},
    "highs": set(Kind),
}

for _solver in (
    Solver("matching", partial(by_cut, matching.cut), isolated=_never, kinds={Kind.TABLE_CUT}),
    Solver(
        "ortools-maxflow",
        partial(by_cut, maxflow.cut),
        isolated=lambda p: (
            len(p.sample) > 5000 if p.kind is Kind.TABLE_CUT else _long_library_call(p)
        ),
        kinds=CUTS,
    ),
    Solver(
        "columns",
        lambda problem, clock: by_columns(plain_answer, problem, clock),
        takes=lambda problem: bool(problem.constraints) or problem.kind in FAIR,
        solves="IC and IA ERM under side constraints; fair ERM",
        isolated=lambda p: not (p.randomized and p.kind in CUTS) or _long_library_call(p),
        kinds=FAIR,
    ),
    Solver("tree", by_tree, kinds={Kind.FREE_IA}),
    Solver("weights", by_weights, isolated=_never, kinds={Kind.SCORECARD}),
    Solver("hull", fair.by_hull, isolated=_long_library_call, kinds=_HULLS),
    _program_solver("highs", _HIGHS),
    _program_solver(
        "cvxpy-highs", Backend(partial(run_cvxpy, "HIGHS"), True, proving=PROVING_HIGHS)
    ),
    _program_solver("cvxpy-clarabel", Backend(partial(run_cvxpy, "CLARABEL"))),
    _program_solver("pulp-highs", Backend(partial(run_pulp, "HiGHS"), True, proving=PROVING_HIGHS)),
    _program_solver(
        "pulp-cbc",
        Backend(partial(run_pulp, "COIN_CMD"), True, concurrent=True),
        installed=lambda: cbc_path() is not None,
    ),
    _program_solver("ortools-glop", _GLOP),
    _program_solver("ortools-pdlp", Backend(partial(run_ortools, "PDLP"))),
    _program_solver("ortools-scip", Backend(partial(run_ortools, "GSCIP"), True, _GLOP)),
    _program_solver(
        "ortools-cpsat",
        Backend(partial(run_ortools, "CP_SAT"), True, _GLOP),
        kinds=_ALL_INTEGER,
    ),
    Solver("hedge", fair.by_hedge, isolated=_long_library_call, kinds=_GAMES),
    Solver("hedge-paper", fair.by_printed_hedge, isolated=_long_library_call, kinds=_GAMES),
    Solver(
        "enumerate",
        by_enumeration,
        isolated=_never,
        kinds=STRATEGIC | _HULLS - {Kind.LEARNER_MIXTURE, Kind.LEARNER_RULE},
    ),
):
    register(_solver)
