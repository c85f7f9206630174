"""Rows with a value, in a fixed column, that the sample did not have.

Such a row is approved only if it would be with every value that the sample had.
"""

from collections.abc import Callable, Iterator, Mapping
from math import prod

import numpy as np

from ermopt.instances.arrays import Array
from ermopt.instances.errors import TooLargeError
from ermopt.instances.reporting.encoding import Encoding
from ermopt.instances.tables.rows import distinct_rows

MAX_TRIALS = 100_000_000
_BATCH = 2**18


def by_unseen_columns(
    encoding: Encoding, values: Array
) -> Iterator[tuple[Array, dict[int, Array]]]:
    """Yield the rows that are unseen in the same columns, and those columns' seen values."""
    unseen = encoding.unseen(values)
    rows = np.flatnonzero(unseen.any(axis=1))
    first, kind = distinct_rows(unseen[rows])
    for k, row in enumerate(rows[first]):
        columns = np.flatnonzero(unseen[row]).tolist()
        yield rows[kind == k], {c: np.asarray(encoding.features[c].seen) for c in columns}


def least_over(
    function: Callable[[Array], Array], values: Array, seen: Mapping[int, Array]
) -> Array:
    """Minimise a function that is never negative, for each row, over all combinations of `seen`."""
    columns = list(seen)
    values = values.copy()
    values[:, columns] = 0
    first, kind = distinct_rows(values)
    values = values[first]
    least = np.full(len(first), np.inf)
    # Shuffled, and in growing batches, so that a refusal is met early.
    choices = [np.random.default_rng(0).permutation(each) for each in seen.values()]
    done = 0
    count = prod(map(len, choices))
    tried = 0
    while done < count and len(open_ := np.flatnonzero(least > 0)):
        steps = np.arange(done, min(count, done + 1 + min(done, _BATCH // len(open_))))
        done = done + len(steps)
        tried = tried + len(steps) * len(open_)
        if tried > MAX_TRIALS or (count > MAX_TRIALS and done > _BATCH):
            raise TooLargeError(
                f"{len(open_):,} rows have values in fixed columns that the sample did not, and "
                f"trying all {count:,} that it had would pass the limit of {MAX_TRIALS:,} trials; "
                "correct those cells."
            )
        trials = np.repeat(values[open_], len(steps), axis=0)
        for column, choice in zip(columns, choices, strict=True):
            steps, at = np.divmod(steps, len(choice))
            trials[:, column] = np.tile(choice[at], len(open_))
        least[open_] = np.minimum(
            least[open_], function(trials).reshape(len(open_), -1).min(axis=1)
        )
    return least[kind]
