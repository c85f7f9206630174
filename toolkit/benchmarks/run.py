"""One benchmark run, in a process of its own."""

import platform
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from importlib.metadata import version
from time import monotonic
from typing import Any

import psutil

import ermopt
from ermopt import examples
from ermopt.benchmarks.results import Row
from ermopt.formulations.hypotheses import Scorecards
from ermopt.formulations.problem import Problem
from ermopt.formulations.solution import Solution
from ermopt.formulations.strategic.problems import IAERM, ICERM
from ermopt.instances import generators
from ermopt.instances.compiled.kernels import always_compile
from ermopt.instances.errors import InputError, TooLargeError
from ermopt.solvers.interface import Clock, Solver
from ermopt.solvers.solve import checked_answers, grace
from ermopt.solvers.worker import Worker

_LIBRARIES = "numpy", "numba", "scipy", "cvxpy", "highspy", "pulp", "ortools", "clarabel"
_WARM_UP_SECONDS = 60.0


@dataclass(frozen=True)
class Job:
    """What to run, and its limits in seconds and megabytes."""

    solver: Solver
    options: dict[str, Any]
    time_limit: float
    memory_limit: float


def versions() -> str:
    """Name the versions that a time depends on."""
    own = f"python {platform.python_version()}; ermopt {ermopt.__version__}"
    return "; ".join([own, *(f"{name} {version(name)}" for name in _LIBRARIES)])


def run(job: Job, problem: Problem) -> Row:
    """Run a job, and describe how it ended. Nothing that the solver does can make this fail."""
    row: Row = {"outcome": "finished", "peak_mb": 0.0, "versions": versions()}
    worker = Worker()
    process, deadline = psutil.Process(worker.process.pid), monotonic() + _WARM_UP_SECONDS

    def watch() -> None:
        with suppress(psutil.Error):
            used = sum(p.memory_info().rss for p in [process, *process.children(recursive=True)])
            row["peak_mb"] = max(row["peak_mb"], used / 2**20)
        if row["peak_mb"] > job.memory_limit:
            raise MemoryError
        if monotonic() > deadline:
            raise TimeoutError

    try:
        for update in worker.run(partial(_measure, job, problem), watch):
            if update is None:
                deadline = monotonic() + job.time_limit + grace(job.time_limit)
            else:
                row |= update | {"peak_mb": max(row["peak_mb"], update["peak_mb"])}
                watch()
    except TimeoutError:
        row["outcome"] = "timeout"
    except MemoryError:
        row["outcome"] = "out of memory"
    except Exception as error:
        kinds: dict[type, str] = {TooLargeError: "too large", InputError: "refused"}
        row = {name: row[name] for name in ("peak_mb", "versions")}
        row |= {"outcome": kinds.get(type(error), "crashed"), "message": f"{error}" or repr(error)}
    finally:
        worker.stop()
    return row


def _measure(job: Job, problem: Problem) -> Iterator[Row | None]:
    _warm_up(job, problem)
    yield None
    clock = Clock(job.time_limit)
    for solution in checked_answers(job.solver, problem, clock, job.options):
        proved = (
            solution.status in ("optimal", "infeasible")
            and solution.seconds.solve <= job.time_limit
        )
        yield _describe(solution) | {
            "outcome": "finished" if proved or clock.left > 0 else "timeout"
        }


def _warm_up(job: Job, problem: Problem) -> None:
    """Solve small problems of the same kind, so that imports and compiling are not timed."""
    always_compile()
    table, graph = generators.census_table(400), generators.geometric(60)
    small: list[Problem] = [examples.loans(600), ICERM(*graph), IAERM(*table), IAERM(*graph)]
    small += [IAERM(table[0].take(table[0].y.nonzero()[0][:5]), table[1], Scorecards(1))]
    small += [examples.fair_scores(200), examples.fair_loans(600)]
    options = {key: value for key, value in job.options.items() if key == "formulation"}
    for other in small:
        if type(other) is type(problem) and all(
            each.takes(other) for each in (job.solver, *options.values())
        ):
            with suppress(Exception):  # only the real run's failures are results
                list(checked_answers(job.solver, other, Clock(5.0), options))


def _describe(solution: Solution) -> Row:
    agreed = solution.verified and (
        solution.claim not in ("optimal", "infeasible") or solution.claim == solution.status
    )
    names = "status", "objective", "bound", "checked_bound", "gap", "proof", "claim"
    row = {name: getattr(solution, name) for name in names} | {"agreed": "yes" if agreed else "no"}
    return (
        row
        | {f"{name}_s": value for name, value in solution.seconds._asdict().items()}
        | {"peak_mb": _peak()}
    )


def _peak() -> float:
    """Return this process's most memory so far, which sampling it from outside can miss."""
    with suppress(OSError, StopIteration), open("/proc/self/status", encoding="ascii") as status:
        return int(next(line for line in status if line.startswith("VmHWM")).split()[1]) / 1024
    return float(psutil.Process().memory_info().rss / 2**20)
