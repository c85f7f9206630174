"""Proof by trying everything, for classes small enough."""

from dataclasses import dataclass

from ermopt.formulations.certificates.certificate import Certificate, Finding
from ermopt.formulations.certificates.given import Given
from ermopt.formulations.kinds import STRATEGIC
from ermopt.formulations.stored.schema import stored


@stored("exhaustive")
@dataclass(frozen=True)
class Exhaustive(Certificate):
    """Says that the class is small, so the checker can try every member."""

    kinds = STRATEGIC

    def check(self, given: Given) -> Finding:
        return Finding(given.hypothesis_class.best.errors / given.sample.total)
