"""A first flow, made greedily: the point that is hardest to match chooses first."""

import numpy as np

from ermopt.instances.arrays import Array
from ermopt.instances.compiled.kernels import LEAST_FOR_THREADS, Kernel, in_parallel
from ermopt.instances.compiled.lanes import LANES
from ermopt.instances.reporting.boxtree import (
    CodedPoints,
    Forest,
    Scratch,
    build,
    collect,
    remove,
    scratch,
)
from ermopt.solvers.mincut.pseudoflow import Pseudoflow, attach

_CHOICES = 8  # partners to look at, of which the hardest to match otherwise is taken
_GRADES = 256  # of height. Points of one grade stay in curve order, which the cache rewards
_TAKEN = 2**62  # an ease that no partner has


def fill_greedily(coded: CodedPoints, flow: Pseudoflow) -> None:
    """Add to a flow until no excess lies below a deficit."""
    positives = np.flatnonzero(flow.excess > 0)
    negatives = np.flatnonzero(flow.excess < 0)
    height = np.einsum("ij->i", coded.codes, dtype=np.int32)
    grade = ((height - height.min()) * ((_GRADES - 1) / max(np.ptp(height), 1))).astype(np.uint8)

    def choose(choosers: Array, others: Array, above: bool) -> None:
        ease = ~grade[choosers] if above else grade[choosers]
        in_turn = choosers[np.argsort(ease, kind="stable")]
        pair_off(coded, flow, in_turn, build(coded, others, above), _CHOICES)

    if len(height) >= LEAST_FOR_THREADS:
        # A high positive has only high partners, and a low negative only low ones. So the two
        # halves share no point, and each can have a core.
        high = height > np.median(height[::16])
        high_positive, high_negative = high[positives], high[negatives]
        halves = [
            (positives.compress(high_positive), negatives.compress(high_negative), True),
            (negatives.compress(~high_negative), positives.compress(~high_positive), False),
        ]
        in_parallel(lambda half: choose(*half), halves)
        positives = np.flatnonzero((flow.excess > 0) & ~high)
        negatives = np.flatnonzero((flow.excess < 0) & high)
    if len(positives) <= len(negatives):
        choose(positives, negatives, above=True)
    else:
        choose(negatives, positives, above=False)


def pair_off(
    coded: CodedPoints, flow: Pseudoflow, choosers: Array, others: Forest, choices: int
) -> None:
    """Let each chooser in turn place all that it can with `others`, which are used up."""
    run = _pair_off.sized(len(choosers) * (200 + 4 * len(others.boxes)))
    run(coded, flow, choosers, others, scratch(others, choices))


@Kernel
def _pair_off(
    coded: CodedPoints, flow: Pseudoflow, choosers: Array, others: Forest, space: Scratch
) -> None:
    excess = flow.excess
    sign = 1 if others.flip else -1  # of the choosers' excess
    ease = np.empty(len(space.slots), np.int64)  # the more, the more points it conflicts with
    for chooser in choosers:
        count = len(space.slots)
        while excess[chooser] != 0 and count == len(space.slots):
            count = collect(others, coded, chooser, space)
            for k in range(count):
                node, lane = divmod(space.slots[k], LANES)
                ease[k] = 0
                for axis in range(others.boxes.shape[1]):
                    ease[k] -= others.boxes[node, axis, lane]
            for _ in range(count):
                best = 0
                for k in range(1, count):
                    if ease[k] < ease[best]:
                        best = k
                ease[best] = _TAKEN
                partner = ~others.links[space.slots[best]]
                amount = min(abs(excess[chooser]), abs(excess[partner]))
                excess[chooser] -= sign * amount
                excess[partner] += sign * amount
                if excess[partner] == 0:
                    remove(others, space.slots[best])
                if excess[chooser] == 0:
                    attach(flow, chooser, partner, amount)
                    break
                attach(flow, partner, chooser, amount)
