"""The best mixture by an LP back end."""

from itertools import combinations
from math import inf

import numpy as np

from ermopt.formulations.pool import Limits, Multipliers, Pool, slack
from ermopt.instances.arrays import Array
from ermopt.solvers.hull import Hull, Mix, best_single
from ermopt.solvers.interface import Backend, Clock

# A larger pool is priced, and only the columns that help enter the LP.
WHOLE_POOL = 50_000


def best_mixture(pool: Pool, limits: Limits, backend: Backend, clock: Clock) -> Mix:
    """Find the fairest mixture; then, if that meets gamma, the most accurate one that does."""
    fairest = best_single(pool, Limits(-1.0, limits.between), Multipliers())
    if pool.between is not None and fairest.multipliers.index:
        start = np.append(fairest.members, pool.between.argmin())
        fairest = _solve(pool, Limits(inf, limits.between), start, backend, clock) or fairest
    if not fairest.multipliers.index or pool.indices[
        fairest.members
    ] @ fairest.weights > limits.index + slack(limits.index):
        return Mix(fairest.members, fairest.weights, fairest.multipliers, "infeasible")
    found = _solve(pool, limits, fairest.members, backend, clock)
    return found or Mix(fairest.members, fairest.weights, Multipliers(), "stopped")


def best_choice(pool: Pool, limits: Limits, backend: Backend, clock: Clock) -> Mix:
    """Pick one classifier by a MILP. Those that break a limit are left out, tolerances or not."""
    columns = np.flatnonzero(pool.meeting(limits))
    if len(columns) > WHOLE_POOL // 25:  # the rest cannot win, and would stall its presolve
        columns = columns[np.argsort(pool.errors[columns])[: WHOLE_POOL // 25]]
    x = (
        backend.solve(pool.program(limits, columns, whole=True), clock.left).x
        if len(columns)
        else None
    )
    return (
        best_single(pool, limits, Multipliers())
        if x is None
        else Mix(columns[[x.argmax()]], np.ones(1), Multipliers())
    )


def _solve(
    pool: Pool, limits: Limits, feasible: Array, backend: Backend, clock: Clock
) -> Mix | None:
    columns = np.union1d(
        feasible, np.arange(0, len(pool), 1 if len(pool) <= WHOLE_POOL else len(pool) // 2000)
    )
    while True:
        result = backend.solve_linear(pool.program(limits, columns), clock)
        if result.x is None or result.duals is None:
            return None
        prices, (by_index, by_between) = (
            [*np.maximum(-result.duals[1:], 0).tolist(), 0.0],
            pool.row_scales,
        )
        if limits.index < inf:
            multipliers = Multipliers(1.0, prices[0] / by_index, prices[1] / by_between)
        else:
            multipliers = Multipliers(0.0, 1.0, prices[0] * by_index / by_between)
        values = pool.lagrangian(multipliers)
        better = np.flatnonzero(values < values[columns].min() - 1e-13)
        if not len(better):
            break
        columns = np.union1d(columns, np.append(better[:: 1 + len(better) // 500], values.argmin()))
    # The solver's point is feasible only to a tolerance, and may be interior: solve again,
    # exactly, on the classifiers that it uses.
    if pool.between is None:
        exact = Hull.of(pool, np.union1d(feasible, columns[result.x > 1e-9])).mix(limits.index)
        return Mix(exact.members, exact.weights, multipliers, result.claim)
    used = np.union1d(feasible, columns[np.argsort(-result.x)[:8]])
    vertex = _best_vertex(pool, limits, used)
    return vertex and Mix(*vertex, multipliers, result.claim)


def _best_vertex(pool: Pool, limits: Limits, used: Array) -> tuple[Array, Array] | None:
    """Try every basis: one more classifier than there are tight limits."""
    rows, bounds = np.array([pool.indices[used], pool.between[used]]), np.array(limits)  # type: ignore[index]
    costs = (pool.errors if limits.index < inf else pool.indices)[used]
    best, vertex = inf, None
    for tight in ([], [1], [0], [0, 1])[: 4 if limits.index < inf else 2]:
        for basis in map(list, combinations(range(len(used)), len(tight) + 1)):
            system = np.vstack([np.ones(len(basis)), rows[tight][:, basis]])
            try:
                weights = np.linalg.solve(system, [1, *bounds[tight]])
            except np.linalg.LinAlgError:
                continue
            meets = (
                rows[:, basis] @ weights <= bounds + np.array([slack(b) for b in limits])
            ).all()
            if (
                meets
                and weights.min() > 0
                and abs(weights.sum() - 1) < 1e-12
                and costs[basis] @ weights < best - 1e-15
            ):
                best, vertex = float(costs[basis] @ weights), (used[basis], weights)
    return vertex
