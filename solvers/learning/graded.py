"""Fitting a monotone score for tiers or amounts."""

from dataclasses import dataclass, replace
from time import monotonic
from typing import Any, override

import numpy as np

from ermopt.formulations.certificates.verification import conclude
from ermopt.formulations.classifiers.graded_score import GradedScore
from ermopt.formulations.classifiers.score import ScoreRule
from ermopt.formulations.classifiers.targets import CURVATURE, Targets
from ermopt.formulations.classifiers.trees import chance
from ermopt.formulations.graded_erm import TierERM
from ermopt.formulations.problems.intervals import z_score
from ermopt.formulations.problems.losses import Loss, QuantileLoss
from ermopt.formulations.problems.problem import Problem
from ermopt.formulations.problems.solution import Answer, Seconds, Solution
from ermopt.formulations.problems.tier_share import TierShare
from ermopt.instances.arrays import Array
from ermopt.instances.errors import InputError
from ermopt.instances.sample import Sample
from ermopt.solvers.learning.models import Learning
from ermopt.solvers.solve import solve_or_stop

_SOFTNESS = 0.1  # of the mean distance from the best constant, over which a kink is rounded
_REWEIGHTINGS = 12
_LEAST_FOR_TREES = 200
_SAME_TARGET = 0.99  # a correlation past which a second score would add nothing
_NEVER = 1e200  # a cut-off beyond any score


def graded_solution(
    problem: Problem, exact: Solution, model: str, seed: int, confidence: float | None
) -> Solution:
    """Fit a rule, and check it against the `exact` solution's bound."""
    start = monotonic()
    rule = _fitted_rule(problem, model, seed, confidence)
    fitted = monotonic()
    figures: dict[str, object] = {"model": rule.score.model}
    if problem.constraints and confidence is not None:
        figures["confidence"] = float(confidence)
    if rule.scale.tiered:
        figures["cutoffs"] = rule.cutoffs.tolist()
    answer = Answer(rule, exact.certificate, claim="feasible", figures=figures)
    solution = conclude(problem.for_checker(), answer)
    seconds = Seconds(0.0, sum(exact.seconds) + fitted - start, monotonic() - fitted)
    return replace(solution, source=problem, solver="fit", reason=exact.reason, seconds=seconds)


def _fitted_rule(problem: Problem, model: str, seed: int, confidence: float | None) -> GradedScore:
    """Fit a score to the problem's best reports, and turn it into tiers or amounts."""
    encoding = problem.encoding.closure() if problem.compatible_only else problem.encoding
    reports = encoding.best_reports(encoding.people(problem.sample.X))
    rows = np.flatnonzero(problem.eligible)
    # A canonical order keeps the folds, and so the rule, independent of the order of the rows.
    given = problem.graded
    keys = np.column_stack([reports, given.targets, given.weights])[rows]
    rows = rows[np.lexsort(keys.T)]
    loss = given.take(rows)
    columns = list(reports[rows].T.copy())
    learning = Learning(encoding, columns, Sample(rows, loss.merit, loss.weights), seed)

    def regression(values: Array) -> ScoreRule:
        targets = learning.real(values)
        return learning.best(targets, model)[0].fit(targets, learning.sample.people).rule()

    if isinstance(loss, QuantileLoss):
        score = _quantile_score(learning, loss, model)
        residuals = replace(loss, targets=loss.targets - score.scale * score.scores(columns))
        return GradedScore(replace(score, offset=residuals.best_constant), loss.scale, np.empty(0))
    if not loss.scale.tiered:
        return GradedScore(regression(loss.targets), loss.scale, np.empty(0))
    options = []
    for values in _tier_targets(loss):
        score = regression(values)
        scores = np.full(len(problem.sample), np.nan)
        scores[rows] = score.scores(columns)
        cost, cutoffs = _best_cutoffs(problem, scores, confidence)
        options.append((cost, GradedScore(score, loss.scale, cutoffs)))
    return min(options, key=lambda option: option[0])[1]


# Quantiles


@dataclass(frozen=True, eq=False)
class _Quantiles(Targets):
    """Real targets under a quantile loss whose kink is rounded, for the booster."""

    quantile: float = 0.5

    @override
    def constant(self, weights: Array) -> float:
        quantile = np.quantile(self.values, self.quantile, weights=weights, method="inverted_cdf")
        return float(quantile)

    @override
    def losses(self, predictions: Array, rows: Array) -> Array:
        short = self.values[rows] - predictions
        return np.asarray(np.maximum(self.quantile * short, (self.quantile - 1) * short))

    @override
    def derivatives(self, predictions: Array, weights: Array) -> tuple[Array, Array]:
        # The curvature is that of a typical density of residuals, which is steadier than a leaf's.
        share = np.sqrt(self.quantile * (1 - self.quantile))
        is_over = chance((predictions - self.values) / _SOFTNESS)
        return weights * (is_over - self.quantile), weights * share


def _quantile_score(learning: Learning, loss: QuantileLoss, model: str) -> ScoreRule:
    """Boost on the loss itself; or for a sum of terms, reweight least squares until it is that."""
    people = learning.sample.people
    plain = learning.real(loss.targets)
    if model == "trees" or (model == "auto" and len(people) >= _LEAST_FOR_TREES):
        centre = loss.best_constant
        unit = float(np.average(np.abs(loss.targets - centre), weights=loss.weights)) or 1.0
        values = (loss.targets - centre) / unit
        targets = _Quantiles(values, plain.weights, False, centre, unit, loss.quantile)
        return learning.best(targets, "trees")[0].fit(targets, people).rule()
    tuned = learning.best(plain, model)[0]
    fitted = tuned.fit(plain, people)
    for _ in range(_REWEIGHTINGS):
        short = plain.values - fitted.predictions
        slopes = np.where(short > 0, loss.quantile, 1 - loss.quantile)
        weights = plain.weights * slopes / np.maximum(np.abs(short), _SOFTNESS) / CURVATURE / 2
        fitted = tuned.fit(replace(plain, weights=weights), people)
    return fitted.rule()


# Tiers


def _tier_targets(loss: Loss) -> list[Array]:
    """Return what a score might predict: the top tier's gain over the lowest, and the best tier."""
    gain = loss.targets[:, 0] - loss.targets[:, -1]
    ideal = loss.ideal
    if not np.ptp(ideal):
        return [gain]
    if not np.ptp(gain) or np.corrcoef(gain / np.abs(gain).max(), ideal)[0, 1] > _SAME_TARGET:
        return [ideal]
    return [gain, ideal]


def _best_cutoffs(problem: Problem, scores: Array, confidence: float | None) -> tuple[float, Array]:
    """Solve the same problem on the score alone, which is blank where a row is not eligible."""
    loss = problem.graded
    size = problem.sample.effective_size
    moves: dict[str, Any] = {"score": {"move": "understate", "required": True}}
    on_score = TierERM(
        {"score": scores},
        loss.targets,
        moves,
        loss.weights,
        tiers=loss.scale.names or None,
        constraints=[_with_margin(share, size, confidence) for share in problem.tier_shares],
    )
    solution = solve_or_stop(on_score)
    if solution.classifier is None or solution.objective is None:
        raise InputError(
            "No cut-offs of the fitted score were found that keep the limits; ease them, give "
            "confidence=None to hold them on these rows alone, or use solve."
        )
    tiers = on_score.outcomes(solution.classifier)[problem.eligible]
    scores = scores[problem.eligible]
    cutoffs = []
    for tier in range(1, loss.scale.count):
        below, above = scores[tiers < tier], scores[tiers >= tier]
        if len(below) and len(above):
            low = below.max()
            high = above.min()
            cutoffs.append(min(low / 2 + high / 2, np.nextafter(high, low)))
        else:
            cutoffs.append(_NEVER if len(below) else -_NEVER)
    return solution.objective, np.array(cutoffs)


def _with_margin(share: TierShare, size: float, confidence: float | None) -> TierShare:
    """Tighten a share's limits until Wilson's interval for it would be within the stated ones."""
    if confidence is None:
        return share

    def margin(limit: float) -> float:
        return z_score(confidence) * float(np.sqrt(limit * (1 - limit) / size))

    least = share.at_least
    most = share.at_most
    least = None if least is None else min(least + margin(least), 1.0)
    most = None if most is None else max(most - margin(most), 0.0)
    if least is not None and most is not None and least > most:
        raise InputError(
            f"So few rows cannot keep the {share.quantity} within its limits at a confidence of "
            f"{confidence:g}; widen them, or lower the confidence."
        )
    return replace(share, at_least=least, at_most=most)
