"""The search that fixes one weight at a time, as `certificates.weight_tree` explains."""

from collections import deque
from collections.abc import Iterator
from itertools import islice, product
from math import prod
from typing import Any, NamedTuple

import numpy as np

from ermopt.formulations.certificates.weight_tree import WeightTree
from ermopt.formulations.models.scorecard_class import ScorecardClass
from ermopt.instances.arrays import Array
from ermopt.instances.compiled.kernels import Kernel, helper, in_parallel
from ermopt.instances.tables.rows import distinct_rows

_QUOTA, _BATCH = 4_000_000, 16  # steps a task, and tasks between looks at the clock
QUICK_SWEEP = 1e8  # scores; a class of fewer is swept at once, in any order of its columns
_SAMPLED_ROWS = 20_000  # enough to rank the columns
_MOST_RANKED = 12  # columns; with more, no order lets the search finish


class Levels(NamedTuple):
    """The groups at each depth, all in one list, each split into groups of the depth before.

    Attributes
    ----------
    offsets : ndarray
        Where each depth's groups start in the list. At depth 0, each person is a group.
    parts : ndarray
        For a group below depth 0, its first and its last part, plus one, among the depth before.
    terms : ndarray
        What each group has, for a negative and a positive weight, in its depth's column.
    """

    order: Array
    net: Array
    offsets: Array
    parts: Array
    terms: Array

    @classmethod
    def of(cls, terms: Array, net: Array, order: Array) -> Levels:
        """Group the people for one order of the columns."""
        terms = terms[:, :, order].transpose(2, 0, 1)
        rows = np.lexsort(terms.reshape(2 * len(order), -1))
        terms = terms[:, :, rows]
        firsts = [np.arange(len(net))]
        for depth in range(1, len(order) + 1):
            rest = terms[depth:, :, firsts[-1]]
            firsts.append(firsts[-1][np.append(True, np.diff(rest).any(axis=(0, 1)))[: len(net)]])
        edges = [
            np.searchsorted(finer, np.append(own, len(net)))
            for finer, own in zip([firsts[0], *firsts], firsts, strict=False)
        ]
        parts = np.concatenate([np.column_stack([each[:-1], each[1:]]) for each in edges])
        own_terms = np.concatenate([terms[k][:, firsts[k]] for k in range(len(order))], axis=1)
        return cls(order, net[rows], np.cumsum([0, *map(len, firsts)]), parts, own_terms)


def quickest_levels(cards: ScorecardClass, good: Array, cost: int) -> Levels:
    """Try a few orders of the columns on a sample of the search, as no one rule always wins."""
    assert cards.whole_terms is not None
    net = cards.types.weights.net
    terms = cards.whole_terms[:, net != 0]
    net = net[net != 0]
    variety = [len(np.unique(column)) for column in terms.sum(axis=0).T]
    orders = [np.argsort(variety, kind="stable")[::-1]]
    if cards.size > QUICK_SWEEP:
        random = np.random.default_rng(0)
        weights = random.integers(cards.least, cards.most + 1, (3, len(good)))
        orders = [_column_order(terms, net, each) for each in (weights, good[None])]
        orders += [np.roll(order, 1) for order in orders]  # the last column often does well first
    trials = [Levels.of(terms, net, order) for order in orders]
    return min(trials, key=lambda levels: len(trials) > 1 and Sweep(cards, levels, cost).sampled())


def _column_order(terms: Array, net: Array, weights: Array) -> Array:
    """Leave for last the columns whose groups, at some weights, gain least from own cut-offs."""
    random = np.random.default_rng(0)
    waiting = list(range(terms.shape[2]))
    last = list[int]()
    rows = random.permutation(len(net))[:_SAMPLED_ROWS]
    terms = terms[:, rows]
    net = net[rows]
    group = np.zeros(len(rows), np.int64)
    points = [np.where(w > 0, terms[1], terms[0]) * w for w in weights]
    codes = [distinct_rows(terms[:, :, k].T * 1.0)[1] for k in waiting]

    def gain(k: int) -> float:
        finer = group * len(net) + codes[k]
        others = [j for j in waiting if j != k]
        total = 0.0
        for each in points:
            scores = each[:, others].sum(axis=1)
            ranked = np.lexsort([net, -scores, finer])
            starts = np.flatnonzero(np.diff(finer[ranked], prepend=-1))
            sums = np.cumsum(net[ranked])
            total += np.maximum(
                np.maximum.reduceat(sums, starts) - np.append(0, sums)[starts], 0
            ).sum()
        return total

    while waiting:
        # Any further columns go by their variety.
        k = min(waiting, key=gain if len(waiting) <= _MOST_RANKED else lambda k: codes[k].max())
        waiting.remove(k)
        last.append(k)
        group = np.unique(group * len(net) + codes[k], return_inverse=True)[1]
    return np.array(last[::-1])


class Sweep:
    """A pass over all weights for one that costs less than `target`. It can be paused.

    Tasks see each other's finds only between batches, so the result is the same on any cores.

    Attributes
    ----------
    target : int
        Lowered to the cost of any such `weights` that it finds.
    """

    def __init__(self, cards: ScorecardClass, levels: Levels, target: int) -> None:
        self._cards = cards
        self._levels = levels
        self.target = target
        self.weights: Array | None = None
        self._least = cards.least[levels.order]
        self._most = cards.most[levels.order]
        ranges = [range(low, high + 1) for low, high in zip(self._least, self._most, strict=True)]
        depth = min(
            int(np.searchsorted(np.cumprod([1.0 * len(r) for r in ranges]), 16)) + 1, len(ranges)
        )
        ranges = ranges[:depth] if cards.size > _QUOTA else []
        self._starts: Iterator[Any] = product(*ranges)
        self._tasks = deque[tuple[Array, Array, Array]]()
        self._total = self._left = prod(map(len, ranges))
        self.steps = self.nodes = 0

    @property
    def share_done(self) -> float:
        """Roughly how far it has come; 1 once it has finished."""
        return 1 - self._left / self._total

    def proof(self) -> WeightTree:
        """Return what a finished sweep shows."""
        return WeightTree(self._levels.order, self.target)

    def sampled(self) -> float:
        """Estimate the logarithm of the steps to come, from a few subtrees halfway down."""
        depth = len(self._least) // 2
        least = self._least[:depth]
        most = self._most[:depth]
        spread = np.random.default_rng(0).permuted(
            np.tile(np.arange(_BATCH) + 0.5, (depth, 1)), axis=1
        )
        self._starts = iter(least + (spread.T / _BATCH * (most - least + 1)).astype(int))
        self.advance()
        return float(np.log(self.steps + 1) + np.log(most - least + 1).sum())

    def advance(self) -> None:
        """Run one batch."""
        for start in islice(self._starts, max(_BATCH - len(self._tasks), 0)):
            ends = (
                np.append(start, each[len(start) :]).astype(np.int64)
                for each in (self._least, self._most)
            )
            self._tasks.append((next(ends), next(ends), np.zeros(len(self._least), np.int64)))
        cards = self._cards
        nothing = self._cards.types.weights.cost([])
        search = _search.sized(10 * cards.size)
        beat = nothing - self.target

        def run(task: tuple[Array, Array, Array]) -> tuple[Array, Array]:
            state = np.array([beat, 0, 0, 0])
            found = task[0].copy()
            search(*self._levels[1:], *task, cards.max_columns, state, found)
            return state, found

        for (gain, finished, steps, nodes), found in in_parallel(run, list(self._tasks)):
            self._tasks.rotate(-1)
            self.steps = self.steps + int(steps)
            self.nodes = self.nodes + int(nodes)
            if finished:
                self._tasks.pop()
                self._left -= 1
            if nothing - gain < self.target:
                self.target = int(nothing - gain)
                self.weights = found[np.argsort(self._levels.order)]


@helper
def _sort_and_join(scores: Array, nets: Array, begin: int, end: int, spare: Array) -> int:
    """Merge the rising runs of some entries, add up those of equal score, and return their end."""
    runs = 2
    while runs > 1:
        start, runs = begin, 0
        while start < end:
            middle = start + 1
            while middle < end and scores[middle - 1] <= scores[middle]:
                middle += 1
            stop = min(middle + 1, end)
            while stop < end and scores[stop - 1] <= scores[stop]:
                stop += 1
            left, right = start, middle
            for place in range(start, stop):
                first = right == stop or (left < middle and scores[left] <= scores[right])
                taken = left if first else right
                spare[0, place], spare[1, place] = scores[taken], nets[taken]
                left = left + first
                right = right + (not first)
            start = stop
            runs = runs + 1
        for place in range(begin, end):
            scores[place], nets[place] = spare[0, place], spare[1, place]
    kept = begin
    for place in range(begin + 1, end):
        if scores[place] == scores[kept]:
            nets[kept] += nets[place]
        else:
            kept += 1
            scores[kept], nets[kept] = scores[place], nets[place]
    return kept + 1


@helper
def _merge(
    parts: Array, shifts: Array, weight: int, old: Array, new: Array, bins: Array, spare: Array
) -> int:
    """Fix one more weight, and return the most that the groups can then gain.

    `old` and `new` have three rows: where each group's entries start, and the entries' rising
    scores and net weights.
    """
    starts = old[0]
    scores = old[1]
    nets = old[2]
    new_scores = new[1]
    new_nets = new[2]
    gain, kept = 0, 0
    for group in range(len(parts)):
        first = parts[group, 0]
        last = parts[group, 1]
        bottom = 2**62
        top = -(2**62)
        begin = kept
        count = starts[last] - starts[first]
        new[0, group] = kept
        for part in range(first, last):
            if starts[part] < starts[part + 1]:
                bottom = min(bottom, scores[starts[part]] + weight * shifts[part])
                top = max(top, scores[starts[part + 1] - 1] + weight * shifts[part])
        if count and last - first > 1 and top - bottom < 8 * count:
            for part in range(first, last):
                shift = weight * shifts[part] - bottom
                for entry in range(np.uint64(starts[part]), np.uint64(starts[part + 1])):
                    bins[np.uint64(scores[entry] + shift)] += nets[entry]
            for value in range(top - bottom + 1):
                new_scores[np.uint64(kept)], new_nets[np.uint64(kept)] = value + bottom, bins[value]
                kept = kept + (bins[value] != 0)
                bins[value] = 0
        elif count:
            for part in range(first, last):
                for entry in range(starts[part], starts[part + 1]):
                    new_scores[kept], new_nets[kept] = (
                        scores[entry] + weight * shifts[part],
                        nets[entry],
                    )
                    kept += 1
            if last - first > 1:
                kept = _sort_and_join(new_scores, new_nets, begin, kept, spare)
        above, best = 0, 0
        for entry in range(kept - 1, begin - 1, -1):
            above += new_nets[np.uint64(entry)]
            best = max(best, above)
        gain += best
    new[0, len(parts)] = kept
    return gain


@Kernel
def _search(
    net: Array,
    offsets: Array,
    parts: Array,
    terms: Array,
    low: Array,
    high: Array,
    ranks: Array,
    most_used: int,
    state: Array,
    found: Array,
) -> None:
    """Go on depth first, best child first, from the children of these `ranks`.

    `state` has the gain to beat, whether it has finished, and its steps and nodes.
    """
    columns = len(low)
    size = len(net)
    entries = np.empty((columns + 1, 3, size + 1), np.int64)
    entries[0, 0], entries[0, 1], entries[0, 2, :size] = np.arange(size + 1), 0, net
    bins = np.zeros(8 * size + 1, np.int64)
    spare = np.empty((2, size), np.int64)
    gains = np.empty((columns, (high - low).max() + 1), np.int64)
    children = np.empty_like(gains)
    weights = np.zeros(columns, np.int64)
    k = 0
    arrived = True
    quota = -1
    while k >= 0:
        count = high[k] - low[k] + 1
        own = parts[offsets[k + 1] : offsets[k + 2]]
        shifts = terms[:, offsets[k] : offsets[k + 1]]
        work = entries[k, 0, offsets[k + 1] - offsets[k]] + 1
        if arrived:
            used = np.count_nonzero(weights[:k])
            for child in range(count):
                weight = low[k] + child
                gains[k, child] = -(2**62)
                if used + (weight != 0) <= most_used:
                    side = shifts[int(weight > 0)]
                    gains[k, child] = _merge(
                        own, side, weight, entries[k], entries[k + 1], bins, spare
                    )
            children[k, :count] = np.argsort(-gains[k, :count], kind="mergesort")
            state[2], state[3] = state[2] + count * work, state[3] + count
        if ranks[k] == count or gains[k, children[k, ranks[k]]] <= state[0]:
            ranks[k:], k, arrived = 0, k - 1, False
            if k >= 0:
                ranks[k] += 1
                quota = (
                    _QUOTA + 8 * state[2] if quota < 0 else quota
                )  # finding its place is not progress
                if state[2] > quota:
                    return
            continue
        weights[k], arrived = low[k] + children[k, ranks[k]], k < columns - 1
        if arrived:
            side = shifts[int(weights[k] > 0)]
            _merge(own, side, weights[k], entries[k], entries[k + 1], bins, spare)
            k += 1
        else:
            state[0], found[:] = gains[k, children[k, ranks[k]]], weights
    state[1] = 1
