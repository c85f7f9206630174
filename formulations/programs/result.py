"""A solved program."""

from dataclasses import dataclass, field
from math import inf, isfinite
from typing import Any, Literal, NamedTuple, get_args

from ermopt.formulations.describe import Described
from ermopt.formulations.evidence import Check
from ermopt.formulations.programs.program import Residuals
from ermopt.formulations.stored.schema import (
    REAL,
    REALS,
    TEXT,
    UNBOUNDED,
    many,
    one_of,
    optional,
    record,
    stored,
)
from ermopt.instances.arrays import Array

type ProgramStatus = Literal[
    "optimal", "feasible", "approximate", "infeasible", "unbounded", "unknown"
]
_MEANINGS = {
    "approximate": "the point breaks the program, so it is no answer",
    "infeasible": "no point meets every row and bound",
    "unbounded": "the objective falls without end; bound the variables that `ray` moves",
    "unknown": "no point was found",
}
_MEASURED = optional(UNBOUNDED)
stored("residuals", primal=UNBOUNDED, dual=_MEASURED, complementarity=_MEASURED)(Residuals)


@stored("program_seconds", solve=REAL, check=REAL)
class ProgramSeconds(NamedTuple):
    """Where the time went. Handing the program to a library counts as solving."""

    solve: float = 0.0
    check: float = 0.0


@stored(
    "program_result",
    status=one_of(*get_args(ProgramStatus.__value__)),
    x=optional(REALS),
    duals=optional(REALS),
    ray=optional(REALS),
    objective=_MEASURED,
    bound=UNBOUNDED,
    checked_bound=UNBOUNDED,
    proof=one_of("checked", "solver"),
    residuals=optional(record(Residuals)),
    checks=many(record(Check)),
    fingerprint=TEXT,
    solver=TEXT,
    claim=TEXT,
    reason=TEXT,
    seconds=record(ProgramSeconds),
)
@dataclass(frozen=True, eq=False, repr=False)
class ProgramResult(Described):
    """A solved program, in its own units. Its figures are recomputed outside the solver.

    Attributes
    ----------
    status : {"optimal", "feasible", "approximate", "infeasible", "unbounded", "unknown"}
    x : ndarray or None
    duals : ndarray or None
        By row, d(objective)/d(limit), so a <= row's is not positive. A MILP's are those of its
        relaxation. An infeasible program's weigh the rows that contradict each other.
    ray : ndarray or None
        In an unbounded program, a direction from `x` in which the objective falls without end.
    objective : float or None
    checked_bound : float
        The lower bound that the duals prove, in exact arithmetic.
    bound : float
        The best lower bound: the checked one, or the solver's own.
    proof : {"checked", "solver"}
        Which of the two `bound` is. It also says whose word the status ``infeasible`` is.
    residuals : Residuals or None
        ``primal``, and without integer variables, ``dual`` and ``complementarity``.
    fingerprint : str
        That of the program.
    claim, reason : str
        What the solver said of its own answer, and why it stopped.
    from_file : bool
        Whether it was loaded, so that its `checks` are the file's word until `verify` is run.

    Examples
    --------
    >>> result = ermopt.solve(ermopt.examples.savings().program())
    >>> result.status, result.objective, result.checked_bound, result.gap
    ('optimal', 2.0, 2.0, 0.0)
    """

    status: ProgramStatus
    x: Array | None
    duals: Array | None
    ray: Array | None
    objective: float | None
    bound: float
    checked_bound: float
    proof: Literal["checked", "solver"]
    residuals: Residuals | None
    checks: tuple[Check, ...]
    fingerprint: str
    solver: str = ""
    claim: str = ""
    reason: str = "finished"
    seconds: ProgramSeconds = field(default_factory=ProgramSeconds)
    from_file: bool = False

    @property
    def gap(self) -> float | None:
        """``objective - bound``."""
        if self.objective is None or not isfinite(self.objective):
            return None
        return self.objective - self.bound

    @property
    def has_answer(self) -> bool:
        """Whether it holds a point, or a proof that there is none."""
        return self.x is not None or self.checked_bound == inf

    @property
    def verified(self) -> bool:
        """Whether there is an answer, and every check of it holds."""
        return self.has_answer and all(check.holds for check in self.checks)

    def summary(self) -> dict[str, Any]:
        """Return the fields, without the vectors."""
        names = "status objective bound checked_bound gap proof verified solver claim reason"
        return {name: getattr(self, name) for name in names.split()} | {
            "residuals": self.residuals and self.residuals._asdict(),
            "seconds": self.seconds._asdict(),
            "failed_checks": {c.name: c.residual for c in self.checks if not c.holds},
        }

    def lines(self) -> list[tuple[str, str]]:
        rows = [("status", self._verdict())]
        if self.gap is not None:
            rows.append(("objective", f"{self.objective:.10g}"))
        if self.status not in ("infeasible", "unbounded"):
            rows.append(("bound", self._bound_in_words()))
        if self.gap is not None and self.residuals is not None:
            known = [(k, v) for k, v in self.residuals._asdict().items() if v is not None]
            rows.append(("gap", f"{self.gap:.3g}"))
            rows.append(("residuals", ", ".join(f"{name} {value:.2g}" for name, value in known)))
        times = ", ".join(f"{name} {value:.2f} s" for name, value in self.seconds._asdict().items())
        rows.append(("solver", f"{self.solver}, {self.reason} ({times})"))
        if self.status in ("feasible", "approximate", "unknown") and self.reason == "finished":
            rows.append(("its claim", self.claim))
        failed = [check for check in self.checks if not check.holds]
        return rows + [("FAILED", f"{check.name}, by {check.residual:.3g}") for check in failed]

    def _verdict(self) -> str:
        words: str = self.status
        if self.proof == "solver" and self.status in ("optimal", "infeasible"):
            words += " on the solver's word"
        elif self.verified:
            words += ", verified when saved" if self.from_file else ", verified"
        if not all(check.holds for check in self.checks):
            words += ", NOT verified"
        return f"{words}: {_MEANINGS[self.status]}" if self.status in _MEANINGS else words

    def _bound_in_words(self) -> str:
        if self.bound == -inf:
            return "none is known"
        if self.proof == "checked":
            return f"{self.bound:.10g} (checked)"
        if self.checked_bound == -inf:
            return f"{self.bound:.10g} (unchecked; give every variable two finite bounds)"
        return f"{self.bound:.10g} (the solver's word; checked down to {self.checked_bound:.10g})"
