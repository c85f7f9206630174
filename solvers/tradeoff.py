"""The whole trade-off between error and fairness."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from math import inf
from typing import Any, NamedTuple

import numpy as np

from ermopt.formulations.describe import as_grid, as_html_grid
from ermopt.formulations.fair import FairERM
from ermopt.formulations.lagrangian import LagrangianCertificate
from ermopt.formulations.pool import Limits, Pool, slack
from ermopt.formulations.problem import Check
from ermopt.formulations.score import ICScore
from ermopt.formulations.solution import Solution, conclude
from ermopt.instances.arrays import Array
from ermopt.instances.errors import InputError
from ermopt.solvers.fair import answer, oracle_for
from ermopt.solvers.hull import Hull, Mix, best_single
from ermopt.solvers.interface import Clock
from ermopt.solvers.nested import NestedOracle
from ermopt.solvers.oracles import Oracle


class Point(NamedTuple):
    """The least error at one gamma, its checked bound, and the best single classifier's error."""

    gamma: float
    status: str
    error: float | None
    bound: float | None
    price: float | None
    deterministic: float | None


@dataclass(frozen=True, eq=False, repr=False)
class Frontier:
    """Error against gamma.

    Attributes
    ----------
    points : list of Point
    hull : Hull
        The vertices: between two of them, the least error is linear in gamma.
    score : ICScore or None
        For the IC class, the score whose cut-offs are all of its best rules.
    """

    problem: FairERM
    points: list[Point]
    hull: Hull
    checks: tuple[Check, ...]
    score: ICScore | None
    oracle: Oracle = field(repr=False)

    @property
    def verified(self) -> bool:
        """Whether every check holds."""
        return all(check.holds for check in self.checks)

    @property
    def least_gamma(self) -> float:
        """The least gamma that a classifier found meets."""
        return float(self.hull.indices[0])

    def solution(self, gamma: float) -> Solution:
        """Return the checked solution at any gamma, without solving again."""
        problem = self.problem.at(gamma)
        found = answer(problem, self.oracle, _mix(problem, self.oracle.pool, self.hull))
        return replace(conclude(problem, found), solver="hull")

    def records(self) -> list[dict[str, Any]]:
        """Return the points as dicts, ready for a data frame."""
        names = ["lambda" if name == "price" else name for name in Point._fields]
        return [dict(zip(names, point, strict=True)) for point in self.points]

    def __repr__(self) -> str:
        return as_grid(self.records())

    def _repr_html_(self) -> str:
        return as_html_grid(self.records())


def frontier(problem: FairERM, gammas: int | float | Sequence[float] | None = None) -> Frontier:
    """Solve a fair problem for every gamma at once, and check each point.

    Parameters
    ----------
    problem : FairERM
        Its own gamma is not used.
    gammas : int or list of float, optional
        Where to report the frontier, or at how many even steps. By default, at its vertices.
    """
    if not isinstance(problem, FairERM) or problem.between_gamma is not None:
        raise InputError("A frontier needs a fair problem without between_gamma; give one.")
    oracle = oracle_for(problem, Clock())
    oracle.complete()
    hull = Hull.of(oracle.pool)
    if gammas is None:
        gammas = hull.indices.tolist()
    elif isinstance(gammas, float):
        gammas = [gammas]
    elif isinstance(gammas, int | np.integer):
        if not 1 <= gammas <= 100_000:
            raise InputError(f"The frontier cannot have {gammas} points; ask for 1 to 100,000.")
        gammas = np.linspace(hull.indices[0], hull.indices[-1], gammas).tolist()
    evidence, pool, score = oracle.evidence(), oracle.pool, None
    region = evidence.region(problem)
    checks = list(region.checks)
    problems = [problem.at(gamma) for gamma in gammas]
    mixes = [_mix(at, pool, hull) for at in problems]
    if isinstance(oracle, NestedOracle):
        score = ICScore(problem.closure, oracle.blocks, oracle.sizes[1] / oracle.sizes.sum(axis=0))
        checks.append(Check("the score is incentive compatible", score.inversions()))
        measure = partial(_measure_cuts, problem, score)
    else:
        measure = partial(_measure_members, problem, pool)
    used = np.unique(np.concatenate([mix.members for mix in mixes] + [hull.members[:1]]))
    measured, points = measure(used), []
    for at, mix in zip(problems, mixes, strict=True):
        proved = LagrangianCertificate(mix.multipliers, evidence).check_on(region, at)
        points.append(
            _point(at, mix, measured, np.searchsorted(used, mix.members), proved.value, pool)
        )
    worst = max(
        np.abs(measured.errors - pool.errors[used]).max(),
        np.abs(measured.indices - pool.indices[used]).max(),
    )
    checks.append(Check("each classifier does on the sample as listed", float(worst), 1e-9))
    return Frontier(problem, points, hull, tuple(checks), score, oracle)


def _mix(problem: FairERM, pool: Pool, hull: Hull) -> Mix:
    mix = hull.mix(problem.gamma)
    return mix if problem.randomized else best_single(pool, problem.limits, mix.multipliers)


def _point(
    problem: FairERM, mix: Mix, measured: Pool, rows: Array, bound: float, pool: Pool
) -> Point:
    gamma = problem.gamma
    if not mix.multipliers.error:
        return Point(gamma, "infeasible" if bound == inf else "unknown", None, None, None, None)
    error, index = (
        float(mix.weights @ values[rows]) for values in (measured.errors, measured.indices)
    )
    status = "optimal" if abs(error - bound) <= problem.tolerance else "feasible"
    if index > gamma + 2 * slack(gamma):
        status = "approximate"
    return Point(
        gamma,
        status,
        error,
        min(bound, error),
        mix.multipliers.index,
        pool.least_error(Limits(gamma)),
    )


def _measure_members(problem: FairERM, pool: Pool, used: Array) -> Pool:
    outcomes: Iterator[Array] = (problem.outcomes(pool.member(k)) for k in used.tolist())
    return Pool.of_outcomes(outcomes, problem.sample, problem.entropy, pool.member)


def _measure_cuts(problem: FairERM, score: ICScore, used: Array) -> Pool:
    """Measure all cut-offs of the score in one pass over the sample's own rows and weights."""
    sample, cells = problem.sample, 2 * len(score.rates) + 2
    rows = 2 * (score.blocks[problem.closure.order.point] + 1) + sample.y
    taken = np.bincount(rows, sample.weights, cells).reshape(-1, 2).cumsum(axis=0) / sample.total
    return Pool.of_shares(
        taken[used, 0], taken[-1, 1] - taken[used, 1], problem.entropy, score.rule
    )
