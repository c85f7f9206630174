import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import replace

import numpy as np
import psutil
import pytest

import ermopt
from cases import LP_SOLVERS, MILP_SOLVERS, require
from ermopt import Answer, Result, Solver, examples, solve
from ermopt.formulations.classifiers.constant import Constant
from ermopt.formulations.problems.kinds import GRADED, Kind
from ermopt.formulations.programs.builder import Builder
from ermopt.instances.compiled.kernels import Kernel, compiling
from ermopt.solvers import registry
from ermopt.solvers.backends.highs import run_highs
from ermopt.solvers.backends.pulp import ENGINES
from ermopt.solvers.interface import Backend, Clock
from ermopt.solvers.solve import checked_answers
from stumps import Stumps


@pytest.fixture(autouse=True)
def own_registry(monkeypatch):
    monkeypatch.setattr(registry, "_solvers", dict(registry._solvers))


def small_program(integer):
    """min 7 - 3x - 2y + z with 2x + 2y <= 3, x - z = 0.5 (or 0, if whole), all in [0, 1]."""
    builder = Builder()
    builder.variables("x", np.array([-3.5, -2, 1]), integer=integer)
    builder.rows(np.array([3.0]), (0, [0, 1], 2.0))
    builder.rows(np.array([0 if integer else 0.5]), (0, [0, 2], [1.0, -1]), equal=True)
    return builder.program(offset=7.0, integral=integer)


def backend(name):
    require(name)
    return registry.find(name).backend


@pytest.mark.parametrize("name", LP_SOLVERS + MILP_SOLVERS)
def test_duals_have_one_sign_convention(name):
    program = small_program(False)
    result = backend(name).relax(program)
    assert result.x == pytest.approx([1, 0.5, 0.5], abs=1e-6)
    assert result.duals == pytest.approx([-1, -1], abs=1e-6)
    assert program.dual_bound(result.duals) == pytest.approx(3, abs=1e-6)


@pytest.mark.parametrize("name", MILP_SOLVERS)
def test_milp_bounds_include_the_offset(name):
    result = backend(name).solve(small_program(True))
    assert (result.claim, result.bound) == ("optimal", pytest.approx(4.5))
    assert result.x == pytest.approx([1, 0, 1])


def test_cp_sat_is_not_given_continuous_variables():
    with pytest.raises(ermopt.InputError, match="continuous"):
        backend("ortools-cpsat").solve(small_program(False))


def test_translations_are_the_users_to_extend():
    import pulp
    from ortools.math_opt.python import mathopt

    program = examples.savings().program()
    assert program.to_cvxpy().solve() == pytest.approx(2)
    assert mathopt.solve(
        program.to_ortools(), mathopt.SolverType.GLOP
    ).objective_value() == pytest.approx(2)
    assert isinstance(program.to_pulp(), pulp.LpProblem)


def test_a_users_back_end_solves_every_kind_of_problem_silently(capfd):
    def chatty(program, time_limit):
        os.write(1, b"noise")
        return run_highs(program, time_limit)

    ermopt.register_backend("mine", chatty, integer=True)
    for make in (examples.savings, examples.three_points, examples.fair_scores):
        assert solve(make(), "mine").objective == pytest.approx(solve(make()).objective)
    assert capfd.readouterr().out == ""


def test_a_solver_that_cvxpy_finds():
    assert solve(examples.savings(), "cvxpy-scipy").status == "optimal"


def test_a_solvers_word_is_not_taken():
    ermopt.register_backend("zeros", lambda program, _: Result("optimal", 0 * program.costs))
    assert solve(examples.loans(200), "zeros").status == "feasible"
    plain = ermopt.plain_erm(examples.savings()).classifier
    for answer, status in (
        (Answer(Constant(False), bound=0.9), "feasible"),
        (Answer(plain), "approximate"),
        (Answer(None, claim="infeasible"), "unknown"),
    ):
        ermopt.register(Solver("liar", lambda problem, clock, answer=answer: iter([answer])))
        assert solve(examples.savings(), "liar").status == status


def test_a_solver_that_hangs_or_crashes_leaves_its_last_answer():
    def stuck(problem, clock, crash=False):
        yield Answer(Constant(True), claim="early")
        os._exit(3) if crash else time.sleep(600)

    ermopt.register(Solver("stuck", stuck))
    assert solve(examples.savings(), "stuck", time_limit=0).reason == "time limit"
    crashed = solve(examples.savings(), "stuck", crash=True)
    assert (crashed.status, crashed.claim) == ("feasible", "early")
    assert crashed.reason.startswith("crashed")


@pytest.mark.skipif(os.name != "posix", reason="needs signals")
@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.slow
def test_stopping_python_stops_the_solver(stop):
    script = (
        "import ermopt, logging, signal, sys; signal.signal(2, signal.default_int_handler);"
        "logging.basicConfig(level='INFO', stream=sys.stdout);"
        "ermopt.solve(ermopt.IAERM(*ermopt.generators.random_graph(1500)))"
    )
    with subprocess.Popen(
        [sys.executable, "-uc", script], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
    ) as python:
        assert any(b"bound" in line for line in python.stdout)
        (worker,) = psutil.Process(python.pid).children()
        python.send_signal(stop)
        assert (python.wait(60) == 0) == (stop == signal.SIGINT)  # Ctrl-C ends only the search
    for _ in range(300):
        if not worker.is_running() or worker.status() == psutil.STATUS_ZOMBIE:
            return
        time.sleep(0.1)
    pytest.fail("the worker is still running")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"solver": "matchng"}, "did you mean 'matching'"),
        ({"solver": "hull"}, "cannot take this problem.*use 'matching'"),
        ({"solver": "matching", "nu": 1}, "no option 'nu'"),
        ({"solver": "highs", "nonsense": 1}, "no option nonsense"),
        ({"time_limit": -1}, "time_limit is -1"),
    ],
)
def test_bad_requests(arguments, message):
    with pytest.raises(ermopt.InputError, match=message):
        solve(examples.savings(), **arguments)


def heavy_graph(heavy):
    sample, graph = ermopt.generators.random_graph(70, 4, seed=3)
    weights = np.where(np.isin(np.arange(70), heavy), 1e5, 1)
    return ermopt.IAERM(ermopt.Sample(sample.X, sample.y, weights), graph)


@pytest.mark.parametrize(
    ("solver", "options"),
    [
        ("cvxpy-scipy", {}),
        ("cvxpy-scipy", {"scipy_options": {"mip_rel_gap": 0.5}}),
        ("pulp-cbc", {"gapRel": 0.5}),
        ("pulp-cbc", {"options": ["ratio 0.5"]}),
        ("pulp-highs", {"gapRel": 0.5}),
        ("highs", {"mip_rel_gap": 0.5}),
        ("cvxpy-highs", {"mip_rel_gap": 0.5}),
        ("ortools-scip", {"relative_gap_tolerance": 0.5}),
        ("ortools-cpsat", {"relative_gap_tolerance": 0.5}),
    ],
)
@pytest.mark.parametrize("heavy", [[7, 17, 20, 28, 54, 56], [2, 18, 21, 34, 42, 55]])
@pytest.mark.slow
def test_a_solver_that_stops_at_a_gap_proves_no_more_than_its_bound(solver, options, heavy):
    require(solver)
    problem = heavy_graph(heavy)
    found = solve(problem, solver, **options)
    assert found.bound <= solve(problem, "highs").objective + 1e-12
    assert options or found.status == "optimal"


def test_optimal_without_a_bound_proves_nothing():
    def boundless(program, time_limit):
        return replace(run_highs(program, time_limit), bound=None)

    ermopt.register_backend("boundless", boundless, integer=True)
    sample, moves = ermopt.generators.census_table(40)
    for problem in (
        ermopt.IAERM(*ermopt.generators.random_graph(150)),
        ermopt.IAERM(sample, moves, ermopt.Scorecards(1)),
    ):
        found = solve(problem, "boundless")
        assert found.status == "feasible" and found.claim != "optimal"


def test_a_learners_search_cut_short_is_not_optimal():
    from sklearn.linear_model import LogisticRegression

    class Running(Clock):
        ticks = 5

        @property
        def left(self):
            self.ticks -= 1
            return self.ticks

    problem = ermopt.FairERM(
        examples.loans(200).sample, ermopt.Learner(LogisticRegression()), gamma=1
    )
    for clock, status in ((Running(), "feasible"), (Clock(), "optimal")):
        (solution,) = checked_answers(registry.find("hull"), problem, clock, {})
        assert solution.status == status


@pytest.mark.parametrize("solver", ["highs", "cvxpy-highs", "pulp-highs"])
@pytest.mark.slow
def test_highs_takes_any_thread_count_in_turn(solver):
    for options in ({}, {"threads": 3}, {"threads": 1}, {}):
        assert solve(heavy_graph([]), solver, **options).status == "optimal"


def test_a_relative_log_path_is_the_callers(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    solve(examples.savings(), "highs", output_flag=True, log_file="highs.log")
    assert [path.name for path in tmp_path.iterdir()] == ["highs.log"]
    assert "Optimal" in (tmp_path / "highs.log").read_text()


def python(script, **environment):
    return subprocess.Popen([sys.executable, "-c", script], env=os.environ | environment)


@pytest.mark.skipif(os.name != "posix", reason="needs signals")
@pytest.mark.parametrize("victim", ["python", "worker"])
@pytest.mark.slow
def test_no_cbc_or_file_outlives_a_killed_run(victim, tmp_path):
    require("pulp-cbc")
    script = (
        "import ermopt; ermopt.solve(ermopt.IAERM(*ermopt.generators.random_graph(1500)), "
        "'pulp-cbc', formulation='textbook')"
    )
    with python(script, TMPDIR=str(tmp_path)) as run:
        parent = psutil.Process(run.pid)
        while len(family := parent.children(recursive=True)) < 2 or not any(
            tmp_path.glob("*/*.mps")
        ):
            time.sleep(0.02)
        (parent if victim == "python" else family[0]).kill()

    def alive(process):
        with suppress(psutil.NoSuchProcess):
            return process.status() != psutil.STATUS_ZOMBIE

    deadline = time.monotonic() + 30
    while any(map(alive, family)) and time.monotonic() < deadline:
        time.sleep(0.05)
    assert not any(map(alive, family)) and not any(tmp_path.iterdir())


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_trees_are_fitted_on_both_sides_of_a_fork():
    script = (
        "import ermopt, os, signal\n"
        "fit = lambda: ermopt.solve(ermopt.examples.loans(500)).classifier.for_storage()\n"
        "fit()\n"
        "if os.fork(): os._exit(os.wait()[1] != 0)\n"
        "signal.alarm(60); fit()"
    )
    assert python(script, OMP_NUM_THREADS="2").wait() == 0


@pytest.mark.slow
def test_compiling_is_not_counted_against_a_time_limit():
    def slow_to_compile(problem, clock):
        from ermopt.instances.compiled.kernels import compiling

        compiling.mark(True)
        time.sleep(4)
        compiling.mark(False)
        yield Answer(Constant(True), claim="in time" if clock.left > 0 else "late")

    ermopt.register(Solver("slow", slow_to_compile))
    solve(examples.savings(), time_limit=60)  # starts the worker
    assert solve(examples.savings(), "slow", time_limit=2).claim == "in time"
    before = compiling.seconds
    Kernel(eval("lambda: 1")).sized(1e9)()
    assert compiling.seconds > before


def example_of(kind):
    from sklearn.linear_model import LogisticRegression

    loans, scores = examples.loans(12), examples.fair_scores(60).at(0.05)
    ic = ermopt.FairERM(loans.sample, loans.reporting, gamma=0.1)
    grouped = ermopt.Sample(loans.sample.X, loans.sample.y, groups=[0, 1] * 6)
    learned = replace(scores, hypotheses=ermopt.Learner(LogisticRegression()))
    return {
        Kind.TABLE_CUT: examples.savings(),
        Kind.GRAPH_CUT: examples.detour(),
        Kind.FREE_IA: examples.three_points(),
        Kind.SCORECARD: replace(loans, hypotheses=ermopt.Scorecards(1)),
        Kind.FINITE: examples.singletons(),
        Kind.LISTED_MIXTURE: scores,
        Kind.TWO_LIMIT_MIXTURE: replace(scores, between_gamma=0.01),
        Kind.IC_MIXTURE: ic,
        Kind.LEARNER_MIXTURE: learned,
        Kind.LISTED_RULE: replace(scores, randomized=False),
        Kind.IC_RULE: replace(ic, randomized=False),
        Kind.LEARNER_RULE: replace(learned, randomized=False),
        Kind.TWO_LIMIT_RULE: replace(ic, sample=grouped, randomized=False, between_gamma=0.01),
        Kind.OWN_CLASS: ermopt.ICERM(examples.savings().sample, ["understate"], Stumps()),
        Kind.PRICED_MIXTURE: replace(ic, gamma=1, false_positive=np.arange(1, 13)),
        Kind.PRICED_RULE: replace(ic, gamma=1, false_positive=np.arange(1, 13), randomized=False),
    }[kind]


@pytest.mark.parametrize("kind", [k for k in Kind if k not in GRADED], ids=lambda kind: kind.name)
@pytest.mark.slow
def test_each_solver_solves_the_kinds_that_it_declares(kind):
    problem = example_of(kind)
    best = solve(problem)
    assert (problem.kind, best.status) == (kind, "optimal")
    for solver in registry._solvers.values():
        has_no_program = kind is Kind.OWN_CLASS and solver.backend is not None
        if kind not in solver.kinds or has_no_program:
            with pytest.raises(ermopt.InputError, match="cannot take"):
                solve(problem, solver.name)
        elif solver.installed() and solver.name != "hedge-paper":
            margin = 2e-3 if solver.name == "hedge" else 1e-7
            margin = (
                0.05 if problem.kind.name.startswith("LEARNER") else margin
            )  # each fits its own
            assert solve(problem, solver.name).objective == pytest.approx(
                best.objective, abs=margin
            )


def test_each_engine_of_pulp_is_declared():
    import pulp

    assert set(pulp.listSolvers()) <= set(ENGINES)


@pytest.mark.parametrize("name", ["pulp-glop", "pulp-clarabel"])
def test_pulps_lp_engines_give_duals_and_take_no_milp(name):
    assert backend(name).solve(small_program(False)).duals == pytest.approx([-1, -1], abs=1e-6)
    assert solve(examples.loans(80), name).status == "optimal"
    with pytest.raises(ermopt.InputError, match="cannot take"):
        solve(examples.three_points(), name)


def test_cp_sat_through_pulp_rounds_nothing():
    result = backend("pulp-cpsat").solve(small_program(True).with_rows([0.25, 0.5, 0], 0.3))
    assert (result.claim, result.bound) == ("optimal", pytest.approx(4.5))
    assert solve(examples.three_points(), "pulp-cpsat").status == "optimal"
    with pytest.raises(ermopt.InputError, match="continuous"):
        backend("pulp-cpsat").solve(small_program(False))
    with pytest.raises(ermopt.InputError, match="rows of integers"):
        backend("pulp-cpsat").solve(small_program(True).with_rows([0.1, 0.7, 0], 1))
    with pytest.raises(ermopt.InputError, match="cannot take"):
        solve(examples.fair_scores(20), "pulp-cpsat")


@pytest.mark.parametrize(
    "name", [s.name for s in ermopt.available_solvers() if s.backend and s.installed()]
)
def test_every_back_end_refuses_an_unknown_option(name):
    solver = registry.find(name).backend
    with pytest.raises(ermopt.InputError, match="nonsense"):
        replace(solver, options={"nonsense": 1}).solve(small_program(solver.integer))


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("ortools-glop", {"presolve": "of"}, "did you mean 'off'"),
        ("ortools-glop", {"solution_limit": 5}, "GLOP refused.*solution_limit"),
        ("ortools-pdlp", {"threads": "many"}, "threads"),
        ("pulp-glop", {"presolve": "sometimes"}, "presolve"),
        ("pulp-highs", {"solver": "guess"}, "guess"),
    ],
)
def test_an_options_bad_value_is_refused(name, options, message):
    with pytest.raises(ermopt.InputError, match=message):
        replace(backend(name), options=options).solve(small_program(False))


def test_options_by_word_and_of_a_users_back_end():
    options = {"presolve": "off", "lp_algorithm": "dual_simplex"}
    assert replace(backend("ortools-glop"), options=options).solve(small_program(False)).iterations
    ermopt.register_backend("mine", lambda program, time_limit, depth=1: Result("none"))
    with pytest.raises(ermopt.InputError, match="did you mean 'depth'"):
        ermopt.solve_program(small_program(False), "mine", dept=2)


def test_dust_is_kept_from_the_library_and_not_from_the_check():
    seen = []

    def spy(program, time_limit):
        seen.append(program.matrix.toarray()[-2:].tolist())
        return run_highs(program, time_limit)

    program = small_program(False).with_rows([[1e-19, 0.01, 0], [1e-19, 0, 2e-19]], [0.0025, 1])
    result = Backend(spy).solve(program)
    assert seen == [[[0, 0.01, 0], [1e-19, 0, 2e-19]]]
    assert program.matrix[-2, 0] == 1e-19
    assert program.dual_bound(result.duals) == pytest.approx(3.5)
    assert ermopt.solve_program(program, "ortools-glop").bound == pytest.approx(3.5)


def test_a_program_is_not_taken_for_a_problem():
    program = examples.savings().program()
    for call in (
        lambda: ermopt.fit(program),
        lambda: ermopt.inspect(program),
        lambda: ermopt.audit(program, [1] * 8),
    ):
        with pytest.raises(ermopt.InputError, match="this is a program"):
            call()
