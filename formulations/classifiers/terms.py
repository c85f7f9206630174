"""What one column adds to a score."""

from collections.abc import Iterator, Sized
from dataclasses import dataclass, fields, replace
from functools import cached_property
from math import inf
from typing import Any

import numpy as np

from ermopt.formulations.classifiers.advice import typed
from ermopt.formulations.classifiers.sql import SMALLEST
from ermopt.formulations.stored.schema import (
    FLAG,
    REAL,
    REALS,
    WHOLE,
    added,
    many,
    optional,
    require,
    stored,
)
from ermopt.instances.arrays import Array, positions
from ermopt.instances.reporting.encoding import Encoding
from ermopt.instances.reporting.features import Feature
from ermopt.instances.sample import Sample
from ermopt.instances.tables.columns import plain

_FAR = 1e201
_LEAST_FOR_A_RATE = 5  # the bad rate of fewer people would tell of their own labels
_KEYS = {
    "edges": REALS,
    "heights": REALS,
    "blank": REAL,
    "by_level": FLAG,
    "slope": REAL,
    "low": REAL,
    "high": REAL,
    "codes": added(REALS),
    "code_heights": added(REALS),
    "people": added(many(WHOLE)),
    "bad_rates": added(many(optional(REAL))),
}


@stored("term", **_KEYS)
@dataclass(frozen=True, eq=False)
class Term:
    r"""A step function of a value, and a line: :math:`h_{\text{bin}(v)} + s \, \text{clip}(v)`.

    Attributes
    ----------
    edges, heights : ndarray
        A value at or above k edges has height k.
    blank : float
        The whole term for a blank.
    by_level : bool
        If so, the edges are categories instead, each with its height, and the last is for others.
    slope, low, high : float
        The line's slope, and the range that values are clipped to for it.
    codes, code_heights : ndarray, optional
        The column's special codes, and the whole term for each.
    people, bad_rates : tuple, optional
        For each of `ranges`, how many of the sample's people it held, and their unfavourable share.
    """

    edges: Array
    heights: Array
    blank: float
    by_level: bool = False
    slope: float = 0.0
    low: float = 0.0
    high: float = 0.0
    codes: Array | None = None
    code_heights: Array | None = None
    people: tuple[int, ...] | None = None
    bad_rates: tuple[float | None, ...] | None = None

    def __post_init__(self) -> None:
        require(len(self.heights) == len(self.edges) + 1, "it has not one height a range")
        require(
            (np.diff(self.edges) > 0).all() and self.low <= self.high, "its edges are not in order"
        )
        line = abs(self.slope) * max(-self.low, self.high)
        require(_length(self.codes) == _length(self.code_heights), "it has not one height a code")
        require(_length(self.people) == _length(self.bad_rates), "it has not one rate a count")
        require(np.abs([*self.levels, line]).max() <= 1e100, "a number is too large")
        require(not (self.by_level and self.slope), "its categories have a slope")

    @property
    def special(self) -> dict[float, float]:
        """The height of each special code."""
        if self.codes is None or self.code_heights is None:
            return {}
        return dict(zip(self.codes.tolist(), self.code_heights.tolist(), strict=True))

    @property
    def levels(self) -> Array:
        """The height of each of the `bins`."""
        codes = () if self.code_heights is None else self.code_heights
        return np.concatenate([self.heights, [self.blank], codes])

    def with_levels(self, levels: Array) -> Term:
        """Return the same with another height for each of the `bins`."""
        heights, (blank,), codes = np.split(1.0 * levels, len(self.heights) + np.arange(2))
        code_heights = None if self.codes is None else codes
        return replace(self, heights=heights, blank=float(blank), code_heights=code_heights)

    def bins(self, values: Array) -> Array:
        """Number each value's range or category. After them come a blank, and each special code."""
        if self.by_level:
            bins = positions(self.edges, values) % len(self.heights)
        else:
            bins = np.searchsorted(self.edges, values, "right")
        bins[np.isnan(values)] = len(self.heights)
        for place, code in enumerate(self.special, len(self.heights) + 1):
            bins[values == code] = place
        return bins

    def __call__(self, values: Array) -> Array:
        if self.is_straight and self.slope and self.codes is None:  # which needs no search
            line = self.slope * np.clip(values, *self.span)
            return np.where(np.isnan(values), self.blank, self.heights[0] + line)
        bins = self.bins(values)
        steps: Array = self.levels.take(bins)
        if self.slope:
            line = self.slope * np.clip(values, *self.span)
            steps += np.where(bins < len(self.heights), line, 0)
        return steps

    @property
    def span(self) -> tuple[float, float]:
        """The range that values are clipped to for the line."""
        return self.low, self.high

    @property
    def is_straight(self) -> bool:
        """Whether it is flat, or just its slope times each value in its `span`."""
        if len(self.edges) or self.by_level:
            return False
        return not (self.slope and self.heights[0])

    def clipped(self) -> Term:
        """Return the same with its line clipped at `low` and `high`."""
        return Term(**_fields_of(self))

    @property
    def ordinary(self) -> Term:
        """The same without its special codes."""
        return self if self.codes is None else replace(self, codes=None, code_heights=None)

    @cached_property
    def corners(self) -> Array:
        """Values between which the term is linear, and no value changes sign; and a blank."""
        codes = np.array(list(self.special))
        edges = np.concatenate([self.edges, [0.0, SMALLEST], codes, np.nextafter(codes, inf)])
        return np.unique(
            [*edges, *np.nextafter(edges, -inf), self.low, self.high, -_FAR, _FAR, np.nan]
        )

    def descents(self, feature: Feature) -> int:
        """Count the pairs of `corners` in which a value can reach one with a greater term."""
        move = feature.move
        heights = self(self.corners)
        if self.codes is not None and tuple(self.special) != move.special:
            return 1
        if not (move.down or move.up):
            return int(move.blank and self.blank > heights.min())
        if self.by_level or len(self.edges) > 1000 or (move.special and self.codes is None):
            return 1
        points = Encoding((feature,)).place(self.corners[:, None])
        return int(((points[:, None] >= points).all(axis=2) & (heights[:, None] < heights)).sum())

    def merged(self) -> Term:
        """Drop the edges at which nothing changes."""
        keep = self.heights[:-1] != (self.heights[-1] if self.by_level else self.heights[1:])
        return replace(self, edges=self.edges[keep], heights=self.heights[np.append(keep, True)])

    def tallied(self, feature: Feature, values: Array, sample: Sample) -> Term:
        """Return the same with the count and the bad rate of each of its `ranges`."""
        size = len(list(self.ranges(feature)))
        listed = self._listed(feature)
        bins = self.bins(values)
        rows = bins if listed is None else positions(listed, values) % (len(listed) + 1)
        past = bins - len(self.heights)  # 0 for a blank, and more for a code
        rows = np.select(
            [past == 0, past > 0], [size - 1, size - 2 - len(self.special) + past], rows
        )
        people = np.bincount(rows, sample.people, size).astype(np.int64).tolist()
        weights = np.bincount(rows, sample.weights, size).tolist()
        bad = np.bincount(rows, sample.weights * ~sample.y, size).tolist()
        rates = (
            bad[k] / weights[k] if people[k] >= _LEAST_FOR_A_RATE else None for k in range(size)
        )
        return replace(self, people=tuple(people), bad_rates=tuple(rates))

    def _listed(self, feature: Feature) -> Array | None:
        """Return the values that a points table names one by one; None if it gives ranges."""
        if levels := feature.move.order or feature.levels:
            return np.arange(len(levels), dtype=float)
        if self.by_level and feature.seen is not None:
            return np.asarray(feature.seen[~np.isnan(feature.seen)])
        return None

    def ranges(self, feature: Feature) -> Iterator[tuple[str, float]]:
        """Yield each range, level or code in words, with its height."""
        if (listed := self._listed(feature)) is not None:
            names = feature.move.order or feature.levels or map(plain, listed)
            yield from zip(map(typed, names), self(listed).tolist(), strict=True)
        else:
            shown = feature.column(self.edges)
            ends = [
                None,
                *("0" if e == SMALLEST else typed(shown[k]) for k, e in enumerate(self.edges)),
                None,
            ]
            closed = [False, *(self.edges == SMALLEST), False]
            for k, height in enumerate(self.heights.tolist()):
                start = ends[k] and f"{ends[k]} {'<' if closed[k] else '<='} "
                stop = ends[k + 1] and f" {'<=' if closed[k + 1] else '<'} {ends[k + 1]}"
                if start and not stop:
                    yield f"x {'>' if closed[k] else '>='} {ends[k]}", height
                else:
                    yield f"{start or ''}x{stop}" if stop else "any value", height
        if self.by_level:
            yield "any other", float(self.heights[-1])
        for code, height in self.special.items():
            yield f"code {typed(plain(code))}", height
        yield "blank, which is refused" if feature.move.required else "blank", self.blank


@stored("line", **_KEYS)
@dataclass(frozen=True, eq=False)
class Line(Term):
    """A term whose line goes on past the sample's `low` and `high`, as people's reports do."""

    def __post_init__(self) -> None:
        super().__post_init__()
        require(self.is_straight and 0 < abs(self.slope) <= 1e100, "it is no line")

    @classmethod
    def through(cls, term: Term) -> Line:
        """Extend a term's line."""
        return cls(**_fields_of(term))

    @property
    def span(self) -> tuple[float, float]:
        return -inf, inf

    @cached_property
    def corners(self) -> Array:
        """The ends of the sample's range, and a blank."""
        return np.array([self.low, self.high, np.nan])


def _fields_of(term: Term) -> dict[str, Any]:
    return {each.name: vars(term)[each.name] for each in fields(term)}


def _length(values: Sized | None) -> int | None:
    return None if values is None else len(values)
