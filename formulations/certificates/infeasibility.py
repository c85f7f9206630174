"""Proofs that no incentive-compatible rule is allowed."""

from dataclasses import dataclass
from math import inf

from ermopt.formulations.evidence import Certificate, Check, Finding
from ermopt.formulations.models.closure import Closure
from ermopt.formulations.models.finite_class import FiniteClass
from ermopt.formulations.problems.kinds import CUTS
from ermopt.formulations.problems.problem import Problem
from ermopt.formulations.stored.schema import WHOLE, stored
from ermopt.instances.arrays import mask_of


@stored("forced_pair", accepted=WHOLE, refused=WHOLE)
@dataclass(frozen=True)
class ForcedPair(Certificate):
    """A row that must be refused can reach one that must be accepted, so no IC rule obeys both."""

    accepted: int
    refused: int

    def suits(self, problem: Problem) -> bool:
        return problem.kind in CUTS

    def check(self, problem: Problem) -> Finding:
        order = problem.once(Closure.of).order
        required, barred = problem.forced
        reaching = order.above(mask_of(order.point[self.accepted], len(order)))
        holds = (
            reaching[order.point[self.refused]]
            and self.accepted in required
            and self.refused in barred
        )
        refused, accepted = map(problem.sample.X.row_number, (self.refused, self.accepted))
        words = (
            f"row {refused} must be refused, but can report its way "
            f"to row {accepted}, which must be accepted"
        )
        conflict = Check.that(holds, "forced.conflict", "the two forced rows conflict")
        return Finding(inf, (conflict,), {"conflict": words})


@stored("no_candidate")
@dataclass(frozen=True)
class NoCandidate(Certificate):
    """Says that no candidate of a finite class is incentive compatible."""

    def suits(self, problem: Problem) -> bool:
        return problem.listed and isinstance(problem.once(problem.hypotheses.model), FiniteClass)

    def check(self, problem: Problem) -> Finding:
        allowed = len(FiniteClass.of(problem).allowed)
        empty = Check("class.empty", "no candidate is incentive compatible", allowed)
        return Finding(inf, (empty,))
