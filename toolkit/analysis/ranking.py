"""How well a score orders people (AUC), and how well its probabilities hold (calibration)."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from ermopt.analysis.estimates import (
    ONE_SIDED,
    Estimate,
    cells_of,
    estimate_of,
    one_person_a_row,
    share,
)
from ermopt.formulations.problems.intervals import Cells, wilson
from ermopt.instances.arrays import Array
from ermopt.instances.sample import Sample

_MOST_BANDS = 10
_PEOPLE_IN_A_BAND = 30
_GLANCE = 64  # scores that are enough to see that most kinds are not whole


@dataclass(frozen=True)
class Band:
    """People with like probabilities: their share of everyone, and how many were favourable."""

    share: float
    predicted: float
    observed: Estimate


@dataclass(frozen=True, eq=False)
class Ranking:
    """The unfavourable and the favourable people at each score, in ascending order."""

    scores: Array
    bad: Cells
    good: Cells

    @classmethod
    def of(cls, sample: Sample, scores: Array) -> Ranking:
        """Tally the rows by score, with at most one sort."""
        whole = _as_points(scores)
        if whole is None and one_person_a_row(sample):
            return cls._by_counting(scores, sample.y)
        levels, level = whole or np.unique(scores, return_inverse=True)
        cells = cells_of(sample, level + len(levels) * sample.y, 2 * len(levels))
        bad = Cells(cells.shares[: len(levels)], cells.squares[: len(levels)])
        good = Cells(cells.shares[len(levels) :], cells.squares[len(levels) :])
        return cls(levels, bad, good)

    @classmethod
    def _by_counting(cls, scores: Array, y: Array) -> Ranking:
        """Sort each label's scores and merge them, which is far quicker than ordering the rows."""
        rows = len(y)
        bad_rows = len(y) - np.count_nonzero(y)
        by_label = np.empty(rows)
        np.compress(~y, scores, out=by_label[:bad_rows]).sort()
        np.compress(y, scores, out=by_label[bad_rows:]).sort()
        order = by_label.argsort(kind="stable")  # it merges runs that are in order
        levels = by_label.take(order)
        good = order >= bad_rows
        counts = [~good, good]
        if not (changes := levels[1:] != levels[:-1]).all():
            ends = np.flatnonzero(np.append(changes, True))
            levels = levels.take(ends)
            good_count = np.diff(np.cumsum(good).take(ends), prepend=0)
            counts = [np.diff(ends, prepend=-1) - good_count, good_count]
        return cls(levels, *(Cells(count / rows, count / rows**2) for count in counts))

    def auc(self) -> Estimate | None:
        """Estimate the chance that a favourable person outscores an unfavourable one.

        The interval is Wilson's, at the greater of DeLong's variance and Hanley and McNeil's. The
        first is too small where one label has few rows, and 0 if the two are separated.
        """
        bad = self.bad.total(0)
        good = self.good.total(0)
        if not (bad.shares > 0 and good.shares > 0):
            return None
        bad_below = _share_below(self.bad.shares)
        good_below = _share_below(self.good.shares)
        area = float(np.clip(self.good.shares @ bad_below / good.shares, 0, 1))
        variance = _variance(self.good, bad_below, area) + _variance(self.bad, good_below, 1 - area)
        shape = (1 - area) / (2 - area) + area / (1 + area)
        size = bad.size * good.size / (1 + ((bad.size + good.size) / 2 - 1) * shape)
        if variance > 0 and 0 < area < 1:
            size = min(size, area * (1 - area) / variance)
        return estimate_of(wilson(area, size, ONE_SIDED))

    def calibration(self, probability: Callable[[Array], Array], people: float) -> list[Band]:
        """Cut the scores into bands of about equal weight, and compare each with its labels."""
        count = int(np.clip(people // _PEOPLE_IN_A_BAND, 2, _MOST_BANDS))
        shares = self.bad.shares + self.good.shares
        ends = 1 + np.searchsorted(np.cumsum(shares), np.arange(1, count) / count - 1e-9)
        bands = []
        for start, end in pairwise(np.unique([0, *ends, len(shares)]).tolist()):
            rows = slice(start, end)
            good = Cells(self.good.shares[rows], self.good.squares[rows]).total(0)
            everyone = Cells(shares[rows].sum(), good.squares + self.bad.squares[rows].sum())
            if (observed := share(good, everyone)) is not None:
                predicted = shares[rows] @ probability(self.scores[rows]) / everyone.shares
                bands.append(Band(float(everyone.shares), float(predicted), observed))
        return bands


def _as_points(scores: Array) -> tuple[Array, Array] | None:
    """If scores are whole and close, return their range and each one's place in it: no sort."""
    glance = scores[:_GLANCE]
    if (glance != np.floor(glance)).any():
        return None
    least = scores.min()
    greatest = scores.max()
    if not (np.isfinite(least) and greatest - least <= len(scores)):
        return None
    above_least = scores - least
    places = above_least.astype(np.intp)
    if (places != above_least).any():
        return None
    return least + np.arange(greatest - least + 1), places


def _share_below(shares: Array) -> Array:
    """Return, at each score, the share of these people who score less. A tie counts as half."""
    below = np.cumsum(shares)
    scale = 0.5 / below[-1]
    below *= 2
    below -= shares
    below *= scale
    return below


def _variance(people: Cells, values: Array, mean: float) -> float:
    """Return the variance of the `mean` of some people's values, which it overwrites."""
    values -= mean
    values *= values
    return float(people.squares @ values / people.shares.sum() ** 2)
