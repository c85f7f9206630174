"""The checker's own reading of a problem."""

from dataclasses import fields
from functools import cached_property
from typing import Any

from ermopt.formulations.certificates.certificate import Certificate, Finding
from ermopt.formulations.fair.candidates import Candidates
from ermopt.formulations.fair.groups import Groups
from ermopt.formulations.kinds import Kind
from ermopt.formulations.listing import all_candidates
from ermopt.formulations.problem import Problem
from ermopt.formulations.strategic.closure import Closure
from ermopt.formulations.strategic.finite_class import FiniteClass
from ermopt.formulations.strategic.free_class import FreeClass
from ermopt.formulations.strategic.problems import StrategicERM
from ermopt.formulations.strategic.scorecard_class import ScorecardClass
from ermopt.instances.reporting.encoding import Encoding
from ermopt.instances.reporting.graph import Graph
from ermopt.instances.reporting.network import Network
from ermopt.instances.sample import Sample
from ermopt.instances.types import Types


class Given:
    """A copy of a problem that shares nothing computed, and what the checker works out from it.

    No solver is ever handed one of these.
    """

    def __init__(self, problem: Problem) -> None:
        self.problem: Any = _bare(problem)
        self.sample: Sample = self.problem.sample
        self.strategic: Any = getattr(self.problem, "strategic", self.problem)
        self.kind, self.tolerance = self.problem.kind, self.problem.tolerance
        self._last: tuple[Certificate, Finding] | None = None

    def checked(self, certificate: Certificate) -> Finding:
        """Check a certificate; only once, if a solver hands it in again with a better rule."""
        if self._last is None or self._last[0] is not certificate:
            self._last = certificate, certificate.check(self)
        return self._last[1]

    @cached_property
    def closure(self) -> Closure:
        """The sample's points, ordered by who can reach whom."""
        return Closure.of(self.strategic)

    @cached_property
    def types(self) -> Types:
        """The sample's distinct rows."""
        types: Types = self.strategic.types()
        return types

    @cached_property
    def hypothesis_class(self) -> Closure | FreeClass | FiniteClass | ScorecardClass:
        """The class of a strategic problem."""
        return class_of(self.strategic)

    @cached_property
    def candidates(self) -> Candidates:
        """The class of a fair problem."""
        return all_candidates(self.problem)

    @cached_property
    def groups(self) -> Groups | None:
        """The sample's groups, if it has any."""
        return None if self.sample.groups is None else Groups.of(self.sample)


def class_of(problem: StrategicERM) -> Closure | FreeClass | FiniteClass | ScorecardClass:
    """Describe a strategic problem's class, in a form that can be enumerated."""
    if problem.kind is Kind.FINITE:
        return FiniteClass.of(problem)
    if problem.kind is Kind.SCORECARD:
        return ScorecardClass.of(problem)
    return Closure.of(problem) if problem.compatible_only else FreeClass.of(problem)


def _bare[T](value: T) -> T:
    """Copy the fields that were given, and none of the values cached beside them."""
    if not isinstance(value, Problem | Sample | Network | Graph | Encoding):
        return value
    copy = object.__new__(type(value))
    vars(copy).update({f.name: _bare(getattr(value, f.name)) for f in fields(value)})  # type: ignore[arg-type]
    return copy
