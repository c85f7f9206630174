"""The bound on scorecards from fixing one weight at a time.

People who are alike in the columns still open will all have the same amount added to their score.
So no scorecard does better than giving each such group a cut-off of its own.
"""

from dataclasses import dataclass
from itertools import islice, product

import numpy as np

from ermopt.formulations.evidence import Certificate, Check, Finding
from ermopt.formulations.models.scorecard_class import ScorecardClass
from ermopt.formulations.problems.kinds import Kind
from ermopt.formulations.problems.problem import Problem
from ermopt.formulations.stored.schema import WHOLE, WHOLES, stored
from ermopt.instances.arrays import Array
from ermopt.instances.compiled.kernels import CORES, Kernel, in_parallel

_QUOTA = 30_000_000  # steps between chances to stop by Ctrl-C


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
        return problem.kind in frozenset({Kind.SCORECARD})

    def check(self, problem: Problem) -> Finding:
        cards = ScorecardClass.of(problem)
        fits = cards.whole_terms is not None and sorted(self.order) == list(range(len(cards.most)))
        holds = fits and self.errors <= cards.types.weights.total and self._unrefuted(cards)
        check = Check("weights.searched", "no scorecard errs by less", float(not holds))
        return Finding(self.errors / cards.types.weights.scale / problem.sample.total, (check,))

    def _unrefuted(self, cards: ScorecardClass) -> bool:
        assert cards.whole_terms is not None
        units, order, columns = cards.types.weights, self.order, len(self.order)
        terms = cards.whole_terms[:, units.net != 0][:, :, order]
        rows = np.lexsort(terms.transpose(2, 0, 1).reshape(2 * columns, -1))
        terms, net = terms[:, rows].transpose(2, 0, 1).copy(), units.net[units.net != 0][rows]
        # Each person's group once the first k weights are fixed, named by its first member.
        differs = np.ones((columns + 1, len(net)), bool)
        differs[:, 1:] = False
        differs[:-1, 1:] = (terms[:, :, 1:] != terms[:, :, :-1]).any(axis=1)
        differs = np.logical_or.accumulate(differs[::-1])[::-1]
        groups = np.maximum.accumulate(differs * np.arange(len(net)), axis=1)
        least, most, allowed = cards.least[order], cards.most[order], units.cost([]) - self.errors
        depth = int(np.searchsorted(np.cumprod(most - least + 1.0), 4 * CORES)) + 1
        depth = min(depth, columns) * (cards.size > _QUOTA)
        starts = product(*(range(least[k], most[k] + 1) for k in range(depth)))
        walk = _walk.sized(10 * cards.size)

        def refuted(start: tuple[int, ...]) -> bool:
            low, high = (np.append(start, ends[depth:]).astype(np.int64) for ends in (least, most))
            weights, found = low.copy(), -1
            while found < 0 and not stop:
                found = walk(terms, groups, net, low, high, cards.max_columns, allowed, weights)
            return found > 0

        stop = False
        try:
            while batch := list(islice(starts, 64 * CORES)):
                if any(in_parallel(refuted, batch)):
                    return False
        finally:
            stop = True
        return True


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
) -> int:
    """Go on from `weights`, in counting order, looking for a scorecard that gains over `allowed`.

    Returns 1 if there is one, 0 if there is none, and -1 to be called again.
    """
    columns, size = len(low), len(net)
    # At each depth, the distinct pairs of a group and a partial score, with their net weights.
    who = np.empty((columns + 1, size + 1), np.int64)
    score, worth = np.zeros_like(who), np.empty_like(who)
    who[0, :size], worth[0, :size] = np.arange(size), net
    count, bins = np.full(columns + 1, size), np.zeros(16 * size + 64, np.int64)
    shifted, k, steps = np.empty(size, np.int64), 0, 0
    while k >= 0:
        if weights[k] > high[k]:
            weights[k], k = low[k], k - 1
            if k >= 0:
                weights[k] += 1
            continue
        gain, weight = -1, weights[k]
        if np.count_nonzero(weights[: k + 1]) <= most_used:
            term, group = terms[k, int(weight > 0)], groups[k + 1]
            old_who, old_score, old_worth = who[k], score[k], worth[k]
            new_who, new_score, new_worth = who[k + 1], score[k + 1], worth[k + 1]
            gain, kept, first, entries = 0, 0, 0, count[k]
            while first < entries:
                own, last, bottom, top = group[old_who[first]], first, 2**62, -(2**62)
                while last < entries and group[old_who[last]] == own:
                    value = shifted[last] = old_score[last] + weight * term[old_who[last]]
                    bottom, top, last = min(bottom, value), max(top, value), last + 1
                start = kept
                if top - bottom < 16 * (last - first) + 64:
                    for entry in range(first, last):
                        bins[np.uint64(shifted[entry] - bottom)] += old_worth[entry]
                    for value in range(top - bottom + 1):
                        new_score[kept], new_worth[kept] = value + bottom, bins[value]
                        kept, bins[value] = kept + (bins[value] != 0), 0
                else:
                    for entry in first + np.argsort(shifted[first:last]):
                        if kept == start or new_score[kept - 1] != shifted[entry]:
                            new_score[kept], new_worth[kept], kept = shifted[entry], 0, kept + 1
                        new_worth[kept - 1] += old_worth[entry]
                above, best = 0, 0
                for entry in range(kept - 1, start - 1, -1):
                    new_who[entry], above = own, above + new_worth[entry]
                    best = max(best, above)
                gain, first = gain + best, last
            count[k + 1], steps = kept, steps + entries + 1
        if gain >= 0 and gain > allowed:
            if k == columns - 1:
                return 1
            k += 1
        else:
            weights[k] += 1
            if steps > _QUOTA + 2 * columns * size and weights[k] <= high[k]:
                return -1
    return 0
