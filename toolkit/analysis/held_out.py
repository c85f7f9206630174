"""How a problem's solution does on rows it has not seen."""

from dataclasses import replace
from typing import Any

import numpy as np

from ermopt.analysis.evaluation import Evaluation, evaluate
from ermopt.formulations.problems.problem import Problem
from ermopt.formulations.problems.require import require_problem
from ermopt.formulations.progress import shows_progress
from ermopt.formulations.settings import number
from ermopt.instances.arrays import Array, mask_of
from ermopt.instances.errors import InputError
from ermopt.instances.sample import Sample
from ermopt.solvers.learning.fit import fit
from ermopt.solvers.solve import solve, solved_rule

CURE = "loosen the problem, or hold out fewer rows"


@shows_progress("testing")
def holdout(
    problem: Problem,
    fraction: float = 0.3,
    seed: int = 0,
    *,
    model: str | None = None,
    **options: Any,
) -> dict[str, Any]:
    """Solve without a random `fraction` of the people, and `evaluate` the rule on those.

    Parameters
    ----------
    problem : ICERM, IAERM or FairERM
    fraction : float
    seed : int
    model : {"auto", "linear", "additive", "trees"}, optional
        If given, `fit` this model instead of solving.
    **options
        Passed to `solve`, or to `fit`.

    Returns
    -------
    dict
        The held-out error, in the objective's units; if errors have costs, the plain share of them
        too; and the index: a fair problem's own, or else that of alpha = 2 and a = c = 1. Each has
        a 95% interval. Then each limit's value, slack, interval and verdict there; a budget is
        shared between the two parts by their weight.

    Examples
    --------
    >>> ermopt.holdout(ermopt.examples.loans(300))["held_out_rows"]
    90
    """
    require_problem(problem, "holdout")
    rest, held = split(problem, fraction, seed)
    if model is not None:
        solution = fit(rest, model, seed=seed, **options)
    elif problem.needs_columns:  # what is deployed is one rule
        solution = solve(replace(rest, randomized=False), **options)
    else:
        solution = solve(rest, **options)
    return held_out_figures(evaluate(held, solved_rule(solution, CURE)))


def held_out_figures(found: Evaluation) -> dict[str, Any]:
    """Return what `holdout` does, from an evaluation on the held-out rows."""
    figures: dict[str, Any] = {"held_out_rows": found.rows}
    figures["held_out_error"] = found.error.summary()
    if found.in_costs:
        figures["held_out_error_share"] = found.error_share.summary()
    figures["held_out_index"] = found.index.summary()
    if found.limits:
        figures["held_out_constraints"] = [
            {
                "constraint": limit.name,
                "value": limit.value,
                "slack": limit.slack,
                "low": limit.low,
                "high": limit.high,
                "verdict": limit.verdict,
            }
            for limit in found.limits
        ]
    return figures


def split(problem: Problem, fraction: float, seed: int) -> tuple[Problem, Problem]:
    """Return the problem without a random fraction of its people, and the problem on those.

    Both keep every row, since a row without weight is as if absent.
    """
    sample = problem.sample
    random = np.random.default_rng(seed)
    forced = mask_of(np.concatenate(problem.forced), len(sample))  # the rule is told their outcomes
    people = np.where(forced, 0, sample.people)
    everyone = int(people.sum())
    count = round(number(fraction, "the held-out fraction") * everyone)
    if not 0 < count < everyone:
        raise InputError(
            f"Holding out {fraction:g} of {everyone:,} rows leaves a side empty; change it."
        )
    if sample.counts is None:
        held = mask_of(random.permutation(np.flatnonzero(people))[:count], len(sample))
        parts = [sample.reweighted(sample.weights * rows) for rows in (~held, held)]
    else:
        drawn = _drawn(people, count, random)
        parts = [sample.recounted(counts) for counts in (sample.people - drawn, drawn)]
    return _on_part(problem, parts[0]), _on_part(problem, parts[1])


def _drawn(people: Array, count: int, random: np.random.Generator) -> Array:
    """Draw so many people out of rows that each stand for several."""
    if people.sum() < 10**9:  # NumPy's limit; beyond it, each is drawn alone
        return np.asarray(random.multivariate_hypergeometric(people, count))
    return random.binomial(people, count / people.sum())


def _on_part(problem: Problem, part: Sample) -> Problem:
    """Return the problem on some of its people, with their share of any budget."""
    shared = [each.for_share(part.total / problem.sample.total) for each in problem.constraints]
    return replace(problem, sample=part, constraints=shared)
