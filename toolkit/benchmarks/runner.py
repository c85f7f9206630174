"""Sweeps of instances, solvers, formulations and repeats."""

import hashlib
import logging
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

from ermopt.benchmarks.entries import Entry, Field
from ermopt.benchmarks.report import write_report
from ermopt.benchmarks.results import Results
from ermopt.benchmarks.rows import ResultFile, Row
from ermopt.benchmarks.run import Job, run, versions
from ermopt.benchmarks.study import Study, plan
from ermopt.benchmarks.suites import Instance, instances
from ermopt.formulations.certificates.format1_fingerprint import fingerprints
from ermopt.formulations.problems.problem import Problem
from ermopt.formulations.programs.program import Program
from ermopt.formulations.progress import shows_progress
from ermopt.instances.errors import InputError
from ermopt.io.writing import replacing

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

type Task = tuple[Row, Job, Problem | Program]


@shows_progress("starting")
def bench(
    problems: Any,
    solvers: Sequence[str | Mapping[str, Any]] | None = None,
    out: str | Path | None = None,
    *,
    formulations: Sequence[str] | None = None,
    options: dict[str, Any] | None = None,
    repeats: int | None = None,
    seeds: int | None = None,
    gap: float | None = None,
    time_limit: float | None = None,
    memory_limit: float | None = None,
    logs: bool | None = None,
    scheduler: str | None = None,
) -> Results:
    """Run each entry on each problem, each run in a process of its own.

    Rows go to ``results.csv`` as they finish, and a row that is there already is not run again,
    unless it is of your own solver or formulation and that code has changed.

    Parameters
    ----------
    problems : list, or one of its items
        Suite names, folders, problem files, problems, programs, or dicts of problems and programs
        by name. Or one study file, whose settings give way to those given here.
    solvers : list of str or dict, default ["auto"]
        Names, or entries: dicts of ``solver`` and any of ``formulation``, ``options``, ``name``.
    out : path, default "bench"
        The folder for ``results.csv``, ``report.html``, and the tables and pictures.
    formulations : list of str, optional
        For the entries that name none. Each is tried on the problems that it takes. A problem
        that none takes has its default.
    options : dict, optional
        Given to every solver, under an entry's own.
    repeats : int, default 1
    seeds : int, default 1
        How many draws of each random instance of a suite.
    gap : float, optional
        Rank by the time until ``objective - checked_bound`` first fell to this. A program's
        gap is in its own units.
    time_limit, memory_limit : float, default 60 and 4096
        Seconds and megabytes for each run, after which it is killed.
    logs : bool, default False
        Keep what each solver prints, in the folder ``logs``.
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
    study = plan(
        problems,
        solvers=solvers,
        out=out,
        formulations=formulations,
        options=options,
        repeats=repeats,
        seeds=seeds,
        gap=gap,
        time_limit=time_limit,
        memory_limit=memory_limit,
        logs=logs,
    )
    return run_study(study, scheduler)


def run_study(study: Study, scheduler: str | None = None) -> Results:
    """Run what a study's folder still lacks, and write its report."""
    sweep = _Sweep(study)
    finished = (
        _on_dask(scheduler, sweep.tasks)
        if scheduler
        else (row | run(job, problem) for row, job, problem in sweep.tasks(versions()))
    )
    for row in finished:
        sweep.save(row)
    results = sweep.results()
    write_report(results, sweep.folder)
    return results


class _Sweep:
    """The runs of a study, and which of them are in its file."""

    def __init__(self, study: Study) -> None:
        self._study = study
        self.folder = Path(study.out or "bench")
        self._field = Field(study.solvers, study.formulations, study.options)
        self._instances = [
            draw for each in instances(study.problems) for draw in each.draws(study.seeds)
        ]
        # By key, how this study knows each of its rows, which an earlier one may have saved.
        self._wanted: dict[str, Row] = {}
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            if study.logs:
                (self.folder / "logs").mkdir(exist_ok=True)
            self._file = ResultFile(self.folder / "results.csv")
        except OSError as error:
            raise InputError(
                f"{self.folder} cannot be written to ({error.strerror}); choose another folder."
            ) from None

    def tasks(self, installed: str) -> Iterator[Task]:
        """Yield the runs to make, and save at once those that cannot start."""
        for done, instance in enumerate(self._instances, 1):
            try:
                problem = instance.make()
            except InputError as error:
                row = {"key": _digest(f"{instance.name} {error}"), "instance": instance.name}
                if self._is_new(row["key"], {}):
                    self.save(
                        row | {"formulation": "auto", "outcome": "refused", "message": str(error)}
                    )
                continue
            for row, entry in self._missing(instance, problem, installed):
                place = done, len(self._instances), instance.name, row["entry"]
                _log.info("instance %d of %d: %s by %s", *place)
                try:
                    chosen = entry.chosen(problem)
                except InputError as error:
                    outcome = "refused" if entry.takes(problem) else "unsupported"
                    self.save(row | {"outcome": outcome, "message": str(error)})
                    continue
                study = self._study
                job = Job(*chosen, study.time_limit, study.memory_limit, study.gap, study.logs)
                yield row, job, problem

    def save(self, row: Row) -> None:
        """Save a finished run."""
        if "log" in row:
            stem = re.sub(r"[^A-Za-z0-9]+", "-", f"{row['instance']} {row['entry']}").strip("-")
            row["log_file"] = f"logs/{stem[:100]}-{row['key'][:8]}.log"
            with replacing(self.folder / row["log_file"]) as draft:
                draft.write_bytes(row["log"])
        self._file.add(row)

    def results(self) -> Results:
        """Return the study's rows."""
        return Results([self._file.rows[key] | known for key, known in self._wanted.items()])

    def _missing(
        self, instance: Instance, problem: Problem | Program, installed: str
    ) -> Iterator[tuple[Row, Entry]]:
        study = self._study
        saved = self._file.rows
        fingerprint = problem.fingerprint
        earlier = ""
        if isinstance(problem, Program):
            rows = len(problem.limits)
        else:
            rows = len(problem.sample)
            earlier = next(fingerprints(problem), "") if saved else ""
        common = {
            "instance": instance.name,
            "family": instance.family,
            "known_optimum": instance.optimum,
            "rows": rows,
            "versions": installed,
            "time_limit": study.time_limit,
            "memory_limit": study.memory_limit,
            "target_gap": study.gap,
        }
        for repeat, entry in product(range(study.repeats), self._field.entries_for(problem)):
            known = {"fingerprint": fingerprint, "seed": instance.seed}
            known["entry"] = entry.title
            row = common | known | entry.cells | {"repeat": repeat, "code": entry.code(problem)}
            key = _key(row)
            if key not in saved and (old := _key(row | {"fingerprint": earlier})) in saved:
                key = old  # a row saved with format 1's fingerprint
            if self._is_new(key, known):
                yield row | {"key": key}, entry

    def _is_new(self, key: str, known: Row) -> bool:
        new = key not in self._wanted and key not in self._file.rows
        self._wanted.setdefault(key, known)
        return new


def _key(row: Row) -> str:
    # With no gap and no code of the user's, the key is the same as in format 1.
    gap = [] if row["target_gap"] is None else [row["target_gap"]]
    code = [row["code"]] if row["code"] else []
    return _digest(repr([row[name] for name in _KEYED] + gap + code))


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:24]


def _on_dask(address: str, tasks: Any) -> Iterable[Row]:
    """Keep the workers busy. Dask gives a dead worker's run to another."""
    try:
        from distributed import Client, KilledWorker, wait
    except ImportError:
        raise InputError("Dask is not installed; install ermopt's dask extra.") from None
    try:
        client = Client(address, timeout=10)
    except OSError, ValueError:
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
