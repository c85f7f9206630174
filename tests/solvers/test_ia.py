import itertools
from fractions import Fraction

import numpy as np
import pytest

import ermopt
from cases import (
    MILP_SOLVERS,
    best_union,
    errors,
    needs_shared,
    random_graph,
    random_table,
    relation,
    require,
    shared,
    subsets,
)
from ermopt import IAERM, ICERM, Finite, Free, Sample, Scorecards, generators, solve, verify
from ermopt.formulations.certificates.verification import conclude
from ermopt.solvers.fallback import fallback

ROUTES = [("enumerate", {}), ("auto", {})]
ROUTES += [(s, {"formulation": f}) for s in MILP_SOLVERS for f in ("strong", "textbook")]


def check(problem, optimum, solver="auto", **options):
    require(solver if solver != "auto" else "highs")
    solution = solve(problem, solver, **options)
    assert solution.status == "optimal"
    assert solution.objective == pytest.approx(optimum, abs=1e-9)
    assert verify(problem, solution)
    rule, X = solution.classifier, problem.sample.X
    assert (rule.predict(rule.report(X)) == rule.outcome(X)).all()
    return solution


@pytest.mark.parametrize(("solver", "options"), ROUTES)
def test_free_class_against_brute_force(solver, options):
    for seed in range(40 if solver in ("auto", "highs") else 8):
        sample, graph, at, steps = random_graph(seed, rows=12)
        check(IAERM(sample, graph), best_union(sample, steps[at]), solver, **options)
        sample, moves, X, space = random_table(seed, bounded=True)
        solution = check(
            IAERM(sample, moves), best_union(sample, relation(moves, X, space)), solver, **options
        )
        reports = np.column_stack([column.numbers for column in solution.classifier.report(X)])
        assert relation(moves, X, reports).diagonal().all()
        observed = best_union(sample, relation(moves, X, X[sample.weights > 0]))
        check(IAERM(sample, moves, Free("observed")), observed, solver, **options)


@pytest.mark.parametrize("seed", range(20))
def test_fractional_reports_fall_between_the_limits(seed):
    random = np.random.default_rng(seed)
    X, moves = random.integers(0, 16, (9, 1)) / 4 + 0.25, [{"down": 0.25, "up": 0.5}]
    sample = Sample(X, random.integers(0, 2, 9))
    check(
        IAERM(sample, moves), best_union(sample, relation(moves, X, np.arange(-8, 48)[:, None] / 8))
    )


@pytest.mark.parametrize("solver", MILP_SOLVERS)
@pytest.mark.parametrize("formulation", ["auto", "textbook"])
def test_a_gap_in_the_relaxation_is_closed_and_labelled(solver, formulation):
    """Covering the 10 edges of a 5-clique takes 4 vertices, and the relaxation needs 2.5."""
    pairs = list(itertools.combinations(range(5), 2))
    edges = [(f"e{u}{v}", end) for u, v in pairs for end in (u, v)] + [
        ("guard", f"e{u}{v}") for u, v in pairs
    ]
    nodes = [f"e{u}{v}" for u, v in pairs] + [*range(5), "guard"]
    sample = Sample({"node": nodes}, np.arange(16) < 10, [2] * 10 + [1] * 5 + [75])
    solution = check(IAERM(sample, ermopt.Graph(edges)), 0.04, solver, formulation=formulation)
    assert (solution.proof, solution.checked_bound) == ("solver", 0.03)
    assert solution.figures["relaxation"] == pytest.approx(0.025)
    assert solution.figures["integrality_gap"] == pytest.approx(0.015)


@pytest.mark.parametrize("seed", range(6))
def test_clusters_prove_what_one_whole_milp_does(seed):
    sample, graph = generators.geometric(500, noise=2.0, nearest=seed % 2 == 1, seed=seed)
    weights = np.random.default_rng(seed).uniform(1, 1.2, 500) if seed > 3 else None
    problem = IAERM(Sample(sample.X, sample.y, weights), graph)
    highs = problem.program("auto").to_highs()
    highs.setOptionValue("mip_rel_gap", 0.0)
    highs.run()
    check(problem, highs.getObjectiveValue() / problem.sample.total)


def test_three_points_and_plain_erm():
    problem = ermopt.examples.three_points()
    rule, nodes = check(problem, 0).classifier, ["x1", "x2", "x3"]
    assert (rule.predict(nodes).tolist(), rule.outcome(nodes).tolist()) == ([0, 0, 1], [0, 1, 1])
    assert rule.report({"node": nodes}).to_dict() == {"node": ["x1", "x3", "x3"]}
    assert ermopt.plain_erm(problem)[1:] == (0, 0.5)


def test_transitive_moves_go_to_the_cut():
    loans = ermopt.examples.loans(300)
    solution = check(IAERM(loans.sample, loans.reporting), solve(loans).objective)
    assert solution.solver in ("matching", "ortools-maxflow")


@pytest.mark.parametrize("solver", ["auto", *MILP_SOLVERS])
def test_finite_classes_against_brute_force(solver):
    for seed in range(8):
        sample, graph, at, steps = random_graph(seed)
        rules = subsets(8)[np.random.default_rng(seed).choice(256, 12)]
        finite, effective = Finite(rules.T, np.arange(8)), rules @ steps.T
        check(IAERM(sample, graph, finite), errors(sample, effective[:, at]).min(), solver)
        problem, kept = ICERM(sample, graph, finite), rules[(effective == rules).all(axis=1)]
        if len(kept):
            check(problem, errors(sample, kept[:, at]).min(), solver)
        else:
            assert solve(problem, solver).status == "infeasible"


def test_candidates_known_only_on_the_sample():
    sample, finite = (
        Sample([1, 2, 3], [1, 0, 1]),
        Finite({"gameable": [1, 0, 1], "safe": [0, 0, 1]}),
    )
    solution = check(ICERM(sample, ["understate"], finite), 1 / 3)
    assert (solution.figures["candidate"], solution.classifier.predict([9]).tolist()) == (
        "safe",
        [1],
    )
    assert ermopt.plain_erm(IAERM(sample, ["understate"], finite))[1:] == (0, 1 / 3)


def best_scorecard(sample, X, limits, most, compatible):
    """Try every weight vector and cut-off in exact fractions."""
    exact = [[None if np.isnan(v) else Fraction(str(v)) for v in row] for row in X]
    seen = [
        [v for v, w in zip(column, sample.weights, strict=True) if v is not None and w]
        for column in zip(*exact, strict=True)
    ]
    outcomes = [np.zeros(len(X))]
    for w in itertools.product(range(-most, most + 1), repeat=len(limits)):
        reach = [limit[k > 0] if k else 0 for k, limit in zip(w, limits, strict=True)]
        if max(reach) == np.inf or (compatible and max(reach)):
            continue
        terms = list(zip(w, reach, seen, strict=True))
        scores = np.array(
            [
                sum(
                    min(k * s for s in known) if v is None else k * v + abs(k) * Fraction(str(r))
                    for v, (k, r, known) in zip(row, terms, strict=True)
                )
                for row in exact
            ]
        )
        outcomes += [scores >= cutoff for cutoff in scores]
    return errors(sample, outcomes).min()


@pytest.mark.parametrize("solver", ["auto", *MILP_SOLVERS])
@pytest.mark.parametrize("kind", [IAERM, ICERM])
def test_scorecards_against_exact_fractions(solver, kind):
    for seed in range(25 if solver == "auto" else 5):
        random = np.random.default_rng(seed)
        X = random.integers(0, 8, (12, 2)) / 10
        X[random.random(X.shape) < 0.08] = np.nan
        limits = random.choice([0, 0, 0.1, 0.3, np.inf], (2, 2)).tolist()
        sample = Sample(X, random.integers(0, 2, 12), random.integers(1, 4, 12))
        problem = kind(sample, [{"down": d, "up": u} for d, u in limits], Scorecards(2))
        check(problem, best_scorecard(sample, X, limits, 2, kind is ICERM), solver)


@pytest.mark.parametrize("solver", ["enumerate", "highs", "ortools-scip"])
def test_no_error_is_lost_or_gained_to_a_tolerance(solver):
    close = Sample([0, 5, 5.000000001, 1000], [0, 0, 1, 1])
    check(IAERM(close, ["fixed"], Scorecards(2)), 0, solver)
    crossed = Sample([0, 5, 5.000000001, 1000], [0, 1, 0, 1])
    check(IAERM(crossed, ["fixed"], Scorecards(2)), 0.25, solver)
    # 0.1 + 0.2 is 0.3, so the middle two tie under the only weights that could part them.
    tied = Sample([[0.1, 0.2], [0.3, 0], [0, 0.3], [0, 0]], [1, 0, 0, 0])
    check(IAERM(tied, ["fixed"] * 2, Scorecards(1)), 0.25, solver)


def test_a_time_limit_leaves_a_rule_and_a_valid_bound():
    problem = IAERM(*generators.random_graph(3000))
    solve(IAERM(*generators.random_graph(30)), time_limit=60)  # starts the worker
    solution = solve(problem, time_limit=2)
    assert (solution.status, solution.reason) == ("feasible", "time limit")
    assert 0 < solution.checked_bound <= solution.bound < solution.objective
    assert verify(problem, solution)


def test_a_huge_report_space_is_refused_with_its_size():
    sample = generators.gaussian_table(3000, 4)[0]
    with pytest.raises(ermopt.TooLargeError, match=r"[\d,]{12} different reports.*observed"):
        solve(IAERM(sample, [{"down": 1, "up": 1}] * 4))


@needs_shared
def test_known_optima():
    problem = shared("adult-ia")
    solution = check(problem, 8725 / 48842)
    assert solution.figures["relaxation"] * 48842 == pytest.approx(8723.5)
    observed = check(IAERM(problem.sample, problem.reporting, Free("observed")), 9051 / 48842)
    assert "Only rows of the sample" in observed.notes[0]


def test_an_ic_candidate_stays_ic_on_nodes_that_its_list_leaves_out():
    graph = ermopt.Graph([("v", "w")])
    solution = check(ICERM(Sample(["w"], [1]), graph, Finite({"h": [1]}, ["w"])), 0)
    assert ermopt.is_incentive_compatible(solution.classifier, graph)


@pytest.mark.parametrize(
    "X", [[0.01, 0.02, 9999999999999], [1e-20, 1e-16, 0.9], [1.7e15, 1.7e15 + 5, 0]]
)
def test_one_huge_value_makes_no_false_ties(X):
    check(IAERM(Sample(np.array(X), [0, 1, X[2] > 0]), ["fixed"], Scorecards(1)), 0)


def test_a_move_over_all_levels_leaves_the_weights_sign_free():
    sample = Sample(["lo", "hi", None, None], [1, 1, 0, 0])
    check(IAERM(sample, [{"up": 1, "order": ["lo", "hi"]}], Scorecards(1)), 0)


def test_small_costs_do_not_end_the_scorecard_search_early():
    random = np.random.default_rng(3)
    sample = Sample(random.integers(-9, 10, (40, 3)), random.integers(0, 2, 40))
    problem = IAERM(
        sample, ["fixed"] * 3, Scorecards(4), false_positive=1e-13, false_negative=1e-13
    )
    best = solve(problem, "enumerate").objective
    assert solve(problem, "highs").objective == pytest.approx(best, rel=1e-9, abs=0)


def test_the_answer_at_a_time_limit_knows_that_no_candidate_is_compatible():
    problem = ICERM(Sample([1, 2], [1, 0]), ["understate"], Finite({"gameable": [1, 0]}))
    assert conclude(problem.for_checker(), fallback(problem)).status == "infeasible"
