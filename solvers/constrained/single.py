"""One rule that meets every limit itself, found near the best mixture."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from ermopt.formulations.certificates.certificate import Certificate
from ermopt.formulations.programs.builder import MAX_NONZEROS, Builder
from ermopt.formulations.restrictions import Restrictions
from ermopt.instances.arrays import Array, mask_of
from ermopt.instances.errors import TooLargeError
from ermopt.solvers.backends.highs import run_highs
from ermopt.solvers.constrained.columns import ColumnGeneration, scaled_limits
from ermopt.solvers.constrained.pricing import Column, CutPricer
from ermopt.solvers.interface import Backend, Clock

WHOLE_MODEL_POINTS = 500
# With no time limit, how long the search for one rule goes on before the gap is reported.
SEARCH_SECONDS = 8.0
_TIGHTENINGS = (0.003, 0.02, 0.1, 0.4)
_HIGHS = Backend(run_highs, True, options={"mip_feasibility_tolerance": 1e-9})


def one_rule(
    columns: ColumnGeneration,
    restrictions: Restrictions,
    members: Sequence[Column],
    proof: Certificate,
    clock: Clock,
) -> Iterator[tuple[Column | None, Certificate]]:
    """Yield ever better rules and proofs, starting from the best mixture's `members`."""
    search = clock if clock.limited else Clock(SEARCH_SECONDS)
    if isinstance(pricer := columns.pricer, CutPricer):
        _among_undecided(columns, pricer, restrictions, members, search)
    else:
        _under_tighter_limits(columns, restrictions, search)
    yield columns.best_single(restrictions), proof


def _under_tighter_limits(columns: ColumnGeneration, given: Restrictions, clock: Clock) -> None:
    """A mixture's members lie close to its limits, so those for tighter ones may meet these."""
    for share in _TIGHTENINGS:
        limits = [replace(k, limit=k.limit + share * (k.tightest - k.limit)) for k in given.limits]
        if clock.left <= 0 or columns.conflict(tighter := replace(given, limits=limits)):
            return
        shares = columns.best(tighter).shares
        if any(given.met_by(columns.columns[k].outcomes) for k in np.flatnonzero(shares > 0)):
            return


def _among_undecided(
    columns: ColumnGeneration,
    pricer: CutPricer,
    restrictions: Restrictions,
    members: Sequence[Column],
    clock: Clock,
) -> None:
    """Fixing what the members agree on is a heuristic, so more points are freed if it fails."""
    order, sets = pricer.closure.order, list(pricer.sets.values())
    everything = [sets[0], ~order.below(mask_of(pricer.closure.barred, len(order)))]
    undecided = [pricer.sets[member.outcomes.tobytes()] for member in members]
    small = len(order) <= WHOLE_MODEL_POINTS
    for between in [everything] if small else [undecided, sets, everything]:
        with suppress(TooLargeError):
            if (found := _best_between(pricer, restrictions, between, clock.left)) is not None:
                columns.add([pricer.column(found)])
                return


def _best_between(
    pricer: CutPricer, restrictions: Restrictions, sets: Sequence[Array], seconds: float
) -> Array | None:
    """Solve the MILP on the points that some of the sets hold and some do not."""
    closure, builder, accepted = pricer.closure, Builder(), np.logical_and.reduce(sets)
    if not len(free := np.flatnonzero(np.logical_or.reduce(sets) & ~accepted)):
        return None
    tails, heads = closure.order.part(free).covers("", MAX_NONZEROS // 2)
    costs, pairs = -closure.weights.net[free] / closure.weights.scale, np.arange(len(tails))
    accept = builder.variables("accept", costs, integer=True)
    builder.rows(0.0 * pairs, (pairs, accept[tails], 1), (pairs, accept[heads], -1))
    scales, limits = scaled_limits(restrictions)
    matrix = restrictions.rows.matrix.multiply(scales[:, None]).tocsr() @ pricer.to_points
    program = builder.program().with_rows(matrix[:, free], limits - matrix @ (1.0 * accepted))
    if (x := _HIGHS.solve(program, seconds).x) is None:
        return None
    accepted[free] = x > 0.5
    return np.asarray(accepted)
