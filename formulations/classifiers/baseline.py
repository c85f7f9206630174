"""How the sample was spread when a rule was fitted, as shares of a few wide bins."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ermopt.formulations.stored.schema import FLAG, REAL, REALS, many, record, require, stored
from ermopt.instances.arrays import Array
from ermopt.instances.compiled.kernels import in_slices
from ermopt.instances.reporting.encoding import Encoding
from ermopt.instances.reporting.features import Feature
from ermopt.instances.sample import Sample

_MOST_RANGES = 10
_MOST_LEVELS = 20
_MOST_EDGES = 1000
_PEOPLE_IN_A_RANGE = 30
_LEAST_IN_A_LEVEL = 5  # a rarer category would point to the people who have it
_ENOUGH_ROWS = 100_000  # to place the edges
_ROWS_IN_CACHE = 4096


@stored("bins", edges=REALS, by_level=FLAG, shares=REALS)
@dataclass(frozen=True, eq=False)
class Bins:
    """Ranges or categories of one column, and the share of the sample in each.

    Attributes
    ----------
    edges : ndarray
        A value at or above k edges is in bin k.
    by_level : bool
        If so, the edges are categories instead, and one more bin holds all the others.
    shares : ndarray
        The last is that of blanks.
    """

    edges: Array
    by_level: bool
    shares: Array

    def __post_init__(self) -> None:
        require(len(self.shares) == len(self.edges) + 2, "it has not one share a bin")
        require(len(self.edges) <= _MOST_EDGES, "it has too many bins")
        require((np.diff(self.edges) > 0).all(), "its edges are not in order")
        require(
            self.shares.min() >= 0 and abs(self.shares.sum() - 1) < 1e-9,
            "its shares are no distribution",
        )

    @classmethod
    def of(
        cls, values: Array, sample: Sample, by_level: bool = False, codes: Sequence[float] = ()
    ) -> Bins:
        """Choose bins for one value a row, and measure them. Each special code has its own."""
        rows = np.flatnonzero(~np.isnan(values) & (sample.weights > 0))
        if len(rows) > _ENOUGH_ROWS:
            rows = np.random.default_rng(0).choice(rows, _ENOUGH_ROWS, replace=False)
        distinct, which = np.unique(values[rows], return_inverse=True)
        weights = np.bincount(which, sample.weights[rows], len(distinct))
        people = np.bincount(which, sample.people[rows], len(distinct))
        if by_level:
            commonest = np.argsort(-weights, kind="stable")[:_MOST_LEVELS]
            edges = np.sort(distinct[commonest[people[commonest] >= _LEAST_IN_A_LEVEL]])
        else:
            count = min(int(people.sum()) // _PEOPLE_IN_A_RANGE, _MOST_RANGES)
            amounts = ~np.isin(distinct, codes)
            even = _even_edges(distinct[amounts], weights[amounts], count)
            edges = np.unique([*even, *codes, *np.nextafter(codes, np.inf)])
        return cls(edges, by_level, _shares(edges, by_level, values, sample.weights))

    def tally(self, values: Array, weights: Array | None) -> Array:
        """Return the share of other rows in each bin. Without `weights`, each counts once."""
        return _shares(self.edges, self.by_level, values, weights)


@stored("baseline", people=REAL, score=record(Bins), columns=many(record(Bins)))
@dataclass(frozen=True, eq=False)
class Baseline:
    """The spread of the score and of each column, which drift is measured from.

    Attributes
    ----------
    people : float
        The sample's effective size.
    """

    people: float
    score: Bins
    columns: tuple[Bins, ...]

    def __post_init__(self) -> None:
        require(self.people > 0, "it is of nobody")

    @classmethod
    def of(cls, sample: Sample, encoding: Encoding, scores: Array) -> Baseline:
        """Measure a sample's rows as they are given, and their scores."""
        pairs = zip(encoding.features, encoding.columns(sample.X), strict=True)
        columns = [
            Bins.of(values, sample, _is_unordered(feature), feature.move.special or ())
            for feature, values in pairs
        ]
        return cls(sample.effective_size, Bins.of(scores, sample), tuple(columns))


def _is_unordered(feature: Feature) -> bool:
    return feature.levels is not None or feature.categorical or feature.categories is not None


def _even_edges(distinct: Array, weights: Array, count: int) -> Array:
    """Cut between the distinct values, as near as ties allow to `count` equal parts."""
    if len(distinct) < 2 or count < 2:
        return np.empty(0)
    below = np.cumsum(weights)[:-1] / weights.sum()
    targets = np.arange(1, count) / count
    gaps = np.unique([np.abs(below - target).argmin() for target in targets])
    return np.unique(distinct[gaps] / 2 + distinct[gaps + 1] / 2)  # halfway is nobody's value


def _shares(edges: Array, by_level: bool, values: Array, weights: Array | None) -> Array:
    """With so few bins, a comparison for each is quicker than a search."""
    marks = np.equal if by_level else np.less

    def sums(rows: slice) -> list[float]:
        part = values[rows]
        masks = [marks(part, edge) for edge in edges]
        blank = np.isnan(part)
        masks += [~blank, blank]
        if weights is None:
            return [float(np.count_nonzero(mask)) for mask in masks]
        return list(np.array(masks) @ np.ascontiguousarray(weights[rows]))

    *marked, present, blank = np.sum(in_slices(sums, len(values), _ROWS_IN_CACHE), axis=0)
    below = np.cumsum(marked) if by_level else marked
    shares = np.append(np.diff([0, *below, present]), blank) / (present + blank)
    return np.where(shares > 1e-12, shares, 0.0)  # an empty bin can be left with rounding
