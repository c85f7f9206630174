"""The bound on scorecards from boxes of weights, for columns whose values are all distinct."""

from dataclasses import dataclass

import numpy as np

from ermopt.formulations.evidence import Certificate, Check, Finding
from ermopt.formulations.models.scorecard_class import ScorecardClass
from ermopt.formulations.problems.kinds import Kind
from ermopt.formulations.problems.problem import Problem
from ermopt.formulations.stored.schema import INTEGERS, WHOLES, require, stored
from ermopt.instances.arrays import Array
from ermopt.instances.compiled.kernels import in_slices


@stored("weight_boxes", boxes=WHOLES, columns=WHOLES, cuts=INTEGERS)
@dataclass(frozen=True, eq=False)
class WeightBoxes(Certificate):
    """Splits of the box of all weights. In a box, each person gets the score that suits them best.

    Split s leaves the weights up to ``cuts[s]`` of ``columns[s]`` in ``boxes[s]``, and moves the
    rest to box s + 1. So the boxes cover every scorecard, whatever the splits are.
    """

    boxes: Array
    columns: Array
    cuts: Array

    def suits(self, problem: Problem) -> bool:
        return problem.kind in frozenset({Kind.SCORECARD})

    def __post_init__(self) -> None:
        require(
            len(self.boxes) == len(self.columns) == len(self.cuts), "its arrays differ in length"
        )

    def check(self, problem: Problem) -> Finding:
        cards, count = ScorecardClass.of(problem), len(self.boxes) + 1
        low, high, valid = np.tile(cards.least, (count, 1)), np.tile(cards.most, (count, 1)), True
        splits = zip(self.boxes.tolist(), self.columns.tolist(), self.cuts.tolist(), strict=True)
        for new, (old, column, cut) in enumerate(splits, 1):
            if not (valid := old < new and low[old, column] <= cut < high[old, column]):
                break
            low[new], high[new] = low[old], high[old]
            high[old, column], low[new, column] = cut, cut + 1
        checks = (Check("boxes.valid", "each split is inside its box", float(not valid)),)
        if not valid:
            return Finding(0.0, checks)

        def least(part: slice) -> int:
            step = 1 + 2**16 // len(cards.low)
            chunks = (
                slice(k, min(k + step, part.stop)) for k in range(part.start, part.stop, step)
            )
            return min(_least_errors(cards, low[chunk], high[chunk]) for chunk in chunks)

        errors = min(in_slices(least, count, 1 + 2**16 // len(cards.low)))
        return Finding(
            errors / cards.types.weights.scale / problem.sample.total, checks, {"leaves": count}
        )


def _least_errors(cards: ScorecardClass, low: Array, high: Array) -> int:
    units = cards.types.weights
    nearest = np.clip(0, low, high)
    possible = np.count_nonzero(nearest, axis=1) <= cards.max_columns
    single = (low == high).all(axis=1)
    exact = cards.fit(low[single])[0].min(initial=units.total)
    low, high, nearest = (each[possible & ~single] for each in (low, high, nearest))
    # Moving a column's origin moves every score alike, and keeps the ranges below narrow.
    origin = np.median(np.where(cards.most > 0, cards.high, cards.low), axis=0)
    scores, size, liked = np.zeros((len(low), len(units.net))), 0.0, units.net > 0
    for k in range(len(origin)):
        weights = np.array([low[:, k], high[:, k], nearest[:, k]])[:, :, None]
        terms = weights * (np.where(weights > 0, cards.high[:, k], cards.low[:, k]) - origin[k])
        scores += np.where(liked, terms.max(axis=0), terms.min(axis=0))
        size += (
            max(cards.most[k], -cards.least[k]) * np.abs([cards.high[:, k], cards.low[:, k]]).max()
        )
    if (
        cards.rooms is not None
    ):  # a budget's gain grows with each weight's size, on either side of 0
        most = (
            cards.gains(np.where(high > 0, high, low))
            + cards.gains(np.where(low < 0, low, high)) * (low * high < 0).any(axis=1)[:, None]
        )
        scores += np.where(liked, most, cards.gains(nearest))
        size += most.max(initial=0)
    scores += np.where(liked, 1, -1) * (size * 1e-12 + 1e-300)  # far more than any rounding
    order = np.argsort(-scores, axis=1)
    gains = np.cumsum(units.net[order], axis=1).max(initial=0)
    return int(min(exact, units.cost([]) - gains) if len(low) else exact)
