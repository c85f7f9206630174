"""A checked answer."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from math import ceil, inf
from typing import Any, Literal, NamedTuple, TypeAlias

from ermopt.formulations.classifier import Classifier
from ermopt.formulations.describe import Described, figure_lines, shown
from ermopt.formulations.problem import Answer, Certificate, Check, Finding, Problem
from ermopt.instances.arrays import Array

Status: TypeAlias = Literal["optimal", "feasible", "approximate", "infeasible", "unknown"]
_IN_HEADLINE = ("rows", "errors", "total_weight", "constant")


class Seconds(NamedTuple):
    """Where the time went."""

    build: float = 0.0
    solve: float = 0.0
    check: float = 0.0


@dataclass(frozen=True, eq=False, repr=False)
class Solution(Described):
    """A classifier, and how good it is known to be. Errors are shares of the total weight.

    Attributes
    ----------
    status : {"optimal", "feasible", "approximate", "infeasible", "unknown"}
        ``approximate`` breaks a constraint, by the residual in `checks`.
    objective : float or None
        The weighted error, recomputed by running the classifier on the sample.
    checked_bound : float
        A lower bound recomputed from the certificate alone.
    bound : float
        The best lower bound: the checked one, or a branch-and-bound solver's own.
    proof : {"checked", "solver"}
        Which of the two `bound` is.
    claim : str
        What the solver said of its own answer.
    reason : str
        Why it stopped.
    figures : dict
        What else was measured, such as ``errors``, ``index`` or ``lambda``.
    trace : dict of arrays
        Hedge's progress.
    source : Problem or str
        The problem, or in a solution read from a file, its fingerprint.
    blanks : tuple of str, optional
        How the problem's table spelled blanks, so that new tables are read the same way.
    """

    status: Status
    objective: float | None
    bound: float
    checked_bound: float
    proof: Literal["checked", "solver"]
    classifier: Classifier | None
    certificate: Certificate | None
    checks: tuple[Check, ...]
    source: Problem | str
    solver: str = ""
    claim: str = ""
    reason: str = "finished"
    seconds: Seconds = field(default_factory=Seconds)
    figures: Mapping[str, Any] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    trace: Mapping[str, Array] = field(default_factory=dict)
    blanks: tuple[str, ...] | None = None

    @property
    def gap(self) -> float | None:
        """``objective - bound``."""
        return None if self.objective is None else self.objective - self.bound

    @property
    def verified(self) -> bool:
        """Whether there is an answer, and every check of it holds."""
        return self.status != "unknown" and all(check.holds for check in self.checks)

    @property
    def crashed(self) -> bool:
        """Whether the solver's process died. Any rule is then the last that it had found."""
        return self.reason.startswith("crashed")

    @property
    def fingerprint(self) -> str:
        """The digest of the problem that this solves."""
        return self.source if isinstance(self.source, str) else self.source.fingerprint

    def summary(self) -> dict[str, Any]:
        """Return the result's fields and figures, without the classifier and certificate."""
        names = "status objective bound checked_bound gap proof verified solver claim reason"
        fields = {name: getattr(self, name) for name in names.split()}
        failed = {check.name: check.residual for check in self.checks if not check.holds}
        extra = {"seconds": self.seconds._asdict(), "failed_checks": failed, "notes": self.notes}
        return {**self.figures, **fields, **extra}

    def lines(self) -> list[tuple[str, str]]:
        figures, verdict = self.figures, "verified" if self.verified else "NOT verified"
        rows = [("status", f"{self.status}, {verdict}")]
        if self.objective is not None:
            headline = f"{self.objective:.10g}"
            if "errors" in figures:
                count = figures["errors"]
                kind = "error" if figures["total_weight"] == figures["rows"] else "weighted error"
                headline += (
                    f" ({shown(count)} {kind}{'s' * (count != 1)} in {figures['rows']:,} rows)"
                )
            source = "checked" if self.proof == "checked" else "the solver's word"
            if self.proof == "solver":
                source += f"; checked down to {self.checked_bound:.10g}"
            rows += [("objective", headline), ("bound", f"{self.bound:.10g} ({source})")]
            rows += [("gap", f"{self.gap:.3g}"), ("rule", str(self.classifier))]
        rows += figure_lines({k: v for k, v in figures.items() if k not in _IN_HEADLINE})
        seconds = ", ".join(
            f"{name} {value:.2f} s" for name, value in self.seconds._asdict().items()
        )
        rows.append(("solver", f"{self.solver}, {self.reason} ({seconds})"))
        rows += [("FAILED", f"{c.name}, by {c.residual:.3g}") for c in self.checks if not c.holds]
        return rows + [("note", note) for note in self.notes]


def conclude(problem: Problem, answer: Answer) -> Solution:
    """Check an answer, and say no more of it than the checks show."""
    proved = Finding(0.0) if answer.certificate is None else answer.certificate.check(problem)
    found = None if answer.classifier is None else problem.evaluate(answer.classifier)
    checked = bound = max(proved.value, 0.0) if proved.holds else 0.0
    checks, tolerance = proved.checks, problem.tolerance
    rounding = min(1e-12, tolerance)
    status: Status = "infeasible" if checked == inf else "unknown"
    if found is not None:
        checks = found.checks + checks
        status = "approximate"
    if found is not None and found.holds:
        checks += (Check("the bound is no more than the error", checked - found.value, tolerance),)
        if abs(found.value - checked) <= rounding:
            checked = bound = found.value
        if answer.bound is not None and abs(answer.bound) < inf and found.value - bound > tolerance:
            claimed = rounded_up(answer.bound, problem.unit)
            # A bound above an error that was really achieved shows the solver to be wrong.
            if claimed <= found.value + tolerance:
                bound = max(bound, found.value if claimed > found.value - rounding else claimed)
        status = "optimal" if abs(found.value - bound) <= tolerance else "feasible"
    figures = {**(found.figures if found else {}), **proved.figures}
    figures |= {key: value for key, value in answer.figures.items() if key not in figures}
    return Solution(
        status=status,
        objective=None if found is None else found.value,
        bound=bound,
        checked_bound=checked,
        proof="solver" if bound > checked else "checked",
        classifier=answer.classifier,
        certificate=answer.certificate,
        checks=checks,
        source=problem,
        claim=answer.claim,
        figures=figures,
        notes=tuple(problem.notes(figures)),
        trace=answer.trace,
        blanks=problem.sample.X.columns[0].origin.blanks,
    )


def rounded_up(bound: float, unit: float) -> float:
    """Raise a solver's bound to the next possible objective, if those come in steps of `unit`."""
    if not unit:
        return bound
    units = bound / unit  # a solver's bound is good to about six digits
    return max(ceil(units - min(1e-3 + 1e-6 * abs(units), 0.5)) * unit, bound - 0.5 * unit)
