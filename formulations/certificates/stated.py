"""Comparing what a solution states with what the checker has found."""

from typing import Any

from ermopt.formulations.evidence import Check, relative_difference
from ermopt.formulations.problems.problem import Problem
from ermopt.formulations.problems.solution import Solution
from ermopt.instances.tables.dialect import BLANKS

_HEADLINE_ROUNDING = 1e-10
_FIGURE_ROUNDING = 1e-8
_HEADLINE = ("objective", "checked_bound", "bound", "status", "proof")
# Without one of these, a reader would take the objective or a least limit for more than it is.
_QUALIFIERS = ("best_single_found", "least_gamma_bound", "least_between_gamma_bound")


def as_stated(problem: Problem, name: str, stated: object, found: object) -> Check:
    """Check one field of a solution's headline."""
    words = f"the {name.replace('_', ' ')} is as stated"
    difference = relative_difference(stated, found, _least_size(problem))
    return Check(f"stated.{name}", words, difference, _HEADLINE_ROUNDING)


def compare(problem: Problem, stated: Solution, found: Solution) -> tuple[list[Check], list[str]]:
    """Return the checks that two solutions say the same, and what only the first says."""
    checks = [
        as_stated(problem, name, getattr(stated, name), getattr(found, name)) for name in _HEADLINE
    ]
    unchecked = []
    if found.proof == "solver":
        unchecked.append(f"the bound above {found.checked_bound:.10g}, which is the solver's word")

    figures = dict(found.figures)
    if "if_nobody_lies" in stated.figures:  # it is measured only when asked for
        figures["if_nobody_lies"] = found.if_nobody_lies
    checks.append(_same_figures(problem, stated, figures))
    same_notes = tuple(stated.notes) == found.notes
    checks.append(Check.that(same_notes, "stated.notes", "the notes are as stated"))

    if stated.blanks is not None and found.blanks is not None:
        same = set(stated.blanks) == set(found.blanks)
        checks.append(Check.that(same, "stated.blanks", "blanks are spelled as in the problem"))
    elif _has_unusual_blanks(stated, found):
        unchecked.append("how blanks are spelled in a file")

    own = [key for key in stated.figures if key not in figures]
    if stated.trace:
        own.append("trace")
    if own:
        unchecked.append(f"the solver's own figures: {', '.join(own)}")
    return checks, unchecked


def _same_figures(problem: Problem, solution: Solution, found: dict[str, Any]) -> Check:
    stated = solution.figures
    worst = 0.0
    for key, value in found.items():
        if key in stated:
            least_size = _least_size(problem) if key == "errors" else 1.0
            worst = max(worst, relative_difference(stated[key], value, least_size))
        elif key in _QUALIFIERS:
            worst = max(worst, 1.0)
    return Check("stated.figures", "the other figures are as stated", worst, _FIGURE_ROUNDING)


def _has_unusual_blanks(stated: Solution, found: Solution) -> bool:
    """Whether either has other words than the usual. A table that is no file has none at all."""
    if stated.blanks is not None:
        return set(stated.blanks) != set(BLANKS)
    return set(found.blanks or BLANKS) != set(BLANKS)


def _least_size(problem: Problem) -> float:
    """Return the size that rounding is measured against, so that tiny costs hide no lie."""
    if problem.loss is not None:
        return min(problem.loss.size / problem.sample.total, 1.0) or 1.0
    return min(problem.objective.extremes[1], 1.0)
