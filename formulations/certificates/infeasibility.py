"""Proofs that no incentive-compatible rule is allowed."""

from dataclasses import dataclass
from math import inf

from ermopt.formulations.certificates.certificate import Certificate, Check, Finding
from ermopt.formulations.certificates.given import Given
from ermopt.formulations.kinds import CUTS, Kind
from ermopt.formulations.stored.schema import WHOLE, stored
from ermopt.formulations.strategic.finite_class import FiniteClass
from ermopt.instances.arrays import mask_of


@stored("forced_pair", accepted=WHOLE, refused=WHOLE)
@dataclass(frozen=True)
class ForcedPair(Certificate):
    """A row that must be refused can reach one that must be accepted, so no IC rule obeys both."""

    accepted: int
    refused: int

    kinds = CUTS

    def check(self, given: Given) -> Finding:
        order, (required, barred) = given.closure.order, given.strategic.forced
        reaching = order.above(mask_of(order.point[self.accepted], len(order)))
        holds = (
            reaching[order.point[self.refused]]
            and self.accepted in required
            and self.refused in barred
        )
        refused, accepted = map(given.sample.X.row_number, (self.refused, self.accepted))
        words = (
            f"row {refused} must be refused, but can report its way "
            f"to row {accepted}, which must be accepted"
        )
        conflict = Check("forced.conflict", "the two forced rows conflict", float(not holds))
        return Finding(inf, (conflict,), {"conflict": words})


@stored("no_candidate")
@dataclass(frozen=True)
class NoCandidate(Certificate):
    """Says that no candidate of a finite class is incentive compatible."""

    kinds = frozenset({Kind.FINITE})

    def check(self, given: Given) -> Finding:
        finite = given.hypothesis_class
        assert isinstance(finite, FiniteClass)
        return Finding(
            inf,
            (Check("class.empty", "no candidate is incentive compatible", len(finite.allowed)),),
        )
