"""Every feature drawn with every other: it equals enumeration, or is refused as foretold."""

import itertools
import os
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

import cases
import ermopt
from ermopt import IAERM, ICERM, FairERM, Sample, solve
from ermopt.solvers.registry import find
from stumps import Stump, Stumps

ROWS, INDEX = 8, {"a": 5, "c": 8}
CLASSES = ["free", "scorecards", "budget", "finite", "thresholds", "stumps", "listed stumps"]
SOLVERS = [
    "auto",
    "auto",
    "columns",
    "enumerate",
    "hull",
    "tree",
    "weights",
    "highs",
    "ortools-glop",
]
MOVES = ["understate", {"down": 1, "up": 0}, {"down": 0, "up": 1}, {"down": 1, "up": 1}]
SPACE = np.array(list(itertools.product(range(-1, 5), repeat=2)), float)


def cuts(scores):
    return [scores >= cutoff for cutoff in [*scores, np.inf]]


def class_and_outcomes(name, X, moves, compatible, random):
    """Return a class, and from its definition every outcome that it can give."""
    downs, ups = np.transpose(
        [cases.MOVES[m] if isinstance(m, str) else (m["down"], m["up"]) for m in moves]
    )
    if name == "free" and compatible:
        reach = cases.closure(cases.relation(moves, SPACE, SPACE))
        at = [np.flatnonzero((x == SPACE).all(axis=1))[0] for x in X]
        return ermopt.Free(), cases.compatible_rules(reach[np.ix_(at, at)])
    if name == "free":
        return ermopt.Free(), cases.unions(cases.relation(moves, X, SPACE))
    if name in ("scorecards", "budget"):
        outcomes = []
        for weights in map(np.array, itertools.product([-1, 0, 1], repeat=2)):
            gain = np.where(weights > 0, ups, downs)[weights != 0].sum()
            if name == "budget" and not compatible:
                gain = min(gain, 1)  # a 1-norm at prices of 1
            if gain == 0 or (gain < np.inf and not compatible):
                outcomes += cuts(X @ weights)
        budget = ermopt.Budget(1, norm=1) if name == "budget" else None
        return ermopt.Scorecards(1, budget=budget), outcomes
    if name == "finite":
        choices = np.array(
            [SPACE[:, 0] >= 2, SPACE.sum(axis=1) >= 3, random.random(36) < 0.2, SPACE[:, 0] > 9]
        )
        steps = cases.relation(moves, SPACE, SPACE)
        allowed = [c for c in choices if not compatible or ((steps @ c) == c).all()]
        finite = ermopt.Finite(choices.T, SPACE)
        return finite, [cases.relation(moves, X, SPACE) @ c for c in allowed]
    readable = [k for k in range(2) if not (compatible and ups[k])]
    if name == "thresholds":
        return ermopt.Thresholds("x0"), cuts(X[:, 0] * (0 in readable))
    return Stumps(name == "listed stumps"), [cut for k in readable for cut in cuts(X[:, k])]


def class_and_outcomes_within(budget, name, X, moves, random):
    """Return the same if the moves have a 1-norm budget, under which people move whole steps."""

    def reach(reports):
        affordable = np.abs(reports - X[:, None]).sum(axis=2) <= budget.amount
        return cases.relation(moves, X, reports) & affordable

    if name == "observed":
        return ermopt.Free("observed"), cases.unions(reach(X))
    if name == "finite":
        choices = random.random((len(SPACE), 4)) < 0.2
        return ermopt.Finite(choices, SPACE), (reach(SPACE) @ choices).T
    every = [(0, 0), (1, 0)] if name == "thresholds" else itertools.product([-1, 0, 1], repeat=2)
    best = [np.where(reach(SPACE), SPACE @ weights, -np.inf).max(axis=1) for weights in every]
    hypotheses = ermopt.Thresholds("x0") if name == "thresholds" else ermopt.Scorecards(1)
    return hypotheses, [cut for scores in best for cut in cuts(scores)]


def drawn(seed):
    """Return a problem, its optimum (None if it has none), and a solver."""
    random = np.random.default_rng(seed)
    name, compatible = CLASSES[seed % len(CLASSES)], random.random() < 0.5
    costly = seed % 4 == 3
    X, y = random.integers(0, 4, (ROWS, 2)).astype(float), random.random(ROWS) < 0.5
    groups = random.integers(0, 2, ROWS)
    sample = Sample(X, y, cases.random_weights(random, ROWS), groups)
    moves = [MOVES[random.integers(4)], MOVES[random.integers(2)]]
    budget = ermopt.Budget(1, norm=1)
    if costly and not compatible:
        name = random.choice(["observed", "finite", "thresholds", "scorecards"])
        hypotheses, outcomes = class_and_outcomes_within(budget, name, X, moves, random)
    else:
        hypotheses, outcomes = class_and_outcomes(name, X, moves, compatible, random)
    # It changes nothing for IC rules, but for those on a list of all the reports.
    if costly and not (compatible and name in ("budget", "finite")):
        moves = ermopt.Moves(moves, budget)
    outcomes = np.unique(outcomes, axis=0)

    by_row = random.integers(0, 9, (2, ROWS)) / 4 + np.eye(ROWS)[0]
    costs = [(1, 1), (2, 0.5), by_row, (by_row[0], 1.5)][random.integers(4)]
    risks = cases.errors(sample, outcomes, costs)
    settings = {"false_positive": costs[0], "false_negative": costs[1], "constraints": []}
    settings["randomized"] = bool(random.random() < 0.5)
    used, limits = [np.zeros(len(outcomes))], [0]
    if random.random() < 0.5:
        constraint, rows, most = cases.random_constraint(random, sample, groups)
        settings["constraints"].append(constraint)
        used, limits = [*used, *(np.array(rows) @ outcomes.T)], [*limits, *most]
    if seed % 3 == 0:
        constraint, rows, most = cases.group_error(sample, groups, [0.25, 0.4, 0.5, 0.7][seed % 4])
        settings["constraints"].append(constraint)
        used, limits = [*used, *(np.array(rows) @ outcomes.T)], [*limits, *most]
    if random.random() < 0.5 and (name == "free" or not compatible):
        alpha = float(random.choice([0, 2]))
        used.append(cases.fair_points(sample, outcomes, alpha, **INDEX)[1])
        limits.append(np.quantile(used[-1], 0.3) + 1e-4)
        hypotheses = ermopt.IncentiveCompatible() if compatible else hypotheses
        problem = FairERM(
            sample, hypotheses, reporting=moves, gamma=limits[-1], alpha=alpha, **INDEX, **settings
        )
    else:
        problem = (ICERM if compatible else IAERM)(sample, moves, hypotheses, **settings)

    if problem.allows_mixtures:
        best = cases.best_mixture(risks, used, limits)
    else:
        best = min(risks[(np.transpose(used) <= np.add(limits, 1e-10)).all(axis=1)], default=None)
    return problem, best, SOLVERS[random.integers(len(SOLVERS))]


def is_exact(problem):
    """Whether the manual promises the optimum, and not only a bound."""
    if problem.listed:
        return True
    if problem.fairness is not None:
        return False
    return problem.is_plain or problem.randomized or problem.kind is not ermopt.Kind.OWN_CLASS


@pytest.mark.parametrize("draw", range(int(os.environ.get("ERMOPT_CROSSINGS", 140))))
def test_a_combination_is_right_or_refused_as_foretold(draw, tmp_path):
    problem, best, solver = drawn(draw)
    if solver != "auto" and not find(solver).takes(problem):
        with pytest.raises(ermopt.InputError, match=f"as it solves {find(solver).solves}"):
            solve(problem, solver)
        solver = "auto"
    solution = solve(problem, solver)
    assert solution.status != "approximate"
    if best is None:
        assert solution.classifier is None
        assert solution.status == "infeasible" or solver != "auto" or not is_exact(problem)
    else:
        assert solution.bound <= best + 1e-7
        assert solution.objective is None or solution.objective >= best - 1e-7
        if is_exact(problem):
            assert (solution.status, solution.objective) == (
                "optimal",
                pytest.approx(best, abs=1e-7),
            )
    if solution.status != "unknown":
        ermopt.save(solution, tmp_path / "solution.json")
        assert not ermopt.verify(problem, ermopt.load_solution(tmp_path / "solution.json")).failed


def test_costs_by_row_come_from_an_array_a_column_or_a_file(tmp_path):
    X = {"income": [1, 2, 3], "loss": [None, 10, None], "margin": [4, None, 5]}
    sample, moves = Sample(X, [1, 0, 1]), {"income": "understate"}
    rows = "income,loss,margin,y\n1,,4,1\n2,10,,0\n3,,5,1\n"
    (tmp_path / "t.csv").write_text(rows)
    (tmp_path / "t.toml").write_text(
        'problem = "ic"\n[data]\npath = "t.csv"\nlabel = "y"\nfavourable = 1\n[features]\n'
        'income = "understate"\n[costs]\nfalse_positive = "loss"\nfalse_negative = "margin"\n'
    )
    for problem in (
        ICERM(sample, moves, false_positive="loss", false_negative="margin"),
        ICERM(sample, moves, false_positive=[0, 10, 0], false_negative=np.array([4, 0, 5])),
        ermopt.load(tmp_path / "t.toml"),
    ):
        for solution in (solve(problem), ermopt.fit(problem, "additive")):
            assert solution.bound == pytest.approx(4 / 3) and solution.verified
        assert solve(problem).classifier.predict(X).tolist() == [0, 0, 1]


def test_a_cost_by_row_is_no_weight_in_a_rate():
    sample, cap = Sample([1, 2, 3, 4], [1, 1, 1, 1]), ermopt.ApprovalRate(at_most=0.5)
    problem = ICERM(sample, ["understate"], false_negative=[1, 1, 1, 100], constraints=[cap])
    assert solve(problem).classifier.predict(sample.X).tolist() == [0, 0, 1, 1]


@pytest.mark.parametrize(
    "costs, message",
    [
        ([1, 2], "has 3 rows"),
        ([1, -1, 1], "is not a cost"),
        ([1, None, 1], "is not a cost"),
        ("none", "none"),
    ],
)
def test_bad_costs_are_refused(costs, message):
    with pytest.raises(ermopt.InputError, match=message):
        ICERM(Sample([1, 2, 3], [1, 0, 1]), ["understate"], false_positive=costs)


def test_a_solver_that_cannot_take_costs_by_row_says_so():
    problem = ermopt.examples.fair_loans(60)
    problem = replace(problem, gamma=1, false_positive=np.arange(60))
    with pytest.raises(ermopt.InputError, match="a cost for each row under gamma only on a list"):
        solve(problem, "hull")


def test_a_class_that_reads_every_column_is_not_shown_the_costs():
    sample = Sample({"x": [1, 2], "loss": [3, 4]}, [0, 1])
    with pytest.raises(ermopt.InputError, match="would read the costs"):
        FairERM(sample, ermopt.Scorecards(1), gamma=1, false_positive="loss")


def test_the_checker_holds_an_outside_rule_to_its_class_and_the_moves():
    problem = ICERM(Sample({"x": [1, 2, 3]}, [0, 1, 1]), {"x": "understate"}, Stumps())
    assert ermopt.check_rule(problem, Stump("x", 2, 0)).status == "optimal"
    failed = [
        check.id for check in ermopt.check_rule(problem, Stump("x", 2, 1)).checks if not check.holds
    ]
    assert failed == ["rule.class"]

    class Careless(Stumps):
        def _reaches(self, problem):
            return {"x": 0}

    gameable = solve(ICERM(problem.sample, {"x": "overstate"}, Careless()))
    assert [check.id for check in gameable.checks if not check.holds] == ["rule.lies"]


def test_an_outside_class_has_frontiers_time_limits_and_benchmarks(tmp_path):
    loans = ermopt.examples.loans(40)
    problem = ICERM(
        loans.sample,
        loans.reporting,
        Stumps(),
        constraints=[ermopt.ApprovalRate(at_most=0.5)],
        randomized=True,
    )
    assert ermopt.frontier(problem, [0.2, 0.5]).verified
    assert solve(problem, time_limit=60).objective == pytest.approx(solve(problem).objective)
    results = ermopt.bench({"stumps": problem}, ["auto"], tmp_path)
    assert [row["status"] for row in results.rows] == ["optimal"]


def test_a_file_with_an_undefined_rule_says_what_to_import(tmp_path):
    path = tmp_path / "rule.json"
    ermopt.save(solve(ICERM(Sample([1, 2], [0, 1]), ["understate"], Stumps())), path)
    path.write_text(path.read_text().replace("own:Stump", "own:Trunk"))
    with pytest.raises(ermopt.InputError, match="'Trunk', which is not defined"):
        ermopt.load_solution(path)


def test_every_class_takes_every_limit():
    sample = ermopt.Sample({"x": [1, 2, 3, 4, 5, 6]}, [0, 1, 0, 1, 0, 1], groups=list("aabbab"))
    listed = ermopt.Finite({"some": [0, 0, 0, 1, 1, 1], "none": [0] * 6})
    cards, inflated = ermopt.Scorecards(1), [{"up": 1, "better": "higher"}]
    fair = partial(ermopt.FairERM, sample, gamma=1)
    rows = {
        "IC | free": partial(ermopt.ICERM, sample, ["understate"]),
        "IC | scorecards": partial(ermopt.ICERM, sample, ["understate"], cards),
        "IC | finite": partial(ermopt.ICERM, sample, ["understate"], listed),
        "IA | free, with best reports": partial(ermopt.IAERM, sample, inflated),
        "IA | free": partial(ermopt.IAERM, sample, [{"up": 1}]),
        "IA | scorecards": partial(ermopt.IAERM, sample, [{"up": 1}], cards),
        "IA | finite": partial(ermopt.IAERM, sample, [{"up": 1}], listed),
        "fair | thresholds": fair,
        "fair | thresholds, with moves": partial(fair, reporting=inflated),
        "fair | scorecards, with or without moves": partial(fair, cards, reporting=inflated),
        "fair | finite, with or without moves": partial(fair, listed),
        "fair | IC": partial(fair, ermopt.Moves(["understate"])),
        "fair | monotone": partial(fair, ermopt.Monotone(), reporting=inflated),
        "fair | learner": partial(fair, ermopt.Learner(LogisticRegression())),
    }
    constraints = [
        ermopt.ApprovalRate(at_most=0.4),
        ermopt.BadRate(at_most=0.5),
        ermopt.Parity(difference=0.5),
        ermopt.GroupError(at_most=0.7),
        ermopt.Linear("x", at_most=12),
    ]
    columns = [{"false_positive": 2}, {"constraints": constraints, "randomized": False}]
    columns += [{"constraints": constraints, "randomized": True}, {"between_gamma": 0.5}]

    for name, settings in itertools.product(rows, columns):
        if "between_gamma" not in settings or name.startswith("fair"):
            solution = ermopt.solve(rows[name](**settings))
            assert solution.verified and solution.proof == "checked"


@pytest.mark.parametrize(
    "make, message",
    [
        (lambda s, g: ICERM(s, ["understate"], ermopt.Learner(LogisticRegression())), "Nobody can"),
        (lambda s, g: solve(IAERM(s, g, ermopt.Scorecards(1))), "needs columns"),
        (lambda s, g: IAERM(s, g, ermopt.Thresholds()), "has no move"),
        (
            lambda s, g: ICERM(s, [{"move": "fixed", "better": "higher"}], ermopt.Finite([1, 1])),
            "as it is given",
        ),
        (lambda s, g: ICERM(s, ["understate"], Stumps(), must_accept=[1, 0]), "the free class"),
        (lambda s, g: solve(ICERM(s, ["understate"], Stumps()), "highs"), "cannot take"),
    ],
)
def test_each_combination_that_the_manual_rules_out_is_an_error(make, message):
    with pytest.raises(ermopt.InputError, match=message):
        make(Sample([1, 2], [0, 1]), ermopt.Graph([(1, 2)]))
