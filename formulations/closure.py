"""Free IC ERM as a minimum-weight closure: its LP, and the flow that proves its optimum."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from ermopt.formulations.classifier import Classifier
from ermopt.formulations.exhaustive import Best, Unions, refuse_to_enumerate
from ermopt.formulations.monotone import Extension
from ermopt.formulations.order import Flow, Order, located, named
from ermopt.formulations.problem import Answer, Certificate, Check, Finding
from ermopt.formulations.program import MAX_NONZEROS, Builder, Program, refuse_if_large
from ermopt.formulations.stakes import Stakes
from ermopt.instances.arrays import Array, mask_of

if TYPE_CHECKING:
    from ermopt.formulations.strategic import StrategicERM


@dataclass(frozen=True, eq=False)
class FlowCertificate(Certificate):
    r"""Amounts on pairs (tail, head) in which the head can reach the tail.

    An IC rule has :math:`f_{tail} \le f_{head}`, so for any amounts that are not negative,

    .. math:: \text{error} \ge \sum_i \min(\text{positive}_i, \text{negative}_i + \text{out}_i - \text{in}_i)

    Attributes
    ----------
    flow : Flow
        Tails and heads are rows of a table, or positions among a graph's nodes.
    parts : int
        The amounts are in units cut into this many parts.
    """  # noqa: E501

    flow: Flow
    parts: int = 1

    def check(self, problem: "StrategicERM") -> Finding:
        closure = problem.closure
        stakes = closure.stakes
        flow, invalid = located(closure.order, self.flow)
        invalid += stakes.unsafe(flow.amounts, self.parts, flow.tails, flow.heads)
        refuse = stakes.positive * self.parts
        accept = stakes.negative * self.parts + flow.outflow(len(refuse))
        least = np.minimum(refuse, accept)
        least[closure.required], least[closure.barred] = (
            accept[closure.required],
            refuse[closure.barred],
        )
        checks = (
            Check("the flow runs along possible reports", float(invalid)),
            Check("the problem is a minimum cut", float(not problem.is_closure)),
        )
        return Finding(stakes.bound(least, self.parts) / closure.total, checks)


@dataclass(frozen=True, eq=False)
class Closure:
    """Choose the upward-closed set of points of greatest net weight.

    Attributes
    ----------
    required, barred : ndarray of int
        The points that must be accepted, and refused.
    publish : callable, optional
        Makes the rule from the accepted points, in place of the IC extension.
    """

    order: Order
    stakes: Stakes
    required: Array
    barred: Array
    total: float
    publish: Callable[[Array], Classifier] | None = None

    @cached_property
    def net(self) -> Array:
        """What accepting each point gains; a forced point outweighs all others."""
        net = self.stakes.net.copy()
        net[self.required], net[self.barred] = self.stakes.total + 1, -self.stakes.total - 1
        return net

    def rule(self, accepted: Array) -> Classifier:
        """Extend the least upward-closed set that holds its gaining points."""
        if self.publish is not None:
            return self.publish(accepted)
        return self.extension.rule(accepted, accepted & (self.net > 0))

    def answer(self, accepted: Array, flow: Flow) -> Answer:
        """Package a minimum cut and its flow."""
        return Answer(self.rule(accepted), FlowCertificate(named(self.order, flow)))

    @cached_property
    def extension(self) -> Extension:
        """What turns a set of points into a rule."""
        return Extension(self.order, self.stakes, (self.stakes.positive > 0) | (self.net != 0))

    def _upward_sets(self, seeds: Array, relevant: Array) -> tuple[Unions, Callable[[Any], Array]]:
        refuse_to_enumerate(np.count_nonzero(relevant))
        size = len(self.order)
        above = np.reshape([self.order.above(mask_of(s, size)) for s in seeds], (-1, size)) > 0
        unions = Unions(above, relevant)
        return unions, lambda union: np.asarray(above[unions.parts(union)].any(axis=0))

    @cached_property
    def best(self) -> Best:
        """Try every upward-closed set."""
        unions, points = self._upward_sets(np.flatnonzero(self.net > 0), self.net)
        accepted = points(unions.sums(self.net).argmax())
        return Best(self.stakes.cost(accepted) / self.stakes.scale, self.rule(accepted))

    def every_rule(self) -> tuple[Array, Array, Callable[[int], Classifier]]:
        """List every rule: its shares of false positives and negatives, and how to make it."""
        stakes, binding = self.stakes, self.extension.binding
        unions, points = self._upward_sets(np.flatnonzero(binding), binding)
        p, q = unions.sums(stakes.negative), stakes.positive.sum() - unions.sums(stakes.positive)
        return (
            p / stakes.total,
            q / stakes.total,
            lambda k: self.extension.rule(points(k), points(k) & binding),
        )

    def program(self) -> Program:
        r"""State the LP, whose vertices are whole.

        .. math:: \min \sum_i \text{positive}_i (1 - f_i) + \text{negative}_i f_i
                  \quad \text{with} \quad f_{tail} \le f_{head},\ 0 \le f \le 1
        """
        stakes, size = self.stakes, len(self.order)
        tails, heads = self.order.implications(self.net, most=MAX_NONZEROS // 2)
        refuse_if_large(2 * len(tails), "use the ortools-maxflow solver")
        # A point in no conflict gets what it wants, and needs no variable. One is always kept.
        free = mask_of(np.concatenate([tails, heads, [0]]), size)
        settled, position = ~free & (self.net > 0), np.cumsum(free) - 1
        builder, rows = Builder(), np.arange(len(tails))
        bounds = mask_of(self.required, size)[free], ~mask_of(self.barred, size)[free]
        builder.variables("accept", -stakes.net[free] / stakes.scale, *bounds)
        builder.rows(np.zeros(len(rows)), (rows, position[tails], 1), (rows, position[heads], -1))

        def decode(x: Array) -> Classifier:
            # Every level set of a feasible point is feasible; an interior point needs the best.
            descending = np.argsort(-x, kind="stable")
            gains = np.append(0, np.cumsum(self.net[free][descending].astype(float)))
            gains[1:-1][np.diff(x[descending]) > -1e-6] = -np.inf
            chosen = mask_of(np.flatnonzero(free)[descending[: np.argmax(gains)]], size)
            return self.rule(self.order.above(settled | (chosen & (self.net > 0))))

        def certify(duals: Array) -> Certificate:
            flow = Flow(tails, heads, stakes.prices(duals))
            return FlowCertificate(named(self.order, flow.select(flow.amounts > 0)), stakes.fine)

        offset = stakes.cost(settled) / stakes.scale
        return builder.program(
            offset=offset, total=self.total, integral=True, decode=decode, certify=certify
        )
