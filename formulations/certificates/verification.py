"""From a solver's answer to a solution, and checking a solution again. Nothing here solves."""

from collections.abc import Iterator
from dataclasses import dataclass
from math import inf
from typing import Any

import numpy as np

from ermopt.formulations.certificates.duals import PairDuals, ReportDuals
from ermopt.formulations.certificates.format1_fingerprint import fingerprints, misreadings
from ermopt.formulations.certificates.rules import evaluate, seen_values
from ermopt.formulations.describe import Described
from ermopt.formulations.evidence import Certificate, Check, Finding
from ermopt.formulations.problems.fairness import slack
from ermopt.formulations.problems.kinds import Kind
from ermopt.formulations.problems.notes import notes_for
from ermopt.formulations.problems.problem import Problem
from ermopt.formulations.problems.require import require_problem
from ermopt.formulations.problems.solution import (
    FORMAT_1_PREFIX,
    Answer,
    Solution,
    Status,
    rounded_up,
)
from ermopt.instances.errors import InputError
from ermopt.instances.reporting.encoding import Encoding
from ermopt.instances.tables.dialect import BLANKS

_ROUNDING = 1e-10
_DRAWN_NOTE = "gamma limits the mean over the draw; the member drawn exceeds it."


def conclude(problem: Problem, answer: Answer) -> Solution:
    """Check an answer, and say no more of it than the checks show."""
    proved, tolerance = _proved(problem, answer.certificate), problem.tolerance
    found = None if answer.classifier is None else evaluate(problem, answer.classifier)
    checked = bound = proved.value if proved.holds and proved.value > 0 else 0.0
    checks, rounding = proved.checks, min(1e-12, tolerance)
    status: Status = "infeasible" if checked == inf else "unknown"
    if found is not None:
        checks, status = found.checks + checks, "approximate"
    if found is not None and found.holds:
        excess = checked - found.value
        checks += (Check("bound.valid", "the bound is no more than the error", excess, tolerance),)
        if -rounding <= excess <= tolerance:
            checked = bound = found.value
        if (
            answer.bound is not None
            and _is_branched_on(problem, answer.certificate)
            and abs(answer.bound) < inf
            and -excess > tolerance
        ):
            claimed = rounded_up(answer.bound, problem.unit)
            # A bound above an error that was really achieved shows the solver to be wrong.
            if claimed <= found.value + tolerance:
                bound = max(bound, found.value if claimed > found.value - rounding else claimed)
        status = "optimal" if abs(found.value - bound) <= tolerance else "feasible"
    figures = {**(found.figures if found else {}), **proved.figures}
    notes = notes_for(problem, figures)
    if getattr(answer.classifier, "by_draw", False):
        drawn = (member["index"] for member in figures.get("members", ()) if member["drawn"])
        notes += [
            _DRAWN_NOTE for index in drawn if index > figures["gamma"] + slack(figures["gamma"])
        ]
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
        figures=figures
        | {key: value for key, value in answer.figures.items() if key not in figures},
        notes=tuple(notes),
        trace=answer.trace,
        blanks=problem.sample.X.columns[0].origin.blanks,
    )


def _proved(problem: Problem, certificate: Certificate | None) -> Finding:
    if certificate is None:
        return Finding(0.0)
    suits = Check(
        "certificate.kind",
        "the certificate is for this kind of problem",
        float(not certificate.suits(problem)),
    )
    if not suits.holds:
        return Finding(0.0, (suits,))
    proved = problem.once(certificate.check)
    return proved._replace(checks=(*proved.checks, suits))


def _is_branched_on(problem: Problem, certificate: Certificate | None) -> bool:
    """Whether the answer can be a MILP's. A plain cut has one only by a named formulation."""
    if problem.constraints:
        return not problem.randomized
    if problem.fairness is not None:
        return False
    if problem.is_cut:
        return not problem.compatible_only and isinstance(certificate, PairDuals | ReportDuals)
    return problem.kind in (Kind.FREE_IA, Kind.SCORECARD)


@dataclass(frozen=True, repr=False)
class Verification(Described):
    """The checks, each with its id and residual. Truthy if all hold.

    Attributes
    ----------
    unchecked : tuple of str
        What the solution states that cannot be recomputed.
    """

    checks: tuple[Check, ...]
    unchecked: tuple[str, ...] = ()

    def __bool__(self) -> bool:
        return not self.failed

    def __iter__(self) -> Iterator[Check]:
        return iter(self.checks)

    @property
    def failed(self) -> list[Check]:
        """The checks that do not hold."""
        return [check for check in self.checks if not check.holds]

    def lines(self) -> list[tuple[str, str]]:
        rows = [
            ("ok" if c.holds else "FAILED", f"{c.name} (residual {max(c.residual, 0):.3g})")
            for c in self.checks
        ]
        return rows + [("unchecked", what) for what in self.unchecked]


def verify(problem: Problem, solution: Solution) -> Verification:
    """Recompute everything that a solution states, from the data and its certificate.

    A branch-and-bound solver's own bound cannot be recomputed. It is only held to be labelled as
    such, and to be no more than the error.

    Returns
    -------
    Verification
        The checks, each with its residual; truthy if all hold.

    Examples
    --------
    >>> problem = ermopt.examples.savings()
    >>> checks = ermopt.verify(problem, ermopt.solve(problem))
    >>> bool(checks), checks.checks[0].id
    (True, 'problem.same')
    """
    require_problem(problem, "verify")
    if not isinstance(solution, Solution):
        raise InputError("verify takes a problem and then its solution; give those two.")
    problem = problem.for_checker()
    claimed = solution.bound if solution.proof == "solver" else None
    checks = [
        _same_problem(problem, solution),
        *(check for check in solution.checks if check.is_seal),
    ]
    try:
        with np.errstate(all="ignore"):
            again = conclude(problem, Answer(solution.classifier, solution.certificate, claimed))
    except ValueError, TypeError, LookupError, AttributeError, ArithmeticError:
        # An altered file can name anything: a row or a column that the problem does not have.
        checks.append(Check("answer.fits", "the classifier and certificate fit the problem", 1.0))
        return Verification(_with_cause(problem, solution, checks))
    checks += again.checks
    for name in ("objective", "checked_bound", "bound", "status", "proof"):
        difference = _difference(getattr(solution, name), getattr(again, name))
        checks.append(
            Check(
                f"stated.{name}",
                f"the {name.replace('_', ' ')} is as stated",
                difference,
                _ROUNDING,
            )
        )
    stated, found = solution.figures, dict(again.figures)
    if "if_nobody_lies" in stated:
        found["if_nobody_lies"] = again.if_nobody_lies
    differences = [_difference(stated[key], found[key]) for key in stated.keys() & found.keys()]
    checks.append(
        Check(
            "stated.figures", "the other figures are as stated", max(differences, default=0.0), 1e-8
        )
    )
    checks.append(
        Check(
            "stated.notes", "the notes are as stated", float(tuple(solution.notes) != again.notes)
        )
    )
    unchecked = []
    if _has_fixed_columns(problem) and solution.classifier:
        if _in_format_1(solution):
            unchecked.append("which values of the fixed columns the rule takes as seen")
        else:
            checks.append(seen_values(problem, solution.classifier))
    if again.proof == "solver":
        unchecked.append(f"the bound above {again.checked_bound:.10g}, which is the solver's word")
    if solution.blanks is not None and again.blanks is not None:
        other = set(solution.blanks) != set(again.blanks)
        checks.append(Check("stated.blanks", "blanks are spelled as in the problem", float(other)))
    elif set(solution.blanks or again.blanks or BLANKS) != set(BLANKS) or solution.blanks == ():
        unchecked.append("how blanks are spelled in a file")
    checks.append(Check("answer.exists", "there is an answer", float(again.status == "unknown")))
    extra = [key for key in stated if key not in found] + ["trace"] * bool(solution.trace)
    unchecked += [f"the solver's own figures: {', '.join(extra)}"] * bool(extra)
    return Verification(
        _with_cause(problem, solution, checks),
        (*unchecked, "the solver's name, claim, reason and times"),
    )


def _has_fixed_columns(problem: Problem) -> bool:
    return (
        problem.response is not None
        and isinstance(problem.relation, Encoding)
        and problem.relation.fixed > 0
    )


def _in_format_1(solution: Solution) -> bool:
    return isinstance(solution.source, str) and solution.source.startswith(FORMAT_1_PREFIX)


def _same_problem(problem: Problem, solution: Solution) -> Check:
    if _in_format_1(solution):
        same = solution.fingerprint in fingerprints(problem)
    else:
        same = solution.fingerprint == problem.fingerprint
    return Check("problem.same", "the data and settings are the ones solved", float(not same))


def _with_cause(problem: Problem, solution: Solution, checks: list[Check]) -> tuple[Check, ...]:
    """If an old solution fails on data that was then misread, say so."""
    failed = not all(check.holds for check in checks)
    if failed and _in_format_1(solution) and (causes := misreadings(problem)):
        name = (
            f"the data was read as it is now; format 1 misread {', '.join(causes)}, so solve again"
        )
        checks = [*checks, Check("problem.misread", name, 1.0)]
    return tuple(checks)


def _difference(stated: Any, found: Any) -> float:
    if stated == found:
        return 0.0
    if isinstance(stated, int | float) and isinstance(found, int | float):
        return abs(stated - found) / max(abs(found), 1) if abs(stated - found) < inf else inf
    if isinstance(stated, dict) and isinstance(found, dict) and stated.keys() == found.keys():
        return _difference([stated[key] for key in found], list(found.values()))
    if isinstance(stated, list) and isinstance(found, list) and len(stated) == len(found):
        return max(map(_difference, stated, found, strict=True), default=0.0)
    return 1.0
