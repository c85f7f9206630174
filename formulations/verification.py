"""Checking a solution against its problem. Nothing here imports a solver."""

from collections.abc import Iterator
from dataclasses import dataclass
from math import inf
from typing import Any

from ermopt.formulations.describe import Described
from ermopt.formulations.problem import Answer, Check, Problem
from ermopt.formulations.solution import Solution, conclude
from ermopt.instances.errors import InputError

SEAL = "is as it was saved"
_ROUNDING = 1e-10


@dataclass(frozen=True, repr=False)
class Verification(Described):
    """The checks, each with its residual. Truthy if all hold."""

    checks: tuple[Check, ...]

    def __bool__(self) -> bool:
        return not self.failed

    def __iter__(self) -> Iterator[Check]:
        return iter(self.checks)

    @property
    def failed(self) -> list[Check]:
        """The checks that do not hold."""
        return [check for check in self.checks if not check.holds]

    def lines(self) -> list[tuple[str, str]]:
        return [
            (
                "ok" if check.holds else "FAILED",
                f"{check.name} (residual {max(check.residual, 0):.3g})",
            )
            for check in self.checks
        ]


def verify(problem: Problem, solution: Solution) -> Verification:
    """Recompute everything that a solution states, from the data and its certificate.

    A branch-and-bound solver's own bound cannot be recomputed. It is only held to be labelled as
    such, and to be no more than the error.

    Returns
    -------
    Verification
        The checks, each with its residual; truthy if all hold.
    """
    if not isinstance(problem, Problem) or not isinstance(solution, Solution):
        raise InputError("verify takes a problem and then its solution; give those two.")
    same = solution.source is problem or solution.fingerprint == problem.fingerprint
    checks = [Check("the data and settings are the ones solved", float(not same))]
    checks += [check for check in solution.checks if check.name.endswith(SEAL)]
    claimed = solution.bound if solution.proof == "solver" else None
    try:
        again = conclude(problem, Answer(solution.classifier, solution.certificate, claimed))
    except (ValueError, TypeError, LookupError, AttributeError):
        # An altered file can hold anything: a row that does not exist, arrays of two lengths.
        unfit = Check("the classifier and certificate fit the problem", 1.0)
        return Verification((*checks, unfit))
    stated = {
        "objective": (solution.objective, again.objective),
        "checked bound": (solution.checked_bound, again.checked_bound),
        "bound": (solution.bound, again.bound),
        "status": (solution.status, again.status),
    }
    checks += again.checks
    for name, pair in stated.items():
        checks.append(Check(f"the {name} is as stated", _difference(*pair), _ROUNDING))
    figures = [_difference(solution.figures.get(k), value) for k, value in again.figures.items()]
    checks.append(Check("the other figures are as stated", max(figures, default=0.0), 1e-8))
    checks.append(Check("there is an answer", float(again.status == "unknown")))
    return Verification(tuple(checks))


def _difference(stated: Any, found: Any) -> float:
    if stated == found:
        return 0.0
    if isinstance(stated, int | float) and isinstance(found, int | float):
        return abs(stated - found) / max(abs(found), 1) if abs(stated - found) < inf else inf
    if isinstance(stated, dict) and isinstance(found, dict) and list(stated) == list(found):
        return _difference(list(stated.values()), list(found.values()))
    if isinstance(stated, list) and isinstance(found, list) and len(stated) == len(found):
        return max(map(_difference, stated, found))
    return 1.0
