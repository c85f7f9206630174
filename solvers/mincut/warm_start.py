"""What one minimum cut leaves for the next on the same points."""

import numpy as np

from ermopt.instances.arrays import Array
from ermopt.instances.reporting.order import Flow

_CLOSE = 0.25  # if a greater share of the weight has moved, a greedy start is quicker


class WarmStart:
    """The pairs of the last flow; and with an amount of 0, the others that its rounds listed.

    It serves one order, and changes the time that a cut takes but never the set that it finds.
    """

    def __init__(self) -> None:
        self._shares: Array | None = None
        self._pairs = Flow.joined()

    def keep(self, net: Array, pairs: Flow) -> None:
        """Remember a cut's weights and pairs. Those with an amount must form a forest."""
        self._shares = _shares(net)
        self._pairs = pairs

    def pairs_for(self, net: Array, blocks: Array) -> Flow:
        """Return the pairs that are still conflicts, or none if the weights have moved far."""
        if self._shares is None or np.abs(_shares(net) - self._shares).sum() > _CLOSE:
            return Flow.joined()
        tails, heads, _ = self._pairs
        positive = net > 0
        same_block = blocks[tails] == blocks[heads]
        return self._pairs.select(positive[tails] & ~positive[heads] & same_block)


def _shares(net: Array) -> Array:
    return net / max(np.abs(net).sum(dtype=float), 1.0)
