"""Plain programs with a user's rows, against enumeration."""

import json
from dataclasses import replace

import numpy as np
import pytest

import cases
import ermopt
from ermopt import IAERM, ICERM, FairERM, InputError, check_rule, examples, solve, solve_program
from ermopt.instances.reporting import covers

LINEAR = [*cases.LP_SOLVERS, *cases.MILP_SOLVERS[:-1]]


def random_row(problem, seed):
    """Amounts of both signs, so that a program that bounds outcomes on one side fails."""
    random = np.random.default_rng(seed)
    amounts = random.integers(-3, 4, len(problem.sample)) * (problem.sample.weights > 0)
    return amounts, int(random.integers(-3, 2))


def assert_is_best(problem, every, seed, solver="auto"):
    program, (amounts, limit) = problem.program(integer=True), random_row(problem, seed)
    result = solve_program(program.with_rows(amounts @ program.outcomes, limit), solver)
    meeting = every[every @ amounts <= limit]
    if not len(meeting):
        assert (result.status, result.x) == ("infeasible", None)
        return
    best, rule = cases.errors(problem.sample, meeting).min(), program.decode(result.x)
    assert (result.status, result.objective / program.total) == ("optimal", pytest.approx(best))
    assert problem.outcomes(rule) == pytest.approx(program.outcomes @ result.x, abs=1e-6)
    found = cases.judged(problem, rule)
    assert found.holds and found.value == pytest.approx(best)


@pytest.mark.parametrize("seed", range(18))
@pytest.mark.parametrize("kind", ["ic table", "ic graph", "ia table", "ia graph"])
def test_one_rule_under_an_added_row(kind, seed):
    cases.require(solver := cases.MILP_SOLVERS[seed % 6])
    assert_is_best(*cases.problem_and_outcomes(kind, seed), seed, solver)


@pytest.mark.parametrize("seed", range(16))
@pytest.mark.parametrize("kind", ["ic table", "ic graph"])
def test_the_lp_gives_the_best_mixture_and_its_dual_agrees(kind, seed):
    cases.require(solver := LINEAR[seed % len(LINEAR)])
    problem, every = cases.problem_and_outcomes(kind, seed)
    program, amounts = problem.program(), random_row(problem, seed)[0]
    limit = (every @ amounts).min() + 0.6
    extended = program.with_rows(amounts @ program.outcomes, limit)
    result, dual = solve_program(extended, solver), solve_program(extended.dual(), solver)
    risks = cases.errors(problem.sample, every)
    best = cases.best_mixture(risks, every @ amounts, [limit]) * program.total
    assert (result.status, result.proof, dual.status) == ("optimal", "checked", "optimal")
    assert [result.objective, result.bound, -dual.objective] == pytest.approx([best] * 3, abs=1e-5)
    assert max(*result.residuals, *dual.residuals) < 1e-5
    eased = cases.best_mixture(risks, every @ amounts, [limit + 0.1]) * program.total
    assert result.duals[-1] == pytest.approx((eased - best) / 0.1, abs=1e-4)
    rule = program.decode(result.x)
    members, shares = getattr(rule, "members", [rule]), getattr(rule, "weights", [1])
    mean = np.average([problem.outcomes(member) for member in members], 0, shares)
    assert mean == pytest.approx(program.outcomes @ result.x, abs=1e-4)
    assert all(cases.judged(problem, member).holds for member in members)


@pytest.mark.parametrize("seed", range(40))
def test_any_point_is_a_rule_on_every_mix_of_moves(seed):
    sample, moves, _ = cases.random_moves(seed)
    cards = ermopt.Scorecards(2)
    problems = [make(sample, moves, h) for make in (ICERM, IAERM) for h in (ermopt.Free(), cards)]
    if not any("better" in move for move in moves.values()):
        problems.append(IAERM(sample, moves, ermopt.Free("observed")))
    for problem in problems:
        program = problem.program(integer=True)
        best = solve_program(program).objective / program.total
        assert best == pytest.approx(solve(problem, "enumerate").objective)
        costs = np.random.default_rng(seed).normal(size=len(program.costs))
        x = solve_program(replace(program, costs=costs)).x
        assert problem.outcomes(rule := program.decode(x)) == pytest.approx(program.outcomes @ x)
        assert cases.judged(problem, rule).holds


@pytest.mark.parametrize("seed", range(10))
def test_scorecards_and_finite_classes_under_an_added_row(seed):
    random = np.random.default_rng(seed)
    X = random.integers(0, 5, (10, 2))
    sample = ermopt.Sample(X / 10, random.integers(0, 2, 10), cases.random_weights(random, 10))
    scores = [X @ [a, b] + max(a, 0) for a in (-1, 0, 1) for b in (0, 1)]
    every = np.array([score >= cut for score in scores for cut in range(-6, 12)])
    moves = [{"up": 0.1}, "understate"]
    assert_is_best(IAERM(sample, moves, ermopt.Scorecards(1)), every, seed)
    sample, graph, at, steps = cases.random_graph(seed)
    choices = random.random((8, 6)) < 0.3
    finite = ermopt.Finite(choices, reports=np.arange(8))
    assert_is_best(IAERM(sample, graph, finite), (steps[at] @ choices).T, seed)


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("thresholds", [True, False])
def test_a_fair_mixture_under_an_added_row(thresholds, seed, tmp_path):
    random = np.random.default_rng(seed)
    scores, y = random.integers(0, 6, 14), random.integers(0, 2, 14)
    sample = ermopt.Sample({"score": scores}, y, cases.random_weights(random, 14))
    every = scores >= np.arange(7)[:, None]
    hypotheses = ermopt.Thresholds() if thresholds else ermopt.Finite(every.T)
    risks, indices = cases.fair_points(sample, every, 2, 5, 8)
    gamma = indices[-1] * 1.2
    problem = FairERM(sample, hypotheses, alpha=2, a=5, c=8, gamma=gamma)
    program, counted = problem.program(), sample.weights > 0
    result = solve_program(program.with_rows(program.outcomes.sum(axis=0), 1.5))
    best = cases.best_mixture(risks, [indices, (every & counted).sum(axis=1)], [gamma, 1.5])
    assert result.objective == pytest.approx(best)
    rule = program.decode(result.x)
    members, shares = getattr(rule, "members", [rule]), getattr(rule, "weights", [1])
    mean = np.average([problem.outcomes(member) for member in members], 0, shares)
    assert mean * counted == pytest.approx(program.outcomes @ result.x)
    assert getattr(rule, "single", None) is None
    ermopt.save(check_rule(problem, rule, None), tmp_path / "s.json")
    assert ermopt.verify(problem, ermopt.load_solution(tmp_path / "s.json"))


def test_a_cap_added_in_cvxpy_is_kept_checked_and_saved(tmp_path):
    import cvxpy

    problem = examples.loans()
    program = problem.program(integer=True)
    model = program.to_cvxpy()
    (x,) = model.variables()
    cap = cvxpy.sum(program.outcomes @ x) <= 60
    cvxpy.Problem(model.objective, [*model.constraints, cap]).solve("HIGHS")
    solution = check_rule(problem, program.decode(x.value))
    ermopt.save(solution, tmp_path / "s.json")
    loaded = ermopt.load_solution(tmp_path / "s.json")
    assert 55 <= loaded.classifier.predict(problem.sample.X).sum() <= 60
    assert ermopt.verify(problem, loaded) and loaded.status == "feasible"
    assert loaded.checked_bound == solve(problem).objective


def test_a_rule_that_can_be_gamed_fails_its_check():
    problem = examples.loans()
    assert not check_rule(problem, ermopt.plain_erm(problem).classifier, None).verified


@pytest.mark.parametrize("solver", ["highs", *cases.LP_SOLVERS])
@pytest.mark.parametrize("formulation", ["plain", "conflicts"])
def test_solving_by_either_lp(formulation, solver):
    for seed in range(8):
        problem, every = cases.problem_and_outcomes(["ic table", "ic graph"][seed % 2], seed)
        solution = solve(problem, solver, formulation=formulation)
        best = pytest.approx(cases.errors(problem.sample, every).min())
        assert (solution.status, solution.proof, solution.objective) == ("optimal", "checked", best)


def test_a_back_ends_wrong_duals_show_in_the_residuals(monkeypatch):
    from ermopt.solvers import registry

    monkeypatch.setattr(registry, "_solvers", dict(registry._solvers))
    program = examples.savings().program()
    ermopt.register_backend(
        "boasts", lambda p, limit: ermopt.Result("optimal", p.lower, np.ones(len(p.limits)), 4.0)
    )
    result = solve_program(program, "boasts")
    assert (result.status, result.objective, result.bound) == ("feasible", 4, 0)
    assert result.residuals == (0, 1, 1)


@pytest.mark.parametrize("size", [1e-10, 1e16])
def test_a_row_counts_at_any_size(size):
    program = examples.savings().program()
    result = solve_program(program.with_rows(size * program.outcomes.sum(axis=0), size / 2))
    assert (result.status, result.objective) == ("optimal", pytest.approx(3.5))
    assert result.duals[-1] * size == pytest.approx(-1)


def test_covering_pairs_are_the_transitive_reduction():
    points = np.unique(np.random.default_rng(0).integers(0, 5, (90, 3)), axis=0).astype(float)
    below = (points[:, None] <= points).all(axis=2) & ~np.eye(len(points), dtype=bool)
    pairs = np.column_stack(covers.covering_pairs(points, "", 10**6))
    assert sorted(pairs.tolist()) == np.argwhere(below & ~(below @ below)).tolist()


def test_what_is_no_rule_is_refused():
    problem, milp = examples.savings(), examples.three_points().program()
    program = problem.program()
    half = np.full(len(program.costs), 0.5)
    for call, message in [
        (lambda: program.decode(None), "no point"),
        (lambda: program.decode(half[1:]), "each of the 8"),
        (lambda: program.decode(np.arange(8) % 2), "breaks the program"),
        (lambda: milp.decode(np.full(len(milp.costs), 0.5)), "fractional"),
        (lambda: program.decode(half).predict(problem.sample.X), "draw"),
        (lambda: check_rule(problem, program.decode(half)), "integer=True"),
        (lambda: program.with_rows(half[1:], 1), "8 coefficients"),
        (lambda: program.with_rows(half, np.nan), "finite"),
        (lambda: problem.program("conflicts").with_rows(half, 1), "would not keep"),
        (lambda: solve_program(milp, "ortools-glop"), "a MILP solver"),
        (lambda: solve_program(program, "matching"), "an LP solver"),
        (lambda: solve_program(program, "ortools-cpsat"), "continuous"),
    ]:
        with pytest.raises(InputError, match=message):
            call()


def test_an_export_is_plain_unless_that_is_too_large(tmp_path, monkeypatch):
    problem = examples.savings()
    assert "smaller" not in ermopt.export(problem, tmp_path / "a.lp")
    monkeypatch.setattr(covers, "MAX_POINTS", 7)
    assert "smaller form" in ermopt.export(problem, tmp_path / "b.lp")
    with pytest.raises(ermopt.TooLargeError, match="limit of 7"):
        ermopt.export(problem, tmp_path / "c.lp", "plain")


def test_the_relaxation_on_the_command_line(run, loans):
    status, output, _ = run("solve", "loans.toml", "--relaxation", "--json")
    best = solve(ermopt.load("loans.toml")).objective
    assert status == 0 and json.loads(output)["least_error"] == pytest.approx(best)
    assert run("solve", "loans.toml", "--relaxation", "--out", "s.json")[0] == 2


@cases.needs_shared
def test_a_cap_on_adult_has_the_known_optimum():
    program = cases.shared("adult-ic").program()
    result = solve_program(program.with_rows(program.outcomes.sum(axis=0), 0.1 * program.total))
    assert (result.status, result.objective) == ("optimal", pytest.approx(8242.222556, abs=1e-5))
