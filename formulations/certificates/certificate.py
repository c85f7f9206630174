"""What a certificate is, and what checking one finds."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar, NamedTuple

from ermopt.formulations.kinds import Kind
from ermopt.formulations.stored.schema import REAL, TEXT, UNBOUNDED, stored


@stored("check", id=TEXT, name=TEXT, residual=UNBOUNDED, tolerance=REAL)
class Check(NamedTuple):
    """One thing that must hold, and by how much it does not. Programs go by `id`."""

    id: str
    name: str
    residual: float
    tolerance: float = 0.0

    @property
    def holds(self) -> bool:
        """Whether the residual is within the tolerance."""
        return bool(self.residual <= self.tolerance)

    @property
    def is_seal(self) -> bool:
        """Whether it is about a file, rather than about the answer."""
        return self.id.startswith("seal.")


class Finding(NamedTuple):
    """A value recomputed outside the solver, the checks it rests on, and related figures."""

    value: float
    checks: tuple[Check, ...] = ()
    figures: Mapping[str, Any] = {}

    @property
    def holds(self) -> bool:
        """Whether every check holds."""
        return all(check.holds for check in self.checks)


class Certificate(ABC):
    """Evidence for a lower bound, which can be checked without a solver."""

    # The kinds of problem about which it proves anything.
    kinds: ClassVar[frozenset[Kind]]

    @abstractmethod
    def check(self, given: Any) -> Finding:
        """Recompute the bound from a `Given`: infinite if the problem is proved infeasible."""

    @property
    def holds_records(self) -> bool:
        """Whether it holds rows of the sample, and not just their numbers."""
        return False

    def for_storage(self) -> Certificate:
        """Return the form to store."""
        return self
