"""Free IC ERM as a minimum cut."""

from collections.abc import Callable, Iterator

from ermopt.formulations.certificates.flow import FlowCertificate
from ermopt.formulations.models.closure import Closure
from ermopt.formulations.problems.problem import Problem
from ermopt.formulations.problems.solution import Answer
from ermopt.instances.arrays import Array
from ermopt.instances.reporting import boxtree
from ermopt.instances.reporting.order import Flow, Order, TableOrder
from ermopt.solvers.interface import Clock
from ermopt.solvers.mincut import matching, maxflow
from ermopt.solvers.mincut.warm_start import WarmStart

type Cut = Callable[[Order, Array, Clock, Array | None], tuple[Array, Flow]]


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


def related_cuts(order: Order) -> Callable[[Array], tuple[Array, Flow]]:
    """Return a function from net weights to their cut, which starts each from the one before."""
    start = WarmStart()

    def next_cut(net: Array) -> tuple[Array, Flow]:
        if fastest_cut(order) is matching.cut:
            return matching.cut(order, net, Clock(), start=start)
        return maxflow.cut(order, net, Clock())

    return next_cut


def by_cut(cut: Cut, problem: Problem, clock: Clock) -> Iterator[Answer]:
    """Find a minimum cut, and keep its flow as the certificate."""
    yield cut_answer(cut, Closure.of(problem), clock)


def cut_answer(cut: Cut, closure: Closure, clock: Clock) -> Answer:
    """The same, on points that are ordered already."""
    accepted, flow = cut(closure.order, closure.net, clock, None)
    return Answer(closure.rule(accepted), FlowCertificate(flow.named(closure.order)))
