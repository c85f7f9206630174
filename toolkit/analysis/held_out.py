"""How a problem's solution does on rows it has not seen."""

from dataclasses import replace
from statistics import NormalDist
from typing import Any

import numpy as np

from ermopt.formulations.problems.entropy import Entropy
from ermopt.formulations.problems.problem import Problem
from ermopt.formulations.problems.require import require_problem
from ermopt.formulations.settings import number
from ermopt.instances.arrays import Array, mask_of
from ermopt.instances.errors import InputError
from ermopt.instances.sample import Sample
from ermopt.solvers.solve import solve, solved_rule

_Z = NormalDist().inv_cdf(0.975)


def holdout(
    problem: Problem, fraction: float = 0.3, seed: int = 0, **options: Any
) -> dict[str, Any]:
    """Solve without a random `fraction` of the rows, and measure the outcomes on those.

    Parameters
    ----------
    problem : ICERM, IAERM or FairERM
    fraction : float
    seed : int
    **options
        Passed to `solve`.

    Returns
    -------
    dict
        The held-out error, in the objective's units; if errors have costs, the plain share of them
        too; and the index: a fair problem's own, or else that of alpha = 2 and a = c = 1. Each has
        a 95% interval: Wilson's for a share, and otherwise a bootstrap's. Then each constraint's
        value and slack there; a budget is shared between the two parts by their weight.

    Examples
    --------
    >>> ermopt.holdout(ermopt.examples.loans(300))["held_out_rows"]
    90
    """
    require_problem(problem, "holdout")
    sample, random = problem.sample, np.random.default_rng(seed)
    rest, held = split(problem, fraction, random)
    if problem.needs_columns:  # what is deployed is one rule
        rest = replace(rest, randomized=False)
    rule = solved_rule(solve(rest, **options), "loosen the problem, or hold out fewer rows")
    accepted = problem.outcomes(getattr(rule, "deciding", rule))
    test = sample.take(held)
    p, q = (weight / test.total for weight in test.mistakes(accepted[held]))
    effective = test.total**2 / (test.weights @ test.weights)
    error, pull = p + q, _Z**2 / effective
    middle, half = error + pull / 2, np.sqrt(pull * max(error * (1 - error), 0) + pull**2 / 4)
    entropy = entropy_of(problem)
    draws = random.dirichlet(effective * np.array([p, q, max(1 - error, 0)]) + 0.5, 4000)
    low, high = (float((middle + side * half) / (1 + pull)) for side in (-1, 1))
    figures: dict[str, Any] = {"held_out_rows": len(held)}
    figures["held_out_error"] = {"value": error, "low": low, "high": high}
    if not problem.objective.counts_errors:
        figures["held_out_error_share"] = figures["held_out_error"]
        costs = (problem.objective.stakes * (accepted != sample.y))[held]
        mean = float(np.average(costs, weights=test.weights))
        spread = _Z * np.linalg.norm(test.weights * (costs - mean)) / test.total
        figures["held_out_error"] = {
            "value": mean,
            "low": max(mean - spread, 0.0),
            "high": mean + spread,
        }
        if not problem.objective.by_row:
            figures["held_out_error"] = _interval(mean, draws[:, :2] @ problem.objective.by_kind)
    index = _interval(entropy.of_shares(p, q).item(), entropy.of_shares(*draws.T[:2]))
    figures["held_out_index"] = index
    if problem.constraints:
        limits = only(problem, held).limits
        figures["held_out_constraints"] = [limit.measured(accepted) for limit in limits]
    return figures


def split(problem: Problem, fraction: float, random: np.random.Generator) -> tuple[Problem, Array]:
    """Return the problem without a random fraction of its rows, and those rows."""
    sample = problem.sample
    forced = np.concatenate(problem.forced)  # the rule is told their outcomes
    rows = random.permutation(np.setdiff1d(np.flatnonzero(sample.weights), forced))
    held = rows[: round(number(fraction, "the held-out fraction") * len(rows))]
    if not 0 < len(held) < len(rows):
        raise InputError(
            f"Holding out {fraction:g} of {len(rows):,} rows leaves a side empty; change it."
        )
    weights = sample.weights.copy()
    weights[held] = 0  # a row without weight is as if absent
    return _reweighted(problem, weights), held


def entropy_of(problem: Problem) -> Entropy:
    """Return a fair problem's index, or else the usual one."""
    return Entropy() if problem.fairness is None else problem.fairness.entropy


def only(problem: Problem, rows: Array) -> Problem:
    """Return the problem on some of its rows."""
    return _reweighted(problem, problem.sample.weights * mask_of(rows, len(problem.sample)))


def _reweighted(problem: Problem, weights: Array) -> Problem:
    """Return the problem on part of its people, with their share of any budget."""
    sample = problem.sample
    shared = [each.for_share(weights.sum() / sample.total) for each in problem.constraints]
    return replace(
        problem, sample=Sample(sample.X, sample.y, weights, sample.groups), constraints=shared
    )


def _interval(value: float, draws: Array) -> dict[str, float]:
    low, high = np.quantile(draws, [0.025, 0.975]).tolist()
    return {"value": value, "low": min(low, value), "high": max(high, value)}
