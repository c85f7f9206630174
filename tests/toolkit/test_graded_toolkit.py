"""Tiers and amounts through files, commands, pictures, fit, evaluate and SQL."""

import csv
import io
import json
import pickle
import sqlite3
from pathlib import Path

import numpy as np
import pytest
from graded import gaussian, tier_costs
from matplotlib.figure import Figure
from sklearn.utils.estimator_checks import parametrize_with_checks

import ermopt
from ermopt import AmountERM, ICRegressor, InputError, TierERM, TierShare, examples

FEATURES = '[features]\nx = "understate"\n'
AMOUNTS = 'problem = "amounts"\n[data]\npath = "rows.csv"\nlabel = "y"\nweight = "w"\n'
TIERS = (
    'problem = "tiers"\n[data]\npath = "rows.csv"\n[tiers]\nlow = "a"\nmid = "b"\ntop = "c"\n'
    '[[constraints]]\nkind = "tier_share"\ntier = "top"\nat_most = 0.25\n'
)


@pytest.fixture
def write(tmp_path):
    rows = "x,y,w,a,b,c\n1,10,1,0,1,2\n2,40,1,2,1,0\n3,20,3,2,1,0\n4,50,1,2,1,0\n"
    (tmp_path / "rows.csv").write_text(rows)
    (tmp_path / "edges.csv").write_text("from,to\n4,3\n3,2\n2,1\n")
    return (tmp_path / "problem.toml").write_text


@pytest.mark.parametrize("reporting", [FEATURES, '[graph]\nnode = "x"\nedges = "edges.csv"\n'])
@pytest.mark.parametrize(
    ("text", "objective", "predicted"),
    [
        (AMOUNTS, 50, [10, 25, 25, 50]),
        ('loss = "absolute"\n' + AMOUNTS, 20 / 6, [10, 20, 20, 50]),
        (TIERS, 0.5, ["low", "mid", "mid", "top"]),
    ],
    ids=["squared", "absolute", "tiers"],
)
def test_solve_verify_and_predict(run, write, reporting, text, objective, predicted):
    write(text + reporting)
    status, output, _ = run("solve", "problem.toml", "--out", "rule.json", "--json")
    assert (status, json.loads(output)["objective"]) == (0, pytest.approx(objective))
    assert run("verify", "problem.toml", "rule.json")[0] == 0
    rows = csv.DictReader(io.StringIO(run("predict", "rule.json", "rows.csv")[1]))
    given = ermopt.Table.of([row["prediction"] for row in rows]).columns[0].to_list()
    assert given == pytest.approx(predicted)

    document = json.loads(Path("rule.json").read_text())
    document["classifier"]["values"]["values"][0] += 1
    Path("rule.json").write_text(json.dumps(document))
    assert run("verify", "problem.toml", "rule.json")[0] == 1


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (AMOUNTS + "favourable = 1\n" + FEATURES, "favourable does not go"),
        (AMOUNTS + '[features]\ny = "understate"\n', "also a feature"),
        (AMOUNTS, "either"),
        ('loss = "squared"\n' + TIERS + FEATURES, "loss does not go"),
        (TIERS.replace('tier = "top"', 'tier = "gold"') + FEATURES, "above the lowest"),
        ("loss = 0.5\n" + AMOUNTS.replace("amounts", "ic") + FEATURES, "loss does not go"),
    ],
)
def test_a_problem_file_with_a_wrong_key_is_refused(write, tmp_path, text, words):
    write(text)
    with pytest.raises(InputError, match=words):
        ermopt.load(tmp_path / "problem.toml")


def test_the_commands_for_deploying(run, write):
    write(AMOUNTS + FEATURES)
    assert run("fit", "problem.toml", "--out", "rule.json")[0] == 0
    assert run("verify", "problem.toml", "rule.json")[0] == 0
    assert "CASE" in run("sql", "rule.json")[1]
    found = json.loads(run("evaluate", "problem.toml", "rule.json", "--against", "y", "--json")[1])
    assert found["difference"]["value"] == found["loss"]["value"] > 0
    for command in (
        ["fit", "problem.toml", "--cutoff", "1"],
        ["solve", "problem.toml", "--holdout"],
        ["evaluate", "problem.toml", "rule.json", "--report", "report.html"],
        ["cutoffs", "problem.toml", "rule.json"],
    ):
        status, _, error = run(*command)
        assert status == 2
        assert "amounts" in error


def test_the_picture_shows_what_people_get():
    problem = examples.card_tiers(100)
    ax = ermopt.plots.levels(problem, ermopt.solve(problem), Figure().subplots())
    assert set(np.unique(ax.collections[0].get_array())) == {0, 1, 2, 3}
    line = AmountERM([1, 2, 3], [2, 0, 5], ["understate"])
    ax = ermopt.plots.levels(line, ermopt.solve(line), Figure().subplots())
    assert ax.lines[0].get_ydata() == pytest.approx([1, 1, 5])
    graph = AmountERM(["u", "v"], [2, 0], ermopt.Graph([("u", "v")]))
    ax = ermopt.plots.view_for(graph)(graph, ermopt.solve(graph), Figure().subplots())
    assert len(np.unique(ax.collections[0].get_facecolors(), axis=0)) == 2


@pytest.mark.slow
def test_bench_runs_what_a_solver_can_take(tmp_path):
    problems = [examples.card_tiers(60), examples.credit_limits(60)]
    results = ermopt.bench(problems, ["ortools-glop"], tmp_path)
    assert [row["outcome"] for row in results.rows] == ["finished", "unsupported"]
    assert results.rows[0]["objective"] == pytest.approx(ermopt.solve(problems[0]).objective)
    assert not results.disagreements


def graded(kind, X, y, moves, **settings):
    if kind == "tiers":
        return TierERM(X, tier_costs(y), moves, tiers=["D", "C", "B's", "A"], **settings)
    return AmountERM(X, y, moves, loss=kind, **settings)


@pytest.mark.parametrize("model", ["linear", "additive", "trees"])
@pytest.mark.parametrize("kind", ["squared", 0.8, "tiers"])
def test_a_fitted_rule_beats_the_exact_one_on_new_rows_and_is_its_sql(kind, model):
    X, y, moves = gaussian(1500, 4)
    X[::11, 0] = np.nan
    moves[0] = {"move": "understate", "required": kind != "squared"}
    seen, new = (graded(kind, X[rows], y[rows], moves) for rows in (slice(500), slice(500, None)))
    solution = ermopt.fit(seen, model)
    rule = solution.classifier
    assert solution.verified
    assert not rule.holds_records
    found = ermopt.evaluate(new, rule, against=ermopt.solve(seen, extension="paper"))
    assert found.difference.high < 0

    with sqlite3.connect(":memory:") as database:
        database.execute("CREATE TABLE people (x0, x1, x2, x3)")
        database.executemany("INSERT INTO people VALUES (?, ?, ?, ?)", (3 * X).tolist())
        given = [row[0] for row in database.execute(f"SELECT {rule.to_sql()} FROM people")]
    database.close()
    assert given == pytest.approx(rule.predict(3 * X).tolist(), abs=1e-9)


def test_a_fitted_quantile_covers_its_share_of_new_rows():
    X, y, moves = gaussian(4000, 2)
    rule = ermopt.fit(AmountERM(X[:1500], y[:1500], moves, loss=0.1)).classifier
    assert np.mean(y[1500:] <= rule.predict(X[1500:])) == pytest.approx(0.1, abs=0.03)


@pytest.mark.slow
def test_fit_keeps_a_limit_with_a_margin():
    X, y, moves = gaussian(20_000, 2)
    cap = {"constraints": [TierShare("A", at_most=0.08)]}
    seen = graded("tiers", X[:200], y[:200], moves, **cap)
    assert ermopt.fit(seen, confidence=None).figures["tier_shares"][-1] > 0.06
    found = ermopt.evaluate(graded("tiers", X[200:], y[200:], moves, **cap), ermopt.fit(seen))
    assert [limit.verdict for limit in found.limits] == ["holds"]


def test_evaluate_measures_given_outcomes():
    costs = [[0, -1, 2], [2, 1, 0], [2, 1, -3], [5, 5, 5]]
    cap = [TierShare("b", at_most=0.01)]
    problem = TierERM(
        [1, 2, 3, 4], costs, ["understate"], [1, 1, 2, 0], tiers=list("abc"), constraints=cap
    )
    found = ermopt.evaluate(problem, ["b", "a", "c", None], against=list("aaaa"))
    assert found.loss.low < found.loss.value == pytest.approx(-5 / 4)
    assert found.difference.value == pytest.approx(-11 / 4)
    assert [share.value for share in found.shares.values()] == [0.25, 0.25, 0.5]
    assert [limit.value for limit in found.broken] == [0.75]
    with pytest.raises(InputError, match="not one of the tiers"):
        ermopt.evaluate(problem, list("abda"))


def excused(estimator):
    if estimator.model == "exact":
        return {}
    return {"check_sample_weight_equivalence_on_dense_data": "its folds are drawn by row"}


@pytest.mark.slow
@parametrize_with_checks(
    [ICRegressor(), ICRegressor(model="exact")], expected_failed_checks=excused
)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_the_regressor_is_fit_and_its_pickle_holds_no_row():
    X, y, moves = gaussian(300, 2)
    model = pickle.loads(pickle.dumps(ICRegressor(moves, loss=0.7).fit(X, y)))
    rule = ermopt.fit(AmountERM(X, y, moves, loss=0.7)).classifier
    np.testing.assert_array_equal(model.predict(X), rule.predict(X))
    assert X[7, 0].tobytes() not in pickle.dumps(model)
