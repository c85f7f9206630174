"""Everything that judges or deploys a rule keeps to the budget."""

import csv
import json
import pickle
from dataclasses import replace
from functools import cache
from math import inf
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score

import ermopt
from ermopt import IAERM, ICERM, Budget, InputError, Moves, Sample, audit, evaluate, fit

LOANS = ermopt.examples.loans(500).sample
FRAME = LOANS.X.to_frame().astype(float)
FRAME["purse"] = np.random.default_rng(0).exponential(5, 500)
NORTH = LOANS.groups["region"].cells() == "north"
SAMPLE = Sample(FRAME, LOANS.y, groups=LOANS.groups)
BUDGET = Budget({"column": "purse"}, 2, {"debt": 2})
OPEN = Moves({"income": "overstate", "debt": "understate"}, BUDGET)
LIMITED = Moves({"income": {"up": 4}, "debt": {"down": 3}}, BUDGET)
PROBLEM = IAERM(SAMPLE, OPEN)


@cache
def fitted(moves=OPEN):
    return fit(IAERM(SAMPLE, moves))


def spent(found):
    truths = FRAME.iloc[found.gamers]
    changes = [(found.reports[name].numeric() - truths[name]) for name in ("income", "debt")]
    return np.hypot(changes[0], 2 * changes[1]) / truths.purse


def test_the_burden_is_the_mean_finite_cost_of_the_favourable():
    weights = np.random.default_rng(1).integers(0, 4, 500)
    problem = IAERM(SAMPLE.reweighted(weights), LIMITED)
    rule = fitted(LIMITED).classifier
    costs = rule.cost_of_approval(FRAME)
    found = evaluate(problem, rule)
    groups = {group.name: group for group in found.groups}
    for rates, rows in ((found, True), (groups["north"], NORTH), (groups["south"], ~NORTH)):
        deserving = weights * (LOANS.y & rows)
        finite = costs < inf
        burden = rates.burden
        assert burden.value == pytest.approx(np.average(costs[finite], weights=deserving[finite]))
        assert 0 < burden.low < burden.value < burden.high
        assert rates.unapprovable.value == pytest.approx(np.average(~finite, weights=deserving))
        assert rates.unapprovable.value > 0
    assert "  burden" in dict(found.lines()) and found.summary()["burden"]["value"] > 0
    assert evaluate(problem, rule.with_cutoff(1e9)).burden is None
    assert evaluate(problem, rule.with_cutoff(1e9)).unapprovable.value == 1
    assert evaluate(ermopt.examples.loans(50), ermopt.Constant(True)).burden is None


def test_a_rule_is_judged_by_the_problems_budget_and_not_its_own():
    rule = fitted().classifier
    w = np.array([rule.weights["income"], rule.weights["debt"]])
    need = rule.cutoff - rule.score(FRAME)
    for kind in (IAERM, ICERM):
        richer = kind(SAMPLE, Moves(OPEN, Budget(7, 1)))
        found = evaluate(richer, rule)
        assert found.approved.value == pytest.approx(np.mean(need < 7 * np.abs(w).max()))
        expected = np.maximum(need, 0)[LOANS.y].mean() / np.abs(w).max()
        assert found.burden.value == pytest.approx(expected)
        with pytest.raises(InputError, match="other moves"):
            rule.cutoffs(richer)
    assert evaluate(IAERM(SAMPLE, {"income": "overstate", "debt": "fixed"}), rule).lies_matter


def test_everyone_who_can_game_a_linear_model_is_found():
    columns = FRAME[["income", "debt"]]
    model = LogisticRegression().fit(columns, LOANS.y)
    gains = FRAME.purse * np.hypot(*(model.coef_[0] / [1, 2]))
    odds = model.decision_function(columns)
    found = audit(PROBLEM, model)
    assert found.gamers.tolist() == np.flatnonzero((odds <= 0) & (odds + gains > 0)).tolist()
    assert spent(found).max() <= 1 + 1e-9
    judged = evaluate(PROBLEM, model)
    assert judged.approved.value == pytest.approx(np.mean(odds + gains > 0))
    assert judged.burden is None and any("burden" in note for note in judged.notes)


def test_an_audit_of_a_linear_rule_is_exact():
    rule = fitted().classifier
    found = audit(PROBLEM, rule)
    liars = np.flatnonzero(rule.outcome(FRAME) > rule.predict(FRAME))
    assert found.figures["can_game_is_exact"] and found.gamers.tolist() == liars.tolist()
    assert spent(found).max() <= 1 and rule.predict(found.reports).all()
    assert found.figures["error_once_gamed"] == pytest.approx(fitted().objective)
    copied = audit(PROBLEM, rule.predict(FRAME))
    assert len(copied.gamers) > 0 and set(copied.gamers) <= set(liars)
    trees = fit(ermopt.examples.loans(500), "trees").classifier
    assert 0 < spent(audit(PROBLEM, trees)).max() <= 1 + 1e-9


def test_inspect_and_the_theory_know_of_the_budget():
    facts = ermopt.inspect(PROBLEM)
    assert facts["revelation_principle"] == "fails" and "purse" in facts["budget"]
    steps = ermopt.is_transitive(Moves({"x": "overstate"}, Budget(3, prices={"x": 2})))
    assert steps.counterexample == ({"x": 0}, {"x": 1.5}, {"x": 3})
    assert ermopt.is_transitive(Moves({"x": "withhold"}, Budget(3)))
    for amount, compatible in ((1, True), (2, False)):
        moves = Moves({"x": "overstate"}, Budget(amount))
        assert bool(ermopt.is_incentive_compatible([0, 1], moves, {"x": [0, 2]})) is compatible
    with pytest.raises(InputError, match="not transitive"):
        ermopt.revelation(fitted().classifier)


def test_plain_erm_is_gamed_within_the_budget():
    sample = Sample({"x": [0, 3, 4]}, [0, 0, 1])
    for hypotheses in (ermopt.Free(), ermopt.Scorecards(1)):
        plain = ermopt.plain_erm(IAERM(sample, Moves(["overstate"], Budget(1)), hypotheses))
        assert (plain.truthful_error, plain.strategic_error) == (0, pytest.approx(1 / 3))


def test_advice_is_approved_and_reasons_are_named():
    rule = fitted().classifier
    for person in ({"income": 20, "debt": 50}, {"income": None, "debt": 900}):
        reason = ermopt.explain(rule, person)
        assert "the cheapest report that is approved costs" in reason.because
        assert len(reason.improvements) == 2
        for change in reason.improvements:
            changed = person | {name: needed for name, (_, needed) in change.items()}
            assert ermopt.explain(rule, changed).accepted
    assert rule.reasons({"income": [150], "debt": [900]}, 1).row(0) == {"reason_1": "debt"}
    strict = rule.with_cutoff(1e3).reasons({"income": [1e3], "debt": [-5]}, 1)
    assert strict.row(0)["reason_1"] in rule.columns


def test_the_estimators_fit_the_linear_rule():
    model = ermopt.IAClassifier(OPEN).fit(FRAME, LOANS.y)
    again = pickle.loads(pickle.dumps(model))
    assert again.score(FRAME, LOANS.y) == pytest.approx(1 - fitted().objective)
    assert (model.predict(FRAME[["income", "debt"]]) <= model.outcome(FRAME)).all()
    assert cross_val_score(model, FRAME, LOANS.y, cv=2).mean() > LOANS.y.mean()
    with pytest.raises(InputError, match="use fit"):
        ermopt.IAClassifier(OPEN, smoothing=0).fit(FRAME, LOANS.y)
    directed = {"income": {"up": inf, "better": "higher"}, "debt": "fixed"}
    fair = ermopt.FairClassifier(moves=Moves(directed, BUDGET), gamma=0.2).fit(FRAME, LOANS.y)
    assert fair.solution_.classifier.weights["income"] > 0


def test_a_rule_at_another_cutoff_can_be_checked():
    solution = ermopt.check_rule(PROBLEM, fitted().classifier.with_cutoff(0))
    assert ermopt.verify(PROBLEM, solution) and solution.objective > fitted().objective


def test_holdout_and_a_frontier():
    error = ermopt.holdout(PROBLEM, model="auto")["held_out_error"]
    assert error["low"] < fitted().objective < error["high"]
    cap = [ermopt.ApprovalRate(at_most=0.5)]
    cards = replace(PROBLEM, hypotheses=ermopt.Scorecards(1), constraints=cap)
    assert ermopt.frontier(cards, [0.3, 0.6]).verified


HEAD = 'problem = "ia"\n[data]\npath = "d.csv"\nlabel = "y"\nfavourable = 1\n'
FEATURES = '[features]\nincome = "overstate"\ndebt = "understate"\n'
TABLE = '[budget]\namount = { column = "purse" }\nprices = { debt = 2 }\n'


def test_the_commands(run, tmp_path):
    FRAME.assign(y=LOANS.y * 1).to_csv(tmp_path / "d.csv", index=False)
    (tmp_path / "p.toml").write_text(HEAD + FEATURES + TABLE)
    assert ermopt.load("p.toml").budget == BUDGET
    assert run("fit", "p.toml", "--out", "s.json", "--holdout", "--report", "r.html")[0] == 0
    page = (tmp_path / "r.html").read_text()
    assert "each person&#39;s purse" in page and "cannot be approved" in page
    assert run("fit", "p.toml", "--cutoff", "1")[0] == run("verify", "p.toml", "s.json")[0] == 0
    for command in (
        "cutoffs p.toml s.json",
        "explain s.json d.csv",
        "inspect p.toml",
        "sql s.json",
    ):
        assert run(*command.split())[0] == 0
    found = json.loads(run("evaluate", "p.toml", "s.json", "--json")[1])
    assert found["error"]["value"] == pytest.approx(fitted().objective)
    assert found["burden"]["value"] > 0
    (tmp_path / "out.csv").write_text(run("predict", "s.json", "d.csv", "--respond")[1])
    out = pd.read_csv("out.csv", dtype=str)
    reports = {name: list(map(float, out[f"reported_{name}"])) for name in ("income", "debt")}
    assert (
        ermopt.load_solution("s.json").classifier.predict(reports) == out.outcome.astype(int)
    ).all()
    for command in (("solve", "p.toml"), ("export", "p.toml", "p.lp")):
        assert "use fit" in run(*command)[2]


@pytest.mark.parametrize(
    "text, message",
    [
        (FEATURES + "[budget]\nnorm = 1\n", "has no amount"),
        (FEATURES + "[budget]\namount = 1\nprice = 2\n", "did you mean 'prices'"),
        (FEATURES + '[budget]\namount = "purse"\n', "give a number, or"),
        ('[graph]\nnode = "debt"\nedges = "e.csv"\n' + TABLE, r"is for the moves in \[features"),
    ],
)
def test_a_bad_budget_in_a_file(text, message, tmp_path):
    FRAME.assign(y=LOANS.y * 1).to_csv(tmp_path / "d.csv", index=False)
    (tmp_path / "p.toml").write_text(HEAD + text)
    with pytest.raises(InputError, match=message):
        ermopt.load(tmp_path / "p.toml")


def test_predict_gives_the_cost_of_approval_when_people_respond(run):
    example = Path(__file__).parents[2] / "docs" / "example"
    run("fit", example / "costly.toml", "--out", "rule.json")
    output = run("predict", "rule.json", example / "loans.csv", "--respond")[1]
    rows = list(csv.DictReader(output.splitlines()))
    costs = np.array([float(row["cost_of_approval"]) for row in rows])
    assert [row["prediction"] == "1" for row in rows] == list(costs == 0)
    assert [row["outcome"] == "1" for row in rows] == list(costs <= 10)


def test_a_region_is_drawn_at_the_median_amount():
    loans = ermopt.examples.loans(100).sample
    X = loans.X.to_dict()

    def region(purse, amount):
        moves = ermopt.Moves({"income": "overstate", "debt": "understate"}, ermopt.Budget(amount))
        problem = ermopt.IAERM(ermopt.Sample(X | {"purse": purse}, loans.y), moves)
        ax = ermopt.plots.region(problem, ermopt.fit(problem), Figure().subplots())
        return ax.collections[0].get_array()

    threes = np.full(100, 3.0)
    assert (region(threes, {"column": "purse"}) == region(threes, 3)).all()
