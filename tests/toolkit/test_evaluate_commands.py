"""The commands `evaluate`, `cutoffs` and `fit`, the report, and `init`'s hints."""

import json
import re
import tomllib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import ermopt

PROBLEM = """problem = "ic"
[data]
path = "old.csv"
label = "repaid"
favourable = "yes"
group = "region"
[features]
income = "understate"
debt = "overstate"
"""
CAP = '[[constraints]]\nkind = "approval_rate"\nat_most = 0.6\n'


def loans(rows, seed):
    sample = ermopt.examples.loans(rows, seed).sample
    table = pd.DataFrame(sample.X.to_dict() | sample.groups.to_dict())
    repaid = np.where(sample.y, "yes", "no")
    return table.assign(repaid=repaid, today=np.where(table.income > 35, "yes", "no"))


def text_of(path):
    page = re.sub(r"(?s)<style.*?</style>|<svg.*?</svg>|<[^>]+>", " ", Path(path).read_text())
    return " ".join(page.split())


@pytest.fixture
def rule(run):
    loans(600, 0).to_csv("old.csv", index=False)
    loans(900, 1).to_csv("new.csv", index=False)
    Path("p.toml").write_text(PROBLEM + CAP)
    assert run("fit", "p.toml", "--model", "additive", "--out", "s.json")[0] == 0
    return ermopt.load_solution("s.json").classifier


def test_a_scheduled_job_fails_once_the_feed_breaks_a_limit(run, rule, monkeypatch):
    monkeypatch.setattr("ermopt.analysis.review.fit_rule", None)  # nothing may be fitted
    status, output, _ = run("evaluate", "p.toml", "s.json", "--data", "new.csv", "--json")
    new, found = loans(900, 1), json.loads(output)
    assert status == 0 and found["limits"][0]["value"] == pytest.approx(rule.predict(new).mean())
    assert found["drift"]["columns"]["income"]["verdict"] == "stable" and not found["notes"]
    monthly = new.assign(income=12 * new.income)
    monthly.to_csv("new.csv", index=False)
    status, output, _ = run(
        "evaluate", "p.toml", "s.json", "--data", "new.csv", "--report", "r.html"
    )
    assert status == 1 and "broken approval rate at most 0.6" in " ".join(output.split())
    assert re.search(r"income +[\d.]+ +far", output)
    opening = text_of("r.html")[:600]
    error = (rule.predict(monthly) != (new.repaid == "yes")).mean()
    assert f"{error:.2%}" in opening and "broken" in opening
    assert "very rows" in run("evaluate", "p.toml", "s.json", "--report", "r.html")[1]


def test_against_a_column_or_a_rule_on_other_columns(run, rule):
    new, command = loans(900, 1), ("evaluate", "p.toml", "s.json", "--data", "new.csv", "--json")
    found = json.loads(run(*command, "--against", "today", "--swaps", "swaps.csv")[1])["against"]
    gained = np.flatnonzero(rule.predict(new) > (new.today == "yes"))
    swaps = pd.read_csv("swaps.csv")
    assert swaps.row[swaps.swapped == "in"].tolist() == (gained + 2).tolist()
    assert found["swapped_in"]["people"] == len(gained) > 0
    Path("q.toml").write_text(PROBLEM.replace('debt = "overstate"', 'today = "fixed"'))
    run("solve", "q.toml", "--out", "other.json")
    other = ermopt.load_solution("other.json").classifier
    found = json.loads(run(*command, "--against", "other.json")[1])["honest_against"]
    change = rule.predict(new).mean() - other.predict(new).mean()
    assert found["approval_difference"]["value"] == pytest.approx(change)


def test_bad_input_is_refused_and_loses_nothing(run, rule):
    kept = {name: Path(name).read_bytes() for name in ("s.json", "old.csv", "new.csv")}
    for more in (
        ["--against", "missing.json"],
        ["--against", "nope"],
        ["--against", "income"],
        ["--swaps", "w.csv"],
        ["--data", "missing.csv"],
        *(["--data", "new.csv", "--report", name] for name in kept),
    ):
        status, output, error = run("evaluate", "p.toml", "s.json", *more)
        assert (status, output) == (2, "") and error.startswith("ermopt: "), more
    assert kept == {name: Path(name).read_bytes() for name in kept}
    assert run("fit", "p.toml", "--cutoff", "nan")[0] == 2
    assert run("fit", "p.toml", "--confidence", "2")[0] == 2


def test_a_users_cutoff_verifies_or_names_the_limit(run, rule):
    rows = json.loads(run("cutoffs", "p.toml", "s.json", "--json", "--most", 8)[1])["cutoffs"]
    for row in rows[1], rows[-2]:
        command = "fit", "p.toml", "--model", "additive", "--out", "c.json", "--report", "c.html"
        status, output, _ = run(*command, "--cutoff", row["cutoff"], "--holdout")
        saved, meets = ermopt.load_solution("c.json"), row["meets_limits"] == "yes"
        assert meets == (row is rows[-2]) and "held out error" in output
        assert saved.objective == pytest.approx(row["cost"])
        assert saved.classifier.cutoff == row["cutoff"] and "confidence" not in saved.figures
        assert status == run("verify", "p.toml", "c.json")[0] == int(not meets)
        assert (saved.status == "approximate") != meets
        assert bool(re.search("FAILED +approval rate is at most 0.6", output)) != meets


def test_a_users_cutoff_stands_where_no_cutoff_keeps_the_limits(run, rule):
    floor = '[[constraints]]\nkind = "approval_rate"\nat_least = 0.6\n'
    Path("p.toml").write_text(PROBLEM + CAP + floor)
    assert run("fit", "p.toml", "--model", "additive", "--confidence", 0.99)[0] == 2
    command = "fit", "p.toml", "--model", "additive", "--confidence", 0.99, "--json"
    status, output, _ = run(*command, "--cutoff", -1)
    assert (status, json.loads(output)["status"]) == (1, "approximate")
    assert list(json.loads(output)["failed_checks"]) == ["approval rate is at most 0.6"]


def test_the_confidence_sets_the_margin(run, rule):
    def approved(confidence):
        command = "fit", "p.toml", "--model", "linear", "--json", "--confidence", confidence
        return json.loads(run(*command)[1])["approved"]

    assert approved(0.99999) < approved(0.5) <= approved("none") <= 0.6


def test_a_report_refits_only_on_the_rules_own_rows(rule):
    problem = ermopt.load("p.toml")
    ermopt.report(problem, ermopt.load_solution("s.json"), "own.html")
    ermopt.report(problem, ermopt.check_rule(problem, rule), "given.html")
    assert "fitted again without 180 rows" in text_of("own.html")
    assert "fitted again" not in text_of("given.html")


def test_init_points_out_codes_identifiers_and_leaks(run):
    random, table = np.random.default_rng(0), loans(600, 0).drop(columns="today")
    bad = (table.repaid == "no").to_numpy()
    table = table.assign(
        months=np.where(random.random(600) < 0.2, random.choice([-7, -8], 600), table.debt),
        late=np.where(np.arange(600) < 4, 98, random.poisson(2, 600)),
        account=random.choice(9 * 10**7, 600, replace=False) + 10**7,
        name=[f"person {k}" for k in range(600)],
        recovered=np.where(bad, random.integers(1, 900, 600), 0),
        defaulted_on=np.where(bad, random.integers(1, 900, 600), np.nan),
        change=np.round(random.normal(1, 1.2, 600)),
        percentile=random.integers(0, 100, 600),
        cents=random.lognormal(12, 2, 600).round(),
    )
    table.to_csv("t.csv", index=False)
    hints = run("init", "t.csv", "--label", "repaid", "--favourable", "yes")[1].splitlines()[2:]
    said = {hint.split('"')[1]: hint for hint in hints}
    assert list(said) == ["months", "late", "account", "name", "recovered", "defaulted_on"]
    assert "identifier" in said["account"] and "gives away the label" in said["recovered"]
    features = tomllib.loads(Path("t.toml").read_text())["features"]
    assert list(features) == ["income", "debt", "months", "late", "change", "percentile", "cents"]
    assert (features["months"]["special"], features["late"]["special"]) == ([-8, -7], [98])
    assert run("fit", "t.toml", "--model", "additive")[0] == 0
