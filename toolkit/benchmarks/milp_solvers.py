"""The fastest of the installed MILP solvers on one program."""

import logging
from collections.abc import Iterator
from functools import partial
from statistics import median
from time import perf_counter

from ermopt import examples
from ermopt.benchmarks.timing import wants_more
from ermopt.formulations.programs.program import Program
from ermopt.instances.errors import InputError, SolverCrashed
from ermopt.solvers.interface import Backend
from ermopt.solvers.registry import find
from ermopt.solvers.worker import in_worker

_log = logging.getLogger(__name__)
# CP-SAT is first because it most often sets a time that cuts the others short.
SOLVERS = {"CP-SAT": "ortools-cpsat", "HiGHS": "highs", "SCIP": "ortools-scip", "CBC": "pulp-cbc"}
_HANDOVER = 2.0  # seconds for a program to reach the worker, and the answer to come back


def fastest_milp(program: Program, limit: float) -> tuple[str, float, float | None]:
    """Give a program to each solver in turn, for no longer than the best time so far.

    Returns
    -------
    tuple
        The winner, its median seconds, and the optimum as a share of the total weight. If none
        closes the program: the names of those tried, the limit, and None.
    """
    program = program.bare()
    solvers = {name: find(known_as) for name, known_as in SOLVERS.items()}
    backends = {n: s.backend for n, s in solvers.items() if s.backend and s.installed()}
    winner = ""
    best = limit
    optimum = None
    for name, backend in backends.items():
        _log.info("%s has %.3g s for the textbook MILP", name, best)
        seconds, value = _attempt(backend, program, best)
        if value is not None and optimum is not None and abs(value - optimum) > 1e-5:
            raise RuntimeError(f"{name} has {value}, and {winner} {optimum}")
        if value is not None and seconds < best:
            winner = name
            best = seconds
            optimum = value
    times = [best]
    while winner and wants_more(times):
        times.append(_attempt(backends[winner], program, limit)[0])
    return winner or ", ".join(backends), median(times), optimum


def _attempt(backend: Backend, program: Program, limit: float) -> tuple[float, float | None]:
    """Solve in a process that can be killed, as CBC can run far past its limit."""
    try:
        list(in_worker(partial(_warm_up, backend)))
        (found,) = in_worker(partial(_solve, backend, program, limit), limit + _HANDOVER)
    except TimeoutError, InputError, SolverCrashed:  # too slow, or it cannot take the program
        return limit, None
    seconds, value = found
    return min(seconds, limit), value


def _warm_up(backend: Backend) -> Iterator[tuple[float, float | None]]:
    return _solve(backend, examples.three_points().program("textbook"), 10.0)


def _solve(
    backend: Backend, program: Program, limit: float
) -> Iterator[tuple[float, float | None]]:
    start = perf_counter()
    result = backend.solve(program, limit)
    seconds = perf_counter() - start
    value = None
    if result.claim == "optimal" and result.x is not None:
        value = float(program.costs @ result.x + program.offset) / program.total
    yield seconds, value
