"""For a rule that was fitted to all the rows: the same fit without some, beside alternatives."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ermopt.analysis.decisions import run_model
from ermopt.analysis.evaluation import Evaluation, evaluate
from ermopt.analysis.gaming import open_reports
from ermopt.analysis.held_out import split
from ermopt.analysis.probing import Model
from ermopt.analysis.rates import Meter, Rates
from ermopt.formulations.classifiers.boosting import Booster
from ermopt.formulations.classifiers.constant import Constant
from ermopt.formulations.classifiers.score import ScoreRule
from ermopt.formulations.classifiers.targets import Targets
from ermopt.formulations.classifiers.trees import Trees, chance
from ermopt.formulations.problems.problem import Problem
from ermopt.formulations.problems.solution import Solution
from ermopt.instances.arrays import Array
from ermopt.instances.reporting.encoding import BLANK, Encoding
from ermopt.solvers.learning.fit import DEFAULT_CONFIDENCE, fit_rule
from ermopt.solvers.learning.search import NoCutoff

OWN_CUTOFF = "cutoff"  # the figure of a solution whose cut-off the user set
_FRACTION = 0.3
_MOST_HELD_OUT = 20_000


class Contender(NamedTuple):
    """One rule's held-out figures."""

    name: str
    honest: Rates
    responding: Rates


class Review(NamedTuple):
    """The fit without the held-out rows, a constant rule, and a model that ignores the moves."""

    refitted: Evaluation
    contenders: list[Contender]


def refitted(rest: Problem, solution: Solution, seed: int) -> ScoreRule:
    """Fit a solution's model to fewer rows. A user's cut-off is kept at its probability."""
    rule = solution.classifier
    figures = solution.figures
    assert isinstance(rule, ScoreRule)
    if OWN_CUTOFF in figures:
        again = score_to_cut(rest, rule.model, seed)
        log_odds = rule.offset + rule.scale * rule.cutoff
        return again.with_cutoff((log_odds - again.offset) / again.scale)
    confidence = figures.get("confidence_sought", figures.get("confidence"))
    if confidence == DEFAULT_CONFIDENCE:  # only the constant itself lets fewer rows lower it
        confidence = DEFAULT_CONFIDENCE
    return fit_rule(rest, rule.model, confidence=confidence, seed=seed).rule


def score_to_cut(problem: Problem, model: str, seed: int) -> ScoreRule:
    """Fit a score for a user's own cut-off, even if no cut-off keeps the limits."""
    try:
        return fit_rule(problem, model, seed=seed).rule
    except NoCutoff:
        free = problem.without_limits(must_accept=None, must_reject=None)
        return fit_rule(free, model, seed=seed).rule


def review(problem: Problem, solution: Solution) -> Review:
    """Fit a solution's model again without 30% of the rows, and measure it on those."""
    fraction = min(_FRACTION, _MOST_HELD_OUT / np.count_nonzero(problem.sample.weights))
    rest, held = split(problem, fraction, problem.seed)
    ours = evaluate(held, refitted(rest, solution, problem.seed))
    constant = Constant(bool(rest.objective.gains.sum() > 0))
    same_for_all = evaluate(held, constant)
    contenders = [
        Contender("this fit", ours.honest, ours),
        Contender(f"constant: {constant}", same_for_all.honest, same_for_all),
        _unconstrained(rest, held),
    ]
    return Review(ours, contenders)


@dataclass(frozen=True, eq=False)
class _Booster(Model):
    """Trees on the columns' values, which are `truths` in the rows that it is asked about."""

    model: Trees
    truths: Array
    cutoff: float

    def scores(self, rows: Array, reports: Array | None = None) -> Array:
        values = self.truths[rows] if reports is None else reports
        return chance(self.model.scores(np.fmax(values, BLANK)))

    def approves(self, rows: Array, reports: Array | None = None) -> Array:
        return self.scores(rows, reports) > self.cutoff


def _unconstrained(rest: Problem, held: Problem) -> Contender:
    """Measure a free booster, before and after people probe it."""
    relation = open_reports(rest)
    train = rest.sample
    assert isinstance(relation, Encoding)
    rows = train.weights > 0
    values = np.fmax(relation.values(train.X)[rows], BLANK)
    weights = train.weights[rows] * train.effective_size / train.total
    targets = Targets.labels(train.y[rows], weights, np.ones(len(values)))
    leaves = int(np.clip(len(values) // 200, 4, 31))
    booster = Booster(values.shape[1], leaves, rate=0.1, column_share=1.0)
    trees = booster.fit_values(values, targets, rounds=60)
    counted = held.sample.weights > 0
    table = held.sample.X.take(counted)
    cutoff = chance(np.array(rest.objective.break_even))
    model = _Booster(trees, 1, table, None, relation, relation.values(table), float(cutoff))
    run = run_model(held, model)
    meter = Meter.of(held)
    honest, gamed = (meter.measure(each.among(counted)) for each in (run.honest, run.responding))
    return Contender("unconstrained boosted trees", honest, gamed)
