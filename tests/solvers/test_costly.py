"""Costly moves: responses against CVXPY, and every class against its definition."""

import itertools
from dataclasses import replace
from math import inf

import cvxpy
import numpy as np
import pytest
from scipy.optimize import minimize

import cases
import ermopt
from ermopt import IAERM, ICERM, Budget, InputError, Moves, Sample, fit, solve, verify
from stumps import Stumps

NORMS = [1, 2, inf]
LEVELS = ["low", "middle", "high"]
BOTH = {"down": inf, "up": inf}
AMOUNTS = ["a", "b", "c", "d"]
# Each move, and how far it lets a value v fall and rise for a person whose own limit is s.
KINDS = [
    (BOTH, lambda v, s: (inf, inf)),
    ("overstate", lambda v, s: (0, inf)),
    ({"down": 0.4, "up": 0.7}, lambda v, s: (0.4, 0.7)),
    ({"up": "30%", "better": "higher"}, lambda v, s: (0, 0.3 * abs(v))),
    ({"down": {"column": "slack"}, "up": {"column": "slack"}}, lambda v, s: (s, s)),
    ({"down": inf, "up": 0.5, "required": True}, lambda v, s: (inf, 0.5)),
    ("fixed", lambda v, s: (0, 0)),
    ("withhold", lambda v, s: (0, 0)),
]


def people(random, rows, spread=1.0):
    values = random.normal(size=(rows, 4)) * spread
    grade = random.integers(0, 3, rows)
    y = values @ [1.5, -1, 1, 0.7] + grade - 1 + random.logistic(size=rows) > 0.5
    values[random.random(values.shape) < 0.08] = np.nan
    X = dict(zip(AMOUNTS, values.T, strict=True))
    X["grade"] = np.array(LEVELS)[grade]
    X["slack"] = random.random(rows)
    X["purse"] = random.exponential(1, rows) * (random.random(rows) > 0.1)
    return X, y


def matrix(table):
    return np.column_stack([table[name].numeric() for name in AMOUNTS])


def drawn(seed, norm):
    random = np.random.default_rng([seed, int(min(norm, 3))])
    kinds = [KINDS[k] for k in (seed % 2, *random.integers(len(KINDS), size=3))]
    prices = random.choice([0.3, 1, 2.5], 4)
    amount = {"column": "purse"} if seed % 3 else 0.8
    budget = Budget(amount, norm, dict(zip(AMOUNTS, prices, strict=True)))
    given = {name: move for name, (move, _) in zip(AMOUNTS, kinds, strict=True)}
    moves = Moves(given | {"grade": {"move": "overstate", "order": LEVELS}}, budget)
    return random, IAERM(Sample(*people(random, 300)), moves), kinds, prices


def least_by_cvxpy(rule, person, kinds, prices, norm):
    """Try each set of blanks, and for each solve for the cheapest change of the other columns."""
    truth = np.array([person[name] for name in AMOUNTS])
    weights = np.array([rule.weights.get(name, 0) for name in AMOUNTS])
    rooms = np.array([kind[1](v, person["slack"]) for kind, v in zip(kinds, truth, strict=True)])
    optional = [m != "fixed" and "required" not in m for m, _ in kinds]
    if any("required" in m and np.isnan(v) for (m, _), v in zip(kinds, truth, strict=True)):
        return inf

    def score(values):
        columns = {name: [value] for name, value in zip(AMOUNTS, values, strict=True)}
        return rule.score(columns | {"grade": [person["grade"]]})[0]

    hidden = [np.where(np.arange(4) == k, np.nan, truth) for k in range(4)]
    helps = [k for k in range(4) if optional[k] and score(hidden[k]) > score(truth)]
    least = inf
    for blanks in itertools.product([False, True], repeat=len(helps)):
        values = truth.copy()
        values[list(itertools.compress(helps, blanks))] = np.nan
        down, up = np.where(np.isnan(values), 0, np.minimum(rooms.T, 1e4))
        if (need := rule.cutoff - score(values)) < 0:
            return 0.0
        change = cvxpy.Variable(4)
        cost = cvxpy.norm(cvxpy.multiply(prices, change), norm)
        rows = [weights @ change >= need, change >= -down, change <= up]
        least = min(least, cvxpy.Problem(cvxpy.Minimize(cost), rows).solve("CLARABEL"))
    return least


@pytest.mark.parametrize("norm", NORMS)
@pytest.mark.parametrize("seed", range(24))
def test_costs_and_reports_agree_with_cvxpy(seed, norm):
    random, problem, kinds, prices = drawn(seed, norm)
    rule = fit(problem).classifier
    X, _ = people(random, 400, spread=2)  # so some are worse than the whole sample
    costs = rule.cost_of_approval({name: X[name] for name in X if name != "purse"})
    for row in range(12):
        person = {name: column[row] for name, column in X.items()}
        expected = least_by_cvxpy(rule, person, kinds, prices, norm)
        assert costs[row] == pytest.approx(expected, rel=1e-5, abs=1e-6)

    amounts = X["purse"] if problem.budget.per_person else np.full(400, 0.8)
    outcomes = rule.outcome(X).astype(bool)
    assert (outcomes == (costs <= amounts)).all()
    reports = rule.report(X)
    assert (rule.predict(reports) == outcomes).all()
    assert reports["grade"].cells().tolist() == X["grade"].tolist()
    truths = matrix(ermopt.Table.of(X))
    changes = np.nan_to_num(matrix(reports) - truths)
    spent = np.linalg.norm(changes * prices, norm, axis=1)
    assert (spent <= amounts).all()
    assert spent == pytest.approx(np.where(outcomes, costs, 0))
    honest = outcomes == rule.predict(X)
    assert np.array_equal(matrix(reports)[honest], truths[honest], equal_nan=True)
    for k, (_, room) in enumerate(kinds):
        down, up = np.nan_to_num(
            [room(*each) for each in zip(truths[:, k], X["slack"], strict=True)]
        ).T
        assert (changes[:, k] <= up + 1e-12).all() and (changes[:, k] >= -down - 1e-12).all()


@pytest.mark.parametrize("norm", NORMS)
@pytest.mark.parametrize("size", [1e-6, 1, 1e9])
def test_a_report_that_takes_the_whole_budget_is_approved_and_affordable(norm, size):
    random = np.random.default_rng(0)
    values = random.normal(size=(500, 2))
    X = dict(zip("ab", (values.T + 1000) * size, strict=True)) | {"purse": np.full(500, size)}
    budget = Budget({"column": "purse"}, norm, {"a": 0.7})
    y = values.sum(axis=1) + random.logistic(size=500) > 1
    rule = fit(IAERM(Sample(X, y), Moves({"a": BOTH, "b": BOTH}, budget))).classifier
    costs = rule.cost_of_approval(X)
    for share in (1 - 1e-9, 1, 1 + 1e-9):
        X["purse"] = costs * share
        reports = rule.report(X)
        changes = [(reports[name].numeric() - X[name]) * p for name, p in (("a", 0.7), ("b", 1))]
        assert (np.linalg.norm(changes, norm, axis=0) <= X["purse"]).all()
        assert (rule.predict(reports) == rule.outcome(X)).all()
    X["purse"] = costs * (1 + 1e-6)
    assert rule.outcome(X).all()


def test_dates_and_special_codes_move_as_they_should():
    random = np.random.default_rng(0)
    days = random.integers(0, 60, 400)
    months = np.where(random.random(400) < 0.25, -7, random.integers(0, 40, 400))
    y = -days / 15 + np.where(months < 0, 1, months / 10) + random.logistic(size=400) > 0
    X = {"since": np.datetime64("2024-01-01") + days, "months": months}
    given = {"since": "understate", "months": {"move": "overstate", "special": [-7]}}
    solution = fit(IAERM(Sample(X, y), Moves(given, Budget(9))))
    rule = solution.classifier
    reports = rule.report(X)
    assert solution.verified and (rule.outcome(X) > rule.predict(X)).sum() > 20
    assert (rule.predict(reports) == rule.outcome(X)).all()
    assert ((reports["months"].numeric() == -7) == (months == -7)).all()


def uneven(rows, seed=0, **settings):
    """The unfavourable have more to spend, and `b` helps only once `a` is known."""
    random = np.random.default_rng(seed)
    a, noise, c = random.normal(size=(3, rows))
    b = a + 0.6 * noise
    y = 3 * a - 1.5 * b + c + random.logistic(size=rows) > 0
    X = {"a": a, "b": b, "c": c, "purse": random.exponential(np.where(y, 0.3, 0.5))}
    moves = Moves({"a": BOTH, "b": BOTH, "c": "fixed"}, Budget({"column": "purse"}))
    return IAERM(Sample(X, y, groups=c + noise > 0), moves, **settings)


def test_the_weights_minimise_the_log_loss_of_the_best_reports():
    problem = uneven(5000)
    a, b, c, purse = (column.numeric() for column in problem.sample.X)

    def loss(w):
        odds = w[0] * a + w[1] * b + w[2] * c + w[3] + purse * np.hypot(w[0], w[1])
        return np.logaddexp(0, np.where(problem.sample.y, -odds, odds)).sum()

    best = minimize(loss, [1, 1, 1, 0]).x
    rule = fit(problem).classifier
    assert best[1] < 0
    assert list(rule.weights.values()) == pytest.approx(best[:3], abs=0.03)
    assert rule.offset == pytest.approx(best[3], abs=0.03)


def test_it_beats_a_rule_that_expects_the_truth_on_new_rows():
    problem, new = uneven(3000), uneven(20_000, seed=1)
    naive = fit(IAERM(problem.sample, dict.fromkeys("abc", "fixed")), "linear")
    found = ermopt.evaluate(new, fit(problem), against=naive)
    assert found.against.difference.high < -0.02


def test_the_cutoff_is_the_best_and_the_bound_is_only_what_is_checked():
    problem = uneven(400, false_positive=3)
    solution = fit(problem)
    rule = solution.classifier
    table = rule.cutoffs(problem)
    assert solution.objective == pytest.approx(table["cost"].numeric().min())
    assert (solution.status, solution.bound, solution.proof) == ("feasible", 0, "checked")
    other = table.row(100)
    moved = ermopt.evaluate(problem, rule.with_cutoff(other["cutoff"]))
    assert moved.error.value == pytest.approx(other["cost"])
    twins = Sample({"x": [1, 1, 5, 5]}, [0, 1, 1, 1])
    tied = fit(IAERM(twins, Moves(["overstate"], Budget(1))))
    assert (tied.status, tied.bound) == ("optimal", 0.25)


@pytest.mark.parametrize(
    "settings",
    [
        {"constraints": [ermopt.ApprovalRate(at_most=0.3)]},
        {"constraints": [ermopt.BadRate(at_most=0.2)]},
        {"constraints": [ermopt.Parity(difference=0.1)]},
        {"constraints": [ermopt.GroupError(at_most=0.36)]},
        {"constraints": [ermopt.Linear("purse", at_most=200)]},
        {"false_positive": "purse", "false_negative": 0.4},
    ],
)
def test_fit_keeps_limits_and_costs(settings):
    problem = uneven(2000, **settings)
    solution = fit(problem)
    assert solution.verified and verify(problem, solution)
    assert solution.objective < problem.errors(np.zeros(2000, bool)) / 2000
    found = ermopt.evaluate(uneven(20_000, seed=1, **settings), solution)
    assert all(limit.verdict != "broken" for limit in found.limits if limit.low < limit.high)


def test_fit_keeps_gamma():
    base = uneven(1500)
    free = ermopt.evaluate(base, fit(base)).index.value
    problem = ermopt.FairERM(
        base.sample, ermopt.Monotone(), reporting=base.reporting, gamma=0.8 * free
    )
    solution = fit(problem, confidence=None)
    assert verify(problem, solution) and solution.figures["index"] <= 0.8 * free


def test_counts_stand_for_rows_and_a_row_without_weight_for_nothing():
    base = uneven(300)
    counts = np.random.default_rng(0).integers(0, 4, 300)
    grouped = replace(base, sample=base.sample.recounted(counts))
    listed = replace(base, sample=base.sample.take(np.repeat(np.arange(300), counts)))
    rules = [fit(each).classifier for each in (grouped, listed)]
    assert rules[0].weights == rules[1].weights and rules[0].cutoff == rules[1].cutoff
    burdens = [ermopt.evaluate(each, rules[0]).burden for each in (grouped, listed)]
    assert burdens[0].summary() == pytest.approx(burdens[1].summary())


@pytest.mark.parametrize(
    "X, y",
    [
        ({"x": [1, 1, 1]}, [0, 1, 1]),
        ({"x": [None, None, None]}, [0, 1, 1]),
        ({"x": [1, 2, 3]}, [1, 1, 1]),
        ({"x": [0, 0, 1]}, [0, 0, 1]),
        ({"x": [5]}, [0]),
    ],
)
def test_small_and_flat_samples_are_fitted(X, y):
    problem = IAERM(Sample(X, y), Moves({"x": "overstate"}, Budget(0.5)))
    solution = fit(problem)
    assert verify(problem, solution) and solution.status == "optimal"


# The classes that can be solved exactly


def affordable(truths, reports, amounts, norm):
    steps = reports - truths[:, None]
    allowed = (steps[..., 0] >= 0) & (np.abs(steps[..., 1]) <= 2)
    return allowed & (np.linalg.norm(steps * [1, 0.5], norm, axis=2) <= amounts[:, None])


def small(seed, norm, own):
    random = np.random.default_rng(seed)
    X = random.integers(0, 5, (9, 2)).astype(float)
    amounts = random.choice([0, 1, 2.2], 9) if own else np.full(9, 1.3)
    sample = Sample({"a": X[:, 0], "b": X[:, 1], "purse": amounts}, random.random(9) < 0.5)
    budget = Budget({"column": "purse"} if own else 1.3, norm, {"b": 0.5})
    return X, amounts, sample, Moves({"a": "overstate", "b": {"down": 2, "up": 2}}, budget)


def assert_optimal(problem, outcomes, path, solver="auto"):
    solution = solve(problem, solver)
    least = cases.errors(problem.sample, np.array(outcomes)).min()
    assert (solution.status, solution.objective) == ("optimal", pytest.approx(least))
    ermopt.save(solution, path / "s.json")
    loaded = ermopt.load_solution(path / "s.json")
    assert verify(problem, loaded)
    rule = loaded.classifier
    X = problem.sample.X
    amounts = X["purse"].numeric()
    assert (rule.predict(rule.report(X)) == rule.outcome(X)).all()
    assert (rule.outcome(X) == (rule.cost_of_approval(X) <= amounts + 1e-9)).all()
    assert ermopt.evaluate(problem, rule).error.value == pytest.approx(least)


@pytest.mark.parametrize("norm", NORMS)
@pytest.mark.parametrize("seed", range(12))
def test_each_exact_class_equals_its_definition(seed, norm, tmp_path):
    X, amounts, sample, moves = small(seed, norm, own=seed % 2)
    observed = IAERM(sample, moves, ermopt.Free("observed"))
    assert_optimal(observed, cases.unions(affordable(X, X, amounts, norm)), tmp_path)

    change = cvxpy.Variable((9, 2))
    slopes = cvxpy.Parameter(2)
    rows = [change[:, 0] >= 0, cvxpy.abs(change[:, 1]) <= 2]
    rows.append(cvxpy.norm(change @ np.diag([1, 0.5]), norm, axis=1) <= amounts)
    responses = cvxpy.Problem(cvxpy.Maximize(cvxpy.sum(change @ slopes)), rows)
    outcomes = {}
    for weights in itertools.product([-1, 0, 1], repeat=2):
        slopes.value = np.array(weights)
        responses.solve("CLARABEL")
        scores = ((X + change.value) @ weights).round(4)
        outcomes[weights] = scores >= np.append(scores, inf)[:, None]
    assert_optimal(
        IAERM(sample, moves, ermopt.Scorecards(1)), np.vstack([*outcomes.values()]), tmp_path
    )
    assert_optimal(IAERM(sample, moves, ermopt.Thresholds("a")), outcomes[1, 0], tmp_path)

    if not seed % 2:
        space = np.array(list(itertools.product(range(7), repeat=2)), float)
        choices = np.random.default_rng(seed).random((49, 6)) < 0.15
        finite = ermopt.Finite(choices, {"a": space[:, 0], "b": space[:, 1]})
        reached = affordable(X, space, amounts, norm) @ choices
        assert_optimal(IAERM(sample, moves, finite), reached.T, tmp_path)


def test_a_scorecards_budget_is_that_of_the_moves():
    _, _, sample, moves = small(1, 2, own=True)
    bare = dict(zip(moves.names, moves.moves, strict=True))
    in_class = solve(IAERM(sample, bare, ermopt.Scorecards(2, budget=moves.budget)))
    in_moves = solve(IAERM(sample, moves, ermopt.Scorecards(2)))
    assert repr(in_class.classifier) == repr(in_moves.classifier)
    assert in_class.classifier.budget == in_moves.classifier.budget == moves.budget
    with pytest.raises(InputError, match="remove one"):
        IAERM(sample, moves, ermopt.Scorecards(2, budget=moves.budget))


def test_an_ic_problem_says_why_a_budget_makes_no_difference():
    loans = ermopt.examples.loans(200)
    moves = Moves(loans.reporting, Budget(1))
    amounts = ermopt.examples.credit_limits(100)
    for plain, costly in [
        (loans, ICERM(loans.sample, moves)),
        (amounts, ermopt.AmountERM(amounts.sample.X, amounts.loss.targets, moves)),
    ]:
        for run in (solve, fit):
            solution = run(costly)
            assert solution.objective == run(plain).objective and verify(costly, solution)
            assert any("chain of small lies" in note for note in solution.notes)
        assert plain.fingerprint != costly.fingerprint


def test_an_ic_list_of_all_the_reports_keeps_to_the_budget():
    sample = Sample({"x": [0, 5]}, [0, 1])
    finite = ermopt.Finite({"high": [0, 1], "none": [0, 0]}, {"x": [0, 5]})
    for amount, error in ((4, 0), (5, 0.5)):
        solution = solve(ICERM(sample, Moves(["overstate"], Budget(amount)), finite))
        assert (solution.status, solution.objective) == ("optimal", error)


def test_levels_do_not_move_and_the_solution_says_so():
    sample = Sample({"grade": LEVELS * 2, "x": [1, 2, 3, 1, 2, 3]}, [0, 0, 1] * 2)
    moves = Moves({"grade": {"move": "overstate", "order": LEVELS}}, Budget(10))
    solutions = [
        solve(IAERM(sample, moves, c)) for c in (ermopt.Free("observed"), ermopt.Scorecards(1))
    ]
    for solution in [fit(IAERM(sample, moves)), *solutions]:
        assert solution.objective == 0 and "do not move" in solution.notes[0]
        assert solution.classifier.cost_of_approval(sample.X)[:3].tolist() == [inf, inf, 0]


def test_what_cannot_take_a_budget_says_so():
    _, _, sample, moves = small(1, 2, own=True)
    problem = IAERM(sample, moves)
    capped = replace(problem, constraints=[ermopt.ApprovalRate(at_most=0.5)])
    X = {"a": [1, 2], "b": [1, 2], "purse": [1, None]}
    for call, message in [
        (lambda: solve(problem), "use fit"),
        (lambda: solve(problem, "highs", time_limit=5), "use fit"),
        (lambda: problem.program(), "use fit"),
        (lambda: ermopt.frontier(capped), "use fit"),
        (lambda: ermopt.holdout(problem), "use fit"),
        (lambda: fit(problem, "trees"), "only for a linear score"),
        (lambda: fit(problem, solver="highs"), "no solver"),
        (lambda: IAERM(sample, moves, Stumps()), "takes_budget"),
        (lambda: IAERM(sample, moves, ermopt.Finite(np.ones((9, 1)))), "one amount"),
        (lambda: ermopt.AmountERM(sample.X, range(9), moves, incentives="aware"), "best report"),
        (lambda: IAERM(Sample(X, [0, 1]), moves), "'purse', row 1"),
        (lambda: IAERM(sample, Moves({"a": BOTH}, Budget(1, prices={"b": 2}))), "no feature"),
        (lambda: IAERM(sample, Moves({"a": BOTH}, Budget({"column": "pures"}))), "purse"),
        (lambda: Budget("purse"), '{"column": name}'),
        (lambda: Budget({"col": "purse"}), '{"column": name}'),
        (lambda: Moves(["fixed"], budget=2), "give ermopt.Budget"),
    ]:
        with pytest.raises(InputError, match=message):
            call()
