"""How the SQL reads, what is refused, and what a tree rule gives an unseen value."""

import io
import itertools
import json
import re
import subprocess
import sys
from contextlib import closing
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import sqlglot
from sqlglot import exp

import engines
import ermopt
from ermopt import ICERM, InputError, Sample, TooLargeError, examples, fit, solve
from ermopt.benchmarks.sql import compare_sql
from ermopt.benchmarks.timing import Shelf
from ermopt.formulations.classifiers.threshold import Threshold
from ermopt.formulations.classifiers.trees import Trees

DIALECTS = [None, "sqlite", "duckdb", "postgres", "mysql", "spark"]
STORED = Path(__file__).parents[1] / "toolkit" / "stored" / "format2"


def branches(rows, seed):
    """The good branch depends on the code, so that the worst pair is not each column's worst."""
    random = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "income": random.integers(0, 9, rows),
            "branch": random.choice(["a", "b", "c"], rows),
            "code": random.choice([1, 2], rows),
        }
    )
    odds = X.income - 2 - 4 * ((X.branch == "a") == (X.code == 1)) + (X.branch == "c")
    moves = {"income": "understate", "branch": "fixed", "code": "fixed"}
    return ICERM(Sample(X, odds + random.logistic(size=rows) > 0), moves)


GRID = pd.DataFrame(
    itertools.product([*range(9), None], ["a", "b", "c", "new", None], [1, 2, 3, None]),
    columns=["income", "branch", "code"],
)


@cache
def fitted(model):
    return fit(branches(400, 0), model).classifier


@cache
def loans_table():
    return fit(examples.loans(300), "additive").classifier


@pytest.mark.parametrize("dialect", DIALECTS)
def test_a_points_table_reads_as_it_prints(dialect):
    rule = loans_table()
    parsed = sqlglot.parse_one(rule.to_sql(dialect), dialect or "postgres")
    comparison = parsed.args["ifs"][0].this
    assert isinstance(comparison, exp.GT) and float(comparison.expression.this) == rule.cutoff
    found = []
    for case in comparison.find_all(exp.Case):
        blank, *ranges = case.args["ifs"]
        name = case.find(exp.Column).name
        found += [(name, arm.this.expression.this, int(arm.args["true"].this)) for arm in ranges]
        found += [(name, "last", int(case.args["default"].this))]
        found += [(name, "blank", int(blank.args["true"].this))]
    printed = [
        (name, "last" if ">=" in words else words.split()[-1], points)
        for name, words, points, *_ in zip(*rule.points().to_dict().values(), strict=True)
    ]
    assert sorted(found) == sorted(printed)
    assert rule.to_sql(dialect).count("\n") >= len(printed)


def test_no_rule_has_a_subquery_or_an_alias():
    trees = fitted("trees")
    trees = replace(trees, trees=replace(trees.trees, roots=trees.trees.roots[:3]))
    exact = solve(branches(30, 0)).classifier
    rules = fitted("linear"), trees, replace(trees, least_leaf=None), exact
    for rule, dialect in itertools.product(rules, DIALECTS):
        parsed = sqlglot.parse_one(rule.to_sql(dialect), dialect or "postgres")
        assert not parsed.find(exp.Select, exp.Alias)
        assert {column.name for column in parsed.find_all(exp.Column)} <= set(rule.columns)


def test_an_unseen_value_takes_the_least_leaf_under_the_split_that_reads_it():
    rule = fitted("trees")
    # The axes are branch, code and income. Only a high income leads to the split on the branch.
    nodes = [0], [2, -1, 0, -1, 2, -1, -1], [4.5, -9, 0.5, 7, 6.5, 3, 5]
    children = [1, 0, 3, 0, 5, 0, 0], [2, 0, 4, 0, 6, 0, 0]
    rule = replace(rule, trees=Trees(*map(np.array, (*nodes, *children))))
    scores = rule.score({"income": [0, 8, 8], "branch": ["new", "new", None], "code": [1, 1, 1]})
    assert scores.tolist() == [-9, 3, 3]


@pytest.mark.parametrize("seed", range(2))
def test_nobody_gains_by_an_unseen_value_or_by_a_lie_beside_one(seed):
    rule = fit(branches(300, seed), "trees").classifier
    scores = rule.score(GRID).reshape(10, 5, 4)
    assert (scores[:, 3:] <= scores[:, :3].min(axis=1, keepdims=True)).all()
    assert (scores[..., 2:] <= scores[..., :2].min(axis=2, keepdims=True)).all()
    assert (np.diff(np.roll(scores, 1, axis=0), axis=0) >= 0).all()
    assert (scores < replace(rule, least_leaf=None).score(GRID).reshape(scores.shape)).any()


def test_a_new_tree_rule_keeps_its_way_with_unseen_values_when_saved(tmp_path):
    solution = fit(branches(400, 0), "trees")
    ermopt.save(solution, tmp_path / "s.json")
    loaded = ermopt.load_solution(tmp_path / "s.json").classifier
    assert loaded.score(GRID).tolist() == solution.classifier.score(GRID).tolist()


def test_stored_trees_keep_their_decisions_on_unseen_values(tmp_path):
    solution = ermopt.load_solution(STORED / "fixed-trees.json")
    decided = json.loads((STORED / "fixed-trees-decisions.json").read_text())
    ermopt.save(solution, tmp_path / "s.json")
    for each in (solution, ermopt.load_solution(tmp_path / "s.json")):
        assert ermopt.verify(branches(400, 0), each)
        assert each.classifier.predict(GRID).tolist() == decided
    rule = solution.classifier
    assert replace(rule, least_leaf=True).predict(GRID).tolist() != decided
    with closing(engines.SQLite()) as database:
        database.load(GRID)
        assert database.select(rule.to_sql())[0].tolist() == decided


@cache
def with_flags(count):
    X = np.random.default_rng(0).integers(0, 2, (150, count))
    problem = ICERM(Sample(X, X.sum(axis=1) > count / 2), ["fixed"] * count)
    return problem, fit(problem, "trees").classifier


def test_text_grows_with_the_splits_and_not_with_the_fixed_columns():
    def per_split(rule):
        return len(rule.to_sql()) / (rule.trees.axes >= 0).sum()

    assert per_split(with_flags(30)[1]) < 1.5 * per_split(with_flags(3)[1])


def test_what_would_be_too_long_is_refused_with_the_cure(monkeypatch):
    monkeypatch.setattr("ermopt.formulations.classifiers.sql.layout.MAX_SQL", 200_000)
    problem, trees = with_flags(30)
    assert trees.to_sql()
    for rule in (replace(trees, least_leaf=None), solve(problem).classifier):
        with pytest.raises(TooLargeError, match="fit again"):
            rule.to_sql()


def test_what_cannot_be_written_is_refused_in_words():
    def on(*names):
        sample = Sample({name: [1, 2] for name in names}, [0, 1])
        return solve(ICERM(sample, ["understate"] * len(names)), extension="paper").classifier

    for write, words in (
        (lambda: on("a").to_sql("postgresql"), "postgres"),
        (lambda: on("a").to_sql(output="scores"), "score"),
        (lambda: on("a").to_sql(output="score"), "no score; use a rule from fit"),
        (lambda: on("a").outputs({"a": [1]}), "no score"),
        (lambda: on("a\0b").to_sql(), "NUL"),
        (lambda: on("${a}").to_sql("spark"), "variable"),
        (lambda: on("a", "A").to_sql("duckdb"), "tells the columns"),
    ):
        with pytest.raises(InputError, match=words):
            write()
    assert on("a", "A").to_sql("postgres")


@pytest.mark.parametrize("name", ["owner", "Owner", "order", "user"])
def test_sqlite_does_not_take_a_missing_column_for_the_category_of_its_name(name):
    rows = pd.DataFrame({name: [name, "tenant"]})
    rule = solve(ICERM(Sample(rows, [1, 0]), ["fixed"]), extension="paper").classifier
    dialect = None if name == "owner" else "sqlite"
    if dialect:
        with pytest.raises(InputError, match="name a dialect"):
            rule.to_sql()
    with closing(engines.SQLite()) as database:
        database.load(rows)
        assert database.select(rule.to_sql(dialect)).tolist() == [[1, 0]]
        database.load(rows.set_axis(["other"], axis=1))
        with pytest.raises(database.error, match="no such column"):
            database.select(rule.to_sql(dialect))


def test_sqlite_does_not_take_a_missing_column_for_the_number_of_its_name():
    text = Threshold("7", 5.0).to_sql()
    with closing(engines.SQLite()) as database:
        for rows, expected in (({"7": [7, 4]}, [1, 0]), ({"7": ["7"]}, [1]), ({"8": [7]}, [0])):
            database.load(pd.DataFrame(rows))
            assert database.select(text).tolist() == [expected]


def test_sqlite_columns_need_no_declared_type():
    rule = fitted("trees")
    with closing(engines.SQLite()) as database:
        database.types = dict.fromkeys(database.types, "")
        database.load(GRID)
        assert database.select(rule.to_sql())[0].tolist() == rule.predict(GRID).tolist()


def test_a_decimal_that_an_old_sqlite_misreads_is_not_written():
    assert "0.35" in Threshold("x", 0.35).to_sql()
    for cutoff in (0.982238, 0.500222, 0.924012):
        assert str(cutoff) not in Threshold("x", cutoff).to_sql("sqlite")


@pytest.mark.parametrize("dialect", [None, "duckdb"])
@pytest.mark.parametrize("levels", [("Yes", "No"), ("T", "F"), ("Yes", "No", "Unknown")], ids=str)
def test_words_that_duckdb_reads_as_booleans(dialect, levels, tmp_path):
    sample = Sample({"owner": levels}, [1, 0, 0][: len(levels)])
    rule = solve(ICERM(sample, ["withhold"]), extension="paper").classifier
    (tmp_path / "t.csv").write_text(f"n,owner\n1,{levels[0]}\n2,{levels[1]}\n3,\n")
    with closing(engines.DuckDB()) as database:
        query = f"SELECT typeof(owner), {rule.to_sql(dialect)} FROM '{tmp_path}/t.csv' ORDER BY n"
        assert database.fetch(query) == [("BOOLEAN", 1), ("BOOLEAN", 0), ("BOOLEAN", 0)]


def test_the_commands_give_the_same_outputs(run):
    solution = fit(branches(400, 0), "additive")
    ermopt.save(solution, "s.json")
    GRID.assign(score="old").to_csv("t.csv", index=False)
    printed = run("predict", "s.json", "t.csv", "--scores")[1]
    table = pd.read_csv(io.StringIO(printed))
    assert list(table)[3:] == ["score_input", "prediction", "score", "probability"]
    assert table.probability.tolist() == pytest.approx(solution.classifier.probability(GRID))
    with closing(engines.DuckDB()) as database:
        database.load(GRID)
        for output, column in zip(
            ("decision", "score", "probability"), list(table)[4:], strict=True
        ):
            text = run("sql", "s.json", "--dialect", "duckdb", "--output", output)[1]
            assert "TRY_CAST" in text
            assert database.select(text)[0] == pytest.approx(table[column].to_numpy())
    ermopt.save(solve(branches(30, 0)), "exact.json")
    status, printed, error = run("predict", "exact.json", "t.csv", "--scores")
    assert (status, printed) == (2, "") and "no score" in error


def test_sqlglot_is_loaded_on_first_use():
    code = "import sys, ermopt.io.solution_file; sys.exit('sqlglot' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


@pytest.mark.parametrize("postgres", [False, pytest.param(True, marks=pytest.mark.server)])
def test_the_benchmark_agrees_with_bare_cases(postgres, monkeypatch):
    if postgres:
        engines.setting("ERMOPT_POSTGRES")
    else:
        monkeypatch.delenv("ERMOPT_POSTGRES", raising=False)
    monkeypatch.setattr("ermopt.benchmarks.sql._SAMPLE_ROWS", 300)
    cases = [row["case"] for row in compare_sql(Shelf(None), rows=1000, widths=(5,))]
    assert len(cases) == (12 if postgres else 6)
    assert re.fullmatch(r"5 columns, points, duckdb \(\d+ kB\)", cases[0])
