"""The checker holds a rule to the problem's own budget, prices and columns."""

import json
from dataclasses import replace
from functools import cache
from math import inf

import numpy as np
import pytest

import ermopt
from ermopt import IAERM, ICERM, Answer, Budget, InputError, Moves, Sample, fit, solve, verify
from ermopt.formulations.certificates.duals import PairDuals
from ermopt.formulations.certificates.verification import conclude
from ermopt.formulations.classifiers.linear import LinearRule
from ermopt.formulations.classifiers.score import ScoreRule
from ermopt.formulations.classifiers.terms import Line, Term
from ermopt.formulations.stored.schema import Malformed

RANDOM = np.random.default_rng(0)
A, B, C = RANDOM.normal(size=(3, 60)).round(3)
Y = A + B + C + RANDOM.logistic(size=60) > 0
X = {"a": A, "b": B, "c": C, "purse": RANDOM.random(60), "leak": 9.0 * Y}
SAMPLE = Sample(X, Y)
MOVES = {"a": {"up": inf, "better": "higher"}, "b": {"down": 1, "up": 1}, "c": "fixed"}
BUDGET = Budget({"column": "purse"}, 2, {"a": 2})
COSTLY = IAERM(SAMPLE, Moves(MOVES, BUDGET))
TWO = Moves({"b": MOVES["b"], "c": {"up": 1}}, BUDGET.on(["b"]))
OBSERVED = IAERM(SAMPLE, TWO, ermopt.Free("observed"))
CARDS = IAERM(SAMPLE, TWO, ermopt.Scorecards(1))
OTHERS = [
    Budget(0.01, 2),
    Budget(1, 2),
    Budget({"column": "leak"}, 2),
    Budget({"column": "purse"}, 1),
    Budget({"column": "purse"}, 2, {"b": 50}),
]


@cache
def rule():
    return fit(COSTLY).classifier


def failed(problem, forged, certificate=None):
    """Verify a solution whose every figure is true of a rule."""
    solution = conclude(problem.for_checker(), Answer(forged, certificate))
    return [check.id for check in verify(problem, solution).failed]


def with_term(place, term):
    return replace(rule(), terms=(*rule().terms[:place], term, *rule().terms[place + 1 :]))


def test_the_rule_saves_verifies_and_holds_no_record(tmp_path):
    ermopt.save(fit(COSTLY), tmp_path / "s.json")
    loaded = ermopt.load_solution(tmp_path / "s.json")
    assert verify(COSTLY, loaded) and not loaded.classifier.holds_records
    assert (loaded.classifier.cost_of_approval(X) == rule().cost_of_approval(X)).all()
    text = (tmp_path / "s.json").read_text()
    assert not any(repr(amount) in text for amount in X["purse"].tolist())
    assert len(loaded.classifier.encoding.features[2].seen) == 2


@pytest.mark.parametrize("budget", OTHERS, ids=repr)
def test_no_rule_can_bring_its_own_budget(budget):
    assert failed(COSTLY, rule()) == []
    prices = dict(zip(budget.columns, budget.prices, strict=True)) | {"a": 2}
    amount = {"column": budget.per_person} if budget.per_person else budget.amount
    encoding = rule().encoding.with_budget(Budget(amount, budget.norm, prices))
    assert failed(COSTLY, replace(rule(), encoding=encoding)) == ["rule.moves"]
    listed = solve(OBSERVED).classifier
    forged = replace(listed, relation=listed.relation.with_budget(budget))
    assert failed(OBSERVED, forged) == ["rule.moves"]
    assert failed(CARDS, replace(solve(CARDS).classifier, budget=budget)) == ["rule.class"]
    assert IAERM(SAMPLE, Moves(TWO, budget)).fingerprint != IAERM(SAMPLE, TWO).fingerprint


def test_a_rule_cannot_drop_a_budget_or_add_one():
    listed = solve(OBSERVED).classifier
    forged = replace(listed, relation=listed.relation.with_budget(None))
    assert failed(OBSERVED, forged) == ["rule.moves"]
    card = solve(CARDS).classifier
    assert failed(CARDS, card.under(card.relation)) == ["rule.class"]
    assert failed(IAERM(SAMPLE, MOVES), rule()) == ["rule.moves"]
    assert failed(ICERM(SAMPLE, COSTLY.reporting), rule()) == ["rule.ic"]
    cards = replace(COSTLY, hypotheses=ermopt.Scorecards(1))
    assert failed(cards, rule()) == ["rule.class"]


def test_a_rule_cannot_bring_its_own_columns_or_moves():
    peeking = fit(IAERM(SAMPLE, Moves(MOVES | {"leak": "fixed"}, BUDGET))).classifier
    assert failed(COSTLY, peeking) == ["rule.columns"]
    pinned = fit(IAERM(SAMPLE, Moves(MOVES | {"b": "withhold"}, BUDGET))).classifier
    assert failed(COSTLY, pinned) == ["rule.moves"]


def test_a_subclass_and_a_favoured_unseen_value_are_not_recognised():
    class Peeking(LinearRule):
        def _outcome(self, table):
            return table["leak"].numeric() > 0

    assert failed(COSTLY, Peeking(**{k: vars(rule())[k] for k in rule().__match_args__})) == [
        "rule.class"
    ]
    assert failed(COSTLY, with_term(2, replace(rule().terms[2], blank=50.0))) == ["rule.class"]


def test_a_blank_that_pays_is_taken():
    generous = with_term(1, replace(rule().terms[1], blank=50.0))
    assert generous.outcome(X).all() and not generous.cost_of_approval(X).any()
    assert generous.predict(generous.report(X)).all()


def test_a_rule_whose_best_reports_would_be_wrong_cannot_be_made():
    line = rule().terms[0]
    fields = {name: vars(rule())[name] for name in rule().__match_args__}
    bare = replace(rule().encoding.closure(), budget=None)
    for forge in [
        lambda: with_term(1, Term(np.array([0.0]), np.array([5.0, 0.0]), 0.0)),
        lambda: with_term(0, replace(line, slope=-line.slope)),
        lambda: with_term(0, replace(line, heights=np.ones(1))),
        lambda: with_term(2, Line.through(rule().terms[2])),
        lambda: replace(rule(), encoding=rule().encoding.with_budget(None)),
        lambda: ScoreRule(**fields),
        lambda: ScoreRule(**fields | {"encoding": bare}),
        lambda: replace(solve(CARDS).classifier, relation=CARDS.relation),
    ]:
        with pytest.raises(Malformed):
            forge()


@pytest.mark.parametrize(
    "change", [{"amount": 5}, {"columns": ["nowhere"]}, {"prices": [-1]}, {"norm": 3}]
)
def test_a_file_with_an_impossible_budget_is_refused(change, tmp_path):
    ermopt.save(fit(COSTLY), path := tmp_path / "s.json")

    def edited(tree):
        return tree | change if tree.get("type") == "budget" else tree

    path.write_text(json.dumps(json.loads(path.read_text(), object_hook=edited)))
    with pytest.raises(InputError, match="budget"):
        ermopt.load_solution(path)


def test_no_bound_is_taken_from_the_problem_without_the_budget():
    free = IAERM(Sample({"x": [1, 2]}, [1, 0]), [{"down": 5, "up": 5}])
    costly = IAERM(free.sample, Moves(free.reporting, Budget(0.1)))
    duals = solve(IAERM(free.sample, [{"down": inf, "up": inf}]))
    honest = fit(costly)
    assert honest.objective == 0 and duals.bound == 0.5
    for certificate in (duals.certificate, PairDuals(*np.array([[0], [1], [1]]), 1)):
        forged = replace(honest, certificate=certificate, bound=0.5, checked_bound=0.5)
        assert {c.id for c in verify(costly, forged).failed} & {"certificate.kind", "answer.fits"}
