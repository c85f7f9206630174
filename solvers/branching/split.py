"""Splitting a program into independent clusters around its relaxation's fractional variables.

Rows away from those are priced at their duals instead of enforced. What is left falls into small
independent programs, whose optima add up to a lower bound. If their solutions also keep to the
priced rows, tightly where the price is not zero, that bound is the optimum. If not, the rows
concerned are enforced too. This is the idea of Savchynskyy et al.'s CombiLP.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ermopt.formulations.programs.program import Program
from ermopt.instances.arrays import Array, Sparse

_NOISE = 1e-6
_LARGEST_SHARE = 0.5  # of the variables; with more in one cluster, pricing the rest saves little


def fractional(x: Array) -> Array:
    """Mark the entries that are not integers."""
    return np.asarray(np.abs(x - np.rint(x)) > _NOISE)


class Cluster(NamedTuple):
    """Some rows and variables that share nothing with any other cluster's."""

    rows: Array
    variables: Array


class Split:
    """Which rows of a program are enforced, and the clusters that those fall into.

    Parameters
    ----------
    together : slice
        Rows whose variables must all be in one cluster, or in none.

    Attributes
    ----------
    clusters : list of Cluster
        The largest first.
    inside : ndarray of bool
        The variables that are in a cluster.
    prices : ndarray
        The duals of the rows that are not enforced.
    priced : Program
        The program with those in its costs.
    """

    def __init__(
        self, program: Program, x: Array, duals: Array, together: slice = slice(0)
    ) -> None:
        self._program = program
        self._duals = duals
        self.touches = abs(program.matrix)
        self._together = self.touches[together]
        self.enforced = self.touches @ fractional(x) > 0
        self.regroup()

    def regroup(self) -> None:
        """Find the clusters of the rows that are enforced now."""
        program = self._program
        touches = self.touches
        self.inside = touches.T @ self.enforced > 0
        self.inside |= self._together.T @ (self._together @ self.inside > 0) > 0
        self.enforced = touches @ ~self.inside == 0
        self.clusters = _independent_parts(touches, self.enforced)
        if self.clusters and len(self.clusters[0].variables) > _LARGEST_SHARE * len(self.inside):
            self.enforced[:], self.inside[:] = True, True
            self.clusters = _independent_parts(touches, self.enforced)
        self.prices = self._duals * ~self.enforced
        self.priced = replace(program, costs=program.costs - program.matrix.T @ self.prices)

    def enforce_broken(self, x: Array, steps: int) -> bool:
        """Enforce the priced rows that a point breaks or leaves slack, and those `steps` from them.

        Return whether there were any; the split is then due to `regroup`.
        """
        excess = self._program.matrix @ x - self._program.limits
        broken = ~self.enforced & ((excess > _NOISE) | ((self.prices < 0) & (excess < -_NOISE)))
        for _ in range(steps):
            broken = self.touches @ (self.touches.T @ broken > 0) > 0
        self.enforced = self.enforced | broken
        return bool(broken.any())


def _independent_parts(touches: Sparse, enforced: Array) -> list[Cluster]:
    """Split the enforced rows into (rows, variables) that share nothing, the largest first."""
    from scipy import sparse
    from scipy.sparse.csgraph import connected_components

    rows = np.flatnonzero(enforced)
    if not len(rows):
        return []
    graph = sparse.block_array([[None, touches[rows]], [touches[rows].T, None]])
    labels = connected_components(graph, directed=False)[1]
    members = np.flatnonzero(np.isin(labels, labels[: len(rows)]))
    members = members[np.argsort(labels[members], kind="stable")]
    parts = np.split(members, np.flatnonzero(np.diff(labels[members])) + 1)
    clusters = [
        Cluster(rows[part[part < len(rows)]], part[part >= len(rows)] - len(rows)) for part in parts
    ]
    return sorted(clusters, key=lambda cluster: -len(cluster.variables))
