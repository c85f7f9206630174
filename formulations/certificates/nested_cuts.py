"""Evidence of what every incentive-compatible rule can do: two flows for each block of points."""

from dataclasses import dataclass, replace

import numpy as np

from ermopt.formulations.certificates.arithmetic import EPSILON, on_points
from ermopt.formulations.evidence import Check
from ermopt.formulations.models.closure import Closure
from ermopt.formulations.models.envelope import Envelope, block_sizes, corner_steps
from ermopt.formulations.problems.kinds import Kind
from ermopt.formulations.problems.problem import Problem
from ermopt.formulations.stored.schema import POINTS, WHOLES, record, require, stored
from ermopt.instances.arrays import Array
from ermopt.instances.reporting.order import Flow
from ermopt.instances.weights import Weights

_ROUNDING = 4 * EPSILON
_MOST_PLAY = 1e-8  # the share of the total weight that the flows may leave unrouted
_SHORTEST, _LONGEST = 2.0**-20, 2.0**62  # of a line's run plus its rise


@stored(
    "nested_cuts",
    ids=WHOLES,
    blocks=WHOLES,
    steep=POINTS,
    steep_flow=record(Flow),
    shallow=POINTS,
    shallow_flow=record(Flow),
)
@dataclass(frozen=True, eq=False)
class NestedCuts:
    """The evidence for a lower envelope.

    Attributes
    ----------
    ids, blocks : ndarray
        Every point, named as in a flow, and its block.
    steep, shallow : ndarray
        Each block's two lines, as a row of runs in negatives and a row of rises in positives.
    """

    ids: Array
    blocks: Array
    steep: Array
    steep_flow: Flow
    shallow: Array
    shallow_flow: Flow

    def suits(self, problem: Problem) -> bool:
        return problem.kind in (Kind.IC_MIXTURE, Kind.IC_RULE)

    def __post_init__(self) -> None:
        require(len(self.ids) == len(self.blocks), "its arrays differ in length")
        require(
            self.steep.shape == self.shallow.shape and len(self.steep) == 2,
            "it has not two lines a block",
        )
        require(
            0 <= self.blocks.min(initial=0) <= self.blocks.max(initial=0) < self.steep.shape[1],
            "a block has no lines",
        )

    def region(self, problem: Problem) -> tuple[Envelope, tuple[Check, ...]]:
        """Check the flows, and draw the envelope that they prove."""
        closure = problem.once(Closure.of)
        order = closure.order
        weights = closure.weights
        blocks = np.zeros(len(order), np.int64)
        blocks[order.locate(self.ids)] = self.blocks
        invalid = 0
        play = 0.0 if weights.exact else float(len(problem.sample))  # each row was rounded down
        sides = (1, self.steep, self.steep_flow), (-1, self.shallow, self.shallow_flow)
        for sign, lines, named in sides:
            flow, wrong = on_points(order, named)
            crossing = np.count_nonzero(blocks[flow.tails] != blocks[flow.heads])
            invalid += wrong + int(crossing) + (not _are_lines(lines))
            if invalid:
                break
            play += _unrouted(weights, flow, lines.take(blocks, axis=1), sign)
        play /= weights.total
        checks = (
            Check("flow.valid", "the flows run along possible reports, within blocks", invalid),
            Check("flow.complete", "the flows carry every block's weight", play, _MOST_PLAY),
        )
        sizes = block_sizes(weights, blocks, self.steep.shape[1])
        steps = corner_steps(sizes, self.steep, self.shallow)
        steepest_first = np.argsort(np.arctan2(*steps))
        envelope = Envelope.of(steps[:, steepest_first], problem, weights)
        return replace(envelope, play=play), checks


def _are_lines(lines: Array) -> bool:
    lengths = lines.sum(axis=0)
    return bool((lines >= 0).all() and ((lengths >= _SHORTEST) & (lengths <= _LONGEST)).all())


def _unrouted(weights: Weights, flow: Flow, lines: Array, sign: int) -> float:
    """Return the units by which a flow leaves points on the wrong side of their blocks' lines."""
    run, rise = lines
    # The flow is summed in whole numbers. What follows in floats is rounded up.
    outflow = flow.outflow(len(run))
    gain = run * weights.positive
    loss = rise * weights.negative
    unrouted = sign * (gain - loss - outflow) + _ROUNDING * (gain + loss + np.abs(outflow))
    return float((np.maximum(unrouted, 0) / (run + rise)).sum())
