import csv
import os
import re
import shutil
import signal
import sys
import time
from dataclasses import replace
from math import inf
from pathlib import Path

import numpy as np
import pytest

import ermopt
from ermopt import Answer, Solver, bench, examples, generators
from ermopt.benchmarks import baselines, milp_solvers, runner
from ermopt.benchmarks.entries import Entry, Field
from ermopt.benchmarks.progress import Point, summarise
from ermopt.benchmarks.results import Results
from ermopt.benchmarks.rows import COLUMNS, ResultFile
from ermopt.benchmarks.suites import SUITES
from ermopt.formulations.classifiers.constant import Constant
from ermopt.solvers import interface, registry
from ermopt.solvers.backends import pulp
from ermopt.solvers.tally import Tally

FORMAT_1 = Path(__file__).with_name("stored") / "format1" / "results.csv"


@pytest.fixture
def register(monkeypatch):
    """Register a solver of the smallest examples alone, so that its runs have no warm-up."""
    monkeypatch.setattr(registry, "_solvers", dict(registry._solvers))
    return lambda name, run: ermopt.register(Solver(name, run, lambda p: len(p.sample) in (2, 8)))


honest = registry.find("enumerate").run


@pytest.mark.slow
def test_failures_are_rows_and_the_rest_go_on(register, tmp_path):
    register("crashes", lambda problem, clock: os._exit(9))

    def hangs(problem, clock):
        print("stuck")
        clock.count(nodes=2)
        clock.count(nodes=3, variables=7, constraints=4)
        time.sleep(600)

    register("hangs", hangs)
    register("swells", lambda problem, clock: (np.ones(10**8), time.sleep(600)))
    register("honest", honest)
    names = ["crashes", "hangs", "swells", "hull", "honest"]
    results = bench(
        {"=<b>$x^$": examples.savings()}, names, tmp_path, time_limit=3, memory_limit=500, logs=True
    )
    killed = results.rows[1]
    assert (killed["nodes"], killed["variables"], killed["integral_s"]) == (5, 7, 3)
    assert (tmp_path / killed["log_file"]).read_text() == "stuck\n"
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


@pytest.mark.slow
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


def test_results_stored_in_format_1_resume_and_lose_nothing(tmp_path, monkeypatch):
    path = Path(shutil.copy(FORMAT_1, tmp_path))
    (old,) = ResultFile(path).rows.values()
    assert (old["instance"], old["objective"], old["format"]) == ("detour", 0.5, 1)
    monkeypatch.setattr(runner, "versions", lambda: old["versions"])
    monkeypatch.setattr(runner, "run", lambda job, problem: {"outcome": "timeout"})
    detour = {"detour": examples.detour()}
    assert bench(detour, out=tmp_path).ranking()[0]["proved"] == "1 of 1"
    assert path.read_bytes() == FORMAT_1.read_bytes()
    rows = bench(detour, out=tmp_path, repeats=2).rows
    assert [(row["outcome"], row["format"]) for row in rows] == [("finished", 1), ("timeout", 2)]
    assert path.read_text().splitlines()[1].startswith(FORMAT_1.read_text().splitlines()[1] + ",")
    assert next(iter(ResultFile(path).rows.values())) == old
    assert bench(detour, out=tmp_path, gap=0.1).rows[0]["format"] == 2  # another question


@pytest.mark.slow
def test_a_study_ranks_hedge_by_its_time_to_the_gap(run, monkeypatch):
    instance = next(each for each in SUITES["small"] if each.family == "fair-scores")
    monkeypatch.setitem(SUITES, "one", [instance])
    Path("study.toml").write_text(
        'problems = "one"\nsolvers = ["highs"]\ngap = 0.5\nlogs = true\n'
        '[[entries]]\nsolver = "hedge"\n'
        '[[entries]]\nsolver = "hedge"\nname = "rough"\noptions = { nu = 0.05 }\n'
    )
    assert run("bench", "study.toml", "--gap", 0.001)[0] == 0
    results, folder = bench("study.toml", gap=0.001), Path("study-results")
    highs, hedge, rough = results.rows
    assert len(ResultFile(folder / "results.csv").rows) == 3
    assert (hedge["status"], rough["to_gap_s"]) == ("feasible", None)
    assert hedge["to_gap_s"] == pytest.approx(
        hedge["build_s"] + hedge["solve_s"] + hedge["check_s"]
    )
    reached = {entry["solver"]: entry["reached_gap"] for entry in results.ranking()}
    assert reached == {"highs": "1 of 1", "hedge": "1 of 1", "rough": "0 of 1"}
    assert list(reached)[-1] == "rough"
    assert (highs["variables"], highs["constraints"], highs["nodes"]) == (1001, 2, None)
    assert highs["root_bound"] == pytest.approx(highs["objective"])
    assert hedge["iterations"] > rough["iterations"] > 0 < highs["iterations"]
    moments = [moment for moment in results.progress() if moment["entry"] == "hedge"]
    assert len(moments) > 10
    assert all(m["bound"] <= highs["objective"] + 1e-9 <= m["error"] + 2e-9 for m in moments)
    assert "Running HiGHS" in (folder / highs["log_file"]).read_text()
    assert "rough" in (folder / "convergence.svg").read_text()
    assert (folder / "results.tex").read_text() == results.to_latex()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('problems = "tiny"\nsedes = 2', "study.toml: .*did you mean 'seeds'"),
        ('problem = "tiny"\nsolvers = ["highs"]', "did you mean 'problems'"),
        ('solvers = ["highs"]', "no problems"),
        ("problems = 3", "problems is 3"),
        ('problems = "tinny"', "tinny is no problem file"),
        ('problems = "study.toml"', "is a study"),
        ('problems = "tiny"\nseeds = 1.5', "whole number"),
        ('problems = "tiny"\ngap = -1', "gap is -1"),
        ('problems = "tiny"\n[[entries]]\nsolver = "hull"\noption = {}', "mean 'options'"),
        ('problems = "tiny"\n[[entries]]\nname = "a"', "missing required field `solver`"),
        ('problems = "tiny"\nsolvers = "hull"\nentries = [{solver="highs", name="hull"}]', "Two"),
        ('problems = "tiny"\nsolvers = "hull"\nentries = [{solver="hull", name="a"}]', "another"),
    ],
)
def test_a_faulty_study_is_refused(run, text, message):
    Path("study.toml").write_text(text)
    status, _, error = run("bench", "study.toml")
    assert status == 2
    assert re.search(message, error)
    assert not Path("study-results").exists()


def test_only_shared_formulations_fall_back_to_the_default():
    field = Field(["highs", {"solver": "pulp-cbc", "formulation": "textbook"}], ["textbook"], {})
    constrained = replace(examples.three_points(), constraints=[ermopt.ApprovalRate(at_most=0.5)])
    for problem, expected in (
        (examples.three_points(), [("highs/textbook", True), ("pulp-cbc/textbook", True)]),
        (constrained, [("highs", True), ("pulp-cbc/textbook", False)]),
    ):
        assert [(e.title, e.takes(problem)) for e in field.entries_for(problem)] == expected


def made_up(instance, entry, seconds, **more):
    row = {"instance": instance, "fingerprint": instance, "entry": entry, "time_limit": 60}
    row |= {"outcome": "finished", "status": "optimal", "build_s": 0, "check_s": 0}
    return dict.fromkeys(COLUMNS) | row | {"solve_s": seconds} | more


def test_entries_are_ranked_on_the_instances_that_they_share():
    rows = [made_up("ic", "highs", 0.1), made_up("ia", "highs/textbook", 1, status="feasible")]
    rows += [made_up("ia", "highs/strong", 9), made_up("ia", "twin", 9)]
    assert [
        (each["instances"], each["rank"], each["solver"], each["shifted_mean_s"])
        for each in Results(rows).ranking()
    ] == [
        ("ic", 1, "highs", 0.1),
        ("ia", 1, "highs/strong", 9),
        ("ia", 1, "twin", 9),
        ("ia", 3, "highs/textbook", 60),
    ]


def test_seeds_give_an_interval_and_keep_the_first_instance():
    for instance in SUITES["small"]:
        first, second = instance.draws(2)
        assert (first, second.name) == (instance, f"{instance.name}-seed1")
        assert first.make().fingerprint != second.make().fingerprint
    assert len(SUITES["tiny"][0].draws(2)) == 1
    names = "a", "a-seed1", "a-seed2"
    rows = [made_up(name, "x", 2**k - 0.1, seed=k) for k, name in enumerate(names)]
    (mean,) = Results(rows).means()  # 2 ** (1 +- 4.303 / sqrt(3)) - 0.1
    assert (mean["shifted_mean_s"], mean["interval_s"]) == (1.9, "0.257 to 11.1")
    # Instances that differ, but not by seed, widen nothing.
    rows = [made_up(n, "x", 0.9, seed=k) for k, n in enumerate(names)] + [made_up("b", "x", 15.9)]
    assert Results(rows).ranking()[0]["interval_s"] == "1.9 to 1.9"


def test_only_checked_answers_in_time_count_toward_the_gap():
    points = [Point(1, 0.4, 0.4), Point(2, 0.5, 0.25, 0.25), Point(4, 0.5, 0.5, 0.375)]
    points += [Point(11, 0.5, 0.5, 0.5)]
    found = [summarise(points, 10, gap) for gap in (0.25, 0.125, 0.1, None)]
    assert [(f["to_gap_s"], f["integral_s"]) for f in found] == [(2, 2), (4, 3), *[(None, 3)] * 2]
    assert summarise([Point(1, inf, inf, inf)], 10, 0)["to_gap_s"] == 1  # proved infeasible
    many = [Point(k, inf, 0) for k in range(1000)]
    kept = summarise(many, 10, None)["progress"]
    assert (len(kept), kept[-1]) == (200, many[-1])


def test_users_text_stays_text_in_tables():
    results = Results([made_up("[a]|<b>_$\n", r"\input{x}&50%", 1)])
    assert r"| \[a\]\|\<b\>\_\$\\n | \\input\{x\}\&50% |" in results.to_markdown()
    assert (
        r"{[}a{]}\textbar{}\textless{}b\textgreater{}\_\$\textbackslash{}n & "
        r"\textbackslash{}input\{x\}\&50\% &"
    ) in results.to_latex()


@pytest.mark.parametrize("name", ["highs", "cvxpy-highs", "pulp-highs", "pulp-cbc", "ortools-scip"])
def test_back_ends_report_their_work(name, monkeypatch):
    if not (solver := registry.find(name)).installed():
        pytest.skip(f"{name} is not installed")
    (tally := Tally()).listen(lambda counts, sightings: None)
    for module in (interface, pulp):
        monkeypatch.setattr(module, "tally", tally)
    program = ermopt.IAERM(*generators.set_cover(40, 12)).program("textbook")
    results = solver.backend.relax(program), solver.backend.solve(program)
    assert results[0].iterations > 0
    assert results[0].nodes is None
    assert tally.counts == {
        "variables": len(program.costs),
        "constraints": len(program.limits),
        "iterations": sum(result.iterations for result in results),
        "nodes": results[1].nodes,
    }


def test_the_milp_baseline_is_the_fastest_solver_and_cuts_the_rest_short(monkeypatch):
    problem, limits = ermopt.IAERM(*generators.set_cover(20, 6)), []
    program, highs = problem.program("textbook"), registry.find("highs").backend
    assert milp_solvers._attempt(highs, program, 60)[1] == ermopt.solve(problem).objective
    needed = iter([9, 4, 6, 5])

    def attempt(backend, program, limit):
        limits.append(limit)
        return (seconds, 0.5) if (seconds := next(needed)) < limit else (limit, None)

    monkeypatch.setattr(milp_solvers, "_attempt", attempt)
    monkeypatch.delitem(milp_solvers.SOLVERS, "CBC")  # which may not be installed
    assert milp_solvers.fastest_milp(program, 8) == ("HiGHS", 4.5, 0.5)
    assert limits == [8, 8, 4, 8]


def test_a_comparison_names_the_library_that_it_lacks(run, monkeypatch):
    monkeypatch.setitem(sys.modules, "fairlearn", None)
    status, _, error = run("bench", "ic", "constraints", "--baselines", "--out", "b")
    assert (status, "pip install fairlearn" in error) == (2, True)


@pytest.mark.slow
def test_a_disagreement_fails_the_command(register, run):
    register("honest", honest)
    register("boasts", lambda problem, clock: iter([Answer(Constant(True), bound=0.5)]))
    status, output, _ = run(
        "bench", "tiny", "--solver", "honest", "--solver", "boasts", "--out", "b"
    )
    assert status == 1
    assert "DISAGREEMENT on three-points: boasts says at least 0.5" in output


@pytest.mark.slow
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


def test_the_root_bound_of_one_rule_under_constraints_is_from_before_branching(tmp_path):
    sample, moves = generators.gaussian_table(100, 2)
    grouped = ermopt.Sample(sample.X, sample.y, groups=sample.X.columns[0].numbers > 0)
    problem = ermopt.ICERM(grouped, moves, constraints=[ermopt.Parity("odds", difference=0.01)])
    mixture = ermopt.solve(replace(problem, randomized=True)).objective
    (row,) = bench(problem, out=tmp_path).rows
    assert row["objective"] > mixture + problem.unit  # so that only branching closes the gap
    assert mixture - 1e-9 <= row["root_bound"] < mixture + problem.unit


SOLVER = """
DEPTH = {depth}
class Helper:
    def step(self): return {step}
def helper(): return Helper().step() + DEPTH
{comment}
def run(problem, clock): yield helper() in {{"a", "b", "c"}}
"""


def test_a_sweep_does_not_resume_past_changed_code(register, tmp_path, monkeypatch):
    runs = []
    monkeypatch.setattr(runner, "run", lambda *task: runs.append(task) or {"outcome": "timeout"})
    monkeypatch.setattr(runner, "write_report", lambda results, folder: None)

    def runs_after(depth=1, step=1, comment=""):
        names = {"__name__": "notebook"}
        exec(SOLVER.format(depth=depth, step=step, comment=comment), names)
        register("mine", names["run"])
        assert len(bench(examples.savings(), "mine", tmp_path).rows) == 1
        return len(runs)

    assert [runs_after(), runs_after(comment="# words\n")] == [1, 1]
    assert [runs_after(depth=2), runs_after(step=2), runs_after()] == [2, 3, 3]


def test_built_in_solvers_keep_the_keys_of_stored_rows():
    built_in = "hull", "columns", "matching", "highs", "pulp-cbc", "ortools-scip", "cvxpy-scipy"
    for name in ("auto", *built_in):
        assert Entry(name, "plain").code(examples.savings()) == ""
