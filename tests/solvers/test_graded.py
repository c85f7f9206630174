"""Tiers and amounts: every route against enumeration, and against other libraries."""

import cvxpy
import numpy as np
import pytest
from graded import SHAPES, Case, gaussian, tier_costs
from sklearn.isotonic import IsotonicRegression

import ermopt
from ermopt import AmountERM, InputError, TierERM, TierShare
from ermopt.solvers.graded import violators

LOSSES = "squared", "absolute", 0.2
QP_SOLVERS = "highs", "cvxpy-clarabel", "cvxpy-highs", "ortools-pdlp"
LP_SOLVERS = *QP_SOLVERS, "pulp-highs", "ortools-glop", "ortools-scip"


def assert_optimal(problem, solution, optimum):
    assert (solution.status, solution.proof) == ("optimal", "checked"), solution
    assert solution.objective == pytest.approx(optimum, rel=1e-6, abs=1e-6)
    assert solution.bound <= optimum + 1e-9
    assert ermopt.verify(problem, solution)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("loss", LOSSES)
def test_amounts_match_enumeration(shape, loss):
    for seed in range(15):
        case = Case(shape, seed)
        y = case.random.choice([-2.5, 0, 1, 7.1], 6)
        problem = case.amounts(y, loss)
        assert_optimal(problem, ermopt.solve(problem), case.least_loss(y, loss))


@pytest.mark.parametrize("shape", SHAPES)
def test_tiers_match_enumeration_whatever_the_costs(shape):
    for seed in range(15):
        case = Case(shape, seed)
        costs = case.random.normal(size=(6, 2 + seed % 3)).round(1 + seed % 2 * 15)
        problem = case.tiers(costs)
        assert_optimal(problem, ermopt.solve(problem), case.least(costs))


@pytest.mark.slow
@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("solver", ["auto", "highs"])
def test_limits_on_shares_match_enumeration(shape, solver):
    for seed in range(6):
        case = Case(shape, seed)
        costs, allowed = case.random.integers(-3, 6, (6, 3)), case.allowed(3)
        top, middle = ((allowed >= k) @ case.weights / case.weights.sum() for k in (2, 1))
        optimum = case.least(costs, allowed[(top <= 0.3) & (middle >= 0.45) & (middle <= 0.8)])
        limits = [TierShare("A", at_most=0.3), TierShare("B", at_least=0.45, at_most=0.8)]
        problem = case.tiers(costs, tiers=["C", "B", "A"], constraints=limits)
        solution = ermopt.solve(problem, solver, prove=True)
        if optimum == np.inf:
            assert solution.status == "infeasible"
            assert ermopt.verify(problem, solution)
        else:
            assert_optimal(problem, solution, optimum)


def test_limits_that_contradict_each_other_are_named():
    limits = [TierShare(2, at_least=0.5), TierShare(1, at_most=0.25)]
    problem = TierERM([1, 2, 3, 4], np.eye(4, 3), ["understate"], constraints=limits)
    solution = ermopt.solve(problem)
    assert solution.status == "infeasible"
    assert "share from tier 2 up at least 0.5" in str(solution.figures["conflict"])


@pytest.mark.slow
@pytest.mark.parametrize("solver", LP_SOLVERS)
def test_each_library_solves_the_programs_that_it_can(solver):
    for shape, formulation in zip(SHAPES, ["auto", "auto", "plain"], strict=True):
        case = Case(shape, 3)
        y, costs = case.random.choice([-2.5, 0, 1, 7.1], 6), case.random.normal(size=(6, 3))
        known = [(case.amounts(y, loss), case.least_loss(y, loss)) for loss in LOSSES]
        if solver not in QP_SOLVERS:
            with pytest.raises(InputError, match=r"cannot take this problem|needs a QP solver"):
                ermopt.solve(known.pop(0)[0], solver, formulation=formulation)
        for problem, optimum in [*known, (case.tiers(costs), case.least(costs))]:
            solution = ermopt.solve(problem, solver, formulation=formulation)
            assert_optimal(problem, solution, optimum)


@pytest.mark.parametrize("loss", LOSSES)
def test_amounts_match_clarabel_on_a_model_of_its_own(loss):
    X, y, moves = gaussian(120, 3)
    weights, f = np.random.default_rng(1).random(120), cvxpy.Variable(120)
    upper, lower = np.nonzero((X[:, None] >= X[None]).all(axis=2))
    short = y - f
    terms = {"squared": cvxpy.square(short), "absolute": cvxpy.abs(short)}
    terms[0.2] = cvxpy.maximum(0.2 * short, -0.8 * short)
    model = cvxpy.Problem(cvxpy.Minimize(weights @ terms[loss]), [f[upper] >= f[lower]])
    problem = AmountERM(X, y, moves, weights, loss=loss)
    solution = ermopt.solve(problem)
    assert solution.status == "optimal"
    assert solution.objective == pytest.approx(model.solve("CLARABEL") / weights.sum(), rel=1e-6)


def test_one_column_is_isotonic_regression():
    X, y, moves = gaussian(2000, 1)
    X, weights = X.round(2), np.random.default_rng(1).random(2000)
    rule = ermopt.solve(AmountERM(X, y, moves, weights)).classifier
    expected = IsotonicRegression().fit(X, y, weights).predict(X)
    np.testing.assert_allclose(rule.predict(X), expected, atol=1e-10)


@pytest.mark.parametrize("decimals", [0, 1, 9])
def test_listing_the_violators_changes_nothing(decimals, monkeypatch):
    X, y, moves = gaussian(150, 3)
    weights = np.random.default_rng(1).choice([0, 1e-9, 1, 2.5], 150)
    problem = AmountERM(X.round(decimals), y.round(decimals), moves, weights)
    unlisted = ermopt.solve(problem).objective
    monkeypatch.setattr(violators, "worth_compiling", lambda rows: True)
    assert_optimal(problem, ermopt.solve(problem), unlisted)


def test_two_tiers_are_yes_and_no():
    X, y, moves = gaussian(200, 2)
    plain = ermopt.solve(ermopt.ICERM(ermopt.Sample(X, y > 0), moves)).objective
    assert ermopt.solve(TierERM(X, np.column_stack([y > 0, y <= 0]), moves)).objective == plain
    assert ermopt.solve(AmountERM(X, y > 0, moves, loss="absolute")).objective == plain


@pytest.mark.parametrize("loss", ["squared", 0.9])
@pytest.mark.parametrize(("factor", "shift"), [(1e-30, 0), (1e30, 0), (1, 1e8), (0, 0.1)])
def test_the_units_of_amounts_do_not_matter(loss, factor, shift):
    X, y, moves = gaussian(150, 2)
    usual = ermopt.solve(AmountERM(X, y, moves, loss=loss)).objective
    solution = ermopt.solve(AmountERM(X, y * factor + shift, moves, loss=loss))
    assert solution.status == "optimal"
    expected = usual * factor ** (2 if loss == "squared" else 1)
    assert solution.objective == pytest.approx(expected, rel=1e-6, abs=0)


@pytest.mark.slow
def test_large_tables_are_proved_under_uneven_weights():
    X, y, moves = gaussian(6000, 3)
    weights = np.random.default_rng(1).lognormal(0, 3, len(y))
    problems = [AmountERM(X, y, moves, weights, loss=loss) for loss in LOSSES]
    for problem in [*problems, TierERM(X, tier_costs(y), moves, weights)]:
        assert ermopt.solve(problem).status == "optimal"


@pytest.mark.slow
def test_a_time_limit_leaves_a_rule_and_a_valid_bound():
    X, y, moves = gaussian(200, 2)
    cap = [TierShare(3, at_most=0.1)]
    tiers = TierERM(X, tier_costs(y) - 5, moves)
    capped = TierERM(X[:30], tier_costs(y[:30]), moves, constraints=cap)
    for problem in (AmountERM(X, y, moves), AmountERM(X, y, moves, loss=0.3), tiers, capped):
        stopped = ermopt.solve(problem, time_limit=0)
        assert stopped.bound - 1e-9 <= ermopt.solve(problem).objective <= stopped.objective
        assert ermopt.verify(problem, stopped)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["squared", "absolute", "tiers"])
def test_a_plain_program_gives_outcomes_and_takes_more_rows(kind, tmp_path):
    import highspy

    X, y, moves = gaussian(30, 2)
    tiered = kind == "tiers"
    problem = TierERM(X, tier_costs(y), moves) if tiered else AmountERM(X, y, moves, loss=kind)
    program, optimum = problem.program(integer=tiered), ermopt.solve(problem).objective
    assert program.to_cvxpy().solve("HIGHS") / program.total == pytest.approx(optimum, rel=1e-6)
    for name in ("program.mps", "program.lp"):
        ermopt.export(problem, tmp_path / name)
        highs = highspy.Highs()
        highs.silent()
        highs.readModel(str(tmp_path / name))
        highs.run()
        assert highs.getObjectiveValue() / program.total == pytest.approx(optimum, rel=1e-6)

    budget = 20 if tiered else y.sum() - 20
    result = ermopt.solve_program(program.with_rows(program.outcomes.sum(axis=0), budget))
    rule = program.decode(result.x)
    assert result.status == "optimal"
    np.testing.assert_allclose(rule.predict(X), program.outcomes @ result.x, atol=1e-6)
    checked = ermopt.check_rule(problem, rule, time_limit=None)
    assert checked.objective == pytest.approx(result.objective / program.total, rel=1e-6)
    assert checked.objective > checked.bound == pytest.approx(optimum)


def test_a_qp_is_refused_where_it_has_no_meaning():
    problem = AmountERM([1, 2], [2, 1], ["understate"])
    program = problem.program()
    for refused in (
        program.to_pulp,
        program.dual,
        lambda: problem.program(integer=True),
        lambda: ermopt.solve_program(program, "ortools-glop"),
    ):
        with pytest.raises(InputError):
            refused()


@pytest.mark.parametrize("kind", [ermopt.ICERM, ermopt.IAERM])
def test_a_problem_of_yes_or_no_takes_no_loss(kind):
    loans = ermopt.examples.loans(20)
    with pytest.raises(TypeError, match="unexpected keyword argument 'loss'"):
        kind(loans.sample, loans.reporting, loss="squared")
