"""Regularised IC ERM, which is IC ERM on another sample."""

from dataclasses import replace

import numpy as np

from ermopt.formulations.order import TableOrder
from ermopt.formulations.strategic import ICERM
from ermopt.instances.sample import Sample


def smoothed(problem: ICERM, smoothing: float) -> ICERM:
    """Move a share of each row's weight to the labels that a monotone model expects of it.

    Each row then appears twice, once with each label.
    """
    if not smoothing or not isinstance(order := problem.closure.order, TableOrder):
        return problem
    sample, (false_positive, false_negative) = problem.sample, problem.costs
    # The trees were fitted to weights times costs, so the costs come out of the odds again.
    odds = problem.closure.extension.trees.fitted.scores(order.points) + np.log(
        false_positive / false_negative
    )
    target = (1 - smoothing) * sample.y + smoothing * ((1 + np.tanh(odds / 2)) / 2)[order.point]
    twice = np.tile(np.arange(len(sample)), 2)
    weights = sample.weights[twice] * np.append(1 - target, target).round(6)
    return replace(
        problem, sample=Sample(sample.X.take(twice), np.repeat([False, True], len(sample)), weights)
    )
