import csv
import os
import signal
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import ermopt
from ermopt import Answer, Solver, bench, examples, generators
from ermopt.benchmarks import baselines
from ermopt.benchmarks.results import ResultFile
from ermopt.benchmarks.suites import SUITES
from ermopt.formulations.classifiers.constant import Constant
from ermopt.solvers import registry


@pytest.fixture
def register(monkeypatch):
    """Register a solver of the smallest examples alone, so that its runs have no warm-up."""
    monkeypatch.setattr(registry, "_solvers", dict(registry._solvers))
    return lambda name, run: ermopt.register(Solver(name, run, lambda p: len(p.sample) in (2, 8)))


honest = registry.find("enumerate").run


def test_failures_are_rows_and_the_rest_go_on(register, tmp_path):
    register("crashes", lambda problem, clock: os._exit(9))
    register("hangs", lambda problem, clock: time.sleep(600))
    register("swells", lambda problem, clock: (np.ones(10**8), time.sleep(600)))
    register("honest", honest)
    names = ["crashes", "hangs", "swells", "hull", "honest"]
    results = bench(
        {"=<b>$x^$": examples.savings()}, names, tmp_path, time_limit=3, memory_limit=500
    )
    assert [row["outcome"] for row in results.rows] == [
        "crashed",
        "timeout",
        "out of memory",
        "unsupported",
        "finished",
    ]
    assert (results.rows[-1]["objective"], results.rows[-1]["agreed"]) == (0.25, "yes")
    assert results.rows[0]["instance"] == "=<b>$x^$"
    with (tmp_path / "results.csv").open() as file:
        assert next(csv.DictReader(file))["instance"] == "'=<b>$x^$"
    page = (tmp_path / "report.html").read_text()
    assert "=&lt;b&gt;" in page
    assert "http" not in page


def test_a_killed_sweep_resumes_by_content(register, tmp_path):
    register("honest", honest)
    path, savings = tmp_path / "results.csv", examples.savings()
    first = bench({"p": savings}, "honest", tmp_path, repeats=2).rows
    path.write_bytes(path.read_bytes()[:-20])
    again = bench({"p": savings}, "honest", tmp_path, repeats=2).rows
    assert again[0] == first[0]
    assert len(path.read_text().splitlines()) == 3
    assert (
        bench({"p": replace(savings, false_positive=3)}, "honest", tmp_path).rows[0]["objective"]
        == 3 / 8
    )
    assert len(path.read_text().splitlines()) == 4


def test_someone_elses_results_file_is_left_alone(tmp_path):
    (tmp_path / "results.csv").write_text("my,own")
    with pytest.raises(ermopt.InputError, match="not a results file"):
        bench("tiny", out=tmp_path)
    assert (tmp_path / "results.csv").read_text() == "my,own"


def test_results_stored_in_format_1_still_open():
    (row,) = ResultFile(
        Path(__file__).with_name("stored") / "format1" / "results.csv"
    ).rows.values()
    assert (row["instance"], row["objective"], row["format"]) == ("detour", 0.5, 1)


def test_a_disagreement_fails_the_command(register, run):
    register("honest", honest)
    register("boasts", lambda problem, clock: iter([Answer(Constant(True), bound=0.5)]))
    status, output, _ = run(
        "bench", "tiny", "--solver", "honest", "--solver", "boasts", "--out", "b"
    )
    assert status == 1
    assert "DISAGREEMENT on three-points: boasts says at least 0.5" in output


def test_dask_gives_the_same_rows_though_a_worker_dies(register, tmp_path):
    from distributed import LocalCluster

    def kills_its_worker_once(problem, clock, marker=tmp_path / "killed"):
        if not marker.exists():
            marker.touch()
            os.kill(os.getppid(), signal.SIGKILL)
            time.sleep(600)
        yield from honest(problem, clock)

    register("fragile", kills_its_worker_once)
    with LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
    ) as cluster:
        remote = bench(
            "tiny", "fragile", tmp_path / "a", repeats=3, scheduler=cluster.scheduler_address
        )
    assert (tmp_path / "killed").exists()
    local = bench("tiny", "fragile", tmp_path / "b", repeats=3)
    same = [
        [(row["key"], row["outcome"], row["objective"]) for row in each.rows]
        for each in (remote, local)
    ]
    assert same[0] == same[1]
    assert [row["status"] for row in remote.ran] == ["optimal"] * 9


@pytest.mark.parametrize(
    "instance", SUITES["tiny"] + SUITES["small"], ids=lambda instance: instance.name
)
def test_suites_are_seeded_and_solve(instance):
    solution = ermopt.solve(instance.make())
    assert (solution.status, solution.fingerprint) == ("optimal", instance.make().fingerprint)
    assert instance.optimum in (None, solution.objective)


def test_the_baselines_solve_the_same_problems():
    sample, moves = generators.gaussian_table(500, 3)
    points = np.column_stack([column.numbers.round(1) for column in sample.X])
    sample = ermopt.Sample(points, sample.y)
    errors = ermopt.solve(ermopt.ICERM(sample, moves)).figures["errors"]
    assert baselines.max_flow(*baselines.conflict_graph(points, sample.y))[0] == errors
    score = ermopt.frontier(ermopt.FairERM(sample, moves, gamma=1)).score
    assert baselines.hull_by_cuts(points, sample.y) == len(score.rates) + 1
