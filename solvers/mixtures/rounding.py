"""From a mixture of a minimum cut's rules to one rule near it."""

import itertools
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from ermopt.formulations.problems.listing import sums_by_cut
from ermopt.formulations.problems.restrictions import Restrictions
from ermopt.formulations.programs.program import Program
from ermopt.formulations.programs.translations import to_highs
from ermopt.instances.arrays import Array, mask_of
from ermopt.instances.errors import TooLargeError
from ermopt.instances.reporting.grid import Grid
from ermopt.instances.reporting.order import TableOrder
from ermopt.solvers.backends.highs import heed_ctrl_c
from ermopt.solvers.interface import Clock
from ermopt.solvers.mixtures import whole_model
from ermopt.solvers.mixtures.cut_pricer import CutPricer
from ermopt.solvers.mixtures.generation import Column
from ermopt.solvers.mixtures.pricing import PoolPricer

# With no time limit the MILP ends after a count of work, so that it repeats.
MILP_WORK = 1_500_000  # HiGHS's checkpoints times nonzeros; enough to close Adult's five cases
_LARGEST_MILP = 50_000  # nonzeros; past that, the work is spent before a rule is found


def round_cut(
    pricer: PoolPricer, restrictions: Restrictions, members: Sequence[Column], clock: Clock
) -> bool:
    """Add rules that lie between the `members`; return whether a MILP found the best of them."""
    assert isinstance(pricer, CutPricer)
    pricer.add(_along_a_chain(pricer, restrictions, members))
    if len(pricer.closure.order) <= whole_model.MOST_POINTS:
        return False  # `one_rule` goes on to branch, which is quicker than a MILP
    return _among_undecided(pricer, restrictions, members, clock)


def _along_a_chain(
    pricer: CutPricer, restrictions: Restrictions, members: Sequence[Column]
) -> Iterator[Column]:
    """Rank points by how many members accept them, then by height, and yield the best cut-off."""
    order = pricer.closure.order
    votes = np.sum([pricer.sets[member.outcomes.tobytes()] for member in members], axis=0)
    if isinstance(order, TableOrder):
        height = Grid.fit(order.points).codes(order.points).sum(axis=1)
    else:  # any order will do, as the set is closed upward below
        from scipy.sparse.csgraph import connected_components

        height = connected_components(order.network.graph.steps, connection="strong")[1]
    keys, ranks = np.unique(votes * 2.0**40 + height, return_inverse=True)
    eligible = restrictions.problem.eligible
    with suppress(TooLargeError):
        sums = sums_by_cut(
            restrictions.amounts[:, np.flatnonzero(eligible)],
            ranks[order.point[eligible]],
            len(keys),
        )
        errors, used = restrictions.measured(sums)
        meets = (restrictions.rows.limits >= used.T).all(axis=1)
        if meets.any():
            accepted = order.above(
                (ranks >= np.where(meets, errors, np.inf).argmin())
                | mask_of(pricer.closure.required, len(order))
            )
            if not accepted[pricer.closure.barred].any():
                yield pricer.column_of(accepted)


def _among_undecided(
    pricer: CutPricer,
    restrictions: Restrictions,
    members: Sequence[Column],
    clock: Clock,
) -> bool:
    """Fixing what the members agree on is a heuristic, so more points are freed if it fails."""
    order = pricer.closure.order
    sets = list(pricer.sets.values())
    everything = [sets[0], ~order.below(mask_of(pricer.closure.barred, len(order)))]
    undecided = [pricer.sets[member.outcomes.tobytes()] for member in members]
    for between in (undecided, sets, everything):
        with suppress(TooLargeError):
            found = _best_between(pricer, restrictions, between, clock)
            if found is not None:
                pricer.add([pricer.column_of(found)])
                return True
    return False


def _best_between(
    pricer: CutPricer, restrictions: Restrictions, sets: Sequence[Array], clock: Clock
) -> Array | None:
    """Solve the MILP on the points that some of the sets hold and some do not."""
    accepted = np.logical_and.reduce(sets)
    if not len(free := np.flatnonzero(np.logical_or.reduce(sets) & ~accepted)):
        return None
    used = restrictions.rows.matrix @ (pricer.to_points @ (1.0 * accepted))
    program = whole_model.with_limits(
        whole_model.on_points(pricer, free).program, restrictions, used
    )[0]
    if (x := _best_point(program, clock)) is None:
        return None
    accepted[free] = x > 0.5
    return np.asarray(accepted)


def _best_point(program: Program, clock: Clock) -> Array | None:
    """Run HiGHS until the time limit; or with none, for a count of its checkpoints."""
    costs = program.costs / (np.median(np.abs(program.costs)) or 1)  # its tolerances are absolute
    highs = to_highs(replace(program, costs=costs, offset=0.0))
    size = program.matrix.nnz + 1
    highs.setOptionValue("mip_rel_gap", 0.0)
    highs.setOptionValue("mip_feasibility_tolerance", 1e-9)
    checkpoints = itertools.count()

    def stop_when_spent(event: Any) -> None:
        if next(checkpoints) * size > MILP_WORK:
            event.interrupt()

    highs.cbMipInterrupt.subscribe(heed_ctrl_c)
    if clock.limited:
        highs.setOptionValue("time_limit", max(clock.left, 0.0))
    elif size > _LARGEST_MILP:
        return None
    else:
        highs.cbMipInterrupt.subscribe(stop_when_spent)
    highs.run()
    solution = highs.getSolution()
    return np.array(solution.col_value) if solution.value_valid else None
