"""Merging equal rows."""

import numpy as np

from ermopt.instances.arrays import Array
from ermopt.instances.compiled import Kernel


def distinct_rows(matrix: Array) -> tuple[Array, Array]:
    """Number the distinct rows of a float matrix, in order of first appearance. NaN equals NaN.

    Returns
    -------
    first : ndarray
        The first row of each kind.
    kind : ndarray
        Each row's kind.
    """
    matrix = np.ascontiguousarray(matrix, dtype=np.float64)
    return _number_rows.sized(matrix.size * 3)(matrix, matrix.view(np.uint64))


def find_rows(known: Array, wanted: Array) -> Array:
    """Find each wanted row among the known ones; -1 where it is absent."""
    first, kind = distinct_rows(np.concatenate([known, wanted]))
    found = first[kind[len(known) :]]
    return np.where(found < len(known), found, -1)


@Kernel
def _number_rows(matrix: Array, bits: Array) -> tuple[Array, Array]:
    rows, width = matrix.shape
    hashes = np.empty(rows, np.int64)
    for row in range(rows):
        mixed = np.uint64(0)
        for k in range(width):
            word = bits[row, k] if abs(matrix[row, k]) > 0 else np.uint64(0)  # for -0.0 and NaN
            mixed = (mixed ^ word ^ (word >> np.uint64(32))) * np.uint64(0x9E3779B97F4A7C15)
            mixed ^= mixed >> np.uint64(29)
        hashes[row] = mixed >> np.uint64(1)
    size = 4
    while size < 2 * rows:
        size *= 2
    slots = np.full(size, -1, np.int32)
    first, kind = np.empty(rows, np.int64), np.empty(rows, np.int64)
    kinds = 0
    for row in range(rows):
        slot = hashes[row] & (size - 1)
        while slots[slot] >= 0:
            other = slots[slot]
            if hashes[other] == hashes[row]:
                k = 0
                while k < width and (
                    matrix[other, k] == matrix[row, k]
                    or (np.isnan(matrix[other, k]) and np.isnan(matrix[row, k]))
                ):
                    k += 1
                if k == width:
                    break
            slot = (slot + 1) & (size - 1)
        if slots[slot] >= 0:
            kind[row] = kind[slots[slot]]
        else:
            slots[slot] = first[kinds] = row
            kind[row] = kinds
            kinds += 1
    return first[:kinds], kind
