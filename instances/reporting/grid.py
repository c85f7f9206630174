"""A 16-bit sketch of coordinates that keeps their order, and a curve that keeps points close."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from ermopt.instances.arrays import Array
from ermopt.instances.compiled.kernels import Kernel, in_slices

_KNOTS = 256
_BATCH = 64
_SAMPLED = np.arange(4 * _KNOTS) * 0.6180339887498949 % 1  # shares of the rows: even, aperiodic
_QUANTILES = np.linspace(0, len(_SAMPLED) - 1, _KNOTS).astype(int)


@dataclass(frozen=True, eq=False)
class Grid:
    """Quantiles of each axis. If ``x <= y`` then ``codes(x) <= codes(y)``."""

    knots: Array
    slopes: Array
    middles: Array

    @classmethod
    def fit(cls, points: Array) -> Grid:
        """Take the quantiles of a sample of the points, of which there must be some."""
        sample = points.take((_SAMPLED * len(points)).astype(np.intp), 0).T.copy()
        sample.sort()
        knots = sample.take(_QUANTILES, 1)
        # Otherwise the outermost points would share a code with every query beyond them.
        _widen.sized(points.size * 2)(knots, points)
        slopes = 254 / np.maximum(np.diff(knots, append=knots[:, -1:]), 1e-300)
        # A common value sits in the middle of its quantiles, so that a top bit splits it off.
        first = np.array([np.searchsorted(axis, axis) for axis in knots])
        return cls(knots, slopes, np.maximum((first + np.arange(_KNOTS)) * 128, 1))

    def codes(self, points: Array) -> Array:
        """Sketch points."""
        codes = np.empty(points.shape, np.int16)
        sketch = _sketch.sized(points.size * 20)
        grid = self.knots, self.slopes, self.middles
        in_slices(lambda part: sketch(*grid, points[part], codes[part]), len(points))
        return codes


def curve_order(codes: Array, fixed: int) -> Array:
    """Sort points along a Z-curve, first by the `fixed` leading pairs of opposite axes."""
    index_bits = max(len(codes) - 1, 1).bit_length()
    spread = _spread_bits(codes.shape[1], fixed, index_bits)
    keys = _interleave.sized(codes.size * 3)(codes, spread)
    keys.sort()
    keys &= (1 << index_bits) - 1
    return keys


@cache
def _spread_bits(axes: int, fixed: int, index_bits: int) -> Array:
    """For each axis, each of its two bytes and each value: where its bits go in the key."""
    turns = [(2 * k, bit) for bit in range(min(16, 24 // max(fixed, 1))) for k in range(fixed)]
    turns += [(axis, bit) for bit in range(16) for axis in range(2 * fixed, axes)]
    spread = np.zeros((axes, 2, 256), np.int64)
    for place, (axis, bit) in zip(range(62, index_bits - 1, -1), turns, strict=False):
        spread[axis, bit // 8] |= (np.arange(256) >> (7 - bit % 8) & 1) << place
    return spread


@Kernel
def _widen(knots: Array, points: Array) -> None:
    for row in range(len(points)):
        for axis in range(points.shape[1]):
            if points[row, axis] < knots[axis, 0]:
                knots[axis, 0] = points[row, axis]
            elif points[row, axis] > knots[axis, _KNOTS - 1]:
                knots[axis, _KNOTS - 1] = points[row, axis]


@Kernel
def _sketch(knots: Array, slopes: Array, middles: Array, points: Array, codes: Array) -> None:
    values = np.empty(_BATCH)
    places = np.empty(_BATCH, np.uint64)
    for start in range(0, len(points), _BATCH):
        count = min(_BATCH, len(points) - start)
        for axis in range(points.shape[1]):
            own = knots[axis]
            for k in range(count):
                values[k] = points[start + k, axis]
                places[k] = 0
            for depth in range(8):  # many bisections in step, so that none waits for its last load
                step = np.uint64(128 >> depth)
                for k in range(count):
                    places[k] += step * np.uint64(own[places[k] + step] <= values[k])
            for k in range(count):
                knot = places[k]
                past = values[k] - own[knot]
                between = 256 * int(knot) + 1 + int(min(max(past, 0.0) * slopes[axis, knot], 254.0))
                code = (past > 0) * between + (past == 0) * middles[axis, knot]
                codes[start + k, axis] = code - 32768


@Kernel
def _interleave(codes: Array, spread: Array) -> Array:
    keys = np.empty(len(codes), np.int64)
    for row in range(len(codes)):
        key = row
        for axis in range(codes.shape[1]):
            code = np.uint16(int(codes[row, axis]) + 32768)
            key |= spread[axis, 0, code >> np.uint16(8)] | spread[axis, 1, code & np.uint16(255)]
        keys[row] = key
    return keys
