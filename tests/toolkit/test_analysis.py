from dataclasses import replace

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression

import ermopt
from cases import random_table, relation
from ermopt import IAERM, ICERM, Sample, Scorecards, examples, explain, generators, plots, solve
from ermopt.analysis.held_out import split

LOANS = examples.loans(600)
FRAME = pd.DataFrame(LOANS.sample.X.to_dict())


@pytest.mark.parametrize("seed", range(10))
def test_an_audit_of_decisions_finds_everyone_who_can_copy_an_approved_row(seed):
    sample, moves, X, _ = random_table(seed, bounded=True, rows=30)
    decisions = np.random.default_rng(seed).random(30) < 0.3
    found = ermopt.audit(ICERM(sample, moves), decisions)
    assert (
        found.gamers.tolist()
        == np.flatnonzero(relation(moves, X, X) @ decisions & ~decisions).tolist()
    )


def test_an_audit_of_a_model_gives_reports_that_work():
    model = HistGradientBoostingClassifier(max_iter=30).fit(FRAME, LOANS.sample.y)
    found = ermopt.audit(LOANS, model)
    reports = pd.DataFrame(found.reports.to_dict(), dtype=float)
    assert model.predict(reports).all()
    assert not model.predict(FRAME.iloc[found.gamers]).any()
    assert (
        relation(["understate", "overstate"], FRAME.to_numpy()[found.gamers], reports.to_numpy())
        .diagonal()
        .all()
    )
    assert len(found.gamers) > len(ermopt.audit(LOANS, model.predict(FRAME)).gamers)


def test_monotone_models_cannot_be_gamed():
    for model in (
        LogisticRegression().fit(FRAME, LOANS.sample.y),
        solve(LOANS).classifier,
        lambda X: X["income"] > 40,
    ):
        figures = ermopt.audit(LOANS, model).figures
        assert (figures["can_game"], figures["least_change_to_be_ic"]) == (0, 0)


@pytest.mark.parametrize("problem", [LOANS, replace(LOANS, hypotheses=Scorecards(3))])
def test_improvements_are_approved_and_one_step_less_is_not(problem):
    rule = solve(problem).classifier
    for row in np.flatnonzero(rule.predict(FRAME) == 0)[:25]:
        person, reason = FRAME.iloc[row].to_dict(), explain(rule, FRAME, row)
        assert reason.improvements
        for change in reason.improvements:
            better = person | {name: new for name, (_, new) in change.items()}
            assert explain(rule, better).accepted
            for name, (old, new) in change.items():
                assert (new > old) == (name == "income")
                step = np.sign(new - old) * (1 if len(change) == 1 else 10)  # several are rounded
                assert rule.predict(pd.DataFrame([better | {name: new - step}]))[0] == 0


def test_reasons_of_other_rules():
    assert explain(solve(examples.three_points()), {"node": "x2"}).improvements == [
        {"node": ("x2", "x3")}
    ]
    assert "does not have" in explain(solve(examples.detour()), {"node": "z"}).because
    assert (
        explain(solve(examples.fair_scores()), {"score": None}).improvements[0]["score"][0] is None
    )
    disclosed = solve(ICERM(Sample({"home": ["own", None]}, [1, 0]), ["withhold"]))
    assert explain(disclosed, {"home": None}).improvements == [{"home": (None, "own")}]


def test_held_out_intervals_cover_the_truth():
    problem, fresh = (
        ICERM(*generators.gaussian_table(3000, 3)),
        generators.gaussian_table(20_000, 3, seed=1)[0],
    )
    found = ermopt.holdout(problem)
    predictions = solve(split(problem, 0.3, seed=0)[0]).classifier.predict(fresh.X)
    error, index = found["held_out_error"], found["held_out_index"]
    assert solve(problem).objective < error["low"] < (predictions != fresh.y).mean() < error["high"]
    assert index["low"] < ermopt.generalized_entropy(fresh.y, predictions) < index["high"]


def test_inspect_names_counterexamples_and_dimensions():
    assert ermopt.inspect(examples.three_points())["counterexample"].startswith("x1 -> x2 -> x3")
    facts = ermopt.inspect(examples.singletons())
    assert (facts["vc_dimension_of_class"], facts["vc_dimension_of_effective_class"]) == (1, 3)
    assert "generalization_bound" not in ermopt.inspect(LOANS)
    assert ermopt.inspect(examples.fair_scores())["dimension_for_bounds"] == 1


def test_pictures_and_html_keep_users_text_as_text():
    odd = r"$\bad{$<b>"
    table = ICERM(
        Sample({odd: [1, 2, 3], "t": [odd, "a", "a"]}, [1, 0, 1]), [{"up": 1, "down": 1}, "fixed"]
    )
    graph = IAERM(Sample([odd], [1]), ermopt.Graph([(odd, "b")]))
    for problem, solver in (
        (table, "auto"),
        (graph, "auto"),
        (examples.fair_scores(), "auto"),
        (examples.fair_scores(), "hedge"),
    ):
        ax = plt.subplots()[1]
        assert plots.view_for(problem)(problem, solve(problem, solver), ax) is ax
        ax.figure.canvas.draw()
        plt.close()
    assert "&lt;b&gt;" in solve(table)._repr_html_()


@pytest.mark.parametrize("library", [pd, pl])
def test_a_model_sees_the_users_own_frame(library):
    data = {"zip": ["10", "20 ", "10", "20 "], "debt": [1, 3, 5, 9], "flag": [True] * 4}
    moves = {"zip": "withhold", "debt": {"up": 2.5}}
    problem = ICERM(Sample(library.DataFrame(data), [0, 1, 0, 1]), moves)

    def model(X):
        assert isinstance(X, library.DataFrame)
        assert X["flag"].to_numpy().dtype == bool
        return np.where((X["zip"].to_numpy() == "20 ") & (X["debt"].to_numpy() > 5), "yes", "no")

    found = ermopt.audit(problem, model, "yes")
    assert (found.gamers.tolist(), found.reports.row(0)) == ([1], {"zip": 20, "debt": 5.5})
    with pytest.raises(ermopt.InputError, match="set favourable"):
        ermopt.audit(problem, model)


def test_an_audit_follows_the_favourable_label_and_the_costs():
    fitted = ermopt.ICClassifier(LOANS.reporting, favourable=0, false_positive=4).fit(
        FRAME, 1 - LOANS.sample.y
    )
    figures = ermopt.audit(fitted.problem_, fitted).figures
    assert (figures["rows"], figures["can_game"]) == (600, 0)
    assert figures["best_ic_error"] > solve(LOANS).objective
    assert ermopt.audit(fitted.problem_, fitted.predict(FRAME), 0).figures == figures


def budgeted(X, norm):
    cards = Scorecards(1, budget=ermopt.Budget(3, norm, prices={"a": 1.5}))
    return IAERM(Sample(X, np.arange(len(X["a"])) % 2), {"a": "overstate", "b": "overstate"}, cards)


@pytest.mark.parametrize("norm", [1, 2, np.inf])
def test_an_audit_keeps_to_the_budget(norm):
    points = np.random.default_rng(0).integers(0, 12, (60, 2))
    problem = budgeted({"a": points[:, 0], "b": points[:, 1]}, norm)
    approved = points.sum(axis=1) >= 14
    steps = points[approved] - points[:, None]
    open_to = (steps >= 0).all(axis=2) & (np.linalg.norm(steps * [1.5, 1], norm, axis=2) <= 3)
    can_copy = np.flatnonzero(open_to.any(axis=1) & ~approved)
    assert ermopt.audit(problem, approved).gamers.tolist() == can_copy.tolist()
    probed = ermopt.audit(problem, lambda X: X["a"] + X["b"] >= 14)
    lies = np.column_stack([column.numbers for column in probed.reports])
    spent = np.linalg.norm((lies - points[probed.gamers]) * [1.5, 1], norm, axis=1)
    assert set(can_copy) <= set(probed.gamers)
    assert spent.max() <= 3 + 1e-9 and lies.sum(axis=1).min() >= 14


def test_a_budget_breaks_the_revelation_principle():
    problem = budgeted({"a": [0, 5], "b": [0, 5]}, 2)
    facts = ermopt.inspect(problem)
    assert (facts["transitive"], facts["revelation_principle"]) == (False, "fails")
    assert ermopt.inspect(replace(problem, hypotheses=Scorecards(1)))["transitive"]


def test_an_audit_calls_a_floor_a_floor_and_a_cost_a_cost():
    problem = ICERM(Sample({"x": [1, 2, 3, 4]}, [0, 1, 0, 1]), ["understate"], false_positive=3)
    lines = dict(ermopt.audit(problem, [0, 1, 1, 0]).lines())
    assert (lines["can game"], lines["cost"], lines["error share"]) == ("at least 1", "1", "0.5")
    assert dict(ermopt.audit(problem, [1, 0, 0, 0]).lines())["can game"] == "3"
    assert dict(ermopt.audit(problem, solve(problem).classifier).lines())["can game"] == "0"
