"""The proof that every class has: the checker asks it the main question again."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from ermopt.formulations.evidence import Certificate, Finding, Work
from ermopt.formulations.stored.schema import stored

if TYPE_CHECKING:
    from ermopt.formulations.problems.problem import Problem


@stored("exhaustive")
@dataclass(frozen=True)
class Exhaustive(Certificate):
    """Says that the checker can find the best rule itself, as the class defines it."""

    def suits(self, problem: Problem) -> bool:
        return problem.hypotheses.exact and problem.fairness is None

    @property
    def repeats_search(self) -> bool:
        return True

    def check(self, problem: Problem) -> Finding:
        Work.current().spend(len(problem.sample) + problem.hypotheses.list_size(problem))
        return Finding(problem.hypotheses.least_errors(problem) / problem.sample.total)
