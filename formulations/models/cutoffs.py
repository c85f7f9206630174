"""Every cut-off of a column of scores."""

from dataclasses import dataclass, replace
from functools import cached_property
from math import inf

import numpy as np

from ermopt.formulations.classifiers.classifier import Classifier
from ermopt.formulations.classifiers.constant import Constant
from ermopt.formulations.classifiers.threshold import Threshold
from ermopt.formulations.models.enumeration import Best
from ermopt.formulations.problems.candidates import Candidates
from ermopt.formulations.problems.groups import Groups
from ermopt.formulations.problems.listing import Listing, sums_by_cut
from ermopt.formulations.problems.problem import Problem
from ermopt.instances.arrays import Array, Sparse
from ermopt.instances.compiled.kernels import in_slices
from ermopt.instances.errors import TooLargeError
from ermopt.instances.tables.columns import Column

MAX_GROUP_CUTS = 500_000_000


@dataclass(frozen=True, eq=False)
class Cutoffs:
    """Every cut between a column's distinct scores, from approving everyone to nobody."""

    problem: Problem
    scores: Column

    @cached_property
    def best(self) -> Best:
        """Try every cut."""
        from scipy import sparse

        objective = self.problem.objective
        sums, member = self.listing(self.problem.eligible, sparse.csr_array(objective.gains[None]))
        return Best(objective.refusing.sum() - sums.max(), member(int(sums.argmax())))

    def contains(self, classifier: Classifier) -> bool:
        """Whether a rule is a constant one, or cuts this very column."""
        if type(classifier) is not Threshold:
            return type(classifier) is Constant
        return classifier == _cutting(self.scores, classifier.cutoff)

    def listing(self, eligible: Array, amounts: Sparse) -> Listing:
        """Add up, for each cut, the columns of `amounts` of the rows that it approves."""
        distinct, ranks = np.unique(self.scores.numeric(), return_inverse=True)
        sums = sums_by_cut(amounts, ranks, len(distinct))
        return Listing(sums, lambda k: threshold_at(self.scores, distinct, k))

    def candidates(self) -> Candidates:
        """Measure every cut's error and index."""
        return replace(_all_thresholds(self.problem, self.scores), ranks=self._ranks)

    def _ranks(self) -> Array:
        return np.unique(self.scores.numeric(), return_inverse=True)[1]


def _cutting(column: Column, cutoff: float) -> Threshold:
    return Threshold(column.name, cutoff, column.origin.codes)


def threshold_at(column: Column, ascending: Array, cut: int) -> Classifier:
    """Return the rule that refuses the first `cut` of some scores in rising order."""
    if cut in (0, len(ascending)):
        return Constant(bool(cut == 0))
    below, above = ascending[cut - 1 : cut + 1]
    cutoff = float(max(below / 2 + above / 2, np.nextafter(below, inf)))
    return _cutting(column, cutoff)


def _all_thresholds(problem: Problem, column: Column) -> Candidates:
    """List every cut between distinct scores, from accepting everyone to refusing everyone."""
    sample = problem.sample
    entropy = problem.fair.entropy
    groups = Groups.of(sample) if problem.limits_between_groups else None
    scores = column.numeric()
    y = sample.y
    if sample.unweighted and groups is None:  # sorting each label and merging is far quicker
        scores = np.concatenate([np.sort(scores.compress(rows)) for rows in (~y, y)])
        y = np.arange(len(y)) >= np.count_nonzero(~y)
        order = np.argsort(scores, kind="stable")
    else:
        order = np.argsort(scores)
    ascending = np.empty_like(scores)
    labels = np.empty_like(sample.y)

    def gather(part: slice) -> None:
        ascending[part], labels[part] = scores.take(order[part]), y.take(order[part])

    in_slices(gather, len(order), 2**15)
    cuts = np.flatnonzero(np.concatenate([[True], ascending[1:] != ascending[:-1], [True]]))
    weights = None if sample.unweighted else sample.weights[order]

    def refused(rows: Array) -> Array:
        running = np.zeros(len(rows) + 1, np.int32 if weights is None else float)
        np.cumsum(rows if weights is None else rows * weights, out=running[1:], dtype=running.dtype)
        return running

    positives = refused(labels)
    negatives = None if weights is None else refused(~labels)
    all_negatives = len(order) - positives[-1] if negatives is None else negatives[-1]
    errors = np.empty(len(cuts))
    indices = np.empty(len(cuts))

    def measure(part: slice) -> None:
        missed = positives.take(cuts[part])
        kept_out = cuts[part] - missed if negatives is None else negatives.take(cuts[part])
        p = (all_negatives - kept_out) / sample.total
        q = missed / sample.total
        errors[part], indices[part] = problem.error_and_index(p, q)

    in_slices(measure, len(cuts), 2**12 if len(cuts) > 2**17 else 2**17)

    def member(k: int) -> Classifier:
        return threshold_at(column, ascending, cuts[k])

    if groups is None:
        return Candidates(errors, [indices], member)
    if len(groups.names) * len(order) > MAX_GROUP_CUTS:
        raise TooLargeError(
            f"{len(groups.names):,} groups times {len(order):,} rows is over the limit of "
            f"{MAX_GROUP_CUTS:,} for between_gamma; merge some groups."
        )
    in_order = groups.group[order]
    kept = (refused(in_order == g)[cuts] / sample.total for g in range(len(groups.names)))
    overall = 1 - refused(in_order >= 0)[cuts] / sample.total
    between = groups.between((k[-1] - k for k in kept), overall, entropy)
    return Candidates(errors, [indices, between], member)
