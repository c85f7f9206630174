"""Closing a MILP whose relaxation is fractional only here and there.

Rows away from the fractional variables are priced at their duals instead of enforced. What is left
falls into small independent MILPs, whose optima add up to a lower bound. If their solutions also
keep to the priced rows, tightly where the price is not zero, that bound is the optimum. If not,
the rows concerned are enforced too. This is the idea of Savchynskyy et al.'s CombiLP.
"""

import logging
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from ermopt.formulations.programs.program import Program
from ermopt.instances.arrays import Array
from ermopt.instances.compiled.kernels import in_parallel
from ermopt.solvers.interface import Backend, Clock, Result

_log = logging.getLogger(__name__)
_BUNDLE = 400  # variables; a call to a solver costs as much as solving this many
_NOISE = 1e-6


def fractional(x: Array) -> Array:
    """Mark the entries that are not whole."""
    return np.asarray(np.abs(x - np.rint(x)) > _NOISE)


def by_clusters(
    program: Program, relaxed: Result, backend: Backend, clock: Clock, unit: float
) -> Iterator[Result]:
    """Yield ever better bounds. Only a result that claims to be optimal need be feasible.

    The program has <= rows and variables from 0 to 1, and its objective moves in steps of `unit`.
    """
    assert relaxed.x is not None and relaxed.duals is not None
    backend = replace(backend, options={**backend.proving, **backend.options})
    start, duals, matrix = relaxed.x, np.minimum(relaxed.duals, 0), program.matrix
    touches, open_ = abs(matrix), fractional(start)
    # A nudge toward the relaxation's values keeps ties from spreading the clusters.
    nudge = 0.2 * unit / max(len(start), 1) * ~open_
    enforced, x = touches @ open_ > 0, start.copy()
    solved: set[bytes] = set()
    while True:
        inside = touches.T @ enforced > 0
        enforced = touches @ ~inside == 0
        clusters = independent_parts(touches, enforced)
        if clusters and not enforced.all() and len(clusters[0][1]) > 0.3 * len(x) > 1000:
            enforced[:] = True  # one cluster has spread so far that nothing is gained
            continue
        prices = duals * ~enforced
        costs = program.costs - matrix.T @ prices + nudge * inside * (1 - 2 * np.rint(start))
        priced = replace(program, costs=costs)
        bundles = _bundles([c for c in clusters if c[0].tobytes() not in solved])
        _log.info(
            "solving %d clusters of up to %d variables",
            len(clusters),
            len(clusters[0][1]) if clusters else 0,
        )

        def attempt(bundle: tuple[Array, Array], priced: Program = priced) -> Result:
            return backend.solve(priced.part(*bundle), clock.left)

        results = in_parallel(attempt, bundles) if backend.concurrent else map(attempt, bundles)
        unproved, claim = 0.0, "optimal"
        for (rows, variables), result in zip(bundles, results, strict=True):
            x[variables] = start[variables] if result.x is None else result.x
            floor = np.minimum(costs[variables], 0).sum()
            floor = max(floor, priced.part(rows, variables).dual_bound(duals[rows]))
            unproved += costs[variables] @ x[variables] - max(
                floor, -np.inf if result.bound is None else result.bound
            )
            if result.x is None or result.claim != "optimal":
                claim = "stopped"
        # Nothing, if the relaxation was solved exactly; but it may have been cut short.
        unproved += (costs * x - np.minimum(costs, 0)) @ ~inside
        solved = {rows.tobytes() for rows, _ in clusters}
        nudges = (nudge * inside) @ (1 - np.rint(start))
        bound = float(costs @ x - unproved + prices @ program.limits + program.offset - nudges)
        excess = matrix @ x - program.limits
        broken = ~enforced & ((excess > _NOISE) | ((prices < 0) & (excess < -_NOISE)))
        done = claim != "optimal" or not broken.any()
        yield Result(claim if done else "stopped", x.copy(), bound=bound)
        if done:
            return
        for _ in range(2):
            broken = touches @ (touches.T @ broken > 0) > 0
        enforced |= broken


def independent_parts(touches: Any, enforced: Array) -> list[tuple[Array, Array]]:
    """Split the enforced rows into (rows, variables) that share nothing, the largest first."""
    from scipy import sparse
    from scipy.sparse.csgraph import connected_components

    rows = np.flatnonzero(enforced)
    if not len(rows):
        return []
    graph = sparse.block_array([[None, touches[rows]], [touches[rows].T, None]])
    labels = connected_components(graph, directed=False)[1]
    members = np.flatnonzero(np.isin(labels, labels[: len(rows)]))
    members = members[np.argsort(labels[members], kind="stable")]
    parts = np.split(members, np.flatnonzero(np.diff(labels[members])) + 1)
    clusters = [
        (rows[part[part < len(rows)]], part[part >= len(rows)] - len(rows)) for part in parts
    ]
    return sorted(clusters, key=lambda cluster: -len(cluster[1]))


def _bundles(clusters: list[tuple[Array, Array]]) -> list[tuple[Array, Array]]:
    bundles: list[tuple[Array, Array]] = []
    for rows, variables in clusters:
        if bundles and len(bundles[-1][1]) + len(variables) <= _BUNDLE:
            last = bundles.pop()
            rows, variables = np.append(last[0], rows), np.append(last[1], variables)
        bundles.append((rows, variables))
    return bundles
