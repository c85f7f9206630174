"""The solver-neutral form in which every formulation is written."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ermopt.formulations.certificates.certificate import Certificate
from ermopt.formulations.classifiers.classifier import Classifier
from ermopt.formulations.programs import translations
from ermopt.instances.arrays import Array


@dataclass(frozen=True, eq=False)
class Program:
    """Minimise ``costs @ x + offset`` subject to ``matrix @ x <= limits`` and bounds on x.

    Attributes
    ----------
    matrix : scipy.sparse.csr_array
    equal : ndarray of bool
        The rows that must hold with equality.
    lower, upper : ndarray
        Finite bounds on each variable.
    integer : ndarray of bool
        The variables that must be whole.
    blocks : dict of slices
        The variables, by name.
    total : float
        Divide the objective by this to get a solution's `objective`.
    integral : bool
        Whether some optimum is whole in every variable.
    decode : callable
        The way back from a vector to a classifier.
    certify : callable
        The way from the relaxation's duals, d(objective)/d(limit), to a certificate.

    Examples
    --------
    >>> program = ermopt.examples.savings().program()
    >>> round(float(program.to_cvxpy().solve()) / program.total, 6)
    0.25
    """

    costs: Array
    matrix: Any
    limits: Array
    equal: Array
    lower: Array
    upper: Array
    integer: Array
    blocks: Mapping[str, slice] = field(default_factory=dict)
    offset: float = 0.0
    total: float = 1.0
    integral: bool = False
    decode: Callable[[Array], Classifier] | None = None
    certify: Callable[[Array], Certificate] | None = None

    def __repr__(self) -> str:
        rows, variables = self.matrix.shape
        return f"Program({variables:,} variables, {self.integer.sum():,} integer, {rows:,} rows)"

    def relaxed(self) -> "Program":
        """Drop integrality."""
        return replace(self, integer=np.zeros_like(self.integer))

    def part(self, rows: Array, variables: Array) -> "Program":
        """Keep some rows and variables, and nothing else."""
        return Program(
            self.costs[variables],
            self.matrix[rows][:, variables],
            self.limits[rows],
            self.equal[rows],
            self.lower[variables],
            self.upper[variables],
            self.integer[variables],
            integral=self.integral,
        )

    def violation(self, x: Array) -> float:
        """Return the most by which x breaks a row, a bound or integrality."""
        excess = self.matrix @ x - self.limits
        rows, whole = np.where(self.equal, np.abs(excess), excess), np.abs(x - np.rint(x))
        worst = (rows, self.lower - x, x - self.upper, whole[self.integer])
        return float(max(part.max(initial=0) for part in worst))

    def dual_bound(self, duals: Array) -> float:
        r"""Return the lower bound that any duals prove, once given the right sign.

        .. math:: \text{offset} + y^T b + \sum_j \min_{l_j \le x_j \le u_j} (c - A^T y)_j x_j
        """
        duals = np.where(self.equal, duals, np.minimum(duals, 0))
        reduced = self.costs - self.matrix.T @ duals
        corner = np.where(reduced > 0, self.lower, self.upper)
        return float(self.offset + duals @ self.limits + reduced @ corner)

    def names(self) -> list[str]:
        """Name the variables by block and position. No user's text gets into a name."""
        names = [f"x_{k}" for k in range(len(self.costs))]
        for block, where in self.blocks.items():
            names[where] = [f"{block}_{k}" for k in range(where.stop - where.start)]
        return names

    def to_cvxpy(self) -> Any:
        """Return a ``cvxpy.Problem`` in one vector variable, named x."""
        return translations.to_cvxpy(self)

    def to_pulp(self) -> Any:
        """Return a ``pulp.LpProblem`` whose variables have the `names`."""
        return translations.to_pulp(self)[0]

    def to_ortools(self) -> Any:
        """Return an OR-Tools ``mathopt.Model`` whose variable ids are positions in x."""
        return translations.to_ortools(self)

    def to_highs(self) -> Any:
        """Return a silent ``highspy.Highs`` that holds the model."""
        return translations.to_highs(self, named=True)
