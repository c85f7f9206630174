"""The bound on scorecards from boxes of weights, for columns whose values are all distinct."""

from dataclasses import dataclass

import numpy as np

from ermopt.formulations.evidence import Certificate, Check, Finding, Work
from ermopt.formulations.models.scorecard_class import ScorecardClass
from ermopt.formulations.problems.kinds import Kind
from ermopt.formulations.problems.problem import Problem
from ermopt.formulations.stored.schema import INTEGERS, WHOLES, require, stored
from ermopt.instances.arrays import Array
from ermopt.instances.compiled.kernels import in_slices

_SCORES_AT_ONCE = 2**16
_ROUNDING, _UNDERFLOW = 1e-12, 1e-300  # far more than any rounding of a score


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
        return problem.kind is Kind.SCORECARD

    def __post_init__(self) -> None:
        require(
            len(self.boxes) == len(self.columns) == len(self.cuts), "its arrays differ in length"
        )

    def check(self, problem: Problem) -> Finding:
        cards = ScorecardClass.of(problem)
        count = len(self.boxes) + 1
        Work.current().spend(count * cards.low.size)
        boxes = self._split(cards)
        valid = Check.that(boxes is not None, "boxes.valid", "each split is inside its box")
        if boxes is None:
            return Finding(0.0, (valid,))
        low, high = boxes
        step = 1 + _SCORES_AT_ONCE // len(cards.low)

        def least(part: slice) -> int:
            starts = range(part.start, part.stop, step)
            chunks = (slice(start, min(start + step, part.stop)) for start in starts)
            return min(_least_errors(cards, low[chunk], high[chunk]) for chunk in chunks)

        errors = min(in_slices(least, count, step)) / cards.types.weights.scale
        return Finding(errors / problem.sample.total, (valid,), {"leaves": count})

    def _split(self, cards: ScorecardClass) -> tuple[Array, Array] | None:
        """Return each box's least and greatest weights; None if a split is outside its box."""
        low = np.tile(cards.least, (len(self.boxes) + 1, 1))
        high = np.tile(cards.most, (len(self.boxes) + 1, 1))
        splits = zip(self.boxes.tolist(), self.columns.tolist(), self.cuts.tolist(), strict=True)
        for new, (old, column, cut) in enumerate(splits, 1):
            if not (0 <= old < new and low[old, column] <= cut < high[old, column]):
                return None
            low[new] = low[old]
            high[new] = high[old]
            high[old, column] = cut
            low[new, column] = cut + 1
        return low, high


def _least_errors(cards: ScorecardClass, low: Array, high: Array) -> int:
    """Bound, in units, the errors of every scorecard in some boxes."""
    units = cards.types.weights
    possible = np.count_nonzero(np.clip(0, low, high), axis=1) <= cards.max_columns
    single = (low == high).all(axis=1)
    exact = int(cards.fit(low[single])[0].min(initial=units.total))
    wide = possible & ~single
    if not wide.any():
        return exact
    order = np.argsort(-_kindest_scores(cards, low[wide], high[wide]), axis=1)
    gain = np.cumsum(units.net[order], axis=1).max(initial=0)
    return min(exact, int(units.cost([]) - gain))


def _kindest_scores(cards: ScorecardClass, low: Array, high: Array) -> Array:
    """By box, give each person worth approving their highest score, and the others their lowest."""
    liked = cards.types.weights.net > 0
    nearest = np.clip(0, low, high)
    # Moving a column's origin moves every score alike, and keeps the ranges below narrow.
    origin = np.median(np.where(cards.most > 0, cards.high, cards.low), axis=0)
    scores = np.zeros((len(low), len(liked)))
    size = 0.0
    for k in range(len(origin)):
        weights = np.array([low[:, k], high[:, k], nearest[:, k]])[:, :, None]
        terms = weights * (np.where(weights > 0, cards.high[:, k], cards.low[:, k]) - origin[k])
        scores += np.where(liked, terms.max(axis=0), terms.min(axis=0))
        heaviest = max(cards.most[k], -cards.least[k])
        size += heaviest * np.abs([cards.high[:, k], cards.low[:, k]]).max()
    if cards.rooms is not None:
        # A budget's gain grows with each weight's size, on either side of 0.
        upward = cards.gains(np.where(high > 0, high, low))
        downward = cards.gains(np.where(low < 0, low, high))
        spans_zero = (low * high < 0).any(axis=1)
        most = upward + downward * spans_zero[:, None]
        scores += np.where(liked, most, cards.gains(nearest))
        size += most.max(initial=0)
    scores += np.where(liked, 1, -1) * (size * _ROUNDING + _UNDERFLOW)
    return scores
