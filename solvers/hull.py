"""The best mixture for every gamma at once: the lower convex hull of the points (index, error)."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ermopt.formulations.pool import Limits, Multipliers, Pool, slack
from ermopt.instances.arrays import Array
from ermopt.instances.compiled import in_slices

FAIREST = Multipliers(0.0, 1.0)


@dataclass(frozen=True, eq=False)
class Mix:
    """Weights on a pool's members, and the prices that go with them.

    If the multipliers give error no weight, the limits cannot be met and this is the fairest mix.
    """

    members: Array
    weights: Array
    multipliers: Multipliers
    claim: str = "optimal"
    figures: dict[str, Any] = field(default_factory=dict)
    trace: dict[str, Array] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Hull:
    """The vertices from the fairest classifier to the most accurate, and each edge's lambda."""

    members: Array
    indices: Array
    errors: Array
    lambdas: Array

    @classmethod
    def of(cls, pool: Pool, among: Array | None = None) -> "Hull":
        """Find the hull of a pool, or of some of it."""
        among = _promising(pool) if among is None else among
        among = among[np.argsort(pool.indices[among])]
        errors = pool.errors[among]
        among = among[np.append(True, errors[1:] < np.minimum.accumulate(errors)[:-1])]
        among = among[np.append(np.diff(pool.indices[among]) > 0, True)]
        while True:
            indices, errors = pool.indices[among], pool.errors[among]
            lambdas = -np.diff(errors) / np.diff(indices)
            convex = np.concatenate([[True], lambdas[1:] < lambdas[:-1], [True]])[: len(among)]
            if convex.all():
                return cls(among, indices, errors, lambdas)
            among = among[convex]

    def mix(self, gamma: float) -> Mix:
        """Return the best mixture with an index of at most gamma."""
        k = int(np.searchsorted(self.indices, gamma + slack(gamma), "right")) - 1
        if k < 0:
            return Mix(self.members[:1], np.ones(1), FAIREST, "infeasible")
        if k == len(self.lambdas):
            return Mix(self.members[k:], np.ones(1), Multipliers())
        share = (gamma - self.indices[k]) / (self.indices[k + 1] - self.indices[k])
        weights = np.array([1 - share, share] if share > 0 else [1.0])
        return Mix(
            self.members[k : k + len(weights)], weights, Multipliers(1.0, float(self.lambdas[k]))
        )


def best_single(pool: Pool, limits: Limits, prices: Multipliers) -> Mix:
    """Return the best classifier that keeps to the limits alone; failing that, the fairest."""
    for wanted, values, multipliers in (
        (limits, pool.errors, prices if prices.error else Multipliers()),
        (limits._replace(index=np.inf), pool.indices, FAIREST),
        (Limits(np.inf), pool.between, Multipliers(0.0, 0.0, 1.0)),
    ):
        if values is not None and (meets := pool.meeting(wanted)).any():
            best = np.argmin(np.where(meets, values, np.inf))
            return Mix(
                np.array([best]),
                np.ones(1),
                multipliers,
                "optimal" if multipliers.error else "infeasible",
            )
    raise AssertionError("a pool is never empty")


def _promising(pool: Pool) -> Array:
    """Drop the classifiers that lie above the hull of a sample of them."""
    if len(pool) < 4096:
        return np.arange(len(pool))
    rough = Hull.of(pool, np.arange(0, len(pool), int(np.sqrt(len(pool)) / 8)))

    def below(part: slice) -> Array:
        indices, errors = pool.indices[part], pool.errors[part]
        near = np.flatnonzero((indices <= rough.indices[-1]) | (errors < rough.errors[-1]))
        ceiling = np.interp(indices[near], rough.indices, rough.errors, left=np.inf)
        return near[errors[near] <= ceiling] + int(part.start)

    return np.concatenate([rough.members, *in_slices(below, len(pool), 2**15)])
