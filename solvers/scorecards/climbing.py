"""A good scorecard quickly, by local search."""

import numpy as np

from ermopt.formulations.models.scorecard_class import ScorecardClass
from ermopt.instances.arrays import Array
from ermopt.instances.compiled.kernels import in_slices
from ermopt.solvers.interface import Clock


def climb(cards: ScorecardClass, weights: Array, clock: Clock) -> tuple[Array, int]:
    """Change one weight at a time, or double them all, while that helps; also return the cost."""
    cost = int(cards.fit(weights[None])[0][0])
    idle = 0
    k = 0
    while idle < len(weights) and clock.left > 0:
        values = np.unique(np.rint(np.linspace(cards.least[k], cards.most[k], 21)).astype(int))
        trials = np.repeat([weights, np.clip(2 * weights, cards.least, cards.most)], len(values), 0)
        trials[:, k] = np.tile(values, 2)
        costs = costs_of(cards, trials := np.unique(trials, axis=0))
        if costs.min() < cost:
            best = np.lexsort([np.abs(trials).sum(axis=1), costs])[0]
            weights = trials[best]
            cost = int(costs[best])
            idle = 0
        idle = idle + 1
        k = (k + 1) % len(weights)
    return weights, cost


def costs_of(cards: ScorecardClass, weights: Array) -> Array:
    """Return the least cost of each row of weights, on all cores."""
    step = 1 + 2**14 // len(cards.low)
    return np.concatenate(in_slices(lambda part: cards.fit(weights[part])[0], len(weights), step))


def simplest(cards: ScorecardClass, weights: Array, cost: int) -> Array:
    """Shrink weights toward 0 while that costs nothing."""
    while True:
        dropped = weights * ~np.eye(len(weights), dtype=bool)
        scaled = [np.rint(weights / d) for d in {2, max(np.gcd.reduce(weights), 1)}]
        trials = np.vstack([*scaled, dropped, weights - np.diag(np.sign(weights))]).astype(int)
        trials = np.unique(np.clip(trials, cards.least, cards.most), axis=0)
        sizes = np.abs(trials).sum(axis=1)
        trials, sizes = (each[sizes < np.abs(weights).sum()] for each in (trials, sizes))
        if not len(trials) or not (same := costs_of(cards, trials) <= cost).any():
            return weights
        weights = trials[same][sizes[same].argmin()]
