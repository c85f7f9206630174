"""Every check can fail. These forge solutions in memory, where no file's seal gives them away."""

from dataclasses import replace

import numpy as np
import pytest

import ermopt
from ermopt import IAERM, Sample, examples, generators, solve, verify
from ermopt.formulations.classifier import Constant
from ermopt.formulations.pool import Multipliers
from ermopt.formulations.solution import conclude


def fails(problem, solution, check, **changes):
    assert verify(problem, solution)
    failed = verify(problem, replace(solution, **changes)).failed
    assert any(check in found.name for found in failed), failed


def test_a_forged_ic_solution():
    problem = examples.loans(300)
    solution = solve(problem)
    certificate, rule = solution.certificate, solution.classifier.finished()
    flow = certificate.flow
    for forged, check in (
        (flow._replace(tails=flow.heads, heads=flow.tails), "possible reports"),
        (flow._replace(amounts=-flow.amounts), "possible reports"),
        (flow._replace(amounts=flow.amounts << 62), "possible reports"),
        (flow._replace(amounts=2 * flow.amounts), "checked bound"),
        (flow._replace(tails=flow.tails + 300), "fit the problem"),
    ):
        fails(problem, solution, check, certificate=replace(certificate, flow=forged))
    fails(problem, solution, "objective", classifier=Constant(True))
    fails(problem, solution, "objective", objective=0.01)
    fails(problem, solution, "other figures", figures={**solution.figures, "errors": 0})
    falling = replace(rule.fill, values=np.where(rule.fill.axes < 0, -1, 1) * rule.fill.values)
    fails(problem, solution, "incentive compatible", classifier=replace(rule, fill=falling))
    other = replace(problem, sample=Sample(problem.sample.X, problem.sample.y, np.full(300, 2)))
    assert "data" in verify(other, solution).failed[0].name


def test_a_cut_proves_nothing_about_moves_that_are_not_transitive():
    problem = examples.three_points()
    cut = solve(ermopt.ICERM(problem.sample, problem.reporting))
    fails(problem, solve(problem), "minimum cut", certificate=cut.certificate)


@pytest.mark.parametrize("formulation", ["strong", "textbook"])
def test_no_prices_prove_more_than_the_optimum(formulation):
    problem, random = IAERM(*generators.geometric(150, noise=2.0)), np.random.default_rng(0)
    solution = solve(problem, formulation=formulation)
    certificate = solution.certificate
    for _ in range(50):
        prices = (certificate.prices * random.uniform(0.8, 1.5, len(certificate.prices))).astype(
            int
        )
        assert replace(certificate, prices=prices).check(problem).value <= solution.objective
    fails(problem, solution, "prices", certificate=replace(certificate, prices=-certificate.prices))
    unaware = replace(solution.classifier, relation=solution.classifier.relation.bare())
    fails(problem, solution, "expects these moves", classifier=unaware)


def test_a_forged_fair_solution():
    problem = examples.fair_loans(500)
    solution = solve(problem)
    certificate, layers = solution.certificate, solution.certificate.evidence
    fails(
        problem,
        solution,
        "checked bound",
        certificate=replace(certificate, multipliers=Multipliers(1.0, 0.1)),
    )
    fails(
        problem,
        solution,
        "not negative",
        certificate=replace(certificate, multipliers=Multipliers(2.0, 1.0)),
    )
    for forged, check in (
        (replace(layers, steep=layers.shallow), "carry every block"),
        (replace(layers, blocks=np.roll(layers.blocks, 1)), "within blocks"),
    ):
        fails(problem, solution, check, certificate=replace(certificate, evidence=forged))
    for weights, check in (([0, 1], "at most gamma"), ([0.1, 0.1], "distribution")):
        fails(
            problem,
            solution,
            check,
            classifier=replace(solution.classifier, weights=np.array(weights)),
        )


def test_small_costs_do_not_hide_a_gap():
    sample = Sample([0, 1], [0, 1], [1 / 3, 1 / 7])
    problem = ermopt.ICERM(sample, ["understate"], false_positive=1e-13, false_negative=1e-13)
    assert conclude(problem, problem.fallback()).status == "feasible"
