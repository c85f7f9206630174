"""Sweeps of instances, solvers, formulations and repeats."""

import hashlib
import json
import logging
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

from ermopt.benchmarks.report import write_report
from ermopt.benchmarks.results import ResultFile, Results, Row
from ermopt.benchmarks.run import Job, run, versions
from ermopt.benchmarks.suites import instances
from ermopt.formulations.problem import Problem, formulation_for, formulations_named
from ermopt.formulations.settings import number
from ermopt.formulations.stored.format1_fingerprint import fingerprints
from ermopt.instances.errors import InputError
from ermopt.solvers.registry import can_solve, choose, find

_log = logging.getLogger(__name__)
_KEYED = (
    "instance",
    "fingerprint",
    "solver",
    "formulation",
    "options",
    "repeat",
    "time_limit",
    "memory_limit",
    "versions",
)

Task = tuple[Row, Job, Problem]


def bench(
    problems: Any,
    solvers: Sequence[str] = ("auto",),
    out: str | Path = "bench",
    *,
    formulations: Sequence[str] = ("auto",),
    options: dict[str, Any] | None = None,
    repeats: int = 1,
    time_limit: float = 60.0,
    memory_limit: float = 4096.0,
    scheduler: str | None = None,
) -> Results:
    """Run each solver on each problem, each run in a process of its own.

    Rows go to ``results.csv`` as they finish, and a row that is there already is not run again.

    Parameters
    ----------
    problems : list, or one of its items
        Suite names, folders, problem files, problems, or dicts of problems by name.
    solvers : list of str
    out : path
        The folder for ``results.csv`` and ``report.html``.
    formulations : list of str
        Each is tried on the problems that it takes. A problem that none takes has its default.
    options : dict, optional
        Given to every solver.
    repeats : int
    time_limit, memory_limit : float
        Seconds and megabytes for each run, after which it is killed.
    scheduler : str, optional
        The address of a Dask scheduler to run on.

    Returns
    -------
    Results

    Examples
    --------
    >>> results = ermopt.bench(ermopt.examples.savings(), ["auto"], "results")
    >>> results.rows[0]["status"]
    'optimal'
    """
    solvers, options = [solvers] if isinstance(solvers, str) else list(solvers), options or {}
    formulations = [formulations] if isinstance(formulations, str) else formulations
    listed, count = list(instances(problems)), int(number(repeats, "repeats", 1))
    limits = (
        number(time_limit, "time_limit", strict=True),
        number(memory_limit, "memory_limit", strict=True),
    )
    for name in set(solvers) - {"auto"}:
        find(name)
    for name in formulations:
        formulations_named(name)
    try:
        Path(out).mkdir(parents=True, exist_ok=True)
        file = ResultFile(Path(out, "results.csv"))
    except OSError as error:
        raise InputError(
            f"{out} cannot be written to ({error.strerror}); choose another folder."
        ) from None
    keys: dict[str, None] = {}

    def tasks(installed: str) -> Iterator[Task]:
        for done, instance in enumerate(listed):
            try:
                problem = instance.make()
            except InputError as error:
                key = hashlib.sha256(f"{instance.name} {error}".encode()).hexdigest()[:24]
                keys[key] = None
                if key not in file.rows:
                    file.add(
                        {
                            "key": key,
                            "instance": instance.name,
                            "formulation": "auto",
                            "outcome": "refused",
                            "message": str(error),
                        }
                    )
                continue
            stated = [
                name
                for name in formulations
                if name == "auto" or any(each.takes(problem) for each in formulations_named(name))
            ]
            earlier = next(fingerprints(problem)) if file.rows else ""
            common = {
                "instance": instance.name,
                "family": instance.family,
                "known_optimum": instance.optimum,
            }
            common |= {
                "fingerprint": problem.fingerprint,
                "rows": len(problem.sample),
                "versions": installed,
            }
            common |= {
                "options": json.dumps(options, sort_keys=True, default=repr),
                "time_limit": limits[0],
                "memory_limit": limits[1],
            }
            for repeat, solver, formulation in product(range(count), solvers, stated or ["auto"]):
                row: Row = common | {"solver": solver, "formulation": formulation, "repeat": repeat}
                key = row["key"] = _key(row)
                if (
                    key not in file.rows
                    and (old := _key(row | {"fingerprint": earlier})) in file.rows
                ):
                    key = old  # a row saved with format 1's fingerprint
                    file.rows[key]["fingerprint"] = problem.fingerprint
                known, keys[key] = key in keys or key in file.rows, None
                if known:
                    continue
                _log.info(
                    "instance %d of %d: %s by %s", done + 1, len(listed), instance.name, solver
                )
                given = options | ({} if formulation == "auto" else {"formulation": formulation})
                try:
                    job = Job(*choose(solver, problem, given), *limits)
                except InputError as error:
                    chosen = (
                        None if formulation == "auto" else formulation_for(problem, formulation)
                    )
                    able = solver == "auto" or can_solve(find(solver), problem, chosen)
                    file.add(
                        row
                        | {"outcome": "refused" if able else "unsupported", "message": str(error)}
                    )
                    continue
                yield row, job, problem

    finished = (
        _on_dask(scheduler, tasks)
        if scheduler
        else (row | run(job, p) for row, job, p in tasks(versions()))
    )
    for row in finished:
        file.add(row)
    results = Results([file.rows[key] for key in keys])
    write_report(results, Path(out, "report.html"))
    return results


def _key(row: Row) -> str:
    return hashlib.sha256(repr([row[name] for name in _KEYED]).encode()).hexdigest()[:24]


def _on_dask(address: str, tasks: Any) -> Iterable[Row]:
    """Keep the workers busy. Dask gives a dead worker's run to another."""
    try:
        from distributed import Client, KilledWorker, wait
    except ImportError:
        raise InputError("Dask is not installed; install ermopt's dask extra.") from None
    try:
        client = Client(address, timeout=10)
    except (OSError, ValueError):
        raise InputError(f"No Dask scheduler answers at {address}; check the address.") from None
    with client:
        _log.info("waiting for a Dask worker")
        waiting = tasks(client.submit(versions, pure=False).result())
        running: dict[Any, Row] = {}
        while True:
            room = 2 * max(sum(client.nthreads().values()), 1)
            while len(running) < room and (task := next(waiting, None)):
                # Inside a partial, the arguments are hidden from Dask, which would take them apart.
                running[client.submit(partial(run, *task[1:]), pure=False)] = task[0]
            if not running:
                return
            for future in wait(list(running), return_when="FIRST_COMPLETED").done:
                try:
                    yield running[future] | future.result()
                except KilledWorker:
                    yield running[future] | {
                        "outcome": "crashed",
                        "message": "it killed every worker that tried it",
                    }
                del running[future]
