"""The searches over weights, and what a class of scorecards can be limited by."""

import itertools
import sqlite3
from dataclasses import replace
from math import inf

import numpy as np
import pytest
from scipy.optimize import linprog

import cases
import ermopt
from ermopt import IAERM, ICERM, Budget, InputError, Sample, Scorecards, solve, verify
from ermopt.formulations.certificates import weight_tree
from ermopt.formulations.certificates.verification import conclude
from ermopt.formulations.certificates.weight_boxes import WeightBoxes
from ermopt.formulations.models.scorecard_class import ScorecardClass
from ermopt.instances import generators
from ermopt.solvers.interface import Clock
from ermopt.solvers.scorecards import groups, routes


def limited_class(seed):
    """Return a problem, and its optimum from the definitions."""
    random = np.random.default_rng(seed)
    kinds = list(cases.MOVES) + cases.BOUNDED
    moves = [kinds[k] for k in random.integers(len(kinds), size=3)]
    X = random.integers(0, [4, 3, 200], (25, 3)) / [1, 2, 4]
    X[random.random(X.shape) < 0.08] = np.nan
    sample = Sample(X, random.integers(0, 2, 25), random.choice([1, 0.3, 2], 25))
    most, bounds = [None, 1, 2][seed % 3], {"x0": (0, 1)} if seed % 2 else None

    def keep(weights):
        return np.count_nonzero(weights) <= (most or 3) and (not bounds or 0 <= weights[0] <= 1)

    problem = IAERM(sample, moves, Scorecards(2, max_columns=most, bounds=bounds), false_positive=2)
    return problem, cases.errors(sample, cases.scorecard_outcomes(X, moves, 2, keep), (2, 1)).min()


def searched(problem, monkeypatch, by_groups):
    """Search with no good start, so that the search must find the optimum and not only prove it."""
    monkeypatch.setattr(routes, "_suits_groups", lambda cards: by_groups)
    monkeypatch.setattr(routes, "climb", lambda cards, w, clock: (w, int(cards.fit(w[None])[0][0])))
    *_, answer = routes.by_weights(problem, Clock())
    return conclude(problem.for_checker(), answer)


@pytest.mark.parametrize("seed", range(30))
def test_every_route_agrees_with_the_definition(seed, monkeypatch, tmp_path):
    problem, optimum = limited_class(seed)
    found = [searched(problem, monkeypatch, each) for each in (True, False)]
    for solution in [*found, solve(problem, "enumerate"), solve(problem, "highs", prove=True)]:
        assert (solution.status, solution.proof) == ("optimal", "checked")
        assert solution.objective == pytest.approx(optimum)
        ermopt.save(solution, tmp_path / "s.json")
        assert verify(problem, ermopt.load_solution(tmp_path / "s.json"))


@pytest.mark.parametrize("seed", range(4))
def test_paused_searches_and_checks_miss_nothing(seed, monkeypatch):
    for module, kernel in ((groups, groups._search), (weight_tree, weight_tree._walk)):
        monkeypatch.setattr(module, "_QUOTA", 50)
        monkeypatch.setattr(kernel, "sized", lambda work, kernel=kernel: kernel._function)
    problem, optimum = limited_class(6 * seed)
    solution = searched(problem, monkeypatch, True)
    assert (solution.status, solution.objective) == ("optimal", pytest.approx(optimum))
    units = ScorecardClass.of(problem).best.errors * problem.types().weights.scale
    assert (
        not weight_tree.WeightTree(np.arange(3), round(units) + 1)
        .check(problem.for_checker())
        .holds
    )


@pytest.mark.parametrize("seed", range(10))
def test_no_forged_search_proves_too_much(seed):
    (problem, optimum), random = limited_class(seed), np.random.default_rng(seed)
    given, units = (
        problem.for_checker(),
        round(optimum * problem.sample.total * problem.types().weights.scale),
    )
    for order in itertools.permutations(range(3)):
        assert weight_tree.WeightTree(np.array(order), units).check(given).holds
        assert not weight_tree.WeightTree(np.array(order), units + 1).check(given).holds
    assert not weight_tree.WeightTree(np.array([0, 0, 1]), 0).check(given).holds
    for count in random.integers(0, 6, 60):
        splits = random.integers([[0], [0], [-3]], [[2], [3], [3]], (3, count))
        found = WeightBoxes(*splits).check(given)
        assert not found.holds or found.value <= optimum + 1e-12


def gain_by_definition(weights, room, budget, prices):
    """Solve for the best changes by an LP; for the 2-norm, by bisecting on the multiplier."""
    worth = np.abs(weights) * 1.0
    if budget.norm == 1:
        return -linprog(-worth, [prices], [budget.amount], bounds=[(0, r) for r in room]).fun
    if budget.norm == inf:
        return worth @ np.minimum(room, budget.amount / prices)
    low, high = 0.0, 1e6
    for _ in range(90):
        changes = np.minimum(room, (middle := (low + high) / 2) * worth / prices**2)
        low, high = (
            (middle, high) if np.linalg.norm(prices * changes) < budget.amount else (low, middle)
        )
    return worth @ changes


@pytest.mark.parametrize("norm", [1, 2, inf])
@pytest.mark.parametrize("seed", range(4))
def test_a_joint_budget(norm, seed, tmp_path):
    random, prices = np.random.default_rng(seed), np.array([1.0, 2.0])
    X = random.integers(0, 6, (14, 2)).astype(float)
    X[random.random(X.shape) < 0.15 * (seed > 0)] = np.nan
    limits = np.array([[inf, inf], [0.5, inf]]) if seed % 2 else np.full((2, 2), inf)
    moves = [{"down": down, "up": up} for down, up in limits]
    sample, budget = Sample(X, random.integers(0, 2, 14)), Budget(2.5, norm, {"x1": 2})
    least, problem = inf, IAERM(sample, moves, Scorecards(2, budget=budget))
    for weights in map(np.array, itertools.product(range(-2, 3), repeat=2)):
        room = limits[[0, 1], 1 * (weights > 0)]
        rooms = {tuple(blank): np.where(blank, 0, room) for blank in np.isnan(X)}
        gains = {
            key: gain_by_definition(weights, each, budget, prices) for key, each in rooms.items()
        }
        scores = np.fmax(weights * X, np.nanmin(weights * X, axis=0)).sum(axis=1)
        scores = (scores + [gains[tuple(blank)] for blank in np.isnan(X)]).round(9)
        least = min(least, cases.errors(sample, scores >= np.append(scores, inf)[:, None]).min())
    solution = solve(problem)
    assert (solution.status, solution.objective) == ("optimal", pytest.approx(least))
    ermopt.save(solution, tmp_path / "s.json")
    loaded = ermopt.load_solution(tmp_path / "s.json")
    assert verify(problem, loaded)
    reports = loaded.classifier.report(X)
    changes = np.nan_to_num(np.column_stack([column.numbers for column in reports]) - X)
    assert np.linalg.norm(changes * prices, norm, axis=1).max() <= 2.5 + 1e-12
    assert (loaded.classifier.predict(reports) == solution.classifier.outcome(X)).all()
    richer = replace(loaded, classifier=replace(loaded.classifier, budget=Budget(3, norm)))
    assert "rule.class" in {check.id for check in verify(problem, richer).failed}


def test_a_budget_is_not_wasted_on_a_value_worse_than_the_sample():
    sample = Sample([[0, 0], [9, 9]], [0, 1])
    cards = Scorecards(2, bounds={"x0": (2, 2), "x1": (1, 1)}, budget=Budget(3, 1))
    rule = solve(IAERM(sample, ["overstate"] * 2, cards)).classifier
    rule = replace(rule, cutoff=12)
    assert rule.report([[-50, 9]]).row(0) == {"x0": -50, "x1": 12}
    query = f"SELECT {rule.to_sql()} FROM (SELECT -50 AS x0, 12 AS x1)"
    assert sqlite3.connect(":memory:").execute(query).fetchone() == (1,)


@pytest.mark.slow
def test_a_search_cut_short_has_a_checked_bound():
    problem = ICERM(*generators.gaussian_table(600, 3), Scorecards(3000))
    answers = routes.by_weights(problem, Clock(600))
    first = conclude(
        problem.for_checker(), next(a for a in answers if isinstance(a.certificate, WeightBoxes))
    )
    assert first.verified and 0 < first.checked_bound <= first.objective < 0.16


def test_the_limits_in_a_problem_file(run, loans):
    text = loans.read_text().replace('"ic"', '"ia"').replace('home = "withhold"', "")
    more = (
        '[hypotheses]\nclass = "scorecard"\nmax_weight = 3\nmax_columns = 1\nbounds = { debt = '
        "[1, 2] }\n"
    )
    loans.write_text(text + more + "budget = { amount = 2, norm = inf, prices = { debt = 4 } }\n")
    assert run("solve", loans, "--out", "s.json")[0] == run("verify", loans, "s.json")[0] == 0
    rule = ermopt.load_solution("s.json").classifier
    assert rule.weights.tolist() == [0, 1] and rule.budget == Budget(2, inf, {"debt": 4})
    loans.write_text(text + more + "budget = { amuont = 2 }\n")
    assert "did you mean 'amount'" in run("solve", loans)[2]


def test_bad_limits_name_their_cause():
    def solved(move="fixed", solver="auto", **limits):
        sample = Sample({"a": [1, None, 3], "b": [1, 2, 3]}, [0, 1, 1])
        return solve(IAERM(sample, [move] * 2, Scorecards(2, **limits)), solver)

    for call, message in [
        (lambda: solved(max_columns=0), "max_columns"),
        (lambda: solved(bounds={"a": (2, 1)}), "least, greatest"),
        (lambda: solved(bounds={"aa": (0, 1)}), "no feature"),
        (lambda: solved("overstate", bounds={"a": (1, 2)}), "allows weights from -2 to 0"),
        (lambda: solved(max_columns=1, bounds={"a": (1, 2), "b": (1, 2)}), "raise max_columns"),
        (lambda: Budget(0), "above 0"),
        (lambda: Budget(1, 3), "1, 2 or inf"),
        (lambda: solved(budget=Budget(1, prices={"c": 1})), "no feature"),
        (lambda: solved("overstate", "highs", budget=Budget(1)), "use auto"),
    ]:
        with pytest.raises(InputError, match=message):
            call()


@cases.needs_shared
def test_the_known_optimum_on_compas():
    table = ermopt.read_table(cases.SHARED / "data" / "compas.csv")
    names = [
        "age",
        "juv_fel_count",
        "juv_misd_count",
        "juv_other_count",
        "priors_count",
        "decile_score",
    ]
    X = {name: table[name].numbers for name in names}
    X["felony"] = np.array(table.to_dict()["c_charge_degree"]) == "F"
    found = solve(
        IAERM(Sample(X, 1 - table["two_year_recid"].numbers), ["fixed"] * 7, Scorecards(5))
    )
    assert (found.status, found.proof, found.figures["errors"]) == ("optimal", "checked", 2232)
