"""The covering relation of points under dominance: the fewest pairs that imply all the rest."""

import numpy as np

from ermopt.instances.arrays import Array
from ermopt.instances.errors import TooLargeError

MAX_POINTS = 50_000  # each keeps one bit for every point before it


def covering_pairs(points: Array, cure: str, most: int) -> tuple[Array, Array]:
    """List the pairs (lower, upper) of distinct points that have no point between them."""
    if len(points) > MAX_POINTS:
        raise TooLargeError(
            f"Ordering {len(points):,} distinct rows is over the limit of {MAX_POINTS:,}; {cure}."
        )
    descending = np.lexsort(points.T)[::-1]
    axes = np.ascontiguousarray(points[descending].T)
    at_or_above: list[int] = []
    uppers: list[Array] = []
    count = 0
    for k in range(len(points)):
        marks = np.packbits((axes[:, :k] >= axes[:, k, None]).all(axis=0), bitorder="little")
        left, found = int.from_bytes(marks.tobytes(), "little"), []
        at_or_above.append(left | 1 << k)
        while left:  # the last that is left has none of the others below it
            found.append(left.bit_length() - 1)
            left ^= left & at_or_above[found[-1]]
        uppers.append(descending[found])
        if (count := count + len(found)) > most:
            raise TooLargeError(f"Ordering these rows takes over {most:,} pairs; {cure}.")
    return np.repeat(descending, list(map(len, uppers))), np.concatenate(uppers)
