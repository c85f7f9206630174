"""Directed, percent, per-person and required moves, against enumeration."""

import itertools
import tomllib
from dataclasses import replace
from fractions import Fraction
from math import inf, isnan

import numpy as np
import pytest

import cases
import ermopt
from ermopt import IAERM, ICERM, FairERM, InputError, Sample, solve, verify
from ermopt.instances.tables.decimals import add_percent

GRID = [np.nan, *np.arange(-6, 6.01, 0.25)]


def steps(move, values, own, reports=GRID):
    """Who can report what in one column, from the definitions."""

    def limit(key, value, own):
        given = move.get(key, 0)
        if isinstance(given, str):
            return abs(value) * float(given[:-1]) / 100
        return own if isinstance(given, dict) else given

    def can(value, own, report):
        if isnan(report) or isnan(value):
            return isnan(report) and (isnan(value) or "move" not in move)
        return value - limit("down", value, own) <= report <= value + limit("up", value, own)

    return np.array([[can(v, o, r) for r in reports] for v, o in zip(values, own, strict=True)])


def implied(move, grid=GRID):
    """Which reports a rule must accept (rows) once it accepts one (columns)."""
    sign = {"higher": 1, "lower": -1}.get(move.get("better"), 0)
    ranks = np.nan_to_num(sign * np.array(grid), nan=-inf)
    return ranks[:, None] >= ranks if sign else np.eye(len(grid), dtype=bool)


def both(first, second):
    return (first[:, :, None] & second[:, None, :]).reshape(len(first), -1)


def allowed(move):
    """A column of whole values and limits takes whole reports."""
    whole = all(move.get(side, 0) in (0, 1, inf) for side in ("down", "up"))
    return ~(np.isnan(GRID) & move["required"]) & ~(whole & (np.array(GRID) % 1 > 0))


@pytest.mark.parametrize("seed", range(60))
def test_ia_erm_on_every_mix_of_moves(seed, tmp_path):
    sample, moves, X = cases.random_moves(seed)
    direct = [steps(moves[n], X[n], X["own"]) for n in moves]
    through = [
        (d @ implied(moves[n])) & allowed(moves[n]) for d, n in zip(direct, moves, strict=True)
    ]
    best, problem = (
        cases.best_union(sample, np.unique(both(*through), axis=1)),
        IAERM(sample, moves),
    )
    space = dict(zip(moves, np.array(list(itertools.product(GRID, GRID))).T, strict=True))
    for options in (
        {},
        {"solver": "enumerate"},
        {"formulation": "textbook"},
        {"formulation": "strong"},
    ):
        solution = solve(problem, **options)
        ermopt.save(solution, tmp_path / "s.json")
        assert verify(problem, ermopt.load_solution(tmp_path / "s.json")), options
        assert (solution.status, solution.objective) == ("optimal", pytest.approx(best)), options
        rule = solution.classifier
        assert (rule.predict(rule.report(X)) == rule.outcome(X)).all()
        decided = rule.predict(space).reshape(len(GRID), -1) > 0
        assert (both(*direct) @ decided.ravel() <= rule.outcome(X)).all()
        for move, by_value in zip(moves.values(), (decided, decided.T), strict=True):
            assert (implied(move) @ by_value == by_value).all()
            assert not (move["required"] and by_value[0].any())
    cards = replace(problem, hypotheses=ermopt.Scorecards(1))
    found = solve(cards)
    assert found.verified and best - 1e-9 <= found.objective == pytest.approx(
        solve(cards, "highs").objective
    )
    assert (
        found.classifier.predict(found.classifier.report(X)) == found.classifier.outcome(X)
    ).all()


def chains(move, values):
    grid = [
        np.nan,
        *np.unique([s * v for s in (-1, 1) for v in (0, 0.25, 0.375, 0.5, 0.75, 1, 1.5, 2, 3)]),
    ]
    reach = cases.closure(steps(move, grid, np.ones(len(grid)), grid) | implied(move, grid))
    at = [0 if isnan(v) else grid.index(v) for v in values]
    return reach[np.ix_(at, at)]


@pytest.mark.parametrize("seed", range(80))
def test_ic_and_fair_erm_on_every_mix_of_moves(seed):
    sample, moves, X = cases.random_moves(seed)
    rules = cases.compatible_rules(chains(moves["a"], X["a"]) & chains(moves["b"], X["b"]))
    lacking = np.any([np.isnan(X[n]) & moves[n]["required"] for n in moves], axis=0)
    risks, indices = cases.fair_points(sample, rules[~(rules & lacking).any(axis=1)], 0, 5, 8)
    for solver in ("auto", "matching", "enumerate"):
        solution = solve(ICERM(sample, moves), solver)
        assert (solution.status, solution.objective) == ("optimal", pytest.approx(risks.min()))
    gamma = indices.min() + 0.003
    fair = FairERM(sample, ermopt.Moves(moves), gamma=gamma, alpha=0, a=5, c=8)
    for solution in (solve(fair), solve(fair, "enumerate"), ermopt.frontier(fair).solution(gamma)):
        assert solution.status == "optimal"
        assert solution.objective == pytest.approx(
            cases.best_mixture(risks, indices, [gamma]), abs=1e-7
        )
    assert ermopt.frontier(fair).verified


@pytest.mark.parametrize("seed", range(12))
def test_fair_erm_over_monotone_rules(seed):
    sample, _, X = cases.random_moves(seed)
    moves = {
        "a": {"up": "50%", "better": "higher"},
        "b": {"down": {"column": "own"}, "better": "lower"},
    }
    best = np.nan_to_num([X["a"] + abs(X["a"]) / 2, X["own"] - X["b"]], nan=-inf).T
    risks, indices = cases.fair_points(
        sample, cases.compatible_rules((best[:, None] >= best).all(axis=2)), 0, 5, 8
    )
    gamma = indices.min() + 0.003
    solution = solve(
        FairERM(sample, ermopt.Monotone(), reporting=moves, gamma=gamma, alpha=0, a=5, c=8)
    )
    assert solution.status == "optimal"
    assert solution.objective == pytest.approx(
        cases.best_mixture(risks, indices, [gamma]), abs=1e-7
    )


def test_a_percent_is_added_as_decimals_are():
    values = np.arange(-3000, 3000) / 100
    exact = [float(Fraction(str(v)) + abs(Fraction(str(v))) / 5) for v in values.tolist()]
    assert add_percent(values, 20).tolist() == exact


def test_a_rule_that_expects_inflation_shows_the_honest_too(tmp_path):
    loans = ermopt.examples.loans(300)
    problem = IAERM(
        loans.sample, {"income": {"up": "20%", "better": "higher"}, "debt": "overstate"}
    )
    solution = solve(problem)
    assert (solution.solver, solution.objective) == ("ortools-maxflow", solve(loans).objective)
    honest = solution.classifier.predict(loans.sample.X)
    expected = {"error": (honest != loans.sample.y).mean(), "approved": honest.mean()}
    assert solution.summary()["if_nobody_lies"] == expected and "if nobody lies" in repr(solution)
    stored = solution.for_storage()
    forged = replace(stored, figures=stored.figures | {"if_nobody_lies": expected | {"error": 0}})
    assert verify(problem, stored) and not verify(problem, forged)


def test_an_ic_result_says_first_that_a_column_is_turned_and_how_to_expect_the_lie():
    sample = ermopt.examples.loans(300).sample
    lines = solve(ICERM(sample, {"income": {"up": "20%"}, "debt": "overstate"})).lines()
    assert lines[0][0] == "caution" and "'income' looks better higher" in lines[0][1]
    suggested = tomllib.loads(lines[2][1])
    assert solve(IAERM(sample, suggested | {"debt": "overstate"})).objective == 0.15
    assert solve(ermopt.examples.loans(300)).lines()[0][0] == "status"


def test_an_audit_keeps_to_each_persons_real_limits():
    X = {"x": [100, 100, 50, 120, 130], "own": [20, 19, 0, 0, 0]}
    sample, decisions = Sample(X, [0, 0, 0, 1, 1]), [0, 0, 0, 1, 0]
    for limit, gamers in (("20%", [0, 1]), ({"column": "own"}, [0])):
        problem = IAERM(sample, {"x": {"up": limit, "better": "higher"}})
        assert ermopt.audit(problem, decisions).gamers.tolist() == gamers
        assert ermopt.audit(problem, lambda X: X["x"] == 120).gamers.tolist() == gamers


@pytest.mark.parametrize(
    ("move", "message"),
    [
        ({"up": "lots"}, "a percentage"),
        ({"up": "-5%"}, "a percentage"),
        ({"up": {"column": "gone"}}, "no column 'gone'"),
        ({"up": {"column": "own"}}, "is not a limit"),
        ({"up": 1, "better": "more"}, "higher"),
        ({"up": "5%", "order": [1, 2]}, "whole number of levels"),
    ],
)
def test_a_bad_move_names_its_cause(move, message):
    with pytest.raises(InputError, match=message):
        IAERM(Sample({"x": [1, 2], "own": [1, -1]}, [0, 1]), {"x": move})


@cases.needs_shared
def test_percent_limits_keep_zero_apart_on_adult():
    adult = cases.shared("adult-ic")
    moves = dict(zip(adult.reporting.names, adult.reporting.moves, strict=True))
    assert (
        solve(ICERM(adult.sample, moves | {"capital_gain": {"up": "20%"}})).figures["errors"]
        == 8580
    )
