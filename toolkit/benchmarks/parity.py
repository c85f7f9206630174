"""Mixtures under parity, against fairlearn's reduction around a monotone booster."""

from collections.abc import Iterator
from copy import deepcopy
from dataclasses import replace
from importlib import import_module
from typing import Any

import numpy as np

from ermopt.benchmarks.deployment import monotone_booster
from ermopt.benchmarks.rows import Row
from ermopt.benchmarks.timing import Shelf, side_by_side, timed
from ermopt.formulations.constraints import Parity
from ermopt.instances.arrays import Array
from ermopt.instances.errors import InputError
from ermopt.instances.sample import Sample
from ermopt.solvers.solve import solve_or_stop

_DIFFERENCE, _RATIO = 0.02, 0.8


def compare_parity(shelf: Shelf) -> Iterator[Row]:
    """Yield for each limit both sides' seconds, expected errors and the disparity left."""
    for name, problem in shelf("adult-ic"):
        groups = problem.sample.groups
        rows = [] if groups is None else list(zip(*groups.to_dict().values(), strict=True))
        if len(set(rows)) != 2:
            raise InputError(f"{name} needs two groups; set its group to a column such as sex.")
        group = np.array([row == rows[0] for row in rows])
        for title, (ours, theirs) in _limits(group, problem.sample.y).items():
            stated = replace(problem, constraints=[ours], randomized=True)
            yield from _race(f"{name}, {title}", stated, theirs, group)


def _limits(group: Array, y: Array) -> dict[str, tuple[Parity, Any]]:
    """Pair each limit with fairlearn's, which holds a group to the whole and not to the other.

    The first two are the same limit. One bound must serve both error rates, so it is the looser.
    """
    reductions = import_module("fairlearn.reductions")

    def majority(members: Array) -> float:
        return float(max(members.mean(), 1 - members.mean()))

    behind = min((group, ~group), key=lambda members: y[members].mean()).mean()
    whole = behind * _RATIO + 1 - behind  # everybody's rate, where the leading group's is 1
    odds = _DIFFERENCE * max(majority(group[y]), majority(group[~y]))
    return {
        f"approval rates within {_DIFFERENCE}": (
            Parity(difference=_DIFFERENCE),
            reductions.DemographicParity(difference_bound=_DIFFERENCE * majority(group)),
        ),
        f"approval ratio at least {_RATIO}": (
            Parity(ratio=_RATIO),
            reductions.DemographicParity(ratio_bound=min(whole, _RATIO / whole)),
        ),
        f"both error rates within {_DIFFERENCE}": (
            Parity("odds", difference=_DIFFERENCE),
            reductions.EqualizedOdds(difference_bound=odds),
        ),
    }


def _race(case: str, problem: Any, moment: Any, group: Array) -> Iterator[Row]:
    sample, reduction = problem.sample, import_module("fairlearn.reductions").ExponentiatedGradient
    X, points = {c.name: c.numbers for c in sample.X}, problem.relation.points(sample.X)

    def theirs() -> Any:
        model = reduction(monotone_booster(problem), deepcopy(moment))  # it keeps what it is fed
        return model.fit(points, sample.y.astype(int), sensitive_features=group)

    our_time, solution = timed(
        lambda: solve_or_stop(replace(problem, sample=Sample(X, sample.y, groups=group)))
    )
    if solution.status != "optimal":
        raise RuntimeError(f"{case}: ermopt's answer is {solution.status}")
    their_time, model = timed(theirs, warm=False)
    chances = sum(w * model.predictors_[k].predict(points) for k, w in model.weights_.items() if w)
    against, (limit,) = "fairlearn, monotone booster", problem.limits
    yield side_by_side(f"{case}, seconds", against, their_time, our_time)
    errors = float(np.abs(chances - 1.0 * sample.y).sum()), solution.figures["errors"]
    yield side_by_side(f"{case}, errors", against, *errors)
    # fairlearn stops within a tolerance of the limit, which can save it errors.
    reached = limit.measured(np.asarray(chances)), solution.figures["constraints"][0]
    yield side_by_side(f"{case}, reached", against, *(each["value"] or 0.0 for each in reached))
