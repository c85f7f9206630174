"""Special codes: nobody moves to one or from one."""

import itertools
import sqlite3
from math import inf, isnan, nan

import duckdb
import numpy as np
import pandas as pd
import pytest

import ermopt
from ermopt import IAERM, ICERM, InputError, Sample

CODES = [-8, 3]  # the second lies among the amounts
VALUES = [-8, 1, 2, 3, 4, 5, nan]
MOVES = {
    "understate": {"move": "understate"},
    "overstate": {"move": "overstate"},
    "withhold": {"move": "withhold"},
    "fixed": {"move": "fixed", "categorical": False},
    "verified": {"move": "fixed", "better": "lower"},
    "inflated": {"up": 2, "better": "higher"},
}


def can_report(value, report, down, up):
    if isnan(report) or report == value:
        return True
    return value not in CODES and report not in CODES and value - down <= report <= value + up


@pytest.mark.parametrize(("down", "up"), [(inf, 0), (0, inf), (1, 0), (1, 2), (inf, 1), (0, 0)])
@pytest.mark.parametrize("kind", [ICERM, IAERM])
def test_solve_agrees_with_enumeration(kind, down, up):
    space = [*VALUES, 0, 2.5, 3.5, 6, 7]
    steps = np.array([[can_report(v, r, down, up) for r in space] for v in VALUES])
    if kind is ICERM:  # chains of small lies go any distance
        reach = (inf if down else 0, inf if up else 0)
        steps = np.array([[can_report(v, r, *reach) for r in space] for v in VALUES])
    rules = np.array(list(itertools.product([False, True], repeat=len(space))))
    outcomes = np.unique(rules @ steps.T, axis=0)
    for seed in range(4):
        rng = np.random.default_rng(seed)
        y, weights = rng.random(len(VALUES)) < 0.5, rng.integers(1, 9, len(VALUES))
        problem = kind(Sample(VALUES, y, weights), [{"down": down, "up": up, "special": CODES}])
        solution = ermopt.solve(problem)
        assert ermopt.verify(problem, solution)
        assert solution.figures["errors"] == ((outcomes != y) @ weights).min()


def applicants(move, rows=1500):
    rng = np.random.default_rng(0)
    months, income = rng.integers(0, 12, rows).astype(float), rng.normal(50, 10, rows).round()
    months[rng.random(rows) < 0.2] = -8
    months[rng.random(rows) < 0.05] = nan
    sign = -1 if move in ("overstate", "verified") else 1
    odds = np.select(
        [months == -8, months == 3, np.isnan(months)], [3, -2, -3], sign * (months - 6) / 4
    )
    X = pd.DataFrame({"months": months, "income": income})
    y = odds + (income - 50) / 10 + rng.logistic(size=rows) > 0
    moves = {"months": MOVES[move] | {"special": CODES}, "income": "understate"}
    return X, (IAERM if move == "inflated" else ICERM)(Sample(X, y), moves)


@pytest.mark.parametrize("model", ["linear", "additive", "trees", "exact"])
@pytest.mark.parametrize("move", MOVES)
def test_codes_in_a_stored_rule_its_sql_and_its_advice(move, model, tmp_path):
    X, problem = applicants(move, 150 if model == "exact" else 1500)
    solution = ermopt.solve(problem) if model == "exact" else ermopt.fit(problem, model)
    ermopt.save(solution, tmp_path / "s.json")
    loaded = ermopt.load_solution(tmp_path / "s.json")
    assert ermopt.verify(problem, loaded)
    rule, months = loaded.classifier, [*VALUES, -9, -7.5, 0, 2.999, 3.001, 11, 99]
    new = pd.DataFrame(itertools.product(months, [25, 40, 50, 65]), columns=X.columns)
    with sqlite3.connect(":memory:") as lite:
        new.to_sql("new", lite)
        found = lite.execute(f"SELECT {rule.to_sql('sqlite')} FROM new").fetchall()
    lite.close()
    assert np.ravel(found).tolist() == rule.predict(new).tolist()
    for row in np.flatnonzero(rule.predict(new) == 0)[::5]:
        for change in ermopt.explain(rule, new, row).improvements:
            assert not set(change.get("months", ())) & set(CODES)
    if model == "exact":
        return
    found = duckdb.sql(f"SELECT {rule.to_sql('duckdb', 'score')} FROM new").fetchall()
    assert np.ravel(found) == pytest.approx(rule.score(new))
    best, worst, blank, *amounts = rule.score(
        {"months": [*CODES, nan, 2, 4, 6], "income": [50] * 6}
    )
    assert worst < max(amounts) < best
    assert move == "fixed" or blank <= worst


def test_the_points_table_and_reasons_of_a_problem_file(tmp_path):
    X, problem = applicants("understate")
    X.assign(y=1 * problem.sample.y).to_csv(tmp_path / "t.csv", index=False)
    (tmp_path / "p.toml").write_text(
        'problem = "ic"\n[data]\npath = "t.csv"\nlabel = "y"\nfavourable = 1\n[features]\n'
        'months = { move = "understate", special = [3, -8, -7] }\nincome = "understate"'
    )
    rule = ermopt.fit(ermopt.load(tmp_path / "p.toml"), "additive").classifier
    table = pd.DataFrame(rule.points().to_dict()).query("column == 'months'").set_index("range")
    assert table["count"]["code -8"] == (X.months == -8).sum()
    assert table.bad_rate["code 3"] == pytest.approx(1 - problem.sample.y[X.months == 3].mean())
    assert table.points["code -7"] == table.points["blank"]  # nobody held it
    # Nobody is told that the best amount fell short of a code that they cannot have.
    assert rule.reasons({"months": [11], "income": [0]}).row(0)["reason_2"] is None


def test_a_rule_that_takes_a_code_for_an_amount_is_not_verified():
    _, problem = applicants("overstate")
    naive = ICERM(problem.sample, {"months": "overstate", "income": "understate"})
    assert not ermopt.check_rule(problem, ermopt.fit(naive, "additive").classifier).verified


@pytest.mark.parametrize(
    ("values", "move"),
    [
        ([1, 2], {"move": "understate", "special": ["x"]}),
        ([1, 2], {"move": "understate", "special": [nan]}),
        ([1, 2], {"move": "understate", "special": list(range(21))}),
        ([1, 2], {"move": "understate", "special": [1], "order": [1, 2]}),
        (["a", "b"], {"move": "withhold", "special": [1]}),
    ],
)
def test_bad_codes_are_refused(values, move):
    with pytest.raises(InputError, match="special"):
        ICERM(Sample(values, [0, 1]), [move])


def test_a_scorecard_cannot_have_codes():
    with pytest.raises(InputError, match="special codes for amounts"):
        ICERM(
            Sample([1, 2], [0, 1]), [{"move": "understate", "special": [1]}], ermopt.Scorecards(1)
        )
