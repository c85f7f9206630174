"""What every problem, certificate and solver's answer has in common."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from numbers import Real
from typing import Any, NamedTuple

from ermopt.formulations.classifier import Classifier
from ermopt.formulations.fingerprint import fingerprint
from ermopt.formulations.program import Program
from ermopt.instances.arrays import Array
from ermopt.instances.errors import InputError
from ermopt.instances.sample import Sample

# The gap, as a share of the total weight, that counts as closed where the data are not whole.
TOLERANCE = 1e-7


class Check(NamedTuple):
    """One thing that must hold, and by how much it does not."""

    name: str
    residual: float
    tolerance: float = 0.0

    @property
    def holds(self) -> bool:
        """Whether the residual is within the tolerance."""
        return bool(self.residual <= self.tolerance)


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

    @abstractmethod
    def check(self, problem: Any) -> Finding:
        """Recompute the bound: infinite if the certificate proves the problem infeasible."""

    def finished(self) -> "Certificate":
        """Return the form to store."""
        return self


@dataclass(frozen=True, eq=False)
class Answer:
    """What a solver hands back. Nothing in it is believed until it is checked.

    Attributes
    ----------
    bound : float, optional
        A branch-and-bound solver's own lower bound, as a share of the total weight.
    claim : str
        What the solver says it achieved.
    """

    classifier: Classifier | None
    certificate: Certificate | None = None
    bound: float | None = None
    claim: str = "optimal"
    figures: Mapping[str, Any] = field(default_factory=dict)
    trace: Mapping[str, Array] = field(default_factory=dict)


class Problem(ABC):
    """A learning problem: least weighted error on a sample, within a class of classifiers."""

    sample: Sample

    @abstractmethod
    def evaluate(self, classifier: Classifier) -> Finding:
        """Run a classifier on the sample, and check that it is allowed."""

    @abstractmethod
    def program(self, formulation: str = "auto") -> Program:
        """State the problem as a linear or mixed-integer program."""

    @abstractmethod
    def fallback(self) -> Answer:
        """Return an answer that takes no time to find."""

    def contradiction(self) -> Certificate | None:
        """Return a proof of infeasibility that needs no solver, if there is one."""
        return None

    @property
    def unit(self) -> float:
        """The step between possible objectives; 0 if there is none."""
        return 0.0

    @property
    def tolerance(self) -> float:
        """The largest gap that counts as closed."""
        return TOLERANCE

    def notes(self, figures: Mapping[str, Any]) -> list[str]:
        """Return what a reader of a result with these figures should know."""
        return []

    @cached_property
    def fingerprint(self) -> str:
        """A digest of the data and the settings."""
        return fingerprint(self)

    def _set(self, **fields: Any) -> None:
        """Normalise fields of a frozen problem as it is made."""
        for name, value in fields.items():
            object.__setattr__(self, name, value)


def number(value: Any, name: str, least: float = 0.0, strict: bool = False) -> float:
    """Check a finite setting that is at least `least`, or with `strict`, above it."""
    real = isinstance(value, Real) and not isinstance(value, bool) and abs(value) < 1e200  # type: ignore[operator]
    if not real or value < least or (strict and value == least):
        wanted = f"above {least:g}" if strict else f"of {least:g} or more"
        raise InputError(f"{name} is {value!r}; give a finite number {wanted}.")
    return float(value)
