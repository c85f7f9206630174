"""What a certificate is, and what checking one finds."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from math import inf, isfinite
from threading import Lock
from typing import TYPE_CHECKING, Any, NamedTuple

from ermopt.formulations.stored.schema import REAL, TEXT, UNBOUNDED, stored
from ermopt.instances.errors import TooLargeError

if TYPE_CHECKING:  # a problem's class and programs make certificates, which are about the problem
    from ermopt.formulations.problems.problem import Problem


@stored("check", id=TEXT, name=TEXT, residual=UNBOUNDED, tolerance=REAL)
class Check(NamedTuple):
    """One thing that must hold, and by how much it does not. Its `id` is for code to test.

    Examples
    --------
    >>> ermopt.Check("mine.sum", "the amounts add up", residual=0.0).holds
    True
    """

    id: str
    name: str
    residual: float
    tolerance: float = 0.0

    @classmethod
    def that(cls, holds: object, id: str, name: str) -> Check:
        """Return a check of something that is either so or not."""
        return cls(id, name, 0.0 if holds else 1.0)

    @property
    def holds(self) -> bool:
        """Whether the residual is within the tolerance."""
        return bool(self.residual <= self.tolerance)

    @property
    def is_seal(self) -> bool:
        """Whether it is about a file, rather than about the answer."""
        return self.id.startswith("seal.")


def relative_difference(stated: Any, found: Any, least_size: float) -> float:
    """Return the relative difference of two numbers, or the worst within two lists or dicts."""
    if stated == found:
        return 0.0
    if isinstance(stated, int | float) and isinstance(found, int | float):
        apart = abs(stated - found)
        return apart / max(abs(found), least_size) if isfinite(apart) else inf
    if isinstance(stated, dict) and isinstance(found, dict) and stated.keys() == found.keys():
        return relative_difference([stated[key] for key in found], list(found.values()), least_size)
    if isinstance(stated, list) and isinstance(found, list) and len(stated) == len(found):
        pairs = zip(stated, found, strict=True)
        return max(relative_difference(ours, theirs, least_size) for ours, theirs in pairs)
    return 1.0


class Finding(NamedTuple):
    """A value recomputed outside the solver, the checks it rests on, and related figures.

    Examples
    --------
    >>> ermopt.Finding(0.25, (ermopt.Check("mine.sum", "the amounts add up", 1.0),)).holds
    False
    """

    value: float
    checks: tuple[Check, ...] = ()
    figures: Mapping[str, Any] = {}

    @property
    def holds(self) -> bool:
        """Whether every check holds."""
        return all(check.holds for check in self.checks)


class Certificate(ABC):
    """Evidence for a lower bound, which can be checked without a solver.

    Examples
    --------
    >>> class NoGain(ermopt.Certificate):  # no rule does better than getting every row right
    ...     def check(self, problem):
    ...         return ermopt.Finding(0.0)
    >>> NoGain().check(ermopt.examples.savings()).holds
    True
    """

    def suits(self, problem: Problem) -> bool:
        """Whether it proves anything about this kind of problem."""
        return True

    @abstractmethod
    def check(self, problem: Problem) -> Finding:
        """Recompute the bound, as a share of the total weight; infinite if no rule is allowed."""

    @property
    def repeats_search(self) -> bool:
        """Whether checking it searches the class again, so that `verify` leaves it until last."""
        return False

    @property
    def holds_records(self) -> bool:
        """Whether it holds rows of the sample, and not just their numbers."""
        return False

    def for_storage(self) -> Certificate:
        """Return the form to store."""
        return self


class Work:
    """Counts the steps of a check whose length a file decides, and ends it at a limit."""

    def __init__(self, limit: float = inf) -> None:
        self._limit = limit
        self._spent = 0.0
        self._lock = Lock()

    @staticmethod
    def current() -> Work:
        """Return the count of the `verify` in progress. Outside one, there is no limit."""
        return _work.get() or Work()

    @contextmanager
    def counting(self) -> Iterator[None]:
        """Make this the `current` count."""
        token = _work.set(self)
        try:
            yield
        finally:
            _work.reset(token)

    def spend(self, steps: float) -> None:
        """Count some steps, from any thread."""
        with self._lock:
            self._spent += steps
        if self._spent > self._limit:
            raise TooLargeError(
                f"The certificate takes over {self._limit:,.0f} steps to check; if you trust "
                "its source, raise max_work."
            )


_work: ContextVar[Work | None] = ContextVar("work", default=None)
