"""Closing a MILP through a back end, a few clusters of its relaxation at a time."""

import logging
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ermopt.formulations.programs.program import Program
from ermopt.instances.compiled.kernels import in_parallel
from ermopt.solvers.branching.split import Cluster, Split, fractional
from ermopt.solvers.interface import Backend, Clock, Result

_log = logging.getLogger(__name__)
_BUNDLE = 400  # variables; a call to a solver costs as much as solving this many


def by_clusters(
    program: Program, relaxed: Result, backend: Backend, clock: Clock, unit: float
) -> Iterator[Result]:
    """Yield ever better bounds. Only a result that claims to be optimal need be feasible.

    The program has <= rows and variables from 0 to 1, and its objective moves in steps of `unit`.
    """
    assert relaxed.x is not None and relaxed.duals is not None
    backend = replace(backend, options={**backend.proving, **backend.options})
    start = relaxed.x
    duals = np.minimum(relaxed.duals, 0)
    # A nudge toward the relaxation's values keeps ties from spreading the clusters.
    nudge = 0.2 * unit / max(len(start), 1) * ~fractional(start)
    split = Split(program, start, duals)
    x = start.copy()
    solved: set[bytes] = set()
    while True:
        clusters = split.clusters
        inside = split.inside
        prices = split.prices
        costs = split.priced.costs + nudge * inside * (1 - 2 * np.rint(start))
        priced = replace(program, costs=costs)
        bundles = _bundles([each for each in clusters if each.rows.tobytes() not in solved])
        _log.info(
            "solving %d clusters of up to %d variables",
            len(clusters),
            len(clusters[0].variables) if clusters else 0,
        )

        def attempt(bundle: Cluster, priced: Program = priced) -> Result:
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
        done = claim != "optimal" or not split.enforce_broken(x, steps=2)
        yield Result(claim if done else "stopped", x.copy(), bound=bound)
        if done:
            return
        split.regroup()


def _bundles(clusters: list[Cluster]) -> list[Cluster]:
    bundles: list[Cluster] = []
    for rows, variables in clusters:
        if bundles and len(bundles[-1].variables) + len(variables) <= _BUNDLE:
            last = bundles.pop()
            rows = np.append(last.rows, rows)
            variables = np.append(last.variables, variables)
        bundles.append(Cluster(rows, variables))
    return bundles
