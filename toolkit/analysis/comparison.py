"""One rule against another, on the same rows."""

from dataclasses import dataclass

import numpy as np

from ermopt.analysis.estimates import Estimate, mean_difference, share
from ermopt.formulations.problems.intervals import Approvals
from ermopt.formulations.problems.problem import Problem
from ermopt.instances.arrays import Array
from ermopt.instances.sample import Sample


@dataclass(frozen=True, eq=False)
class Swap:
    """The people whom one rule approves, and the other refuses.

    Attributes
    ----------
    rows : ndarray
        Their positions in the sample. Under a mixture, those for whom it may be so.
    people : int
        How many those rows stand for.
    share : Estimate
        Of everyone.
    bad_rate : Estimate or None
        The unfavourable share of them; None if there are none.
    """

    rows: Array
    people: int
    share: Estimate
    bad_rate: Estimate | None


@dataclass(frozen=True, eq=False)
class Comparison:
    """What changes if a rule takes the place of another.

    Attributes
    ----------
    swapped_in, swapped_out : Swap
        Those whom only the rule approves, and those whom only the other does.
    difference, approval_difference : Estimate
        The rule's error and approval rate, less the other's. The intervals pair the two decisions
        on each row, so they are narrower than those of the two figures would suggest.
    """

    swapped_in: Swap
    swapped_out: Swap
    difference: Estimate
    approval_difference: Estimate


def compare(problem: Problem, ours: Array, theirs: Array) -> Comparison:
    """Compare two rules' decisions, or chances of approval, row by row."""
    sample = problem.sample
    stakes = problem.objective.stakes
    change = 1.0 * ours - theirs
    extra_cost = np.where(sample.y, -stakes, stakes) * change
    return Comparison(
        swapped_in=_swap(sample, change.clip(min=0)),
        swapped_out=_swap(sample, (-change).clip(min=0)),
        difference=mean_difference(sample, extra_cost, stakes),
        approval_difference=mean_difference(sample, change, 1.0),
    )


def _swap(sample: Sample, swapped: Array) -> Swap:
    tally = Approvals.of(sample, swapped)
    of_everyone = share(tally.approved.total(), tally.everyone.total())
    assert of_everyone is not None
    bad_rate = share(tally.approved.labelled((False,)).total(0), tally.approved.total())
    rows = np.flatnonzero((swapped > 0) & (sample.weights > 0))
    return Swap(rows, int(sample.people[rows].sum()), of_everyone, bad_rate)
