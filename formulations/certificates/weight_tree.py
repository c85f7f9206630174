"""The bound on scorecards from fixing one weight at a time.

People who are alike in the columns still open will all have the same amount added to their score.
So no scorecard does better than giving each such group a cut-off of its own.
"""

from dataclasses import dataclass
from itertools import islice, product

import numpy as np

from ermopt.formulations.evidence import Certificate, Check, Finding, Work
from ermopt.formulations.models.scorecard_class import ScorecardClass
from ermopt.formulations.problems.kinds import Kind
from ermopt.formulations.problems.problem import Problem
from ermopt.formulations.stored.schema import WHOLE, WHOLES, stored
from ermopt.instances.arrays import Array
from ermopt.instances.compiled.kernels import CORES, Kernel, in_parallel

_QUOTA = 30_000_000  # steps between chances to stop by Ctrl-C
_REFUTED = 1
_EXHAUSTED = 0
_PAUSED = -1
_BINS_PER_SCORE, _SPARE_BINS = 16, 64  # scores denser than this are counted, and not sorted


@stored("weight_tree", order=WHOLES, errors=WHOLE)
@dataclass(frozen=True, eq=False)
class WeightTree(Certificate):
    """Says that every scorecard errs by at least `errors`, in the weights' whole units.

    The tree is not stored. The checker fixes the weights in `order`, and goes deeper wherever the
    bound is still below the claim. A scorecard that is below it refutes the claim.
    """

    order: Array
    errors: int

    def suits(self, problem: Problem) -> bool:
        return problem.kind is Kind.SCORECARD

    @property
    def repeats_search(self) -> bool:
        return True

    def check(self, problem: Problem) -> Finding:
        cards = ScorecardClass.of(problem)
        units = cards.types.weights
        holds = (
            cards.whole_terms is not None
            and sorted(self.order) == list(range(len(cards.most)))
            and self.errors <= units.total
            and self._unrefuted(cards)
        )
        searched = Check.that(holds, "weights.searched", "no scorecard errs by less")
        return Finding(self.errors / units.scale / problem.sample.total, (searched,))

    def _unrefuted(self, cards: ScorecardClass) -> bool:
        terms, groups, net = _grouped(cards, self.order)
        least = cards.least[self.order]
        most = cards.most[self.order]
        allowed = cards.types.weights.cost([]) - self.errors
        # A large search is shared among the cores by its first few weights.
        shared = 0
        if cards.size > _QUOTA:
            enough = np.searchsorted(np.cumprod(most - least + 1.0), 4 * CORES)
            shared = min(int(enough) + 1, len(least))
        starts = product(*(range(least[k], most[k] + 1) for k in range(shared)))
        walk = _walk.sized(10 * cards.size)
        work = Work.current()
        stop = False

        def refuted(start: tuple[int, ...]) -> bool:
            low = np.append(start, least[shared:]).astype(np.int64)
            high = np.append(start, most[shared:]).astype(np.int64)
            weights = low.copy()
            state = _PAUSED
            while state == _PAUSED and not stop:
                state, steps = walk(
                    terms, groups, net, low, high, cards.max_columns, allowed, weights
                )
                work.spend(steps)
            return state == _REFUTED

        try:
            while batch := list(islice(starts, 64 * CORES)):
                if any(in_parallel(refuted, batch)):
                    return False
        finally:
            stop = True
        return True


def _grouped(cards: ScorecardClass, order: Array) -> tuple[Array, Array, Array]:
    """Sort the people who matter, so that those alike in the last columns are neighbours.

    Returns their terms, by column in `order`, sign of weight and person; each one's group once the
    first k weights are fixed, named by its first member; and their net weights.
    """
    assert cards.whole_terms is not None
    net = cards.types.weights.net
    terms = cards.whole_terms[:, net != 0][:, :, order].transpose(2, 0, 1)
    people = np.lexsort(terms.reshape(2 * len(order), -1))
    terms = np.ascontiguousarray(terms[:, :, people])
    starts_group = np.zeros((len(order) + 1, len(people)), bool)
    starts_group[:-1, 1:] = (terms[:, :, 1:] != terms[:, :, :-1]).any(axis=1)
    starts_group = np.logical_or.accumulate(starts_group[::-1])[::-1]
    groups = np.maximum.accumulate(starts_group * np.arange(len(people)), axis=1)
    return terms, groups, net[net != 0][people]


@Kernel
def _walk(
    terms: Array,
    groups: Array,
    net: Array,
    low: Array,
    high: Array,
    most_used: int,
    allowed: int,
    weights: Array,
) -> tuple[int, int]:
    """Go on from `weights`, in counting order, looking for a scorecard that gains over `allowed`.

    Returns whether there is one, there is none, or it must be called again; and the steps taken.
    """
    columns = len(low)
    size = len(net)
    # At each depth, the distinct pairs of a group and a partial score, with their net weights.
    who = np.empty((columns + 1, size + 1), np.int64)
    score = np.zeros_like(who)
    worth = np.empty_like(who)
    count = np.full(columns + 1, size)
    who[0, :size] = np.arange(size)
    worth[0, :size] = net
    bins = np.zeros(_BINS_PER_SCORE * size + _SPARE_BINS, np.int64)
    shifted = np.empty(size, np.int64)
    k = 0
    steps = 0
    while k >= 0:
        if weights[k] > high[k]:
            weights[k] = low[k]
            k -= 1
            if k >= 0:
                weights[k] += 1
            continue
        weight = weights[k]
        gain = -1  # which stands for a weight too many
        steps += 1
        if np.count_nonzero(weights[: k + 1]) <= most_used:
            term = terms[k, int(weight > 0)]
            group = groups[k + 1]
            old_who = who[k]
            old_score = score[k]
            old_worth = worth[k]
            new_who = who[k + 1]
            new_score = score[k + 1]
            new_worth = worth[k + 1]
            entries = count[k]
            gain = 0
            kept = 0
            first = 0
            while first < entries:
                # Add this weight's term to the scores of one group.
                own = group[old_who[first]]
                last = first
                bottom = 2**62
                top = -(2**62)
                while last < entries and group[old_who[last]] == own:
                    value = old_score[last] + weight * term[old_who[last]]
                    shifted[last] = value
                    bottom = min(bottom, value)
                    top = max(top, value)
                    last += 1

                # Merge its equal scores, in rising order.
                start = kept
                if top - bottom < _BINS_PER_SCORE * (last - first) + _SPARE_BINS:
                    for entry in range(first, last):
                        bins[np.uint64(shifted[entry] - bottom)] += old_worth[entry]
                    for value in range(top - bottom + 1):
                        new_score[kept] = value + bottom
                        new_worth[kept] = bins[value]
                        kept += bins[value] != 0  # an `if` here would be mispredicted
                        bins[value] = 0
                else:
                    for entry in first + np.argsort(shifted[first:last]):
                        if kept == start or new_score[kept - 1] != shifted[entry]:
                            new_score[kept] = shifted[entry]
                            new_worth[kept] = 0
                            kept += 1
                        new_worth[kept - 1] += old_worth[entry]

                # Give the group its best cut-off.
                above = 0
                best = 0
                for entry in range(kept - 1, start - 1, -1):
                    new_who[entry] = own
                    above += new_worth[entry]
                    best = max(best, above)
                gain += best
                first = last
            count[k + 1] = kept
            steps += entries
        if gain >= 0 and gain > allowed:
            if k == columns - 1:
                return _REFUTED, steps
            k += 1
        else:
            weights[k] += 1
            # A call starts by going back down to `weights`, so it must get further than that.
            if steps > _QUOTA + 2 * columns * size and weights[k] <= high[k]:
                return _PAUSED, steps
    return _EXHAUSTED, steps
