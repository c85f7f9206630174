"""What one column adds to a score."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from math import inf

import numpy as np

from ermopt.formulations.classifiers.advice import typed
from ermopt.formulations.classifiers.sql import SMALLEST
from ermopt.formulations.stored.schema import FLAG, REAL, REALS, require, stored
from ermopt.instances.arrays import Array, positions
from ermopt.instances.reporting.encoding import Encoding
from ermopt.instances.reporting.features import Feature
from ermopt.instances.tables.columns import plain

_FAR = 1e201


@stored(
    "term", edges=REALS, heights=REALS, blank=REAL, by_level=FLAG, slope=REAL, low=REAL, high=REAL
)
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
    """

    edges: Array
    heights: Array
    blank: float
    by_level: bool = False
    slope: float = 0.0
    low: float = 0.0
    high: float = 0.0

    def __post_init__(self) -> None:
        require(len(self.heights) == len(self.edges) + 1, "it has not one height a range")
        require(
            (np.diff(self.edges) > 0).all() and self.low <= self.high, "its edges are not in order"
        )
        line = abs(self.slope) * max(-self.low, self.high)
        require(np.abs([*self.heights, self.blank, line]).max() <= 1e100, "a number is too large")
        require(not (self.by_level and self.slope), "its categories have a slope")

    def bins(self, values: Array) -> Array:
        """Number each value's range or category. A blank comes after them all."""
        if self.by_level:
            bins = positions(self.edges, values) % len(self.heights)
        else:
            bins = np.searchsorted(self.edges, values, "right")
        bins[np.isnan(values)] = len(self.heights)
        return bins

    def __call__(self, values: Array) -> Array:
        steps: Array = np.append(self.heights, self.blank).take(self.bins(values))
        if not self.slope:
            return steps
        steps += np.where(np.isnan(values), 0, self.slope * np.clip(values, self.low, self.high))
        return steps

    @cached_property
    def corners(self) -> Array:
        """Values between which the term is linear, and no value changes sign; and a blank."""
        edges = np.append(self.edges, [0.0, SMALLEST])
        return np.unique(
            [*edges, *np.nextafter(edges, -inf), self.low, self.high, -_FAR, _FAR, np.nan]
        )

    def descents(self, feature: Feature) -> int:
        """Count the pairs of `corners` in which a value can reach one with a greater term."""
        move, heights = feature.move, self(self.corners)
        if not (move.down or move.up):
            return int(move.blank and self.blank > heights.min())
        if self.by_level or len(self.edges) > 1000:
            return 1
        points = Encoding((feature,)).place(self.corners[:, None])
        return int(((points[:, None] >= points).all(axis=2) & (heights[:, None] < heights)).sum())

    def merged(self) -> Term:
        """Drop the edges at which nothing changes."""
        keep = self.heights[:-1] != (self.heights[-1] if self.by_level else self.heights[1:])
        return replace(self, edges=self.edges[keep], heights=self.heights[np.append(keep, True)])

    def ranges(self, feature: Feature) -> Iterator[tuple[str, float]]:
        """Yield each range or level in words, with its height."""
        if levels := feature.move.order or feature.levels:
            numbers = np.arange(len(levels), dtype=float)
            yield from zip(map(str, levels), self(numbers).tolist(), strict=True)
        elif self.by_level and feature.seen is not None:
            numbers = feature.seen[~np.isnan(feature.seen)]
            yield from zip(map(typed, map(plain, numbers)), self(numbers).tolist(), strict=True)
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
        yield "blank, which is refused" if feature.move.required else "blank", self.blank
