"""Small array routines that several modules share."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

type Array = NDArray[Any]
type Sparse = Any  # a scipy.sparse.csr_array, for which SciPy ships no types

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
