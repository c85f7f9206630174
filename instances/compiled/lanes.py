"""Operations on 32 lanes, as the interpreter runs them. simd.py has their compiled form."""

import numpy as np

from ermopt.instances.arrays import Array

LANES = 32


def lanes_at_most(boxes: Array, node: int, query: Array, row: int) -> int:
    """Set bit k if ``boxes[node, :, k] <= query[row]`` on every axis."""
    fits = (boxes[node] <= query[row, :, None]).all(axis=0)
    return int.from_bytes(np.packbits(fits, bitorder="little").tobytes(), "little")


def lowest_bit(mask: int | np.int64) -> int:
    """Return the position of the lowest bit that is set."""
    return int(mask & -mask).bit_length() - 1


def least_lane(boxes: Array, node: int, axis: int) -> int:
    """Return the least of ``boxes[node, axis]``."""
    return int(boxes[node, axis].min())
