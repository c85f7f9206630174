"""One rule that meets every limit itself, found near the best mixture."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from math import inf

from ermopt.formulations.evidence import Certificate
from ermopt.formulations.problems.kinds import Kind
from ermopt.formulations.problems.restrictions import Restrictions
from ermopt.solvers.branching.search import least_step
from ermopt.solvers.interface import Clock
from ermopt.solvers.mixtures.climbing import round_scorecards
from ermopt.solvers.mixtures.generation import Column
from ermopt.solvers.mixtures.mixing_lp import best_mix, conflict
from ermopt.solvers.mixtures.pricing import PoolPricer
from ermopt.solvers.mixtures.rounding import round_cut
from ermopt.solvers.mixtures.whole_model import WholeModel, branch_on, of_reports, of_upper_sets

_TIGHTENINGS = (0.003, 0.02, 0.1, 0.4)  # shares of the way to each limit's tightest value

type Rounding = Callable[[PoolPricer, Restrictions, Sequence[Column], Clock], bool]

# What the structure of some kinds adds to the search that every class has. First, a way to add
# rules near the mixture, which says whether those are enough; then, a model to branch on.
_ROUNDINGS: dict[Kind, Rounding] = {
    Kind.TABLE_CUT: round_cut,
    Kind.GRAPH_CUT: round_cut,
    Kind.SCORECARD: round_scorecards,
    Kind.LISTED_RULE: round_scorecards,
}
_WHOLE_MODELS: dict[Kind, Callable[[PoolPricer], WholeModel | None]] = {
    Kind.TABLE_CUT: of_upper_sets,
    Kind.GRAPH_CUT: of_upper_sets,
    Kind.FREE_IA: of_reports,
}


def one_rule(
    pricer: PoolPricer,
    restrictions: Restrictions,
    members: Sequence[Column],
    proof: Certificate,
    clock: Clock,
) -> Iterator[tuple[Column | None, Certificate]]:
    """Yield ever better rules and proofs, starting from the best mixture's `members`."""
    problem = restrictions.problem
    rounding = _ROUNDINGS.get(problem.kind)
    whole_model = _WHOLE_MODELS.get(problem.kind)
    if rounding is None or not rounding(pricer, restrictions, members, clock):
        _under_tighter_limits(pricer, restrictions, clock)
    best = pricer.best_single(restrictions)
    model = None if whole_model is None else whole_model(pricer)
    if clock.limited or model is None:
        yield best, proof
    if model is None:
        return
    fresh = problem.for_checker()
    bound = proof.check(fresh).value
    errors = inf if best is None else problem.errors(best.outcomes)
    if errors - least_step(problem) >= bound * problem.sample.total:
        tree = branch_on(model, pricer, restrictions, clock)
        if tree.check(fresh).value > bound:
            proof = tree
    yield pricer.best_single(restrictions), proof


def _under_tighter_limits(pricer: PoolPricer, given: Restrictions, clock: Clock) -> None:
    """A mixture's members lie close to its limits, so those for tighter ones may meet these.

    This leaves the pricer restricted to the last limits tried.
    """
    for share in _TIGHTENINGS:
        limits = [replace(k, limit=k.limit + share * (k.tightest - k.limit)) for k in given.limits]
        if clock.left <= 0 or conflict(pricer, tighter := replace(given, limits=limits)):
            return
        members = best_mix(pricer, tighter).members.tolist()
        if any(given.met_by(pricer.column(place).outcomes) for place in members):
            return
