"""A search tree for each cluster of a relaxation's fractional part.

The clusters are independent, so the trees' bounds add up and their sizes do not multiply. A cluster
grows when its best point breaks a priced row.
"""

from dataclasses import dataclass, replace
from math import ceil

import numpy as np

from ermopt.formulations.certificates.tree import GRAIN, ProofTree
from ermopt.formulations.classes.free.pair_programs import PairProgram
from ermopt.formulations.models.free_class import FreeClass
from ermopt.formulations.programs.program import Program
from ermopt.instances.arrays import Array
from ermopt.instances.compiled.kernels import in_parallel
from ermopt.solvers.branching.incumbent import Incumbent
from ermopt.solvers.branching.proofs import proof_tree
from ermopt.solvers.branching.search import Search
from ermopt.solvers.branching.split import Split
from ermopt.solvers.interface import Clock


@dataclass(eq=False)
class _Tree:
    rows: Array
    variables: Array
    search: Search
    floor: float
    whole: bool
    seen: float = np.inf


class Forest:
    """The clusters, and their searches so far.

    Attributes
    ----------
    is_stuck : bool
        Whether the last stretch of work ended with some search still open.
    """

    def __init__(
        self,
        pairs: PairProgram,
        free: FreeClass,
        x: Array,
        duals: Array,
        unit: float,
        step: float,
        clock: Clock,
    ) -> None:
        self._pairs = pairs
        self._unit = unit
        self._step = step
        self._start = x
        self._clock = clock
        self._scale = free.types.weights.scale
        grain = self._scale * GRAIN
        self._duals = np.rint(np.minimum(duals, 0) * grain) / grain
        self._negatives = np.searchsorted(free.negatives, free.types.of_row[pairs.people])
        self.is_stuck = False
        self._clusters: list[_Tree] = []
        # A positive's ways in stay together, since the checker takes the cheapest of them all.
        self._split = Split(pairs.program, x, self._duals, together=slice(pairs.rows.start))
        self._regroup_due = True
        self._outside = pairs.program.dual_bound(self._duals)

    @property
    def bound(self) -> float:
        """What the trees prove together."""
        return self._outside + sum(map(self._bound_of, self._clusters))

    def proof(self) -> ProofTree:
        """Return the certificate of `bound`."""
        outer = self._duals.copy()
        parts = []
        for cluster in self._clusters:
            if cluster.search.bound > cluster.floor:
                outer[cluster.rows] = 0
                parts.append((cluster.search.root, cluster.rows, cluster.variables))
        return proof_tree(self._pairs, self._scale, outer, parts)

    def grow(self, best: Incumbent) -> bool:
        """Work for a moment; return whether there is more to do."""
        if self._regroup_due:
            self._regroup(best)
        waiting = [cluster for cluster in self._clusters if not cluster.search.finished]
        if len(waiting) == 1:  # it need only close what the others have left of the gap
            last = waiting[0]
            others = self.bound - self._bound_of(last)
            enough = best.errors - self._step - others + last.search.step
            last.search.best = min(last.search.best, enough)

        in_parallel(lambda cluster: cluster.search.run(), waiting)
        self.is_stuck = not all(cluster.search.finished for cluster in waiting)
        x = self._start.copy()
        for cluster in self._clusters:
            if len(cluster.search.x):
                x[cluster.variables] = cluster.search.x
        if any(cluster.search.best < cluster.seen for cluster in waiting):
            best.offer(self._pairs.program, x)
        for cluster in waiting:
            cluster.seen = cluster.search.best
        if self.bound > best.errors - self._step:
            return False
        for cluster in waiting:  # it grows only once its own optimum is known
            if not cluster.search.finished:
                x[cluster.variables] = self._start[cluster.variables]
        self._regroup_due = self._split.enforce_broken(x, steps=1)
        if self._regroup_due:
            self._split.regroup()
        return self.is_stuck or self._regroup_due

    def _bound_of(self, cluster: _Tree) -> float:
        bound = max(cluster.search.bound, cluster.floor)
        return ceil(bound / self._unit - 1e-4) * self._unit if cluster.whole else bound

    def _fitting(self, part: Program, variables: Array) -> Array | None:
        """Find a good point that agrees with the relaxation at a cluster's edge, to win any tie."""
        if not (edge := (self._split.touches.T @ ~self._split.enforced > 0)[variables]).any():
            return None
        held = np.rint(self._start[variables])
        inner = replace(part, lower=held * edge, upper=np.where(edge, held, 1))
        (search := Search(inner, self._step * 1e-3, self._clock)).run()
        return search.x if len(search.x) else None

    def _regroup(self, best: Incumbent) -> None:
        program = self._pairs.program
        split = self._split
        known = {cluster.rows.tobytes(): cluster for cluster in self._clusters}
        self._clusters = []
        for rows, variables in split.clusters:
            if (cluster := known.get(rows.tobytes())) is None:
                part = split.priced.part(rows, variables)
                edge = split.touches[:, variables] @ np.ones(len(variables)) > 0
                whole = bool(self._unit) and not (split.prices[edge] * self._scale % 1).any()
                search = Search(part, self._step if whole else self._step * 1e-5, self._clock)
                cluster = _Tree(rows, variables, search, part.dual_bound(self._duals[rows]), whole)
                if (fitting := self._fitting(part, variables)) is not None:
                    search.offer(fitting[part.integer] > 0.5)
                search.offer(best.admitted[self._negatives[variables[part.integer]]])
            self._clusters.append(cluster)
        self._outside = program.dual_bound(self._duals) - sum(c.floor for c in self._clusters)
        self._regroup_due = False
