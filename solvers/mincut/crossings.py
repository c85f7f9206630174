"""The search for conflicts that cross a cut, repeated as the cut moves."""

import numpy as np

from ermopt.instances.arrays import Array
from ermopt.instances.compiled.kernels import in_parallel
from ermopt.instances.reporting.boxtree import CodedPoints, Forest, build, recode_first_axis, search
from ermopt.solvers.mincut.greedy import pair_off
from ermopt.solvers.mincut.parts import narrowed
from ermopt.solvers.mincut.pseudoflow import Pseudoflow

# A point's side: an excess can reach it, or neither holds, or it can reach a deficit.
_SOURCE, _MIDDLE, _SINK = range(3)
_FEWEST_PARTNERS = 2  # that one search may list
_MOST_PARTNERS = 32
_REBUILD = 1 / 128  # the share of the points that must search to repay new trees
_CROWD = 8  # searches that end at the same partner, on average


class Crossings:
    """Finds conflicts whose positive point is on a lesser side than its negative point.

    These cross the least minimum cut or the greatest. Only the least is needed for the proof, but
    with even weights the greatest halves the rounds. The side is one more axis of the search.

    Parameters
    ----------
    coded : CodedPoints
        The positives, and then the negatives, each by block and in curve order.
    unchecked : ndarray of bool
        Marks an end of each conflict that crosses the first cuts to be given.
    """

    def __init__(self, coded: CodedPoints, net: Array, unchecked: Array) -> None:
        self._coded = coded._replace(codes=np.column_stack([coded.codes[:, 0], coded.codes]))
        self._net = net
        self._positives = int(np.count_nonzero(net > 0))
        self._unchecked = unchecked
        self._side_codes: Array | None = None
        self._trees: dict[bool, Forest] = {}

    def find(self, source: Array, sink: Array) -> tuple[Array, Array]:
        """Return some crossing pairs, as tails and heads: at least one for a cut that has any."""
        positives = self._positives
        sides = _MIDDLE - source.view(np.int8) + sink.view(np.int8)
        codes = 2 * sides
        codes[:positives] += 1  # so that a negative point on the same side is too low
        if self._side_codes is not None:
            self._unchecked[:positives] |= codes[:positives] < self._side_codes[:positives]
            self._unchecked[positives:] |= codes[positives:] > self._side_codes[positives:]
        self._side_codes = self._coded.codes[:, 0] = codes
        self._unchecked[:positives] &= ~sink[:positives]
        self._unchecked[positives:] &= ~source[positives:]
        seekers = np.flatnonzero(self._unchecked)
        # A round lists about half as many pairs as there are points, at most.
        most = min(max(len(codes) // (2 * len(seekers) + 1), _FEWEST_PARTNERS), _MOST_PARTNERS)
        first_negative = seekers.searchsorted(positives)

        def partners(above: bool) -> tuple[Array, Array]:
            rows = seekers[:first_negative] if above else seekers[first_negative:]
            if not len(rows):
                return rows, rows
            if above in self._trees and len(rows) < _REBUILD * len(codes):
                recode_first_axis(self._trees[above], codes)
            else:
                self._trees[above] = self._tree(above, sides)
            return self._partners(rows, above, most)

        found = in_parallel(partners, (True, False), size=len(codes))
        ones, others = (np.concatenate(ends, dtype=np.int32) for ends in zip(*found, strict=True))
        self._unchecked[:] = False
        self._unchecked[ones] = True  # they may have more partners than were listed
        return np.minimum(ones, others), np.maximum(ones, others)

    def _tree(self, above: bool, sides: Array) -> Forest:
        """Index the negatives, or else the positives, with each side's points together."""
        members = slice(self._positives, None) if above else slice(0, self._positives)
        keys = _SINK - sides[members]  # a search meets the farthest side first
        if self._coded.block_count > 1:
            keys = narrowed(keys + (_SINK + 1) * self._coded.blocks[members].astype(np.int64))
        return build(self._coded, members.start + np.argsort(keys, kind="stable"), above)

    def _partners(self, rows: Array, above: bool, most: int) -> tuple[Array, Array]:
        """Pair each of `rows` with up to `most` points near it."""
        found = search(self._trees[above], self._coded, rows, most)
        places = np.flatnonzero(found >= 0)
        ones = rows[places // most]
        partners = found.take(places)
        crowd = found[:, -1] >= 0
        nearest = found[:, 0].compress(crowd)
        size = len(nearest)
        if size <= _CROWD * most or size <= _CROWD * np.count_nonzero(np.bincount(nearest)):
            return ones, partners
        # The same few points are nearest to all, and a round would use up only those.
        shared = Pseudoflow.empty(np.where(self._net == 0, -1, self._net))
        pair_off(self._coded, shared, rows[crowd], self._trees.pop(above), 1)
        children, parents = shared.pairs()
        return np.append(ones, children), np.append(partners, parents)
