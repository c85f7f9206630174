"""Confidence limits for each limit's quantity."""

import numpy as np
import pytest
from scipy.stats import binomtest

import ermopt
from ermopt.formulations.problems import intervals
from ermopt.formulations.problems.intervals import Approvals, Cells, groups_for, population_limits

LIMITS = [
    ermopt.ApprovalRate(at_most=0.5),
    ermopt.BadRate(at_most=0.5),
    ermopt.Parity("approval", difference=0.1, ratio=0.5),
    ermopt.Parity("odds", difference=0.1),
]


def drawn(rows, seed=0, **more):
    random = np.random.default_rng(seed)
    group = random.choice(3, rows, p=[0.5, 0.3, 0.2])
    x = random.normal(size=rows) + 0.4 * group
    sample = ermopt.Sample(x, x + random.logistic(size=rows) > 0, groups=group, **more)
    problem = ermopt.FairERM(
        sample,
        ermopt.IncentiveCompatible(),
        reporting=["understate"],
        alpha=1,
        a=1,
        c=2,
        gamma=0.1,
        between_gamma=0.1,
        constraints=LIMITS,
    )
    return problem, x


def measured(problem, found, confidence=0.95):
    return np.array([each.interval(found, confidence) for each in population_limits(problem)])


def tally(problem, outcomes):
    return Approvals.of(problem.sample, outcomes, groups_for(problem))


@pytest.mark.parametrize("successes", [0, 3, 20])
def test_wilson_agrees_with_scipy(successes):
    expected = binomtest(successes, 20).proportion_ci(0.95, "wilson")
    assert intervals.wilson(successes / 20, 20, 0.975)[1:] == pytest.approx(expected)


def test_values_are_those_that_the_checker_measures():
    problem, x = drawn(300, weights=np.linspace(1, 3, 300))
    sample, outcomes = problem.sample, x > 0.8
    parts = ermopt.decompose(sample.y, outcomes, sample.groups, 1, 1, 2, sample.weights)
    expected = [limit.value(1.0 * outcomes) for limit in problem.limits]
    value, low, high = measured(problem, tally(problem, outcomes)).T
    assert value == pytest.approx([*expected, parts.index, parts.between])
    assert (low <= value).all()
    assert (value < high).all()
    assert np.ptp(measured(problem, tally(problem, outcomes), 0.5), axis=1).max() < 1e-7


def test_cutoffs_are_tallied_as_each_rule_is():
    problem, x = drawn(200)
    cutoffs = np.array([-np.inf, 0, 1, np.inf])
    found = Approvals.by_cutoff(problem.sample, np.searchsorted(cutoffs, x), 4, groups_for(problem))
    each = np.stack([measured(problem, tally(problem, x > cutoff)) for cutoff in cutoffs], axis=-1)
    np.testing.assert_allclose(measured(problem, found), each, atol=1e-7)


def test_counts_are_people_and_the_scale_of_weights_is_nothing():
    counts = np.arange(100) % 4
    problem, x = drawn(100, counts=counts, weights=np.full(100, 1e6))
    rows = np.repeat(np.arange(100), counts)
    long = problem.restated(sample=drawn(100)[0].sample.take(rows))
    assert problem.sample.effective_size == counts.sum()
    np.testing.assert_allclose(
        measured(problem, tally(problem, x > 0)), measured(long, tally(long, x[rows] > 0))
    )


@pytest.mark.parametrize("size", [300, 5000])
@pytest.mark.parametrize("cutoff", [0.0, 1.2])
def test_each_side_covers(size, cutoff):
    problem, x = drawn(20_000)
    population = tally(problem, x > cutoff)
    truth = measured(problem, population)[:, 0]
    shares = population.by_outcome.shares
    covered = []
    for people in np.random.default_rng(1).multinomial(size, shares.ravel(), 300):
        cells = people.reshape(shares.shape) / size
        everyone = Cells(cells.sum(axis=0), cells.sum(axis=0) / size)
        _, low, high = measured(problem, Approvals(everyone, Cells(cells[1], cells[1] / size))).T
        covered.append([low <= truth, truth <= high])
    assert np.mean(covered, axis=0).min() >= 0.91
    assert np.mean(covered, axis=0)[:, [0, 1, 5]].max() < 0.995  # and they are not merely wide
