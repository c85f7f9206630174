"""ermopt's own algorithms, and the one ordered table by which ``auto`` chooses a solver."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

from ermopt.formulations.certificates.duals import EqualRows
from ermopt.formulations.models.scorecard_class import ScorecardClass
from ermopt.formulations.problems.kinds import AMOUNTS, CUTS, FAIR, HULLS, STRATEGIC, Kind
from ermopt.formulations.problems.listing import MAX_SUMS
from ermopt.formulations.problems.problem import Problem
from ermopt.formulations.problems.restrictions import Restrictions
from ermopt.formulations.problems.solution import Answer
from ermopt.instances.reporting.network import Network
from ermopt.solvers.branching.free_ia import by_tree
from ermopt.solvers.graded.amounts import by_splitting
from ermopt.solvers.graded.tiers import by_stacking
from ermopt.solvers.interface import Clock, Solver
from ermopt.solvers.mincut import matching, maxflow
from ermopt.solvers.mincut.routes import by_cut, worth_compiling
from ermopt.solvers.mixtures import under_gamma
from ermopt.solvers.mixtures.by_columns import by_columns
from ermopt.solvers.scorecards.climbing import climb
from ermopt.solvers.scorecards.routes import by_weights

# Past these sizes OR-Tools' max-flow could keep Ctrl-C waiting, so it runs in the worker.
_MANY_ROWS, _MANY_EDGES = 5000, 200_000


class Route(NamedTuple):
    """A solver, and the problems that ``auto`` gives it if no earlier route has taken them."""

    solver: str
    when: str
    accepts: Callable[[Problem], bool]


def _is_short_list(problem: Problem) -> bool:
    if not problem.listed:
        return False
    size = problem.hypotheses.list_size(problem)
    return not size or size * Restrictions.of(problem).start <= MAX_SUMS


def _has_a_hull(problem: Problem) -> bool:
    if problem.constraints or problem.kind not in HULLS:
        return False
    return _is_short_list(problem) or not problem.listed


def _has_a_small_lp(problem: Problem) -> bool:
    return problem.limits_between_groups and not problem.constraints and _is_short_list(problem)


def _is_large_table(problem: Problem) -> bool:
    return problem.kind is Kind.TABLE_CUT and worth_compiling(len(problem.sample))


ROUTES = (
    Route("stack", "the outcomes are tiers", lambda problem: problem.kind is Kind.TIERS),
    Route("split", "the outcomes are amounts", lambda problem: problem.kind in AMOUNTS),
    Route(
        "hull",
        "gamma is the only limit, on a list, a minimum cut or a learner; or one rule is wanted "
        "from a list, under between_gamma too",
        _has_a_hull,
    ),
    Route("highs", "gamma and between_gamma are the only limits, on a list", _has_a_small_lp),
    Route("columns", "there is any other limit", lambda problem: not problem.is_plain),
    Route("matching", "it is a minimum cut on a large table", _is_large_table),
    Route("ortools-maxflow", "it is any other minimum cut", lambda problem: problem.is_cut),
    Route("tree", "it is free IA ERM", lambda problem: problem.kind is Kind.FREE_IA),
    Route("weights", "the class is scorecards", lambda problem: problem.kind is Kind.SCORECARD),
    Route("enumerate", "the class is any other", lambda problem: True),
)


def route_for(problem: Problem) -> Route:
    """Return the first route that accepts a problem."""
    return next(route for route in ROUTES if route.accepts(problem))


def _by_route(problem: Problem, clock: Clock) -> Iterator[Answer]:
    return ALGORITHMS[route_for(problem).solver].run(problem, clock)


def plain_answer(problem: Problem, clock: Clock) -> Answer:
    """Answer a class's main question, for a problem with no limits, by the route of ``auto``."""
    *_, answer = _by_route(problem, clock)
    return answer


def by_enumeration(problem: Problem, clock: Clock) -> Iterator[Answer]:
    """Ask the class itself. A built-in one tries every rule."""
    if problem.fairness is not None:
        yield from under_gamma.by_enumeration(problem, clock)
        return
    if clock.limited and problem.kind is Kind.SCORECARD:
        cards = ScorecardClass.of(problem)
        weights, _ = climb(cards, cards.smallest, clock)
        yield Answer(cards.rule(weights), EqualRows(), claim="stopped")
    rule = problem.hypotheses.best(problem)
    yield Answer(rule, problem.hypotheses.proof(problem, rule))


def _never(problem: Problem) -> bool:
    return False


def _has_many_edges(problem: Problem) -> bool:
    if problem.response is None or not isinstance(problem.relation, Network):
        return False
    return len(problem.relation.graph.sources) > _MANY_EDGES


def _is_long_cut(problem: Problem) -> bool:
    if problem.kind is Kind.TABLE_CUT:
        return len(problem.sample) > _MANY_ROWS
    return _has_many_edges(problem)


def _may_branch(problem: Problem) -> bool:
    """Whether `columns` may make long calls to a library, as a mixture of small cuts does not."""
    return not (problem.randomized and problem.kind in CUTS) or _has_many_edges(problem)


_GAMES = frozenset({Kind.LISTED_MIXTURE, Kind.IC_MIXTURE, Kind.LEARNER_MIXTURE})
_ENUMERABLE = STRATEGIC | HULLS - {Kind.LEARNER_MIXTURE, Kind.LEARNER_RULE}
ALGORITHMS = {
    solver.name: solver
    for solver in (
        Solver("matching", partial(by_cut, matching.cut), isolated=_never, kinds={Kind.TABLE_CUT}),
        Solver("ortools-maxflow", partial(by_cut, maxflow.cut), isolated=_is_long_cut, kinds=CUTS),
        Solver(
            "columns",
            lambda problem, clock: by_columns(plain_answer, problem, clock),
            takes=lambda problem: not problem.is_plain and problem.loss is None,
            solves="IC and IA ERM under side constraints; fair ERM",
            isolated=_may_branch,
            kinds=FAIR,
        ),
        Solver(
            "stack",
            partial(by_stacking, _by_route),
            takes=lambda problem: problem.kind is Kind.TIERS,
            isolated=lambda problem: bool(problem.constraints) or _has_many_edges(problem),
            kinds={Kind.TIERS},
        ),
        Solver("split", by_splitting, isolated=_has_many_edges, kinds=AMOUNTS),
        Solver("tree", by_tree, kinds={Kind.FREE_IA}),
        Solver("weights", by_weights, isolated=_never, kinds={Kind.SCORECARD}),
        Solver(
            "hull",
            under_gamma.by_hull,
            solves="fair ERM under gamma alone; one fair rule from a list",
            isolated=_has_many_edges,
            kinds=HULLS,
        ),
        Solver("hedge", under_gamma.by_hedge, isolated=_has_many_edges, kinds=_GAMES),
        Solver("hedge-paper", under_gamma.by_printed_hedge, isolated=_has_many_edges, kinds=_GAMES),
        Solver("enumerate", by_enumeration, isolated=_never, kinds=_ENUMERABLE),
    )
}
