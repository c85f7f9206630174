"""The limit on each group's error, against enumeration and on new rows."""

from dataclasses import replace

import numpy as np
import pytest

import cases
import ermopt
from ermopt import ICERM, GroupError, InputError, Sample, solve
from ermopt.formulations.problems import intervals


def drawn(kind, seed):
    """Return a problem with groups, and each possible outcome's cost and errors by group."""
    problem, every = cases.problem_and_outcomes(kind, seed)
    given = problem.sample
    groups = np.random.default_rng(seed).integers(0, 3, len(given))
    sample = Sample(given.X, given.y, given.weights, groups)
    parts = [part for g in range(3) if (part := sample.weights * (groups == g)).any()]
    errors = np.array([np.average(every != sample.y, axis=1, weights=part) for part in parts])
    return replace(problem, sample=sample), cases.errors(sample, every), errors


@pytest.mark.parametrize("seed", range(24))
@pytest.mark.parametrize("kind", ["ic table", "ic graph", "ia table", "ia graph"])
def test_a_limit_that_is_just_met_and_one_that_is_just_missed(kind, seed):
    problem, risks, errors = drawn(kind, seed)
    worst = errors.max(axis=0)
    least = float(worst.min())
    limited = replace(problem, constraints=[GroupError(at_most=least)])
    solution = solve(limited, ["auto", "highs"][seed % 2])
    assert solution.status == "optimal" and ermopt.verify(limited, solution)
    assert solution.objective == pytest.approx(risks[worst <= least + 1e-12].min())
    assert solution.figures["constraints"][0]["value"] == pytest.approx(least)
    mixed = solve(replace(limited, randomized=True))
    assert mixed.objective == pytest.approx(
        cases.best_mixture(risks, errors, [least] * len(errors))
    )
    if least > 0.01:
        missed = solve(limited.with_limit(0, least - 0.001))
        assert missed.status == "infeasible"
        for cure in missed.figures.get("could_be_met_by", ()):
            assert solve(limited.with_limit(0, cure["nearest_limit"])).status == "optimal"


def test_approving_nobody_meets_a_limit_that_equals_its_error():
    sample = Sample(np.arange(10), [1, 1, 1] + [0] * 7, groups=["a"] * 10)
    solution = solve(ICERM(sample, ["understate"], constraints=[GroupError(at_most=0.3)]))
    assert (solution.status, solution.objective) == ("optimal", 0.3)


def two_groups(rows, seed=0):
    """A small group repays from a higher income, and the rule cannot see the group."""
    random = np.random.default_rng(seed)
    small = random.random(rows) < 0.25
    income = random.normal(size=rows).round(2)
    y = 4 * (income - 1.2 * small) + random.logistic(size=rows) > 0
    return Sample({"income": income}, y, groups={"group": np.where(small, "small", "large")})


def limited(sample, at_most, **settings):
    limit = GroupError(at_most=at_most)
    return ICERM(sample, {"income": "understate"}, constraints=[limit], **settings)


def test_the_frontier_starts_at_the_least_worst_error_and_its_slope_is_the_price():
    problem = limited(two_groups(300), 0.3, randomized=True)
    points = ermopt.frontier(problem, 4).points
    errors = [point["error"] for point in points]
    assert errors == sorted(errors, reverse=True) and errors[0] > errors[-1]
    assert solve(problem.with_limit(0, points[0]["limit"] - 0.001)).status == "infeasible"
    at = points[1]["limit"]
    here, eased = (solve(problem.with_limit(0, at + step)) for step in (0, 1e-5))
    slope = (eased.objective - here.objective) / 1e-5
    assert here.figures["shadow_prices"][0]["price"] == pytest.approx(slope, rel=1e-3) and slope < 0


def test_fit_keeps_the_limit_on_new_rows_and_evaluate_judges_it():
    problem, new = limited(two_groups(4000), 0.26), limited(two_groups(50_000, 1), 0.26)
    fitted = ermopt.fit(problem, "additive", confidence=0.95)
    free = ermopt.fit(replace(problem, constraints=[]), "additive")
    assert fitted.verified and fitted.figures["constraints"][0]["value"] < 0.24
    found = ermopt.evaluate(new, fitted.classifier)
    (limit,) = found.limits
    assert (limit.name, limit.verdict) == ("group error at most 0.26", "holds")
    assert limit.value == pytest.approx(max(group.error.value for group in found.groups))
    assert ermopt.evaluate(new, free.classifier).limits[0].verdict == "broken"
    at_its_value = new.with_limit(0, limit.value)
    assert ermopt.evaluate(at_its_value, fitted.classifier).limits[0].verdict == "unclear"
    table = fitted.classifier.cutoffs(problem).to_dict()
    assert [value <= 0.26 for value in table[limit.name]] == [
        word == "yes" for word in table["meets_limits"]
    ]
    (cure,) = ermopt.fit(problem.with_limit(0, 0.05), "additive").figures["could_be_met_by"]
    with pytest.raises(InputError, match="nearest limit that can be kept is group error at most"):
        ermopt.fit(problem.with_limit(0, cure["nearest_limit"]), "additive", confidence=0.95)


def test_the_interval_covers_the_worst_of_several_equal_groups():
    random = np.random.default_rng(0)
    group = np.arange(600) % 4
    sample = Sample(group, random.random(600) < 0.5)
    tallies = (
        intervals.Approvals.of(sample, 1.0 * (sample.y ^ (random.random(600) < 0.2)), group)
        for _ in range(400)
    )
    found = [intervals.group_error(each, 0.9) for each in tallies]
    assert np.mean([each.high >= 0.2 for each in found]) >= 0.9
    assert 0.85 <= np.mean([each.low <= 0.2 for each in found]) < 0.97


def test_in_a_file_and_in_an_estimator(loans):
    loans.write_text(loans.read_text() + '[[constraints]]\nkind = "group_error"\nat_most = 0.4\n')
    problem = ermopt.load(loans)
    assert problem.constraints == (GroupError(at_most=0.4),) and solve(problem).verified
    assert problem.fingerprint != problem.with_limit(0, 0.5).fingerprint

    import pandas as pd

    sample = two_groups(2000)
    X = pd.DataFrame(sample.X.to_dict() | sample.groups.to_dict())
    for kind in (ermopt.ICClassifier, ermopt.IAClassifier):
        model = kind(
            {"income": "understate"},
            model="additive",
            constraints=[GroupError(at_most=0.26)],
            group="group",
        )
        wrong = pd.Series(model.fit(X, sample.y).predict(X) != sample.y)
        assert wrong.groupby(X["group"]).mean().max() <= 0.26


def test_bad_input_is_refused():
    many = Sample(np.arange(101), np.arange(101) % 2, groups=np.arange(101))
    for call, message in [
        (lambda: GroupError(at_most=1.5), "from 0 to 1"),
        (lambda: GroupError(at_most=None), "no limit"),
        (lambda: limited(Sample({"income": [1, 2]}, [0, 1]), 0.5), "GroupError needs groups"),
        (lambda: ICERM(many, ["understate"], constraints=[GroupError(at_most=1)]), "limit of 100"),
    ]:
        with pytest.raises(InputError, match=message):
            call()
