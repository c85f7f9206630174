import numpy as np
import pytest
from sklearn.ensemble import HistGradientBoostingClassifier

import ermopt
from cases import (
    LP_SOLVERS,
    MILP_SOLVERS,
    closure,
    compatible_rules,
    errors,
    needs_shared,
    random_graph,
    random_table,
    relation,
    require,
    shared,
)
from ermopt import ICERM, Sample, generators, solve, verify
from ermopt.benchmarks.suites import SHAPES, shaped_table
from ermopt.formulations.classifiers.boosting import Booster
from ermopt.formulations.classifiers.targets import Targets
from ermopt.instances.reporting.dominance import Dominance
from ermopt.instances.tables.rows import find_rows

ROUTES = ["auto", "enumerate", "ortools-maxflow", *LP_SOLVERS, *MILP_SOLVERS]


def check(problem, solver, optimum):
    solution = solve(problem, solver)
    assert (solution.status, solution.proof) == ("optimal", "checked")
    assert solution.objective == pytest.approx(optimum, abs=1e-9)
    assert verify(problem, solution)
    return solution.classifier


@pytest.mark.parametrize("solver", [*ROUTES, "matching"])
def test_tables_against_brute_force(solver):
    require(solver if solver != "auto" else "highs")
    for seed in range(40 if solver in ("matching", "auto") else 12):
        sample, moves, X, space = random_table(seed)
        steps, at, costs = relation(moves, space, space), find_rows(space, X), (1 + seed % 3, 1.5)
        rules = compatible_rules(closure(steps)[np.ix_(at, at)])
        problem = ICERM(sample, moves, false_positive=costs[0], false_negative=costs[1])
        accepted = check(problem, solver, errors(sample, rules, costs).min()).predict(space) == 1
        assert not (steps @ accepted & ~accepted).any()


@pytest.mark.parametrize("solver", ROUTES)
def test_graphs_against_brute_force(solver):
    require(solver if solver != "auto" else "highs")
    for seed in range(15):
        sample, graph, at, steps = random_graph(seed)
        optimum = errors(sample, compatible_rules(steps)[:, at]).min()
        accepted = check(ICERM(sample, graph), solver, optimum).predict(np.arange(8)) == 1
        assert not (steps @ accepted & ~accepted).any()


@pytest.mark.parametrize("shape", SHAPES)
def test_matching_finds_the_very_cut_that_ortools_does(shape):
    problem = ICERM(*shaped_table(shape, 1500))
    ours, theirs = solve(problem, "matching"), solve(problem, "ortools-maxflow")
    assert ours.status == theirs.status == "optimal"
    X = problem.sample.X
    assert (ours.classifier.predict(X) == theirs.classifier.predict(X)).all()


def test_the_rule_does_not_depend_on_row_order_or_on_weightless_rows():
    random = np.random.default_rng(0)
    X, unseen = random.integers(0, 12, (2, 600, 3))
    y, order = X.sum(axis=1) + random.normal(0, 6, 600) > 17, random.permutation(600)
    padded = Sample(np.vstack([X, unseen]), np.append(y, y), np.repeat([1, 0], 600))
    samples = Sample(X, y), Sample(X[order], y[order]), padded
    rules = [solve(ICERM(sample, ["understate"] * 3)).classifier for sample in samples]
    assert len({rule.predict(unseen).tobytes() for rule in rules}) == 1


def test_the_filled_rule_is_compatible_everywhere_and_beats_the_papers():
    sample, moves = generators.gaussian_table(1500, 8)
    test = generators.gaussian_table(3000, 8, seed=1)[0]
    filled, paper = (
        solve(ICERM(sample, moves), extension=e).classifier for e in ("filled", "paper")
    )
    assert errors(test, filled.predict(test.X)) < errors(test, paper.predict(test.X)) - 0.02
    random, X = np.random.default_rng(0), filled.encoding.values(test.X)
    lies = np.where(random.random(X.shape) < 0.1, np.nan, X - random.exponential(0.05, X.shape))
    assert (filled.predict(lies) <= filled.predict(X)).all()


def test_the_fill_predicts_new_rows_as_well_as_scikit_learns_booster():
    train, moves = generators.gaussian_table(3000, 3)
    test = generators.gaussian_table(20_000, 3, seed=1)[0]
    closure = ermopt.Closure.of(problem := ICERM(train, moves))
    points, new = (problem.encoding.points(sample.X) for sample in (train, test))
    same_size = {"max_iter": 54, "max_leaf_nodes": 4}
    theirs = HistGradientBoostingClassifier(monotonic_cst=[1] * 3, random_state=0, **same_size)
    their_error = np.mean(theirs.fit(points, train.y).predict(new) != test.y)
    our_error = np.mean((closure.extension.trees.fitted.scores(new) > 0) != test.y)
    assert our_error < their_error + 0.005


def test_the_fill_tells_neighbouring_floats_apart():
    low, high = 1.0000000000000002, 1.0000000000000004  # their midpoint rounds up
    ones = np.ones(100)
    targets = Targets.labels(np.repeat([0, 1], 50), ones, ones)
    trees = Booster(0, 4, 0.5, 1.0).fit_values(np.repeat([low, high], 50)[:, None], targets, 5)
    below, above = trees.scores(np.array([[low], [high]]))
    assert below < 0 < above


def test_text_columns_and_levels_never_seen():
    X = {"grade": ["low", "High", "high", None], "home": ["own", "own", None, "rent"]}
    moves = {"grade": {"move": "understate", "order": ["low", "high"]}, "home": "withhold"}
    rule = solve(ICERM(Sample(X, [0, 1, 1, 0]), moves), extension="paper").classifier
    assert rule.predict({"home": ["boat", "boat"], "grade": ["high", "low"]}).tolist() == [1, 0]


@pytest.mark.parametrize(
    ("X", "y", "optimum"), [([1], [1], 0), ([1, 2], [0, 0], 0), ([3, 3], [0, 1], 0.5)]
)
@pytest.mark.parametrize(
    "solver", ["matching", "ortools-maxflow", "highs", "pulp-highs", "enumerate"]
)
def test_degenerate_samples(X, y, optimum, solver):
    check(ICERM(Sample(X, y), ["understate"]), solver, optimum)


@pytest.mark.parametrize("scale", [1e-30, 1e30])
@pytest.mark.parametrize("solver", ["matching", "highs"])
def test_weights_of_any_size(scale, solver):
    check(ICERM(Sample([1, 2], [1, 0], np.array([2.9, 2.1]) * scale), ["understate"]), solver, 0.42)


def test_a_conflict_through_an_unseen_node_counts():
    """Algorithm 1 as printed joins only direct reports, and would find no error."""
    assert solve(ermopt.examples.detour()).figures["errors"] == 1


def test_a_column_that_moves_both_ways_is_pointed_out():
    assert "both ways" in solve(ICERM(Sample([1, 5], [0, 1]), [{"down": 1, "up": 1}])).notes[0]


@pytest.mark.parametrize("solver", ["auto", "enumerate", "highs"])
def test_forced_rows_against_brute_force(solver):
    statuses = set()
    for seed in range(30):
        sample, graph, at, steps = random_graph(seed)
        accept, reject = np.eye(10, dtype=bool)[:2]
        problem = ICERM(sample, graph, must_accept=accept, must_reject=reject)
        rules, absent = compatible_rules(steps)[:, at], sample.weights == 0
        rules = [rule for rule in rules if (rule[0] or absent[0]) and (absent[1] or not rule[1])]
        if rules:
            check(problem, solver, errors(sample, rules).min())
        else:
            solution = solve(problem, solver)
            assert verify(problem, solution)
            assert "row 1 must be refused" in solution.figures["conflict"]
        statuses.add(bool(rules))
    assert statuses == {True, False}


def test_a_route_that_cannot_fit_names_one_that_can():
    with pytest.raises(ermopt.TooLargeError, match="matching"):
        solve(ICERM(*generators.gaussian_table(100_000, 1, noise=9)), "ortools-maxflow")
    with pytest.raises(ermopt.TooLargeError, match="auto"):
        solve(ermopt.examples.loans(), "enumerate")


@needs_shared
@pytest.mark.parametrize(
    ("name", "count"),
    [("detour-ic", 1), ("german-ic", 191), ("adult-ic", 7988), ("credit-ic", 7198)],
)
def test_known_optima(name, count):
    solution = solve(shared(name))
    assert (solution.figures["errors"], solution.gap, solution.verified) == (count, 0, True)


def test_the_conflicts_come_in_one_order_however_they_are_found(monkeypatch):
    def flow(is_small):
        monkeypatch.setattr(Dominance, "_is_small", lambda *_: is_small)
        problem = ICERM(*generators.gaussian_table(200, 2))
        found = solve(problem, "ortools-maxflow").certificate.flow
        return found.tails.tolist(), found.heads.tolist()

    assert flow(True) == flow(False)
