"""Amounts, by splitting the points into ever smaller blocks. A round cuts all of them at once."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from ermopt.formulations.certificates.amount_flow import AmountFlow
from ermopt.formulations.models.placement import Placement
from ermopt.formulations.problems.losses import AmountLoss, QuantileLoss, SquaredLoss
from ermopt.formulations.problems.problem import Problem
from ermopt.formulations.problems.solution import Answer
from ermopt.instances.arrays import Array, totals
from ermopt.instances.reporting.order import Flow, Order
from ermopt.solvers.graded.bounded_flow import flow_within
from ermopt.solvers.graded.violators import Violators
from ermopt.solvers.interface import Clock
from ermopt.solvers.mincut.routes import fastest_cut

_CUTTING = 0.7  # the share of a time limit after which no round begins; the rest is for the check


def by_splitting(problem: Problem, clock: Clock, /) -> Iterator[Answer]:
    """Find the best amounts, and the flow that proves it."""
    placement = Placement.of(problem)
    loss = problem.loss
    assert isinstance(loss, AmountLoss)
    clock.built()
    own = loss.take(placement.rows)
    cutting = clock.share(_CUTTING)
    if isinstance(own, SquaredLoss):
        levels, flow, finished = _at_means(placement, own, loss.unit, cutting)
    else:
        assert isinstance(own, QuantileLoss)
        levels, flow, finished = _at_middles(placement, own, loss.unit, cutting)
    proof = AmountFlow(flow.named(placement.order), loss.unit)
    yield Answer(placement.rule(levels), proof, claim="optimal" if finished else "stopped")


def _cut_blocks(order: Order, members: Array, net: Array, blocks: Array) -> tuple[Array, Flow]:
    """Cut each block of some points. The flow's ends are places among those `members`."""
    numbered = blocks.astype(float) if blocks.min() < blocks.max() else None
    part = order.part(members)
    return fastest_cut(order)(part, net, Clock(), numbered)


def _at_means(
    placement: Placement, loss: SquaredLoss, unit: float, clock: Clock
) -> tuple[Array, Flow, bool]:
    """Cut each block at its own mean. If no upper set gains, the flow proves it final."""
    order = placement.order
    members = placement.members
    weights, means = loss.by_point(placement.point, len(order))
    cut: Callable[[Array, Array, Array], tuple[Array, Flow]] = partial(_cut_blocks, order)
    if violators := Violators.if_few(order, members, means):
        cut = violators.cut
        members = violators.involved
    levels = means.copy()
    blocks = np.zeros(len(members), np.int64)
    flows = []
    while len(members):
        own = weights[members]
        count = int(blocks.max()) + 1
        block_means = np.bincount(blocks, own * means[members]) / np.bincount(blocks, own)
        levels[members] = block_means[blocks]
        if clock.left <= 0:
            break
        net = np.rint(2 * own * (means[members] - levels[members]) / unit).astype(np.int64)
        accepted, flow = cut(members, net, blocks)
        # A split must gain more than rounding could, and more than the whole block does.
        rounding = np.bincount(blocks) + np.maximum(totals(blocks, net, count), 0)
        splits = totals(blocks, net * accepted, count) > rounding
        is_open = splits[blocks]
        final = flow.select(~is_open[flow.tails])
        flows.append(Flow(members[final.tails], members[final.heads], final.amounts))
        halves = 2 * (np.cumsum(splits) - 1)[blocks] + accepted
        members = members[is_open]
        blocks = halves[is_open]
    return loss.best_constant + levels, Flow.joined(*flows), not len(members)


def _at_middles(
    placement: Placement, loss: QuantileLoss, unit: float, clock: Clock
) -> tuple[Array, Flow, bool]:
    """Halve each block's range of labels, since some optimum takes only the labels' values."""
    order = placement.order
    point = placement.point
    members = placement.members
    labels, rank = np.unique(loss.targets, return_inverse=True)
    under, over = loss.slopes(unit)

    def gains(reached: Array) -> Array:
        """Return what each point gains for each unit of its rise to the label of some rank."""
        return totals(point, np.where(rank >= reached[point], under, -over), len(order))

    low = np.zeros(len(order), np.int64)
    high = np.full(len(order), len(labels) - 1)
    while len(open_ := members[low[members] < high[members]]):
        if clock.left <= 0:
            return labels[(low + high) // 2], Flow.joined(), False
        middle = (low + high + 1) // 2
        accepted, _ = _cut_blocks(order, open_, gains(middle)[open_], low[open_])
        low[open_[accepted]] = middle[open_[accepted]]
        high[open_[~accepted]] = middle[open_[~accepted]] - 1

    # One flow shows that no part of a block should rise, and one that no part should fall.
    # A flow that shows both at once can be found on their pairs.
    least = gains(low + 1)[members]
    most = gains(low)[members]
    either = Flow.joined(*(_cut_blocks(order, members, n, low[members])[1] for n in (least, most)))
    flow = flow_within(either.tails, either.heads, least, most)
    return labels[low], Flow(members[flow.tails], members[flow.heads], flow.amounts), True
