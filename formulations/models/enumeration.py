"""Trying every set of points, for problems that are tiny."""

from typing import Any, NamedTuple

import numpy as np

from ermopt.formulations.classifiers.classifier import Classifier
from ermopt.instances.arrays import Array
from ermopt.instances.errors import TooLargeError

MAX_POINTS = 62
MAX_SETS = 2**20


class Best(NamedTuple):
    """A class's least weighted error, and a classifier that has it."""

    errors: float
    classifier: Classifier


def refuse_to_enumerate(points: Any, sets: int = 0) -> None:
    """Refuse a problem that is not tiny."""
    if points > MAX_POINTS or sets > MAX_SETS:
        raise TooLargeError(
            f"enumerate takes up to {MAX_POINTS} distinct rows and {MAX_SETS:,} sets of them, and "
            f"this problem's {points:,} rows are too many; use the auto solver."
        )


class Unions:
    """Every union of some sets of points, which are the rows of a boolean matrix."""

    def __init__(self, sets: Array, relevant: Array) -> None:
        self._points = np.flatnonzero(relevant)
        refuse_to_enumerate(len(self._points))
        self._masks = sets[:, self._points].astype(np.int64) @ (1 << np.arange(len(self._points)))
        self._unions = np.zeros(1, np.int64)
        for mask in np.unique(self._masks):
            self._unions = np.union1d(self._unions, self._unions | mask)
            refuse_to_enumerate(len(self._points), len(self._unions))

    def sums(self, values: Array) -> Array:
        """Add up the points' values in each union. A union comes after its subsets."""
        terms = ((self._unions >> bit & 1) * values[p] for bit, p in enumerate(self._points))
        return sum(terms, 0 * self._unions)

    def parts(self, union: Any) -> Array:
        """Mark the sets that make up one union."""
        return np.asarray(self._masks & ~self._unions[union] == 0)
