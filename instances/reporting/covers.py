"""The covering relation of points under dominance: the fewest pairs that imply all the rest."""

import numpy as np

from ermopt.instances.arrays import Array
from ermopt.instances.errors import TooLargeError

MAX_POINTS = 50_000  # each keeps one bit for every point before it
_BLOCK = 32


def covering_pairs(points: Array, cure: str, most: int) -> tuple[Array, Array]:
    """List the pairs (lower, upper) of distinct points that have no point between them."""
    if len(points) > MAX_POINTS:
        raise TooLargeError(
            f"Ordering {len(points):,} distinct rows is over the limit of {MAX_POINTS:,}; {cure}."
        )
    descending = np.lexsort(points.T)[::-1]
    axes = np.array(
        [np.unique(axis, return_inverse=True)[1] for axis in points[descending].T], np.uint16
    )
    at_or_above: list[int] = []
    uppers: list[int] = []
    counts = []
    for k in range(len(points)):
        if not k % _BLOCK:
            marks = np.ones((min(_BLOCK, len(points) - k), min(k + _BLOCK, len(points))), bool)
            for axis in axes:
                marks &= axis[: k + _BLOCK] >= axis[k : k + _BLOCK, None]
            packed = np.packbits(marks, axis=1, bitorder="little")
        # No later point is at or above this one.
        left = int.from_bytes(packed[k % _BLOCK].tobytes(), "little") ^ 1 << k
        found = []
        at_or_above.append(left | 1 << k)
        while left:  # the last that is left has none of the others below it
            found.append(left.bit_length() - 1)
            left ^= left & at_or_above[found[-1]]
        uppers += found
        counts.append(len(found))
        if len(uppers) > most:
            raise TooLargeError(f"Ordering these rows takes over {most:,} pairs; {cure}.")
    return np.repeat(descending, counts), descending[uppers]
