"""From the best mixture under side constraints to one rule that meets them itself."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from ermopt.formulations.classifiers.mixture import Mixture
from ermopt.formulations.constraints import Limit, Rows
from ermopt.formulations.programs.builder import MAX_NONZEROS, Builder
from ermopt.formulations.solution import Answer
from ermopt.formulations.strategic.closure import Closure
from ermopt.formulations.strategic.problems import StrategicERM
from ermopt.instances.arrays import Array, mask_of
from ermopt.instances.errors import TooLargeError
from ermopt.solvers.backends.highs import run_highs
from ermopt.solvers.constrained.columns import ColumnGeneration, Mix
from ermopt.solvers.interface import Backend, Clock

WHOLE_MODEL_POINTS = 500
# With no time limit, how long the search for one rule goes on before the gap is reported.
SEARCH_SECONDS = 8.0
_HIGHS = Backend(run_highs, True, options={"mip_feasibility_tolerance": 1e-9})


def by_columns(problem: StrategicERM, clock: Clock) -> Iterator[Answer]:
    """Find the best mixture, then the best rule among the points that its members disagree on."""
    columns, limits = ColumnGeneration(closure := Closure.of(problem), clock), problem.limits
    clock.built()
    if refusal := infeasibility(columns, limits):
        yield refusal
        return
    mix = columns.best(limits)
    used = np.flatnonzero(mix.shares > 1e-13)
    members, shares = [columns.sets[k] for k in used], mix.shares[used] / mix.shares[used].sum()
    outcomes = columns.to_points @ (shares @ np.array(members))
    prices = _shadow_prices(mix, limits, outcomes, problem.sample.total)
    figures = {"shadow_prices": prices} if mix.converged else {}
    rows = Rows.stacked([limit.rows for limit in limits])

    def best_of(sets: Sequence[Array]) -> Array | None:
        meeting = (each for each in sets if not rows.breach(columns.to_points @ (1.0 * each)))
        return min(meeting, key=columns.costs.__matmul__, default=None)

    def answer(accepted: Array | None, bound: float | None = None) -> Answer:
        rule = None if accepted is None else closure.exact_rule(accepted)
        if problem.randomized:
            rule = Mixture.of(tuple(map(closure.exact_rule, members)), shares, 0, rule)
        return Answer(rule, mix.proof, bound, "none" if rule is None else "feasible", figures)

    best = best_of(columns.sets)
    if problem.randomized and best is columns.sets[0] and len(members) > 1:
        best = None  # approving as few as possible is no stand-in for the mixture
    if problem.randomized or (len(members) == 1 and best is not None):
        yield answer(best)
        return
    if clock.limited:
        yield answer(best)
    search = clock if clock.limited else Clock(SEARCH_SECONDS)
    everything = [
        columns.sets[0],
        ~closure.order.below(mask_of(closure.barred, len(closure.order))),
    ]
    small, bound = len(closure.order) <= WHOLE_MODEL_POINTS, None
    # Fixing what the members agree on is a heuristic, so more points are freed if it fails.
    for between in [everything] if small else [members, columns.sets, everything]:
        with suppress(TooLargeError):
            found, bound = _best_between(columns, limits, between, search.left)
            best = best_of([each for each in (best, found) if each is not None])
            bound = bound if between is everything else None
            if found is not None:
                break
    yield answer(best, bound)


def infeasibility(columns: ColumnGeneration, limits: Sequence[Limit]) -> Answer | None:
    """If no mixture meets the limits, prove it, and say how far each would have to be eased."""
    if (proof := columns.conflict(limits)) is None:
        return None
    nearest = (
        {"constraint": limit.name, "nearest_limit": columns.nearest_limit(limits, k)}
        for k, limit in enumerate(limits)
    )
    cures = [record for record in nearest if record["nearest_limit"] is not None]
    return Answer(None, proof, claim="infeasible", figures={"could_be_met_by": cures})


def _shadow_prices(
    mix: Mix, limits: Sequence[Limit], outcomes: Array, total: float
) -> list[dict[str, Any]]:
    """Return d(objective)/d(limit), which rows that are linear in the limit give exactly."""
    records, prices = [], mix.proof.prices
    for limit in limits:
        own, prices = np.split(prices, [len(limit.rows.limits)])
        step = abs(limit.limit) + 1
        at, beyond = limit.rows, limit.rows_at(limit.limit + step)
        growth = (beyond.matrix - at.matrix) @ outcomes - (beyond.limits - at.limits)
        records.append({"constraint": limit.name, "price": float(own @ growth) / step / total})
    return records


def _best_between(
    columns: ColumnGeneration, limits: Sequence[Limit], sets: Sequence[Array], seconds: float
) -> tuple[Array | None, float | None]:
    """Solve the MILP on the points that some of the sets hold and some do not."""
    closure, rows, builder = columns.closure, columns.on_points(limits)[0], Builder()
    accepted = np.logical_and.reduce(sets)
    free = np.flatnonzero(np.logical_or.reduce(sets) & ~accepted)
    offset, total = (
        closure.weights.cost(accepted) / closure.weights.scale,
        closure.problem.sample.total,
    )
    if not len(free):
        return accepted, offset / total
    tails, heads = closure.order.part(free).covers("", MAX_NONZEROS // 2)
    accept, pairs = (
        builder.variables("accept", columns.costs[free], integer=True),
        np.arange(len(tails)),
    )
    builder.rows(0.0 * pairs, (pairs, accept[tails], 1), (pairs, accept[heads], -1))
    program = builder.program(offset=offset)
    left = rows.limits - rows.matrix @ (1.0 * accepted)
    result = _HIGHS.solve(program.with_rows(rows.matrix[:, free], left), seconds)
    if result.x is None:
        return None, None
    accepted[free] = result.x > 0.5
    return accepted, result.bound and result.bound / total
