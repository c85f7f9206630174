"""The figures of a reviewer's report: a rule on held-out rows, beside the alternatives."""

from typing import Any, NamedTuple

import numpy as np

from ermopt.analysis.auditing import gaming
from ermopt.analysis.held_out import split
from ermopt.analysis.probing import Model
from ermopt.formulations.classifiers.constant import Constant
from ermopt.formulations.classifiers.score import ScoreRule
from ermopt.formulations.classifiers.trees import boosted, chance
from ermopt.formulations.problems.groups import Groups
from ermopt.formulations.problems.problem import Problem
from ermopt.formulations.problems.response import counted_rows
from ermopt.instances.arrays import Array
from ermopt.instances.reporting.binding import bind
from ermopt.instances.reporting.encoding import BLANK, Encoding
from ermopt.instances.reporting.moves import Moves
from ermopt.instances.sample import Sample
from ermopt.solvers.learning.fit import fit
from ermopt.solvers.solve import solved_rule

_MOST_HELD_OUT = 20_000
_BANDS = 10


class Review(NamedTuple):
    """Tables for a report.

    Attributes
    ----------
    price : float
        The rule's held-out error once people respond, less an unconstrained model's if none did.
    """

    rows: int
    comparison: list[dict[str, Any]]
    calibration: list[dict[str, Any]]
    groups: list[dict[str, Any]]
    price: float


def review(problem: Problem, model: str, seed: int = 0) -> Review:
    """Fit a model again without 30% of the rows, and measure it on those."""
    sample = problem.sample
    fraction = min(0.3, _MOST_HELD_OUT / np.count_nonzero(sample.weights))
    rest, held = split(problem, fraction, np.random.default_rng(seed))
    rule, test = solved_rule(fit(rest, model, seed=seed), "loosen the problem"), sample.take(held)
    assert isinstance(rule, ScoreRule)
    honest, outcomes = rule.predict(test.X) > 0, rule.outcome(test.X) > 0
    reports = rule.encoding.table(rule.encoding.best_reports(rule.encoding.people(test.X)))
    chances = rule.probability(test.X if rule.expects is None else reports)

    def row(name: str, before: Array, after: Array, scores: Array, gamed: Array) -> dict[str, Any]:
        stakes = problem.objective.stakes[held]
        errors = [
            float(np.average(stakes * (each != test.y), weights=test.weights))
            for each in (before, after)
        ]
        return {
            "rule": name,
            "error if nobody lies": errors[0],
            "error once they do": errors[1],
            "AUC if nobody lies": _auc(test, scores),
            "AUC once they do": _auc(test, gamed),
            "approved if nobody lies": float(np.average(before, weights=test.weights)),
            "approved once they do": float(np.average(after, weights=test.weights)),
        }

    everyone = np.ones(len(sample), bool)
    errors = [rest.errors(each) for each in (everyone, ~everyone)]
    constant = np.full(len(test), errors[0] < errors[1])
    comparison = [
        row("this rule", honest, outcomes, rule.probability(test.X), chances),
        row(f"constant: {Constant(bool(constant[0]))}", constant, constant, constant, constant),
        row("unconstrained boosted trees", *_unconstrained(problem, rest.sample, test)),
    ]
    groups = (
        [] if test.groups is None else (each := Groups.of(test)).rates(each.approvals(outcomes))
    )
    price = comparison[0]["error once they do"] - comparison[2]["error if nobody lies"]
    return Review(len(test), comparison, _calibration(test, chances), groups, price)


def _unconstrained(
    problem: Problem, train: Sample, test: Sample
) -> tuple[Array, Array, Array, Array]:
    """Return a free booster's decisions and probabilities, before and after people probe it."""
    assert isinstance(problem.reporting, Moves)
    relation = bind(problem.reporting.undirected(), problem.sample.X, counted_rows(problem.sample))
    assert isinstance(relation, Encoding)
    rows, cutoff = train.weights > 0, float(chance(np.array(problem.objective.break_even)))
    X, weights = np.fmax(relation.values(train.X)[rows], BLANK), train.weights[rows]
    trees = boosted(
        X,
        train.y[rows],
        weights / min(weights.mean(), 1),
        X.shape[1],
        max_iter=60,
        max_leaf_nodes=int(np.clip(len(X) // 200, 4, 31)),
    )

    class Booster(Model):
        def leaning(self, rows: Array, reports: Array | None = None) -> Array:
            return chance(
                trees.scores(np.fmax(truths[rows] if reports is None else reports, BLANK))
            )

        def approves(self, rows: Array, reports: Array | None = None) -> Array:
            return self.leaning(rows, reports) > cutoff

    truths, everyone = relation.values(test.X), np.arange(len(test))
    model = Booster(None, 1, test.X, None, relation)
    before, reports = model.approves(everyone), truths.copy()
    gamers, lies = gaming(relation, test.X, before, model)
    reports[gamers] = lies
    return (
        before,
        model.approves(everyone, reports),
        model.leaning(everyone),
        model.leaning(everyone, reports),
    )


def _auc(sample: Sample, scores: Array) -> float | None:
    from sklearn.metrics import roc_auc_score

    return (
        float(roc_auc_score(sample.y, scores, sample_weight=sample.weights))
        if 0 < sample.y.mean() < 1
        else None
    )


def _calibration(sample: Sample, chances: Array) -> list[dict[str, Any]]:
    count = int(np.clip(len(sample) // 30, 2, _BANDS))
    bands = np.searchsorted(np.quantile(chances, np.linspace(0, 1, count + 1)[1:-1]), chances)
    return [
        {
            "rows": int(rows.sum()),
            "predicted": float(np.average(chances[rows], weights=sample.weights[rows])),
            "observed": float(np.average(sample.y[rows], weights=sample.weights[rows])),
        }
        for rows in (bands == band for band in np.unique(bands))
    ]
