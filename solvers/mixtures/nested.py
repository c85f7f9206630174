"""The IC class as a pricer, by nested minimum cuts.

The best IC rules for all costs are nested, so they split the points into a sequence of blocks.
Cutting a block at its own ratio of positives to negatives either finds a new vertex of the hull or
proves that there is none. All the blocks of a round are cut in one call.
"""

import logging

import numpy as np

from ermopt.formulations.certificates.nested_cuts import NestedCuts
from ermopt.formulations.classifiers.classifier import Classifier
from ermopt.formulations.classifiers.constant import Constant
from ermopt.formulations.models.closure import Closure
from ermopt.formulations.models.envelope import Envelope, block_sizes, corner_steps, priced
from ermopt.formulations.problems.candidates import Candidates, Prices
from ermopt.formulations.problems.fairness import Gammas
from ermopt.formulations.problems.problem import Problem
from ermopt.instances.arrays import EXACT, Array, mask_of, totals
from ermopt.instances.reporting.encoding import Encoding
from ermopt.instances.reporting.order import Flow
from ermopt.solvers.interface import Clock
from ermopt.solvers.mincut.routes import fastest_cut
from ermopt.solvers.mixtures.pricing import GammaPricer

_log = logging.getLogger(__name__)


class NestedPricer(GammaPricer):
    """Blocks of points, from the first to be accepted to the last.

    Attributes
    ----------
    sizes, steep, shallow : ndarray
        By block: its negatives and positives, and the two lines proved for it.
    final : ndarray of bool
        The blocks that are known to hold no vertex.
    """

    def __init__(self, problem: Problem, clock: Clock) -> None:
        self._problem = problem
        self._clock = clock
        self.closure = Closure.of(problem)
        self._cut = fastest_cut(self.closure.order)
        self.blocks = np.zeros(len(self.closure.order), np.int64)
        self.steep = np.array([[0.0], [1.0]])
        self.shallow = np.array([[1.0], [0.0]])
        self.final = np.zeros(1, bool)
        self._steep_flow = self._shallow_flow = Flow.joined()
        self._between_vertices: list[Array] = []
        self._update()

    def improve(self, prices: Prices) -> bool:
        if self._clock.left <= 0:
            return False
        envelope = Envelope.of(
            corner_steps(self.sizes, self.steep, self.shallow),
            self._problem,
            self.closure.weights,
        )
        floors = envelope.minima(prices).reshape(-1, 2).min(axis=1)
        return self._split(floors < self.candidates.lowest(prices) - 1e-14)

    def complete(self) -> None:
        while self._clock.left > 0 and self._split(~self.final):
            pass

    def seek(self, gamma: float) -> None:
        """Also try rules between two vertices, which accept part of a block."""
        self.complete()
        edges = Envelope.of(self.sizes, self._problem, self.closure.weights)
        floors = np.dot(self._problem.objective.by_kind, [edges.starts, edges.ends]).min(axis=0)
        for block in np.argsort(floors)[edges.could_meet(gamma)[np.argsort(floors)]]:
            if floors[block] >= self.candidates.least_error(Gammas(gamma)) or self._clock.left <= 0:
                break
            self._seek_within(block, edges.starts[:, block], gamma)

    def evidence(self) -> NestedCuts:
        order = self.closure.order
        steep = self._steep_flow.named(order)
        shallow = self._shallow_flow.named(order)
        return NestedCuts(order.ids, self.blocks, self.steep, steep, self.shallow, shallow)

    def _split(self, wanted: Array) -> bool:
        """Cut the wanted blocks that are not final; return whether there were any."""
        active = wanted & ~self.final
        if not active.any():
            return False
        _log.info("cutting %d of %d blocks", active.sum(), len(active))
        order = self.closure.order
        weights = self.closure.weights
        count = len(active)
        members = np.flatnonzero(active[self.blocks])
        blocks = self.blocks[members]
        # Whole slopes keep the cut exact; they are scaled down only if its sums would not fit.
        room = min(EXACT, 2.0**61 / active.sum())
        slopes = self.sizes * np.minimum(1, room / np.maximum(self.sizes.prod(axis=0), 1))
        net = np.rint(priced(weights, slopes.take(blocks, axis=1), members)).astype(np.int64)
        numbered = (np.cumsum(active) - 1.0)[blocks] if active.sum() > 1 else None
        accepted, flow = self._cut(order.part(members), net, Clock(), numbered)
        flow = Flow(members[flow.tails], members[flow.heads], flow.amounts)

        rounding = np.bincount(blocks, minlength=count) * (slopes != self.sizes).any(axis=0)
        splits = totals(blocks, net * accepted, count) > rounding
        first = np.cumsum(1 + splits) - 1 - splits  # each block's number, or its upper half's
        lower_half = mask_of(members[splits[blocks] & ~accepted], len(order))
        self.blocks = first[self.blocks] + lower_half
        # The new flow proves the upper half's shallow line and the lower half's steep one.
        old = np.repeat(np.arange(count), 1 + splits)
        upper = mask_of(first[splits], len(old))
        lower = mask_of(first[splits] + 1, len(old))
        closed = (active & ~splits)[old]
        self.steep = np.where(lower | closed, slopes[:, old], self.steep[:, old])
        self.shallow = np.where(upper | closed, slopes[:, old], self.shallow[:, old])
        self._steep_flow = self._merged(self._steep_flow, flow, lower | closed)
        self._shallow_flow = self._merged(self._shallow_flow, flow, upper | closed)
        self.final = self.final[old] | closed
        self._update()
        return True

    def _merged(self, old: Flow, new: Flow, renewed: Array) -> Flow:
        parts = []
        for flow, wanted in ((old, ~renewed), (new, renewed)):
            block = self.blocks[flow.tails]
            parts.append(flow.select(wanted[block] & (block == self.blocks[flow.heads])))
        return Flow.joined(*parts)

    def _update(self) -> None:
        weights = self.closure.weights
        blocks = self.blocks
        others = self._between_vertices
        self.sizes = sizes = block_sizes(weights, blocks, len(self.final))
        self.final |= (sizes == 0).any(axis=0)
        taken = np.cumsum(np.column_stack([[0, 0], sizes]), axis=1)
        extra = [
            [weights.negative[points].sum(), weights.positive[points].sum()] for points in others
        ]
        negatives, positives = np.column_stack([taken, *extra])

        def member(k: int) -> Classifier:
            count = sizes.shape[1]
            relation = self._problem.relation
            if k == count and isinstance(relation, Encoding) and relation.requires:
                everyone = self.closure.extension.binding
                return self.closure.extension.rule(everyone, everyone, 0.0)
            if k in (0, count):
                return Constant(bool(k))
            accepted = blocks < k if k < count else others[k - count - 1]
            # Undecided rows are filled at the ratio of the blocks on either side of the cut.
            beside = slice(k - 1, k + 1) if k < count else blocks[accepted].max(keepdims=True)
            run, rise = sizes[:, beside].sum(axis=1)
            extension = self.closure.extension
            return extension.rule(accepted, accepted & extension.binding, rise / max(run, 1e-9))

        shares = (
            negatives / weights.total,
            (weights.lost + taken[1, -1] - positives) / weights.total,
        )
        self.candidates = Candidates.of_shares(*shares, self._problem, member)

    def _seek_within(self, block: int, start: Array, gamma: float) -> None:
        """Accept ever more of a block, best points first, and zoom in on the best fair rule."""
        weights = self.closure.weights
        members = np.flatnonzero(self.blocks == block)
        order = self.closure.order.part(members)
        rank = np.argsort(
            np.argsort(-priced(weights, self.sizes[:, [block]], members), kind="stable")
        )
        low = 0
        high = len(members)
        best = None
        while high - low > 1:
            counts = np.unique(np.linspace(low, high, 9).astype(int))
            trials = [members[order.above(rank < count)] for count in counts]
            p = start[0] + np.array([weights.negative[t].sum() for t in trials]) / weights.total
            q = start[1] - np.array([weights.positive[t].sum() for t in trials]) / weights.total
            errors, indices = self._problem.error_and_index(p, np.maximum(q, 0))
            k = int(np.argmin(np.where(indices <= gamma, errors, errors.max() + 1 + indices)))
            best = trials[k] if indices[k] <= gamma else best
            if len(counts) > high - low:
                break
            low, high = counts[max(k - 1, 0)], counts[min(k + 1, len(counts) - 1)]
        if best is not None and len(best):
            self._between_vertices.append((self.blocks < block) | mask_of(best, len(self.blocks)))
            self._update()
