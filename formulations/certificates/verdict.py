"""What `verify` found, and how it is told: the verdict first, then what was proved."""

from collections.abc import Iterator
from dataclasses import dataclass
from math import inf

from ermopt.formulations.describe import Described, Grid, Line
from ermopt.formulations.evidence import Check
from ermopt.formulations.problems.solution import Solution
from ermopt.formulations.programs.result import ProgramResult


@dataclass(frozen=True, repr=False)
class Verification(Described):
    """The checks, each with its id and residual. Truthy if all hold.

    Attributes
    ----------
    unchecked : tuple of str
        What the solution states that was not recomputed.
    stated : Solution or ProgramResult
        What was checked.
    """

    checks: tuple[Check, ...]
    unchecked: tuple[str, ...]
    stated: Solution | ProgramResult

    def __bool__(self) -> bool:
        return not self.failed

    def __iter__(self) -> Iterator[Check]:
        return iter(self.checks)

    @property
    def failed(self) -> list[Check]:
        """The checks that do not hold."""
        return [check for check in self.checks if not check.holds]

    def table(self) -> Grid:
        """Return every check as a table, which prints whole."""
        return Grid(
            [
                {"holds": c.holds, "id": c.id, "check": c.name, "residual": max(c.residual, 0)}
                for c in self.checks
            ],
            digits=3,
        )

    def lines(self) -> list[Line]:
        lines: list[Line]
        if failed := self.failed:
            lines = [
                ("status", "NOT verified"),
                ("checks", f"{len(failed)} of {len(self.checks)} failed"),
                *(("FAILED", f"{c.name} ({c.id}, by {c.residual:.3g})") for c in failed),
            ]
        else:
            lines = [*_proved(self.stated), ("checks", f"all {len(self.checks)} hold")]
        return lines + [("unchecked", what) for what in self.unchecked]


def _proved(stated: Solution | ProgramResult) -> list[Line]:
    """Say what an answer proves, given that every check of it holds."""
    if isinstance(stated, ProgramResult):
        status = f"{stated.status}, verified"
        if stated.status == "optimal" and stated.proof == "solver":
            status = "optimal on the solver's word; the point is verified"
        return [("status", status), ("proved", _claim(stated))]
    lines: list[Line] = [("status", stated.verdict()), ("proved", _claim(stated))]
    if stated.promise:
        lines.append(("", "The limits hold on this sample."))
    return lines + [("note", note) for note in stated.notes]


def _claim(stated: Solution | ProgramResult) -> str:
    if stated.objective is None:
        return "Nothing is allowed, since the limits cannot all be met."
    if stated.status == "unbounded":
        return "The objective falls without end."
    objective = f"The objective is {stated.objective:.10g}"
    if stated.status == "optimal" and stated.proof == "checked":
        return f"{objective}, and nothing allowed has less."
    if stated.checked_bound == -inf:
        return f"{objective}. No lower bound is proved."
    gap = stated.objective - stated.checked_bound
    return (
        f"{objective}, and nothing allowed has less than {stated.checked_bound:.10g}: "
        f"a gap of {gap:.3g}."
    )
