"""What rules decide, and advise, on rows that they were not fitted to."""

import itertools
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import ermopt
from cases import judged
from ermopt import IAERM, ICERM, FairERM, InputError, Sample, Scorecards, examples, explain, solve
from ermopt.formulations.classifiers.constant import Constant
from ermopt.formulations.classifiers.trees import Trees


def applicants(rows, seed):
    random = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "income": random.integers(0, 8, rows),
            "branch": random.choice([1, 2, 5], rows),
            "age": random.integers(0, 25, rows) + 0.5,
        }
    )
    return X, X.income - X.branch + X.age / 10 + random.logistic(size=rows) / 2 > 0


def moves(income="understate", **branch):
    return {"income": income, "branch": {"move": "fixed", **branch}, "age": "fixed"}


@pytest.mark.parametrize(
    "make",
    [
        lambda sample: solve(ICERM(sample, moves())).classifier,
        lambda sample: solve(ICERM(sample, moves()), extension="paper").classifier,
        lambda sample: solve(IAERM(sample, moves({"up": 1}))).classifier,
        lambda sample: solve(IAERM(sample, moves({"up": 1}), Scorecards(3))).classifier,
        lambda sample: ermopt.frontier(FairERM(sample, ermopt.Moves(moves()), gamma=1)).score,
    ],
)
@pytest.mark.parametrize(
    "unseen", [{"branch": 3}, {"branch": "typo"}, {"age": None}, {"branch": None, "age": None}]
)
def test_an_unseen_fixed_value_gets_the_worst_of_those_seen(make, unseen):
    (X, y), new = applicants(3000, 0), applicants(60, 1)[0]
    rule = make(Sample(X, y))
    every = itertools.product(*(X[name].unique() for name in unseen))
    worst = np.min(
        [rule.predict(new.assign(**dict(zip(unseen, v, strict=True)))) for v in every], 0
    )
    assert (rule.predict(new.assign(**unseen)) == worst).all()
    assert worst.min() < worst.max() or isinstance(rule, ermopt.Classifier)
    if isinstance(rule, ermopt.Classifier):
        people = new.assign(**unseen)
        assert rule.unseen(people).all() and not rule.unseen(new).any()
        assert (rule.predict(rule.report(people)) == rule.outcome(people)).all()


def test_categorical_says_which_numbers_are_codes():
    sample, new = Sample(*applicants(500, 0)), {"income": [7], "branch": [3], "age": [3.25]}
    for setting, unseen in (({}, True), ({"categorical": False}, False)):
        assert solve(ICERM(sample, moves(**setting))).classifier.unseen(new)[0] == unseen
    coded = moves(categorical=False) | {"age": {"move": "fixed", "categorical": True}}
    assert solve(ICERM(sample, coded)).classifier.unseen(new)[0]


@pytest.mark.parametrize("copies", [1, 3, 500])
def test_few_distinct_rows_are_enough_to_learn_from(copies):
    grade = np.repeat(np.arange(10), copies)[:, None]
    assert ermopt.ICClassifier().fit(grade, grade[:, 0] >= 3).score(grade, grade[:, 0] >= 3) == 1


@pytest.mark.parametrize("solver", ["hull", "highs", "hedge"])
@pytest.mark.parametrize(
    "problem", [examples.fair_loans(300).at(0.023), examples.fair_scores(300).at(0.038)]
)
def test_a_mixture_decides_by_a_rule_that_meets_gamma(problem, solver):
    solution, sample = solve(problem, solver), problem.sample
    mixture = solution.classifier

    def index(rule):
        return ermopt.generalized_entropy(sample.y, rule.predict(sample.X), 0, 5, 8)

    assert index(mixture) <= problem.gamma
    wrong = (mixture.predict(sample.X) != sample.y).mean()
    assert wrong == pytest.approx(solution.figures["best_single_found"])
    drawn = [index(mixture.draw(seed)) for seed in range(200)]
    assert np.mean(drawn) == pytest.approx(solution.figures["index"], rel=0.05)
    worst = replace(mixture, single=max(mixture.members, key=index))
    assert judged(problem, worst).holds == (index(worst) <= problem.gamma)


def test_a_mixture_with_no_such_rule_names_draw():
    problem = examples.fair_scores(300)
    mixture = replace(solve(problem).classifier, single=None)
    for call in (mixture.predict, mixture.outcome, lambda X: explain(mixture, X)):
        with pytest.raises(InputError, match="draw"):
            call(problem.sample.X)
    with pytest.raises(InputError, match="draw"):
        ermopt.audit(problem, mixture)
    assert mixture.draw(1).predict(problem.sample.X).any()


@pytest.mark.parametrize("rate", [0, 0.1, 0.35, 0.6, 1])
@pytest.mark.parametrize(
    "make",
    [
        lambda s: ermopt.generators.gaussian_table(1500, 3, 0.05, seed=s),
        lambda s: ermopt.generators.cyclic(1500, noise=0.05),
    ],
)
def test_a_score_is_cut_at_an_approval_rate_within_a_block(make, rate):
    sample, reporting = make(0)
    rule = ermopt.frontier(FairERM(sample, reporting, gamma=1)).score.rule(approval_rate=rate)
    assert rate - 0.02 <= rule.predict(sample.X).mean() <= rate
    assert rule.predict(make(1)[0].X).mean() == pytest.approx(rate, abs=0.06)
    assert judged(ICERM(sample, reporting), rule).holds


def test_holdout_and_audit_give_costs_and_shares():
    problem = ICERM(
        *ermopt.generators.gaussian_table(4000, 1, 1.5), false_positive=6, false_negative=3
    )
    solution, held = solve(problem), ermopt.holdout(problem)
    share = (solution.classifier.predict(problem.sample.X) != problem.sample.y).mean()
    for key, value in (("held_out_error", solution.objective), ("held_out_error_share", share)):
        assert held[key]["low"] < held[key]["value"] < held[key]["high"]
        assert held[key]["value"] == pytest.approx(value, rel=0.15)
    figures = ermopt.audit(problem, solution.classifier).figures
    for key in ("error", "error_once_gamed", "best_ic_error"):
        assert (figures[key], figures[f"{key}_share"]) == pytest.approx((solution.objective, share))


@pytest.mark.parametrize("step", [1, 0.05, 1234.5, 1e9 + 7, 1e-7 / 3])
@pytest.mark.parametrize("hypotheses", [ermopt.Free(), Scorecards(2)])
def test_advice_is_approved_as_printed_and_spells_no_record(step, hypotheses):
    random = np.random.default_rng(2)
    X = pd.DataFrame(random.integers(0, 500, (150, 2)) * step, columns=["a", "b"])
    y = np.minimum(X.a, 500 * step - X.b) + 20 * step * random.logistic(size=150) > 250 * step
    rule = solve(ICERM(Sample(X, y), ["understate", "overstate"], hypotheses)).classifier
    several = 0
    for row in np.flatnonzero(rule.predict(X) == 0)[:30]:
        reason = explain(rule, X, row)
        assert reason.improvements
        for _, line in reason.lines()[1:]:
            words = [part.split() for part in line.split(" and ")]
            typed = {name: value for name, _, value, *_ in words}
            assert rule.predict(X.iloc[[row]].assign(**typed))[0]
            if len(typed) == 2:
                several += 1
                assert not ((X.a == float(typed["a"])) & (X.b == float(typed["b"]))).any()
    assert several or isinstance(hypotheses, Scorecards)


@pytest.mark.parametrize("kind", [ICERM, lambda *given: IAERM(*given, ermopt.Free("observed"))])
def test_a_reason_quotes_nobody(kind):
    X = {"income": [91731, 48211, 77003, 12007], "debt": [30119, 5003, 1009, 40009]}
    rule = solve(kind(Sample(X, [0, 1, 1, 0]), ["understate", "overstate"])).classifier
    for income, debt in ((50_000, 35_000), (10_000, 35_000), (99_000, 10)):
        said = str(explain(rule, {"income": income, "debt": debt}))
        assert not any(str(a) in said and str(b) in said for a, b in zip(*X.values(), strict=True))


def test_a_name_cannot_drive_the_terminal():
    sample = Sample({"\x1b[2J": [1, 2]}, [0, 1])
    for problem in (IAERM(sample, ["fixed"], Scorecards(1)), FairERM(sample, gamma=1)):
        rule = solve(problem).classifier
        assert "\x1b" not in f"{rule} {rule!r} {explain(rule, sample.X)!r}"


def weakest_link(seed):
    """Rows that are good only if both amounts are, so that often neither helps alone."""
    random = np.random.default_rng(seed)
    X = pd.DataFrame(random.integers(0, 10, (120, 3)), columns=["a", "b", "noise"])
    return X.assign(noise=X.noise % 2), np.minimum(X.a, X.b) > 4


BOTH = {"a": "understate", "b": "understate", "noise": "fixed"}
REFUSERS = {
    "exact": lambda s: solve(ICERM(s, BOTH)),
    "paper": lambda s: solve(ICERM(s, BOTH), extension="paper"),
    "listed": lambda s: solve(IAERM(s, BOTH | {"a": {"up": 1}})),
    "scorecard": lambda s: solve(ICERM(s, BOTH, Scorecards(2))),
    "mixture": lambda s: solve(FairERM(s, ermopt.Moves(BOTH), gamma=1)),
    **{m: lambda s, m=m: ermopt.fit(ICERM(s, BOTH), m) for m in ("linear", "additive", "trees")},
}


@pytest.mark.parametrize("name", REFUSERS)
def test_each_refusal_names_a_column_whoever_else_is_in_the_table(name):
    rule = REFUSERS[name](Sample(*weakest_link(0))).classifier
    new = pd.concat([weakest_link(1)[0], weakest_link(2)[0][:10].assign(noise=7)])
    first = rule.reasons(new, 1).to_dict()["reason_1"]
    assert [reason in rule.columns for reason in first] == (rule.predict(new) == 0).tolist()
    assert [rule.reasons(new[k : k + 1], 1).row(0)["reason_1"] for k in range(8)] == first[:8]
    poor = rule.reasons({"a": [0], "b": [0], "noise": [0]}, 2).row(0)
    assert set(poor.values()) & {"a", "b"}


def test_trees_that_no_single_column_can_raise_name_those_that_hold_a_row_back():
    rule = REFUSERS["trees"](Sample(*weakest_link(0))).classifier
    # The trees take the fixed column first. This one gives 9 if both a and b are high.
    both = Trees(
        *map(np.array, ([0], [1, -1, 2, -1, -1], [4.5, 0, 4.5, 0, 9], [1, 0, 3, 0, 0])),
        np.array([2, 0, 4, 0, 0]),
    )
    rule = replace(rule, trees=both, cutoff=0.5)
    assert rule.reasons({"a": [0], "b": [0], "noise": [0]}, 1).row(0) == {"reason_1": "a"}


def test_an_exact_rule_on_too_few_rows_for_trees_gives_reasons():
    sample = Sample({"a": [1, 9, 9], "b": [9, 1, 9]}, [0, 0, 1])
    rule = solve(ICERM(sample, ["understate"] * 2)).classifier
    assert rule.reasons(sample.X, 2).to_dict() == {
        "reason_1": ["a", "b", None],
        "reason_2": [None] * 3,
    }


def test_a_rule_that_refuses_everyone_says_so():
    sample = Sample({"a": [1, 2, 3], "b": [3, 1, 2]}, [0, 0, 0])
    for rule in (solve(ICERM(sample, ["understate"] * 2)).classifier, Constant(False)):
        assert set(rule.reasons(sample.X, 1).to_dict()["reason_1"]) == {"the rule refuses everyone"}
