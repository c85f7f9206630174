"""A relaxation that stays in HiGHS between solves, so that each starts from the last basis."""

from collections.abc import Sequence
from dataclasses import replace
from math import inf
from typing import Any, NamedTuple

import numpy as np

from ermopt.formulations.programs.program import Program
from ermopt.formulations.programs.translations import to_highs
from ermopt.instances.arrays import Array
from ermopt.solvers.backends.highs import heed_ctrl_c
from ermopt.solvers.interface import Clock


class Solved(NamedTuple):
    """Duals of the right sign, the bound that they prove, and the optimum if it was reached."""

    bound: float
    duals: Array
    x: Array | None


class Relaxation:
    """A program's relaxation, whose variables are from 0 to 1.

    Attributes
    ----------
    ceiling : float
        More than the cost of any point, so a bound above it shows that there is none.
    work : int
        Iterations so far, times the program's size.
    """

    def __init__(self, program: Program, clock: Clock, **options: Any) -> None:
        self.program = program
        self._clock = clock
        self.work = 0
        self.ceiling = 2 * (np.abs(program.costs).sum() + abs(program.offset)) or 1.0
        # HiGHS's tolerances are absolute.
        self._factor = 2.0 ** (7 - np.frexp(np.abs(program.costs).max(initial=0) or 1)[1])
        scaled = replace(program.relaxed(), costs=program.costs * self._factor, offset=0.0)
        self._highs = to_highs(scaled)
        self._transposed = program.matrix.T.tocsr()
        for name, value in options.items():
            self._highs.setOptionValue(name, value)
        self._highs.cbSimplexInterrupt.subscribe(heed_ctrl_c)
        self._lower = program.lower
        self._upper = program.upper
        clock.count(variables=len(program.costs), constraints=len(program.limits))

    def change_rows(self, kept: Array, matrix: Any, limits: Array) -> None:
        """Keep the rows that are marked, and add more."""
        from scipy import sparse

        dropped = np.flatnonzero(~kept).astype(np.int32)
        old = self.program
        self._highs.deleteRows(len(dropped), dropped)
        entries = matrix.nnz, matrix.indptr[:-1], matrix.indices, matrix.data
        self._highs.addRows(len(limits), np.full(len(limits), -inf), limits, *entries)
        self.program = replace(
            old,
            matrix=sparse.csr_array(sparse.vstack([old.matrix[kept], matrix])),
            limits=np.append(old.limits[kept], limits),
            equal=np.append(old.equal[kept], np.zeros(len(limits), bool)),
        )
        self._transposed = self.program.matrix.T.tocsr()

    def solve(self, fixed: Sequence[tuple[int, int]] = (), cutoff: float = inf) -> Solved:
        """Solve with some variables fixed, or until the bound passes `cutoff`."""
        from highspy import HighsModelStatus as Status

        highs = self._highs
        program = self.program
        if not len(program.costs):
            return Solved(program.offset, 0 * program.limits, program.costs)
        lower = program.lower.copy()
        upper = program.upper.copy()
        if fixed:
            places, values = np.array(fixed).T
            lower[places] = upper[places] = values
        changed = np.flatnonzero((lower != self._lower) | (upper != self._upper)).astype(np.int32)
        highs.changeColsBounds(len(changed), changed, lower[changed], upper[changed])
        self._lower, self._upper = lower, upper
        highs.setOptionValue("objective_bound", (cutoff - program.offset) * self._factor)
        # Its clock runs on over all solves.
        highs.setOptionValue("time_limit", highs.getRunTime() + max(self._clock.left, 0))
        highs.run()
        self._clock.count(
            iterations=(iterations := highs.getInfoValue("simplex_iteration_count")[1])
        )
        self.work += (max(iterations, 0) + 10) * (sum(program.matrix.shape) + 500)
        status = highs.getModelStatus()
        solution = highs.getSolution()
        duals = (
            np.array(solution.row_dual) / self._factor
            if solution.dual_valid
            else 0 * program.limits
        )
        if status == Status.kInfeasible:
            duals = self._along(np.array(highs.getDualRay()[2]))
        duals = self._signed(duals)
        x = np.array(solution.col_value) if status == Status.kOptimal else None
        return Solved(self._bound(duals, program.costs) + program.offset, duals, x)

    def _signed(self, duals: Array) -> Array:
        return np.where(self.program.equal, duals, np.minimum(duals, 0))

    def _bound(self, duals: Array, costs: Array | float) -> float:
        reduced = costs - self._transposed @ duals
        corner = np.where(reduced > 0, self._lower, self._upper)
        return float(duals @ self.program.limits + reduced @ corner)

    def _along(self, ray: Array) -> Array:
        """Go along a ray of duals until the bound is well past the ceiling."""
        for duals in map(self._signed, (ray, -ray)):
            if (growth := self._bound(duals, 0.0)) > 0:
                return np.asarray(duals * 4 * self.ceiling / growth)
        return 0 * ray
