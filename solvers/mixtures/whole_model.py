"""Proving one rule optimal under side constraints, by branching on the whole model."""

import itertools
from collections.abc import Callable
from math import inf
from typing import NamedTuple

import numpy as np

from ermopt.formulations.certificates.tree import ProofTree
from ermopt.formulations.classes.free.pair_programs import PairProgram, as_pairs, two_sided_milp
from ermopt.formulations.problems.constraints import Rows
from ermopt.formulations.problems.restrictions import Restrictions
from ermopt.formulations.programs.builder import MAX_NONZEROS, Builder
from ermopt.formulations.programs.program import Program
from ermopt.instances.arrays import Array, mask_of
from ermopt.instances.errors import TooLargeError
from ermopt.solvers.branching.proofs import proof_tree
from ermopt.solvers.branching.search import Search, least_step
from ermopt.solvers.interface import Clock
from ermopt.solvers.mixtures.cut_pricer import CutPricer
from ermopt.solvers.mixtures.generation import Column
from ermopt.solvers.mixtures.mixing_lp import scaled_limits
from ermopt.solvers.mixtures.pricing import PoolPricer

# Up to these sizes, the whole model is small enough to branch on.
MOST_POINTS, MOST_NONZEROS = 1000, 200_000
# With no time limit the search ends after this many stretches of work, so that it repeats.
STRETCHES = 100


class WholeModel(NamedTuple):
    """A program on outcomes, the units of its costs, and the way from outcomes to a rule."""

    pairs: PairProgram
    scale: float
    column: Callable[[Array], Column]


def of_upper_sets(pricer: PoolPricer) -> WholeModel | None:
    """Return the model of a minimum cut, if it is small enough."""
    assert isinstance(pricer, CutPricer)
    if (size := len(pricer.closure.order)) > MOST_POINTS:
        return None
    pairs = on_points(pricer, np.arange(size))
    return WholeModel(pairs, pricer.closure.weights.scale, pricer.column_of)


def of_reports(pricer: PoolPricer) -> WholeModel | None:
    """Return the model of free IA ERM, if it is small enough."""
    problem = pricer.problem
    try:
        pairs, rule = two_sided_milp(problem, MOST_NONZEROS)
    except TooLargeError:
        return None
    return WholeModel(pairs, problem.objective.units.scale, lambda x: Column.of(problem, rule(x)))


def branch_on(
    model: WholeModel, pricer: PoolPricer, restrictions: Restrictions, clock: Clock
) -> ProofTree:
    """Grow a proof tree. Any better rule on the way goes to `pricer`."""
    problem = restrictions.problem
    count = len(model.pairs.people)
    program, scales = with_limits(model.pairs.program, restrictions)

    def accept(x: Array) -> bool:
        found = model.column(x[:count] > 0.5)
        pricer.add([found])
        return restrictions.met_by(found.outcomes)

    def as_share(errors: float) -> float | None:
        return errors / problem.sample.total if abs(errors) < inf else None

    search = Search(program, least_step(problem), clock, accept)
    if (best := pricer.best_single(restrictions)) is not None:
        search.best = problem.errors(best.outcomes)
    for _ in itertools.count() if clock.limited else range(STRETCHES):
        if search.finished or clock.left <= 0:
            break
        search.run()
        clock.progress(as_share(search.best), as_share(search.bound))
    root = search.root, np.arange(len(program.limits)), np.arange(count)
    return proof_tree(model.pairs, model.scale, np.zeros(len(program.limits)), [root], scales)


def with_limits(
    program: Program, restrictions: Restrictions, used: Array | float = 0.0
) -> tuple[Program, Array]:
    """Add the side constraints, less what is `used` of them; return what each row was scaled by."""
    scales, limits = scaled_limits(restrictions)
    rows = Rows(restrictions.rows.matrix, limits / scales - used)
    return rows.added_to(program, scales), scales


def on_points(pricer: CutPricer, points: Array) -> PairProgram:
    """State the choice of an upward-closed set among some points."""
    closure = pricer.closure
    builder = Builder()
    size = len(pricer.closure.order)
    weights = closure.weights
    order = closure.order
    tails, heads = (order.part(points) if len(points) < size else order).covers(
        "", MAX_NONZEROS // 2
    )
    bounds = mask_of(closure.required, size)[points], ~mask_of(closure.barred, size)[points]
    accept = builder.variables(
        "accept", -weights.net[points] / weights.scale, *bounds, integer=True
    )
    pairs = np.arange(len(tails))
    rows = builder.rows(0.0 * pairs, (pairs, accept[tails], 1), (pairs, accept[heads], -1))
    program = builder.program(
        offset=weights.cost([]) / weights.scale, outcomes=pricer.to_points[:, points]
    )
    ids = order.ids[points]
    return PairProgram(program, ids, rows, as_pairs(ids[tails], ids[heads]))
