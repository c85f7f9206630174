"""Solvers by name, and the choice that ``auto`` makes."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import cache, partial
from importlib.metadata import entry_points
from inspect import signature
from typing import Any

from ermopt.formulations.fair import FairERM
from ermopt.formulations.hypotheses import Free
from ermopt.formulations.problem import Answer, Problem
from ermopt.formulations.scorecard import Cards
from ermopt.formulations.strategic import StrategicERM
from ermopt.instances.errors import InputError, listing, suggestion
from ermopt.instances.network import Network
from ermopt.solvers import fair, matching, maxflow, strategic
from ermopt.solvers.cvxpy_adapter import cvxpy_solvers, run_cvxpy
from ermopt.solvers.highs_adapter import PROVING_HIGHS, run_highs
from ermopt.solvers.interface import Backend, Clock, Result, Solver
from ermopt.solvers.ortools_adapter import run_ortools
from ermopt.solvers.pulp_adapter import cbc_path, pulp_solvers, run_pulp

_solvers: dict[str, Solver] = {}


def register(solver: Solver) -> Solver:
    """Make an algorithm available by its name, in place of any that had it."""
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
    """
    return register(_program_solver(name, Backend(function, integer)))


def available_solvers() -> list[Solver]:
    """Return every solver known here, with those that CVXPY and PuLP find."""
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


def choose(name: str, problem: Problem, options: Mapping[str, Any]) -> Solver:
    """Find a solver by name, and check that it can take the problem."""
    if name == "auto":
        name = "highs" if "formulation" in options else _fastest(problem)
    solver = find(name)
    if not solver.takes(problem):
        able = listing((other.name for other in _solvers.values() if other.takes(problem)), 5)
        raise InputError(
            f"{name} cannot take this problem, as it solves {solver.solves}; use {able}."
        )
    if not solver.installed():
        raise InputError(f"{name} is not installed; install ermopt's cbc extra, or use highs.")
    _check_options(solver, options)
    return solver


def _check_options(solver: Solver, options: Mapping[str, Any]) -> None:
    parameters = list(signature(solver.run).parameters.values())[2:] if options else []
    if all(parameter.kind != parameter.VAR_KEYWORD for parameter in parameters):
        known = [parameter.name for parameter in parameters]
        for name in options.keys() - set(known):
            cure = suggestion(name, known) if known else "it takes none."
            raise InputError(f"{solver.name} has no option {name!r}; {cure}")


def _fastest(problem: Problem) -> str:
    if isinstance(problem, FairERM):
        return "hull" if _has_hull(problem) else "highs"
    assert isinstance(problem, StrategicERM)
    if problem.is_closure:
        large = strategic.worth_compiling(len(problem.sample))
        return "matching" if large and _is_table_cut(problem) else "ortools-maxflow"
    if isinstance(problem.hypotheses, Free):
        return "highs"
    return "highs" if isinstance(problem.model, Cards) and problem.model.size > 1e9 else "enumerate"


def _is_cut(problem: Problem) -> bool:
    return isinstance(problem, StrategicERM) and problem.is_closure


def _is_table_cut(problem: Any) -> bool:
    return _is_cut(problem) and not isinstance(problem.relation, Network)


def _is_linear(problem: Problem) -> bool:
    return (
        (problem.randomized or not problem.listed)
        if isinstance(problem, FairERM)
        else _is_cut(problem)
    )


def _has_hull(problem: Problem) -> bool:
    return isinstance(problem, FairERM) and (
        problem.between_gamma is None or not problem.randomized
    )


def _is_game(problem: Problem) -> bool:
    return isinstance(problem, FairERM) and problem.between_gamma is None and problem.randomized


def _long_library_call(problem: Problem) -> bool:
    """Whether OR-Tools' max-flow could keep Ctrl-C waiting."""
    problem = getattr(problem, "strategic", None) or problem
    relation = getattr(problem, "relation", None)
    return isinstance(relation, Network) and len(relation.graph.sources) > 200_000


def _enumerate(problem: Any, clock: Clock) -> Iterator[Answer]:
    return (fair if isinstance(problem, FairERM) else strategic).by_enumeration(problem, clock)  # type: ignore[no-any-return]


def _by_program(
    backend: Backend, problem: Any, clock: Clock, /, **options: Any
) -> Iterator[Answer]:
    formulation = options.pop("formulation", "auto")
    backend = replace(backend, options=options)
    if formulation != "auto" and not (backend.integer and isinstance(problem, StrategicERM)):
        raise InputError("formulation is for free IA ERM with a MILP solver; leave it out.")
    if isinstance(problem, FairERM):
        return fair.by_program(backend, problem, clock)
    return strategic.by_program(backend, problem, clock, formulation)


def _program_solver(name: str, backend: Backend, **fields: Any) -> Solver:
    if not backend.integer:
        fields |= {"takes": _is_linear, "solves": "LPs: free IC ERM and fair mixtures"}
    fields.setdefault("solves", "every problem")
    return Solver(name, partial(_by_program, backend), **fields)


@cache
def _discovered(library: str) -> list[Solver]:
    backends = {}
    if library == "cvxpy":
        backends = {
            e: Backend(partial(run_cvxpy, e), whole) for e, whole in cvxpy_solvers().items()
        }
    elif library == "pulp":
        engines = [e for e in pulp_solvers() if e not in ("COIN_CMD", "PULP_CBC_CMD")]
        backends = {e: Backend(partial(run_pulp, e), True) for e in engines}
    # Whether these give duals is unknown, so HiGHS supplies a MILP solver's.
    return [
        _program_solver(
            f"{library}-{engine.lower()}", replace(b, relaxer=_HIGHS if b.integer else None)
        )
        for engine, b in backends.items()
    ]


@cache
def _load_plugins() -> None:
    for plugin in entry_points(group="ermopt.solvers"):
        plugin.load()


def _never(problem: Problem) -> bool:
    return False


_HIGHS = Backend(run_highs, True, concurrent=True, proving=PROVING_HIGHS)
_GLOP = Backend(partial(run_ortools, "GLOP"))
_CUTS = "free IC ERM, and free IA ERM with transitive moves"
_GAMES = "randomized fair ERM with one limit"

for _solver in (
    Solver(
        "matching",
        partial(strategic.by_cut, matching.cut),
        _is_table_cut,
        f"{_CUTS}, on tables",
        _never,
    ),
    Solver(
        "ortools-maxflow",
        partial(strategic.by_cut, maxflow.cut),
        _is_cut,
        _CUTS,
        lambda problem: (
            len(problem.sample) > 5000 if _is_table_cut(problem) else _long_library_call(problem)
        ),
    ),
    Solver(
        "hull",
        fair.by_hull,
        _has_hull,
        "fair ERM, but for mixtures with between_gamma",
        _long_library_call,
    ),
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
        takes=lambda problem: not (isinstance(problem, FairERM) and _is_linear(problem)),
        solves="every problem but fair mixtures",
    ),
    Solver("hedge", fair.by_hedge, _is_game, f"{_GAMES}, approximately", _long_library_call),
    Solver(
        "hedge-paper",
        fair.by_printed_hedge,
        _is_game,
        f"{_GAMES}, wrongly, as printed",
        _long_library_call,
    ),
    Solver(
        "enumerate",
        _enumerate,
        lambda p: not isinstance(p, FairERM) or (_has_hull(p) and not p.learned),
        "finite classes, small scorecards and tiny free problems",
        _never,
    ),
):
    register(_solver)
