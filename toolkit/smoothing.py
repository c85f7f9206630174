"""Regularised IC ERM, which is IC ERM on another sample."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ermopt.formulations.classifiers.trees import chance
from ermopt.formulations.hypotheses import Free
from ermopt.formulations.kinds import Kind
from ermopt.formulations.strategic.closure import Closure
from ermopt.formulations.strategic.problems import ICERM
from ermopt.instances.reporting.order import TableOrder
from ermopt.instances.sample import Sample


@dataclass(frozen=True, eq=False)
class SmoothedICERM(ICERM):
    """IC ERM on a sample in which each row of the `original` appears once with each label."""

    original: ICERM = field(kw_only=True, compare=False)

    def notes(self, figures: Mapping[str, Any]) -> list[str]:
        return [
            *super().notes(figures),
            "The labels are smoothed, so each row counts as two parts.",
        ]


def smoothed(problem: ICERM, smoothing: float) -> ICERM:
    """Move a share of each row's weight to the labels that a monotone model expects of it."""
    if not smoothing or problem.kind is not Kind.TABLE_CUT:
        return problem
    closure = Closure.of(problem)
    order, trees = closure.order, closure.extension.trees.fitted
    assert isinstance(order, TableOrder)
    if len(trees.axes) == 1:  # too few people to fit a model to
        return problem
    sample, (false_positive, false_negative) = problem.sample, problem.costs
    # The trees were fitted to weights times costs, so the costs come out of the odds again.
    odds = trees.scores(order.points) + np.log(false_positive / false_negative)
    target = (1 - smoothing) * sample.y + smoothing * chance(odds)[order.point]
    twice = np.tile(np.arange(len(sample)), 2)
    weights = sample.weights[twice] * np.append(1 - target, target).round(6)
    both = Sample(sample.X.take(twice), np.repeat([False, True], len(sample)), weights)
    costs = {"false_positive": false_positive, "false_negative": false_negative}
    return SmoothedICERM(both, problem.reporting, Free(), **costs, original=problem)
