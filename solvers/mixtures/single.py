"""One rule that meets every limit itself, found near the best mixture."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from ermopt.formulations.certificates.tree import ProofTree
from ermopt.formulations.classes.free.pair_programs import PairProgram, as_pairs, two_sided_milp
from ermopt.formulations.evidence import Certificate
from ermopt.formulations.problems.kinds import Kind
from ermopt.formulations.problems.listing import sums_by_cut
from ermopt.formulations.problems.problem import Problem
from ermopt.formulations.problems.restrictions import Restrictions
from ermopt.formulations.programs.builder import MAX_NONZEROS, Builder
from ermopt.formulations.programs.program import Program
from ermopt.formulations.programs.translations import to_highs
from ermopt.instances.arrays import Array, mask_of
from ermopt.instances.errors import TooLargeError
from ermopt.instances.reporting.grid import Grid
from ermopt.instances.reporting.order import TableOrder
from ermopt.instances.weights import Weights
from ermopt.solvers.backends.highs import heed_ctrl_c
from ermopt.solvers.branching.proofs import proof_tree
from ermopt.solvers.branching.search import Search, least_step
from ermopt.solvers.interface import Clock
from ermopt.solvers.mixtures.climbing import climb_within
from ermopt.solvers.mixtures.cut_pricer import CutPricer
from ermopt.solvers.mixtures.generation import Column
from ermopt.solvers.mixtures.mixing_lp import best_mix, conflict, scaled_limits
from ermopt.solvers.mixtures.pricing import PoolPricer

# Up to these sizes, one rule is proved optimal by branching on the whole model.
WHOLE_MODEL_POINTS, WHOLE_MODEL_NONZEROS = 1000, 200_000
# With no time limit the search for one rule ends after a count of work, so that it repeats.
PROOF_STRETCHES = 100  # of a proof tree
MILP_WORK = 1_500_000  # HiGHS's checkpoints times nonzeros; enough to close Adult's five cases
_LARGEST_MILP = 50_000  # nonzeros; past that, the work is spent before a rule is found
_TIGHTENINGS = (0.003, 0.02, 0.1, 0.4)


def one_rule(
    pricer: PoolPricer,
    restrictions: Restrictions,
    members: Sequence[Column],
    proof: Certificate,
    clock: Clock,
) -> Iterator[tuple[Column | None, Certificate]]:
    """Yield ever better rules and proofs, starting from the best mixture's `members`."""
    problem = restrictions.problem
    if isinstance(pricer, CutPricer):
        pricer.add(_along_a_chain(pricer, restrictions, members))
        small = len(pricer.closure.order) <= WHOLE_MODEL_POINTS  # the proof tree is then quicker
        if small or not _among_undecided(pricer, restrictions, members, clock):
            _under_tighter_limits(pricer, restrictions, clock)
    else:
        if problem.plain_kind is Kind.SCORECARD:
            pricer.add(climb_within(restrictions, members, clock))
        _under_tighter_limits(pricer, restrictions, clock)
    best, model = pricer.best_single(restrictions), _whole_model(pricer, problem)
    if clock.limited or model is None:
        yield best, proof
    if model is not None:
        bound = proof.check(given := problem.for_checker()).value
        errors = np.inf if best is None else problem.errors(best.outcomes)
        if errors - least_step(problem) >= bound * problem.sample.total:
            tree = _prove(*model, pricer, restrictions, clock)
            proof = tree if tree.check(given).value > bound else proof
        yield pricer.best_single(restrictions), proof


def _whole_model(
    pricer: PoolPricer, problem: Problem
) -> tuple[PairProgram, Weights, Callable[[Array], Column]] | None:
    """If it is small enough to branch on, return the program, its weights, and the way back."""
    if isinstance(pricer, CutPricer) and (size := len(pricer.closure.order)) <= WHOLE_MODEL_POINTS:
        return _on_points(pricer, np.arange(size)), pricer.closure.weights, pricer.column_of
    if problem.kind is Kind.FREE_IA:
        with suppress(TooLargeError):
            pairs, rule = two_sided_milp(problem, WHOLE_MODEL_NONZEROS)
            return pairs, problem.types().weights, lambda x: Column.of(problem, rule(x))
    return None


def _prove(
    pairs: PairProgram,
    weights: Weights,
    column: Callable[[Array], Column],
    pricer: PoolPricer,
    restrictions: Restrictions,
    clock: Clock,
) -> ProofTree:
    """Branch on the whole model. Any better rule on the way goes to `pricer`."""
    problem, count = restrictions.problem, len(pairs.people)
    program, scales = _with_limits(pairs.program, restrictions)

    def accept(x: Array) -> bool:
        pricer.add([found := column(x[:count] > 0.5)])
        return restrictions.met_by(found.outcomes)

    search = Search(program, least_step(problem), clock, accept)
    if (best := pricer.best_single(restrictions)) is not None:
        search.best = problem.errors(best.outcomes)
    stretches = 0
    while not search.finished and clock.left > 0 and (clock.limited or stretches < PROOF_STRETCHES):
        search.run()
        stretches += 1
        figures = (search.best, search.bound)
        clock.progress(*(v / problem.sample.total if abs(v) < np.inf else None for v in figures))
    whole = search.root, np.arange(len(program.limits)), np.arange(count)
    return proof_tree(pairs, weights.scale, 0 * program.limits, [whole], scales)


def _with_limits(
    program: Program, restrictions: Restrictions, used: Any = 0
) -> tuple[Program, Array]:
    """Add the side constraints, less what is `used` of them; return what each row was scaled by."""
    scales, limits = scaled_limits(restrictions)
    matrix = restrictions.rows.matrix.multiply(scales[:, None]).tocsr() @ program.outcomes
    return program.with_rows(matrix, limits - scales * used), scales


def _on_points(pricer: CutPricer, points: Array) -> PairProgram:
    """State the choice of an upward-closed set among some points."""
    closure, builder, size = pricer.closure, Builder(), len(pricer.closure.order)
    weights, order = closure.weights, closure.order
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


def _under_tighter_limits(pricer: PoolPricer, given: Restrictions, clock: Clock) -> None:
    """A mixture's members lie close to its limits, so those for tighter ones may meet these."""
    for share in _TIGHTENINGS:
        limits = [replace(k, limit=k.limit + share * (k.tightest - k.limit)) for k in given.limits]
        if clock.left <= 0 or conflict(pricer, tighter := replace(given, limits=limits)):
            return
        members = best_mix(pricer, tighter).members.tolist()
        if any(given.met_by(pricer.column(place).outcomes) for place in members):
            return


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
    order, sets = pricer.closure.order, list(pricer.sets.values())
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
    program = _with_limits(_on_points(pricer, free).program, restrictions, used)[0]
    if (x := _best_point(program, clock)) is None:
        return None
    accepted[free] = x > 0.5
    return np.asarray(accepted)


def _best_point(program: Program, clock: Clock) -> Array | None:
    """Run HiGHS until the time limit; or with none, for a count of its checkpoints."""
    costs = program.costs / (np.median(np.abs(program.costs)) or 1)  # its tolerances are absolute
    highs, size = to_highs(replace(program, costs=costs, offset=0.0)), program.matrix.nnz + 1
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
