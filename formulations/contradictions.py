"""Proofs that no incentive-compatible rule is allowed."""

from dataclasses import dataclass
from math import inf
from typing import TYPE_CHECKING

import numpy as np

from ermopt.formulations.menu import Menu
from ermopt.formulations.order import Order
from ermopt.formulations.problem import Certificate, Check, Finding
from ermopt.instances.arrays import Array, mask_of

if TYPE_CHECKING:
    from ermopt.formulations.strategic import StrategicERM


@dataclass(frozen=True)
class ForcedPair(Certificate):
    """A row that must be refused can reach one that must be accepted, so no IC rule obeys both."""

    accepted: int
    refused: int

    def check(self, problem: "StrategicERM") -> Finding:
        order, (required, barred) = problem.closure.order, problem.forced
        reaches = order.above(mask_of(order.point[self.accepted], len(order)))[
            order.point[self.refused]
        ]
        holds = reaches and self.accepted in required and self.refused in barred
        refused, accepted = map(problem.sample.X.row_number, (self.refused, self.accepted))
        words = (
            f"row {refused} must be refused, but can report its way "
            f"to row {accepted}, which must be accepted"
        )
        return Finding(
            inf, (Check("the two forced rows conflict", float(not holds)),), {"conflict": words}
        )


@dataclass(frozen=True)
class NoCandidate(Certificate):
    """Says that no candidate of a finite class is incentive compatible."""

    def check(self, problem: "StrategicERM") -> Finding:
        allowed = len(problem.model.allowed) if isinstance(problem.model, Menu) else 1
        return Finding(inf, (Check("no candidate is incentive compatible", allowed),))


def forced_pair(order: Order, required: Array, barred: Array) -> ForcedPair | None:
    """Find a barred row that can reach a required one."""
    clash = barred[order.above(mask_of(order.point[required], len(order)))[order.point[barred]]]
    if not len(clash):
        return None
    while len(required) > 1:  # halve the suspects until one is left
        half, rest = np.array_split(required, 2)
        guilty = order.above(mask_of(order.point[half], len(order)))[order.point[clash[0]]]
        required = half if guilty else rest
    return ForcedPair(int(required[0]), int(clash[0]))
