"""Small random problems of tiers and amounts, with their optima by enumeration."""

from itertools import product

import numpy as np

import ermopt

SHAPES = "table", "graph", "inflated"


class Case:
    """A few rows, and for each two of them whether the first must get as much as the second."""

    def __init__(self, shape, seed, rows=6):
        self.random = random = np.random.default_rng(seed)
        self.weights = random.choice([0, 1, 1, 2, 0.37], rows)
        self.weights[0] = 1
        self.lacking = np.zeros(rows, bool)
        self.incentives = "aware" if shape == "inflated" else "compatible"
        if shape == "graph":
            steps = (random.random((8, 8)) < 0.2) | np.eye(8, dtype=bool)
            nodes = random.integers(0, 8, rows)
            self.X = {"node": nodes}
            self.reporting = ermopt.Graph(*np.nonzero(steps), nodes=range(8))
            self.reaches = np.linalg.matrix_power(steps, 8)[np.ix_(nodes, nodes)]
            return
        a, b, own = random.integers(0, 4, (3, rows)).astype(float)
        region = random.integers(0, 2, rows) * (seed % 2)
        a[1:][random.random(rows - 1) < 0.15] = np.nan
        b[random.random(rows) < 0.15] = np.nan
        self.X = {"a": a, "b": b, "region": region, "own": own}
        first = {"move": "understate"}
        if shape == "inflated":
            first = {"up": {"column": "own"}, "better": "higher"}
            a = a + own
        if seed % 3 == 0:
            first["required"] = True
            self.lacking = np.isnan(a)
        self.reporting = {"a": first, "b": "overstate", "region": "fixed"}
        points = np.nan_to_num(np.column_stack([a, -b, region, -region]), nan=-9)
        self.reaches = (points[:, None] >= points[None]).all(axis=2)

    def amounts(self, y, loss):
        settings = {"loss": loss, "incentives": self.incentives}
        return ermopt.AmountERM(self.X, y, self.reporting, self.weights, **settings)

    def tiers(self, costs, **settings):
        settings["incentives"] = self.incentives
        return ermopt.TierERM(self.X, costs, self.reporting, self.weights, **settings)

    def allowed(self, count):
        """List every allowed way to give the rows one of so many levels."""
        levels = np.array(list(product(range(count), repeat=len(self.weights))))
        counted = self.weights > 0
        upper, lower = np.nonzero(self.reaches & counted & counted[:, None])
        keeps_order = (levels[:, upper] >= levels[:, lower]).all(axis=1)
        return levels[keeps_order & (levels[:, self.lacking] == 0).all(axis=1)]

    def least(self, costs, allowed=None):
        """Return the least mean cost, from each row's cost at each level."""
        allowed = self.allowed(costs.shape[1]) if allowed is None else allowed
        by_row = costs[np.arange(len(costs)), allowed]
        return (by_row @ self.weights).min(initial=np.inf) / self.weights.sum()

    def least_squares(self, y):
        """By the max-min formula: over upper sets, the least mean of a lower set's part of one."""
        weights, uppers = self.weights * ~self.lacking, self.allowed(2) > 0
        fitted = np.full(len(y), y[self.weights > 0].min())
        for row in np.flatnonzero(weights):
            holding, without = uppers[uppers[:, row]], uppers[~uppers[:, row]]
            parts = (holding[:, None] & ~without[None]) * weights
            fitted[row] = (parts @ y / parts.sum(axis=2)).min(axis=1).max()
        return np.average((y - fitted) ** 2, weights=self.weights)

    def least_loss(self, y, loss):
        if loss == "squared":
            return self.least_squares(y)
        short = y[:, None] - np.unique(y[self.weights > 0])
        if loss == "absolute":
            return self.least(np.abs(short))
        return self.least(np.maximum(loss * short, (loss - 1) * short))


def gaussian(rows, columns, seed=0):
    random = np.random.default_rng(seed)
    X = random.normal(size=(rows, columns))
    return X, X.sum(axis=1) + random.normal(size=rows), ["understate"] * columns


def tier_costs(y, count=4):
    """Charge each tier its distance from the row's own, and twice that for too high a one."""
    own = np.searchsorted(np.quantile(y, np.arange(1, count) / count), y)
    excess = np.arange(count) - own[:, None]
    return np.maximum(2 * excess, -excess)
