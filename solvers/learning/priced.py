"""Scores for the constraints that need people reordered, which no cut-off does."""

from collections.abc import Callable
from dataclasses import replace
from math import inf

import numpy as np

from ermopt.formulations.certificates.priced_class import PricedBands, PricedList
from ermopt.formulations.certificates.priced_flow import PricedFlow
from ermopt.formulations.classifiers.score import ScoreRule
from ermopt.formulations.evidence import Certificate
from ermopt.formulations.problems.constraints import Linear, Parity
from ermopt.formulations.problems.problem import Problem
from ermopt.instances.arrays import Array
from ermopt.instances.errors import InputError
from ermopt.solvers.learning.imitation import imitations, ranks_of
from ermopt.solvers.learning.teaching import gains_and_charges, lesson
from ermopt.solvers.solve import solve_or_stop

# A smooth score needs higher prices than the exact optimum does to meet the same limits.
_MARKUPS = (1.0, 1.25)
_ROWS_A_BOX = 2.0  # what each box must save on average; those that save less fit noise
_MOST_AXES = 12


class NoCutoff(InputError):
    """No cut-off of the score is allowed, though some other rule may be."""


def reordering_prices(problem: Problem, proof: Certificate | None) -> Array | None:
    """Return the constraints' prices, if they reorder people."""
    reordering = any(isinstance(each, Parity | Linear) for each in problem.constraints)
    if not reordering or not isinstance(proof, PricedFlow | PricedBands | PricedList):
        return None
    prices = proof.prices[: sum(len(limit.rows.limits) for limit in problem.limits)]
    return prices if prices.any() else None


class PricedFit:
    """Tries scores, learned on some `rows` of the `reports`, and keeps the best once `cut`."""

    def __init__(
        self,
        problem: Problem,
        prices: Array,
        reports: list[Array],
        rows: Array,
        cut: Callable[[ScoreRule], ScoreRule],
    ) -> None:
        self._problem, self._prices, self._cut = problem, prices, cut
        self._reports, self._rows = reports, rows
        self._columns = [column[rows] for column in reports]
        self._y, self._weights = problem.sample.y[rows], problem.sample.weights[rows]
        self._gains, self._charges, _ = gains_and_charges(problem, prices)
        self._best: ScoreRule | None = None
        self._least, self._refusals = inf, list[NoCutoff]()

    def best(
        self,
        plain: ScoreRule,
        bound: float,
        learned: Callable[[Array, Array], tuple[ScoreRule, object]],
        seed: int,
        solver: str,
        time_limit: float | None,
    ) -> ScoreRule:
        """Try the `plain` score, those `learned` from the priced gains, and then imitations."""
        self._try(plain)
        for markup in _MARKUPS:
            gains = (self._gains - markup * self._charges)[self._rows]
            self._try(learned(gains > 0, np.abs(gains) + 1e-9 * self._weights)[0], refit=True)
        if plain.trees is not None and self._least - bound > 1.25 * self._free_gap(
            plain, solver, time_limit
        ):
            # Corners are sought among the columns that the trees use most.
            uses = np.bincount(plain.trees.axes + 1, minlength=len(plain.terms) + 1)[1:]
            ranks = ranks_of(plain, self._reports)[np.argsort(-uses, kind="stable")[:_MOST_AXES]]
            outcomes = lesson(self._problem, self._prices, ranks, solver, time_limit)
            for start in dict.fromkeys([plain, self._best]):
                if outcomes is not None and start is not None and start.trees is not None:
                    self._imitate(start, outcomes, seed)
        if self._best is None:
            raise self._refusals[0]
        return self._cut(self._best)  # ties between cuts go by the refitted probabilities

    def _free_gap(self, plain: ScoreRule, solver: str, time_limit: float | None) -> float:
        """Return the gap with no constraints. It is mostly noise, so not worth closing."""
        free = replace(self._problem, constraints=(), randomized=False)
        cutoff = (free.objective.break_even - plain.offset) / plain.scale
        errors = free.errors(free.outcomes(replace(plain, cutoff=float(cutoff))))
        exact = solve_or_stop(free, solver, time_limit).objective
        return inf if exact is None else errors - exact * free.sample.total

    def _imitate(self, start: ScoreRule, outcomes: Array, seed: int) -> None:
        gains, goal = self._gains[self._rows], self._problem.errors(outcomes)
        # A departure from the outcomes matters most where it uses up the limits.
        harms = ((self._gains - 2 * self._charges) * np.where(outcomes, 1, -1))[self._rows]
        weights = 0.3 * np.abs(gains) + np.maximum(harms, 0)
        for boxes, score in imitations(start, self._columns, outcomes[self._rows], weights, seed):
            penalty = _ROWS_A_BOX * boxes * float(np.abs(gains).mean())
            if goal + penalty >= self._least:
                break
            self._try(score, penalty, refit=True)

    def _try(self, score: ScoreRule, penalty: float = 0.0, *, refit: bool = False) -> None:
        try:
            rule = self._cut(score)
        except NoCutoff as refusal:
            self._refusals.append(refusal)
            return
        cost = self._problem.errors(self._problem.outcomes(rule)) + penalty
        if cost < self._least and (kept := self._recalibrated(rule) if refit else rule):
            self._best, self._least = kept, cost

    def _recalibrated(self, rule: ScoreRule) -> ScoreRule | None:
        """Make a score's probability that of the label again; None if it tells nothing of that."""
        from sklearn.linear_model import LogisticRegression

        if self._y.all() or not self._y.any():
            return None
        odds = rule.offset + rule.scale * rule.scores(self._columns)
        line = LogisticRegression().fit(
            odds[:, None], self._y, self._weights / self._weights.mean()
        )
        slope, shift = float(line.coef_[0, 0]), float(line.intercept_[0])
        if slope <= 0:
            return None
        return replace(rule, offset=shift + slope * rule.offset, scale=slope * rule.scale)
