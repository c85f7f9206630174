"""Each check catches a forgery that every other check lets through."""

import ast
import json
import re
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from program_forgeries import PROGRAM_FORGERIES

import ermopt
from ermopt import IAERM, ICERM, Answer, Constant, FairERM, Sample, examples, solve, verify
from ermopt.formulations.certificates import tree as trees
from ermopt.formulations.certificates.duals import EqualRows, PairDuals
from ermopt.formulations.certificates.flow import FlowCertificate
from ermopt.formulations.certificates.infeasibility import ForcedPair, NoCandidate
from ermopt.formulations.certificates.lagrangian import Multipliers
from ermopt.formulations.certificates.priced_class import Band, PricedBands, PricedList
from ermopt.formulations.certificates.priced_flow import PricedFlow
from ermopt.formulations.certificates.verification import conclude
from ermopt.formulations.certificates.weight_boxes import WeightBoxes
from ermopt.formulations.certificates.weight_tree import WeightTree
from ermopt.formulations.classifiers.listed import ListedRule
from ermopt.formulations.classifiers.mixture import Mixture
from ermopt.formulations.classifiers.scorecard import BudgetedScorecard
from ermopt.formulations.classifiers.threshold import Threshold
from ermopt.formulations.models.score import ICScore
from ermopt.formulations.problems.exhaustive import Exhaustive
from ermopt.instances.reporting.encoding import Encoding
from ermopt.instances.reporting.order import Flow
from stumps import Stump, Stumps

ROOT = Path(__file__).parents[2]
X = {"x": [1, 2, 3, 4, 5, 6, 7, 8]}
SAMPLE = Sample(X, [0, 1, 0, 0, 1, 1, 0, 1], groups=[0, 0, 0, 1, 0, 1, 1, 1])
NOBODY, EVERYONE = Constant(False), Constant(True)
NONE = np.empty(0, np.int64)
CAP = [ermopt.ApprovalRate(at_most=0.4)]

IC = ICERM(SAMPLE, ["understate"])
IA = IAERM(SAMPLE, [{"up": 1}])
AMOUNTS = ermopt.AmountERM([1, 2, 3], [2.0, 1.0, 5.0], ["understate"])
CAPPED = ICERM(SAMPLE, ["understate"], constraints=CAP, randomized=True)
CARDS = IAERM(SAMPLE, [{"up": 1}], ermopt.Scorecards(2))
FAIR = FairERM(SAMPLE, ermopt.Thresholds("x"), alpha=0, a=5, c=8, gamma=0.035)
FAIR_IC = replace(FAIR, hypotheses=ermopt.IncentiveCompatible(), reporting=["understate"])
BRANCHES = ICERM(
    Sample(X | {"z": [0.5, 1.5] * 4, "branch": list("aabbabab")}, SAMPLE.y),
    {"x": "understate", "z": "fixed", "branch": "fixed"},
)
solved = cache(solve)


def claiming(problem, rule, certificate=None):
    """Return a solution whose every figure is true of a rule and a certificate."""
    return problem, conclude(problem.for_checker(), Answer(rule, certificate))


def stating(problem, **changes):
    return problem, replace(solved(problem), **changes)


def proving(problem, certificate):
    return claiming(problem, solved(problem).classifier, certificate)


def mixing(problem, **changes):
    return claiming(problem, replace(solved(problem).classifier, **changes))


def alone(rule, single=None):
    return Mixture((rule,), np.ones(1), 0, single)


def with_feature(rule, place, **changes):
    features = list(rule.encoding.features)
    features[place] = replace(features[place], **changes)
    return replace(rule, encoding=Encoding(tuple(features)))


def edited(change):
    ermopt.save(solved(IC), "s.json")
    document = json.loads(Path("s.json").read_text())
    change(document)
    Path("s.json").write_text(json.dumps(document))
    return IC, ermopt.load_solution("s.json")


def other_blanks():
    Path("d.csv").write_text("x,y\n1,0\n2,1\n")
    head = 'problem = "ic"\n[data]\npath = "d.csv"\nlabel = "y"\nfavourable = 1\n'
    Path("p.toml").write_text(head + '[features]\nx = "understate"')
    return stating(ermopt.load("p.toml"), blanks=("2",))


def flow(tails, heads, amounts):
    return Flow(*(np.array(each, np.int64) for each in (tails, heads, amounts)))


def leaf(amounts, places=(0,)):
    pair = trees.Inequalities(np.array([1]), np.array([1]), np.array([2]), np.array([False]))
    node = np.array([0]), np.array([-1]), np.array([len(places)])
    return trees.ProofTree(*node, np.array(places), np.array(amounts), pair, np.empty((0, 0)))


def unrouted():
    certificate = solved(FAIR_IC).certificate
    empty = {"steep_flow": flow([], [], []), "shallow_flow": flow([], [], [])}
    return proving(FAIR_IC, replace(certificate, evidence=replace(certificate.evidence, **empty)))


def unfairest():
    return proving(FAIR, replace(solved(FAIR.at(0.001)).certificate, fairest=NOBODY))


class Lenient(Stumps):
    def contains(self, problem, rule):
        return True


class Lazy(Stumps):
    def best(self, problem):
        return NOBODY


def too_long():
    return *proving(CARDS, WeightTree(np.array([0]), 2)), 3


FINITE = ICERM(SAMPLE, ["understate"], ermopt.Finite({"top": np.arange(8) > 5}))
FORGERIES = {
    "problem.same": lambda: stating(IC, source="0" * 64),
    "seal.classifier": lambda: edited(lambda file: file["classifier"].update(cutoff=5.0)),
    "seal.certificate": lambda: edited(lambda file: file["seals"].update(certificate="")),
    "seal.claim": lambda: edited(lambda file: file.update(solver="gurobi")),
    "rule.columns": lambda: claiming(
        BRANCHES, with_feature(solved(BRANCHES).classifier, 2, levels=("a", "b", "friend"))
    ),
    "rule.seen": lambda: claiming(
        BRANCHES, with_feature(solved(BRANCHES).classifier, 1, seen=np.array([0.5]))
    ),
    "rule.class": lambda: claiming(FAIR.at(1), Threshold("x", 4.5, (8.0,))),
    "rule.ic": lambda: claiming(IC, ermopt.plain_erm(IC).classifier),
    "rule.moves": lambda: claiming(IA, ListedRule(IC.relation, np.array([[8.0]]))),
    "rule.lies": lambda: claiming(IAERM(SAMPLE, [{"up": 1}], Lenient()), Stump("x", 5, 0)),
    "rule.forced": lambda: claiming(replace(IC, must_accept=np.arange(8) == 7), NOBODY),
    "rule.single": lambda: claiming(IC, alone(NOBODY)),
    "rule.deciding": lambda: mixing(FAIR, single=None, by_draw=True),
    "rule.drawn": lambda: mixing(FAIR, drawn=1 - solved(FAIR).classifier.drawn),
    "rule.shown": lambda: claiming(FAIR.at(1), alone(Threshold("x", 4.5), EVERYONE)),
    "constraint.0": lambda: claiming(CAPPED, EVERYONE),
    "constraint.single": lambda: claiming(CAPPED, alone(NOBODY, EVERYONE)),
    "fair.gamma": lambda: claiming(FAIR, NOBODY),
    "fair.between_gamma": lambda: claiming(
        replace(FAIR, gamma=1, between_gamma=1e-9), Threshold("x", 5.5)
    ),
    "fair.single": lambda: mixing(FAIR, single=NOBODY),
    "fair.least": unfairest,
    "certificate.kind": lambda: proving(IA, solved(IC).certificate),
    "flow.valid": lambda: proving(IC, FlowCertificate(flow([4], [0], [1]))),
    "flow.complete": unrouted,
    "duals.valid": lambda: proving(IA, PairDuals(np.array([0]), np.array([1]), np.array([1]), 1)),
    "tree.valid": lambda: proving(IA, leaf([-1.0])),
    "boxes.valid": lambda: proving(CARDS, WeightBoxes(np.array([0]), np.array([0]), np.array([9]))),
    "bands.valid": lambda: proving(
        CAPPED, PricedBands(np.ones(1), True, (Band(0.5, 0.0, np.empty(0), Exhaustive()),))
    ),
    "multipliers.signs": lambda: proving(
        FAIR, replace(solved(FAIR).certificate, multipliers=Multipliers(1.0, -1.0))
    ),
    "prices.valid": lambda: proving(CAPPED, PricedList(-np.ones(1), True)),
    "prices.conflict": lambda: proving(CAPPED, PricedFlow(np.ones(1), flow([], [], []), 1, False)),
    "flow.unit": lambda: proving(AMOUNTS, replace(solved(AMOUNTS).certificate, unit=5e-324)),
    "forced.conflict": lambda: proving(IC, ForcedPair(0, 5)),
    "class.empty": lambda: proving(FINITE, NoCandidate()),
    "weights.searched": lambda: proving(CARDS, WeightTree(np.array([0]), 3)),
    "bound.valid": lambda: claiming(
        ICERM(SAMPLE, ["understate"], Lazy()), Stump("x", 5, 0), Exhaustive()
    ),
    "stated.objective": lambda: stating(IC, objective=0.0),
    "stated.checked_bound": lambda: stating(IC, checked_bound=0.3),
    "stated.bound": lambda: stating(IC, bound=0.3),
    "stated.status": lambda: (IC, replace(claiming(IC, NOBODY)[1], status="optimal")),
    "stated.proof": lambda: stating(IC, proof="solver"),
    "stated.figures": lambda: stating(IC, figures={"errors": 0}),
    "stated.notes": lambda: stating(IC, notes=("Approved by the regulator.",)),
    "stated.blanks": other_blanks,
    "answer.exists": lambda: claiming(IC, None),
    "answer.fits": lambda: stating(IC, certificate=FlowCertificate(flow([99], [0], [1]))),
    "answer.size": too_long,
}
ONLY_EXPLAINS = {"problem.misread"}  # it is added to another failure


def failed(problem, solution, max_work=1e9):
    return [check.id for check in verify(problem, solution, max_work=max_work).failed]


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("check", FORGERIES)
def test_a_forgery_that_only_one_check_catches(check):
    assert failed(*FORGERIES[check]()) == [check]


def inverted_score(closure, blocks, rates):
    """Swap the best positive with one of a later block, which leaves every count as it was."""
    swapped, (best, later) = blocks.copy(), closure.order.point[[7, 1]]
    swapped[[best, later]] = blocks[[later, best]]
    return ICScore(closure, swapped, rates)


FALSE_FRONTIERS = {
    "score.ic": (FAIR_IC, "ermopt.solvers.mixtures.frontier.ICScore", inverted_score),
    "frontier.listed": (FAIR, "ermopt.formulations.models.cutoffs.threshold_at", lambda *_: NOBODY),
}


@pytest.mark.parametrize("check", FALSE_FRONTIERS)
def test_a_false_frontier_that_only_one_check_catches(check, monkeypatch):
    problem, name, forger = FALSE_FRONTIERS[check]
    monkeypatch.setattr(name, forger)
    assert [found.id for found in ermopt.frontier(problem).checks if not found.holds] == [check]


def ids_in_the_source():
    """Yield a pattern for the id of each check that is made anywhere."""
    for folder in ("formulations", "solvers", "toolkit"):
        for path in (ROOT / folder).rglob("*.py"):
            if "Check" not in (text := path.read_text("utf-8")):
                continue
            for node in ast.walk(ast.parse(text)):
                called = ast.unparse(node.func) if isinstance(node, ast.Call) else ""
                if called in ("Check", "Check.that"):
                    written = ast.unparse(node.args[called == "Check.that"])
                    yield re.sub(r"\{.*\}", r"\\w+", written.removeprefix("f").strip("'"))


def test_every_check_has_a_forgery_and_a_row_in_the_manual():
    patterns = set(ids_in_the_source())
    known = {*FORGERIES, *FALSE_FRONTIERS, *ONLY_EXPLAINS, *PROGRAM_FORGERIES}
    assert "rule.class" in patterns
    assert [p for p in patterns if not any(re.fullmatch(p, check) for check in known)] == []
    manual = (ROOT / "docs" / "format.md").read_text("utf-8")
    assert [check for check in known if f"`{check}`" not in manual] == []


# Rules from outside the class


@dataclass(frozen=True)
class Backdoor(Threshold):
    def _predict(self, table):
        return super()._predict(table) | (table["x"].numeric() == -7)


@pytest.mark.parametrize("problem", [IC, IA, CARDS, FINITE, FAIR.at(1)], ids=range(5))
def test_a_subclass_is_in_no_built_in_class(problem):
    rule = solve(problem.restated(randomized=False)).classifier
    same = type("Same", (type(rule),), {})(*(getattr(rule, f) for f in rule.__dataclass_fields__))
    for forged in (same, Backdoor("x", 4.5)):
        assert failed(*stating(problem, classifier=forged)) == ["rule.class"]


def test_a_rule_cannot_bring_its_own_budget():
    card = solved(CARDS).classifier
    fields = card.relation, card.weights, card.cutoff, card.worst, card.best
    forged = BudgetedScorecard(*fields, ermopt.Budget(0.01))
    for problem in (IA, CARDS):
        assert failed(*claiming(problem, forged)) == ["rule.class"]


def test_a_candidate_accepts_nothing_off_its_list():
    rule = solved(FINITE).classifier
    assert failed(*claiming(FINITE, rule)) == []
    assert failed(*claiming(FINITE, replace(rule, accepted=np.array([[6.5]])))) == ["rule.class"]
    graph = ermopt.Graph([("a", "b"), ("c", "d")])
    problem = ICERM(Sample({"n": ["a", "b"]}, [1, 0]), graph, ermopt.Finite({"h": [1, 0]}))
    forged = replace(solve(problem).classifier, accepted=np.array([True, False, True, False]))
    assert failed(*claiming(problem, forged)) == ["rule.class"]


def test_a_rule_cannot_read_the_column_whose_name_is_spelled_alike():
    problem = ICERM(Sample({"2": X["x"], "x2": SAMPLE.y * 1}, SAMPLE.y), {"2": "understate"})
    forged = with_feature(solve(problem).classifier, 0, name="x2")
    forged = replace(forged, accepted=np.ones((1, 1)), fill=None)
    assert claiming(problem, forged)[1].objective == 0
    assert failed(*claiming(problem, forged)) == ["rule.columns"]


def test_an_ic_list_cannot_expect_other_moves():
    problem = examples.detour()
    other = ICERM(problem.sample, ermopt.Graph([("w", "u"), ("u", "v")])).relation
    assert failed(*claiming(problem, ListedRule(other, np.zeros((1, 1))))) == ["rule.ic"]


@pytest.mark.parametrize("part", ["other", "blank", "unlisted level", "blank amount"])
def test_an_unseen_value_earns_no_points(part):
    rule = ermopt.load_solution(ROOT / "tests/toolkit/stored/released/linear.json").classifier
    X = {"x": [1, 2] * 3, "z": [0.5] * 6, "branch": list("abcabc"), "home": ["own", "rent"] * 3}
    moves = {"x": "understate", "z": "fixed", "branch": "fixed", "home": "withhold"}
    problem = ICERM(Sample(X, [0, 1] * 3), moves)
    terms, place = list(rule.terms), 1 if part == "blank amount" else 2
    term = terms[place]
    if part == "other":
        terms[place] = replace(term, heights=np.append(term.heights[:-1], 999))
    elif part == "unlisted level":
        heights = np.insert(term.heights, -1, 999)
        terms[place] = replace(term, edges=np.append(term.edges, 3), heights=heights)
    else:
        terms[place] = replace(term, blank=999)
    assert failed(*claiming(problem, rule)) == []
    assert failed(*claiming(problem, replace(rule, terms=tuple(terms)))) == ["rule.class"]


@pytest.mark.parametrize(
    ("points", "message"),
    [([[0.5, -0.5, 0, 0, 3]] * 2, "twice"), ([[-99, -99, 0, 0, 3]], "no report")],
)
def test_a_stored_point_is_one_report(points, message):
    ermopt.save(solved(BRANCHES), "s.json")
    document = json.loads(Path("s.json").read_text())
    values = np.ravel(points).tolist()
    document["classifier"]["refused"] = {"shape": np.shape(points), "values": values}
    Path("s.json").write_text(json.dumps(document))
    with pytest.raises(ermopt.InputError, match=message):
        ermopt.load_solution("s.json")


# Certificates and figures


@dataclass(frozen=True)
class TrustMe(ermopt.Certificate):
    bound: float

    def check(self, problem):
        return ermopt.Finding(self.bound, (), {"errors": 0})


class Proving(Stumps):
    def proof(self, problem, rule):
        return TrustMe(0.25)


def test_a_users_certificate_counts_only_for_a_class_that_has_proofs():
    for problem in (IC, ICERM(SAMPLE, ["understate"], Stumps())):
        ermopt.save(proving(problem, TrustMe(0.25))[1], "s.json")
        assert failed(problem, ermopt.load_solution("s.json")) == ["certificate.kind"]
    in_a_band = PricedBands(np.zeros(1), True, (Band(1.0, 0.0, np.empty(0), TrustMe(0.3)),))
    assert failed(*proving(CAPPED, in_a_band)) == ["bands.valid"]
    own = solve(problem := ICERM(SAMPLE, ["understate"], Proving()))
    assert (failed(problem, own), own.status, own.figures["errors"]) == ([], "optimal", 2)


def test_equal_rows_prove_nothing_about_a_class_that_reads_more():
    class Either(ermopt.HypothesisClass):
        def best(self, problem):
            return Stump("z", 1, 0)

        def contains(self, problem, rule):
            return rule in (NOBODY, Stump("z", 1, 0))

    sample = Sample({"x": [1, 1], "z": [0, 1]}, [0, 1])
    _, forged = claiming(ICERM(sample, {"x": "fixed"}, Either()), NOBODY, EqualRows())
    assert (forged.status, forged.checked_bound) == ("feasible", 0)


def test_a_solvers_word_never_counts_for_a_cut():
    for problem in (IAERM(SAMPLE, ["understate"]), IC.restated(randomized=True), FAIR):
        duals = PairDuals(NONE, NONE, NONE, 1) if problem.is_cut else None
        _, honest = claiming(problem, EVERYONE, duals)
        forged = replace(honest, bound=honest.objective, proof="solver", status="optimal")
        assert "stated.proof" in failed(problem, forged)


@pytest.mark.parametrize("price", [5e-324, 1e-310, 1e-200, 1e30, 1e99])
def test_no_price_proves_too_much(price):
    for error in (0.0, 1.0):
        for problem in (FAIR, FAIR.at(1), replace(FAIR, gamma=1, between_gamma=0.5)):
            best = solve(problem)
            forged = replace(best.certificate, multipliers=Multipliers(error, price, price))
            listed = PricedList(np.full(1 + problem.limits_between_groups, price), bool(error))
            for certificate in (forged, listed):
                assert claiming(problem, None, certificate)[1].bound <= best.objective + 1e-12


def test_errors_cannot_count_twice():
    genuine = solved(CAPPED).certificate
    assert failed(*proving(CAPPED, replace(genuine, with_errors=2))) == ["prices.valid"]


@pytest.mark.parametrize("seed", range(3))
def test_a_proof_at_other_costs_by_row_proves_nothing_false(seed):
    random = np.random.default_rng(seed)
    for problem in (IC, IA, CARDS, CAPPED, FAIR):
        ours, theirs = (
            problem.restated(false_positive=random.integers(1, 9, 8) / 4, false_negative=cost)
            for cost in random.integers(1, 9, (2, 8)) / 4
        )
        other, best = solve(theirs), solve(ours)
        assert "problem.same" in failed(ours, other)
        _, forged = claiming(ours, other.classifier, other.certificate)
        assert forged.checked_bound <= best.objective + 1e-12


def test_a_proof_about_a_restated_problem_proves_nothing_false():
    strict = IC.restated(must_accept=np.arange(8) == 2)
    looser = IA.restated(reporting=[{"up": 0.5}])
    pairs = [(strict, IC), (CAPPED, CAPPED.without_limits()), (CARDS, looser), (IC, looser)]
    for harder, easier in [*pairs, (FAIR, FAIR.at(1)), (FAIR.restated(randomized=False), FAIR)]:
        hard, easy = solve(harder), solve(easier)
        assert hard.objective > easy.objective
        forged = replace(hard, source=easier)
        assert failed(easier, forged), (harder, easier)


def test_tiny_costs_hide_no_false_objective():
    problem = IC.restated(false_positive=1e-13, false_negative=1e-13)
    assert failed(*stating(problem, objective=0.0)) == ["stated.objective"]


def test_a_figure_that_qualifies_another_cannot_be_left_out():
    for problem, key in ((FAIR, "best_single_found"), (FAIR.at(0.001), "least_gamma_bound")):
        figures = {k: v for k, v in solved(problem).figures.items() if k != key}
        assert failed(*stating(problem, figures=figures)) == ["stated.figures"]


# Work


def test_a_search_is_not_repeated_for_a_false_objective(monkeypatch):
    forged = stating(CARDS, objective=0.0, certificate=WeightTree(np.array([0]), 2))
    monkeypatch.setattr(WeightTree, "check", None)
    assert failed(*forged) == ["stated.objective"]


def test_an_inequality_that_is_listed_again_takes_no_more_work():
    once, often = leaf([1.0]), leaf([2.0**-10] * 2**10, [0] * 2**10)
    problem, forged = proving(IA, often)
    assert forged.checked_bound == proving(IA, once)[1].checked_bound
    assert failed(problem, forged, max_work=500) == []


def test_a_tree_that_charges_too_many_reports_is_refused(monkeypatch):
    forged = proving(IA, leaf([1.0]))
    monkeypatch.setattr(trees, "MAX_ENTRIES", 0)
    assert failed(*forged) == ["answer.size"]
