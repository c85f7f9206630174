"""Evidence of what every incentive-compatible rule can do: two flows for each block of points."""

from dataclasses import dataclass, replace

import numpy as np

from ermopt.formulations.certificates.arithmetic import on_points
from ermopt.formulations.evidence import Check
from ermopt.formulations.models.closure import Closure
from ermopt.formulations.models.envelope import Envelope, block_sizes, corner_steps
from ermopt.formulations.problems.kinds import Kind
from ermopt.formulations.problems.problem import Problem
from ermopt.formulations.stored.schema import POINTS, WHOLES, record, require, stored
from ermopt.instances.arrays import Array
from ermopt.instances.reporting.order import Flow

_ROUNDING = 4 * np.finfo(float).eps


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
        return problem.kind in frozenset({Kind.IC_MIXTURE, Kind.IC_RULE})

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
        order, weights = problem.once(Closure.of).order, problem.once(Closure.of).weights
        blocks = np.zeros(len(order), np.int64)
        blocks[order.locate(self.ids)] = self.blocks
        invalid, play = 0, 0.0 if weights.exact else float(len(problem.sample))
        for sign, slopes, named in (
            (1, self.steep, self.steep_flow),
            (-1, self.shallow, self.shallow_flow),
        ):
            flow, wrong = on_points(order, named)
            invalid += wrong + int((blocks[flow.tails] != blocks[flow.heads]).sum())
            lengths = slopes.sum(axis=0)
            invalid += not (
                (slopes >= 0).all() and ((lengths >= 2**-20) & (lengths <= 2**62)).all()
            )
            if invalid:
                break
            # The flow is summed in whole numbers. What follows in floats is rounded up.
            outflow, (run, rise) = flow.outflow(len(order)), slopes.take(blocks, axis=1)
            gain, loss = run * weights.positive, rise * weights.negative
            unrouted = sign * (gain - loss - outflow) + _ROUNDING * (gain + loss + np.abs(outflow))
            play += float((np.maximum(unrouted, 0) / (run + rise)).sum())
        checks = (
            Check(
                "flow.valid", "the flows run along possible reports, within blocks", float(invalid)
            ),
            Check(
                "flow.complete", "the flows carry every block's weight", play / weights.total, 1e-8
            ),
        )
        steps = corner_steps(
            block_sizes(weights, blocks, self.steep.shape[1]), self.steep, self.shallow
        )
        envelope = Envelope.of(steps[:, np.argsort(np.arctan2(*steps))], problem, weights)
        return replace(envelope, play=play / weights.total), checks
