"""How a problem's solution does on rows it has not seen."""

from dataclasses import replace
from statistics import NormalDist
from typing import Any

import numpy as np

from ermopt.formulations.entropy import Entropy
from ermopt.formulations.fair import FairERM
from ermopt.formulations.members import Mixture
from ermopt.formulations.problem import number
from ermopt.instances.errors import InputError
from ermopt.instances.sample import Sample
from ermopt.solvers.solving import solve

_Z = NormalDist().inv_cdf(0.975)


def holdout(problem: Any, fraction: float = 0.3, seed: int = 0, **options: Any) -> dict[str, Any]:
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
        The held-out share of errors, and the index: a fair problem's own, or else that of
        alpha = 2 and a = c = 1. Each has a 95% interval: Wilson's, and a bootstrap's.
    """
    problem = getattr(problem, "original", problem)
    sample, random = problem.sample, np.random.default_rng(seed)
    rows = random.permutation(np.flatnonzero(sample.weights))
    held = rows[: round(number(fraction, "the held-out fraction") * len(rows))]
    if not 0 < len(held) < len(rows):
        raise InputError(
            f"Holding out {fraction:g} of {len(rows):,} rows leaves a side empty; change it."
        )
    weights = sample.weights.copy()
    weights[held] = 0  # a row without weight is as if absent
    rule = solve(
        replace(problem, sample=Sample(sample.X, sample.y, weights, sample.groups)), **options
    ).classifier
    if rule is None:
        raise InputError(
            "The problem has no answer on the remaining rows; loosen it, or hold out fewer."
        )
    accepted = problem.outcomes(rule.members[rule.drawn] if isinstance(rule, Mixture) else rule)
    test = sample.take(held)
    p, q = (weight / test.total for weight in test.mistakes(accepted[held]))
    effective = test.total**2 / (test.weights @ test.weights)
    error, pull = p + q, _Z**2 / effective
    middle, half = error + pull / 2, np.sqrt(pull * max(error * (1 - error), 0) + pull**2 / 4)
    entropy = problem.entropy if isinstance(problem, FairERM) else Entropy()
    draws = random.dirichlet(effective * np.array([p, q, max(1 - error, 0)]) + 0.5, 4000)
    index, spread = (
        entropy.of_shares(p, q).item(),
        np.quantile(entropy.of_shares(*draws.T[:2]), [0.025, 0.975]),
    )
    return {
        "held_out_rows": len(held),
        "held_out_error": {
            "value": error,
            "low": float((middle - half) / (1 + pull)),
            "high": float((middle + half) / (1 + pull)),
        },
        "held_out_index": {
            "value": index,
            "low": min(float(spread[0]), index),
            "high": max(float(spread[1]), index),
        },
    }
