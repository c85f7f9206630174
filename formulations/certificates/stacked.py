"""The certificate of the best tiers."""

from dataclasses import dataclass

import numpy as np

from ermopt.formulations.certificates.recognition import proved_by
from ermopt.formulations.evidence import Certificate, Finding
from ermopt.formulations.models.stack import Stack
from ermopt.formulations.problems.kinds import Kind
from ermopt.formulations.problems.problem import Problem
from ermopt.formulations.stored.schema import record, require, stored

_ROUNDING = 32 * np.finfo(float).eps  # of the costs' size, as they are subtracted and added up


@stored("stacked_proof", proof=record(Certificate))
@dataclass(frozen=True, eq=False)
class StackedProof(Certificate):
    """A proof about the yes-or-no problem on the tiers' `Stack`, which the checker builds anew."""

    proof: Certificate

    def __post_init__(self) -> None:
        require(not isinstance(self.proof, StackedProof), "it holds another of its kind")

    def suits(self, problem: Problem) -> bool:
        return problem.kind is Kind.TIERS

    def check(self, problem: Problem) -> Finding:
        stack = problem.once(problem.hypotheses.model)
        assert isinstance(stack, Stack)
        found = proved_by(stack.problem.for_checker(), self.proof)
        rounding = _ROUNDING * problem.graded.size / problem.sample.total
        bound = stack.as_tiers(found.value) - rounding
        return found._replace(value=bound)

    @property
    def repeats_search(self) -> bool:
        return self.proof.repeats_search

    @property
    def holds_records(self) -> bool:
        return self.proof.holds_records

    def for_storage(self) -> StackedProof:
        return StackedProof(self.proof.for_storage())
