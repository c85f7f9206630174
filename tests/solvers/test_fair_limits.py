"""Fair ERM with costs, constraints and between_gamma, over every class, against enumeration."""

from dataclasses import replace

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

import cases
import ermopt
from ermopt import ApprovalRate, FairERM, Parity, solve, verify
from ermopt.formulations.certificates.priced_class import Band, PricedBands, PricedList
from ermopt.formulations.certificates.priced_flow import PricedFlow
from ermopt.formulations.certificates.verification import conclude
from ermopt.formulations.certificates.weight_boxes import WeightBoxes
from ermopt.formulations.problems.restrictions import Restrictions
from ermopt.instances.reporting.order import Flow
from ermopt.solvers.interface import Clock
from ermopt.solvers.mixtures import by_columns as routes
from ermopt.solvers.routes import plain_answer

CLASSES = ["thresholds", "inflated thresholds", "finite", "scorecards", "ic table", "ic graph"]


def class_and_outcomes(kind, seed):
    """Return a sample, the arguments that state a class, and every outcome that it can give."""
    random = np.random.default_rng(seed)
    if kind.startswith("ic"):
        problem, every = cases.problem_and_outcomes(kind, seed)
        return problem.sample, {"hypotheses": problem.reporting}, every
    sample, moves, X, _ = cases.random_table(seed, bounded=True)
    if kind == "scorecards":
        counted = sample.weights > 0
        every = np.zeros((0, len(X)), bool)
        for outcomes in cases.scorecard_outcomes(X[counted], moves, 2):
            every = np.vstack([every, np.zeros(len(X), bool)])
            every[-1, counted] = outcomes
        return sample, {"hypotheses": ermopt.Scorecards(2), "reporting": moves}, every
    if kind == "finite":
        every = random.random((12, len(X))) < 0.5
        return sample, {"hypotheses": ermopt.Finite(every.T)}, every
    scores, own = random.integers(0, 6, len(X)), random.integers(0, 3, len(X))
    stated = {"hypotheses": ermopt.Thresholds("s")}
    if kind == "inflated thresholds":
        stated["reporting"] = {"s": {"up": {"column": "own"}}}
    best = scores + own * ("reporting" in stated)
    sample = ermopt.Sample({"s": scores, "own": own}, sample.y, sample.weights)
    return sample, stated, best >= np.arange(9)[:, None]


def between_term(sample, groups, outcomes, alpha, a, c):
    benefits, w = a * (1.0 * outcomes - sample.y) + c, sample.weights
    sizes = np.bincount(groups, w)
    means = np.bincount(groups, w * benefits)[sizes > 0] / sizes[sizes > 0]
    return cases.index_by_definition(means, alpha, sizes[sizes > 0])


def fair_case(kind, seed):
    """Return a problem, and its optimum from the definitions; None if it has none."""
    old, stated, every = class_and_outcomes(kind, seed)
    random = np.random.default_rng([seed, 1])
    groups = random.integers(0, 3, len(old))
    sample = ermopt.Sample(old.X, old.y, old.weights, groups)
    index, costs = {"alpha": [0, 1, 2, 0.5][seed % 4], "a": 5, "c": 8}, [(1, 1), (2, 0.5)][seed % 2]
    used = [cases.fair_points(sample, every, **index)[1]]
    limits, risks = [np.quantile(used[0], 0.3) + 1e-4], cases.errors(sample, every, costs)
    stated |= index | {"false_positive": costs[0], "false_negative": costs[1], "gamma": limits[0]}
    if seed % 3 == 0:
        used.append([between_term(sample, groups, each, **index) for each in every])
        limits.append(stated.setdefault("between_gamma", np.quantile(used[1], 0.3) + 1e-5))
    if seed % 5 > 1:
        constraint, rows, most = cases.random_constraint(random, sample, groups)
        stated["constraints"], used, limits = (
            [constraint],
            [*used, *(rows @ every.T)],
            limits + most,
        )
    problem = FairERM(sample, randomized=bool(random.integers(2)), **stated)
    if problem.randomized:
        return problem, cases.best_mixture(risks, np.array(used), limits)
    return problem, min(risks[(np.transpose(used) <= np.add(limits, 1e-12)).all(1)], default=None)


def assert_brackets(solution, best):
    if best is None:
        assert solution.classifier is None
        return
    assert solution.checked_bound <= best + 1e-7 and solution.status != "approximate"
    assert solution.classifier is None or (solution.verified and solution.objective >= best - 1e-7)


@pytest.mark.parametrize("seed", range(20))
@pytest.mark.parametrize("kind", CLASSES)
def test_every_class_under_every_limit(kind, seed, tmp_path):
    problem, best = fair_case(kind, seed)
    for solver in (
        "columns",
        "auto",
        ["highs", "cvxpy-highs", "pulp-highs", "ortools-scip"][seed % 4],
    ):
        solution = solve(problem, solver)
        assert_brackets(solution, best)
        if solver == "columns" or problem.listed or problem.constraints:
            assert solution.status == ("infeasible" if best is None else "optimal"), solver
            ermopt.save(solution, tmp_path / "s.json")
            assert verify(problem, ermopt.load_solution(tmp_path / "s.json"))


def too_large(*_):
    raise ermopt.TooLargeError("too large")


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("kind", ["scorecards", "ic table", "ic graph"])
@pytest.mark.slow
def test_a_class_too_large_to_list_is_bounded(kind, seed, monkeypatch, tmp_path):
    problem, best = fair_case(kind, seed)
    monkeypatch.setattr("ermopt.solvers.mixtures.by_columns.ListPricer", too_large)
    *_, answer = routes.by_columns(plain_answer, problem, Clock())
    assert_brackets(solution := conclude(problem.for_checker(), answer), best)
    if solution.status != "unknown":
        ermopt.save(solution, tmp_path / "s.json")
        assert verify(problem, ermopt.load_solution(tmp_path / "s.json"))


@pytest.mark.parametrize("seed", range(0, 36, 3))
def test_a_minorant_is_below_every_rule_in_its_band(seed):
    problem, every = fair_case("finite", seed)[0], cases.subsets(9)
    restrictions, random = Restrictions.of(problem), np.random.default_rng(seed)
    sums, prices = restrictions.sums(every), 100 * random.random(len(restrictions.rows.limits))
    values, rates = restrictions.lagrangian(sums, prices, True), sums[0] + sums[1]
    for k in random.integers(len(every), size=10):
        low, high = rates[k] + np.array([-1, 1]) * 10.0 ** -random.integers(1, 8)
        gaps = restrictions.gaps(sums[:, k])
        slopes, constant = restrictions.minorant(prices, True, max(low, 0), min(high, 1), gaps)
        below = values - slopes @ sums - constant
        assert below[(low <= rates) & (rates <= high)].min() >= -1e-9
        assert below[k] <= 300 * (high - low)


def grouped_loans(rows):
    loans, noise = ermopt.examples.loans(rows), np.random.default_rng(0).normal(0, 25, rows)
    X = loans.sample.X
    return ermopt.Sample(X, loans.sample.y, None, X["income"].numbers + noise > 50), loans.reporting


@pytest.mark.parametrize(
    "limit", [{"constraints": [Parity(difference=0.05)]}, {"between_gamma": 2e-5}]
)
def test_the_ic_class_has_a_small_gap_under_more_limits(limit):
    loose = FairERM(*grouped_loans(1500), gamma=0.03, alpha=0, a=5, c=8)
    solution = solve(replace(loose, **limit))
    assert solution.verified and solution.gap < 0.003
    assert solution.bound > solve(loose).objective


def test_a_learner_meets_a_constraint_and_between_gamma():
    sample = grouped_loans(600)[0]
    model = ermopt.FairClassifier(gamma=0.5, constraints=[ApprovalRate(at_most=0.4)])
    assert 0.3 < model.fit(sample.X, sample.y).predict(sample.X).mean() <= 0.4
    problem = FairERM(sample, ermopt.Learner(LogisticRegression()), gamma=0.5)
    limit = solve(problem).figures["between"] / 2
    found = solve(replace(problem, between_gamma=limit))
    assert found.verified and found.figures["between"] <= limit * (1 + 1e-9)


@pytest.mark.parametrize("seed", [2, 3, 4, 7, 8, 9])
def test_a_fair_program_keeps_its_constraints(seed):
    problem, best = fair_case("thresholds", seed)
    assert ermopt.solve_program(problem.program()).objective == pytest.approx(best)


@pytest.mark.parametrize("alpha", [0.5, 1, 2])
@pytest.mark.parametrize("rows", [6, 7, 13])
def test_refusing_everyone_is_equal_when_all_are_favourable(rows, alpha):
    sample, cap = ermopt.Sample(np.arange(rows), [1] * rows), [ApprovalRate(at_most=0.5)]
    solution = solve(FairERM(sample, gamma=0.01, alpha=alpha, constraints=cap, randomized=False))
    assert (solution.status, solution.objective) == ("optimal", 1)


def test_neither_tiny_prices_nor_nan_prove_a_conflict():
    limits = [ApprovalRate(at_least=0.87)] * 2 + [ApprovalRate(at_most=0.88)]
    sample, none = ermopt.Sample([1, 2, 3, 4], [0, 1, 0, 1]), np.empty(0, int)
    problem = ermopt.ICERM(sample, ["understate"], constraints=limits, randomized=True)
    cards, prices = replace(problem, hypotheses=ermopt.Scorecards(1)), np.array([2, 3, 5]) * 5e-324
    bands = tuple(
        Band(high, 1.0, 1.0 * none, WeightBoxes(none, none, none)) for high in (np.nan, 1)
    )
    for stated, proof in (
        (problem, PricedFlow(prices, Flow(none, none, none), 1.0, False)),
        (cards, PricedList(prices, False)),
        (cards, PricedBands(np.ones(3), False, bands)),
    ):
        assert conclude(stated.for_checker(), ermopt.Answer(None, proof)).status == "unknown"


def test_scorecards_too_many_to_list_match_a_smaller_class():
    sample, moves = ermopt.examples.loans(400).sample, [{"up": 5, "down": 2}, {"up": 3, "down": 3}]
    rate = [ApprovalRate(at_least=0.2, at_most=0.3)]
    few, many = (
        ermopt.IAERM(sample, moves, ermopt.Scorecards(k), constraints=rate) for k in (3, 300)
    )
    found = solve(many)
    assert found.verified and found.objective <= solve(few).objective
    assert solve(many, time_limit=0).status != "approximate"


def test_costs_and_constraints_reach_fit_the_frontier_and_the_files(run, loans):
    sample, moves = grouped_loans(400)
    limits = {
        "constraints": [ApprovalRate(at_most=0.5)],
        "between_gamma": 0.01,
        "false_positive": 3,
    }
    problem = FairERM(sample, moves, gamma=0.3, **limits)
    fitted = ermopt.fit(problem, "linear")
    approved = fitted.classifier.predict(sample.X)
    assert fitted.verified and approved.mean() <= 0.5
    assert fitted.objective == pytest.approx(cases.errors(sample, approved, (3, 1))[0])
    assert ermopt.audit(problem, approved).figures["error_once_gamed"] == pytest.approx(
        fitted.objective
    )
    text = loans.read_text().replace('"ic"', '"fair"') + '[hypotheses]\nclass = "ic"\n'
    text += "[costs]\nfalse_positive = 2\n[fairness]\nalpha = 2\na = 1\nc = 2\ngamma = 0.2\n"
    loans.write_text(text + '[[constraints]]\nkind = "approval_rate"\nat_most = 0.5\n')
    assert run("solve", loans, "--out", "s.json", "--plot", "s.png", "--holdout")[0] == 0
    assert run("verify", loans, "s.json")[0] == 0
    status, output, _ = run("frontier", loans, "--limit", 1, "--holdout", 0.3, "--plot", "f.png")
    assert status == 0 and "held out index" in output
