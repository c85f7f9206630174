"""`fit` under constraints that need people reordered."""

from dataclasses import replace

import numpy as np
import pytest

import ermopt
from ermopt import ICERM, Parity, Sample


def problem_of(seed, rows=4000):
    """Labels need every column high, and one group gathers in a corner where they are rare."""
    rng = np.random.default_rng(seed)
    a, b, c = rng.integers(0, 10, (3, rows))
    group = rng.random(rows) < np.where((a >= 8) & (b < 4), 0.9, 0.25)
    y = rng.random(rows) < np.where((a >= 4) & (b >= 5) & (c >= 2), 0.9 - 0.3 * group, 0.05)
    sample = Sample({"a": a, "b": b, "c": c}, y, groups=group)
    return ICERM(sample, ["understate"] * 3, constraints=[Parity("odds", difference=0.02)])


@pytest.fixture(scope="module")
def fitted():
    problem = problem_of(0)
    return problem, ermopt.fit(problem, "trees")


def test_it_meets_equal_odds_near_the_bound(fitted):
    problem, solution = fitted
    bound = ermopt.solve(replace(problem, randomized=True)).objective
    assert solution.verified and solution.figures["constraints"][0]["slack"] >= 0
    assert solution.objective <= bound + 0.01


def test_its_error_holds_on_new_rows(fitted):
    solution, new = fitted[1], problem_of(1, 8000)
    outcomes = new.outcomes(solution.classifier)
    assert new.errors(outcomes) / new.sample.total < solution.objective + 0.02


def test_its_probabilities_are_of_the_label(fitted):
    problem, solution = fitted
    y, chances = problem.sample.y, solution.classifier.probability(problem.sample.X)
    assert chances.mean() == pytest.approx(y.mean(), abs=0.005)
    assert np.mean((chances - y) ** 2) < 0.9 * y.var()
