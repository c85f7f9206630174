"""`evaluate` against figures that are worked out here, for every kind of rule."""

import json
from dataclasses import replace
from functools import cache
from math import inf

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binomtest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.tree import DecisionTreeClassifier

import ermopt
from cases import random_table, relation
from ermopt import IAERM, ICERM, FairERM, InputError, Sample, evaluate, examples, fit, solve
from ermopt.analysis.held_out import split
from ermopt.analysis.ranking import Ranking
from stumps import Stumps

MOVES = {"income": "understate", "debt": "overstate", "home": "withhold"}
INFLATED = MOVES | {"income": {"up": 10, "down": inf, "better": "higher"}}


def people(rows, seed):
    random = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "income": random.integers(20, 100, rows),
            "debt": random.integers(1, 60, rows),
            "home": random.choice(["own", "rent"], rows),
        }
    )
    odds = (X.income - 60) / 15 - (X.debt - 30) / 10 + (X.home == "own")
    return X, (odds + random.logistic(size=rows) > 0).to_numpy(), random.choice(["a", "b"], rows)


X, Y, GROUP = people(900, 1)
NEW = Sample(X, Y, groups=GROUP)
WEIGHTS = np.random.default_rng(2).integers(0, 4, len(Y))


@cache
def fitted(model="additive", aware=False):
    sample = Sample(*people(800, 0)[:2])
    return fit(IAERM(sample, INFLATED) if aware else ICERM(sample, MOVES), model).classifier


def numbers(tree):
    if isinstance(tree, dict | list):
        parts = tree.values() if isinstance(tree, dict) else tree
        return [number for part in parts for number in numbers(part)]
    return [tree] if isinstance(tree, float) else []


@pytest.mark.parametrize("model", ["linear", "additive", "trees"])
@pytest.mark.parametrize("weights", [None, WEIGHTS])
def test_the_figures_are_those_of_the_rules_decisions(model, weights):
    rule, losses = fitted(model, aware=True), 1 + X.debt.to_numpy() / 7
    problem = IAERM(Sample(X, Y, weights, GROUP), INFLATED, false_positive=losses)
    found, w = evaluate(problem, rule), np.ones(len(Y)) if weights is None else weights
    for rates, reports in ((found.honest, X), (found, X.assign(income=X.income + 10))):
        z = rule.predict(reports) == 1
        cost = np.average(np.where(Y, 1, losses) * (z != Y), weights=w)
        assert rates.error.value == pytest.approx(cost)
        assert rates.error_share.value == pytest.approx(np.average(z != Y, weights=w))
        assert rates.approved.value == pytest.approx(np.average(z, weights=w))
        assert rates.bad_rate.value == pytest.approx(np.average(~Y, weights=w * z))
        auc = roc_auc_score(Y, rule.score(reports), sample_weight=w)
        assert rates.auc.value == pytest.approx(auc)
        assert rates.index.value == pytest.approx(ermopt.generalized_entropy(Y, z, weights=w))
        for group in rates.groups:
            own = w * (group.name == GROUP)
            assert group.approved.value == pytest.approx(np.average(z, weights=own))
            assert group.false_negative_rate.value == pytest.approx(np.average(~z, weights=own * Y))
        bands = rates.calibration
        predicted = np.average(rule.probability(reports), weights=w)
        assert sum(band.share * band.predicted for band in bands) == pytest.approx(predicted)
        observed = sum(band.share * band.observed.value for band in bands)
        assert observed == pytest.approx(np.average(Y, weights=w))
    assert found.approved.value > found.honest.approved.value


def test_a_rates_interval_is_scipys_wilson_interval():
    found = evaluate(ICERM(NEW, MOVES), fitted()).error
    theirs = binomtest(round(found.value * 900), 900).proportion_ci(method="wilson")
    assert (found.low, found.high) == pytest.approx(tuple(theirs))


@pytest.mark.parametrize("seed", range(8))
def test_auc_with_ties_and_infinities(seed):
    random = np.random.default_rng(seed)
    y = np.arange(200) % 3 == 0
    scores = (random.normal(size=200) + y).round(seed % 4) * (1e9 if seed == 4 else 1)
    scores[: 5 * (seed % 2)] = -inf
    found = Ranking.of(Sample(y, y), scores).auc().value
    assert found == pytest.approx(roc_auc_score(y, np.fmax(scores, -1e30)))


def test_counts_are_the_long_table_and_a_weights_scale_is_nothing():
    limits = [ermopt.Parity(ratio=0.8), ermopt.BadRate(at_most=0.2)]

    def figures(sample):
        problem = IAERM(sample, INFLATED, constraints=limits, false_positive="debt")
        return numbers(evaluate(problem, fitted(aware=True), fitted()).summary())

    long = NEW.take(np.repeat(np.arange(len(Y)), WEIGHTS))
    counted, weighted = (
        figures(Sample(X, Y, None, GROUP, counts=WEIGHTS)),
        Sample(X, Y, WEIGHTS, GROUP),
    )
    assert counted == pytest.approx(figures(long))
    assert figures(weighted) == pytest.approx(figures(Sample(X, Y, WEIGHTS * 1e6, GROUP)))
    assert figures(weighted) != pytest.approx(counted)


def test_each_verdict():
    rate = fitted().predict(X).mean()
    caps = [ermopt.ApprovalRate(at_most=rate + step) for step in (0.1, 0.01, -0.01, -0.1)]
    floors = [ermopt.ApprovalRate(at_least=rate + step) for step in (0.1, -0.1)]
    spent = int(X.debt @ fitted().predict(X))
    budgets = [ermopt.Linear("debt", at_most=spent - over) for over in (0, 1)]
    found = evaluate(ICERM(NEW, MOVES, constraints=caps + budgets + floors), fitted())
    verdicts = "holds unclear unclear broken holds broken broken holds"
    assert [limit.verdict for limit in found.limits] == verdicts.split()
    assert (found.limits[0].value, found.limits[4].value) == pytest.approx((rate, spent))
    assert len(found.broken) == 3


def test_what_the_rows_cannot_show_is_undefined_and_unclear():
    limits = [ermopt.BadRate(at_most=0.1), ermopt.Parity("false_positive", difference=0.1)]
    sample = Sample({"x": [1, 2, 3]}, [1, 1, 1], groups=["a", "b", "a"])
    found = evaluate(ICERM(sample, ["understate"], constraints=limits), ermopt.Constant(False))
    assert (found.bad_rate, found.auc, found.error.value) == (None, None, 1)
    assert [(each.value, each.verdict) for each in found.limits] == [(None, "unclear")] * 2
    assert "undefined" in repr(found) and json.dumps(found.summary(), allow_nan=False)


SMALL = Sample(X[["income", "debt"]][:80], Y[:80], groups=GROUP[:80])
RAISED = {"income": {"up": 10}, "debt": "overstate"}
CAP = [ermopt.ApprovalRate(at_most=0.31)]
CANDIDATES = pd.DataFrame({"rich": X.income[:80] > 60, "clear": X.debt[:80] < 30})
PROBLEMS = {
    "cut": lambda: examples.loans(200),
    "graph": examples.three_points,
    "ic graph": examples.detour,
    "free": lambda: IAERM(SMALL, RAISED),
    "scorecard": lambda: IAERM(SMALL, RAISED, ermopt.Scorecards(2)),
    "budget": lambda: IAERM(SMALL, RAISED, ermopt.Scorecards(2, budget=ermopt.Budget(4))),
    "own class": lambda: IAERM(SMALL, RAISED, Stumps()),
    "thresholds": lambda: examples.fair_scores(300),
    "candidates": lambda: FairERM(SMALL, ermopt.Finite(CANDIDATES), gamma=1),
    "learner": lambda: FairERM(SMALL, ermopt.Learner(LogisticRegression()), gamma=1),
    "mixture": lambda: ICERM(SMALL, ["understate", "overstate"], constraints=CAP, randomized=True),
    "between": lambda: replace(examples.fair_loans(200), between_gamma=0.01),
}


@pytest.mark.parametrize("name", PROBLEMS)
def test_every_kind_of_rule_agrees_with_the_checker(name, tmp_path):
    problem = PROBLEMS[name]()
    solution = solve(problem)
    found, rule = evaluate(problem, solution), solution.classifier
    deciding = solution.figures.get("best_single_found", solution.objective)
    assert found.error.value == pytest.approx(deciding) and "very rows" in found.notes[0]
    assert all(limit.slack >= -1e-9 for limit in found.limits)
    if hasattr(rule, "members"):
        mean = evaluate(problem, replace(rule, single=None))
        assert mean.error.value == pytest.approx(solution.objective)
        stated = [each["value"] for each in solution.figures.get("constraints", [])]
        stated += [solution.figures[key] for key in ("index", "between") if key in solution.figures]
        values = [limit.value for limit in mean.limits]
        assert values == pytest.approx(stated[: len(values)]) and values
    ermopt.report(problem, solution, tmp_path / "r.html", against=ermopt.Constant(True))
    assert f"{deciding:.2%}" in (tmp_path / "r.html").read_text()
    if len(problem.sample) > 10 and name != "mixture":
        assert 0 < ermopt.holdout(problem)["held_out_error"]["high"] <= 1


@pytest.mark.parametrize("model", ["linear", "additive"])
def test_people_respond_by_the_problems_moves_and_not_the_rules(model):
    naive, wary = fitted(model), fitted(model, aware=True)
    found = evaluate(IAERM(NEW, INFLATED), naive)
    inflated = X.assign(income=np.minimum(X.income + 10, X.income.max()))
    assert (
        found.approved.value + 1e-12 >= naive.predict(inflated).mean() > found.honest.approved.value
    )
    assert found.approved.value <= naive.predict(X.assign(income=X.income + 10)).mean() + 1e-12
    assert "probing" in found.notes[0]
    assert evaluate(ICERM(NEW, MOVES), wary).approved.value == pytest.approx(wary.predict(X).mean())


@pytest.mark.parametrize("seed", range(5))
def test_a_foreign_model_lets_in_at_least_all_who_can_copy_an_approved_row(seed):
    sample, moves, rows, _ = random_table(seed, bounded=True, rows=30)
    tree = DecisionTreeClassifier(random_state=0).fit(rows, sample.y)
    approved = tree.predict(rows)
    found = evaluate(ICERM(Sample(sample.X, sample.y), moves), tree)
    assert found.honest.approved.value == pytest.approx(approved.mean())
    assert found.approved.value >= (relation(moves, rows, rows) @ approved).mean() - 1e-12


def test_moves_on_columns_that_a_rule_does_not_read_need_no_probing():
    for aware, moves in ((False, MOVES), (True, INFLATED)):
        wider = IAERM(Sample(X.assign(age=X.debt), Y), {"age": {"up": 3}} | moves)
        found = evaluate(wider, fitted(aware=aware))
        assert not found.notes
        assert found.approved.value == pytest.approx(fitted(aware=aware).outcome(X).mean())


def test_an_estimator_and_columns_that_the_problem_lacks():
    model = ermopt.ICClassifier(MOVES, favourable="yes").fit(X, np.where(Y, "yes", "no"))
    narrow = ICERM(Sample(X[["debt"]], Y), ["overstate"])
    found = evaluate(narrow, model, X=X)
    assert found.error.value == pytest.approx(((model.predict(X) == "yes") != Y).mean())
    with pytest.raises(InputError, match="income"):
        evaluate(narrow, model)


def test_against_pairs_the_decisions():
    today, ours = (X.income > 55).to_numpy(), fitted().predict(X) == 1
    problem = ICERM(Sample(X.assign(today=today), Y), MOVES, false_positive=3)
    found = evaluate(problem, fitted(), against="today")
    swaps, theirs = found.against, evaluate(problem, today)
    assert swaps.swapped_in.rows.tolist() == np.flatnonzero(ours & ~today).tolist()
    assert swaps.swapped_out.people == (today & ~ours).sum()
    assert swaps.swapped_out.bad_rate.value == pytest.approx((~Y)[today & ~ours].mean())
    assert swaps.difference.value == pytest.approx(found.error.value - theirs.error.value)
    assert swaps.difference.high < 0
    same = evaluate(problem, fitted(), fitted()).against
    assert same.difference.low < same.difference.value == 0 and same.swapped_in.bad_rate is None


@pytest.mark.parametrize(
    ("rule", "words"),
    [([1, 0], "2 decisions for 900 rows"), ("nope", "no column"), (np.arange(900), "labels")],
)
def test_bad_decisions_are_refused(rule, words):
    with pytest.raises(InputError, match=words):
        evaluate(ICERM(NEW, MOVES), rule)


def test_drift_names_the_column_that_moved(tmp_path):
    def drift(table):
        return evaluate(ICERM(Sample(table, Y), MOVES), rule).drift

    ermopt.save(fit(ICERM(Sample(*people(800, 0)[:2]), MOVES), "linear"), tmp_path / "s.json")
    rule = ermopt.load_solution(tmp_path / "s.json").classifier
    calm = drift(X)
    assert {shift.verdict for shift in (calm.score, *calm.columns.values())} == {"stable"}
    for name, values in (("income", X.income * 12), ("debt", None), ("home", "boat")):
        moved = drift(X.assign(**{name: values})).columns
        assert [n for n, shift in moved.items() if shift.verdict != "stable"] == [name]
    assert drift(X.assign(income=X.income * 12)).score.verdict == "far"
    then = (people(800, 0)[0].home == "own").mean()
    psi = (0.8 - then) * np.log(0.8 / then) + (0.2 - (1 - then)) * np.log(0.2 / (1 - then))
    skewed = drift(X.assign(home=np.where(np.arange(900) % 5, "own", "rent")))
    assert skewed.columns["home"].psi == pytest.approx(psi)


def test_drift_tells_special_codes_apart():
    def problem(code):
        months = np.where(np.arange(900) % 20, X.debt, code)
        return ICERM(Sample({"m": months}, Y), {"m": {"move": "overstate", "special": [-7, -8]}})

    rule = fit(problem(-7), "additive").classifier
    assert evaluate(problem(-8), rule).drift.columns["m"].verdict == "far"


def test_a_baseline_holds_no_value_of_any_row():
    values = np.random.default_rng(0).lognormal(size=600)
    problem = ICERM(Sample({"x": values}, values > np.roll(values, 1)), ["understate"])
    (bins,) = fit(problem, "linear").classifier.baseline.columns
    assert not np.isin(bins.edges, values).any() and bins.shares[:-1] == pytest.approx([0.1] * 10)


def test_a_holdout_splits_the_people_that_a_row_counts():
    sample = Sample({"x": [1, 1, 2, 2]}, [0, 1, 0, 1], counts=[800, 200, 200, 800])
    problem = ICERM(sample, ["understate"])
    rest, held = split(problem, 0.3, 0)
    assert held.sample.counts.sum() == 600 and held.sample.counts.all()
    assert (rest.sample.counts + held.sample.counts).tolist() == [800, 200, 200, 800]
    for model in (None, "additive"):
        error = ermopt.holdout(problem, model=model)["held_out_error"]
        assert 0.14 < error["low"] < 0.2 < error["high"] < 0.26


@pytest.mark.parametrize("model", ["linear", "additive", "trees"])
def test_each_cutoff_is_listed_as_its_rule_would_be_checked(model):
    limits = [
        ermopt.Linear("debt", at_least=900),
        ermopt.BadRate(at_most=0.2),
        ermopt.Parity(ratio=0.5),
    ]
    problem = IAERM(Sample(X, Y, WEIGHTS, GROUP), INFLATED, constraints=limits, false_positive=2)
    rule = fitted(model, aware=True)
    table = rule.cutoffs(problem, most=12)
    rows = [table.row(k) for k in range(len(table))]
    assert len(rows) <= 12 and rule.cutoff in table["cutoff"].numbers
    assert [rows[0]["approval_rate"], rows[-1]["approval_rate"]] == pytest.approx([1, 0])
    assert {row["meets_limits"] for row in rows} == {"yes", "no"}
    for row in rows:
        z = problem.outcomes(rule.with_cutoff(row["cutoff"]))
        assert row["cost"] == pytest.approx(problem.errors(z) / WEIGHTS.sum())
        assert row["bad_rate"] == pytest.approx(problem.limits[1].value(1.0 * z))
        for limit in problem.limits:
            assert row[limit.name] == pytest.approx(limit.value(1.0 * z))
        broken = any(limit.rows.breach(z) for limit in problem.limits)
        assert row["meets_limits"] == ("no" if broken else "yes")


@pytest.mark.parametrize("model", ["additive", "trees"])
def test_a_cutoff_that_some_score_equals_refuses_that_score(model):
    import duckdb

    score = float(np.sort(fitted(model).score(X))[450])
    rule = fitted(model).with_cutoff(score)
    assert (rule.predict(X) == (rule.score(X) > score)).all()
    decided = duckdb.from_df(X).select(rule.to_sql("duckdb")).fetchall()
    assert [row[0] for row in decided] == rule.predict(X).tolist()
    assert model != "additive" or f"{score + 1:.0f} points or more" in str(rule)


def test_bad_cutoffs_are_refused():
    for call in (
        lambda: fitted().with_cutoff(np.nan),
        lambda: fitted().cutoffs(X),
        lambda: fitted().cutoffs(ICERM(NEW, MOVES), most=0),
        lambda: fitted().cutoffs(IAERM(NEW, INFLATED)),
    ):
        with pytest.raises(InputError):
            call()
