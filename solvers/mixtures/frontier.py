"""The whole trade-off between error and fairness."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from math import inf
from typing import NamedTuple

import numpy as np

from ermopt.formulations.certificates.lagrangian import Multipliers, lagrangian_bound
from ermopt.formulations.certificates.verification import conclude
from ermopt.formulations.evidence import Check
from ermopt.formulations.models.closure import Closure
from ermopt.formulations.models.score import ICScore
from ermopt.formulations.problems.candidates import Candidates
from ermopt.formulations.problems.fairness import Gammas, slack
from ermopt.formulations.problems.problem import Problem
from ermopt.formulations.problems.solution import Solution
from ermopt.instances.arrays import Array
from ermopt.instances.errors import InputError
from ermopt.instances.reporting.encoding import Encoding
from ermopt.solvers.interface import Clock
from ermopt.solvers.mixtures.generation import Mix
from ermopt.solvers.mixtures.hull import Hull, best_single
from ermopt.solvers.mixtures.nested import NestedPricer
from ermopt.solvers.mixtures.pricing import GammaPricer
from ermopt.solvers.mixtures.under_gamma import answer, pricer_for


class HullPoint(NamedTuple):
    """The least error at one gamma, its checked bound, and the best single classifier's error."""

    gamma: float
    status: str
    error: float | None
    bound: float | None
    price: float | None
    deterministic: float | None


@dataclass(frozen=True, eq=False, repr=False)
class HullFrontier:
    """Error against gamma.

    Attributes
    ----------
    points : list of HullPoint
    hull : Hull
        The vertices: between two of them, the least error is linear in gamma.
    score : ICScore or None
        For the IC class, the score whose cut-offs are all of its best rules.
    """

    problem: Problem
    points: list[HullPoint]
    hull: Hull
    checks: tuple[Check, ...]
    score: ICScore | None
    pricer: GammaPricer = field(repr=False)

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
        found = answer(problem, self.pricer, _mix(problem, self.pricer.candidates, self.hull))
        return replace(conclude(problem.for_checker(), found), source=problem, solver="hull")


def gamma_frontier(
    problem: Problem, gammas: int | float | Sequence[float] | None = None
) -> HullFrontier:
    """Solve a fair problem for every gamma at once, and check each point."""
    pricer = pricer_for(problem, Clock())
    pricer.complete()
    hull = Hull.of(pricer.candidates)
    if gammas is None:
        gammas = hull.indices.tolist()
    elif isinstance(gammas, float):
        gammas = [gammas]
    elif isinstance(gammas, int | np.integer):
        if not 1 <= gammas <= 100_000:
            raise InputError(f"The frontier cannot have {gammas} points; ask for 1 to 100,000.")
        gammas = np.linspace(hull.indices[0], hull.indices[-1], gammas).tolist()
    evidence = pricer.evidence()
    candidates = pricer.candidates
    score = None
    given = problem.for_checker()
    region, (*checks,) = evidence.region(given)
    problems = [problem.at(gamma) for gamma in gammas]
    mixes = [_mix(at, candidates, hull) for at in problems]
    if isinstance(pricer, NestedPricer):
        score = ICScore(pricer.closure, pricer.blocks, pricer.sizes[1] / pricer.sizes.sum(axis=0))
        read_again = replace(score, closure=given.once(Closure.of))
        checks.append(
            Check("score.ic", "the score is incentive compatible", read_again.inversions())
        )
        measure = partial(_measure_cuts, problem, read_again)
    else:
        measure = partial(_measure_members, problem, candidates)
    used = np.unique(np.concatenate([mix.members for mix in mixes] + [hull.members[:1]]))
    measured = measure(used)
    points = []
    for at, mix in zip(problems, mixes, strict=True):
        bound = lagrangian_bound(at, region, Multipliers.of(mix.prices))
        points.append(
            _point(at, mix, measured, np.searchsorted(used, mix.members), bound, candidates)
        )
    worst = max(
        np.abs(measured.errors - candidates.errors[used]).max(),
        np.abs(measured.indices - candidates.indices[used]).max(),
    )
    checks.append(
        Check("frontier.listed", "each classifier does on the sample as listed", float(worst), 1e-9)
    )
    return HullFrontier(problem, points, hull, tuple(checks), score, pricer)


def _mix(problem: Problem, candidates: Candidates, hull: Hull) -> Mix:
    mix = hull.mix(problem.fair.gamma)
    return mix if problem.randomized else best_single(candidates, problem.fair.gammas, mix.prices)


def _point(
    problem: Problem,
    mix: Mix,
    measured: Candidates,
    rows: Array,
    bound: float,
    candidates: Candidates,
) -> HullPoint:
    gamma = problem.fair.gamma
    if not mix.prices.with_errors:
        return HullPoint(gamma, "infeasible" if bound == inf else "unknown", None, None, None, None)
    error, index = (
        float(mix.weights @ values[rows]) for values in (measured.errors, measured.indices)
    )
    status = "optimal" if abs(error - bound) <= problem.tolerance else "feasible"
    if index > gamma + 2 * slack(gamma):
        status = "approximate"
    return HullPoint(
        gamma,
        status,
        error,
        min(bound, error),
        mix.prices.on_index,
        candidates.least_error(Gammas(gamma)),
    )


def _measure_members(problem: Problem, candidates: Candidates, used: Array) -> Candidates:
    outcomes: Iterator[Array] = (problem.outcomes(candidates.member(k)) for k in used.tolist())
    return Candidates.of_outcomes(outcomes, problem, candidates.member)


def _measure_cuts(problem: Problem, score: ICScore, used: Array) -> Candidates:
    """Measure all cut-offs of the score in one pass over the sample's own rows and weights."""
    sample = problem.sample
    cells = 2 * len(score.rates) + 2
    rows = 2 * (score.blocks[score.closure.order.point] + 1) + sample.y
    relation = score.closure.problem.relation
    if isinstance(relation, Encoding) and relation.requires:  # a last block, which no cut-off takes
        rows = np.where(relation.lacking(relation.columns(sample.X)), cells + sample.y, rows)
        cells = cells + 2
    taken = np.bincount(rows, sample.weights, cells).reshape(-1, 2).cumsum(axis=0) / sample.total
    return Candidates.of_shares(taken[used, 0], taken[-1, 1] - taken[used, 1], problem, score.rule)
