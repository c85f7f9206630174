"""The routes to IC ERM and IA ERM."""

from collections.abc import Callable, Iterator
from typing import TypeAlias

from ermopt.formulations.cover import Cover
from ermopt.formulations.exhaustive import Exhaustive
from ermopt.formulations.order import Flow, Order, TableOrder
from ermopt.formulations.problem import Answer
from ermopt.formulations.scorecard import Cards
from ermopt.formulations.strategic import StrategicERM
from ermopt.instances import boxtree
from ermopt.instances.arrays import Array
from ermopt.solvers import matching, maxflow
from ermopt.solvers.cover import solve_cover
from ermopt.solvers.interface import Backend, Clock
from ermopt.solvers.scorecards import first_guess, solve_scorecards

Cut: TypeAlias = Callable[[Order, Array, Clock, Array | None], tuple[Array, Flow]]


def worth_compiling(rows: int) -> bool:
    """Whether `matching` beats listing the conflicts, counting any wait for numba."""
    return rows > (300 if boxtree.compiled() else 5000)


def fastest_cut(order: Order) -> Cut:
    """Choose how to find minimum cuts of an order."""
    return (
        matching.cut
        if isinstance(order, TableOrder) and worth_compiling(len(order))
        else maxflow.cut
    )


def by_cut(cut: Cut, problem: StrategicERM, clock: Clock) -> Iterator[Answer]:
    """Solve a closure problem as a minimum cut."""
    closure = problem.closure
    yield closure.answer(*cut(closure.order, closure.net, clock, None))


def by_enumeration(problem: StrategicERM, clock: Clock) -> Iterator[Answer]:
    """Try every classifier."""
    if clock.limited and isinstance(problem.model, Cards):
        yield first_guess(problem.model, clock)
    yield Answer(problem.model.best.classifier, Exhaustive())


def by_program(
    backend: Backend, problem: StrategicERM, clock: Clock, formulation: str = "auto"
) -> Iterator[Answer]:
    """Solve the problem's LP or MILP."""
    linear = problem.is_closure and formulation == "auto"
    if not linear and isinstance(problem.model, Cover):
        yield from solve_cover(problem, clock, backend, formulation)
        return
    if not linear and formulation == "auto" and isinstance(problem.model, Cards):
        yield from solve_scorecards(problem.model, problem.tolerance, clock, backend)
        return
    program = problem.program(formulation)
    assert program.decode is not None and program.certify is not None
    clock.built()
    result = backend.solve_linear(program, clock) if linear else backend.solve(program, clock.left)
    yield Answer(
        None if result.x is None else program.decode(result.x),
        program.certify(0 * program.limits if result.duals is None else result.duals),
        None if result.bound is None else result.bound / program.total,
        result.claim,
    )
