"""How well a score orders people (AUC), and how well its probabilities hold (calibration)."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from ermopt.analysis.estimates import ONE_SIDED, Estimate, estimate_of, share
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
        levels, level = _levels(scores)
        cell = level + len(levels) * sample.y
        if sample.unweighted and sample.counts is None:
            shares = np.bincount(cell, minlength=2 * len(levels)) / len(sample)
            squares = shares / len(sample)
        else:
            shares = np.bincount(cell, sample.weights, 2 * len(levels)) / sample.total
            squares = np.bincount(cell, sample.squared_shares, 2 * len(levels))
        bad = Cells(shares[: len(levels)], squares[: len(levels)])
        good = Cells(shares[len(levels) :], squares[len(levels) :])
        return cls(levels, bad, good)

    def auc(self) -> Estimate | None:
        """Estimate the chance that a favourable person outscores an unfavourable one.

        The interval is Wilson's, at the greater of DeLong's variance and Hanley and McNeil's. The
        first is too small where one label has few rows, and 0 if the two are separated.
        """
        bad, good = self.bad.total(0), self.good.total(0)
        if not (bad.shares > 0 and good.shares > 0):
            return None
        bad_below = _share_below(self.bad.shares)
        good_below = _share_below(self.good.shares)
        area = float(np.clip(self.good.shares @ bad_below / good.shares, 0, 1))
        variance = (
            self.good.squares @ np.square(bad_below - area) / good.shares**2
            + self.bad.squares @ np.square(good_below - (1 - area)) / bad.shares**2
        )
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


def _levels(scores: Array) -> tuple[Array, Array]:
    """Return ascending values that include every score, and each score's place among them."""
    least, greatest = scores.min(), scores.max()
    narrow = np.isfinite(least) and greatest - least <= len(scores)
    if narrow and not (scores[:_GLANCE] % 1).any():
        above_least = scores - least
        places = above_least.astype(np.intp)
        if (places == above_least).all():  # points need no sort
            return least + np.arange(greatest - least + 1), places
    levels, places = np.unique(scores, return_inverse=True)
    return levels, places


def _share_below(shares: Array) -> Array:
    """Return, at each score, the share of these people who score less. A tie counts as half."""
    below = np.cumsum(shares)
    total = below[-1]
    below -= shares / 2
    below /= total
    return below
