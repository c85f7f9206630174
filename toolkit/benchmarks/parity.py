"""Mixtures under parity, against fairlearn's reduction around a monotone booster."""

from collections.abc import Iterator
from dataclasses import replace
from importlib import import_module
from typing import Any

import numpy as np

from ermopt.benchmarks.deployment import monotone_booster
from ermopt.benchmarks.rows import Row
from ermopt.benchmarks.timing import Shelf, side_by_side, timed
from ermopt.formulations.problems.constraints import Parity
from ermopt.formulations.problems.problem import Problem
from ermopt.instances.arrays import Array
from ermopt.instances.errors import InputError
from ermopt.instances.sample import Sample
from ermopt.solvers.solve import solve_or_stop

_LIMITS = {
    "approval rates within 0.02": Parity(difference=0.02),
    "approval ratio at least 0.8": Parity(ratio=0.8),
    "both error rates within 0.02": Parity("odds", difference=0.02),
}


def compare_parity(shelf: Shelf) -> Iterator[Row]:
    """Yield for each limit both sides' seconds, expected errors and the disparity left."""
    for name, problem in shelf("adult-ic"):
        group = two_groups(name, problem)
        for title, limit in _LIMITS.items():
            stated = replace(problem, constraints=[limit], randomized=True)
            yield from _race(f"{name}, {title}", stated, limit, group)


def two_groups(name: str, problem: Problem) -> Array:
    """Mark the rows of the first of a problem's two groups."""
    groups = problem.sample.groups
    rows = [] if groups is None else list(zip(*groups.to_dict().values(), strict=True))
    if len(set(rows)) != 2:
        raise InputError(f"{name} needs two groups; set its group to a column such as sex.")
    return np.array([row == rows[0] for row in rows])


def _moment(limit: Parity, group: Array, y: Array) -> Any:
    """State a limit in fairlearn's way, which holds a group to the whole and not to the other.

    It is the same limit, but for odds: one bound must serve both error rates, so it is the looser.
    """
    reductions = import_module("fairlearn.reductions")

    def majority(members: Array) -> float:
        return float(max(members.mean(), 1 - members.mean()))

    if limit.difference is None:
        assert limit.ratio is not None
        behind = min((group, ~group), key=lambda members: y[members].mean()).mean()
        whole = behind * limit.ratio + 1 - behind  # everybody's rate, if the leading group's is 1
        return reductions.DemographicParity(ratio_bound=min(whole, limit.ratio / whole))
    kind, share = {
        "approval": (reductions.DemographicParity, majority(group)),
        "true_positive": (reductions.TruePositiveRateParity, majority(group[y])),
        "false_positive": (reductions.FalsePositiveRateParity, majority(group[~y])),
        "odds": (reductions.EqualizedOdds, max(majority(group[y]), majority(group[~y]))),
    }[limit.of]
    return kind(difference_bound=limit.difference * share)


def fit_fairlearn(problem: Problem, limit: Parity, points: Array, group: Array) -> Any:
    """Fit fairlearn's reduction around a monotone booster to a problem's `points`."""
    y = problem.sample.y
    reduction = import_module("fairlearn.reductions").ExponentiatedGradient
    model = reduction(monotone_booster(problem), _moment(limit, group, y))
    return model.fit(points, y.astype(int), sensitive_features=group)


def chances_of(model: Any, points: Array) -> Array:
    """Return each point's chance of approval under fairlearn's mixture."""
    members = ((weight, model.predictors_[k]) for k, weight in model.weights_.items() if weight)
    return np.asarray(sum(weight * member.predict(points) for weight, member in members))


def _race(case: str, problem: Problem, parity: Parity, group: Array) -> Iterator[Row]:
    sample = problem.sample
    X = {c.name: c.numbers for c in sample.X}
    points = problem.encoding.points(sample.X)
    our_time, solution = timed(
        lambda: solve_or_stop(replace(problem, sample=Sample(X, sample.y, groups=group)))
    )
    if solution.status != "optimal":
        raise RuntimeError(f"{case}: ermopt's answer is {solution.status}")
    their_time, model = timed(lambda: fit_fairlearn(problem, parity, points, group), warm=False)
    chances = chances_of(model, points)
    against, (limit,) = "fairlearn, monotone booster", problem.limits
    yield side_by_side(f"{case}, seconds", against, their_time, our_time)
    errors = float(np.abs(chances - 1.0 * sample.y).sum()), solution.figures["errors"]
    yield side_by_side(f"{case}, errors", against, *errors)
    # fairlearn stops within a tolerance of the limit, which can save it errors.
    reached = limit.measured(chances), solution.figures["constraints"][0]
    yield side_by_side(f"{case}, reached", against, *(each["value"] or 0.0 for each in reached))
