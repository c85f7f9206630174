"""`frontier`: the least error against gamma, or against one limit of a side constraint."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from numbers import Integral
from typing import Any

import numpy as np

from ermopt.analysis.evaluation import evaluate
from ermopt.analysis.held_out import split
from ermopt.formulations.classifiers.classifier import Classifier
from ermopt.formulations.classifiers.mixture import Mixture
from ermopt.formulations.describe import as_grid, as_html_grid
from ermopt.formulations.erm import FairERM
from ermopt.formulations.evidence import Check
from ermopt.formulations.models.score import ICScore
from ermopt.formulations.problems.kinds import CUTS, HULLS
from ermopt.formulations.problems.problem import Problem
from ermopt.formulations.problems.require import require_problem
from ermopt.formulations.problems.restrictions import Restrictions
from ermopt.formulations.problems.solution import Solution
from ermopt.formulations.progress import shows_progress
from ermopt.instances.errors import InputError
from ermopt.solvers.mixtures.frontier import HullFrontier, gamma_frontier
from ermopt.solvers.mixtures.hull import Hull
from ermopt.solvers.solve import solve_or_stop

MAX_LIMITS = 1000


class Point(dict[str, Any]):
    """One point of a frontier. Each key is an attribute too.

    Attributes
    ----------
    limit : float
        The value of the limit; also `gamma`, if that is the limit varied.
    status : str
    error, bound : float or None
    price : float or None
        d(error)/d(limit); but under gamma alone, lambda, which has the other sign.
    deterministic : float or None
        Against gamma, the error of the best single rule found.
    """

    def __getattr__(self, name: str) -> Any:
        try:
            return self[name]
        except KeyError:
            raise AttributeError(name) from None


@dataclass(frozen=True, eq=False, repr=False)
class Frontier:
    """Error against one limit, with the other limits as they are.

    Attributes
    ----------
    problem : ICERM, IAERM or FairERM
    points : list of Point
    quantity : str
        What is limited.
    solution : callable
        From any value of the limit to its checked `Solution`, without any held-out rows.
    whole : HullFrontier or None
        Under gamma alone, every gamma is solved at once, and this holds them.
    """

    problem: Problem
    points: list[Point]
    quantity: str
    solution: Callable[[float], Solution]
    whole: HullFrontier | None = None

    @cached_property
    def solutions(self) -> list[Solution]:
        """The solution at each point."""
        return [self.solution(point.limit) for point in self.points]

    @property
    def checks(self) -> tuple[Check, ...]:
        """What was checked."""
        if self.whole:
            return self.whole.checks
        return tuple(check for solution in self.solutions for check in solution.checks)

    @property
    def verified(self) -> bool:
        """Whether every point was checked."""
        if self.whole:
            return self.whole.verified
        return all(solution.verified for solution in self.solutions)

    @property
    def hull(self) -> Hull | None:
        """Under gamma alone, the vertices between which the least error is linear."""
        return self.whole.hull if self.whole else None

    @property
    def score(self) -> ICScore | None:
        """For the IC class under gamma alone, the score whose cut-offs are its best rules."""
        return self.whole.score if self.whole else None

    @property
    def least_gamma(self) -> float | None:
        """Under gamma alone, the least that a rule found meets."""
        return self.whole.least_gamma if self.whole else None

    def records(self) -> list[dict[str, Any]]:
        """Return the points, ready for a data frame."""
        if self.whole:
            keys = "gamma", "status", "error", "bound", "lambda", "deterministic"
            return [{key: point[key] for key in keys} for point in self.points]
        repeated = "gamma", "deterministic"
        return [{k: v for k, v in point.items() if k not in repeated} for point in self.points]

    def __repr__(self) -> str:
        return as_grid(self.records())

    def _repr_html_(self) -> str:
        return as_html_grid(self.records())


@shows_progress("solving")
def frontier(
    problem: Problem,
    values: int | float | Sequence[float] | None = None,
    *,
    gammas: int | float | Sequence[float] | None = None,
    limit: int = 0,
    holdout: float | None = None,
) -> Frontier:
    """Trace the least error against a fair problem's gamma, or against a constraint's limit.

    Parameters
    ----------
    problem : FairERM, or ICERM or IAERM with constraints
        A minimum cut is traced by its best mixtures, which are exact.
    values : int or list of float, optional
        The values of the limit to take, or how many even steps. By default, a fair frontier's
        vertices, or 11 steps from the tightest limit to where it stops binding.
    gammas : int or list of float, optional
        In place of `values` and `limit`: vary gamma, whatever other limits there are.
    limit : int
        Which limit to vary, counting from 0 in the order of ``problem.limits``. A fair problem's
        gamma and between_gamma come after those.
    holdout : float, optional
        Solve without this fraction of the rows, and measure each point on them.

    Returns
    -------
    Frontier

    References
    ----------
    Jin and Lee, *A Fair Empirical Risk Minimization with Generalized Entropy*, Section 4.1.

    Examples
    --------
    >>> found = ermopt.frontier(ermopt.examples.fair_scores(), gammas=[0.03, 0.05])
    >>> [point.status for point in found.points]
    ['optimal', 'optimal']
    """
    require_problem(problem, "frontier")
    if not (limits := Restrictions.of(problem).limits):
        raise InputError("A frontier needs a fair problem, or one with side constraints.")
    problem.refuse_idle_limits()
    if gammas is not None:
        if problem.fairness is None:
            raise InputError("Only fair ERM has a gamma; give a limit's values without gammas=.")
        if values is not None or limit not in (0, len(problem.limits)):
            raise InputError("gammas= varies gamma; leave out values and limit, or gammas.")
        values = gammas
        limit = len(problem.limits)
    if not isinstance(limit, Integral) or not 0 <= limit < len(limits):
        raise InputError(f"There is no limit {limit!r}; count them from 0, in the order given.")
    if problem.kind in HULLS and len(limits) == 1 and holdout is None:
        return _all_at_once(problem, values)
    return _point_by_point(problem, values, limit, holdout)


def _all_at_once(problem: FairERM, gammas: int | float | Sequence[float] | None) -> Frontier:
    whole = gamma_frontier(problem, gammas)
    points = [
        Point(each._asdict() | {"limit": each.gamma, "lambda": each.price}) for each in whole.points
    ]
    return Frontier(problem, points, "index", whole.solution, whole)


def _point_by_point(problem: Problem, values: Any, place: int, holdout: float | None) -> Frontier:
    mixed = replace(problem, randomized=problem.randomized or problem.kind in CUTS)
    quantity = Restrictions.of(problem).limits[place].quantity

    def parts(value: float) -> tuple[Problem, Problem | None]:
        at = mixed.with_limit(place, value)
        return (at, None) if holdout is None else split(at, holdout, seed=0)

    @cache
    def solution_at(value: float) -> Solution:
        return solve_or_stop(parts(value)[0])

    points = []
    for value in _steps(mixed, place, values):
        solution = solution_at(value)
        prices = solution.figures.get("shadow_prices")
        point = Point(
            limit=value,
            status=solution.status,
            error=solution.objective,
            bound=None if solution.objective is None else solution.bound,
            price=prices and prices[place]["price"],
        )
        if quantity == "index":
            point.update(gamma=value, deterministic=solution.figures.get("best_single_found"))
        if holdout is not None and (held := parts(value)[1]) is not None:
            point.update(_held_out(held, solution.classifier))
        points.append(point)
    return Frontier(problem, points, quantity, solution_at)


def _steps(problem: Problem, place: int, wanted: Any) -> list[float]:
    if wanted is not None and not isinstance(wanted, Integral):
        return list(np.atleast_1d(wanted).tolist())
    if not 1 <= (count := 11 if wanted is None else int(wanted)) <= MAX_LIMITS:
        raise InputError(f"The frontier cannot have {count} points; ask for 1 to {MAX_LIMITS:,}.")
    limit = Restrictions.of(problem).limits[place]
    unbound = solve_or_stop(problem.with_limit(place, limit.loosest)).figures
    values = [each["value"] for each in unbound.get("constraints", ())]
    end = (
        [*values, unbound.get("index"), unbound.get("between")][place]
        if "errors" in unbound or "index" in unbound
        else None
    )
    low, high = sorted((limit.tightest, limit.loosest))
    end = limit.loosest if end is None else min(max(end, low), high)
    start = limit.tightest
    if (
        place == len(problem.limits) and problem.fairness is not None
    ):  # few rules have an index near 0
        fairest = solve_or_stop(problem.with_limit(place, 0.0)).figures
        cures = (
            c["nearest_limit"]
            for c in fairest.get("could_be_met_by", ())
            if c["constraint"].startswith("index")
        )
        start = min(fairest.get("least_gamma", next(cures, 0.0)), end)
    elif not limit.reaches_tightest:
        tightest = problem.with_limit(place, start)
        name = tightest.limits[place].name
        found = solve_or_stop(tightest).figures.get("could_be_met_by", ())
        nearest = (c["nearest_limit"] for c in found if c["constraint"] == name)
        start = min(next(nearest, start), end)
    return list(np.linspace(start, end, count).tolist())


def _held_out(held: Problem, rule: Classifier | None) -> dict[str, Any]:
    """Measure a rule, or a mixture's mean, on held-out rows."""
    limits = held.limits
    names = ["error", "index", *(f"{k} {limit.quantity}" for k, limit in enumerate(limits))]
    values: list[float | None] = [None] * len(names)
    if isinstance(rule, Mixture):  # the point's own error is the mean over the draw
        rule = replace(rule, single=None, by_draw=False)
    if rule is not None:
        found = evaluate(held, rule)
        values = [found.error.value, found.index.value]
        values += [limit.value for limit in found.limits[: len(limits)]]
    return {f"held_out_{name}".replace(" ", "_"): v for name, v in zip(names, values, strict=True)}
