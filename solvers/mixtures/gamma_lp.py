"""Jin and Lee's LP as a master: the best mixture of some rules under gamma, by a back end."""

from itertools import combinations
from math import inf

import numpy as np

from ermopt.formulations.problems.candidates import Candidates, Prices
from ermopt.formulations.problems.fairness import Gammas, slack
from ermopt.formulations.problems.listed_programs import shares_lp, typical_sizes
from ermopt.instances.arrays import Array
from ermopt.solvers.interface import Backend, Clock
from ermopt.solvers.mixtures.generation import Mix
from ermopt.solvers.mixtures.hull import Hull, best_single

# A longer list is priced, and only the rules that help enter the LP.
ALL_AT_ONCE = 50_000


def best_mixture(candidates: Candidates, limits: Gammas, backend: Backend, clock: Clock) -> Mix:
    """Find the fairest mixture; then, if that meets gamma, the most accurate one that does."""
    fairest = best_single(candidates, Gammas(-1.0, limits.between), Prices.under_gamma())
    if candidates.between is not None and fairest.prices.on_index:
        start = np.append(fairest.members, candidates.between.argmin())
        fairest = _solve(candidates, Gammas(inf, limits.between), start, backend, clock) or fairest
    if not fairest.prices.on_index or candidates.indices[
        fairest.members
    ] @ fairest.weights > limits.index + slack(limits.index):
        return Mix(fairest.members, fairest.weights, fairest.prices, "infeasible")
    found = _solve(candidates, limits, fairest.members, backend, clock)
    return found or Mix(fairest.members, fairest.weights, Prices.under_gamma(), "stopped")


def best_choice(candidates: Candidates, limits: Gammas, backend: Backend, clock: Clock) -> Mix:
    """Pick one classifier by a MILP. Those that break a limit are left out, tolerances or not."""
    columns = np.flatnonzero(candidates.meeting(limits))
    if len(columns) > ALL_AT_ONCE // 25:  # the rest cannot win, and would stall its presolve
        columns = columns[np.argsort(candidates.errors[columns])[: ALL_AT_ONCE // 25]]
    x = (
        backend.solve(shares_lp(candidates, limits, columns, integer=True), clock.left).x
        if len(columns)
        else None
    )
    return (
        best_single(candidates, limits, Prices.under_gamma())
        if x is None
        else Mix(columns[[x.argmax()]], np.ones(1), Prices.under_gamma())
    )


def _solve(
    candidates: Candidates, limits: Gammas, feasible: Array, backend: Backend, clock: Clock
) -> Mix | None:
    result = backend.solve_linear(shares_lp(candidates, limits), clock)
    if result.x is None or result.duals is None:
        return None
    duals = [*np.maximum(-result.duals[1:], 0).tolist(), 0.0]
    by_index, by_between = typical_sizes(candidates)
    if limits.index < inf:
        prices = Prices.under_gamma(duals[0] / by_index, duals[1] / by_between)
    else:
        prices = Prices.under_gamma(1.0, duals[0] * by_index / by_between, with_errors=False)
    # The solver's point is feasible only to a tolerance, and may be interior: solve again,
    # exactly, on the classifiers that it uses.
    if candidates.between is None:
        exact = Hull.of(candidates, np.union1d(feasible, np.flatnonzero(result.x > 1e-9))).mix(
            limits.index
        )
        return Mix(exact.members, exact.weights, prices, result.claim)
    used = np.union1d(feasible, np.argsort(-result.x)[:8])
    vertex = _best_vertex(candidates, limits, used)
    return vertex and Mix(*vertex, prices, result.claim)


def _best_vertex(candidates: Candidates, limits: Gammas, used: Array) -> tuple[Array, Array] | None:
    """Try every basis: one more classifier than there are tight limits."""
    rows, bounds = np.array([candidates.indices[used], candidates.between[used]]), np.array(limits)  # type: ignore[index]
    costs = (candidates.errors if limits.index < inf else candidates.indices)[used]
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
                best = float(costs[basis] @ weights)
                vertex = (used[basis], weights)
    return vertex
