from dataclasses import replace

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier

import ermopt
from cases import (
    LP_SOLVERS,
    MILP_SOLVERS,
    best_mixture,
    closure,
    compatible_rules,
    fair_points,
    index_by_definition,
    needs_shared,
    random_graph,
    random_weights,
    require,
    shared,
    subsets,
)
from ermopt import FairERM, Finite, Learner, Sample, examples, generators, solve, verify
from ermopt.formulations.problems.candidates import Candidates
from ermopt.solvers.interface import Clock
from ermopt.solvers.mixtures import hedge

MIXING = ["hull", "enumerate", *LP_SOLVERS, *MILP_SOLVERS[:-1]]


def random_scores(seed):
    random = np.random.default_rng(seed)
    scores = random.integers(0, 12, 25)
    y = random.random(25) < (scores + 2) / 16
    sample = Sample(scores, y, random_weights(random, 25), random.integers(0, 2, 25))
    settings = {"alpha": [0, 0.5, 1, 2, 3][seed % 5], "a": 5, "c": 8}
    outcomes = scores >= np.arange(13)[:, None]
    risks, indices = fair_points(sample, outcomes, **settings)
    gamma = random.uniform(0.7 * indices.min(), 1.1 * indices[risks.argmin()])
    return FairERM(sample, gamma=gamma, **settings), outcomes, risks, indices


def check(problem, solver, optimum):
    require(solver)
    solution = solve(problem, solver)
    assert verify(problem, solution)
    assert solution.status == ("infeasible" if optimum is None else "optimal")
    assert solution.objective == pytest.approx(optimum, abs=1e-7)
    return solution


@pytest.mark.parametrize("solver", MIXING)
def test_mixtures_against_scipy(solver):
    for seed in range(15):
        problem, _, risks, indices = random_scores(seed)
        solution = check(problem, solver, best_mixture(risks, indices, [problem.gamma]))
        if solution.status == "infeasible":
            assert solution.figures["least_gamma"] == pytest.approx(indices.min())
        else:
            assert len(solution.classifier.members) <= 2


@pytest.mark.parametrize("solver", ["hull", *MILP_SOLVERS])
def test_single_classifiers_against_a_scan(solver):
    for seed in range(10):
        problem, _, risks, indices = random_scores(seed)
        check(
            replace(problem, randomized=False),
            solver,
            min(risks[indices <= problem.gamma], default=None),
        )


@pytest.mark.parametrize("solver", ["highs", "cvxpy-clarabel", "ortools-glop", "pulp-cbc"])
@pytest.mark.slow
def test_a_limit_on_the_between_term(solver):
    for seed in range(25):
        problem, outcomes, risks, indices = random_scores(seed)
        sample, group = problem.sample, problem.sample.groups.columns[0].numbers
        between = []
        for benefits in 5 * (outcomes * 1.0 - sample.y) + 8:
            means = [
                np.average(benefits[group == g], weights=sample.weights[group == g]) for g in (0, 1)
            ]
            between.append(
                index_by_definition(
                    np.where(group, means[1], means[0]), problem.alpha, sample.weights
                )
            )
        limit = 0.5 * between[risks.argmin()] + 1e-6
        problem = replace(problem, between_gamma=limit)
        check(problem, solver, best_mixture(risks, [indices, between], [problem.gamma, limit]))
        meets = (indices <= problem.gamma) & (np.array(between) <= limit)
        check(replace(problem, randomized=False), "hull", min(risks[meets], default=None))


def test_a_large_pool_enters_the_lp_by_pricing():
    problem = examples.fair_scores(60_000)
    check(problem, "highs", solve(problem, "hull").objective)


def test_finite_classes_with_and_without_gaming():
    for seed in range(12):
        sample, graph, at, steps = random_graph(seed)
        rules = subsets(8)[np.random.default_rng(seed).choice(256, 10)]
        for outcomes, finite, reporting in (
            (rules[:, at], Finite(rules[:, at].T), None),
            ((rules @ steps.T)[:, at], Finite(rules.T, np.arange(8)), graph),
        ):
            risks, indices = fair_points(sample, outcomes, 2, 1, 2)
            gamma = indices.mean()
            problem = FairERM(
                sample, finite, alpha=2, a=1, c=2, gamma=gamma + 1e-12, reporting=reporting
            )
            check(problem, "hull", best_mixture(risks, indices, [problem.gamma]))


def random_order(seed):
    random = np.random.default_rng(seed)
    weights = random.integers(1, 300, 20) if seed % 4 else random.random(20)
    if seed % 2:
        X = random.integers(0, 5, (10, 2))
        reach, reporting = (X[:, None] >= X).all(axis=2), ermopt.Moves(["understate"] * 2)
    else:
        steps = random.random((10, 10)) < 0.15
        X, reach, reporting = (
            np.arange(10)[:, None],
            closure(steps),
            ermopt.Graph(np.argwhere(steps), nodes=range(10)),
        )
    sample = Sample(
        np.tile(X, (2, 1)), np.arange(20) < 10, weights * np.append(X[:, 0] + 1, 10 - X[:, 0])
    )
    return sample, reporting, np.tile(compatible_rules(reach), 2)


@pytest.mark.parametrize("alpha", [0, 0.5, 1, 2, 3])
@pytest.mark.parametrize("solver", ["hull", "highs"])
@pytest.mark.slow
def test_the_ic_class_is_bounded_validly_for_every_alpha(alpha, solver):
    for seed in range(24 if solver == "hull" else 6):
        sample, reporting, rules = random_order(seed)
        risks, indices = fair_points(sample, rules, alpha, 9, 10)
        gamma = indices.min() + (seed % 6 - 0.7) / 5 * (
            indices[risks.argmin()] - 0.9 * indices.min()
        )
        problem = FairERM(sample, reporting, alpha=alpha, a=9, c=10, gamma=max(gamma, 0))
        mixed, single = (
            best_mixture(risks, indices, [problem.gamma]),
            min(risks[indices <= gamma], default=None),
        )
        check(problem, "enumerate", mixed)
        if alpha == 0:
            check(problem, solver, mixed)
        for each, optimum in ((problem, mixed), (replace(problem, randomized=False), single)):
            solution = solve(each, solver)
            assert solution.status == "unknown" or verify(each, solution)
            assert solution.bound <= (np.inf if optimum is None else optimum + 1e-9)
            assert solution.objective is None or solution.objective >= optimum - 1e-9


def test_where_the_vertices_miss_the_optimum_the_gap_says_so():
    sample = Sample([0, 0, 1, 1], [0, 1, 0, 1], [89, 73, 262, 214])
    problem = FairERM(sample, ermopt.Moves(["understate"]), alpha=1, a=99, c=100, gamma=0.1736)
    found, exact = solve(problem, "hull"), solve(problem, "enumerate")
    assert found.status == "feasible"
    assert found.bound <= exact.objective < found.objective - 1e-6


def test_the_ic_score_is_monotone_and_its_cut_offs_are_optimal():
    loans = examples.loans(1200)
    result = ermopt.frontier(examples.fair_loans(1200))
    score, X = result.score, loans.sample.X
    assert result.verified
    assert {point.status for point in result.points} == {"optimal"}
    assert (score.predict(X) == score.on_sample).all()
    costly = solve(replace(loans, false_positive=3))
    assert costly.source.errors(score.rule(0.75).predict(X) == 1) == costly.figures["errors"]
    assert 0.2 < score.rule(approval_rate=0.3).predict(X).mean() <= 0.3
    income, debt = np.meshgrid([np.nan, *np.arange(0.5, 150, 3)], np.arange(0.5, 90, 3))
    grid = score.predict({"income": income.ravel(), "debt": debt.ravel()}).reshape(income.shape)
    assert (np.diff(grid, axis=1) >= 0).all()
    assert (np.diff(grid, axis=0) <= 0).all()


@pytest.mark.parametrize("make", [examples.fair_scores, examples.fair_loans])
@pytest.mark.parametrize("randomized", [True, False])
def test_the_frontier_agrees_with_solving_each_gamma(make, randomized):
    problem = replace(make(500), randomized=randomized)
    result = ermopt.frontier(problem, 6)
    for point in result.points:
        solution = solve(problem.at(point.gamma))
        assert result.solution(point.gamma).objective == pytest.approx(point.error)
        assert point.bound - 1e-9 <= solution.objective <= point.error + 1e-9
    assert ermopt.frontier(problem, [0.0]).points[0].status == "infeasible"


@pytest.mark.parametrize("make", [examples.fair_scores, examples.fair_loans, examples.hedge_trap])
@pytest.mark.parametrize("cap", [20, 0.01])
def test_hedge_meets_gamma_and_stops_on_its_gap(make, cap):
    solution = solve(make(), "hedge", lambda_max=cap)
    assert solution.verified
    assert solution.bound - 1e-12 <= solve(make()).objective <= solution.objective + 1e-12
    assert solution.gap <= 1e-3
    assert len(solution.trace["gap"]) < 1000


def test_the_printed_hedge_fails_and_the_corrected_one_keeps_theorems_4_1_and_4_2():
    pool = Candidates(np.array([0.10, 0.12, 0.50]), [np.array([0.10, 0.05, 0.0])], None)
    problem = FairERM(Sample([0], [0]), alpha=0, a=5, c=8, gamma=0.05)
    printed = hedge.by_theorem(pool, problem, Clock(), 0.03, 20, seed=0)
    assert printed.trace["error"][-1] == pytest.approx(0.30, abs=0.01)
    corrected = hedge.by_theorem(pool, problem, Clock(), 0.01, 20, seed=None)
    assert corrected.trace["error"][-1] == pytest.approx(0.121, abs=0.002)
    for seed in range(8):
        problem, _, risks, indices = random_scores(seed)
        if (optimum := best_mixture(risks, indices, [problem.gamma])) is None:
            continue
        solution = solve(problem, "hedge", theorem=True, nu=0.03, lambda_max=10)
        value = max(
            (risks + price * (indices - problem.gamma)).min() for price in np.linspace(0, 10, 4001)
        )
        index, price = solution.figures["index"], solution.figures["lambda"]
        assert (risks + price * (indices - problem.gamma)).min() >= value - 0.03
        assert solution.objective + 10 * max(index - problem.gamma, 0) <= value + 0.03
        assert solution.objective <= optimum + 2 * 0.03
        assert index <= problem.gamma + (1 + 2 * 0.03) / 10


def test_the_check_exposes_the_printed_hedge():
    solution = solve(examples.hedge_trap(), "hedge-paper", nu=0.05)
    assert solution.status != "optimal"
    assert solution.objective > solve(examples.hedge_trap()).objective + 0.05


@pytest.mark.parametrize(
    ("solver", "costs"),
    [("hull", "search"), ("highs", "search"), ("hedge", "search"), ("hull", "paper")],
)
def test_a_learner_bounds_only_what_it_produced(solver, costs):
    sample = generators.gaussian_table(400, 2, noise=1)[0]
    problem = FairERM(sample, Learner(LogisticRegression(), costs), alpha=0, a=5, c=8, gamma=0.04)
    solution = solve(problem, solver)
    assert verify(problem, solution)
    assert "only the classifiers that the learner produced" in solution.notes[0]
    assert solve(problem.at(1e-4), solver).status == "unknown"


def test_a_mixture_predicts_the_same_in_any_batch_and_after_loading(tmp_path):
    problem = examples.fair_scores()
    solution, scores = solve(problem), problem.sample.X.columns[0].numbers
    ermopt.save(solution, tmp_path / "s.json")
    whole = solution.classifier.predict(scores)
    assert (
        ermopt.load_solution(tmp_path / "s.json").classifier.predict(scores[::-3]) == whole[::-3]
    ).all()
    assert {solve(replace(problem, seed=seed)).classifier.drawn for seed in range(30)} == {0, 1}


def test_the_least_gamma_can_be_met_and_a_constant_rule_says_so():
    least = solve(examples.fair_scores().at(0)).figures["least_gamma"]
    assert "constant rule" in solve(examples.fair_scores().at(least)).notes[0]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"alpha": -1}, "alpha is -1"),
        ({"a": 0}, "a is 0"),
        ({"a": 9}, "make c at least a"),
        ({"c": 5}, "infinite"),
        ({"gamma": np.nan}, "gamma is nan"),
        ({"hypotheses": Learner(KNeighborsClassifier())}, "no sample weights"),
    ],
)
def test_bad_settings(settings, message):
    with pytest.raises(ermopt.InputError, match=message):
        solve(replace(examples.fair_scores(50), **settings))


@needs_shared
@pytest.mark.parametrize("solver", ["hull", "cvxpy-highs"])
def test_known_optima(solver):
    adult = shared("adult-fair")
    for problem, optimum, price in (
        (adult, 0.1591053063, 7.308),
        (replace(adult, alpha=1, gamma=0.032), 0.1481315802, 3.392),
        (replace(adult, alpha=2, gamma=0.029), 0.1616345398, 47.29),
        (shared("adult-fair-ic"), 0.1743217729, 7.261),
    ):
        solution = check(problem, solver, optimum)
        assert solution.objective == pytest.approx(optimum, abs=1e-10)
        assert solution.figures["lambda"] == pytest.approx(price, rel=2e-4)
    check(replace(adult, randomized=False), solver, 0.1599852586)
    check(replace(adult, alpha=2, gamma=0.029, randomized=False), solver, 0.4865279882)
    assert check(adult.at(0.01), solver, None).figures["least_gamma"] == pytest.approx(0.0196276317)


@needs_shared
def test_adults_ic_frontier_has_272_vertices():
    assert len(ermopt.frontier(shared("adult-fair-ic")).score.rates) + 1 == 272


def test_groups_that_differ_only_by_rounding_meet_a_between_gamma_of_zero():
    sample = Sample([0, 1, 2, 3, 4] * 3, [0, 0, 1, 0, 1] * 3, groups=[0] * 5 + [1] * 10)
    check(FairERM(sample, gamma=0.05, a=1, c=2, between_gamma=0), "highs", 0.2)


def test_an_unnamed_candidate_is_not_mistaken_for_a_feature():
    rule = solve(FairERM(Sample([1, 0], [0, 1]), Finite([0, 1]), gamma=1)).classifier
    with pytest.raises(ermopt.InputError, match="no column 'h0'"):
        rule.predict([1, 0])
