"""A bound on free IA ERM at any time, by multiplicative weights on the strong relaxation.

The relaxation is a game. Each positive chooses a report or gives up, and each negative shares its
weight among the positives that would let it in. Both sides play optimistic Hedge, and any shares
are valid duals.
"""

import numpy as np

from ermopt.formulations.classes.free.pair_programs import PairProgram
from ermopt.instances.arrays import Array

_FORGOTTEN = -20.0  # the least log-share, from which a choice can still come back


class Ascent:
    """The play so far.

    Attributes
    ----------
    shares, loads : ndarray
        By pair, recent averages of the negative's share, and of how far the positive lets it in.
    """

    def __init__(self, pairs: PairProgram) -> None:
        program = pairs.program
        self._pairs = pairs
        negatives = len(pairs.people)
        shared = program.matrix[pairs.rows]
        self._loading = shared[:, negatives:].astype(np.float32)
        self._paying = self._loading.T.tocsr()
        self._negative = shared[:, :negatives].indices
        self._positive = program.matrix[: pairs.rows.start, negatives:].T.tocsr().indices
        self._costs = program.costs[:negatives]
        self._gains = -program.costs[negatives:]
        self._log_ways = np.zeros(len(self._gains))
        self._log_shares = np.zeros(shared.shape[0])
        self._last_profit = 0 * self._log_ways
        self._last_load = 0 * self._log_shares
        self.shares = 0 * self._log_shares
        self.loads = 0 * self._log_shares
        self.rounds = 0

    def play(self) -> None:
        """Play one round."""
        i = self._positive
        j = self._negative
        positives = self._pairs.rows.start
        top = np.zeros(positives)  # giving up has a log-weight of 0
        np.maximum.at(top, i, self._log_ways)
        ways = np.exp(np.maximum(self._log_ways - top[i], -30))
        ways /= (np.bincount(i, ways, positives) + np.exp(-top))[i]
        shares = np.exp(self._log_shares)
        sums = np.bincount(j, shares)[j]
        shares *= self._costs[j] / sums
        paid = self._paying @ (shares / (largest := self._costs.max())).astype(np.float32)
        profit = np.maximum(1 - paid * largest / self._gains, -10)
        load = self._loading @ ways.astype(np.float32)
        self._log_ways += 2 * profit - self._last_profit
        self._log_shares = np.maximum(self._log_shares - np.log(sums), _FORGOTTEN)
        self._log_shares += 2 * load - self._last_load
        self._last_profit = profit
        self._last_load = load
        self.rounds = self.rounds + 1
        self.shares += (shares - self.shares) * 4 / (self.rounds + 3)
        self.loads += (load - self.loads) * 4 / (self.rounds + 3)

    @property
    def duals(self) -> Array:
        """The program's duals, without shares too small to be worth storing."""
        program = self._pairs.program
        duals = np.zeros(len(self._pairs.program.limits))
        shares = self.shares * (self.shares > 1e-3 * self._costs[self._negative])
        sums = np.bincount(self._negative, shares)[self._negative]
        duals[self._pairs.rows] = -shares * self._costs[self._negative] / np.where(sums, sums, 1)
        reduced = (program.costs - program.matrix.T @ duals)[len(self._costs) :]
        np.minimum.at(duals, self._positive, reduced)
        return duals

    @property
    def outcomes(self) -> Array:
        """How far each negative is let in."""
        outcomes = np.zeros(len(self._costs))
        np.maximum.at(outcomes, self._negative, self.loads)
        return outcomes
