"""Tiers and amounts: forged answers, new rows, and what must be refused."""

from dataclasses import replace

import numpy as np
import pytest
from graded import SHAPES, Case, gaussian, tier_costs

import ermopt
from ermopt import AmountERM, Answer, InputError, TierERM, TierShare
from ermopt.formulations.certificates.amount_flow import AmountFlow
from ermopt.formulations.certificates.duals import EqualRows
from ermopt.formulations.certificates.stacked import StackedProof
from ermopt.formulations.certificates.verification import conclude
from ermopt.formulations.classifiers.isotonic import IsotonicRule
from ermopt.formulations.problems.exhaustive import Exhaustive
from ermopt.instances.reporting.order import Flow

X, Y, MOVES = gaussian(60, 2)
PROBLEMS = {
    "squared": AmountERM(X, Y, MOVES),
    "quantile": AmountERM(X, Y, MOVES, loss=0.3),
    "tiers": TierERM(X, tier_costs(Y) - 1, MOVES),
}
each_problem = pytest.mark.parametrize("problem", PROBLEMS.values(), ids=PROBLEMS)


def failed(problem, solution):
    return {check.id for check in ermopt.verify(problem, solution).failed}


def with_flow(solution, change):
    proof = solution.certificate
    if isinstance(proof, StackedProof):
        return StackedProof(replace(proof.proof, flow=change(proof.proof.flow)))
    return replace(proof, flow=change(proof.flow))


@each_problem
def test_a_forged_flow_fails(problem):
    solution = ermopt.solve(problem)
    for change, check in (
        (lambda f: Flow(f.heads, f.tails, f.amounts), "flow.valid"),
        (lambda f: f._replace(amounts=-f.amounts), "flow.valid"),
        (lambda f: f._replace(amounts=0 * f.amounts + 2**62), "flow.valid"),
        (lambda f: f._replace(amounts=f.amounts // 2), "stated.status"),
        (lambda f: f._replace(tails=f.tails + 10**6), "answer.fits"),
    ):
        assert check in failed(problem, replace(solution, certificate=with_flow(solution, change)))


@each_problem
def test_a_forged_claim_or_rule_fails(problem):
    solution = ermopt.solve(problem)
    rule = solution.classifier
    assert not failed(problem, solution)
    assert "stated.objective" in failed(problem, replace(solution, objective=-5.0))
    assert failed(problem, replace(solution, certificate=None))
    for other in (EqualRows(), Exhaustive(), ermopt.FlowCertificate(Flow.joined())):
        assert failed(problem, replace(solution, certificate=other))

    # Each row's own best outcome would cost less, but whoever can reach a row gets as much.
    greedy = replace(rule, values=problem.loss.ideal)
    assert conclude(problem.for_checker(), Answer(greedy)).objective > solution.objective

    class Peeking(IsotonicRule):
        def levels(self, table, truthful=True):
            return problem.loss.ideal

    other_moves = AmountERM(X, Y, ["understate", "overstate"]).relation
    for forged in (
        Peeking(rule.encoding, rule.scale, rule.points, rule.values, None),
        replace(rule, encoding=other_moves),
        replace(rule, scale=replace(rule.scale, greatest=rule.scale.greatest + 1)),
        ermopt.Constant(True),
    ):
        assert failed(problem, replace(solution, classifier=forged))


def test_a_rule_that_a_lie_beats_on_a_graph_fails():
    graph = ermopt.Graph([("u", "v"), ("v", "w")])
    problem = AmountERM({"node": ["u", "w"]}, [0, 4], graph)
    solution = ermopt.solve(problem)
    assert solution.objective == 4
    forged = replace(solution.classifier, values=np.array([0.0, 0, 4]))
    assert "rule.ic" in failed(problem, replace(solution, classifier=forged, objective=0.0))


def test_a_rule_that_breaks_a_limit_fails():
    capped = TierERM(X, tier_costs(Y) - 1, MOVES, constraints=[TierShare(1, at_most=0.1)])
    unlimited = replace(ermopt.solve(PROBLEMS["tiers"]), source=capped)
    assert "constraint.0" in failed(capped, unlimited)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("loss", ["squared", 0.3])
def test_no_flow_proves_more_than_the_optimum(shape, loss):
    for seed in range(4):
        case = Case(shape, seed)
        y = case.random.choice([-2.5, 0, 1, 7.1], 6)
        problem, optimum = case.amounts(y, loss).for_checker(), case.least_loss(y, loss)
        honest = ermopt.solve(problem).certificate
        for _ in range(60):
            more = Flow(*case.random.integers(0, 6, (2, 1)), 2 ** case.random.integers(0, 62, 1))
            unit = honest.unit * case.random.choice([1, 1, 0.9, 1.1, 1e-9, 1e12, 1e250, 0, -1])
            with np.errstate(all="ignore"):
                found = AmountFlow(Flow.joined(honest.flow, more), unit).check(problem)
            assert not found.holds or found.value <= optimum + 1e-12


def test_the_fingerprint_covers_all_that_was_given():
    costs = tier_costs(Y)
    problems = [
        *PROBLEMS.values(),
        AmountERM(X, Y + 1, MOVES),
        AmountERM(X, Y, MOVES, np.arange(60) + 1),
        AmountERM(X, Y, MOVES, loss=0.5),
        AmountERM(X, Y, MOVES, loss="absolute"),
        AmountERM(X, Y, MOVES, incentives="aware"),
        TierERM(X, costs, MOVES),
        TierERM(X, costs, MOVES, tiers=list("abcd")),
        TierERM(X, costs, MOVES, constraints=[TierShare(1, at_most=0.5)]),
        TierERM(X, costs, MOVES, constraints=[TierShare(2, at_most=0.5)]),
    ]
    assert len({problem.fingerprint for problem in problems}) == len(problems)


def people(rows, seed):
    random = np.random.default_rng(seed)
    table = {name: random.normal(size=rows).round(1) for name in ("income", "debt", "extra")}
    y = table["income"] - table["debt"] + random.normal(size=rows)
    for values in table.values():
        values[random.random(rows) < 0.1] = np.nan
    return table | {"region": random.choice(["n", "s", "new"][: 2 + seed], rows)}, y


@pytest.mark.parametrize("tiered", [False, True])
@pytest.mark.parametrize("make", [ermopt.solve, ermopt.fit])
def test_no_lie_pays_on_new_rows(tiered, make, tmp_path):
    moves = {"income": {"move": "understate", "required": True}, "debt": "overstate"}
    moves |= {"extra": "withhold", "region": "fixed"}
    table, y = people(300, 0)
    problem = TierERM(table, tier_costs(y), moves) if tiered else AmountERM(table, y, moves)
    solution = make(problem)
    ermopt.save(solution, tmp_path / "rule.json")
    loaded = ermopt.load_solution(tmp_path / "rule.json")
    assert ermopt.verify(problem, loaded)

    rule, random = loaded.classifier, np.random.default_rng(2)
    new = {name: np.append(values, table[name]) for name, values in people(700, 1)[0].items()}
    truthful = rule.predict(new)
    np.testing.assert_array_equal(truthful, solution.classifier.predict(new))
    assert len(set(truthful)) > 2
    assert (truthful[np.isnan(new["income"])] == (0 if tiered else y.min())).all()
    for _ in range(5):
        steps = random.choice([0, 0, 0.05, 0.1, 1, np.nan], (2, 1000))
        lies = {"income": new["income"] - steps[0], "debt": new["debt"] + steps[1]}
        lies["extra"] = new["extra"] + random.choice([0, np.nan], 1000)
        assert (rule.predict(new | lies) <= truthful).all()
    unseen, north, south = (rule.predict(new | {"region": [r] * 1000}) for r in ("new", "n", "s"))
    assert (unseen <= np.minimum(north, south) + 1e-12).all()


def test_new_rows_lie_between_their_neighbours():
    rule = ermopt.solve(PROBLEMS["squared"]).classifier
    new, fitted = gaussian(300, 2, seed=1)[0], rule.predict(X)
    lowest = np.where((new[:, None] >= X).all(axis=2), fitted, Y.min()).max(axis=1)
    highest = np.where((new[:, None] <= X).all(axis=2), fitted, Y.max()).min(axis=1)
    np.testing.assert_array_equal(rule.unfilled().predict(new), lowest)
    given = rule.predict(new)
    assert ((lowest <= given) & (given <= highest)).all()
    assert (given > lowest).any()


def test_an_aware_rule_expects_each_best_report():
    moves = {"x": {"up": 1, "better": "higher"}}
    problem = AmountERM({"x": [1, 2, 3]}, [10, 20, 30], moves, incentives="aware")
    solution = ermopt.solve(problem, extension="paper")
    rule = solution.classifier
    assert solution.objective == 0
    assert rule.outcome({"x": [1, 2, 3]}).tolist() == [10, 20, 30]
    assert rule.predict({"x": [1, 2, 3]}).tolist() == [10, 10, 20]
    assert rule.report({"x": [1, 2, 3]}).to_dict() == {"x": [1, 3, 4]}
    assert solution.if_nobody_lies == {"loss": pytest.approx(200 / 3)}
    with pytest.raises(InputError, match="needs a direction"):
        AmountERM({"x": [1, 2]}, [1, 2], {"x": {"up": 1}}, incentives="aware")


@each_problem
def test_features_for_yes_and_no_refuse_in_words(problem, tmp_path):
    solution = ermopt.solve(problem)
    rule, yes_or_no = solution.classifier, ermopt.ICERM(ermopt.Sample(X, Y > 0), MOVES)
    for feature in (
        lambda: ermopt.audit(problem, Y > 0),
        lambda: ermopt.frontier(problem),
        lambda: ermopt.holdout(problem),
        lambda: ermopt.inspect(problem),
        lambda: ermopt.plain_erm(problem),
        lambda: ermopt.report(problem, solution, tmp_path / "report.html"),
        lambda: ermopt.plots.region(problem, solution),
        lambda: ermopt.Closure.of(problem),
        lambda: ermopt.explain(rule, X, 0),
        lambda: rule.reasons(X),
        lambda: ermopt.check_rule(yes_or_no, rule),
        lambda: ermopt.evaluate(yes_or_no, rule),
        lambda: ermopt.audit(yes_or_no, rule),
        lambda: ermopt.evaluate(problem, ermopt.Constant(True)),
    ):
        with pytest.raises(InputError, match=r"tiers|amounts"):
            feature()
    for solver in ("matching", "columns", "enumerate", "hull"):
        with pytest.raises(InputError, match="cannot take this problem"):
            ermopt.solve(problem, solver)


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: AmountERM([1, 2], [1, None], ["understate"]), "is no amount"),
        (lambda: AmountERM([1, 2], [1, 1e99], ["understate"]), "larger units"),
        (lambda: AmountERM([1, 2], [1], ["understate"]), "match them"),
        (lambda: AmountERM([1, 2], [1, 2], ["understate"], loss=1), "loss is 1"),
        (lambda: AmountERM([1, 2], [1, 2], ["understate"], incentives="ia"), "incentives is"),
        (lambda: TierERM([1, 2], [1, 2], ["understate"]), "two tiers or more"),
        (lambda: TierERM([1, 2], np.ones((2, 2)), ["understate"]), "costs each row the same"),
        (lambda: TierERM([1, 2], np.eye(2), ["understate"], tiers="ab"), "different names"),
        (lambda: TierERM([1, 2], np.eye(2), ["understate"], tiers=["a", "a"]), "different names"),
        (lambda: TierERM(X, tier_costs(Y), MOVES, constraints=[TierShare(0, at_most=1)]), "above"),
        (
            lambda: TierERM(X, tier_costs(Y), MOVES, constraints=[ermopt.BadRate(at_most=0.1)]),
            "list of TierShare",
        ),
        (
            lambda: ermopt.ICERM(
                ermopt.Sample(X, Y > 0), MOVES, constraints=[TierShare(1, at_most=0.5)]
            ),
            "is for TierERM",
        ),
    ],
)
def test_bad_input_is_refused(make, words):
    with pytest.raises(InputError, match=words):
        make()
