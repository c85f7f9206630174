"""Outcomes for a score to imitate: one monotone rule's, near the best mixture, with room to err."""

from dataclasses import replace
from itertools import combinations
from math import inf

import numpy as np

from ermopt.formulations.classifiers.mixture import Mixture
from ermopt.formulations.problems.constraints import Linear
from ermopt.formulations.problems.problem import Problem
from ermopt.formulations.problems.restrictions import Restrictions
from ermopt.instances.arrays import Array
from ermopt.solvers.solve import solve_or_stop

_MOST_MARGIN = 0.002  # of the cost of getting every row wrong
_ROUNDS = 3
_BREACH_MARKUP = 3.0


def gains_and_charges(problem: Problem, prices: Array) -> tuple[Array, Array, float]:
    """Return what approving each row gains, what it is charged, and what the limits allow."""
    rows = Restrictions.of(problem).rows
    return problem.objective.gains, rows.matrix.T @ prices, float(prices @ rows.limits)


def lesson(
    problem: Problem, prices: Array, ranks: Array, solver: str, time_limit: float | None
) -> Array | None:
    """Round the best mixture by refusing corners of what its members disagree on.

    Those members can be far apart, so that neither they nor their mean are worth imitating.
    `solve` rounds by a MILP, but that takes longer, and its answer depends on the clock.
    """
    gains, charges, allowed = gains_and_charges(problem, prices)
    weights = problem.sample.weights
    amounts = np.divide(charges, weights, out=np.zeros(len(weights)), where=weights > 0)
    # A margin of about one standard error lets a copy that is not exact still meet the limits.
    noise = np.linalg.norm(charges) / 2
    allowed -= min(float(noise), _MOST_MARGIN * float(np.abs(gains).sum()))
    limits, outcomes = [*problem.constraints, Linear(amounts, at_most=allowed)], None
    for _ in range(_ROUNDS):
        tighter = replace(problem, constraints=limits, randomized=True)
        mixture = solve_or_stop(tighter, solver, time_limit).classifier
        if not isinstance(mixture, Mixture):
            break
        members = np.array([problem.outcomes(member) for member in mixture.members])
        outcomes = np.asarray(members.any(axis=0))
        if not len(rows := np.flatnonzero(outcomes & ~members.all(axis=0))):
            break
        excess = charges @ outcomes - allowed
        outcomes[rows[_corner(ranks[:, rows], gains[rows], charges[rows], excess)]] = False
        refused = members.any(axis=0) & ~outcomes
        limits.append(Linear(1.0 * refused, at_most=0))
    return outcomes


def _corner(ranks: Array, gains: Array, charges: Array, excess: float) -> Array:
    """Mark the rows, low in two columns, whose refusal sheds the `excess` at least cost."""
    ranks = np.vstack([ranks - ranks.min(axis=1, keepdims=True), 0 * ranks[0]])
    least, best = inf, np.zeros(len(gains), bool)
    for first, second in combinations(ranks, 2):
        tables = np.zeros((first.max() + 1, second.max() + 1, 2))
        np.add.at(tables, (first, second), np.column_stack([gains, charges]))
        lost, shed = np.moveaxis(tables.cumsum(axis=0).cumsum(axis=1), 2, 0)
        costs = lost + _BREACH_MARKUP * np.maximum(excess - shed, 0)
        if costs.min() < least:
            a, b = np.unravel_index(costs.argmin(), costs.shape)
            least, best = costs.min(), (first <= a) & (second <= b)
    return best
