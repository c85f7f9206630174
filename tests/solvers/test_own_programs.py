"""Programs with a user's variables and objective: solved, exported and benchmarked."""

from dataclasses import replace
from math import inf

import numpy as np
import pytest
from program_forgeries import knapsack
from scipy import sparse
from scipy.optimize import linprog

import cases
import ermopt
from ermopt import InputError, examples, solve, verify
from ermopt.formulations.problems import formulation
from ermopt.solvers import registry

MIXED = cases.MILP_SOLVERS[:-1]
LINEAR = [*cases.LP_SOLVERS, *MIXED]
QUADRATIC = ["highs", "cvxpy-highs", "cvxpy-clarabel", "ortools-pdlp"]
BOUNDS = [(0, 1), (0, inf), (-inf, inf), (-inf, 2)]


def shares_by_group(sample, groups):
    parts = [part for g in np.unique(groups) if (part := sample.weights * (groups == g)).any()]
    return np.array([part / part.sum() for part in parts])


def minimax(program, y, shares, bounds=(0, 1)):
    program, t = program.with_variables("worst", 1, *bounds)
    worst = np.zeros(len(program.costs))
    worst[t] = 1
    rows = shares * (1 - 2 * y) @ program.outcomes - worst
    return program.with_rows(rows, -(shares @ y)).with_objective(worst)


def drawn(kind, seed):
    problem, every = cases.problem_and_outcomes(kind, seed)
    sample = problem.sample
    shares = shares_by_group(sample, np.random.default_rng(seed).integers(0, 3, len(sample)))
    return problem, shares, shares @ (every != sample.y).T


def loans_minimax(rows=200, integer=False, bounds=(0, 1)):
    problem = examples.loans(rows)
    shares = shares_by_group(problem.sample, np.array(problem.sample.groups.to_dict()["region"]))
    return minimax(problem.program(integer=integer), problem.sample.y, shares, bounds)


@pytest.mark.parametrize("seed", range(20))
@pytest.mark.parametrize("kind", ["ic table", "ia graph"])
def test_the_minimax_rule_is_that_of_enumeration(kind, seed):
    cases.require(solver := MIXED[seed % len(MIXED)])
    problem, shares, errors = drawn(kind, seed)
    program = minimax(problem.program(integer=True), problem.sample.y, shares, BOUNDS[seed % 4])
    result, best = solve(program, solver), errors.max(axis=0).min()
    assert (result.status, result.objective) == ("optimal", pytest.approx(best, abs=1e-6))
    assert -inf < result.checked_bound <= best + 1e-12 and verify(program, result)
    outcomes = problem.outcomes(rule := program.decode(result.x))
    assert outcomes == pytest.approx(program.outcomes @ result.x, abs=1e-6)
    assert (shares @ (outcomes != problem.sample.y)).max() == pytest.approx(best)
    assert cases.judged(problem, rule).holds


@pytest.mark.parametrize("seed", range(32))
def test_the_minimax_mixture_has_a_checked_bound_whatever_the_variables_bounds(seed):
    cases.require(solver := LINEAR[seed % len(LINEAR)])
    problem, shares, errors = drawn("ic table", seed)
    groups, rules = errors.shape
    rows = np.column_stack([errors, -np.ones(groups)])
    best = linprog([0] * rules + [1], rows, np.zeros(groups), [[1] * rules + [0]], [1]).fun
    program = minimax(problem.program(), problem.sample.y, shares, BOUNDS[(seed + seed // 8) % 4])
    result, dual = solve(program, solver), solve(program.dual(), solver)
    assert (result.status, result.proof, dual.status) == ("optimal", "checked", "optimal")
    assert [result.checked_bound, -dual.objective] == pytest.approx([best] * 2, abs=1e-6)
    assert verify(program, result) and verify(program.dual(), dual)
    if best > 1e-6:  # easing every group's row by d lowers the worst error by d
        assert result.duals[-groups:].sum() == pytest.approx(-1, abs=1e-5)


@pytest.mark.parametrize("solver", QUADRATIC)
def test_a_qp_with_free_variables(solver):
    """The point nearest to (1, 2) whose sum is at most 1 is (0, 1); t is held over that sum."""
    builder = ermopt.Builder()
    builder.variables("x", np.zeros(2), -inf, inf)
    program, _ = builder.program().with_variables("t", 1, -inf, inf)
    program = program.with_rows([[3, 3, -3], [0, 0, 1]], [0, 1])
    program = program.with_objective([-2, -4, 0], offset=5, squares=[1, 1, 0])
    result = solve(program, solver)
    assert (result.status, result.proof) == ("optimal", "checked") and verify(program, result)
    assert result.x == pytest.approx([0, 1, 1], abs=1e-5) and 2 - 1e-6 < result.checked_bound <= 2


@pytest.mark.parametrize("solver", ["highs", "cvxpy-clarabel", "ortools-glop"])
def test_least_absolute_deviations_with_free_weights(solver):
    random = np.random.default_rng(0)
    X, y, eye = random.normal(size=(60, 5)), random.normal(size=60), np.eye(60)
    builder = ermopt.Builder()
    builder.variables("weight", np.zeros(5), -inf, inf)
    builder.variables("miss", np.ones(60), 0, inf)
    program = builder.program().with_rows(np.block([[X, -eye], [-X, -eye]]), np.append(y, -y))
    result = solve(program, solver)
    assert (result.status, result.proof) == ("optimal", "checked")
    assert result.checked_bound == pytest.approx(np.abs(X @ result.x[:5] - y).sum())


@pytest.mark.parametrize("solver", [*LINEAR, "ortools-cpsat"])
def test_no_optimum_is_said_in_words_and_proved(solver, tmp_path):
    cases.require(solver)
    whole = [False] * (solver != "ortools-cpsat") + [True] * (solver in cases.MILP_SOLVERS)
    for integer in whole:
        wider, _ = knapsack(integer).with_variables("t", 1, integer=integer)
        endless = wider.with_rows([1, 0, 0, -3], 0).with_objective([1, 1, 1, -1])
        empty = endless.with_rows([-1, -1, -1, 0], -2.5)
        for program, words in ((endless, "unbounded, verified"), (empty, "infeasible, verified")):
            ermopt.save(solve(program, solver), tmp_path / "r.json")
            result = ermopt.load_solution(tmp_path / "r.json")
            assert words in str(result) and verify(program, result) and result.gap is None


def random_program(seed):
    """An LP, a MILP or a QP, in which some variables lack bounds. Many have no optimum."""
    random = np.random.default_rng(seed)
    width, height = random.integers(1, 9), random.integers(0, 12)
    rows = random.normal(size=(height, width)) * (random.random((height, width)) < 0.7)
    return ermopt.Program(
        random.normal(size=width).round(2),
        sparse.csr_array(rows),
        random.normal(size=height).round(2) + 1,
        random.random(height) < 0.12,
        random.choice([-inf, 0, -2], width),
        random.choice([inf, 3], width),
        (random.random(width) < 0.5) & (seed % 3 == 1),
        squares=random.random(width) * (random.random(width) < 0.6) if seed % 3 == 2 else None,
    )


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(90))
def test_every_back_end_settles_a_random_program_alike(seed):
    program = random_program(seed)
    solvers = [LINEAR, MIXED, QUADRATIC][seed % 3]
    if seed == 41:  # PDLP never finds out that this QP is infeasible
        solvers = [name for name in solvers if name != "ortools-pdlp"]
    results = [solve(program, name, 20) for name in solvers if registry.find(name).installed()]
    assert {each.status for each in results} in ({"optimal"}, {"infeasible"}, {"unbounded"})
    for result in results:
        assert result.bound == pytest.approx(results[0].bound, rel=1e-5, abs=1e-5)
        if not program.integer.any():
            assert result.proof == "checked" and verify(program, result)


def test_infeasible_only_in_integers_is_the_solvers_word():
    program = knapsack(True).with_rows([2, 2, 0], 1, equal=True)
    result = solve(program)
    assert "infeasible on the solver's word" in str(result)
    assert not result.verified and not verify(program, result)


def market_split():
    """A MILP in which points are easy to find, and which takes hours to prove."""
    amounts = np.random.default_rng(0).integers(0, 100, (6, 50))
    builder = ermopt.Builder()
    builder.variables("take", np.zeros(50), integer=True)
    builder.variables("miss", np.ones(12), 0, inf)
    rows = np.hstack([amounts, np.eye(6), -np.eye(6)])
    return builder.program().with_rows(rows, amounts.sum(axis=1) // 2, equal=True)


def test_a_time_limit_keeps_the_best_point_and_a_checked_bound():
    program = market_split()
    assert (solve(program, time_limit=0).status, solve(knapsack()).status) == ("unknown", "optimal")
    result = solve(program, time_limit=2)
    assert (result.status, result.reason, result.checked_bound) == ("feasible", "time limit", 0)
    assert verify(program, result)


def test_nothing_is_left_of_the_old_objective():
    for problem in (examples.savings(), examples.credit_limits(20), examples.card_tiers(20)):
        old = problem.program()
        new = old.with_objective(old.outcomes.sum(axis=0), offset=3)
        assert (new.total, new.squares, new.certify, new.rounded) == (1, None, None, None)
        result = solve(new)
        outcomes = problem.outcomes(new.decode(result.x))
        assert result.objective == pytest.approx(outcomes.sum() + 3) and not new.integral


def test_a_formulation_with_another_objective_gives_the_problem_no_bound(monkeypatch):
    monkeypatch.setattr(formulation, "_registered", [])

    def refusing(problem):  # its optimum of 0.5 is just what its rule's error is
        program = problem.program()
        return program.with_objective(program.outcomes.sum(axis=0), offset=0.5)

    ermopt.register_formulation(ermopt.Formulation("refusing", lambda _: True, refusing, True))
    solution = solve(examples.three_points(), "highs", formulation="refusing")
    assert (solution.status, solution.objective, solution.bound) == ("feasible", 0.5, 0)


def test_cp_sat_rounds_only_what_must_be_whole():
    program = examples.three_points().program()
    most = program.with_objective(-program.outcomes.sum(axis=0))
    assert solve(most, "ortools-cpsat").objective == -2
    counted, _ = examples.savings().program().with_variables("count", 1, upper=3, integer=True)
    halves = counted.with_rows(2 * counted.outcomes.sum(axis=0), 1)
    for fractional in (program.with_variables("t", 1, 0.2, 0.8)[0], halves):
        with pytest.raises(InputError, match="continuous"):
            solve(fractional, "ortools-cpsat")


def test_a_back_end_that_dies_leaves_a_result(monkeypatch):
    import os

    monkeypatch.setattr(registry, "_solvers", dict(registry._solvers))
    ermopt.register_backend("dies", lambda program, time_limit: os._exit(3))
    result = solve(knapsack(), "dies")
    assert (result.status, result.bound) == ("unknown", -12) and "crashed" in result.reason


def test_bad_input_is_refused():
    program = examples.savings().program()
    smaller, (wider, _) = examples.savings().program("auto"), program.with_variables("t")
    for call, message in [
        (lambda: program.with_variables("accept"), "another name"),
        (lambda: replace(program, blocks={}).with_variables("x"), "another name"),
        (lambda: program.with_variables("a b"), "letters"),
        (lambda: program.with_variables("t", 0), "1 or more"),
        (lambda: program.with_variables("t", 10**12), "over the limit"),
        (lambda: program.with_variables("t", 2, [0, 0, 0]), "each of the 2"),
        (lambda: program.with_variables("t", 1, 2, 1), "no value"),
        (lambda: program.with_variables("t", 1, 0.2, 0.8, integer=True), "no value"),
        (lambda: program.with_variables("t", 1, upper=None), "blank"),
        (lambda: program.with_objective(1), "each of the 8"),
        (lambda: program.with_objective(["a"] * 8), "not made of numbers"),
        (lambda: program.with_objective(program.costs, offset=inf), "scale it down"),
        (lambda: program.with_objective(program.costs, squares=-np.ones(8)), "not convex"),
        (lambda: smaller.with_variables("t"), "would not keep"),
        (lambda: smaller.with_objective(smaller.costs), "would not keep"),
        (lambda: wider.decode(np.zeros(8)), "each of the 9"),
        (lambda: solve(replace(program, costs=np.full(8, np.nan))), "finite"),
        (lambda: solve(replace(program, limits=np.zeros(2))), "do not fit"),
        (lambda: solve(program, formulation="plain"), "leave out formulation"),
        (lambda: ermopt.export(program, "p.dimacs"), "use .mps or .lp"),
    ]:
        with pytest.raises(InputError, match=message):
            call()


@pytest.mark.parametrize("ending", ["lp", "mps"])
def test_an_exported_program_has_the_same_optimum(ending, tmp_path):
    import highspy

    linear = loans_minimax(60, bounds=(-inf, inf))
    named, _ = knapsack(True).with_variables("inflow", 2, -inf, [3, 4], integer=True)
    squared = linear.with_objective(linear.costs, 2, squares=np.full(len(linear.costs), 0.01))
    for program in (linear, named.with_objective([-5, -4, -3, -1, -1], 0.5), squared):
        path = tmp_path / f"p.{ending}"
        assert ermopt.export(program, path) == "objective = optimum"
        highs = highspy.Highs()
        highs.silent()
        highs.readModel(str(path))
        highs.run()
        assert highs.getObjectiveValue() == pytest.approx(solve(program).objective)


def test_a_benchmark_of_programs_resumes_by_their_content(tmp_path):
    solvers = ["highs", "matching", {"solver": "highs", "formulation": "plain"}]
    results = ermopt.bench({"mine": loans_minimax(60)}, solvers, tmp_path)
    row, *others = results.rows
    assert (row["status"], row["proof"], row["agreed"]) == ("optimal", "checked", "yes")
    assert row["checked_bound"] == pytest.approx(solve(loans_minimax(60)).objective)
    assert [other["outcome"] for other in others] == ["unsupported"] * 2
    assert ermopt.bench({"mine": loans_minimax(60)}, solvers, tmp_path).rows == results.rows
    (changed,) = ermopt.bench({"mine": loans_minimax(90)}, ["highs"], tmp_path).rows
    assert changed["key"] != row["key"] and changed["objective"] != row["objective"]


@pytest.mark.slow
def test_every_back_end_is_benchmarked_on_every_sort_of_program(tmp_path):
    linear, (wider, _) = loans_minimax(60), knapsack().with_variables("t", 1)
    programs = {
        "lp": linear,
        "milp": loans_minimax(60, True),
        "qp": linear.with_objective(linear.costs, squares=np.full(len(linear.costs), 0.01)),
        "unbounded": wider.with_objective([0, 0, 0, -1]),
        "infeasible": wider.with_rows([0, 0, 0, 1], -1),
    }
    solvers = ["highs", "cvxpy-clarabel", "pulp-highs", "ortools-scip", "ortools-cpsat"]
    results = ermopt.bench([programs, examples.savings()], solvers, tmp_path)
    assert not results.disagreements and len(results.ran) == 4 + 3 + 2 + 4 + 4 + 5
    for row in results.ran:
        name = row["instance"]
        assert row["status"] == (name if name in ("unbounded", "infeasible") else "optimal")
        assert 0 <= row["integral_s"] < 60
    (hard,) = ermopt.bench(market_split(), ["highs"], tmp_path, time_limit=1).rows
    assert (hard["outcome"], hard["status"], hard["checked_bound"]) == ("timeout", "feasible", 0)


def test_pulps_cpsat_refuses_a_variable_without_a_bound():
    program = ermopt.examples.savings().program(integer=True)
    program, _ = program.with_variables("k", integer=True)
    with pytest.raises(ermopt.InputError, match="two finite bounds"):
        ermopt.solve(program, "pulp-cpsat")
