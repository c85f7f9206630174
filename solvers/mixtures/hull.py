"""The best mixture for every gamma at once: the lower convex hull of the points (index, error)."""

from dataclasses import dataclass

import numpy as np

from ermopt.formulations.problems.candidates import Candidates, Prices
from ermopt.formulations.problems.fairness import Gammas, slack
from ermopt.instances.arrays import Array
from ermopt.instances.compiled.kernels import in_slices
from ermopt.solvers.mixtures.generation import Mix

_FEW = 4096  # candidates; so few are quicker sorted than filtered
FREE = Prices.under_gamma()
FAIREST = Prices.under_gamma(1.0, with_errors=False)


@dataclass(frozen=True, eq=False)
class Hull:
    """The vertices from the fairest classifier to the most accurate, and each edge's lambda."""

    members: Array
    indices: Array
    errors: Array
    lambdas: Array

    @classmethod
    def of(cls, candidates: Candidates, among: Array | None = None) -> Hull:
        """Find the hull of the candidates, or of some of them."""
        among = _promising(candidates) if among is None else among
        among = among[np.argsort(candidates.indices[among])]
        errors = candidates.errors[among]
        among = among[np.append(True, errors[1:] < np.minimum.accumulate(errors)[:-1])]
        among = among[np.append(np.diff(candidates.indices[among]) > 0, True)]
        while True:
            indices = candidates.indices[among]
            errors = candidates.errors[among]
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
            return Mix(self.members[k:], np.ones(1), FREE)
        share = (gamma - self.indices[k]) / (self.indices[k + 1] - self.indices[k])
        weights = np.array([1 - share, share] if share > 0 else [1.0])
        return Mix(
            self.members[k : k + len(weights)], weights, Prices.under_gamma(float(self.lambdas[k]))
        )


def best_single(candidates: Candidates, limits: Gammas, prices: Prices) -> Mix:
    """Return the best classifier that keeps to the limits alone; failing that, the fairest."""
    if (best := candidates.best_single(limits)) is not None:
        return Mix(np.array([best]), np.ones(1), prices if prices.with_errors else FREE)
    if (meets := candidates.meeting(limits._replace(index=np.inf))).any():
        fairest = np.where(meets, candidates.indices, np.inf).argmin()
        return Mix(np.array([fairest]), np.ones(1), FAIREST, "infeasible")
    assert candidates.between is not None
    most_even = Prices.under_gamma(between=1.0, with_errors=False)
    return Mix(np.array([candidates.between.argmin()]), np.ones(1), most_even, "infeasible")


def _promising(candidates: Candidates) -> Array:
    """Drop the classifiers that lie above the hull of a sample of them."""
    if len(candidates) < _FEW:
        return np.arange(len(candidates))
    rough = Hull.of(candidates, np.arange(0, len(candidates), int(np.sqrt(len(candidates)) / 8)))

    def below(part: slice) -> Array:
        indices = candidates.indices[part]
        errors = candidates.errors[part]
        near = np.flatnonzero((indices <= rough.indices[-1]) | (errors < rough.errors[-1]))
        ceiling = np.interp(indices[near], rough.indices, rough.errors, left=np.inf)
        return near[errors[near] <= ceiling] + int(part.start)

    return np.concatenate([rough.members, *in_slices(below, len(candidates), 2**15)])
