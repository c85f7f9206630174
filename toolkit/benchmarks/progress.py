"""A run's error and bounds over time, and the measures taken from them."""

from math import inf
from typing import Any, NamedTuple

import numpy as np

from ermopt.formulations.problems.solution import Solution
from ermopt.formulations.programs.result import ProgramResult

MOST_POINTS = 200  # that a row keeps; the measures are taken from them all


class Point(NamedTuple):
    """How a run stood at one moment.

    Attributes
    ----------
    error : float
        Infinite while there is no allowed rule.
    checked_bound : float, optional
        None where the error and the bound are only the solver's word.
    """

    seconds: float
    error: float
    bound: float
    checked_bound: float | None = None

    @classmethod
    def of(cls, solution: Solution | ProgramResult) -> Point:
        """Describe a checked answer. An optimum has no gap, whatever its rounding left."""
        error = inf
        bound = float(solution.bound)
        checked = float(solution.checked_bound)
        if solution.objective is not None and solution.status != "approximate":
            error = float(solution.objective)
        if solution.status == "optimal":
            bound = error
            checked = error if solution.proof == "checked" else checked
        return cls(sum(solution.seconds), error, bound, checked)


def summarise(points: list[Point], limit: float, gap: float | None) -> dict[str, Any]:
    """Return a row's ``to_gap_s``, ``integral_s`` and ``progress``.

    The primal-dual integral is that of ``(error - bound) / error``, which is 1 before the first
    answer. It runs to the time limit, or until the gap is reached.
    """
    points = sorted(points, key=lambda point: point.seconds)
    to_gap = None
    area = 0.0
    since = 0.0
    share = 1.0
    for seconds, error, bound, checked in points:
        if checked is None or seconds > limit:
            continue
        area = area + share * (seconds - since)
        since = seconds
        if bound >= error:
            share = 0.0
        elif error == inf or bound == -inf:
            share = 1.0
        elif bound >= 0:
            share = 1 - bound / error
        else:  # tiers and programs can have negative costs
            share = min((bound - error) / bound, 1.0)
        # Both are infinite in a proof of infeasibility.
        if gap is not None and (checked >= error or error - checked <= gap):
            to_gap, share = seconds, 0.0
            break
    kept = np.linspace(0, len(points) - 1, min(len(points), MOST_POINTS)).round().astype(int)
    return {
        "to_gap_s": to_gap,
        "integral_s": area + share * (limit - since),
        "progress": [points[k] for k in kept],
    }
