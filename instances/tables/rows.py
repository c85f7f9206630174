"""Telling equal rows of a float matrix apart, by hashing. NaN equals NaN, and -0.0 equals 0.0."""

from collections.abc import Iterator
from contextlib import contextmanager
from math import inf
from threading import Thread

import numpy as np

from ermopt.instances.arrays import Array
from ermopt.instances.compiled.kernels import Kernel, helper, in_slices


class RowSet:
    """The rows of a matrix.

    Attributes
    ----------
    twins : ndarray
        For each row, the first row equal to it.
    """

    def __init__(self, matrix: Array) -> None:
        self._matrix = np.ascontiguousarray(matrix, dtype=np.float64)
        self._slots = np.full(2 << len(matrix).bit_length(), -1, np.int32)
        self.twins = np.empty(len(matrix), np.int64)
        _look_up.sized(3 * matrix.size)(
            self._matrix, self._slots, *_both(self._matrix), self.twins, True
        )

    def find(self, wanted: Array) -> Array:
        """Return the first row equal to each wanted one; -1 where there is none."""
        wanted, found = (
            np.ascontiguousarray(wanted, dtype=np.float64),
            np.empty(len(wanted), np.int64),
        )
        look_up = _look_up.sized(3 * wanted.size)
        in_slices(
            lambda part: look_up(
                self._matrix, self._slots, *_both(wanted[part]), found[part], False
            ),
            len(wanted),
            8192,
        )
        return found


def distinct_rows(matrix: Array) -> tuple[Array, Array]:
    """Return the first row of each kind, in order, and each row's kind."""
    twins = RowSet(matrix).twins
    is_first = twins == np.arange(len(twins))
    first = np.flatnonzero(is_first)
    return first, twins if len(first) == len(twins) else (np.cumsum(is_first) - 1).take(twins)


def find_rows(known: Array, wanted: Array) -> Array:
    """Find each wanted row among the known ones; -1 where it is absent."""
    return RowSet(known).find(wanted)


@contextmanager
def loading_ahead() -> Iterator[None]:
    """Load numba on another thread while a large table is read.

    It is waited for at the end, since two threads that import SciPy at once can deadlock.
    """

    def load() -> None:
        _look_up.sized(inf)
        distinct_rows(np.zeros((1, 1)))

    thread = Thread(target=load)
    thread.start()
    yield
    thread.join()


def _both(matrix: Array) -> tuple[Array, Array]:
    return matrix, matrix.view(np.uint64)


@helper
def _equal(matrix: Array, row: int, others: Array, other: int) -> bool:
    for k in range(matrix.shape[1]):
        left = matrix[row, k]
        right = others[other, k]
        if left != right and not (np.isnan(left) and np.isnan(right)):
            return False
    return True


@Kernel
def _look_up(
    known: Array, slots: Array, wanted: Array, bits: Array, found: Array, insert: bool
) -> None:
    for row in range(len(wanted)):  # a pass of its own, so that the next can overlap cache misses
        mixed = np.uint64(0)
        for k in range(wanted.shape[1]):
            word = bits[row, k] if abs(wanted[row, k]) > 0 else np.uint64(np.isnan(wanted[row, k]))
            mixed = (mixed ^ word ^ (word >> np.uint64(32))) * np.uint64(0x9E3779B97F4A7C15)
            mixed ^= mixed >> np.uint64(29)
        found[row] = mixed >> np.uint64(24) & np.uint64(len(slots) - 1)
    for row in range(len(wanted)):
        slot = found[row]
        while slots[slot] >= 0 and not _equal(known, slots[slot], wanted, row):
            slot = (slot + 1) & (len(slots) - 1)
        if insert and slots[slot] < 0:
            slots[slot] = row
        found[row] = slots[slot]
