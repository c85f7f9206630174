"""`frontier`: the least error against gamma, or against one limit of a side constraint."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any, cast

import numpy as np

from ermopt.analysis.held_out import entropy_of, only, split
from ermopt.formulations.classifiers.classifier import Classifier
from ermopt.formulations.classifiers.mixture import Mixture
from ermopt.formulations.describe import as_grid, as_html_grid
from ermopt.formulations.fair.problem import FairERM
from ermopt.formulations.kinds import CUTS
from ermopt.formulations.problem import Problem
from ermopt.formulations.restrictions import Restrictions
from ermopt.formulations.solution import Solution
from ermopt.instances.arrays import Array
from ermopt.instances.errors import InputError
from ermopt.solvers.fair.frontier import gamma_frontier
from ermopt.solvers.solve import solve

MAX_LIMITS = 1000


@dataclass(frozen=True, eq=False, repr=False)
class LimitFrontier:
    """Error against one limit, with the other constraints as they are.

    Attributes
    ----------
    points : list of dict
        One record a limit.
    solutions : list of Solution
    quantity : str
        What is limited.
    """

    points: list[dict[str, Any]]
    solutions: list[Solution]
    quantity: str

    @property
    def verified(self) -> bool:
        """Whether every point was checked."""
        return all(solution.verified for solution in self.solutions)

    def records(self) -> list[dict[str, Any]]:
        """Return the points, ready for a data frame."""
        return self.points

    def __repr__(self) -> str:
        return as_grid(self.points)

    def _repr_html_(self) -> str:
        return as_html_grid(self.points)


def frontier(
    problem: Any,
    gammas: int | float | Sequence[float] | None = None,
    *,
    limit: int = 0,
    holdout: float | None = None,
) -> Any:
    """Trace the least error against a fair problem's gamma, or against a constraint's limit.

    Parameters
    ----------
    problem : FairERM, or ICERM or IAERM with constraints
        A minimum cut is traced by its best mixtures, which are exact.
    gammas : int or list of float, optional
        The values to take, or how many even steps. By default, a fair frontier's vertices, or 11
        steps from the tightest limit to where it stops binding.
    limit : int
        Which limit to vary, counting from 0 in the order of ``problem.limits``. A fair problem's
        gamma and between_gamma come after those.
    holdout : float, optional
        Solve without this fraction of the rows, and measure each point on them.

    Returns
    -------
    Frontier or LimitFrontier

    References
    ----------
    Jin and Lee, *A Fair Empirical Risk Minimization with Generalized Entropy*, Section 4.1.

    Examples
    --------
    >>> found = ermopt.frontier(ermopt.examples.fair_scores(), [0.03, 0.05])
    >>> [point.status for point in found.points]
    ['optimal', 'optimal']
    """
    if not isinstance(problem, Problem) or not (limits := Restrictions.of(problem).limits):
        raise InputError("A frontier needs a fair problem, or one with side constraints.")
    if not isinstance(limit, Integral) or not 0 <= limit < len(limits):
        raise InputError(f"There is no limit {limit!r}; count them from 0, in the order given.")
    if isinstance(problem, FairERM) and len(limits) == 1 and holdout is None:
        return gamma_frontier(problem, gammas)
    whole = replace(cast(Any, problem), randomized=problem.randomized or problem.kind in CUTS)
    points, solutions = [], []
    for value in _steps(whole, limit, gammas):
        rest = at = _with_limit(whole, limit, value)
        if holdout is not None:
            rest, held = split(at, holdout, np.random.default_rng(0))
        solutions.append(solution := solve(rest))
        prices = solution.figures.get("shadow_prices")
        point = {
            "limit": value,
            "status": solution.status,
            "error": solution.objective,
            "bound": None if solution.objective is None else solution.bound,
            "price": prices and prices[limit]["price"],
        }
        points.append(point | ({} if holdout is None else _held_out(at, solution.classifier, held)))
    return LimitFrontier(points, solutions, limits[limit].quantity)


def _with_limit(problem: Any, place: int, value: float) -> Any:
    if (beyond := place - len(problem.limits)) >= 0:
        return replace(problem, **{("gamma", "between_gamma")[beyond]: value})
    constraints = list(problem.constraints)
    owners = [k for k, each in enumerate(constraints) for _ in each.limits(problem.sample)]
    changed: Any = constraints[owners[place]]
    constraints[owners[place]] = replace(changed, **{problem.limits[place].key: value})
    return replace(problem, constraints=constraints)


def _steps(problem: Problem, place: int, wanted: Any) -> list[float]:
    if wanted is not None and not isinstance(wanted, Integral):
        return list(np.atleast_1d(wanted).tolist())
    if not 1 <= (count := 11 if wanted is None else int(wanted)) <= MAX_LIMITS:
        raise InputError(f"The frontier cannot have {count} points; ask for 1 to {MAX_LIMITS:,}.")
    limit = Restrictions.of(problem).limits[place]
    unbound = solve(_with_limit(problem, place, limit.loosest)).figures
    values = [each["value"] for each in unbound.get("constraints", ())]
    end = (
        [*values, unbound.get("index"), unbound.get("between")][place]
        if "errors" in unbound or "index" in unbound
        else None
    )
    low, high = sorted((limit.tightest, limit.loosest))
    end = limit.loosest if end is None else min(max(end, low), high)
    start = limit.tightest
    if place == len(problem.limits) and isinstance(
        problem, FairERM
    ):  # few rules have an index near 0
        fairest = solve(_with_limit(problem, place, 0.0)).figures
        cures = (
            c["nearest_limit"]
            for c in fairest.get("could_be_met_by", ())
            if c["constraint"].startswith("index")
        )
        start = min(fairest.get("least_gamma", next(cures, 0.0)), end)
    return list(np.linspace(start, end, count).tolist())


def _held_out(problem: Problem, rule: Classifier | None, held: Array) -> dict[str, Any]:
    """Measure a rule, or a mixture's mean, on held-out rows."""
    there = only(problem, held)
    limits, sample = there.limits, there.sample
    names = ["error", "index", *(f"{k} {limit.quantity}" for k, limit in enumerate(limits))]
    values: list[Any] = [None] * len(names)
    if rule is not None:
        mixture = rule if isinstance(rule, Mixture) else Mixture((rule,), np.ones(1), 0)
        shares, outcomes = mixture.weights, [problem.outcomes(each) for each in mixture.members]
        p, q = np.transpose([sample.mistakes(each) for each in outcomes]) / sample.total
        means = (np.dot(problem.costs, [p, q]), entropy_of(problem).of_shares(p, q))
        mean = np.average(outcomes, 0, shares)
        values = [float(np.average(each, weights=shares)) for each in means]
        values += [limit.measured(mean)["value"] for limit in limits]
    return {f"held_out_{name}".replace(" ", "_"): v for name, v in zip(names, values, strict=True)}
