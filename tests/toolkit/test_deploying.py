"""Fitted rules: their guarantees, points, reasons and report."""

import io
import pickle
import re
from dataclasses import replace
from functools import cache, partial
from math import inf
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import pytest

import cases
import ermopt
from ermopt import IAERM, ICERM, FairERM, InputError, Sample, examples, fit, solve, verify

MODELS = ["linear", "additive", "trees"]
ODD = 'it\'s "debt"'
MOVES = {
    "income": "understate",
    ODD: {"move": "overstate", "required": True},
    "home": "withhold",
    "cars": "withhold",
    "region": "fixed",
    "age": "fixed",
    "years": {"move": "fixed", "better": "higher"},
    "grade": {"move": "understate", "order": ["c", "b", "a"]},
    "gain": {"up": "50%", "down": inf},
    "since": "overstate",
}
INFLATED = MOVES | {
    "income": {"up": "20%", "better": "higher"},
    ODD: {"down": {"column": "own"}, "better": "lower"},
}


def people(rows, seed):
    random = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "income": random.lognormal(3.7, 0.5, rows),
            ODD: random.gamma(3, 7, rows).round(1),
            "home": random.choice(["own", "rent", "o'ther"], rows),
            "cars": random.integers(0, 4, rows),
            "region": random.choice([1, 2, 7], rows),
            "age": random.integers(18, 80, rows),
            "years": random.integers(0, 9, rows),
            "grade": random.choice(["a", "b", "c"], rows),
            "gain": random.choice([-3, 0, 0, 2, 9], rows),
            "since": pd.Timestamp("2019-12-01")
            + pd.to_timedelta(random.integers(0, 4000, rows), "h"),
            "own": random.integers(0, 5, rows),
        }
    )
    odds = 3 * np.log(X.income / 40) - (X[ODD] - 21) / 8 + (X.home == "own") - 2 * (X.region == 2)
    odds += (X.grade == "a") + np.sign(X.gain) + X.years / 5 - abs(X.age - 45) / 15 + (X.cars == 1)
    odds += X.since < "2020-03-01"
    for name in ("income", ODD, "home", "years", "grade"):
        X[name] = X[name].mask(random.random(rows) < 0.05)
    return X, (odds + random.logistic(size=rows) > 1).to_numpy()


X, Y = people(1500, 0)
SAMPLE = Sample(X, Y, np.random.default_rng(0).integers(0, 3, len(Y)))
PROBLEMS = {"ic": ICERM(SAMPLE, MOVES, false_positive=2), "ia": IAERM(SAMPLE, INFLATED)}


@cache
def fitted(kind, model):
    return fit(PROBLEMS[kind], model)


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("kind", PROBLEMS)
def test_a_fitted_rule_is_verified_cut_exactly_and_holds_no_row(kind, model, tmp_path):
    problem, solution = PROBLEMS[kind], fitted(kind, model)
    ermopt.save(solution, tmp_path / "s.json")
    loaded = ermopt.load_solution(tmp_path / "s.json")
    assert verify(problem, loaded) and loaded.bound == solve(problem).objective
    assert not any(
        repr(income) in (tmp_path / "s.json").read_text() for income in X.income.dropna()
    )
    rule, (new, y) = loaded.classifier, people(6000, 1)
    scores = rule.score(rule.encoding.table(rule.encoding.best_reports(rule.encoding.people(X))))
    cuts = (scores >= np.append(scores, inf)[:, None]) & (
        X[ODD].notna().to_numpy() | (kind == "ia")
    )
    assert solution.objective == pytest.approx(
        cases.errors(SAMPLE, cuts, problem.objective.costs).min()
    )
    assert (rule.outcome(new) == y).mean() > 0.72
    assert (rule.predict(rule.report(new)) == rule.outcome(new)).all()
    if kind == "ic":
        chances, y = rule.probability(new.dropna(subset=ODD)), y[new[ODD].notna()]
        for band in np.array_split(np.argsort(chances), 4):
            assert chances[band].mean() == pytest.approx(y[band].mean(), abs=0.06)


@pytest.mark.parametrize("model", MODELS)
def test_no_lie_raises_the_score_and_no_typo_does(model):
    rule, new = fitted("ic", model).classifier, people(500, 2)[0]
    lies = [{name: None} for name in MOVES if MOVES[name] != "fixed"]
    lies += [
        {"income": new.income * 0.7},
        {ODD: new[ODD] + 4},
        {"gain": new.gain + abs(new.gain) / 2},
        {"gain": new.gain - 1},
        {"years": new.years - 1},
        {"since": new.since + pd.Timedelta(days=9)},
    ]
    for lie in lies:
        assert (rule.score(new.assign(**lie)) <= rule.score(new)).all(), lie
    for name, unseen in (("region", 3), ("region", None), ("age", None)):
        worst = np.min([rule.score(new.assign(**{name: v})) for v in X[name].unique()], axis=0)
        found = rule.score(new.assign(**{name: unseen}))
        assert (found <= worst).all() if model == "trees" else found == pytest.approx(worst)


def test_a_score_that_is_not_monotone_cannot_be_made():
    rule = fitted("ic", "additive").classifier
    for k, name in enumerate(rule.columns):
        term = rule.terms[k]
        forgeries = [replace(term, blank=999.0)] * (MOVES[name] != "fixed")
        forgeries += [replace(term, heights=term.heights[::-1].copy())] * (
            name in ("income", ODD, "gain")
        )
        for forged in forgeries:
            with pytest.raises(ValueError, match="not monotone"):
                replace(rule, terms=(*rule.terms[:k], forged, *rule.terms[k + 1 :]))


def test_the_points_table_is_the_rule():
    problem = examples.loans()
    rule, new = fit(problem, "additive").classifier, examples.loans(300, 1).sample.X
    table, totals = pd.DataFrame(rule.points().to_dict()), np.zeros(300)
    assert table.points.dtype.kind == "i"
    for name, words, points, *_ in table.itertuples(index=False):
        totals += [points * (words != "blank" and eval(words, {"x": x})) for x in new[name].numbers]
    assert ((totals > rule.cutoff) == rule.predict(new)).all()
    with pytest.raises(InputError, match='model="additive"'):
        fit(problem, "linear").classifier.points()


def test_fit_meets_gamma_obeys_forced_rows_and_asks_for_directions():
    loans = examples.loans(600)
    sample, inflated = loans.sample, {"income": {"up": 5, "better": "higher"}, "debt": "overstate"}
    for hypotheses, moves in (
        (ermopt.IncentiveCompatible(), loans.reporting),
        (ermopt.Monotone(), inflated),
    ):
        solution = fit(FairERM(sample, hypotheses, reporting=moves, gamma=0.03, alpha=0, a=5, c=8))
        outcomes = solution.classifier.outcome(sample.X)
        assert solution.verified and ermopt.generalized_entropy(sample.y, outcomes, 0, 5, 8) <= 0.03
    refused = fit(loans).classifier.predict(sample.X).argmin()
    assert fit(replace(loans, must_accept=np.arange(600) == refused)).classifier.predict(sample.X)[
        refused
    ]
    with pytest.raises(InputError, match=r'better = "lower" for .debt.'):
        fit(IAERM(sample, {"income": "understate", "debt": {"down": 2}}))


RULES = {
    **{f"{k}-{m}": partial(fitted, k, m) for k in PROBLEMS for m in MODELS},
    "exact": lambda: solve(ICERM(Sample(X[:300], Y[:300]), MOVES)),
    "scorecard": lambda: solve(
        ICERM(SAMPLE, {n: MOVES[n] for n in ("income", ODD, "region")}, ermopt.Scorecards(9))
    ),
}


@pytest.mark.parametrize(
    "name", ["ic-linear", "ic-additive", "ic-trees", "ia-additive", "exact", "scorecard"]
)
@pytest.mark.slow
def test_reasons_rank_columns_and_advice_leaves_fixed_ones_alone(name):
    rule, new = RULES[name]().classifier, people(40, 4)[0]
    reasons, advised = rule.reasons(new, 2), 0
    for row, approved in enumerate(rule.predict(new)):
        assert (reasons.row(row)["reason_1"] is None) == approved
        for change in ermopt.explain(rule, new, row).improvements:
            advised += 1
            assert not change.keys() & {"region", "age", "years"}
            assert rule.predict(new.iloc[[row]].assign(**{n: v for n, (_, v) in change.items()}))[0]
    assert advised
    if name in ("ic-linear", "ic-additive"):
        drowning = new.assign(**{ODD: 500.0, "income": 150.0})
        assert set(rule.reasons(drowning, 1).to_dict()["reason_1"]) <= {ODD, None}


@pytest.mark.parametrize(
    "estimator",
    [
        ermopt.ICClassifier(MOVES),
        ermopt.IAClassifier(INFLATED),
        ermopt.FairClassifier(moves=INFLATED, gamma=0.3),
    ],
)
def test_estimators_deploy_the_fitted_rule_and_pickle_no_rows(estimator):
    labels = np.where(Y, "good", "poor")
    estimator.set_params(favourable="good").fit(X, labels)
    assert ((estimator.decision_function(X) > 0) == (estimator.predict(X) == "poor")).all()
    assert (estimator.predict_proba(X)[:, 0] == estimator.solution_.classifier.probability(X)).all()
    kept = pickle.dumps(estimator)
    assert not any(income.tobytes() in kept for income in X.income.dropna().to_numpy())
    assert hasattr(estimator, "problem_") and not hasattr(again := pickle.loads(kept), "problem_")
    assert (again.outcome(X) == estimator.outcome(X)).all() and verify(
        estimator.problem_, again.solution_
    )
    assert not hasattr(estimator.set_params(smoothing=0).fit(X, labels), "predict_proba")


def test_from_a_table_to_sql_and_a_report(run):
    odd = "<script>x</script>"
    pd.DataFrame({odd: X.income, "debt": X[ODD], "region": odd, "y": Y.astype(int)}).to_csv(
        "t.csv", index=False
    )
    status, output, _ = run("init", "t.csv")
    assert status == 0 and f'It takes 1 in "y" ({Y.mean():.1%} of rows)' in output
    assert "Columns of text are left out (1)" in output
    Path("t.toml").write_text(
        Path("t.toml")
        .read_text()
        .replace('# group = "a column to report rates by"', 'group = "region"')
    )
    status, output, _ = run(
        "fit", "t.toml", "--model", "additive", "--out", "s.json", "--report", "r.html"
    )
    assert status == 0 and "points" in output
    page = Path("r.html").read_text()
    assert "<script" not in page and "&lt;script&gt;" in page and not re.search("src=|href=", page)
    query = f"SELECT sum({run('sql', 's.json')[1]}) FROM 't.csv'"
    decided = pd.read_csv(io.StringIO(run("predict", "s.json", "t.csv", "--reasons", 2)[1]))
    assert duckdb.sql(query).fetchall() == [(decided.prediction.sum(),)]
    assert (decided.reason_1.isna() == decided.prediction).all()
