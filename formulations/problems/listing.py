"""Every rule of a small class, with what each adds up to over the rows that it approves."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from ermopt.formulations.classifiers.classifier import Classifier
from ermopt.formulations.programs.plain import selecting
from ermopt.instances.arrays import Array, Sparse
from ermopt.instances.errors import TooLargeError

MAX_SUMS = 100_000_000


class Listing(NamedTuple):
    """A column of sums for each rule, and the way to make the rule from its place."""

    sums: Array
    member: Callable[[int], Classifier]

    @classmethod
    def of(
        cls, rules: Sequence[Classifier], outcomes: Callable[[Classifier], Array], amounts: Sparse
    ) -> Listing:
        """Run each rule, and add up the columns of `amounts` of the rows that it approves."""
        sums = [amounts @ (1.0 * outcomes(rule)) for rule in rules]
        return cls(np.transpose(sums), rules.__getitem__)


def refuse_if_many(sums: int, cure: str) -> None:
    """Refuse a list before it is made."""
    if sums > MAX_SUMS:
        raise TooLargeError(
            f"Listing this class takes {sums:,} sums, over the limit of {MAX_SUMS:,}; {cure}."
        )


def sums_by_cut(amounts: Sparse, ranks: Array, count: int) -> Array:
    """For k from 0 to `count`, add up the columns of `amounts` whose rank is k or more."""
    refuse_if_many(count * amounts.shape[0], "round the scores, or merge some groups")
    by_rank = (amounts @ selecting(ranks, ranks >= 0, count + 1)).toarray()
    return np.asarray(np.cumsum(by_rank[:, ::-1], axis=1)[:, ::-1])
