"""One benchmark run, in a process of its own."""

import logging
import os
import platform
import sys
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from importlib.metadata import version
from math import inf, isfinite
from tempfile import TemporaryFile
from time import monotonic
from typing import IO, Any

import numpy as np
import psutil

import ermopt
from ermopt import examples
from ermopt.benchmarks.progress import Point, summarise
from ermopt.benchmarks.rows import Row
from ermopt.formulations.certificates.priced_class import PricedList
from ermopt.formulations.certificates.tree import ProofTree
from ermopt.formulations.classes.scorecards.definition import Scorecards
from ermopt.formulations.erm import IAERM, ICERM
from ermopt.formulations.graded_erm import AmountERM, TierERM
from ermopt.formulations.problems.constraints import ApprovalRate
from ermopt.formulations.problems.kinds import CUTS
from ermopt.formulations.problems.problem import Problem
from ermopt.formulations.problems.solution import Solution
from ermopt.formulations.problems.tier_share import TierShare
from ermopt.formulations.programs.builder import Builder
from ermopt.formulations.programs.program import Program
from ermopt.formulations.programs.result import ProgramResult
from ermopt.instances import generators
from ermopt.instances.compiled.kernels import always_compile
from ermopt.instances.errors import InputError, TooLargeError
from ermopt.solvers.interface import Clock, Solver
from ermopt.solvers.programs import SETTLED, checked_results
from ermopt.solvers.solve import checked_answers
from ermopt.solvers.tally import Sighting, tally
from ermopt.solvers.worker import Worker, grace, post

_LIBRARIES = "numpy", "numba", "scipy", "cvxpy", "highspy", "pulp", "ortools", "clarabel"
_WARM_UP_SECONDS = 60.0


@dataclass(frozen=True)
class Job:
    """What to run, its limits in seconds and megabytes, and what to record."""

    solver: Solver
    options: dict[str, Any]
    time_limit: float
    memory_limit: float
    gap: float | None = None
    logs: bool = False


def versions() -> str:
    """Name the versions that a time depends on."""
    own = f"python {platform.python_version()}; ermopt {ermopt.__version__}"
    return "; ".join([own, *(f"{name} {version(name)}" for name in _LIBRARIES)])


def run(job: Job, problem: Problem | Program) -> Row:
    """Run a job, and describe how it ended. Nothing that the solver does can make this fail."""
    if not job.logs:
        return _supervise(job, problem, None)
    with TemporaryFile() as output:  # the log travels in the row, as this may be another machine
        row = _supervise(job, problem, output)
        output.seek(0)
        return row | {"log": output.read()}


def _supervise(job: Job, problem: Problem | Program, output: IO[bytes] | None) -> Row:
    row: Row = {"outcome": "finished", "peak_mb": 0.0, "versions": versions()}
    points: list[Point] = []
    worker = Worker(output)
    process = psutil.Process(worker.process.pid)
    deadline = monotonic() + _WARM_UP_SECONDS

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
                points += update.pop("points")
                row |= update | {"peak_mb": max(row["peak_mb"], update.get("peak_mb", 0.0))}
                watch()
    except TimeoutError:
        row["outcome"] = "timeout"
    except MemoryError:
        row["outcome"] = "out of memory"
    except Exception as error:
        kinds: dict[type, str] = {TooLargeError: "too large", InputError: "refused"}
        row = {name: row[name] for name in ("peak_mb", "versions")}
        points = []
        row |= {"outcome": kinds.get(type(error), "crashed"), "message": f"{error}" or repr(error)}
    finally:
        worker.stop()
    return row | summarise(points, job.time_limit, job.gap)


def _measure(job: Job, problem: Problem | Program) -> Iterator[Row | None]:
    if isinstance(problem, Program):
        _warm_up_backend(job, problem)
        least = -inf
    else:
        _warm_up(job, problem)
        least = problem.least_objective
    if job.logs:
        _start_log()
    yield None
    clock = Clock(job.time_limit)

    def listener(counts: dict[str, int], sightings: list[Sighting]) -> None:
        points = [
            Point(
                at - clock.start,
                inf if error is None else float(error),
                float(least if bound is None else bound),
            )
            for at, error, bound in sightings
        ]
        post(counts | {"points": points})

    tally.listen(listener, job.logs)
    for solution, described in _answers(job, problem, clock):
        proved = solution.status in SETTLED and solution.seconds.solve <= job.time_limit
        outcome = "finished" if proved or clock.left > 0 else "timeout"
        point = Point.of(solution)
        if job.logs:
            figures = (f"{name} {value:.7g}" for name, value in point._asdict().items())
            print(f"ermopt: {solution.status}", *figures, sep=", ")
        tally.tell()
        yield described | {"outcome": outcome, "points": [point]}
    tally.tell()


def _answers(
    job: Job, problem: Problem | Program, clock: Clock
) -> Iterator[tuple[Solution | ProgramResult, Row]]:
    """Yield each checked answer, with its cells."""
    if isinstance(problem, Program):
        for result in checked_results(job.solver, problem, clock, job.options):
            root = {"root_bound": result.checked_bound} if isfinite(result.checked_bound) else {}
            yield result, _describe(result, _agrees(result)) | root | {"build_s": 0.0}
        return
    for solution in checked_answers(job.solver, problem, clock, job.options):
        is_final = solution.claim in ("optimal", "infeasible")
        agreed = solution.verified and (not is_final or solution.claim == solution.status)
        yield solution, _describe(solution, agreed) | _root(job, problem, solution)


def _agrees(result: ProgramResult) -> bool:
    """Whether the checks bear out what the solver claimed of a program."""
    holds = result.status != "unknown" and all(check.holds for check in result.checks)
    return holds and (result.claim not in SETTLED or result.claim == result.status)


def _start_log() -> None:
    """Drop what the warm-up printed, and leave no line waiting in case the run is killed."""
    sys.stdout.reconfigure(line_buffering=True)  # type: ignore[union-attr]
    os.ftruncate(2, 0)
    os.lseek(2, 0, os.SEEK_SET)
    logging.getLogger("ermopt").addHandler(logging.StreamHandler())


def _root(job: Job, problem: Problem, solution: Solution) -> Row:
    """Return the bound before any branching, if this answer shows it."""
    if "relaxation" in solution.figures:
        return {"root_bound": float(solution.figures["relaxation"])}
    closed = solution.status == "optimal" and solution.proof == "checked"
    at_root = closed and job.solver.backend is not None and not tally.counts.get("nodes")
    # Under constraints, a proof made in time is the relaxation's, unless it tries single rules.
    priced = problem.constraints and solution.certificate and solution.reason == "finished"
    if not problem.randomized and isinstance(solution.certificate, ProofTree | PricedList):
        priced = False
    return {"root_bound": solution.checked_bound} if at_root or priced else {}


def _warm_up(job: Job, problem: Problem) -> None:
    """Solve small problems of the same kind, so that imports and compiling are not timed."""
    always_compile()
    table = generators.census_table(400)
    graph = generators.geometric(60)
    small: list[Problem] = [examples.loans(600), ICERM(*graph), IAERM(*table), IAERM(*graph)]
    small += [IAERM(table[0].take(table[0].y.nonzero()[0][:5]), table[1], Scorecards(1))]
    small += [examples.fair_scores(200), examples.fair_loans(600)]
    small += [IAERM(*generators.random_graph(100)), IAERM(*table, Scorecards(1))][
        : 2 * (job.solver.backend is None)
    ]
    if problem.constraints:
        quota: dict[str, Any] = {"constraints": [ApprovalRate(at_most=0.3)], "randomized": True}
        small += [kind(*generators.gaussian_table(100), **quota) for kind in (ICERM, IAERM)]
    if problem.loss is not None:
        small = _like_graded(problem)
    alike = (type(problem), ICERM) if problem.kind in CUTS else type(problem)  # IA can be a cut too
    options = {key: value for key, value in job.options.items() if key == "formulation"}
    for other in small:
        if isinstance(other, alike) and all(
            each.takes(other) for each in (job.solver, *options.values())
        ):
            with suppress(Exception):  # only the real run's failures are results
                list(checked_answers(job.solver, other, Clock(5.0), options))


def _warm_up_backend(job: Job, program: Program) -> None:
    """Solve a tiny program of the same sort, so that importing its library is not timed."""
    builder = Builder()
    x = builder.variables("x", np.array([-1.0, -2.0]), integer=bool(program.integer.any()))
    builder.rows(np.ones(1), (0, x, 1))
    tiny = builder.program(squares=None if program.squares is None else np.ones(2))
    with suppress(Exception):  # only the real run's failures are results
        list(checked_results(job.solver, tiny, Clock(_WARM_UP_SECONDS), {}))


def _like_graded(problem: Problem) -> list[Problem]:
    """Return small problems of tiers or amounts, on a table and on a graph."""
    small: list[Problem] = []
    for sample, reporting in (generators.gaussian_table(400), generators.geometric(60)):
        costs = np.column_stack([sample.y, ~sample.y, ~sample.y])
        cap = [TierShare(2, at_most=0.3)] if problem.constraints else []
        small.append(TierERM(sample.X, costs, reporting, constraints=cap))
        small += [AmountERM(sample.X, sample.y, reporting, loss=each) for each in ("squared", 0.5)]
    return [each for each in small if each.kind is problem.kind]


def _describe(solution: Solution | ProgramResult, agreed: bool) -> Row:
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
