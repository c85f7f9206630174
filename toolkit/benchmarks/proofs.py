"""Checked optima of the NP-hard problems, against MILP solvers."""

import re
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter
from typing import Any

import msgspec
import numpy as np

from ermopt.benchmarks.rows import Row
from ermopt.benchmarks.suites import instances
from ermopt.benchmarks.timing import Shelf, side_by_side, timed, with_mean
from ermopt.formulations.classes.scorecards.definition import Scorecards
from ermopt.formulations.erm import IAERM, ICERM
from ermopt.formulations.evidence import Certificate
from ermopt.formulations.problems.kinds import Kind
from ermopt.formulations.problems.problem import Problem
from ermopt.formulations.problems.solution import Solution
from ermopt.formulations.stored.schema import record
from ermopt.instances.sample import Sample
from ermopt.instances.tables.reading import read_table
from ermopt.io.exporting import export
from ermopt.solvers.solve import solve_or_stop

_LIMIT = 30.0
_COMPAS = "age juv_fel_count juv_misd_count juv_other_count priors_count decile_score"


def compare_proofs(shelf: Shelf) -> Iterator[Row]:
    """Set `auto` against HiGHS's unchecked proof, and against SCIP's exact mode if it is there."""
    rows: dict[str, list[Row]] = {"HiGHS": [], "check": [], "SCIP": [], "bytes": []}
    for instance in instances(["small", "medium"]):
        problem = instance.make()
        if not isinstance(problem, Problem) or problem.kind is not Kind.FREE_IA:
            continue
        name, (seconds, ours) = instance.name, _proved(problem)
        theirs = timed(partial(solve_or_stop, problem, "highs", _LIMIT))[0]
        rows["HiGHS"].append(side_by_side(name, "HiGHS, unchecked", theirs, seconds))
        solving = ours.seconds.build + ours.seconds.solve
        rows["check"].append(side_by_side(f"{name}, check", "solving", solving, ours.seconds.check))
        if shutil.which("scip"):
            exact, size, closed = _exact_scip(problem)
            against = "SCIP, exact" if closed else "SCIP, exact (still open)"
            own = len(msgspec.json.encode(record(Certificate).write(ours.certificate)))
            rows["SCIP"].append(side_by_side(name, against, exact, seconds))
            rows["bytes"].append(side_by_side(f"{name}, bytes of proof", against, size, own))
    for group in filter(None, rows.values()):
        yield from with_mean(group)


def _proved(problem: Problem) -> tuple[float, Solution]:
    seconds, solution = timed(lambda: solve_or_stop(replace(problem)))
    if (solution.status, solution.proof) != ("optimal", "checked"):
        raise RuntimeError(f"auto proved no optimum: {solution}")
    return seconds, solution


def _exact_scip(problem: Problem) -> tuple[float, int, bool]:
    """Return SCIP's seconds, its VIPR certificate's bytes, and whether it closed."""
    with TemporaryDirectory() as folder:
        export(problem, Path(folder, "model.mps"))
        commands = "set exact enable TRUE set certificate filename proof.vipr "
        commands += f"set limits time {_LIMIT} read model.mps optimize quit"
        start = perf_counter()
        log = ""
        with suppress(subprocess.TimeoutExpired):
            log = subprocess.run(
                ["scip", "-c", commands],
                cwd=folder,
                capture_output=True,
                text=True,
                timeout=2 * _LIMIT,
                check=True,
            ).stdout
        seconds = min(perf_counter() - start, _LIMIT)
        size = sum(path.stat().st_size for path in Path(folder).glob("proof.vipr*"))
    if not size:
        raise RuntimeError("scip wrote no certificate; it needs version 10, built with exact mode")
    return seconds, size, bool(re.search(r"Status +: problem is solved \[optimal", log))


def compare_scorecards(shelf: Shelf) -> Iterator[Row]:
    """Set `auto` against the MILP in HiGHS, which has 110 times as long, up to five minutes."""
    for name, problem in _scorecard_cases(shelf):
        seconds = _proved(problem)[0]
        start = perf_counter()
        limit = min(110 * seconds, 300.0)
        closed = solve_or_stop(problem, "highs", limit).status == "optimal"
        theirs = perf_counter() - start if closed else limit
        against = "MILP in HiGHS" if closed else "MILP in HiGHS (still open)"
        yield side_by_side(name, against, theirs, seconds)


def _scorecard_cases(shelf: Shelf) -> Iterator[tuple[str, Any]]:
    for _, adult in shelf("adult-ic"):
        sample = adult.sample
        steps = {"capital_gain": 1000, "capital_loss": 100}
        X = {column.name: column.numbers // steps.get(column.name, 1) for column in sample.X}
        yield "Adult, -10 to 10", IAERM(Sample(X, sample.y), ["fixed"] * len(X), Scorecards(10))
        if (compas := shelf.table("adult-ic").with_name("compas.csv")).exists():
            table = read_table(compas)
            X = {name: table[name].numbers for name in _COMPAS.split()}
            X["felony"] = np.array(table.to_dict()["c_charge_degree"]) == "F"
            sample = Sample(X, 1 - table["two_year_recid"].numbers)
            yield "COMPAS, -5 to 5", IAERM(sample, ["fixed"] * len(X), Scorecards(5))
    for _, credit in shelf("credit-ic"):
        complete = ~np.isnan(credit.relation.values(credit.sample.X)).any(axis=1)
        deciles = [
            np.searchsorted(np.unique(np.quantile(each, np.arange(1, 10) / 10)), each, "right")
            for each in credit.relation.points(credit.sample.X)[complete].T
        ]
        sample = Sample(np.transpose(deciles), credit.sample.y[complete])
        moves = ["understate"] * len(deciles)
        yield "credit's deciles, 0 to 5", ICERM(sample, moves, Scorecards(5))
