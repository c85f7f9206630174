"""Small array routines that several modules share."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]

# Whole numbers up to this size are exact in a float, and so are their sums.
EXACT = 2.0**52


def frozen(array: Array) -> Array:
    """Make an array that we own read-only."""
    array.flags.writeable = False
    return array


def mask_of(indices: Array, size: int) -> Array:
    """Return `size` booleans, true at `indices`."""
    mask = np.zeros(size, dtype=bool)
    mask[indices] = True
    return mask


def totals(keys: Array, amounts: Array, size: int) -> Array:
    """Add up `amounts` by key, keeping their type."""
    sums = np.zeros(size, dtype=amounts.dtype)
    np.add.at(sums, keys, amounts)
    return sums


def positions(known: Array, wanted: Array) -> Array:
    """Find each wanted value in the sorted array `known`; -1 where it is absent."""
    if not len(known):
        return np.full(len(wanted), -1)
    at = np.minimum(np.searchsorted(known, wanted), len(known) - 1)
    return np.where(known[at] == wanted, at, -1)


def runs(counts: Array) -> tuple[Array, Array]:
    """Expand counts such as [2, 3] to owners [0, 0, 1, 1, 1] and steps [0, 1, 0, 1, 2]."""
    owners = np.repeat(np.arange(len(counts)), counts)
    return owners, np.arange(len(owners)) - (np.cumsum(counts) - counts)[owners]


def decimal_scale(values: Array, largest: float) -> float | None:
    """Return the least power of ten, up to `largest`, that makes every value whole."""
    for digits in range(16):
        scale = 10.0**digits
        if scale > largest:
            break
        parts = (values[:64], values)  # a few values rule out most scales
        if all(np.array_equal(np.rint(part * scale) / scale, part) for part in parts):
            return scale
    return None
