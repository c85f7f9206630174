"""A checked answer."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from math import ceil
from typing import Any, Literal, NamedTuple, get_args

from ermopt.formulations.classifiers.classifier import Classifier
from ermopt.formulations.describe import Described, Line, figure_lines, shown
from ermopt.formulations.evidence import Certificate, Check
from ermopt.formulations.problems.notes import (
    cautions_for,
    lowered_confidence,
    promise_for,
    worse_than_refusing,
)
from ermopt.formulations.problems.problem import Problem
from ermopt.formulations.stored.schema import (
    FIGURE,
    REAL,
    REALS,
    TEXT,
    UNBOUNDED,
    by_name,
    many,
    one_of,
    optional,
    record,
    stored,
)
from ermopt.instances.arrays import Array

type Status = Literal["optimal", "feasible", "approximate", "infeasible", "unknown"]
_IN_HEADLINE = (
    "rows",
    "errors",
    "total_weight",
    "unweighted",
    "unit_costs",
    "constant",
    "approves_everyone",
    "confidence",
    "confidence_sought",
    "on_sample_only",
)
FORMAT_1_PREFIX = "format1:"  # marks a fingerprint that was made in that format's way


@dataclass(frozen=True, eq=False)
class Answer:
    """What a solver hands back. Nothing in it is believed until it is checked.

    Attributes
    ----------
    bound : float, optional
        A branch-and-bound solver's own lower bound, as a share of the total weight. It counts only
        for free IA ERM, scorecards and one rule under constraints; any other problem has a
        certificate for its optimum.
    claim : str
        What the solver says it achieved.

    Examples
    --------
    >>> rule = ermopt.solve(ermopt.examples.savings()).classifier
    >>> ermopt.Answer(rule, claim="a guess").certificate is None
    True
    """

    classifier: Classifier | None
    certificate: Certificate | None = None
    bound: float | None = None
    claim: str = "optimal"
    figures: Mapping[str, Any] = field(default_factory=dict)
    trace: Mapping[str, Array] = field(default_factory=dict)


@stored("seconds", build=REAL, solve=REAL, check=REAL)
class Seconds(NamedTuple):
    """Where the time went."""

    build: float = 0.0
    solve: float = 0.0
    check: float = 0.0


@stored(
    "solution",
    status=one_of(*get_args(Status.__value__)),
    objective=optional(REAL),
    bound=UNBOUNDED,
    checked_bound=UNBOUNDED,
    proof=one_of("checked", "solver"),
    classifier=optional(record(Classifier)),
    certificate=optional(record(Certificate)),
    checks=many(record(Check)),
    fingerprint=TEXT,
    solver=TEXT,
    claim=TEXT,
    reason=TEXT,
    seconds=record(Seconds),
    figures=by_name(FIGURE),
    notes=many(TEXT),
    trace=by_name(REALS),
    blanks=optional(many(TEXT)),
)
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

    Examples
    --------
    >>> solution = ermopt.solve(ermopt.examples.savings())
    >>> solution.status, solution.objective, solution.proof
    ('optimal', 0.25, 'checked')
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
        source = self.source
        return (
            source.removeprefix(FORMAT_1_PREFIX) if isinstance(source, str) else source.fingerprint
        )

    def verdict(self, verified: str = "verified") -> str:
        """Put the status in words that claim no more than was checked."""
        if self.status == "optimal" and self.proof == "solver":
            return f"optimal on the solver's word; the rule is {verified}"
        return f"{self.status}, {verified}"

    @cached_property
    def if_nobody_lies(self) -> Mapping[str, float] | None:
        """For a rule that expects inflated reports, its error and approval rate on honest ones.

        It is measured when first asked for, since it can need the rule's trees.
        """
        if isinstance(self.source, str) or self.classifier is None:
            return self.figures.get("if_nobody_lies")
        return self.source.if_nobody_lies(self.classifier)

    @property
    def _all_figures(self) -> dict[str, Any]:
        honest = self.if_nobody_lies
        return ({"if_nobody_lies": honest} if honest else {}) | dict(self.figures)

    @cached_property
    def cautions(self) -> list[tuple[str, str]]:
        """Lines to read first, such as that the moves turn a column against the data."""
        lines = lowered_confidence(self.figures)
        if isinstance(self.source, str):
            return lines
        if "confidence" in self.figures and self.objective is not None:
            lines += worse_than_refusing(self.source, self.objective)
        return lines + cautions_for(self.source)

    @property
    def promise(self) -> str | None:
        """Where the rule's limits hold: on new rows, or on the sample alone. None without any."""
        if self.status not in ("optimal", "feasible"):
            return None
        promise = promise_for(self.figures)
        if promise and "confidence" in self.figures and self.if_nobody_lies:
            return f"{promise}, once people respond"
        return promise

    def for_storage(self) -> Solution:
        """Return the same without its problem, and with nothing left to fit or to measure."""
        source = self.source if isinstance(self.source, str) else self.fingerprint
        rule = self.classifier and self.classifier.for_storage()
        proof = self.certificate and self.certificate.for_storage()
        return replace(
            self, source=source, classifier=rule, certificate=proof, figures=self._all_figures
        )

    def summary(self) -> dict[str, Any]:
        """Return the result's fields and figures, without the classifier and certificate."""
        names = "status objective bound checked_bound gap proof verified solver claim reason"
        fields = {name: getattr(self, name) for name in names.split()}
        failed = {check.name: check.residual for check in self.checks if not check.holds}
        extra = {"seconds": self.seconds._asdict(), "failed_checks": failed, "notes": self.notes}
        cautions = {"cautions": [text for _, text in self.cautions]} if self.cautions else {}
        promise = {"promise": self.promise} if self.promise else {}
        return {**cautions, **self._all_figures, **promise, **fields, **extra}

    def lines(self) -> list[Line]:
        figures = self._all_figures
        verified = "verified when saved" if isinstance(self.source, str) else "verified"
        rows: list[Line] = [
            *self.cautions,
            ("status", self.verdict(verified if self.verified else "NOT verified")),
        ]
        if self.objective is not None:
            headline = f"{self.objective:.10g}"
            if {"errors", "rows", "total_weight"} <= figures.keys():
                headline += f" ({_errors_in_words(figures)} in {shown(figures['rows'])} rows)"
            source = "checked" if self.proof == "checked" else "the solver's word"
            if self.proof == "solver":
                source += f"; checked down to {self.checked_bound:.10g}"
            rows += [("objective", headline), ("bound", f"{self.bound:.10g} ({source})")]
            rows += [("gap", f"{self.gap:.3g}"), ("rule", str(self.classifier))]
        if self.promise:
            rows.append(("limits", self.promise))
        rows += figure_lines({k: v for k, v in figures.items() if k not in _IN_HEADLINE})
        seconds = ", ".join(
            f"{name} {value:.2f} s" for name, value in self.seconds._asdict().items()
        )
        rows.append(("solver", f"{self.solver}, {self.reason} ({seconds})"))
        rows += [("FAILED", f"{c.name}, by {c.residual:.3g}") for c in self.checks if not c.holds]
        if figures.get("approves_everyone"):
            rows.append(("note", "The result approves everyone in the sample."))
        return rows + [("note", note) for note in self.notes]


def _errors_in_words(figures: Mapping[str, Any]) -> str:
    """Call the errors a count only if they are one."""
    errors = figures["errors"]
    if figures.get("unit_costs") is False:
        return f"a cost of {shown(errors)}"
    noun = "error" if errors == 1 else "errors"
    if figures.get("unit_costs") and figures.get("unweighted"):
        return f"{shown(errors)} {noun}"
    return f"{shown(errors)} weighted {noun}"


def rounded_up(bound: float, unit: float) -> float:
    """Raise a solver's bound to the next possible objective, if those come in steps of `unit`."""
    if not unit:
        return bound
    units = bound / unit  # a solver's bound is good to about six digits
    return max(ceil(units - min(1e-3 + 1e-6 * abs(units), 0.5)) * unit, bound - 0.5 * unit)
