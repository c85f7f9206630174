"""Checked optima of the NP-hard problems, against other solvers and against forgery."""

from dataclasses import replace
from math import inf

import numpy as np
import pytest

import cases
import ermopt
from ermopt import IAERM, ICERM, ApprovalRate, BadRate, Sample, solve, verify
from ermopt.formulations.certificates.tree import Inequalities, ProofTree
from ermopt.formulations.classes.free.ia_milp import strong_pairs
from ermopt.formulations.models.free_class import FreeClass
from ermopt.instances import generators
from ermopt.solvers.branching import free_ia
from ermopt.solvers.branching.ascent import Ascent
from ermopt.solvers.branching.cycles import Cycles
from ermopt.solvers.interface import Clock


def hard(seed):
    """Return a small problem whose relaxation is usually fractional."""
    sample, graph = [
        lambda: generators.random_graph(70, 4, seed),
        lambda: generators.geometric(400, noise=2.0, seed=seed),
        lambda: generators.set_cover(40, 12, seed=seed),
    ][seed % 3]()
    weights = (
        sample.weights
        * [1, 1, np.random.default_rng(seed).uniform(1, 1.2, len(sample))][seed % 4 % 3]
    )
    return IAERM(Sample(sample.X, sample.y, weights), graph)


def in_process(problem):
    *_, answer = free_ia.by_tree(problem, Clock())
    return answer


@pytest.mark.parametrize("seed", range(12))
def test_a_tree_proves_what_highs_claims(seed, tmp_path, monkeypatch):
    problem = hard(seed)
    optimum, solution = solve(problem, "highs").objective, solve(problem)
    assert (solution.solver, solution.status, solution.proof) == ("tree", "optimal", "checked")
    assert solution.objective == pytest.approx(optimum)
    ermopt.save(solution, tmp_path / "s.json")
    assert verify(problem, ermopt.load_solution(tmp_path / "s.json"))
    monkeypatch.setattr(Cycles, "renew", lambda *_: 0)  # so that branching does all the work
    assert in_process(problem).certificate.check(problem.for_checker()).value == pytest.approx(
        optimum, abs=1e-7
    )


def test_a_named_solver_keeps_its_word_until_asked_to_prove():
    problem = IAERM(*generators.set_cover(40, 12))
    assert solve(problem, "highs").proof == "solver"
    for options in (
        {"solver": "highs", "prove": True},
        {"formulation": "textbook"},
        {"threads": 1},
    ):
        proved = solve(problem, **options)
        assert (proved.status, proved.proof, proved.solver) == ("optimal", "checked", "highs")


def altered(tree, random):
    arrays = {
        name: getattr(tree, name).copy()
        for name in ("children", "branches", "places", "amounts", "prices")
    }
    steps = {name: getattr(tree.inequalities, name).copy() for name in ("tails", "heads", "either")}
    for _ in range(random.integers(1, 3)):
        name = random.choice([key for key, each in (arrays | steps).items() if each.size])
        values = (arrays | steps)[name].reshape(-1)
        at = random.integers(len(values), size=random.choice([1, len(values) // 4 + 1]))
        if values.dtype == float:
            values[at] *= random.choice([0, 0.5, 2, -1, 1e17])
        else:
            values[at] = random.permutation(values)[at] if random.integers(2) else 0
    return replace(tree, inequalities=replace(tree.inequalities, **steps), **arrays)


@pytest.mark.parametrize("seed", range(6))
def test_no_altered_tree_proves_too_much(seed):
    problem, random = hard(seed), np.random.default_rng(seed)
    if seed > 3:
        problem = replace(ermopt.examples.loans(40 * seed), constraints=[BadRate(at_most=0.07)])
    solution, held = solve(problem), 0
    tree = solution.certificate
    if not isinstance(tree, ProofTree):
        tree = solve(problem := IAERM(*generators.set_cover(40, 12, seed=seed))).certificate
        solution = solve(problem)
    given = problem.for_checker()
    for _ in range(120):
        try:
            found = altered(tree, random).check(given)
        except ValueError, LookupError:
            continue
        held += found.holds
        assert not found.holds or found.value <= solution.objective + 1e-9
    assert held > 20


def one_positive_twice(children, counts):
    """Two positives share one negative, so one error is enough. Each part claims that error."""
    graph = ermopt.Graph([("a", "v"), ("b", "v"), ("guard", "a"), ("guard", "b")])
    problem = IAERM(Sample(["a", "b", "v", "guard"], [1, 1, 0, 0], [1, 1, 1, 9]), graph)
    pairs = Inequalities(
        np.ones(4, int), np.array([0, 0, 1, 1]), np.array([2, 3, 2, 3]), np.zeros(4, bool)
    )
    nodes = np.array(children), np.full(len(children), -1), np.array(counts)
    return ProofTree(*nodes, np.arange(4), np.ones(4), pairs, np.empty((0, 0))).check(
        problem.for_checker()
    )


def test_parts_that_share_a_person_do_not_add_up():
    assert one_positive_twice([0], [4]).value == 1 / 12
    assert not one_positive_twice([2, 0, 0], [0, 2, 2]).holds
    assert not one_positive_twice([0, 0], [2, 2]).holds


def test_a_tree_bounds_no_mixture():
    sample = Sample(["a"] * 5 + ["b"] * 3, [1] * 7 + [0])
    problem = ICERM(sample, ["fixed"], constraints=[ApprovalRate(at_most=3 / 8)])
    tree = solve(problem).certificate
    assert tree.check(problem.for_checker()).value == 6 / 8
    assert not tree.check(replace(problem, randomized=True).for_checker()).holds


def test_limits_that_only_a_mixture_meets_are_proved_infeasible():
    between = [ApprovalRate(at_least=0.3, at_most=0.45)]
    problem = ICERM(Sample([1, 2, 3, 4], [0, 1, 0, 1]), ["understate"], constraints=between)
    solution = solve(problem)
    assert solution.status == "infeasible" and verify(problem, solution)
    assert solve(replace(problem, randomized=True)).status == "optimal"


@pytest.mark.parametrize("seed", range(3))
def test_the_ascent_nears_the_relaxation_from_below(seed):
    problem = hard(seed)
    pairs = strong_pairs(FreeClass.of(problem))
    ascent, relaxation = Ascent(pairs), ermopt.solve_program(pairs.program.relaxed()).objective
    for _ in range(600):
        ascent.play()
    assert 0.97 * relaxation < pairs.program.dual_bound(ascent.duals) <= relaxation + 1e-6


def test_with_no_time_the_rule_matches_the_simpler_ones_and_the_bound_is_not_zero():
    problem = IAERM(*generators.random_graph(600))
    *_, answer = free_ia.by_tree(problem, Clock(0))
    error = cases.judged(problem, answer.classifier).value
    assert error <= solve(ICERM(problem.sample, problem.reporting)).objective
    assert error <= ermopt.plain_erm(problem).strategic_error
    assert error / 2 < answer.certificate.check(problem.for_checker()).value < error


def test_one_inflatable_column_is_a_threshold():
    random = np.random.default_rng(0)
    x = random.permutation(2000)
    sample = Sample(x, x + random.normal(0, 400, 2000) > 1000)
    solution = solve(IAERM(sample, [{"up": 1, "down": inf}]))
    assert solution.status == "optimal" and solution.solver != "tree"
    assert solution.objective == cases.errors(sample, x >= np.arange(2001)[:, None]).min()
