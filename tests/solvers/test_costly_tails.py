"""A few people who can afford any lie do not spoil the rule for the rest."""

import numpy as np
import pytest

import ermopt
from ermopt import IAERM, Budget, Moves, Sample, fit

MOVES = {"income": "overstate", "debt": "understate"}


def error_with(sample, amounts):
    people = Sample(sample.X.to_dict() | {"purse": amounts}, sample.y)
    solution = fit(IAERM(people, Moves(MOVES, Budget({"column": "purse"}))))
    assert solution.verified
    return solution.objective


@pytest.mark.parametrize("riches", [1e5, 1e200])
def test_one_rich_person_costs_about_one_error(riches):
    sample = ermopt.examples.loans(1000).sample
    amounts = np.full(1000, 3.0)
    equal = error_with(sample, amounts)
    amounts[np.flatnonzero(~sample.y)[0]] = riches
    assert error_with(sample, amounts) <= equal + 0.003


def test_so_does_one_who_is_not_among_the_rows_that_start_the_fit(monkeypatch):
    monkeypatch.setattr("ermopt.solvers.learning.costly._ROWS_TO_START", 50)
    sample = ermopt.examples.loans(1000).sample
    equal = error_with(sample, np.full(1000, 3.0))
    for row in np.flatnonzero(~sample.y)[:3]:
        assert error_with(sample, np.where(np.arange(1000) == row, 1e9, 3.0)) <= equal + 0.01


def test_under_a_heavy_tail_it_is_no_worse_than_the_plain_weights():
    sample = ermopt.examples.loans(2000).sample
    amounts = np.random.default_rng(0).pareto(0.7, 2000)
    plain = fit(IAERM(sample, Moves(MOVES, Budget(1e-9)))).classifier
    best_scores = plain.score(sample.X) + amounts * np.hypot(*plain.weights.values())
    errors = sample.y.sum() + np.cumsum(1 - 2 * sample.y[np.argsort(-best_scores)])
    assert error_with(sample, amounts) <= errors.min() / 2000 + 0.003
